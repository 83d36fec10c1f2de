//! A pool of idle connections. A connection is returned only after a successful probe.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Idle connections expire, because one that sat through a fault would fail a probe long after the heal.
pub const LONGEST_IDLE: Duration = Duration::from_secs(5);

/// The connections that no probe is using, each with when it was last used.
pub struct Pool<T>(Mutex<Vec<(Instant, T)>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, T)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the most recently used connection.
    pub fn take(&self) -> Option<T> {
        let mut idle = self.idle();
        idle.retain(|(used, _)| used.elapsed() < LONGEST_IDLE);
        idle.pop().map(|(_, connection)| connection)
    }

    pub fn put(&self, connection: T) {
        self.idle().push((Instant::now(), connection));
    }
}
