//! Plays the trials that `explore` asks for, one promise after another.

mod clean_start;
mod finding;
mod hunt;
pub mod survey;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{AllowedFaults, Order, Promise};
use crate::plan::Scenario;
use crate::run::{Harness, Strategy};
use clean_start::SearchCluster;
use hunt::PromiseSearch;

/// What a search may do.
pub struct Limits {
    pub means: AllowedFaults,
    /// The time budget for all promises together.
    pub time: Duration,
    /// The most trials for each promise.
    pub trials: usize,
    /// How often a trial is played, unless it fails.
    pub repeat: usize,
    /// Go on after a finding.
    pub all: bool,
    pub shard: Option<(usize, usize)>,
}

/// How far a run's search has got, on all its clusters.
pub struct Search {
    limits: Limits,
    titles: Vec<String>,
    promises_left: Cell<u32>,
    time_left: Cell<Duration>,
    trials: Cell<usize>,
    is_over: Cell<bool>,
}

impl Search {
    pub fn new(limits: Limits, scenarios: &[Scenario]) -> Self {
        let titles: Vec<_> =
            scenarios.iter().filter_map(Promise::of).map(|one| one.title()).collect();
        Self {
            promises_left: Cell::new(titles.len().try_into().unwrap_or(u32::MAX)),
            time_left: Cell::new(limits.time),
            trials: Cell::new(0),
            is_over: Cell::new(false),
            limits,
            titles,
        }
    }
}

#[async_trait(?Send)]
impl Strategy for Search {
    /// Whether a finding has ended the search.
    fn is_over(&self) -> bool {
        self.is_over.get()
    }

    /// The promises that the audit expects to break come first.
    async fn play(
        &self,
        harness: &mut Rc<Harness>,
        scenarios: &[Scenario],
        restore: bool,
    ) -> Result<()> {
        let topology = scenarios.first().and_then(|scenario| scenario.topology.clone());
        let mut ground = SearchCluster::new(harness, topology);
        let mut promises: Vec<_> = scenarios.iter().filter_map(Promise::of).collect();
        if let [first, _, ..] = &promises[..]
            && !self.is_over()
            && let Some(map) = ground.survey(first).await?
        {
            let Limits { means, shard, .. } = &self.limits;
            promises.sort_by_cached_key(|promise| {
                !Order::new(promise, &map, means, ground.run.seed, *shard)
                    .is_ok_and(|order| order.has_a_lead())
            });
        }
        for promise in promises.into_iter().take_while(|_| !self.is_over()) {
            let left = self.promises_left.replace(self.promises_left.get().saturating_sub(1));
            // Each promise gets at least an equal share, so one long shrink cannot starve the rest.
            let fair = self.limits.time / u32::try_from(self.titles.len())?;
            let share = fair.max(self.time_left.get() / left.max(1));
            let spent =
                PromiseSearch::run(self, &mut ground, &promise, share, self.limits.repeat).await?;
            self.time_left.set(self.time_left.get().saturating_sub(spent));
        }
        ground.leave(restore).await
    }
}
