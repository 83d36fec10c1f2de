//! A scenario's agents, and their traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::collector::{Collected, Collector, TrafficCursor};
use super::disturbances::Damage;
use super::recorder::Recorder;
use crate::cluster::host::{clock, progress};
use crate::model::history::{Event, Millis, Operation, Traffic};
use crate::model::judge::inside::unsure_from;
use crate::model::judge::{LOWEST_RATE, SURE_RATE};
use crate::plan::config::Config;
use crate::plan::targets::Work;
use crate::targets::agents::Agent;
use crate::targets::prober::pairing::Pairing;
use crate::targets::prober::protocol::{Access, Part, Rates, Request, Started, TOP_RATE};

/// How long to wait for an agent's probes beyond their timeout. It allows for an API server restart.
const CATCH_UP: Duration = Duration::from_secs(90);
/// While probes fail or hang, an agent multiplies its rate by at most this factor.
const MOST_SPEED_UP: u32 = 4;

/// The agents of one scenario.
pub struct Fleet {
    pub agents: Vec<Agent>,
    recorder: Recorder,
    config: Arc<Config>,
    ledger: watch::Sender<Collected>,
    /// Makes the collectors fetch now.
    hurry: watch::Sender<()>,
    /// One task for each node. Dropping a `JoinSet` aborts its task.
    collectors: BTreeMap<String, JoinSet<()>>,
    /// What has been started, each with the id of its first traffic.
    loads: Vec<(usize, Load)>,
}

/// What every agent is to do to one target.
#[derive(Clone)]
pub struct Load {
    pub access: Access,
    pub work: Work,
    pub pairing: Option<Pairing>,
    pub health_check: bool,
    /// The rate that a sentence has asked of all agents together, now and at the most.
    pub rate: Option<u32>,
    pub peak_rate: Option<u32>,
    pub lag_bounds: Vec<Millis>,
}

impl Fleet {
    pub fn new(agents: Vec<Agent>, recorder: &Recorder, config: &Arc<Config>) -> Self {
        let mut fleet = Self {
            agents: agents.clone(),
            recorder: recorder.clone(),
            config: config.clone(),
            ledger: watch::Sender::default(),
            hurry: watch::Sender::new(()),
            collectors: BTreeMap::new(),
            loads: Vec::new(),
        };
        agents.into_iter().for_each(|agent| fleet.collect_from(agent));
        fleet
    }

    fn collect_from(&mut self, agent: Agent) {
        let (node, mut task) = (agent.node.clone(), JoinSet::new());
        let shared = (self.recorder.clone(), self.config.clone());
        task.spawn(
            Collector::new(agent, shared, self.ledger.clone(), self.hurry.subscribe()).run(),
        );
        self.collectors.insert(node, task);
    }

    /// Replaces the agent on the same node.
    pub async fn enlist(&mut self, agent: Agent) {
        if let Some(mut old) = self.collectors.remove(&agent.node) {
            old.shutdown().await;
        }
        let places = self.agents.iter_mut().filter(|old| old.node == agent.node);
        places.for_each(|old| *old = agent.clone());
        self.collect_from(agent);
    }

    pub fn traffic(&self) -> Vec<Traffic> {
        self.ledger.borrow().lines.iter().map(|line| line.traffic.clone()).collect()
    }

    /// What each traffic of a target does, by traffic id.
    pub fn works(&self, target: &str) -> Vec<Work> {
        let ledger = self.ledger.borrow();
        let own = ledger.lines.iter().filter(|line| line.traffic.target == target);
        own.map(|line| line.work.clone()).collect()
    }

    /// The traffic of every `takes writes and reads`, each with what it does.
    pub fn paired(&self) -> Vec<(Traffic, Work)> {
        let ledger = self.ledger.borrow();
        let paired = ledger.lines.iter().filter(|line| line.is_paired);
        paired.map(|line| (line.traffic.clone(), line.work.clone())).collect()
    }

    pub fn clocks(&self) -> BTreeMap<String, Range<Millis>> {
        self.ledger.borrow().clocks.clone()
    }

    /// The level at which a traffic works.
    pub fn level(&self, traffic: usize) -> Option<String> {
        self.ledger.borrow().lines.get(traffic)?.work.level().map(String::from)
    }

    /// Waits for the probes due before `at`, and returns each traffic with the probe count that a judge
    /// requires. A dead or frozen agent cannot deliver its last probes. A partitioned agent may still get
    /// answers, so its whole record is required.
    pub async fn owed(&self, at: Millis, damage: &Damage) -> Vec<(Traffic, u64)> {
        self.catch_up(at, |traffic| !damage.unheard.contains(&traffic.node)).await;
        let count = |line: &TrafficCursor| match line.died {
            _ if damage.frozen.contains(&line.traffic.node) => line.next,
            Some(died) => {
                line.next.max(line.timetable.count_before(unsure_from(died, &line.traffic)))
            }
            None => line.timetable.count_before(at),
        };
        self.ledger.borrow().lines.iter().map(|line| (line.traffic.clone(), count(line))).collect()
    }

    pub async fn owed_writes(&self, damage: &Damage) -> Vec<(Traffic, u64)> {
        let mut all = self.owed(clock::now(), damage).await;
        all.retain(|(traffic, _)| matches!(traffic.operation, Operation::Write(_)));
        all
    }

    /// Marks the traffic on these nodes as having died with them.
    pub fn note_deaths(&self, nodes: &[String]) {
        self.ledger.send_modify(|ledger| {
            for node in nodes {
                ledger.lines_on(node).for_each(|line| line.died = line.died.or(Some(clock::now())));
            }
        });
    }

    /// Restarts the abort condition's down timer for the traffic on these healed nodes.
    pub fn note_healed(&self, nodes: &[String]) {
        self.ledger.send_modify(|ledger| {
            for node in nodes {
                ledger.lines_on(node).for_each(|line| line.served = clock::now());
            }
        });
    }

    /// Starts traffic from these agents, all at once.
    pub async fn start(&mut self, agents: &[Agent], load: &Load) -> Result<()> {
        let first = self.ledger.borrow().lines.len();
        self.start_all(agents.iter().map(|agent| (agent, load, None))).await?;
        if !self.loads.iter().any(|(id, _)| self.ledger.borrow().lines[*id].does(load)) {
            self.loads.push((first, load.clone()));
        }
        Ok(())
    }

    /// Starts all the traffic that the agents on these nodes lack, since it ended with an earlier
    /// agent or began while they were inside a fault.
    pub async fn rejoin(&self, nodes: &[String]) -> Result<()> {
        let lacks = |(agent, load, _): &(&Agent, &Load, _)| {
            let lines = &self.ledger.borrow().lines;
            !lines.iter().any(|line| {
                line.traffic.node == agent.node && line.died.is_none() && line.does(load)
            })
        };
        let agents = self.agents.iter().filter(|agent| nodes.contains(&agent.node));
        let all = agents
            .flat_map(|agent| self.loads.iter().map(move |(id, load)| (agent, load, Some(*id))));
        self.start_all(all.filter(lacks)).await?;
        self.send_rates(|node| nodes.contains(node)).await
    }

    /// Changes the rate of traffic that runs. The agents on the `inside` nodes learn of it as they rejoin.
    pub async fn set_rate(
        &mut self,
        (target, work): (&str, &Work),
        rate: u32,
        inside: &BTreeSet<String>,
    ) -> Result<()> {
        let own = self
            .loads
            .iter_mut()
            .filter(|(_, load)| load.access.name == target && load.work == *work);
        own.for_each(|(_, load)| load.rate = Some(rate));
        self.send_rates(|node| !inside.contains(node)).await
    }

    /// Tells the agents on the chosen nodes each rate that a sentence has set.
    async fn send_rates(&self, chosen: impl Fn(&String) -> bool) -> Result<()> {
        let mut calls = Vec::new();
        for (_, load) in self.loads.iter().filter(|(_, load)| load.rate.is_some()) {
            for line in self
                .ledger
                .borrow()
                .lines
                .iter()
                .filter(|line| line.does(load) && line.died.is_none())
            {
                let Traffic { id, node, .. } = &line.traffic;
                let request = Request::SetRate { traffic: *id, rates: self.rates(load, load.rate) };
                let agent = self.agents.iter().find(|agent| agent.node == *node && chosen(node));
                calls.extend(agent.map(|agent| async move { agent.call::<()>(&request).await }));
            }
        }
        try_join_all(calls).await.map(drop)
    }

    /// One agent's rates, given what a sentence has asked of all of them.
    fn rates(&self, load: &Load, asked: Option<u32>) -> Rates {
        let is_own = self.agents.iter().any(|agent| agent.is_extra);
        let configured = load.access.target.rate;
        let shared = asked.or(is_own.then_some(configured));
        let usual =
            shared.map_or(configured, |rate| share(rate, self.agents.len(), load.work.operation()));
        // On an existing cluster, a reader that is cut off could not learn of a writer's new rate.
        let is_steady = !is_own && matches!(load.pairing, Some(Pairing::Writer { .. }));
        Rates { usual, top: if is_steady { 0 } else { TOP_RATE.min(usual * MOST_SPEED_UP) } }
    }

    /// Spares a target the reads that measure its lag. An agent that cannot be told goes on, which does no harm.
    pub async fn stop_following(&mut self, target: &str, inside: &BTreeSet<String>) {
        let own = self.loads.iter_mut().filter(|(_, load)| load.access.name == target);
        own.for_each(|(_, load)| load.lag_bounds.clear());
        let request = Request::StopFollowing { target: target.into() };
        let outside = self.agents.iter().filter(|agent| !inside.contains(&agent.node));
        join_all(outside.map(|agent| timeout(Duration::from_secs(5), agent.call::<()>(&request))))
            .await;
    }

    /// The prefix of a traffic's keys.
    pub fn key_prefix(&self, traffic: &Traffic) -> String {
        let access =
            self.loads.iter().map(|(_, load)| &load.access).find(|one| one.name == traffic.target);
        access
            .map(|one| one.target.settings.key_prefix(&one.scratch, traffic.id))
            .unwrap_or_default()
    }

    async fn start_all(
        &self,
        all: impl Iterator<Item = (&Agent, &Load, Option<usize>)>,
    ) -> Result<()> {
        let first = self.ledger.borrow().lines.len();
        let start = async |(id, (agent, load, rejoins))| {
            anyhow::Ok((self.start_one(id, agent, load, rejoins).await?, load))
        };
        for (traffic, load) in try_join_all((first..).zip(all).map(start)).await? {
            self.recorder.record(Event::TrafficStarted(traffic.clone()));
            let line = TrafficCursor {
                timetable: traffic.schedule.into(),
                work: load.work.clone(),
                is_paired: load.pairing.is_some(),
                next: 0,
                served: traffic.schedule.start,
                is_gone: false,
                died: None,
                traffic,
            };
            self.ledger.send_modify(|ledger| ledger.lines.push(line));
        }
        Ok(())
    }

    async fn start_one(
        &self,
        id: usize,
        agent: &Agent,
        load: &Load,
        rejoins: Option<usize>,
    ) -> Result<Traffic> {
        let Load { mut access, work, pairing, health_check, lag_bounds, .. } = load.clone();
        let (target, operation) = (access.name.clone(), work.operation());
        let Rates { usual, top } = self.rates(load, load.rate);
        // The agent refuses now, and not after a fault, a rate that it could not keep.
        access.target.rate = usual.max(self.rates(load, load.peak_rate).usual);
        let timeout_ms = access.target.longest_probe().as_millis().try_into()?;
        let level = work.other_level().map(String::from);
        let (rate, is_extra) = (Some(usual), agent.is_extra);
        let part = Part { pairing, rate, top_rate: top, is_extra, rejoins, lag_bounds };
        let Started { schedule, client } =
            agent.call(&Request::Start { traffic: id, access, work, part }).await?;
        let client = rejoins
            .map_or(client, |first| self.ledger.borrow().lines[first].traffic.client.clone());
        let (node, zone, rejoined) = (agent.node.clone(), agent.zone.clone(), rejoins.is_some());
        Ok(Traffic {
            id,
            target,
            operation,
            level,
            node,
            zone,
            schedule,
            timeout_ms,
            client,
            rejoined,
            health_check,
        })
    }

    /// Waits until the history has the chosen traffic's probes that were due before `at`. If they
    /// never come, that is a gap, and the judges will say so.
    pub async fn catch_up(&self, at: Millis, chosen: impl Fn(&Traffic) -> bool) {
        let slowest = self.traffic().iter().map(|traffic| traffic.timeout_ms).max().unwrap_or(0);
        let limit = clock::until(at + Millis::from(slowest)) + CATCH_UP;
        self.hurry.send_replace(());
        let mut ledger = self.ledger.subscribe();
        let complete = ledger.wait_for(|ledger| {
            let mut awaited = ledger
                .lines
                .iter()
                .filter(|line| chosen(&line.traffic) && !line.is_gone && line.died.is_none());
            awaited.all(|line| line.next >= line.timetable.count_before(at))
        });
        drop(progress::during("waiting for the agents' records", timeout(limit, complete)).await);
    }

    /// Ends, with the reason, when the config's abort condition is met.
    pub fn abort(&self) -> impl Future<Output = String> + use<> {
        let mut ledger = self.ledger.subscribe();
        async move {
            let reason = ledger
                .wait_for(|ledger| ledger.abort.is_some())
                .await
                .ok()
                .and_then(|ledger| ledger.abort.clone());
            match reason {
                Some(reason) => reason,
                None => std::future::pending().await,
            }
        }
    }
}

impl TrafficCursor {
    fn does(&self, load: &Load) -> bool {
        let own = (&self.traffic.target, &self.work, self.is_paired);
        own == (&load.access.name, &load.work, load.pairing.is_some())
    }
}

/// One agent's share of a rate on zonefall's own cluster, where all nodes share one machine. Requests are
/// cheap, so each agent sends enough to see a brief failure. Store probes are expensive, so each agent sends
/// just enough to notice an outage and speed up.
fn share(rate: u32, agents: usize, operation: Operation) -> u32 {
    let least = if operation == Operation::Request { SURE_RATE } else { LOWEST_RATE };
    (rate / agents as u32).max(least).min(rate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_has_a_floor_and_is_never_above_the_targets_rate() {
        let shares = |operation| [200, 50, 10, 1].map(|rate| share(rate, 4, operation));
        assert_eq!(shares(Operation::Request), [50, 17, 10, 1]);
        assert_eq!(shares(Operation::Write(None)), [50, 12, 5, 1]);
    }
}
