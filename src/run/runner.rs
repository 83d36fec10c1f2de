//! A whole run: one cluster at a time, one scenario at a time, everything into one history.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures::FutureExt;
use history::{RunInfo, ScenarioInfo, StepInfo};

use super::harness::Harness;
use super::play::Play;
use super::provision::provision;
use super::{Recorder, Script, cucumber_runner, ending, preflight, vocabulary};
use crate::cluster::error::{NoEvidence, trouble};
use crate::cluster::host::{Interrupt, progress};
use crate::cluster::spec::Values;
use crate::cluster::{Cluster, no_cluster, secrets};
use crate::model::history::{self, Event, Writer};
use crate::model::judge::{ScenarioResult, StepResult};
use crate::plan::config::Config;
use crate::plan::sentences::{SetUp, Step};
use crate::{plan, report};

/// How to run a plan.
pub struct Options {
    pub info: RunInfo,
    /// The folder for the history. It must exist.
    pub out: PathBuf,
    /// A cluster that exists already. Without one, the config's kind cluster is used.
    pub cluster: Option<Cluster>,
    /// Helm values for every release.
    pub overrides: Values,
    /// Deploy the stack even on a cluster that zonefall did not create.
    pub deploy: bool,
    /// Leave a kind cluster that this run created.
    pub keep: bool,
    /// Wait for Enter at the first step of a scenario that does not pass.
    pub hold: bool,
}

/// Progress updates for the run's listener.
pub enum Update<'a> {
    Started(&'a ScenarioInfo),
    Step(&'a StepInfo, &'a StepResult),
    Ended(&'a ScenarioResult),
}

/// What all scenarios of a run share.
pub struct Runner {
    pub config: Arc<Config>,
    pub recorder: Recorder,
    pub interrupt: Interrupt,
    pub listener: Box<dyn Fn(Update)>,
    pub seed: u64,
    pub out: PathBuf,
    pub overrides: Values,
    pub deploy: bool,
    pub hold: bool,
}

/// Decides what is played on each cluster.
#[async_trait(?Send)]
pub trait Strategy {
    /// Plays the scenarios, and may replace the cluster. With `restore`, it leaves nothing broken behind.
    async fn play(
        &self,
        harness: &mut Rc<Harness>,
        scenarios: &[plan::Scenario],
        restore: bool,
    ) -> Result<()>;

    /// Whether the scenarios for further clusters are to be left out.
    fn is_over(&self) -> bool {
        false
    }
}

/// Plays every scenario in order, for the given number of rounds.
pub struct InOrder(pub usize);

#[async_trait(?Send)]
impl Strategy for InOrder {
    async fn play(
        &self,
        harness: &mut Rc<Harness>,
        scenarios: &[plan::Scenario],
        _: bool,
    ) -> Result<()> {
        let instances = preflight::instances(scenarios, &harness.cluster().nodes().await?)?;
        for round in 1..=self.0 {
            for (mut scenario, this) in instances.iter().cloned() {
                scenario.info.round = round;
                perform(begin(harness, Script::new(scenario, this, harness.run.seed)).await?)
                    .await?;
            }
        }
        Ok(())
    }
}

/// Runs the plan, and leaves `history.jsonl` in `options.out`. Whatever goes wrong once that file
/// exists is written in it, and is no error here.
pub async fn run(
    plan: plan::Plan,
    options: Options,
    strategy: &dyn Strategy,
    listener: fn(Update),
) -> Result<()> {
    let Options { info, out, cluster, overrides, deploy, keep, hold } = options;
    let path = out.join(history::FILE);
    let writer = Writer::create(&path).with_context(|| format!("creating {}", path.display()))?;
    let run = Rc::new(Runner {
        config: Arc::new(plan.config),
        recorder: Recorder::new(writer),
        interrupt: Interrupt::listen()?,
        listener: Box::new(listener),
        seed: info.seed,
        out,
        overrides,
        deploy,
        hold,
    });
    run.recorder.record(Event::RunStarted(info));
    // Write reports now, so that a crash leaves "inconclusive" and not the previous run's verdict.
    report::rewrite(&run.out, vocabulary())?;
    let result = match cluster {
        Some(cluster) => {
            run.on(cluster.clone(), cluster.context, &plan.scenarios, strategy, true).await
        }
        None => run.on_kind(plan.scenarios, strategy, keep).await,
    };
    run.recorder.record(Event::RunEnded { trouble: result.err().as_ref().map(trouble) });
    run.recorder.check()
}

impl Runner {
    /// Takes the topologies in turn, the config's own first, since that is the one likely to be up.
    async fn on_kind(
        self: &Rc<Self>,
        mut scenarios: Vec<plan::Scenario>,
        strategy: &dyn Strategy,
        keep: bool,
    ) -> Result<()> {
        let default = self.config.cluster.kind.as_ref().ok_or_else(no_cluster)?;
        for scenario in &mut scenarios {
            scenario.topology.take_if(|topology| topology == default);
        }
        // Group the fresh installs, because each switch back to the config's stack costs an install.
        scenarios.sort_by_key(|scenario| {
            (scenario.topology.clone(), brings_its_own_stack(scenario, &self.config))
        });
        let mut groups = scenarios.chunk_by(|a, b| a.topology == b.topology).peekable();
        while let Some(group) = groups.next() {
            let topology = group[0].topology.as_ref().unwrap_or(default);
            let (cluster, created) = provision(&self.config, topology, &self.interrupt).await?;
            let stays = keep || !created;
            let name = topology.file_name().unwrap_or_default().display().to_string();
            let restore = stays && group[0].topology.is_none() && groups.peek().is_none();
            let result = self.on(cluster.clone(), name, group, strategy, restore).await;
            match &cluster.kind {
                Some(kind) if !stays => kind.delete().await?,
                Some(kind) if created => progress::say(&format!(
                    "kept the cluster; its kubeconfig is {}",
                    kind.kubeconfig()?.display()
                )),
                _ => {}
            }
            result?;
            if strategy.is_over() {
                break;
            }
        }
        Ok(())
    }

    /// Runs scenarios on one cluster. With `restore`, it is left with the config's stack on it.
    async fn on(
        self: &Rc<Self>,
        cluster: Cluster,
        name: String,
        scenarios: &[plan::Scenario],
        strategy: &dyn Strategy,
        restore: bool,
    ) -> Result<()> {
        preflight::instances(scenarios, &cluster.nodes().await?)?;
        let mut harness = Rc::new(Harness::open(self, cluster, name).await?);
        let result = async {
            self.interrupt.or(harness.stack().load_images()).await?;
            strategy.play(&mut harness, scenarios, restore).await?;
            if restore { self.interrupt.or(harness.prepare()).await } else { Ok(()) }
        };
        let result = result.await;
        match Rc::into_inner(harness) {
            Some(harness) => result.and(harness.close().await),
            None => result,
        }
    }
}

/// Gets the stack ready for a script.
pub async fn begin(harness: &Rc<Harness>, script: Script) -> Result<Play> {
    let interrupt = &harness.run.interrupt;
    if harness.is_deployed() || !brings_its_own_stack(&script.plan, harness.config()) {
        interrupt.or(harness.prepare()).await?;
    }
    // Load the secrets first, because the log can redact only known ones.
    interrupt.or(secrets::learn_all(harness.cluster()).map(Ok)).await?;
    Play::begin(harness.clone(), script).await
}

/// Plays a scenario to its end. Fails if the run cannot go on after it.
pub async fn perform(play: Play) -> Result<()> {
    let harness = play.harness.clone();
    ending::finish(cucumber_runner::play(play).await?).await?;
    if harness.is_halted() {
        bail!(NoEvidence("the run was aborted by `guards.abort_if_down_for`".into()));
    }
    if harness.lease_lost().now_or_never().is_some() {
        bail!("another run has taken over the cluster's lease");
    }
    Ok(())
}

/// Whether to skip deploying the config's stack first. On another topology it may never become ready, and a
/// fresh install would discard it.
pub fn brings_its_own_stack(scenario: &plan::Scenario, config: &Config) -> bool {
    match scenario.steps.first() {
        Some(Step::SetUp(SetUp::FreshInstall { .. })) => config.stack.len() == 1,
        Some(Step::SetUp(SetUp::Deployed { .. })) => scenario.topology.is_some(),
        _ => false,
    }
}
