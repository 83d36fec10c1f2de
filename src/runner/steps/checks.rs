//! The check steps. They gather evidence and record it; the verdict is the judges' alone.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use super::{command, data, election, read_back, state, watched};
use crate::cluster::Timeout;
use crate::configuration::Values;
use crate::error::{BadInput, NoEvidence, describe, listing};
use crate::history::{Action, Check, Event, Window};
use crate::host::clock;
use crate::judge;
use crate::runner::disturbances::Injected;
use crate::runner::play::Play;
use crate::runner::unnoticed;
use crate::sentences::Claim;
use crate::{auditor, snapshot};

/// Runs the check that is step `index`.
pub async fn check(play: &mut Play, claim: Claim, index: usize) -> Result<()> {
    let one = |check| vec![check];
    // Until then, the pods that a fault is to take may still be there to be read.
    if matches!(claim, Claim::Durability { .. } | Claim::BoundedLoss(_) | Claim::Replicas { .. }) {
        unnoticed::reacted(play, index).await?;
    }
    let checks = match claim {
        Claim::Availability { target, claim } => {
            let (traffic, window) = witnessed(play, &target, index).await?;
            one(Check::Availability { claim, traffic, window })
        }
        Claim::Latency { target, percent, within_ms } => {
            let (traffic, window) = witnessed(play, &target, index).await?;
            one(Check::Latency { percent, within_ms, traffic, window })
        }
        Claim::Durability { expect_loss, level, within } => {
            let read_backs = read_back::all(play, level, within).await;
            let kept = data::unsynced_kept(play).filter(|_| !expect_loss);
            one(Check::Durability { expect_loss, read_backs }).into_iter().chain(kept).collect()
        }
        Claim::BoundedLoss(limit_ms) => {
            let read_backs = read_back::all(play, None, None).await;
            let check = one(Check::BoundedLoss { limit_ms, read_backs });
            check.into_iter().chain(data::unsynced_kept(play)).collect()
        }
        Claim::Replicas { target, within } => one(data::replicas(play, &target, within).await?),
        Claim::Staleness { expect_stale } => one(data::staleness(play, expect_stale, index).await?),
        Claim::NoElection(target) => one(election::check(play, target, index).await?),
        Claim::State { claim, within } => state::state(play, &claim, within).await?,
        Claim::Drain { expect_refusal } => {
            let drain = play
                .disturbances
                .faults
                .iter()
                .rev()
                .find(|done| done.fault.action == Action::Drain);
            let drain = drain.ok_or_else(|| BadInput("nothing has been drained".into()))?;
            one(Check::Drain { expect_refusal, refusals: drain.refusals.clone() })
        }
        Claim::Rollout { expect_finish, within } => {
            one(rollout(play, expect_finish, within).await?)
        }
        Claim::ValuesRefused(values) => one(refusal(play, &values).await?),
        Claim::Audit => one(Check::Audit { errors: evidence(audit_errors(play).await)? }),
        Claim::AuditFinds { rule, object } => one(finding(play, &rule, &object).await?),
        Claim::Command { name, expect_success, within } => {
            play.disturbances.rolled_out().await?;
            let ran = command::run(play, &name, within, index).await?;
            one(Check::Command { expect_success, ran })
        }
        Claim::Pods(subject, claim) => one(watched::pods(play, &subject, claim, index).await?),
        Claim::Alerts { target, claim } => one(watched::alerts(play, &target, claim, index).await?),
    };
    // To a judge, a step that recorded no evidence is no check, and would pass.
    anyhow::ensure!(!checks.is_empty(), NoEvidence("there was nothing to look at".into()));
    for check in checks {
        play.stage.record(Event::Checked(check));
    }
    Ok(())
}

/// The window of the check that is step `index`, and the target's traffic from outside every fault.
async fn witnessed(play: &mut Play, target: &str, index: usize) -> Result<(Vec<usize>, Window)> {
    let window = watched::window(play, index).await?;
    let traffic = play.stage.run.recorder.read(|record| {
        let own = record.traffic.values().filter(|series| series.traffic.target == target);
        let outside = own.filter(|series| judge::is_outside(record, series, &window.during));
        outside.map(|series| series.traffic.id).collect()
    });
    Ok((traffic, window))
}

/// The time allowed counts from the restart or upgrade, not from this step.
async fn rollout(play: &mut Play, expect_finish: bool, within: Duration) -> Result<Check> {
    let latest = play.disturbances.faults.iter().rposition(Injected::is_rollout);
    let began = latest.map_or(clock::now(), |latest| play.disturbances.faults[latest].at);
    let last = RefCell::new(Ok(Vec::new()));
    let finished = || async {
        let unfinished = evidence(play.stage.cluster().not_rolled_out().await)?;
        let look = unfinished.clone().and_then(crate::cluster::nothing_in);
        drop(last.replace(unfinished));
        Ok(look)
    };
    let limit = clock::until(began.saturating_add(clock::millis(within)));
    match play.stage.cluster().until("the rollout", limit, finished).await {
        Err(error) if !error.is::<Timeout>() => return Err(error),
        _ => {}
    }
    let mut unfinished = last.into_inner();
    let mut waited_ms = clock::now() - began;
    // Earlier steps may have outlasted the limit, and then only the watcher knows when it ended.
    if let Some(latest) = latest
        && unfinished.as_ref().is_ok_and(Vec::is_empty)
    {
        waited_ms =
            play.disturbances.faults[latest].reaction_so_far().map_or(waited_ms, |at| at - began);
        if waited_ms > clock::millis(within) {
            unfinished = Ok(vec![format!("it took {}", judge::words::span(waited_ms))]);
            waited_ms = clock::millis(within);
        }
    }
    // Kubernetes has now done all that it is going to, or all that it had time for.
    for done in play.disturbances.faults.iter_mut().filter(|done| done.is_rollout()) {
        done.reaction = JoinSet::new();
        done.reacted =
            done.reacted.or(unfinished.as_ref().is_ok_and(Vec::is_empty).then(clock::now));
    }
    play.disturbances.reacted_at = Some(clock::now());
    Ok(Check::Rollout { expect_finish, waited_ms, unfinished })
}

/// A chart that renders nothing at all refuses these values too, so it must first take its own.
async fn refusal(play: &Play, values: &Values) -> Result<Check> {
    let mut refusal = None;
    for (plain, changed) in
        play.stage.stack().releases(&Values::new()).iter().zip(play.stage.stack().releases(values))
    {
        if let Some(why) = plain.refusal().await? {
            anyhow::bail!(NoEvidence(format!("the chart refuses the config's own values: {why}")));
        }
        refusal = refusal.or(changed.refusal().await?);
    }
    Ok(Check::ValuesRefused { refusal })
}

async fn finding(play: &mut Play, rule: &str, object: &str) -> Result<Check> {
    // A store that the flaw keeps from starting has nothing to say, and need not be asked.
    let of_stores = auditor::Rule::OF_STORES.iter().any(|one| one.name() == rule);
    let findings = evidence(audit(play, of_stores).await)?.map(|report| {
        let all = report.findings.into_iter();
        let meant = all.filter(|found| {
            found.rule.name() == rule && found.objects.iter().any(|one| one == object)
        });
        meant.map(|found| found.message).collect()
    });
    Ok(Check::AuditFinds { findings })
}

/// An error is one whatever else could be asked, but a store that was skipped is not clean.
async fn audit_errors(play: &mut Play) -> Result<Vec<String>> {
    let skipped = play.stage.members().out_of_reach().await?;
    let errors = audit(play, true).await?.errors();
    anyhow::ensure!(skipped.is_empty() || !errors.is_empty(), NoEvidence(listing(skipped)));
    Ok(errors)
}

async fn audit(play: &mut Play, ask_stores: bool) -> Result<auditor::Report> {
    let mut stores = None;
    if !play.windows.is_undisturbed() {
        play.disturbances.reacted_to_faults().await?;
    }
    if ask_stores && !play.stage.members().stores().await?.is_empty() {
        play.ensure_agents().await?;
        stores = Some(play.stage.members().for_audit(play.agent()?, &play.changes.lost()).await?);
    }
    let cluster = snapshot::live(&play.stage.cluster().client).await?;
    anyhow::ensure!(cluster.has_workloads(), "the cluster has no workload to audit");
    Ok(auditor::run(&cluster, &auditor::Options::of(play.stage.config()), stores.as_ref()))
}

/// Bad input ends the step. Any other error is evidence that could not be had.
pub fn evidence<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.is::<BadInput>() => Err(error),
        other => Ok(other.map_err(|error| describe(&error))),
    }
}
