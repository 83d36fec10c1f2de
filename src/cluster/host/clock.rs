//! Unix time that never jumps: a clock that is set during a run must not stretch an outage.
//! It follows tokio's clock, which the simulation makes virtual.

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use tokio::time::Instant;

use crate::model::history::Millis;

/// Moves with the monotonic clock from the time that it was set to.
#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    at_origin: Millis,
}

impl Clock {
    pub fn system() -> Self {
        Self::showing(millis(UNIX_EPOCH.elapsed().unwrap_or_default()))
    }

    pub fn showing(now: Millis) -> Self {
        Self { origin: Instant::now(), at_origin: now }
    }

    pub fn now(self) -> Millis {
        self.at_origin.saturating_add(millis(self.origin.elapsed()))
    }
}

/// The current time on the clock that the whole run shares.
pub fn now() -> Millis {
    static CLOCK: LazyLock<Clock> = LazyLock::new(Clock::system);
    CLOCK.now()
}

pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// The time left until `at`, or zero if it has passed.
pub fn until(at: Millis) -> Duration {
    Duration::from_millis(at.saturating_sub(now()).try_into().unwrap_or(0))
}
