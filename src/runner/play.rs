//! A scenario as it is played, step by step.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};

use super::changes::Changes;
use super::clients::Clients;
use super::disturbances::{Damage, Disturbances};
use super::fleet::Fleet;
use super::monitors::Monitors;
use super::script::Script;
use super::stage::Stage;
use super::window::Windows;
use super::{Update, steps};
use crate::agents::{self, Agent};
use crate::cluster::pods;
use crate::error::{NoEvidence, trouble};
use crate::faults::{keep_holding, recovery};
use crate::history::{Event, Moment, Trouble, TroubleKind};
use crate::judge::{self, Verdict};

/// The parts of a scenario that is being played. Each has a file of its own.
pub struct Play {
    pub stage: Stage,
    pub script: Script,
    pub changes: Changes,
    pub clients: Clients,
    pub disturbances: Disturbances,
    pub windows: Windows,
    /// Started by the first step that is no set-up.
    pub monitors: Option<Monitors>,
    /// What ended it early.
    pub trouble: Option<Trouble>,
}

impl Play {
    pub async fn begin(stage: Stage, script: Script) -> Result<Self> {
        let changes = Changes::none(stage.clone()).await?;
        stage.record(Event::ScenarioStarted(script.plan.info.clone()));
        if let Some(note) = script.note.clone() {
            stage.run.recorder.record(Event::Explored(note));
        }
        (stage.run.listener)(Update::Started(&script.plan.info));
        Ok(Self {
            clients: Clients::for_steps(stage.clone(), &script.plan.steps),
            disturbances: Disturbances::none(stage.clone()),
            windows: Windows::default(),
            monitors: None,
            trouble: None,
            stage,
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

    pub async fn ensure_agents(&mut self) -> Result<()> {
        let damage = self.damage();
        self.clients.ensure_agents(&mut self.changes.journal, &damage).await
    }

    /// An agent outside the faults, to ask a target something.
    pub fn agent(&self) -> Result<&Agent> {
        self.clients.agent(&self.damage())
    }

    /// Heals what the scenario left, after its traffic has stopped.
    pub async fn heal_quietly(&mut self) -> Result<()> {
        self.disturbances.faults.iter_mut().for_each(|done| done.reaction.abort_all());
        recovery::heal(self.stage.cluster(), self.stage.config(), &mut self.changes.journal, |_| {
            true
        })
        .await
    }

    /// The folder for this scenario's evidence, within the run's.
    pub fn evidence_folder(&self) -> String {
        format!("evidence/{}-{:08x}", self.script.plan.info.line, self.clients.nonce)
    }

    /// Runs one step, and returns whether the scenario goes on.
    pub async fn step(&mut self, index: usize) -> bool {
        self.stage.record(Event::StepStarted { step: index });
        let (run, site) = (self.stage.run.clone(), self.stage.site.clone());
        let abort = self.clients.fleet.as_ref().map(Fleet::abort);
        let holding = keep_holding(&site.cluster, self.changes.journal.entries().to_vec());
        let result = tokio::select! {
            never = holding => match never {},
            result = run.interrupt.or(steps::perform(self, index)) => result,
            () = site.lease.lost() => Err(anyhow!("another run has taken over the cluster's lease")),
            Some(why) = futures::future::OptionFuture::from(abort) => {
                site.halt();
                Err(NoEvidence(format!("aborted by `guards.abort_if_down_for`: {why}")).into())
            }
        };
        if let Err(error) = result.and(run.recorder.check()) {
            self.trouble = Some(self.trouble_of(&error).await);
        }
        self.stage.record(Event::StepEnded { trouble: self.trouble.clone() });
        let result = run.recorder.read(|record| judge::step(record, index));
        (run.listener)(Update::Step(&self.script.plan.info.steps[index], &result));
        // A fault on a stack that is known to be wrong proves nothing. Once one has landed, though,
        // every further check is worth having.
        self.trouble.is_none()
            && (result.verdict == Verdict::Pass || !self.windows.is_undisturbed())
    }

    /// An error may quote a pod's log or a program's output.
    pub async fn trouble_of(&self, error: &anyhow::Error) -> Trouble {
        let Trouble { kind, message } = trouble(error);
        Trouble {
            kind,
            message: agents::redactor(self.stage.cluster(), self.stage.config()).await(&message),
        }
    }

    /// A step has panicked.
    pub fn crashed(&mut self, message: &str) {
        self.trouble = Some(Trouble {
            kind: TroubleKind::Harness,
            message: format!("a bug in zonefall: {message}"),
        });
        self.stage.record(Event::StepEnded { trouble: self.trouble.clone() });
    }

    /// Records where the pods are.
    pub async fn record_placement(&self, moment: Moment) {
        let cluster = self.stage.cluster();
        // It only illustrates the report, and must not stand in the way of a heal.
        if let Ok((nodes, all)) = tokio::try_join!(cluster.nodes(), cluster.list()) {
            let of_stack =
                |pod: &&_| matches!(pods::owner_kind(pod), Some("ReplicaSet" | "StatefulSet"));
            let (lost, all) = (self.changes.lost(), all.iter().filter(of_stack));
            let states = all
                .map(|pod| pods::state(pod, &nodes, &lost))
                .filter(|pod| !pod.name.starts_with("kube-system/") || judge::is_dns(&pod.name));
            self.stage.record(Event::Placement { moment, pods: states.collect() });
        }
    }
}
