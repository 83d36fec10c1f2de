//! Idle connections. A connection is put back only after a probe that succeeded.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A connection that lay unused through a fault would fail a probe long after it.
pub const LONGEST_IDLE: Duration = Duration::from_secs(5);

/// One of the connections that `client.connections` asks for.
#[derive(Clone, Copy)]
pub struct Slot {
    pub index: usize,
    pub connect_timeout: Duration,
}

tokio::task_local! {
    /// The slot that this attempt must use. It reaches the pool this way so that no driver has to pass it on.
    pub static SLOT: Slot;
}

/// The connections that no probe is using.
pub struct Pool<T>(Mutex<Idle<T>>);

struct Idle<T> {
    /// Each has the time when it was last used.
    shared: Vec<(Instant, T)>,
    /// These stay open however long they are idle, as the user's own would.
    by_slot: BTreeMap<usize, T>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::new(Idle { shared: Vec::new(), by_slot: BTreeMap::new() }))
    }
}

impl<T> Pool<T> {
    fn idle(&self) -> MutexGuard<'_, Idle<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the connection of this attempt's slot or, without a slot, the one that was used last.
    pub fn take(&self) -> Option<T> {
        let Idle { shared, by_slot } = &mut *self.idle();
        if let Ok(slot) = SLOT.try_get() {
            return by_slot.remove(&slot.index);
        }
        // The oldest come first.
        let now = Instant::now();
        shared.drain(..shared.partition_point(|(used, _)| now - *used >= LONGEST_IDLE));
        shared.pop().map(|(_, connection)| connection)
    }

    pub fn put(&self, connection: T) {
        match SLOT.try_get() {
            Ok(slot) => drop(self.idle().by_slot.insert(slot.index, connection)),
            Err(_) => self.idle().shared.push((Instant::now(), connection)),
        }
    }
}
