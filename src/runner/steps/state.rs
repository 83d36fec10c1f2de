//! The checks of placement and replication, which look at the cluster until they come true.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;

use super::checks::evidence;
use super::stores;
use crate::cluster::{Observation, Timeout};
use crate::history::{Check, KeyspaceClaim, Millis, Sample, Which};
use crate::host::clock;
use crate::judge::{self, Verdict};
use crate::prober::protocol::Request;
use crate::runner::play::Play;
use crate::sentences::StateClaim;
use crate::targets::{Ability, Description};

/// How long a claim must stay true after a fault, whose effects go on spreading for a moment.
const STEADY: Millis = 5_000;

/// Decides, look by look, when a claim has held for long enough or has run out of time.
#[derive(Clone, Copy)]
struct Vigil {
    /// It must have begun to hold by then.
    deadline: Millis,
    /// How long it must then hold.
    needed: Millis,
    holds_since: Option<Millis>,
}

impl Vigil {
    /// Whether this look is the last. The claim is then as true as this look says.
    fn ends_with(&mut self, holds: bool, now: Millis) -> bool {
        self.holds_since = holds.then(|| self.holds_since.unwrap_or(now));
        self.holds_since.map_or(now >= self.deadline, |since| now - since >= self.needed)
    }
}

/// Looks until the claim is true or the time is up, and returns the last evidence. After a fault
/// it first waits for Kubernetes to react, since until then the cluster looks as it did before.
pub async fn state(play: &mut Play, claim: &StateClaim, within: Duration) -> Result<Vec<Check>> {
    if !matches!(claim, StateClaim::Workload(..)) {
        play.ensure_agents().await?;
    }
    let deadline = clock::now().saturating_add(clock::millis(within));
    let disturbed = !play.windows.is_undisturbed();
    if disturbed {
        play.disturbances.reacted_to_faults().await?;
    }
    let needed = if disturbed { STEADY } else { 0 };
    let vigil = Cell::new(Vigil { deadline, needed, holds_since: None });
    let last = RefCell::default();
    let look = || async {
        let mut checks = observe(play, claim).await?;
        if objection(play, &checks).is_ok()
            && let Some(Check::Keyspaces { which, claim: KeyspaceClaim::Zones(_), samples, .. }) =
                checks.first_mut()
        {
            *samples = Some(evidence(sample(play, which).await)?);
        }
        let objection = objection(play, &checks);
        last.replace(checks);
        let mut now = vigil.get();
        let ends = now.ends_with(objection.is_ok(), clock::now());
        vigil.set(now);
        Ok(if ends { Ok(()) } else { objection.and(Err("it is true so far".into())) })
    };
    // The vigil ends first, unless a look hangs.
    let limit = clock::until(deadline).saturating_add(Duration::from_secs(120));
    play.stage
        .cluster()
        .until("it to come true", limit, look)
        .await
        .map_err(Timeout::as_no_evidence)?;
    if disturbed {
        play.changes.expect_faults_to_hold().await?;
    }
    Ok(last.take())
}

/// Tokens say where rows belong. After a raised factor or a lost disk, they may not be there.
async fn sample(play: &Play, which: &Which) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for target in play.stage.targets(Ability::Keyspaces) {
        let call = Request::Sample {
            access: play.clients.access(&target).await?,
            keyspaces: which.clone(),
        };
        samples.extend(play.agent()?.call::<Vec<_>>(&call).await?);
    }
    Ok(samples)
}

fn objection(play: &Play, checks: &[Check]) -> Observation {
    let judged = |check| play.stage.run.recorder.read(|record| judge::check(record, check));
    let worst = checks.iter().map(judged).find(|one| one.verdict != Verdict::Pass);
    worst.map_or(Ok(()), |judgement| Err(judgement.detail))
}

/// The part of a store's description that `shape` picks, or why it could not be had.
async fn seen<T>(
    play: &Play,
    target: &str,
    shape: fn(Description) -> Option<T>,
) -> Result<Result<T, String>> {
    let description = evidence(stores::describe(play, target).await)?;
    Ok(description.and_then(|seen| shape(seen).ok_or("the target is another kind of store".into())))
}

async fn observe(play: &Play, claim: &StateClaim) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    match claim {
        StateClaim::Keyspaces(which, claim) => {
            for target in play.stage.targets(Ability::Keyspaces) {
                let seen = seen(play, &target, Description::ring).await?;
                let (which, claim) = (which.clone(), claim.clone());
                checks.push(Check::Keyspaces { which, claim, seen, samples: None });
            }
        }
        StateClaim::Streams(which, claim) => {
            for target in play.stage.targets(Ability::Streams) {
                let seen = seen(play, &target, Description::streams).await?;
                checks.push(Check::Streams { which: which.clone(), claim: claim.clone(), seen });
            }
        }
        StateClaim::Voters { target, voters } => {
            let seen = seen(play, target, Description::voters).await?;
            checks.push(Check::Voters { expected: *voters, seen });
        }
        StateClaim::Standbys { target, claim } => {
            let seen = seen(play, target, Description::standbys).await?;
            return Ok(vec![Check::Standbys { claim: *claim, seen }]);
        }
        StateClaim::Workload(subject, claim) => {
            let (stage, lost) = (&play.stage, play.changes.lost());
            let seen = evidence(stage.cluster().observe(stage.config(), subject, &lost).await)?;
            checks.push(Check::Workload { claim: claim.clone(), seen });
        }
    }
    // With several stores of a kind, a name speaks of those that have it, if any does.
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

    /// The look, a second after the one before, that ends a vigil with a deadline of 3 s.
    fn last_look(needed: Millis, looks: &str) -> Option<(usize, bool)> {
        let mut vigil = Vigil { deadline: 3_000, needed, holds_since: None };
        let mut looks = looks.chars().map(|look| look == 'y').enumerate();
        looks.find(|(second, holds)| vigil.ends_with(*holds, *second as Millis * 1000))
    }

    #[test]
    fn after_a_fault_a_claim_must_stay_true() {
        assert_eq!(last_look(0, "nyn"), Some((1, true)));
        assert_eq!(last_look(STEADY, "yynnnn"), Some((3, false)));
        assert_eq!(last_look(STEADY, "ynyyyyyn"), Some((7, false)));
        assert_eq!(last_look(STEADY, "ynyyyyyy"), Some((7, true)));
    }
}
