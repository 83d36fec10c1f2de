//! The end of a scenario: its evidence, and a cluster that is as it was.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::Update;
use super::scenario::Scenario;
use crate::agents;
use crate::cluster::{Timeout, nodes};
use crate::deploy::READY;
use crate::error::{Interrupted, StaysBroken, describe};
use crate::fault::{Entry, Undo};
use crate::history::{Event, Moment, Trouble, TroubleKind};
use crate::host::{clock, progress};
use crate::judge::{self, Verdict};

impl Scenario {
    /// Ends the traffic, keeps the evidence, and undoes everything. This is never interrupted.
    /// Fails if the run cannot go on.
    pub async fn finish(mut self) -> Result<()> {
        let (run, site) = (self.run.clone(), self.site.clone());
        let traffic_until = clock::now();
        // On a stack that people use, an abort must not wait for our paperwork.
        let early = if site.is_halted() { self.heal_quietly().await } else { Ok(()) };
        let evidence = run.recorder.overhead(async {
            let stopped = self.stop_traffic(traffic_until).await;
            self.record_placement(if self.lost().is_empty() {
                Moment::After
            } else {
                Moment::During
            })
            .await;
            (stopped, self.save_evidence().await)
        });
        let (stopped, evidence) = evidence.await;
        let cleaned = early.and(self.clean_up().await);
        let trouble = match (&cleaned, &stopped) {
            (Ok(()), Ok(())) => None,
            (Ok(()), Err(error)) => Some(self.trouble_of(error).await),
            (Err(error), _) if error.is::<StaysBroken>() => Some(self.trouble_of(error).await),
            (Err(error), _) => {
                Some(Trouble { kind: TroubleKind::Harness, ..self.trouble_of(error).await })
            }
        };
        self.record(Event::ScenarioEnded { traffic_until, evidence, trouble: trouble.clone() });
        (run.listener)(Update::Ended(&run.recorder.read(judge::scenario)));
        if trouble.as_ref().is_some_and(|trouble| trouble.kind == TroubleKind::Stack) {
            let name = &self.plan.info.name;
            bail!(StaysBroken(format!(
                "the run stopped at \"{name}\", because the stack stays broken"
            )));
        }
        if trouble.iter().chain(&self.trouble).any(|trouble| trouble.kind == TroubleKind::Harness) {
            bail!(
                "the run stopped at \"{}\", because the harness or its environment broke",
                self.plan.info.name
            );
        }
        Ok(run.interrupt.check()?)
    }

    /// Keeps events, pod states and logs if a step did not pass, and returns their folder.
    async fn save_evidence(&self) -> Option<String> {
        let passed = |step| {
            self.run.recorder.read(|record| judge::step(record, step)).verdict == Verdict::Pass
        };
        if (0..self.plan.steps.len()).all(passed) || self.run.interrupt.check().is_err() {
            return None;
        }
        let folder = format!("evidence/{}-{:08x}", self.plan.info.line, self.nonce);
        let redact = agents::redactor(self.cluster(), &self.run.config).await;
        match self.cluster().save_evidence(&self.run.out.join(&folder), redact).await {
            Ok(()) => Some(folder),
            Err(error) => {
                progress::say(&format!("warning: could not keep the evidence: {error}"));
                None
            }
        }
    }

    /// Turns an error after a heal into the stack's own failure, if the cluster is sound and a wait
    /// for the stack runs out. Any other error may be ours, and the stack gets its time to show that.
    pub async fn blame_the_stack(&self, result: Result<()>) -> Result<()> {
        let Err(error) = result else { return Ok(()) };
        if self.faults.is_empty() || error.is::<Interrupted>() || error.is::<StaysBroken>() {
            return Err(error);
        }
        let (cluster, lost) = (self.cluster(), self.lost());
        let error = match error.is::<Timeout>() || !lost.is_empty() {
            true => error,
            false => {
                let waited = self.run.interrupt.or(cluster.until_ready(READY)).await;
                waited.err().filter(|late| late.is::<Timeout>()).unwrap_or(error)
            }
        };
        let is_back = |node: &Node| nodes::is_ready(node) || lost.contains(&node.name_any());
        match cluster.nodes().await {
            Ok(nodes) if error.is::<Timeout>() && nodes.all.iter().all(is_back) => {
                bail!(StaysBroken(format!("the stack did not come back: {}", describe(&error))))
            }
            _ => Err(error),
        }
    }

    async fn clean_up(&mut self) -> Result<()> {
        let (run, site) = (self.run.clone(), self.site.clone());
        let healed = self.heal_quietly().await;
        let uninstalls = self.owns_the_install();
        // A fresh install need not be whole to be removed, so the spaces wait until it has gone.
        let whole = if uninstalls { Ok(()) } else { self.remove_spaces().await };
        let whole = self.blame_the_stack(whole).await;
        self.fleet = None;
        // A cluster of ours is deployed again from the config, which also runs the chart's hooks.
        // There, a rollback is only for the heal after a crash.
        let redeploys = |entry: &Entry| {
            site.cluster.kind.is_some() && matches!(entry.undo, Undo::RollBack { .. })
        };
        let waits = |entry: &Entry| redeploys(entry) || (uninstalls && entry.is_space());
        let undone = self.journal.undo(&run.config, |entry| !waits(entry)).await;
        healed.and(whole)?;
        self.blame_the_stack(undone).await?;
        if uninstalls {
            site.needs_deploying();
            self.remove_surviving_spaces().await?;
        } else if site.is_deployed() {
            self.blame_the_stack(site.settle(&run).await).await?;
        }
        self.journal.strike(redeploys).await?;
        // On anybody else's cluster, pods that are left bunched may be just what they need to see.
        if site.cluster.kind.is_some() && site.is_deployed() && run.interrupt.check().is_ok() {
            let layout = std::mem::take(&mut self.layout);
            self.injector().restore(&layout).await?;
        }
        Ok(())
    }
}
