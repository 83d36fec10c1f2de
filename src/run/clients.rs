//! A scenario's clients: their agents, their traffic and its baseline, and their scratch areas.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::{join_all, try_join_all};
use tokio::time::{Instant, timeout};

use super::disturbances::Damage;
use super::fleet::{Fleet, Load};
use super::harness::Harness;
use super::health;
use super::stores::StoreClient;
use crate::cluster::error::{BadInput, NoEvidence};
use crate::cluster::host::{clock, progress};
use crate::cluster::network_policy;
use crate::faults::{Journal, Undo};
use crate::model::checks;
use crate::model::history::{Event, Millis, Traffic};
use crate::model::judge::Verdict;
use crate::plan::sentences::{Requirement, Step};
use crate::plan::targets::Work;
use crate::targets::agents::Agent;
use crate::targets::prober::pairing::Pairing;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{ConnectFailed, NotYet};

/// How long every target must have served without a failure before the first fault.
const BASELINE: Millis = 3_000;

/// The part of a scenario that runs in agents.
pub struct Clients {
    harness: Rc<Harness>,
    /// Started by the first step that needs an agent.
    pub fleet: Option<Fleet>,
    /// The scenario's steps, which tell what its traffic must be ready for.
    steps: Vec<Step>,
    /// How many agents to start at most.
    wanted: usize,
    /// Tells this scenario's scratch areas from any other's.
    pub nonce: u32,
    /// When the last set-up ended or traffic began. The baseline starts here.
    pub calm_since: Millis,
    /// How many traffics a baseline has seen healthy.
    baselined: usize,
    /// When a sentence last changed a rate.
    rate_changed: Option<Millis>,
}

impl Clients {
    pub fn for_steps(harness: Rc<Harness>, steps: &[Step]) -> Self {
        // Without traffic, the control plane's agent alone can query the stores.
        let probes = steps.iter().any(|step| matches!(step, Step::Traffic { .. }));
        let wanted = if probes || !harness.cluster().is_own { usize::MAX } else { 1 };
        Self {
            harness,
            fleet: None,
            steps: steps.to_vec(),
            wanted,
            nonce: fastrand::u32(..),
            calm_since: clock::now(),
            baselined: 0,
            rate_changed: None,
        }
    }

    /// Starts the agents, unless they run already.
    pub async fn ensure_agents(&mut self, journal: &mut Journal, damage: &Damage) -> Result<()> {
        if self.fleet.is_none() {
            journal.note_set_up(Undo::RemoveAgents).await?;
            let run = &self.harness.run;
            let launch = self.harness.bed.start_agents(self.wanted, &damage.lost);
            let agents = run.recorder.overhead(launch).await?;
            self.fleet = Some(Fleet::new(agents, &run.recorder, &run.config));
        }
        Ok(())
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.fleet.iter().flat_map(|fleet| &fleet.agents)
    }

    /// An agent that is outside every fault or, failing that, one whose node still works.
    fn agent(&self, damage: &Damage) -> Result<&Agent> {
        let agents = self.agents().filter(|agent| !damage.lost.contains(&agent.node));
        agents
            .min_by_key(|agent| damage.inside.contains(&agent.node))
            .context(NoEvidence("no agent is outside the fault".into()))
    }

    /// Starts traffic. With `writes`, it starts those first, and `work` reads them.
    pub async fn start(
        &mut self,
        access: Access,
        (work, writes, rate): (&Work, Option<&Work>, Option<u32>),
        journal: &mut Journal,
        damage: &Damage,
    ) -> Result<()> {
        let fleet = self.fleet.as_mut().context("no agent runs")?;
        if let Some(rate) = rate.filter(|_| fleet.works(&access.name).contains(work)) {
            fleet.set_rate((&access.name, work), rate, &damage.inside).await?;
            // The next baseline must see the target healthy at its new rate.
            self.rate_changed = Some(clock::now());
            return Ok(());
        }
        let fleet = self.fleet()?;
        let (target, paired) = (access.name.clone(), fleet.paired());
        let health_check = *work == Work::Request && {
            let pods = self.harness.members().pods(&target).await.unwrap_or_default();
            health::is_check(access.target.settings.path(), &pods)
        };
        let load = |work: &Work, pairing| Load {
            access: access.clone(),
            work: work.clone(),
            pairing,
            health_check,
            rate,
            peak_rate: peak_rate(&self.steps, &access.name, work),
            lag_bounds: lag_bounds(&self.steps, &access.name, work),
        };
        // The same sentence in a background and in a scenario must not double the load.
        let loads = match writes {
            None if fleet.works(&target).contains(work) => Vec::new(),
            None => vec![load(work, None)],
            Some(_) if paired.iter().any(|(one, its)| one.target == target && its == work) => {
                Vec::new()
            }
            Some(writes) => vec![
                load(writes, Some(Pairing::Writer { read_level: work.level().map(String::from) })),
                load(work, Some(Pairing::Reader { target })),
            ],
        };
        for load in loads {
            self.start_one(load, journal, damage).await?;
        }
        Ok(())
    }

    async fn start_one(
        &mut self,
        load: Load,
        journal: &mut Journal,
        damage: &Damage,
    ) -> Result<()> {
        let Load { access, work, .. } = &load;
        let target = &access.name;
        let undo = Undo::RemoveScratch { target: target.clone(), scratch: access.scratch.clone() };
        if *work != Work::Request {
            journal.note_set_up(undo.clone()).await?;
        }
        let outside = self.agents().filter(|agent| !damage.inside.contains(&agent.node));
        let outside = Vec::from_iter(outside.cloned());
        let patience = self.harness.config().back_within();
        let fleet = self.fleet.as_mut().context("no agent runs")?;
        let start = async {
            let (first, rest) = (outside.split_at_checked(1))
                .context(NoEvidence("no agent is outside the fault".into()))?;
            // The first agent creates the scratch area, so it starts before the others.
            start_with_retries(fleet, first, &load, patience).await?;
            start_with_retries(fleet, rest, &load, patience).await
        };
        let started = progress::during(&format!("connecting to \"{target}\""), start).await;
        if let Err(refusal) = &started
            && *work != Work::Request
            && fleet.works(target).iter().all(|earlier| *earlier == Work::Request)
            && self.was_never_let_in(access.clone(), refusal, damage).await
        {
            journal.strike(|entry| entry.undo == undo).await?;
        }
        if let Err(error) = started {
            return Err(match network_policy::advice(self.harness.cluster(), target).await {
                Some(advice) => error.context(advice),
                None => error,
            });
        }
        let starts = self.traffic().into_iter().map(|traffic| traffic.schedule.start);
        self.calm_since = starts.fold(self.calm_since, Millis::max);
        Ok(())
    }

    /// Restarts traffic on these healed nodes. Agents on the `dead` nodes are replaced first.
    pub async fn rejoin(&mut self, nodes: &[String], dead: &[String]) -> Result<()> {
        let Some(fleet) = &mut self.fleet else { return Ok(()) };
        let ended = fleet.agents.iter().filter(|agent| dead.contains(&agent.node));
        for agent in try_join_all(ended.map(|agent| self.harness.bed.replace(agent))).await? {
            fleet.enlist(agent).await;
        }
        fleet.rejoin(nodes).await
    }

    /// Whether the store is unreachable or rejects the login. It then has no scratch area, and a later
    /// clean-up could never connect to look for one.
    async fn was_never_let_in(
        &self,
        access: Access,
        refusal: &anyhow::Error,
        damage: &Damage,
    ) -> bool {
        if refusal.is::<ConnectFailed>() {
            return true;
        }
        // A login may be allowed to connect and nothing more, so try a removal to find out.
        let Some(agent) = self.agent(damage).ok().filter(|_| refusal.is::<BadInput>()) else {
            return false;
        };
        agent.remove_scratch(access).await.is_err_and(|again| again.is::<BadInput>())
    }

    pub fn traffic(&self) -> Vec<Traffic> {
        self.fleet.as_ref().map(Fleet::traffic).unwrap_or_default()
    }

    pub fn fleet(&self) -> Result<&Fleet> {
        self.fleet.as_ref().context("no agent runs")
    }

    pub fn stores(&self, damage: &Damage) -> Result<StoreClient> {
        let (bed, agent) = (self.harness.bed.clone(), self.agent(damage)?.clone());
        Ok(StoreClient { bed, agent, nonce: Some(self.nonce), lost: damage.lost.clone() })
    }

    /// If any traffic is new, checks that all traffic is healthy. An error here prevents the fault.
    pub async fn take_baseline(&mut self, damage: &Damage) -> Result<()> {
        let begun = self.traffic().iter().filter(|traffic| !traffic.rejoined).count();
        let is_new = std::mem::replace(&mut self.baselined, begun) < begun;
        let Some(fleet) = self.fleet.as_ref().filter(|_| is_new) else { return Ok(()) };
        let changed = self.rate_changed.unwrap_or(0).max(self.calm_since);
        let during = self.calm_since..clock::now().max(changed + BASELINE);
        tokio::time::sleep(clock::until(during.end)).await;
        fleet.catch_up(during.end, |traffic| !damage.inside.contains(&traffic.node)).await;
        let judgement = self.harness.read(|record| checks::baseline(record, &during));
        self.harness.record(Event::Baseline { during });
        if judgement.verdict != Verdict::Pass {
            let targets =
                BTreeSet::from_iter(self.traffic().into_iter().map(|traffic| traffic.target));
            let advice =
                targets.iter().map(|target| network_policy::advice(self.harness.cluster(), target));
            // The judge repeats its own account, so the advice stands alone.
            bail!(NoEvidence(
                join_all(advice).await.into_iter().flatten().next().unwrap_or(judgement.detail)
            ));
        }
        Ok(())
    }

    /// Fails if an agent says that its traffic did not test what it was meant to.
    pub async fn stop(&self, at: Millis, damage: &Damage) -> Result<()> {
        let Some(fleet) = self.fleet.as_ref().filter(|fleet| !fleet.traffic().is_empty()) else {
            return Ok(());
        };
        let Damage { lost, inside, unheard, .. } = damage;
        let stop = async |agent: &Agent| {
            agent
                .link(lost.contains(&agent.node) || inside.contains(&agent.node))
                .await
                .ok()?
                .stop(at)
                .await
        };
        let reachable = fleet.agents.iter().filter(|agent| !unheard.contains(&agent.node));
        // An agent that does not answer leaves a gap in the history, which the judges report.
        let limit = Duration::from_secs(15);
        let answers = join_all(reachable.map(|agent| timeout(limit, stop(agent)))).await;
        fleet.catch_up(at, |traffic| !unheard.contains(&traffic.node)).await;
        answers.into_iter().flatten().flatten().next().map_or(Ok(()), |why| bail!(NoEvidence(why)))
    }

    /// After the last heal, drops the fleet if its agent has exited, and stops thawed agents, which missed
    /// the stop request and would keep writing.
    pub async fn stop_thawed_agents(&mut self, damage: &Damage) {
        if let Ok(agent) = self.agent(damage)
            && agent.process.is_gone().await
        {
            self.fleet = None;
        }
        let stop = async |agent: &Agent| agent.link(true).await.ok()?.stop(clock::now()).await;
        let woken = self.agents().filter(|agent| damage.frozen.contains(&agent.node));
        join_all(woken.map(|agent| timeout(Duration::from_secs(5), stop(agent)))).await;
    }

    /// Removes the scratch areas. Any that fail stay in the journal, whose undo starts a new agent.
    pub async fn remove_scratch(&self, journal: &mut Journal, damage: &Damage) -> Result<()> {
        let areas = journal.entries().iter().filter_map(|entry| match &entry.undo {
            Undo::RemoveScratch { target, .. } => Some((target, entry)),
            _ => None,
        });
        let remove = async |target: &str| {
            let stores = self.stores(damage)?;
            stores.agent.remove_scratch(stores.access(target).await?).await
        };
        let removals = join_all(
            areas.map(async |(target, entry)| remove(target).await.ok().map(|()| entry.clone())),
        );
        let removals = progress::during("removing the probes' data", removals);
        let removed = self.harness.run.recorder.overhead(removals).await;
        journal.strike(|entry| removed.iter().flatten().any(|done| done == entry)).await
    }
}

/// Retries the start while an application has not shown a write. A timeout means that its `read` is wrong.
async fn start_with_retries(
    fleet: &mut Fleet,
    agents: &[Agent],
    load: &Load,
    limit: Duration,
) -> Result<()> {
    let began = Instant::now();
    loop {
        match fleet.start(agents, load).await {
            Err(error) if error.is::<NotYet>() && began.elapsed() < limit => {}
            Err(error) if error.is::<NotYet>() => {
                let limit = humantime::format_duration(limit);
                bail!(BadInput(format!("{error}, though it has had {limit} (`back_within`)")))
            }
            other => return other,
        }
    }
}

/// The highest rate that any step asks of this traffic.
fn peak_rate(steps: &[Step], of: &str, doing: &Work) -> Option<u32> {
    let rate = |step: &Step| match step {
        Step::Traffic { target, work, rate, .. } if target == of && work == doing => *rate,
        _ => None,
    };
    steps.iter().filter_map(rate).max()
}

/// The bounds that the checks put on the lag of this traffic.
fn lag_bounds(steps: &[Step], of: &str, work: &Work) -> Vec<Millis> {
    let needs = steps.iter().filter_map(Step::claim).flat_map(|claim| &claim.nature.needs);
    let bound = |need: &Requirement| match (need, work) {
        (Requirement::FollowedWrites(target, ms), Work::Write(_)) if target == of => Some(*ms),
        _ => None,
    };
    needs.filter_map(bound).collect()
}
