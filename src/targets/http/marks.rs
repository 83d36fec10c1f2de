//! The keys that are written to an application beside the probes. Each is sent once, since to an
//! application a second request may be a second order.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many keys may stand for one mark, if the application loses some or does not say that it has them.
pub const SPARES: u8 = 4;

/// What has become of a key that this agent has sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    /// The application has not said whether it took it.
    Unanswered,
    Acknowledged,
    /// It has been read.
    Shown,
}

/// It outlives a connection, since a traffic whose start is tried again connects anew.
static SENT: Mutex<BTreeMap<String, Sent>> = Mutex::new(BTreeMap::new());

pub fn sent() -> MutexGuard<'static, BTreeMap<String, Sent>> {
    SENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The key that says that a traffic's writes are numbered below 2 to this power or, with none, that
/// it has written at all.
pub fn key(scratch: &str, traffic: usize, power: Option<u32>, spare: u8) -> String {
    let spare = if spare > 0 { format!("-{spare}") } else { String::new() };
    format!("{scratch}-{traffic}-below-{}{spare}", power.map_or(0, |power| 1_u64 << power))
}
