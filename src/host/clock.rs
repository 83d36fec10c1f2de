//! Unix time that never jumps: a clock that is set during a run must not stretch an outage.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use crate::history::Millis;

static ORIGIN: LazyLock<(Instant, Duration)> =
    LazyLock::new(|| (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()));

/// The present.
pub fn now() -> Millis {
    let (instant, unix) = *ORIGIN;
    millis(unix + instant.elapsed())
}

/// A duration in the history's unit.
pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// How long it is until `at`; nothing if it has passed.
pub fn until(at: Millis) -> Duration {
    Duration::from_millis(at.saturating_sub(now()).try_into().unwrap_or(0))
}
