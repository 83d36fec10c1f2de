//! Tasks that poll pods or alerts throughout a scenario, for checks that judge a whole window.

use std::any::Any;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::cluster::host::clock;
use crate::model::checks::{LONGEST_GAP, Span};
use crate::model::history::Millis;

/// What the checks keep between steps, by name.
#[derive(Default)]
pub struct Monitors {
    pub have_started: bool,
    kept: BTreeMap<String, Box<dyn Any>>,
}

impl Monitors {
    /// Returns the value that this one replaces.
    pub fn put<T: Any>(&mut self, name: String, value: T) -> Option<T> {
        Some(*self.kept.insert(name, Box::new(value))?.downcast().ok()?)
    }

    pub fn get<T: Any>(&self, name: &str) -> Result<&T> {
        self.kept
            .get(name)
            .and_then(|value| value.downcast_ref())
            .with_context(|| format!("nothing monitors {name}"))
    }
}

/// What has been seen of one thing. Dropping it ends its task.
pub struct Monitor<T> {
    log: Log<T>,
    _task: JoinSet<()>,
}

/// The log to which a monitor's task writes its polls.
#[derive(Clone)]
pub struct Log<T>(watch::Sender<Vec<Span<T>>>);

impl<T: PartialEq> Log<T> {
    /// Records the result of a poll that has just ended.
    pub fn note(&self, state: T) {
        self.0.send_modify(|spans| add(spans, clock::now(), state));
    }
}

/// A poll that saw no change extends the last span, unless that would hide a gap.
fn add<T: PartialEq>(spans: &mut Vec<Span<T>>, now: Millis, state: T) {
    match spans.last_mut() {
        Some(last) if last.state == state && now - last.during.end <= LONGEST_GAP => {
            last.during.end = now
        }
        _ => spans.push(Span { during: now..now, state }),
    }
}

impl<T: Clone + PartialEq> Monitor<T> {
    /// Logs `first` as the current state, and spawns `task` to keep polling.
    pub fn start<F>(first: T, task: impl FnOnce(Log<T>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (log, mut tasks) = (Log(watch::Sender::default()), JoinSet::new());
        log.note(first);
        tasks.spawn(task(log.clone()));
        Self { log, _task: tasks }
    }

    /// Waits until `wanted` accepts the latest span, or else until `deadline`.
    pub async fn until(&self, deadline: Millis, wanted: impl Fn(&Span<T>) -> bool) {
        let mut spans = self.log.0.subscribe();
        let seen = spans.wait_for(|spans| spans.last().is_some_and(&wanted));
        drop(timeout(clock::until(deadline).max(Duration::from_millis(1)), seen).await);
    }

    /// The spans from the last one that had begun by `start`.
    pub fn since(&self, start: Millis) -> Vec<Span<T>> {
        let spans = self.log.0.borrow();
        spans[spans.partition_point(|span| span.during.start <= start).saturating_sub(1)..].to_vec()
    }
}

/// The timeout of one poll.
pub const LOOK: Duration = Duration::from_secs(4);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_kept_even_if_nothing_changed_across_it() {
        let mut spans = Vec::new();
        for (now, state) in [(0, 'a'), (1_000, 'a'), (2_000, 'b'), (30_000, 'b')] {
            add(&mut spans, now, state);
        }
        let times = Vec::from_iter(spans.into_iter().map(|span| span.during));
        assert_eq!(times, [0..1_000, 2_000..2_000, 30_000..30_000]);
    }
}
