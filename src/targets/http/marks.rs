//! Marks are keys that record how many probe keys may exist, so that cleanup can find them. Each is sent
//! once, because an application may treat a retry as a second order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many keys one mark may use up, if the application loses or does not acknowledge some.
pub const SPARES: u8 = 4;

/// What has become of a key that this agent has sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    /// The write's outcome is unknown.
    Unanswered,
    Acknowledged,
    /// The key has been read back.
    Shown,
}

/// Global, so that it outlives a connection: a traffic reconnects when its start is retried.
static SENT: Mutex<BTreeMap<String, Sent>> = Mutex::new(BTreeMap::new());

pub fn sent() -> MutexGuard<'static, BTreeMap<String, Sent>> {
    SENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The key of the mark which says that a traffic's writes are numbered below 2^`power`. With no `power`, the
/// mark says that the traffic has written at all.
pub fn key(scratch: &str, traffic: usize, power: Option<u32>, spare: u8) -> String {
    let spare = if spare > 0 { format!("-{spare}") } else { String::new() };
    format!("{scratch}-{traffic}-below-{}{spare}", power.map_or(0, |power| 1_u64 << power))
}

/// The keys that an unfinished removal has deleted, so that the next call goes on from there.
pub fn deleted() -> MutexGuard<'static, BTreeSet<String>> {
    static DELETED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    DELETED.lock().unwrap_or_else(PoisonError::into_inner)
}
