//! The verdicts of steps and scenarios.

use super::{
    Ending, FaultResult, Judgement, ScenarioResult, StepResult, Verdict, comeback, cost, drain,
    inside, target, words,
};
use crate::model::checks::availability::{baseline, gap};
use crate::model::checks::{Availability, Check, check_among, later};
use crate::model::history::{
    Fault, FaultRecord, Record, StepKind, Trouble, TroubleKind, unchecked_fault,
};

/// Judges a step by what has been recorded so far.
pub fn step(record: &Record, step: usize) -> StepResult {
    let info = record.info.steps.get(step).cloned().unwrap_or_default();
    let ran = record.steps.get(step).and_then(|ran| Some((ran, ran.started?, ran.ended?)));
    let mut broke_later = false;
    let Judgement { verdict, detail, undecided_bound } = match ran {
        None => Judgement::inconclusive("not run"),
        Some((ran, ..)) => {
            let premises = Judgement::worst(premises(record, Some(step)));
            let trouble = ran.trouble.iter().map(troubled);
            if premises.verdict == Verdict::Pass {
                let checks = ran.checks.iter().map(|(check, traffics)| {
                    let is_bounded = down_is_bounded(record, step, check);
                    let own = check_among(record, check, *traffics, is_bounded);
                    let worse =
                        later(record, check, is_bounded).filter(|it| it.verdict > own.verdict);
                    broke_later |= worse.is_some();
                    worse.unwrap_or(own)
                });
                let lack = lack(record, step).filter(|_| ran.trouble.is_none());
                let doubts = lack.into_iter().chain(too_early(record, step));
                Judgement::worst(checks.chain(trouble).chain(doubts).chain([premises]))
            } else {
                // The runner's error may repeat the judge's detail, so it is added only if it is new.
                let more = trouble.filter(|more| !premises.detail.contains(&more.detail));
                let details = [premises.detail.clone()].into_iter().chain(more.map(|m| m.detail));
                Judgement::inconclusive(words::list(details, "; "))
            }
        }
    };
    StepResult {
        keyword: info.keyword.trim().to_owned(),
        text: info.text,
        line: info.line,
        verdict,
        detail,
        duration_ms: ran.map(|(_, started, ended)| ended.saturating_sub(started).max(0)),
        cost: (ran.filter(|_| verdict == Verdict::Pass))
            .and_then(|(ran, ..)| ran.checks.iter().find_map(|(check, _)| cost::of(record, check))),
        broke_later,
        undecided_bound,
    }
}

/// A check or fault that recorded nothing is inconclusive, and so is an unrecognized step.
fn lack(record: &Record, step: usize) -> Option<Judgement> {
    let faulted = !record.steps.get(step)?.faults.is_empty();
    let why = match record.info.steps.get(step)?.kind {
        StepKind::Unknown => "this version of zonefall does not know these words",
        _ if faulted || record.is_checked(step) => return None,
        StepKind::Check | StepKind::BoundsDownTime(_) | StepKind::ChecksChart => {
            "the history has no evidence for this check"
        }
        StepKind::Fault | StepKind::Command => "the history has no record of this fault",
        StepKind::SetUp | StepKind::Passive | StepKind::Heal => return None,
    };
    Some(Judgement::inconclusive(why))
}

/// A check of data that ends before a rollout does may have read the old pods.
fn too_early(record: &Record, step: usize) -> Option<Judgement> {
    let ran = record.steps.get(step)?;
    let of_data = |(check, _): &(Check, _)| {
        matches!(
            check,
            Check::Durability { .. }
                | Check::BoundedLoss { .. }
                | Check::Replicas { .. }
                | Check::Duplicates { .. }
        )
    };
    ran.checks.iter().any(of_data).then_some(())?;
    let rolling = record.faults.iter().find(|one| {
        let mut since =
            record.steps.iter().take(step).skip(one.step.unwrap_or(0)).flat_map(|ran| &ran.checks);
        one.fault.impact().is_rollout()
            && one.step < Some(step)
            && one.reacted.is_none_or(|at| Some(at) > ran.ended)
            && !since.any(|(check, _)| matches!(check, Check::Rollout { .. }))
    })?;
    let what = format!("{} of {}", rolling.fault.action, rolling.fault.victim);
    Some(Judgement::inconclusive(format!("the data was read before the {what} had ended")))
}

/// Whether the row of a check on degraded time also limits that target's down time.
fn down_is_bounded(record: &Record, step: usize, check: &Check) -> bool {
    let Check::Availability { claim: Availability::DegradedAtMost(_), traffic, window } = check
    else {
        return false;
    };

    let recorded = record.steps.iter().flat_map(|step| &step.checks).any(|(other, _)| {
        matches!(other, Check::Availability { claim, traffic: its, window: same }
            if claim.bounds_down_time() && its == traffic && same == window)
    });
    // A step is printed as it ends, before the rest of its row has evidence, so look ahead at their kinds.
    let own = traffic.first().and_then(|id| record.traffic.get(id)).map(|one| &one.traffic.target);
    let later = record.steps.iter().zip(&record.info.steps).skip(step + 1);
    let mut coming = later.take_while(|(ran, info)| ran.started.is_none() && info.kind.is_check());
    recorded
        || coming.any(|(_, info)| {
            Some(&info.kind) == own.cloned().map(StepKind::BoundsDownTime).as_ref()
        })
}

/// Judges a whole scenario.
pub fn scenario(record: &Record) -> ScenarioResult {
    let steps: Vec<_> = (0..record.steps.len()).map(|index| step(record, index)).collect();
    let problems = problems(record, &steps);
    // A failure says nothing of the fault unless the stack was healthy and the fault landed.
    let places = (0..steps.len()).map(Some).chain([None]);
    let premises = Judgement::worst(places.flat_map(|place| premises(record, place)));
    let Judgement { verdict, detail, .. } = match premises.verdict {
        Verdict::Pass => decide(&steps, &problems),
        _ => premises,
    };
    let ended = record.ended.as_ref();
    let troubles = record.steps.iter().map(|step| &step.trouble).chain(ended.map(|e| &e.trouble));
    let forced = troubles.flatten().map(|trouble| Ending::forced_by(trouble.kind)).max();
    let info = record.info.clone();
    let known_failure = info.is_known_failure();
    let is_covered = known_failure && verdict == Verdict::Fail;
    let mut traffic = record.traffic.values().map(|series| &series.traffic);
    ScenarioResult {
        name: info.name,
        verdict,
        reason: (verdict != Verdict::Pass).then_some(detail),
        unexpected: is_covered.then(|| unexpected(record, &steps, &problems)).flatten(),
        health_checks_only: traffic.len() > 0 && traffic.all(|one| one.health_check),
        problems: problems.into_iter().map(|problem| problem.detail).collect(),
        known_failure,
        feature: info.feature,
        file: info.file,
        line: info.line,
        tags: info.tags,
        round: info.round,
        started_ms: record.during.start,
        duration_ms: record.during.end - record.during.start,
        environment: None,
        steps,
        targets: target::targets(record),
        evidence: ended.and_then(|ended| ended.evidence.clone()),
        faults: record.faults.iter().map(|one| fault(record, one)).collect(),
        forced: forced.unwrap_or(Ending::Pass),
    }
}

/// The first failure that `@known-failure` does not cover. It covers one check, after a fault.
fn unexpected(record: &Record, steps: &[StepResult], problems: &[Judgement]) -> Option<String> {
    let mut failed =
        Vec::from_iter((0..steps.len()).filter(|&at| steps[at].verdict == Verdict::Fail));
    let is_covered = |&step: &usize| {
        record.is_checked(step)
            && record.steps[step].trouble.is_none()
            && record.faults.iter().any(|fault| fault.step < Some(step))
    };
    if let Some(covered) = failed.iter().position(is_covered) {
        failed.remove(covered);
    }
    let steps = failed.into_iter().map(|at| format!("{}: {}", steps[at].text, steps[at].detail));
    let problems = problems.iter().filter(|problem| problem.verdict == Verdict::Fail);
    steps.chain(problems.map(|problem| problem.detail.clone())).next()
}

/// The first result with the worst verdict. Steps that did not run come last, as they explain least.
fn decide(steps: &[StepResult], problems: &[Judgement]) -> Judgement {
    let of = |ran: bool| {
        steps.iter().filter(move |step| step.duration_ms.is_some() == ran).map(|step| Judgement {
            verdict: step.verdict,
            ..Judgement::inconclusive(format!("{}: {}", step.text, step.detail))
        })
    };
    let all = of(true).chain(problems.iter().cloned()).chain(of(false));
    let first_worst = all.min_by_key(|one| std::cmp::Reverse(one.verdict));
    first_worst.unwrap_or_else(|| Judgement::inconclusive("it has no steps"))
}

pub(super) fn troubled(trouble: &Trouble) -> Judgement {
    match trouble.kind {
        TroubleKind::Stack => Judgement::of(false, &trouble.message),
        _ => Judgement::inconclusive(&trouble.message),
    }
}

/// Judges the baselines and faults of one step, or those outside any.
fn premises(record: &Record, step: Option<usize>) -> Vec<Judgement> {
    let baselines = record.baselines.iter().filter(|(place, _)| *place == step);
    let mut all: Vec<_> = baselines.map(|(_, during)| baseline(record, during)).collect();
    let faults = &record.faults;
    let first_fault = faults.first().is_some_and(|fault| fault.step == step);
    if first_fault && record.baselines.is_empty() && !record.traffic.is_empty() {
        all.push(Judgement::inconclusive("the stack was not seen healthy before the fault"));
    }
    if let (None, Some((_, last))) = (step, record.baselines.last()) {
        let late = record
            .traffic
            .values()
            .filter(|one| !one.traffic.rejoined && one.traffic.schedule.start >= last.end);
        all.extend(late.map(|series| {
            let name = words::client(record, &series.traffic);
            Judgement::inconclusive(format!("{name} had no probe before the fault"))
        }));
    }
    all.extend(record.faults_of(step).into_iter().map(|one| {
        let what = format!("{} {}", one.fault.action, one.fault.victim);
        match drain::confirmation(record, one) {
            Some((true, seen)) => Judgement::of(true, seen),
            Some((false, seen)) => Judgement::inconclusive(format!("{what} did not land: {seen}")),
            None => Judgement::inconclusive(format!("{what} was never confirmed")),
        }
    }));
    all
}

/// What keeps a scenario from passing, whatever its steps say.
fn problems(record: &Record, steps: &[StepResult]) -> Vec<Judgement> {
    let mut all = Vec::new();
    match &record.ended {
        None => all.push(Judgement::inconclusive("the history stops before the scenario ends")),
        Some(ended) => {
            all.extend(ended.trouble.iter().map(troubled));
            all.extend(record.traffic.values().filter_map(|series| {
                let name = words::client(record, &series.traffic);
                inside::outside(record, series).iter().find_map(|time| {
                    let until =
                        inside::unsure_from(time.end, &series.traffic).min(ended.traffic_until);
                    let due = series.due_in(&(time.start..until));
                    gap(&name, series, &due, "in the scenario").filter(|_| !due.is_empty())
                })
            }));
            // Skip this after an error: a step has reported the broken stack, or the run was cut short.
            let has_trouble = record.steps.iter().any(|step| step.trouble.is_some());
            if ended.trouble.is_none() && !has_trouble && !record.ended_early {
                all.extend(comeback::problems(record, ended.traffic_until));
            }
        }
    }
    let flaw = record.flaw.iter();
    all.extend(flaw.map(|flaw| Judgement::inconclusive(format!("the history is damaged: {flaw}"))));
    all.extend(premises(record, None).into_iter().filter(|one| one.verdict != Verdict::Pass));
    if record.ended_early && steps.iter().all(|step| step.verdict != Verdict::Fail) {
        all.push(Judgement::inconclusive(
            "it was ended early, for a failure that the whole record does not show",
        ));
    }
    let all_passed = steps.iter().all(|step| step.verdict == Verdict::Pass);
    if all_passed && record.checks().next().is_none() {
        all.push(Judgement::inconclusive("it checks nothing"));
    } else if all_passed {
        let last = unchecked_fault(&record.info.steps);
        let faults = record
            .faults
            .iter()
            .filter(|one| last.is_some() && one.step == last)
            .map(|one| &one.fault);
        all.extend(faults.map(|Fault { action, victim, .. }| {
            Judgement::inconclusive(format!("no check follows {action} {victim}"))
        }));
    }
    all
}

fn fault(record: &Record, one: &FaultRecord) -> FaultResult {
    let Fault { action, victim, nodes, pods, peers, .. } = one.fault.clone();
    let (landed, detail) =
        drain::confirmation(record, one).unwrap_or((false, "never confirmed".into()));
    let (started_ms, reacted_ms, healed_ms) = (one.started, one.reacted, one.healed);
    FaultResult {
        action: action.name,
        victim,
        nodes,
        pods,
        peers,
        landed,
        detail,
        started_ms,
        reacted_ms,
        healed_ms,
    }
}
