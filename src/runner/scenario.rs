//! A scenario's life, from its first step to a cluster that is as it was.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::disturb::Done;
use super::fleet::Fleet;
use super::site::Site;
use super::window::Windows;
use super::{Run, Update};
use crate::agents;
use crate::cluster::{Cluster, Timeout, nodes, pods};
use crate::config::Values;
use crate::deploy::{READY, Stack};
use crate::error::{Interrupted, NoEvidence, StaysBroken, describe, trouble};
use crate::fault::placement::{self, Layout};
use crate::fault::{Entry, Injector, Journal, Undo, keep_holding};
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
    layout: Layout,
    /// What ended it early.
    trouble: Option<Trouble>,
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
    async fn trouble_of(&self, error: &anyhow::Error) -> Trouble {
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

/// The same for a scenario whichever others run, so that `--seed` repeats it under any filter.
pub fn rng(seed: u64, plan: &plan::Scenario) -> Rng {
    let info = &plan.info;
    let hash = fingerprint([&seed.to_string(), &info.feature, &info.name, &info.round.to_string()]);
    Rng::with_seed(u64::from_str_radix(&hash, 16).unwrap_or(seed))
}
