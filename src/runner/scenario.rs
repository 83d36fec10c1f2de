//! A scenario as it runs, step by step.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use fastrand::Rng;

use super::disturb::Done;
use super::fleet::Fleet;
use super::site::Site;
use super::window::Windows;
use super::{Run, Update};
use crate::agents;
use crate::cluster::{Cluster, pods};
use crate::config::Values;
use crate::deploy::Stack;
use crate::error::{NoEvidence, trouble};
use crate::fault::placement::{self, Layout};
use crate::fault::{Injector, Journal, Undo, keep_holding};
use crate::history::{Event, Millis, Moment, Trouble, TroubleKind};
use crate::host::{clock, fingerprint, progress};
use crate::judge::{self, Verdict};
use crate::plan;
use crate::steps::Step;

/// One scenario as it runs.
pub struct Scenario {
    pub run: Rc<Run>,
    pub site: Rc<Site>,
    pub plan: plan::Scenario,
    /// What `this zone` or `this node` means.
    pub this: Option<String>,
    pub rng: Rng,
    pub journal: Journal,
    /// Started by the first step that needs an agent.
    pub fleet: Option<Fleet>,
    /// Tells this scenario's keyspace, stream and mount from any other's.
    pub nonce: u32,
    pub faults: Vec<Done>,
    /// A store may have lost a member that we have not yet seen back.
    pub unsettled: bool,
    /// When Kubernetes last reacted to a fault, or a heal returned.
    pub reacted_at: Option<Millis>,
    pub windows: Windows,
    /// When the last set-up ended or traffic began. The baseline starts here.
    pub calm_since: Millis,
    /// How many traffics a baseline has seen healthy.
    pub baselined: usize,
    /// The Helm values that its set-up steps have added.
    pub values: Values,
    /// Where the pods were before it began.
    pub layout: Layout,
    /// What ended it early.
    pub trouble: Option<Trouble>,
}

impl Scenario {
    pub async fn begin(
        run: Rc<Run>,
        site: Rc<Site>,
        plan: plan::Scenario,
        this: Option<String>,
    ) -> Result<Self> {
        let journal = Journal::open(&site.cluster).await?;
        journal.expect_empty()?;
        let layout = placement::layout(&site.cluster).await?;
        run.recorder.record(Event::ScenarioStarted(plan.info.clone()));
        (run.listener)(Update::Started(&plan.info));
        Ok(Self {
            rng: rng(run.seed, &plan),
            nonce: fastrand::u32(..),
            calm_since: clock::now(),
            baselined: 0,
            fleet: None,
            faults: Vec::new(),
            unsettled: false,
            reacted_at: None,
            windows: Windows::default(),
            values: Values::new(),
            trouble: None,
            run,
            site,
            plan,
            this,
            journal,
            layout,
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.site.cluster
    }

    pub fn stack(&self) -> Stack<'_> {
        self.run.stack(self.cluster())
    }

    pub fn injector(&mut self) -> Injector<'_> {
        Injector {
            cluster: &self.site.cluster,
            config: &self.run.config,
            journal: &mut self.journal,
        }
    }

    pub fn record(&self, event: Event) -> Millis {
        self.run.recorder.record(event)
    }

    /// The nodes and pods under a fault whose undo is of the chosen kind.
    pub fn victims_of(&self, chosen: fn(&Undo) -> bool) -> BTreeSet<String> {
        let entries = self.journal.entries().iter().filter(|entry| chosen(&entry.undo));
        entries.filter_map(|entry| entry.victim.clone()).collect()
    }

    /// The nodes and pods that a fault has put out of service.
    pub fn lost(&self) -> pods::Lost {
        self.victims_of(Undo::is_outage)
    }

    /// Runs one step, and returns whether the scenario goes on.
    pub async fn step(&mut self, index: usize) -> bool {
        self.record(Event::StepStarted { step: index });
        let (run, site) = (self.run.clone(), self.site.clone());
        let abort = self.fleet.as_ref().map(Fleet::abort);
        let holding = keep_holding(&site.cluster, self.journal.entries().to_vec());
        let result = tokio::select! {
            never = holding => match never {},
            result = run.interrupt.or(self.perform(index)) => result,
            () = site.lease.lost() => Err(anyhow!("another run has taken over the cluster's lease")),
            Some(why) = futures::future::OptionFuture::from(abort) => {
                site.halt();
                Err(NoEvidence(format!("aborted by `guards.abort_if_down_for`: {why}")).into())
            }
        };
        if let Err(error) = result.and(run.recorder.check()) {
            self.trouble = Some(self.trouble_of(&error).await);
        }
        self.record(Event::StepEnded { trouble: self.trouble.clone() });
        let result = run.recorder.read(|record| judge::step(record, index));
        (run.listener)(Update::Step(&self.plan.info.steps[index], &result));
        // A fault on a stack that is known to be wrong proves nothing. Once one has landed, though,
        // every further check is worth having.
        self.trouble.is_none()
            && (result.verdict == Verdict::Pass || !self.windows.is_undisturbed())
    }

    async fn perform(&mut self, index: usize) -> Result<()> {
        let step = self.plan.steps[index].clone();
        if !matches!(step, Step::Check(_)) {
            self.windows.end_row();
        }
        match step {
            Step::SetUp(set_up) => self.set_up(set_up).await,
            Step::Traffic { target, operation } => self.start_traffic(&target, operation).await,
            Step::Disturb(disturbance) => self.disturb(disturbance, index).await,
            Step::Wait(duration) => {
                progress::during("letting time pass", tokio::time::sleep(duration)).await;
                Ok(())
            }
            Step::Check(claim) => self.check(claim, index).await,
        }
    }

    /// An error may quote a pod's log or a program's output.
    pub async fn trouble_of(&self, error: &anyhow::Error) -> Trouble {
        let Trouble { kind, message } = trouble(error);
        Trouble {
            kind,
            message: agents::redactor(self.cluster(), &self.run.config).await(&message),
        }
    }

    /// A step has panicked.
    pub fn crashed(&mut self, message: &str) {
        self.trouble = Some(Trouble {
            kind: TroubleKind::Harness,
            message: format!("a bug in zonefall: {message}"),
        });
        self.record(Event::StepEnded { trouble: self.trouble.clone() });
    }

    /// Records where the pods are.
    pub async fn record_placement(&self, moment: Moment) {
        let cluster = self.cluster();
        // It only illustrates the report, and must not stand in the way of a heal.
        if let Ok((nodes, all)) = tokio::try_join!(cluster.nodes(), cluster.list()) {
            let of_stack =
                |pod: &&_| matches!(pods::owner_kind(pod), Some("ReplicaSet" | "StatefulSet"));
            let (lost, all) = (self.lost(), all.iter().filter(of_stack));
            let states = all
                .map(|pod| pods::state(pod, &nodes, &lost))
                .filter(|pod| !pod.name.starts_with("kube-system/") || judge::is_dns(&pod.name));
            self.record(Event::Placement { moment, pods: states.collect() });
        }
    }
}

/// The same for a scenario whichever others run, so that `--seed` repeats it under any filter.
pub fn rng(seed: u64, plan: &plan::Scenario) -> Rng {
    let info = &plan.info;
    let hash = fingerprint([&seed.to_string(), &info.feature, &info.name, &info.round.to_string()]);
    Rng::with_seed(u64::from_str_radix(&hash, 16).unwrap_or(seed))
}
