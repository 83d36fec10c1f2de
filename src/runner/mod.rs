//! Runs a plan: one cluster at a time, one scenario at a time, everything into one history.

mod background;
mod changes;
mod clients;
mod collector;
mod comeback;
mod disturbances;
mod ending;
mod fleet;
mod health;
mod hold;
pub mod members;
mod monitors;
mod offset;
mod play;
pub mod preflight;
pub mod preview;
mod recorder;
mod refusals;
mod script;
pub mod search;
pub mod site;
mod stage;
mod steps;
mod unnoticed;
mod whole;
mod window;
mod wiring;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::FutureExt;

use crate::cluster::{Cluster, no_cluster};
use crate::configuration::{Config, Values};
use crate::deploy::Stack;
use crate::error::{NoEvidence, trouble};
use crate::history::{Event, RunInfo, ScenarioInfo, StepInfo};
use crate::host::{Interrupt, log, progress};
use crate::judge::{ScenarioResult, StepResult};
use crate::planner;
use crate::sentences::{SetUp, Step};
use play::Play;
use recorder::Recorder;
use script::Script;
use search::{Limits, Search};
use site::Site;
use stage::Stage;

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
    pub repeat: usize,
    /// Explore the scenarios, which are all promises, within these limits.
    pub search: Option<Limits>,
}

/// News for whoever watches the run.
pub enum Update<'a> {
    Started(&'a ScenarioInfo),
    Step(&'a StepInfo, &'a StepResult),
    Ended(&'a ScenarioResult),
}

/// What all scenarios of a run share.
pub struct Runner {
    config: Arc<Config>,
    recorder: Recorder,
    interrupt: Interrupt,
    listener: fn(Update),
    seed: u64,
    out: PathBuf,
    overrides: Values,
    deploy: bool,
    hold: bool,
    search: Option<Search>,
}

/// Runs the plan, and leaves `history.jsonl` in `options.out`. Whatever goes wrong once that file
/// exists is written in it, and is no error here.
pub async fn run(plan: planner::Plan, options: Options, listener: fn(Update)) -> Result<()> {
    let Options { info, out, cluster, overrides, deploy, keep, hold, repeat, search } = options;
    let recorder = Recorder::create(&out.join(crate::history::FILE))?;
    let run = Rc::new(Runner {
        search: search.map(|limits| Search::new(limits, &plan.scenarios)),
        config: Arc::new(plan.config),
        interrupt: Interrupt::listen()?,
        seed: info.seed,
        recorder,
        listener,
        out,
        overrides,
        deploy,
        hold,
    });
    run.recorder.record(Event::RunStarted(info));
    // If we crash, the folder must say "inconclusive", and not what its last run said.
    crate::report::rewrite(&run.out)?;
    let result = match cluster {
        Some(cluster) => {
            run.on(cluster.clone(), cluster.context, &plan.scenarios, repeat, true).await
        }
        None => run.on_kind(plan.scenarios, repeat, keep).await,
    };
    run.recorder.record(Event::RunEnded { trouble: result.err().as_ref().map(trouble) });
    run.recorder.check()
}

impl Runner {
    fn stack<'a>(&'a self, cluster: &'a Cluster) -> Stack<'a> {
        Stack { cluster, config: &self.config, overrides: &self.overrides }
    }

    /// Takes the topologies in turn, the config's own first, since that is the one likely to be up.
    async fn on_kind(
        self: &Rc<Self>,
        mut scenarios: Vec<planner::Scenario>,
        repeat: usize,
        keep: bool,
    ) -> Result<()> {
        let default = self.config.cluster.kind.as_ref().ok_or_else(no_cluster)?;
        for scenario in &mut scenarios {
            scenario.topology.take_if(|topology| topology == default);
        }
        // Each return from a fresh install to the config's stack would cost one more install.
        scenarios.sort_by_key(|scenario| {
            (scenario.topology.clone(), brings_its_own_stack(scenario, &self.config))
        });
        let mut groups = scenarios.chunk_by(|a, b| a.topology == b.topology).peekable();
        while let Some(group) = groups.next() {
            let topology = group[0].topology.as_ref().unwrap_or(default);
            let (cluster, created) =
                site::provision(&self.config, topology, &self.interrupt).await?;
            let stays = keep || !created;
            let name = topology.file_name().unwrap_or_default().display().to_string();
            let restore = stays && group[0].topology.is_none() && groups.peek().is_none();
            let result = self.on(cluster.clone(), name, group, repeat, restore).await;
            match &cluster.kind {
                Some(kind) if !stays => kind.delete().await?,
                Some(kind) if created => progress::say(&format!(
                    "kept the cluster; its kubeconfig is {}",
                    kind.kubeconfig()?.display()
                )),
                _ => {}
            }
            result?;
            if self.search.as_ref().is_some_and(Search::is_over) {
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
        scenarios: &[planner::Scenario],
        repeat: usize,
        restore: bool,
    ) -> Result<()> {
        let nodes = cluster.nodes().await?;
        let mut instances = Vec::new();
        for scenario in scenarios {
            instances.extend(preflight::expand(scenario, &nodes)?);
        }
        instances.iter().try_for_each(|instance| preflight::expect_victims(instance, &nodes))?;

        let mut site = Rc::new(Site::open(self, cluster, name).await?);
        let result = async {
            self.interrupt.or(self.stack(&site.cluster).load_images()).await?;
            match &self.search {
                Some(search) => search.on(self, &mut site, scenarios, repeat, restore).await?,
                None => self.play_all(&site, &instances, repeat).await?,
            }
            if restore {
                self.interrupt.or(site.prepare(self)).await?;
            }
            anyhow::Ok(())
        };
        let result = result.await;
        let healed = crate::faults::Journal::open(&site.cluster)
            .await
            .is_ok_and(|journal| journal.entries().is_empty());
        match Rc::into_inner(site) {
            Some(site) => result.and(site.lease.release(healed).await),
            None => result,
        }
    }

    async fn play_all(
        self: &Rc<Self>,
        site: &Rc<Site>,
        instances: &[preflight::Instance],
        repeat: usize,
    ) -> Result<()> {
        for round in 1..=repeat {
            for (mut scenario, this) in instances.iter().cloned() {
                scenario.info.round = round;
                self.perform(self.begin(site, Script::new(scenario, this, self.seed)).await?)
                    .await?;
            }
        }
        Ok(())
    }

    async fn begin(self: &Rc<Self>, site: &Rc<Site>, script: Script) -> Result<Play> {
        if site.is_deployed() || !brings_its_own_stack(&script.plan, &self.config) {
            self.interrupt.or(site.prepare(self)).await?;
        }
        let redactor = crate::agents::redactor(&site.cluster, &self.config);
        log::redact_with(self.interrupt.or(redactor.map(Ok)).await?);
        Play::begin(Stage { run: self.clone(), site: site.clone() }, script).await
    }

    /// Fails if the run cannot go on after it.
    async fn perform(&self, play: Play) -> Result<()> {
        let site = play.stage.site.clone();
        ending::finish(wiring::play(play).await?).await?;
        if site.is_halted() {
            bail!(NoEvidence("the run was aborted by `guards.abort_if_down_for`".into()));
        }
        if site.lease.lost().now_or_never().is_some() {
            bail!("another run has taken over the cluster's lease");
        }
        Ok(())
    }
}

/// On another topology the config's values may never become ready, and a fresh install would only
/// throw them away.
fn brings_its_own_stack(scenario: &planner::Scenario, config: &Config) -> bool {
    match scenario.steps.first() {
        Some(Step::SetUp(SetUp::FreshInstall { .. })) => config.stack.len() == 1,
        Some(Step::SetUp(SetUp::Deployed { .. })) => scenario.topology.is_some(),
        _ => false,
    }
}
