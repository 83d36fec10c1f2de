//! The traffic steps, and the baseline that traffic must show before a fault.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::time::timeout;

use super::fleet::Fleet;
use super::scenario::Scenario;
use crate::agents::{self, Agent};
use crate::config::TargetKind;
use crate::error::{BadInput, NoEvidence};
use crate::fault::{Entry, Undo};
use crate::history::{Action, Event, Millis, Operation, Traffic};
use crate::host::{clock, progress};
use crate::judge::{self, Verdict};
use crate::probe::protocol::{Access, NO_ENTRY, Request, SPACE_PREFIX};
use crate::steps::Step;

/// How long every target must have served without a failure before the first fault.
const BASELINE: Millis = 3_000;

impl Scenario {
    /// Starts the agents, unless they run already.
    pub async fn ensure_agents(&mut self) -> Result<()> {
        if self.fleet.is_none() {
            self.journal.note_set_up(Undo::RemoveAgents).await?;
            let (run, lost) = (&self.run, self.lost());
            // Without traffic, the control plane's agent can do all the asking.
            let probes = self.plan.steps.iter().any(|step| matches!(step, Step::Traffic { .. }));
            let count = if probes || self.cluster().kind.is_none() { usize::MAX } else { 1 };
            let launch = Agent::launch(count, self.cluster(), &run.config, &lost);
            let agents = run.recorder.overhead(launch).await?;
            self.fleet = Some(Fleet::new(agents, &run.recorder, &run.config));
        }
        Ok(())
    }

    /// An agent that no fault of the scenario has touched or, failing that, one that is back.
    pub fn agent(&self) -> Result<&Agent> {
        let (lost, hit) = (self.lost(), self.ever_lost());
        let agents = self
            .fleet
            .iter()
            .flat_map(|fleet| &fleet.agents)
            .filter(|agent| !lost.contains(&agent.node));
        agents
            .min_by_key(|agent| hit.contains(&agent.node))
            .context(NoEvidence("no agent is outside the fault".into()))
    }

    pub fn traffic(&self) -> Vec<Traffic> {
        self.fleet.as_ref().map(Fleet::traffic).unwrap_or_default()
    }

    fn space(&self, target: &str) -> String {
        // Two targets may be one store.
        let index = self.run.config.targets.get_index_of(target).unwrap_or_default();
        format!("{SPACE_PREFIX}{:08x}_{index}", self.nonce)
    }

    pub async fn access(&self, target: &str) -> Result<Access> {
        agents::access(self.cluster(), &self.run.config, target, &self.space(target)).await
    }

    pub async fn start_traffic(&mut self, target: &str, operation: Operation) -> Result<()> {
        // The same sentence in a background and in a scenario must not double the load.
        if self
            .traffic()
            .iter()
            .any(|traffic| traffic.target == target && traffic.operation == operation)
        {
            return Ok(());
        }
        let access = self.access(target).await?;
        self.ensure_agents().await?;
        let undo = Undo::RemoveSpace { target: target.into(), space: access.space.clone() };
        let is_store = !matches!(access.target.kind, TargetKind::Http(_));
        if is_store {
            self.journal.note_set_up(undo.clone()).await?;
        }
        let hit = self.ever_lost();
        let start = async {
            let fleet = self.fleet.as_ref().context("no agent runs")?;
            let outside = fleet.agents.iter().filter(|agent| !hit.contains(&agent.node));
            let outside: Vec<_> = outside.collect();
            let (first, rest) = (outside.split_at_checked(1))
                .context(NoEvidence("no agent is outside the fault".into()))?;
            // The first one makes the space that the others find.
            fleet.start(first, &access, operation).await?;
            fleet.start(rest, &access, operation).await
        };
        let started = progress::during(&format!("connecting to \"{target}\""), start).await;
        if let Err(refusal) = &started
            && is_store
            && self.was_never_let_in(access, refusal).await
        {
            self.journal.strike(|entry| entry.undo == undo).await?;
        }
        started?;
        self.windows.probed(target);
        self.calm_since = self
            .traffic()
            .iter()
            .map(|traffic| traffic.schedule.start)
            .fold(self.calm_since, Millis::max);
        Ok(())
    }

    /// Whether a store is out of reach, or refuses us outright. Then it has no space of ours, and
    /// no heal could ever get in to look for one.
    async fn was_never_let_in(&self, access: Access, refusal: &anyhow::Error) -> bool {
        if self.traffic().iter().any(|traffic| traffic.target == access.name) {
            return false;
        }
        if refusal.to_string().starts_with(&format!("{}: {NO_ENTRY}", access.name)) {
            return true;
        }
        // A login may be good for connecting, and for nothing else.
        let Some(agent) = self.agent().ok().filter(|_| refusal.is::<BadInput>()) else {
            return false;
        };
        let removal = agent.call::<()>(&Request::Remove { access, all: false }).await;
        removal.is_err_and(|again| again.to_string() == refusal.to_string())
    }

    /// If any traffic is new, makes sure that all is healthy. If it is not, no fault is done.
    pub async fn take_baseline(&mut self) -> Result<()> {
        let begun = self.traffic().len();
        let is_new = std::mem::replace(&mut self.baselined, begun) < begun;
        let Some(fleet) = self.fleet.as_ref().filter(|_| is_new) else { return Ok(()) };
        let during = self.calm_since..clock::now().max(self.calm_since + BASELINE);
        tokio::time::sleep(clock::until(during.end)).await;
        let hit = self.ever_lost();
        fleet.catch_up(during.end, |traffic| !hit.contains(&traffic.node)).await;
        let judgement = self.run.recorder.read(|record| judge::baseline(record, &during));
        self.record(Event::Baseline { during });
        if judgement.verdict != Verdict::Pass {
            bail!(NoEvidence(judgement.detail));
        }
        Ok(())
    }

    /// Fails if an agent says that its traffic did not test what it was meant to.
    pub async fn stop_traffic(&self, at: Millis) -> Result<()> {
        let Some(fleet) = self.fleet.as_ref().filter(|fleet| !fleet.traffic().is_empty()) else {
            return Ok(());
        };
        let (lost, unheard) = (self.lost(), self.out_of_reach());
        let stop = async |agent: &Agent| {
            agent.link_past(lost.contains(&agent.node)).await.ok()?.stop(at).await
        };
        let reachable = fleet.agents.iter().filter(|agent| !unheard.contains(&agent.node));
        // One that does not answer leaves a gap, which the judges report.
        let limit = Duration::from_secs(15);
        let answers = join_all(reachable.map(|agent| timeout(limit, stop(agent)))).await;
        fleet.catch_up(at, |traffic| !unheard.contains(&traffic.node)).await;
        answers.into_iter().flatten().flatten().next().map_or(Ok(()), |why| bail!(NoEvidence(why)))
    }

    /// Waits for the stores to be whole after a fault, and removes the probes' spaces from them.
    pub async fn remove_spaces(&mut self) -> Result<()> {
        if let Ok(agent) = self.agent()
            && agent.is_gone().await
        {
            self.fleet = None;
        }
        // One that was frozen has missed the end of the traffic, and would write on.
        let freezes = self.faults.iter().filter(|done| done.fault.action == Action::Freeze);
        let frozen: Vec<_> = freezes.flat_map(|done| &done.fault.nodes).collect();
        let agents = self.fleet.iter().flat_map(|fleet| &fleet.agents);
        let stop = async |agent: &Agent| agent.link_past(true).await.ok()?.stop(clock::now()).await;
        let woken = agents.filter(|agent| frozen.contains(&&agent.node));
        join_all(woken.map(|agent| timeout(Duration::from_secs(5), stop(agent)))).await;
        if self.unsettled {
            self.until_stores_are_whole().await?;
        }
        let spaces = self.journal.entries().iter().filter_map(|entry| match &entry.undo {
            Undo::RemoveSpace { target, .. } => Some((target, entry)),
            _ => None,
        });
        let remove = async |target: &str| {
            self.agent()?
                .call::<()>(&Request::Remove { access: self.access(target).await?, all: false })
                .await
        };
        // What this agent cannot remove stays in the journal, whose undo starts a new one.
        let removals = join_all(
            spaces.map(async |(target, entry)| remove(target).await.ok().map(|()| entry.clone())),
        );
        let removed = self
            .run
            .recorder
            .overhead(progress::during("removing the probes' data", removals))
            .await;
        self.journal.strike(|entry| removed.iter().flatten().any(|done| done == entry)).await
    }

    /// After a release has been removed: a store that was part of it has taken its space along,
    /// and any other still has one.
    pub async fn remove_surviving_spaces(&mut self) -> Result<()> {
        let stores = self.members().stores().await?;
        let went = |entry: &Entry| matches!(&entry.undo, Undo::RemoveSpace { target, .. } if !stores.contains(target));
        self.journal.strike(went).await?;
        self.journal.undo(&self.run.config, Entry::is_space).await
    }
}
