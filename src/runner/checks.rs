//! The check steps. They gather evidence and record it; the verdict is the judges' alone.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::task::JoinSet;

use super::disturb::Done;
use super::scenario::Scenario;
use crate::cluster::Timeout;
use crate::config::{TargetKind, Values};
use crate::error::{BadInput, NoEvidence, describe};
use crate::history::{Action, Availability, Check, Event, Level, Operation, ReadBack, Traffic};
use crate::host::{clock, progress};
use crate::judge::{self, Verdict};
use crate::probe::protocol::{Description, Request};
use crate::steps::{Claim, StateClaim};
use crate::{audit, snapshot};

impl Scenario {
    /// Runs the check that is step `index`.
    pub async fn check(&mut self, claim: Claim, index: usize) -> Result<()> {
        let checks = match claim {
            Claim::Availability { target, claim } => {
                vec![self.availability(&target, claim, index).await?]
            }
            Claim::Durability { expect_loss, level } => {
                vec![self.durability(expect_loss, level).await]
            }
            Claim::State { claim, within } => self.state(&claim, within).await?,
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
            Claim::Audit => {
                let errors = evidence(self.audit(true).await)?.map(|report| report.errors());
                vec![Check::Audit { errors }]
            }
            Claim::AuditFinds { rule, object } => vec![self.finding(&rule, &object).await?],
        };
        // To a judge, a step that recorded no evidence is no check, and would pass.
        anyhow::ensure!(!checks.is_empty(), NoEvidence("there was nothing to look at".into()));
        for check in checks {
            self.record(Event::Checked(check));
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
        let window = match self.windows.current().cloned() {
            Some(window) => window,
            None => {
                let reacted = self.reacted().await?;
                let window = self.windows.open(
                    &self.plan.steps[index..],
                    self.calm_since,
                    reacted,
                    clock::now(),
                );
                let rest = clock::until(window.during.end);
                progress::during(
                    &format!("watching for {} s more", rest.as_secs()),
                    tokio::time::sleep(rest),
                )
                .await;
                self.expect_faults_to_hold().await?;
                if let Some(fleet) = &self.fleet {
                    fleet.catch_up(window.during.end, outside).await;
                }
                window
            }
        };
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
        let (now, lost) = (clock::now(), self.lost());
        if let Some(fleet) = &self.fleet {
            fleet.catch_up(now, |traffic| !lost.contains(&traffic.node)).await;
        }
        let read_back = async |traffic: Traffic| {
            let Operation::Write(written_at) = traffic.operation else { return None };
            let found = async {
                let request = Request::ReadBack {
                    traffic: traffic.id,
                    access: self.access(&traffic.target).await?,
                    level: written_at.and(level).or(written_at),
                };
                self.agent()?.call(&request).await
            };
            let found = found.await.map_err(|error| describe(&error));
            // An agent whose node lost power took its last moments with it. One that is only cut off
            // may be getting acknowledgements, and nothing short of its whole record will do.
            let died = self.faults.iter().any(|done| {
                done.fault.action == Action::Kill && done.fault.nodes.contains(&traffic.node)
            });
            let writes = match &self.fleet {
                Some(fleet) if died => fleet.recorded(traffic.id),
                _ => traffic.schedule.count_before(now),
            };
            Some(ReadBack { traffic: traffic.id, writes, found })
        };
        let read_backs = progress::during(
            "reading the writes back",
            join_all(self.traffic().into_iter().map(read_back)),
        )
        .await;
        Check::Durability { expect_loss, read_backs: read_backs.into_iter().flatten().collect() }
    }

    /// Looks until the claim is true or the time is up, and returns the last evidence.
    async fn state(&mut self, claim: &StateClaim, within: Duration) -> Result<Vec<Check>> {
        if !matches!(claim, StateClaim::Workload(..)) {
            self.ensure_agents().await?;
        }
        let last = RefCell::new(Vec::new());
        let holds = || async {
            let checks = self.observe(claim).await?;
            let mut judged = checks
                .iter()
                .map(|check| self.run.recorder.read(|record| judge::check(record, check)));
            let objection = judged.find(|judgement| judgement.verdict != Verdict::Pass);
            last.replace(checks);
            Ok(objection.map_or(Ok(()), |judgement| Err(judgement.detail)))
        };
        match self.cluster().until("it to come true", within, holds).await {
            Err(error) if !error.is::<Timeout>() => Err(error),
            _ => Ok(last.take()),
        }
    }

    async fn observe(&self, claim: &StateClaim) -> Result<Vec<Check>> {
        let wrong_kind = || "the target is another kind of store".to_owned();
        let mut checks = Vec::new();
        match claim {
            StateClaim::Keyspaces(which, claim) => {
                for target in self.targets(|kind| matches!(kind, TargetKind::Cassandra(_))) {
                    let seen =
                        evidence(self.describe(&target).await)?.and_then(|seen| match seen {
                            Description::Cassandra(ring) => Ok(ring),
                            _ => Err(wrong_kind()),
                        });
                    checks.push(Check::Keyspaces {
                        which: which.clone(),
                        claim: claim.clone(),
                        seen,
                    });
                }
            }
            StateClaim::Streams(which, claim) => {
                for target in self.targets(|kind| matches!(kind, TargetKind::Nats(_))) {
                    let seen =
                        evidence(self.describe(&target).await)?.and_then(|seen| match seen {
                            Description::Nats { streams, .. } => Ok(streams),
                            _ => Err(wrong_kind()),
                        });
                    checks.push(Check::Streams {
                        which: which.clone(),
                        claim: claim.clone(),
                        seen,
                    });
                }
            }
            StateClaim::Voters { target, voters } => {
                let seen = evidence(self.describe(target).await)?.and_then(|seen| match seen {
                    Description::OpenBao(voters) => Ok(voters),
                    _ => Err(wrong_kind()),
                });
                checks.push(Check::Voters { expected: *voters, seen });
            }
            StateClaim::Workload(subject, claim) => {
                let seen = evidence(
                    self.cluster().observe(&self.run.config, subject, &self.lost()).await,
                )?;
                checks.push(Check::Workload { claim: claim.clone(), seen });
            }
        }
        // With several stores of a kind, a name speaks of those that have it, if any does.
        if checks.iter().any(|check| !lacks_the_name(check)) {
            checks.retain(|check| !lacks_the_name(check));
        }
        Ok(checks)
    }

    /// The time allowed counts from the restart or upgrade, not from this step.
    async fn rollout(&mut self, expect_finish: bool, within: Duration) -> Result<Check> {
        let latest = self.faults.iter().rposition(Done::is_rollout);
        let began = latest.map_or(clock::now(), |latest| self.faults[latest].at);
        let last = RefCell::new(Ok(Vec::new()));
        let finished = || async {
            let unfinished = evidence(self.cluster().unfinished().await)?;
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

    async fn audit(&mut self, ask_stores: bool) -> Result<audit::Report> {
        let mut stores = None;
        if ask_stores && !self.members().stores().await?.is_empty() {
            self.ensure_agents().await?;
            stores = Some(self.members().for_audit(self.agent()?, &self.lost()).await?);
        }
        let cluster = snapshot::live(&self.cluster().client).await?;
        anyhow::ensure!(cluster.has_workloads(), "the cluster has no workload to audit");
        Ok(audit::run(&cluster, &audit::Options::from_config(&self.run.config), stores.as_ref()))
    }
}

fn lacks_the_name(check: &Check) -> bool {
    use crate::history::Which::Named;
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

/// Bad input ends the step. Any other error is evidence that could not be had.
fn evidence<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.is::<BadInput>() => Err(error),
        other => Ok(other.map_err(|error| describe(&error))),
    }
}
