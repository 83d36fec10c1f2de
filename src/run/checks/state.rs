//! The placement and replication checks, which poll the cluster until their claim holds.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use checks::{KeyspaceClaim, StandbyClaim, StreamClaim, WorkloadClaim};

use super::{Checker, Parsed, evidence};
use crate::cluster::host::clock;
use crate::cluster::pods::Lost;
use crate::cluster::spec::Subject;
use crate::cluster::{Observation, Timeout};
use crate::model::checks::{self, Check, Which};
use crate::model::history::{Millis, Sample};
use crate::model::judge::Verdict;
use crate::plan::sentences::{Args, Nature, Requirement, Step, Topic};
use crate::plan::targets::Ability;
use crate::run::play::Play;
use crate::run::stores::StoreClient;
use crate::run::{Harness, Recorder};
use crate::targets::Description;
use crate::targets::prober::protocol::Request;

/// How long a claim must stay true after a fault, whose effects go on spreading for a moment.
const STEADY: Millis = 5_000;

/// Decides after each poll whether a claim has held for long enough or has timed out.
#[derive(Clone, Copy)]
struct Steadiness {
    /// The claim must start to hold by this time.
    deadline: Millis,
    /// How long it must then hold.
    needed: Millis,
    holds_since: Option<Millis>,
}

impl Steadiness {
    /// Whether this poll is the last. If so, its result is the claim's result.
    fn ends_with(&mut self, holds: bool, now: Millis) -> bool {
        self.holds_since = holds.then(|| self.holds_since.unwrap_or(now));
        self.holds_since.map_or(now >= self.deadline, |since| now - since >= self.needed)
    }
}

/// A claim about replication or placement.
#[derive(Clone, Debug, PartialEq)]
pub enum StateClaim {
    /// Asked of every target that has keyspaces.
    Keyspaces(Which, KeyspaceClaim),
    /// Asked of every target that has streams.
    Streams(Which, StreamClaim),
    Voters {
        target: String,
        voters: usize,
    },
    Standbys {
        target: String,
        claim: StandbyClaim,
    },
    Workload(Subject, WorkloadClaim),
}

impl StateClaim {
    /// The step that waits for this as long as the sentence says.
    pub fn step(self, args: &Args) -> Parsed<Step> {
        State { claim: self, within: args.within()? }.step()
    }
}

#[derive(Debug)]
pub struct State {
    pub claim: StateClaim,
    pub within: Duration,
}

#[async_trait(?Send)]
impl Checker for State {
    fn nature(&self) -> Nature {
        let need = match &self.claim {
            StateClaim::Keyspaces(..) => Requirement::AnyAble(Ability::Keyspaces),
            StateClaim::Streams(..) => Requirement::AnyAble(Ability::Streams),
            StateClaim::Voters { target, .. } => {
                Requirement::Able(target.clone(), "voters", Ability::Voters)
            }
            StateClaim::Standbys { target, .. } => {
                Requirement::Able(target.clone(), "standbys", Ability::Standbys)
            }
            StateClaim::Workload(subject, _) => Requirement::Pods(subject.clone()),
        };
        Nature { topic: Topic::Cluster, needs: vec![need], window: None, expects_harm: false }
    }

    async fn gather(&self, play: &mut Play, _: usize) -> Result<Vec<Check>> {
        let (claim, within) = (&self.claim, self.within);
        let stores = match claim {
            StateClaim::Workload(..) => None,
            _ => Some(play.stores().await?),
        };
        let deadline = clock::now().saturating_add(clock::millis(within));
        // Until Kubernetes has reacted to a fault, the cluster looks as it did before.
        let disturbed = !play.windows.is_undisturbed();
        if disturbed {
            play.disturbances.reacted_to_faults().await?;
        }
        let needed = if disturbed { STEADY } else { 0 };
        let steadiness = Cell::new(Steadiness { deadline, needed, holds_since: None });
        let (harness, lost) = (&*play.harness, play.changes.lost());
        let last = RefCell::default();
        let look = || async {
            let mut checks = observe(harness, stores.as_ref(), &lost, claim).await?;
            if objection(&harness.run.recorder, &checks).is_ok()
                && let Some(Check::Keyspaces {
                    which, claim: KeyspaceClaim::Zones(_), samples, ..
                }) = checks.first_mut()
            {
                *samples = Some(evidence(sample(stores.as_ref(), which).await)?);
            }
            let objection = objection(&harness.run.recorder, &checks);
            last.replace(checks);
            let mut now = steadiness.get();
            let ends = now.ends_with(objection.is_ok(), clock::now());
            steadiness.set(now);
            Ok(if ends { Ok(()) } else { objection.and(Err("it is true so far".into())) })
        };
        // This timeout is a backstop for a poll that hangs. Normally `deadline` ends the wait.
        let limit = clock::until(deadline).saturating_add(Duration::from_secs(120));
        play.harness
            .cluster()
            .until("it to come true", limit, look)
            .await
            .map_err(Timeout::as_no_evidence)?;
        if disturbed {
            play.changes.expect_faults_to_hold().await?;
        }
        Ok(last.take())
    }
}

/// Samples real rows: after a raised replication factor or a lost disk, replicas may lack their rows.
async fn sample(stores: Option<&StoreClient>, which: &Which) -> Result<Vec<Sample>> {
    let stores = stores.context("no agent runs")?;
    let mut samples = Vec::new();
    for target in stores.bed.config.able(Ability::Keyspaces) {
        let call = Request::Ask {
            access: stores.access(target).await?,
            question: serde_json::json!(which),
        };
        samples.extend(stores.agent.call::<Vec<_>>(&call).await?);
    }
    Ok(samples)
}

fn objection(recorder: &Recorder, checks: &[Check]) -> Observation {
    let judged = |check| recorder.read(|record| checks::judge(record, check));
    let worst = checks.iter().map(judged).find(|one| one.verdict != Verdict::Pass);
    worst.map_or(Ok(()), |judgement| Err(judgement.detail))
}

/// The part of a store's description that `shape` picks, or why it could not be had.
async fn seen<T>(
    stores: Option<&StoreClient>,
    target: &str,
    shape: fn(Description) -> Option<T>,
) -> Result<Result<T, String>> {
    let description = evidence(stores.context("no agent runs")?.describe(target).await)?;
    Ok(description.and_then(|seen| shape(seen).ok_or("the target is another kind of store".into())))
}

async fn observe(
    harness: &Harness,
    stores: Option<&StoreClient>,
    lost: &Lost,
    claim: &StateClaim,
) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    match claim {
        StateClaim::Keyspaces(which, claim) => {
            for target in harness.config().able(Ability::Keyspaces) {
                let seen = seen(stores, target, Description::ring).await?;
                let (which, claim) = (which.clone(), claim.clone());
                checks.push(Check::Keyspaces { which, claim, seen, samples: None });
            }
        }
        StateClaim::Streams(which, claim) => {
            for target in harness.config().able(Ability::Streams) {
                let seen = seen(stores, target, Description::streams).await?;
                checks.push(Check::Streams { which: which.clone(), claim: claim.clone(), seen });
            }
        }
        StateClaim::Voters { target, voters } => {
            let seen = seen(stores, target, Description::voters).await?;
            checks.push(Check::Voters { expected: *voters, seen });
        }
        StateClaim::Standbys { target, claim } => {
            let seen = seen(stores, target, Description::standbys).await?;
            return Ok(vec![Check::Standbys { claim: *claim, seen }]);
        }
        StateClaim::Workload(subject, claim) => {
            let seen = evidence(harness.cluster().observe(subject, lost).await)?;
            checks.push(Check::Workload { claim: claim.clone(), seen });
        }
    }
    // If several stores are of this kind and some have the named keyspace or stream, judge only those.
    if checks.iter().any(|check| !lacks_the_name(check)) {
        checks.retain(|check| !lacks_the_name(check));
    }
    Ok(checks)
}

fn lacks_the_name(check: &Check) -> bool {
    use Which::Named;
    match check {
        Check::Keyspaces { which: Named(name), seen: Ok(ring), .. } => {
            !ring.keyspaces.iter().any(|keyspace| keyspace.name == *name)
        }
        Check::Streams { which: Named(name), seen: Ok(streams), .. } => {
            !streams.iter().any(|stream| stream.name == *name)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Polls once a second with a 3 s deadline, and returns the poll that ends the wait.
    fn last_look(needed: Millis, looks: &str) -> Option<(usize, bool)> {
        let mut steadiness = Steadiness { deadline: 3_000, needed, holds_since: None };
        let mut looks = looks.chars().map(|look| look == 'y').enumerate();
        looks.find(|(second, holds)| steadiness.ends_with(*holds, *second as Millis * 1000))
    }

    #[test]
    fn after_a_fault_a_claim_must_stay_true() {
        assert_eq!(last_look(0, "nyn"), Some((1, true)));
        assert_eq!(last_look(STEADY, "yynnnn"), Some((3, false)));
        assert_eq!(last_look(STEADY, "ynyyyyyn"), Some((7, false)));
        assert_eq!(last_look(STEADY, "ynyyyyyy"), Some((7, true)));
    }
}
