//! A scenario's clients: their agents, their traffic and its baseline, and their scratch areas.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::time::timeout;

use super::disturbances::Damage;
use super::fleet::Fleet;
use super::stage::Stage;
use crate::agents::{self, Agent};
use crate::error::{BadInput, NoEvidence};
use crate::faults::{Journal, Undo};
use crate::history::{Event, Millis, Traffic};
use crate::host::{clock, progress};
use crate::judge::{self, Verdict};
use crate::prober::pairing::Pairing;
use crate::prober::protocol::{Access, SCRATCH_PREFIX};
use crate::prober::refusal::NoEntry;
use crate::sentences::Step;
use crate::targets::Work;

/// How long every target must have served without a failure before the first fault.
const BASELINE: Millis = 3_000;

/// All of a scenario that runs in agents.
pub struct Clients {
    stage: Stage,
    /// Started by the first step that needs an agent.
    pub fleet: Option<Fleet>,
    /// How many agents to start at most.
    wanted: usize,
    /// Tells this scenario's scratch areas from any other's.
    pub nonce: u32,
    /// When the last set-up ended or traffic began. The baseline starts here.
    pub calm_since: Millis,
    /// How many traffics a baseline has seen healthy.
    baselined: usize,
}

impl Clients {
    pub fn for_steps(stage: Stage, steps: &[Step]) -> Self {
        // Without traffic, the control plane's agent can do all the asking.
        let probes = steps.iter().any(|step| matches!(step, Step::Traffic { .. }));
        let wanted = if probes || stage.cluster().kind.is_none() { usize::MAX } else { 1 };
        Self {
            stage,
            fleet: None,
            wanted,
            nonce: fastrand::u32(..),
            calm_since: clock::now(),
            baselined: 0,
        }
    }

    /// Starts the agents, unless they run already.
    pub async fn ensure_agents(&mut self, journal: &mut Journal, damage: &Damage) -> Result<()> {
        if self.fleet.is_none() {
            journal.note_set_up(Undo::RemoveAgents).await?;
            let run = &self.stage.run;
            let launch =
                Agent::launch(self.wanted, self.stage.cluster(), &run.config, &damage.lost);
            let agents = run.recorder.overhead(launch).await?;
            self.fleet = Some(Fleet::new(agents, &run.recorder, &run.config));
        }
        Ok(())
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.fleet.iter().flat_map(|fleet| &fleet.agents)
    }

    /// An agent that no fault of the scenario has touched or, failing that, one that is back.
    pub fn agent(&self, damage: &Damage) -> Result<&Agent> {
        let agents = self.agents().filter(|agent| !damage.lost.contains(&agent.node));
        agents
            .min_by_key(|agent| damage.hit.contains(&agent.node))
            .context(NoEvidence("no agent is outside the fault".into()))
    }

    /// Starts traffic. With `writes`, it starts those first, and `work` reads them.
    pub async fn start(
        &mut self,
        access: Access,
        (work, writes): (&Work, Option<&Work>),
        journal: &mut Journal,
        damage: &Damage,
    ) -> Result<()> {
        self.ensure_agents(journal, damage).await?;
        let fleet = self.fleet.as_ref().context("no agent runs")?;
        let (paired, earlier) = (fleet.paired(), fleet.traffic().len());
        // The same sentence in a background and in a scenario must not double the load.
        match writes {
            None if fleet.works(&access.name).contains(work) => {}
            None => self.start_one(access, work, |_| None, journal, damage).await?,
            Some(_) if paired.iter().any(|(one, its)| one.target == access.name && its == work) => {
            }
            Some(writes) => {
                let writer = |_: &Agent| {
                    Some(Pairing::Writer { read_level: work.level().map(String::from) })
                };
                self.start_one(access.clone(), writes, writer, journal, damage).await?;
                let all = self.traffic().split_off(earlier);
                let reader = |agent: &Agent| {
                    let others = all.iter().filter(|writer| writer.node != agent.node);
                    Some(Pairing::Reader {
                        writers: others.map(|one| (one.id, one.schedule)).collect(),
                    })
                };
                self.start_one(access, work, reader, journal, damage).await?;
            }
        }
        Ok(())
    }

    async fn start_one(
        &mut self,
        access: Access,
        work: &Work,
        pairing: impl Fn(&Agent) -> Option<Pairing>,
        journal: &mut Journal,
        damage: &Damage,
    ) -> Result<()> {
        let (fleet, target) = (self.fleet.as_ref().context("no agent runs")?, access.name.clone());
        let undo = Undo::RemoveScratch { target: target.clone(), scratch: access.scratch.clone() };
        if *work != Work::Request {
            journal.note_set_up(undo.clone()).await?;
        }
        let start = async {
            let outside: Vec<_> =
                self.agents().filter(|agent| !damage.hit.contains(&agent.node)).collect();
            let (first, rest) = (outside.split_at_checked(1))
                .context(NoEvidence("no agent is outside the fault".into()))?;
            // The first one makes the scratch area that the others find.
            fleet.start(first, &access, work, &pairing).await?;
            fleet.start(rest, &access, work, &pairing).await
        };
        let started = progress::during(&format!("connecting to \"{target}\""), start).await;
        if let Err(refusal) = &started
            && *work != Work::Request
            && fleet.works(&target).iter().all(|earlier| *earlier == Work::Request)
            && self.was_never_let_in(access, refusal, damage).await
        {
            journal.strike(|entry| entry.undo == undo).await?;
        }
        started?;
        let starts = self.traffic().into_iter().map(|traffic| traffic.schedule.start);
        self.calm_since = starts.fold(self.calm_since, Millis::max);
        Ok(())
    }

    /// Whether a store is out of reach, or refuses us outright. Then it has no scratch area of ours,
    /// and no heal could ever get in to look for one.
    async fn was_never_let_in(
        &self,
        access: Access,
        refusal: &anyhow::Error,
        damage: &Damage,
    ) -> bool {
        if refusal.is::<NoEntry>() {
            return true;
        }
        // A login may be good for connecting, and for nothing else.
        let Some(agent) = self.agent(damage).ok().filter(|_| refusal.is::<BadInput>()) else {
            return false;
        };
        agent.remove_scratch(access).await.is_err_and(|again| again.is::<BadInput>())
    }

    pub fn traffic(&self) -> Vec<Traffic> {
        self.fleet.as_ref().map(Fleet::traffic).unwrap_or_default()
    }

    fn scratch(&self, target: &str) -> String {
        // Two targets may be one store.
        let index = self.stage.config().targets.get_index_of(target).unwrap_or_default();
        format!("{SCRATCH_PREFIX}{:08x}_{index}", self.nonce)
    }

    pub async fn access(&self, target: &str) -> Result<Access> {
        agents::access(self.stage.cluster(), self.stage.config(), target, &self.scratch(target))
            .await
    }

    /// If any traffic is new, makes sure that all is healthy. If it is not, no fault is done.
    pub async fn take_baseline(&mut self, damage: &Damage) -> Result<()> {
        let begun = self.traffic().len();
        let is_new = std::mem::replace(&mut self.baselined, begun) < begun;
        let Some(fleet) = self.fleet.as_ref().filter(|_| is_new) else { return Ok(()) };
        let during = self.calm_since..clock::now().max(self.calm_since + BASELINE);
        tokio::time::sleep(clock::until(during.end)).await;
        let hit = &damage.hit;
        fleet.catch_up(during.end, |traffic| !hit.contains(&traffic.node)).await;
        let judgement = self.stage.run.recorder.read(|record| judge::baseline(record, &during));
        self.stage.record(Event::Baseline { during });
        if judgement.verdict != Verdict::Pass {
            bail!(NoEvidence(judgement.detail));
        }
        Ok(())
    }

    /// Fails if an agent says that its traffic did not test what it was meant to.
    pub async fn stop(&self, at: Millis, damage: &Damage) -> Result<()> {
        let Some(fleet) = self.fleet.as_ref().filter(|fleet| !fleet.traffic().is_empty()) else {
            return Ok(());
        };
        let Damage { lost, hit, unheard, .. } = damage;
        let stop = async |agent: &Agent| {
            agent
                .link_past(lost.contains(&agent.node) || hit.contains(&agent.node))
                .await
                .ok()?
                .stop(at)
                .await
        };
        let reachable = fleet.agents.iter().filter(|agent| !unheard.contains(&agent.node));
        // One that does not answer leaves a gap, which the judges report.
        let limit = Duration::from_secs(15);
        let answers = join_all(reachable.map(|agent| timeout(limit, stop(agent)))).await;
        fleet.catch_up(at, |traffic| !unheard.contains(&traffic.node)).await;
        answers.into_iter().flatten().flatten().next().map_or(Ok(()), |why| bail!(NoEvidence(why)))
    }

    /// After the last heal: lets go of agents that have ended, and stops those that were frozen,
    /// which have missed the end of the traffic and would write on.
    pub async fn round_up(&mut self, damage: &Damage) {
        if let Ok(agent) = self.agent(damage)
            && agent.is_gone().await
        {
            self.fleet = None;
        }
        let stop = async |agent: &Agent| agent.link_past(true).await.ok()?.stop(clock::now()).await;
        let woken = self.agents().filter(|agent| damage.frozen.contains(&agent.node));
        join_all(woken.map(|agent| timeout(Duration::from_secs(5), stop(agent)))).await;
    }

    /// What these agents cannot remove stays in the journal, whose undo starts a new one.
    pub async fn remove_scratch(&self, journal: &mut Journal, damage: &Damage) -> Result<()> {
        let areas = journal.entries().iter().filter_map(|entry| match &entry.undo {
            Undo::RemoveScratch { target, .. } => Some((target, entry)),
            _ => None,
        });
        let remove = async |target: &str| {
            self.agent(damage)?.remove_scratch(self.access(target).await?).await
        };
        let removals = join_all(
            areas.map(async |(target, entry)| remove(target).await.ok().map(|()| entry.clone())),
        );
        let removals = progress::during("removing the probes' data", removals);
        let removed = self.stage.run.recorder.overhead(removals).await;
        journal.strike(|entry| removed.iter().flatten().any(|done| done == entry)).await
    }
}
