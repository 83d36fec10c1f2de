//! A scenario as it is played, step by step.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, anyhow};

use super::changes::Changes;
use super::clients::Clients;
use super::disturbances::{Damage, Disturbances};
use super::early::Watch;
use super::fleet::Fleet;
use super::harness::Harness;
use super::monitors::Monitors;
use super::script::Script;
use super::stores::StoreClient;
use super::window::Windows;
use super::{Update, steps};
use crate::cluster::error::{NoEvidence, trouble};
use crate::cluster::{pods, secrets};
use crate::faults::{keep_holding, recovery};
use crate::model::history::{Event, Moment, Trouble, TroubleKind};
use crate::model::judge::{self, Verdict};

/// The parts of a scenario that is being played. Each has a file of its own.
pub struct Play {
    pub harness: Rc<Harness>,
    pub script: Script,
    pub changes: Changes,
    pub clients: Clients,
    pub disturbances: Disturbances,
    pub windows: Windows,
    pub monitors: Monitors,
    /// The error that ended the scenario early.
    pub trouble: Option<Trouble>,
}

impl Play {
    pub async fn begin(harness: Rc<Harness>, script: Script) -> Result<Self> {
        let changes = Changes::none(harness.clone()).await?;
        harness.record(Event::ScenarioStarted(script.plan.info.clone()));
        if let Some(note) = script.note.clone() {
            harness.run.recorder.record(Event::Explored(note));
        }
        harness.run.tell(Update::Started(&script.plan.info));
        Ok(Self {
            clients: Clients::for_steps(harness.clone(), &script.plan.steps),
            disturbances: Disturbances::none(harness.clone()),
            windows: Windows::default(),
            monitors: Monitors::default(),
            trouble: None,
            harness,
            script,
            changes,
        })
    }

    pub fn damage(&self) -> Damage {
        self.disturbances.damage(self.changes.lost())
    }

    /// The nodes and pods that are under a fault, or at the far end of a link that is.
    pub fn touched(&self) -> BTreeSet<String> {
        let standing = self.disturbances.standing(&self.changes.journal);
        standing.flat_map(|fault| fault.peers.clone()).chain(self.changes.faulted()).collect()
    }

    /// A client that asks the stores from outside the faults. It starts the agents if none runs.
    pub async fn stores(&mut self) -> Result<StoreClient> {
        let damage = self.damage();
        self.clients.ensure_agents(&mut self.changes.journal, &damage).await?;
        self.clients.stores(&damage)
    }

    /// Waits until every member of every store has rejoined, but for those under a fault.
    pub async fn until_stores_are_whole(&mut self) -> Result<()> {
        let stores = self.harness.members().stores().await?;
        if stores.is_empty() {
            return Ok(());
        }
        self.stores().await?.until_whole(&stores, self.changes.journal.entries()).await
    }

    /// Heals what the scenario left, after its traffic has stopped.
    pub async fn heal_quietly(&mut self) -> Result<()> {
        self.disturbances.faults.iter_mut().for_each(|done| done.reaction.abort_all());
        recovery::heal(&mut self.changes.journal, |_| true).await
    }

    /// The folder for this scenario's evidence, within the run's.
    pub fn evidence_folder(&self) -> String {
        format!("evidence/{}-{:08x}", self.script.plan.info.line, self.clients.nonce)
    }

    /// Runs one step, and returns whether the scenario goes on.
    pub async fn step(&mut self, index: usize) -> bool {
        self.harness.record(Event::StepStarted { step: index });
        let (run, harness) = (self.harness.run.clone(), self.harness.clone());
        let abort = self.clients.fleet.as_ref().map(Fleet::abort);
        let holding = keep_holding(&harness.bed, self.changes.journal.entries().to_vec());
        let (watch, mut broken) = (Watch::during(self, index), None);
        let result = tokio::select! {
            never = holding => match never {},
            result = run.interrupt.or(steps::perform(self, index)) => result,
            found = watch.first_broken() => {
                broken = Some(found);
                Ok(())
            }
            () = harness.lease_lost() => Err(anyhow!("another run has taken over the cluster's lease")),
            Some(why) = futures::future::OptionFuture::from(abort) => {
                harness.halt();
                Err(NoEvidence(format!("aborted by `guards.abort_if_down_for`: {why}")).into())
            }
        };
        if let Err(error) = result.and(run.recorder.check()) {
            self.trouble = Some(self.trouble_of(&error).await);
        }
        let (mut index, is_cut) = (index, broken.is_some());
        if let Some((step, check)) = broken {
            if step != index {
                let message = "cut short, since a later check has failed already".into();
                self.end_step(index, Some(Trouble { kind: TroubleKind::Evidence, message }));
                self.harness.record(Event::StepStarted { step });
                index = step;
            }
            self.harness.record(Event::Checked(check));
        }
        let verdict = self.end_step(index, self.trouble.clone());
        if is_cut || harness.read(|record| self.script.until.is_reached(record)) {
            harness.record(Event::EndedEarly);
            return false;
        }
        // Stop at a step that does not pass before any fault, since a fault on a broken stack proves nothing.
        // After a fault, the remaining checks still run.
        self.trouble.is_none() && (verdict == Verdict::Pass || !self.windows.is_undisturbed())
    }

    fn end_step(&self, index: usize, trouble: Option<Trouble>) -> Verdict {
        self.harness.record(Event::StepEnded { trouble });
        let result = self.harness.read(|record| judge::step(record, index));
        self.harness.run.tell(Update::Step(&self.script.plan.info.steps[index], &result));
        result.verdict
    }

    /// Converts an error and redacts it, since it may quote a pod's log or a program's output.
    pub async fn trouble_of(&self, error: &anyhow::Error) -> Trouble {
        let Trouble { kind, message } = trouble(error);
        Trouble { kind, message: secrets::redact(self.harness.cluster(), &message).await }
    }

    /// A step has panicked.
    pub fn crashed(&mut self, message: &str) {
        self.trouble = Some(Trouble {
            kind: TroubleKind::Harness,
            message: format!("a bug in zonefall: {message}"),
        });
        self.harness.record(Event::StepEnded { trouble: self.trouble.clone() });
    }

    /// Records where the pods are.
    pub async fn record_placement(&self, moment: Moment) {
        let cluster = self.harness.cluster();
        // Errors are ignored: a placement only illustrates the report, and must not block a heal.
        if let Ok((nodes, all)) = tokio::try_join!(cluster.nodes(), cluster.list()) {
            let of_stack =
                |pod: &&_| matches!(pods::owner_kind(pod), Some("ReplicaSet" | "StatefulSet"));
            let (lost, all) = (self.changes.lost(), all.iter().filter(of_stack));
            let states = all
                .map(|pod| pods::state(pod, &nodes, &lost))
                .filter(|pod| !pod.name.starts_with("kube-system/") || judge::is_dns(&pod.name));
            self.harness.record(Event::Placement { moment, pods: states.collect() });
        }
    }
}
