//! Logs a wait: its start, each change of status, and its end.

use std::time::Instant;

/// Logs the end on drop, so that a cancelled wait is logged too.
pub struct WaitLog {
    what: String,
    started: Instant,
    lacking: String,
    end: &'static str,
}

impl WaitLog {
    pub fn begin(what: &str) -> Self {
        tracing::info!("{what}");
        Self {
            what: what.into(),
            started: Instant::now(),
            lacking: String::new(),
            end: "cut short",
        }
    }

    /// Says what is still lacking. It must quote no error: see [`super::log`].
    pub fn lacks(&mut self, lacking: &str) {
        if lacking != self.lacking && !lacking.is_empty() {
            tracing::debug!("{}: {lacking}", self.what);
        }
        lacking.clone_into(&mut self.lacking);
    }

    /// Says in a word or two how it ended.
    pub fn end(mut self, how: &'static str) {
        self.end = how;
    }
}

impl Drop for WaitLog {
    fn drop(&mut self) {
        tracing::info!("{}: {} after {:.1?}", self.what, self.end, self.started.elapsed());
    }
}
