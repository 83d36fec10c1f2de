//! A file for each check, with its sentences, what it needs, and how its evidence is gathered.
//! The verdict is left to its judge in `model::checks`.

pub mod alerts;
pub mod audit;
pub mod availability;
pub mod chart;
pub mod command;
pub mod drain;
pub mod duplicates;
pub mod durability;
pub mod election;
pub mod lag;
mod lookup;
mod placement;
pub mod pods;
mod read_back;
pub mod replicas;
mod replication;
pub mod rollout;
pub mod staleness;
pub mod state;
mod window;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use super::play::Play;
use crate::cluster::error::{BadInput, NoEvidence, describe};
use crate::cluster::host::clock;
use crate::model::checks::Check;
use crate::model::history::Event;
use crate::plan::sentences::{AnyChecker, Claim, Group, Nature, Parsed, Step};

/// Every check, in the groups of the manual.
pub static CHECKS: &[Group] = &[
    Group {
        title: "Availability",
        intro: "The target must have traffic. An outage is a run of failed probes. Down time is the \
            time in which a retry would not get through, such as an outage longer than 1 s, and \
            degraded time is the rest of the time between failures less than 5 s apart. A target's \
            window opens at the first fault or heal since that target's last check, and closes 15 s \
            after Kubernetes has reacted to the last. A check that the target stays well then goes on \
            holding through later waits and heals, until the next fault or that target's next check.",
        sentences: &[availability::SENTENCES],
    },
    Group {
        title: "Durability",
        intro: "A write is lost if it was acknowledged and stays missing, though newer writes can be \
            read and no more turn up. These checks wait for Kubernetes to react, and for a rollout to end. \
            The level is that of the read-back from Cassandra, by default the level of the write.",
        sentences: &[durability::SENTENCES],
    },
    Group {
        title: "Duplicates and lag",
        intro: "These are for a queue, a stream or an application over HTTP. A check of duplicates reads \
            back as one of durability does. A check of lag has windows of its own, and then waits for \
            the window's writes to be applied or to pass the bound.",
        sentences: &[duplicates::SENTENCES, lag::SENTENCES],
    },
    Group {
        title: "Consistency",
        intro: "Whether a store's members and clients agree. The checks of stale reads and of elections \
            wait for a window to close, as those of availability do.",
        sentences: &[staleness::SENTENCES, replicas::SENTENCES, election::SENTENCES],
    },
    Group {
        title: "Replication",
        intro: "Counts are exact. A check waits up to 60 s, or as long as `within` says, to come \
            true. After a fault it counts once Kubernetes has reacted, and must then stay true for 5 s. \
            `every` fails if there is none. A count of zones does not pass while the zone of \
            something that it counts is unknown.",
        sentences: &[replication::SENTENCES],
    },
    Group {
        title: "Placement",
        intro: "These count and wait as the checks of replication do.",
        sentences: &[placement::SENTENCES],
    },
    Group {
        title: "Pods throughout a window",
        intro: "Each of these has windows of its own, which open and close as those of availability \
            do. The pods are looked at every second, and at every change.",
        sentences: &[pods::SENTENCES],
    },
    Group {
        title: "Alerts",
        intro: "These ask a Prometheus target every second whether anybody would have been paged.",
        sentences: &[alerts::SENTENCES],
    },
    Group {
        title: "Commands",
        intro: "One of the config's commands is run as soon as any rollout has ended, and its output is kept as evidence. A run \
            may take 10 minutes. The exit codes 126 and 127, which say that a program could not be \
            run, are inconclusive. The file that `$ZONEFALL_WRITES` names has a line of JSON for each write so \
            far, with its `target`, `key`, `ended_ms` and `outcome`: `acknowledged`, `failed` or `unknown`.",
        sentences: &[command::SENTENCES],
    },
    Group {
        title: "Operations",
        intro: "How a drain, a rollout, a render or an audit ends.",
        sentences: &[drain::SENTENCES, rollout::SENTENCES, chart::SENTENCES, audit::SENTENCES],
    },
];

#[async_trait(?Send)]
pub trait Checker: Any + Debug + Send + Sync {
    fn nature(&self) -> Nature;

    /// Starts any background polling that the check needs, before the first fault. Returns whether it did.
    async fn monitor(&self, _: &mut Play) -> Result<bool> {
        Ok(false)
    }

    /// Samples state wherever the check's next window could open. Returns whether it did.
    async fn before_window(&self, _: &mut Play) -> Result<bool> {
        Ok(false)
    }

    /// Gathers the evidence for the step with this index.
    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>>;

    fn step(self) -> Parsed<Step>
    where
        Self: Sized,
    {
        let (nature, checker) = (self.nature(), Box::new(self) as Box<dyn Checker>);
        Ok(Step::Check(Claim { nature, checker: Arc::new(checker) }))
    }
}

impl AnyChecker for Box<dyn Checker> {}

pub fn checker(claim: &Claim) -> Result<&dyn Checker> {
    let found = (&*claim.checker as &dyn Any).downcast_ref::<Box<dyn Checker>>();
    Ok(&**found.context("the check has no checker")?)
}

/// Gathers and records the evidence for a step.
pub(super) async fn run(play: &mut Play, claim: &Claim, index: usize) -> Result<()> {
    let checks = checker(claim)?.gather(play, index).await?;
    ensure!(!checks.is_empty(), NoEvidence("there was nothing to look at".into()));
    for check in checks {
        play.harness.record(Event::Checked(check));
    }
    // If Kubernetes never reacted, the scenario ends with the last check that waited for it.
    let is_last = play.script.plan.steps.get(index + 1).and_then(Step::window).is_none();
    play.disturbances.unnoticed.take_if(|_| is_last).map_or(Ok(()), Err)
}

fn claims(steps: &[Step]) -> Vec<Claim> {
    steps.iter().filter_map(Step::claim).cloned().collect()
}

/// Starts the checks' monitors, once. A name that the cluster does not know is found here, before any fault.
pub(super) async fn start_monitors(play: &mut Play) -> Result<()> {
    if std::mem::replace(&mut play.monitors.have_started, true) {
        return Ok(());
    }
    for claim in claims(&play.script.plan.steps) {
        if checker(&claim)?.monitor(play).await? {
            play.clients.calm_since = clock::now();
        }
    }
    look_while_calm(play).await
}

/// Before the first fault, a window opens where the last traffic began.
pub(super) async fn look_while_calm(play: &mut Play) -> Result<()> {
    if play.windows.is_undisturbed() && before_window(play).await? {
        play.clients.calm_since = clock::now();
    }
    Ok(())
}

/// Calls `before_window` on each check whose window is not open yet. Returns whether any took a sample.
pub(super) async fn before_window(play: &mut Play) -> Result<bool> {
    let mut has_looked = false;
    for claim in claims(&play.script.plan.steps) {
        if claim.nature.window.as_ref().is_some_and(|series| !play.windows.is_open(series)) {
            has_looked |= checker(&claim)?.before_window(play).await?;
        }
    }
    Ok(has_looked)
}

/// Bad input ends the step. Any other error is evidence that could not be had.
fn evidence<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.is::<BadInput>() => Err(error),
        other => Ok(other.map_err(|error| describe(&error))),
    }
}
