//! The check steps. They gather evidence and record it; the verdict is the judges' alone.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use tokio::task::JoinSet;

use super::disturb::Done;
use super::scenario::Scenario;
use crate::cluster::Timeout;
use crate::config::{TargetKind, Values};
use crate::error::{BadInput, NoEvidence, describe, listing};
use crate::history::{Action, Availability, Check, Event, Level, Operation, ReadBack, Traffic};
use crate::host::{clock, progress};
use crate::judge;
use crate::probe::protocol::Request;
use crate::steps::Claim;
use crate::{audit, snapshot};

impl Scenario {
    /// Runs the check that is step `index`.
    pub async fn check(&mut self, claim: Claim, index: usize) -> Result<()> {
        let mut samples = None;
        let checks = match claim {
            Claim::Availability { target, claim } => {
                vec![self.availability(&target, claim, index).await?]
            }
            Claim::Durability { expect_loss, level } => {
                vec![self.durability(expect_loss, level).await]
            }
            Claim::State { claim, within } => {
                let checks;
                (checks, samples) = self.state(&claim, within).await?;
                checks
            }
            Claim::Drain { expect_refusal } => {
                let drain =
                    self.faults.iter().rev().find(|done| done.fault.action == Action::Drain);
                let refusals = drain
                    .ok_or_else(|| BadInput("nothing has been drained".into()))?
                    .refusals
                    .clone();
                vec![Check::Drain { expect_refusal, refusals }]
            }
            Claim::Rollout { expect_finish, within } => {
                vec![self.rollout(expect_finish, within).await?]
            }
            Claim::ValuesRefused(values) => vec![self.refusal(&values).await?],
            Claim::Audit => vec![Check::Audit { errors: evidence(self.audit_errors().await)? }],
            Claim::AuditFinds { rule, object } => vec![self.finding(&rule, &object).await?],
        };
        // To a judge, a step that recorded no evidence is no check, and would pass.
        anyhow::ensure!(!checks.is_empty(), NoEvidence("there was nothing to look at".into()));
        for check in checks {
            self.run.recorder.record_with(Event::Checked(check), samples.take());
        }
        Ok(())
    }

    async fn availability(
        &mut self,
        target: &str,
        claim: Availability,
        index: usize,
    ) -> Result<Check> {
        let hit = self.ever_lost();
        let outside = |traffic: &Traffic| !hit.contains(&traffic.node);
        if self.windows.current(target).is_none() {
            let (reacted, row) = (self.reacted().await?, &self.plan.steps[index..]);
            let end = self.windows.open(row, self.calm_since, reacted, clock::now());
            let rest = clock::until(end);
            let what = format!("watching for {} s more", rest.as_secs());
            progress::during(&what, tokio::time::sleep(rest)).await;
            self.expect_faults_to_hold().await?;
            if let Some(fleet) = &self.fleet {
                fleet.catch_up(end, outside).await;
            }
        }
        let window = self.windows.current(target).context("the row has no such check")?.clone();
        let witnesses = self
            .traffic()
            .into_iter()
            .filter(|traffic| traffic.target == target && outside(traffic));
        Ok(Check::Availability {
            claim,
            traffic: witnesses.map(|traffic| traffic.id).collect(),
            window,
        })
    }

    async fn durability(&self, expect_loss: bool, level: Option<Level>) -> Check {
        let (now, silent, unheard) = (clock::now(), self.silenced(), self.out_of_reach());
        if let Some(fleet) = &self.fleet {
            fleet.catch_up(now, |traffic| !unheard.contains(&traffic.node)).await;
        }
        let read_back = async |traffic: Traffic| {
            let Operation::Write(written_at) = traffic.operation else { return None };
            // An agent that has stopped took its last moments with it. One that is only cut off may
            // be getting acknowledgements, and nothing short of its whole record will do.
            let writes = match &self.fleet {
                Some(fleet) if silent.contains(&traffic.node) => fleet.recorded(traffic.id),
                _ => traffic.schedule.count_before(now),
            };
            let found = async {
                let request = Request::ReadBack {
                    traffic: traffic.id,
                    access: self.access(&traffic.target).await?,
                    level: written_at.and(level).or(written_at),
                };
                self.agent()?.call(&request).await
            };
            let found = found.await.map_err(|error| describe(&error));
            Some(ReadBack { traffic: traffic.id, writes, found })
        };
        let read_backs = progress::during(
            "reading the writes back",
            join_all(self.traffic().into_iter().map(read_back)),
        )
        .await;
        Check::Durability { expect_loss, read_backs: read_backs.into_iter().flatten().collect() }
    }

    /// The time allowed counts from the restart or upgrade, not from this step.
    async fn rollout(&mut self, expect_finish: bool, within: Duration) -> Result<Check> {
        let latest = self.faults.iter().rposition(Done::is_rollout);
        let began = latest.map_or(clock::now(), |latest| self.faults[latest].at);
        let last = RefCell::new(Ok(Vec::new()));
        let finished = || async {
            let unfinished = evidence(self.cluster().not_rolled_out().await)?;
            let look = unfinished.clone().and_then(crate::cluster::nothing_in);
            drop(last.replace(unfinished));
            Ok(look)
        };
        let limit = clock::until(began.saturating_add(clock::millis(within)));
        match self.cluster().until("the rollout", limit, finished).await {
            Err(error) if !error.is::<Timeout>() => return Err(error),
            _ => {}
        }
        let mut unfinished = last.into_inner();
        let mut waited_ms = clock::now() - began;
        // Earlier steps may have outlasted the limit, and then only the watcher knows when it ended.
        if let Some(latest) = latest
            && unfinished.as_ref().is_ok_and(Vec::is_empty)
        {
            waited_ms = self.faults[latest].reaction_so_far().map_or(waited_ms, |at| at - began);
            if waited_ms > clock::millis(within) {
                unfinished = Ok(vec![format!("it took {}", judge::words::span(waited_ms))]);
                waited_ms = clock::millis(within);
            }
        }
        // Kubernetes has now done all that it is going to, or all that it had time for.
        for done in self.faults.iter_mut().filter(|done| done.is_rollout()) {
            done.reaction = JoinSet::new();
        }
        self.reacted_at = Some(clock::now());
        Ok(Check::Rollout { expect_finish, waited_ms, unfinished })
    }

    /// A chart that renders nothing at all refuses these values too, so it must first take its own.
    async fn refusal(&self, values: &Values) -> Result<Check> {
        let mut refusal = None;
        for (plain, changed) in
            self.stack().releases(&Values::new()).iter().zip(self.stack().releases(values))
        {
            if let Some(why) = plain.refusal().await? {
                anyhow::bail!(NoEvidence(format!(
                    "the chart refuses the config's own values: {why}"
                )));
            }
            refusal = refusal.or(changed.refusal().await?);
        }
        Ok(Check::ValuesRefused { refusal })
    }

    async fn finding(&mut self, rule: &str, object: &str) -> Result<Check> {
        // A store that the flaw keeps from starting has nothing to say, and need not be asked.
        let of_stores = audit::Rule::OF_STORES.iter().any(|one| one.name() == rule);
        let findings = evidence(self.audit(of_stores).await)?.map(|report| {
            let all = report.findings.into_iter();
            let meant = all.filter(|found| found.rule.name() == rule && found.object == object);
            meant.map(|found| found.message).collect()
        });
        Ok(Check::AuditFinds { findings })
    }

    /// An error is one whatever else could be asked, but a store that was skipped is not clean.
    async fn audit_errors(&mut self) -> Result<Vec<String>> {
        let errors = self.audit(true).await?.errors();
        let asked = self.members().stores().await?;
        let mut skipped = Vec::new();
        for store in self.targets(|kind| !matches!(kind, TargetKind::Http(_))) {
            if !asked.contains(&store) {
                let why = self.members().pods(&store).await.err();
                let why = why.map_or("it has only just appeared".into(), |why| describe(&why));
                skipped.push(format!("\"{store}\" could not be asked: {why}"));
            }
        }
        anyhow::ensure!(skipped.is_empty() || !errors.is_empty(), NoEvidence(listing(skipped)));
        Ok(errors)
    }

    async fn audit(&mut self, ask_stores: bool) -> Result<audit::Report> {
        let mut stores = None;
        if !self.windows.is_undisturbed() {
            self.reacted_to_faults().await?;
        }
        if ask_stores && !self.members().stores().await?.is_empty() {
            self.ensure_agents().await?;
            stores = Some(self.members().for_audit(self.agent()?, &self.lost()).await?);
        }
        let cluster = snapshot::live(&self.cluster().client).await?;
        anyhow::ensure!(cluster.has_workloads(), "the cluster has no workload to audit");
        Ok(audit::run(&cluster, &audit::Options::from_config(&self.run.config), stores.as_ref()))
    }
}

/// Bad input ends the step. Any other error is evidence that could not be had.
pub fn evidence<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.is::<BadInput>() => Err(error),
        other => Ok(other.map_err(|error| describe(&error))),
    }
}
