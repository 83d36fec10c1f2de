//! A scenario's agents, their traffic, and the tasks that bring their probes into the history.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::offset::Offset;
use super::recorder::Recorder;
use crate::agents::{Agent, Link};
use crate::configuration::Config;
use crate::history::{Change, ChangeKind, Event, Millis, Operation, Probes, Traffic};
use crate::host::{clock, progress};
use crate::judge::words::span;
use crate::judge::{LOWEST_RATE, SURE_RATE};
use crate::prober::pairing::Pairing;
use crate::prober::protocol::{Access, Fetched, Request, Started};
use crate::targets::Work;

const FETCH_EVERY: Duration = Duration::from_millis(400);
/// A node that is off or frozen stays so for a while, and each try runs a program.
const RETRY_INSIDE: Duration = Duration::from_secs(3);
/// How long a record may be late, on top of a probe's timeout: an API server can restart in it.
const CATCH_UP: Duration = Duration::from_secs(90);

/// The agents of one scenario.
pub struct Fleet {
    pub agents: Vec<Agent>,
    recorder: Recorder,
    ledger: watch::Sender<Ledger>,
    /// Makes the collectors fetch now.
    hurry: watch::Sender<()>,
    _collectors: JoinSet<()>,
}

/// How far each record has come.
#[derive(Default)]
struct Ledger {
    /// By traffic id.
    lines: Vec<Line>,
    /// The nodes whose agents will say no more.
    gone: Vec<String>,
    /// The nodes that a fault has taken out, at any time.
    inside: Vec<String>,
    /// By node, how far its agent's clock was ahead while it took notes.
    clocks: BTreeMap<String, Range<Millis>>,
    /// By target, the last election on record.
    elections: BTreeMap<String, Sighting>,
    /// Why the config's abort condition is met.
    abort: Option<String>,
}

/// When an agent first saw a leader, and its name.
type Sighting = (Millis, String);

impl Ledger {
    /// Enters an election, unless another agent has told of it or of a later one.
    fn is_news(&mut self, target: &str, seen: &Sighting) -> bool {
        let is_new =
            self.elections.get(target).is_none_or(|last| last.0 < seen.0 && last.1 != seen.1);
        if is_new {
            self.elections.insert(target.into(), seen.clone());
        }
        is_new
    }
}

struct Line {
    traffic: Traffic,
    work: Work,
    /// It is half of a `takes writes and reads`.
    is_paired: bool,
    /// The number of the next probe to come in.
    next: u64,
    /// The number after that of the last probe that succeeded.
    failing_since: u64,
}

impl Fleet {
    pub fn new(agents: Vec<Agent>, recorder: &Recorder, config: &Arc<Config>) -> Self {
        let ledger = watch::Sender::new(Ledger::default());
        let (hurry, mut collectors) = (watch::Sender::new(()), JoinSet::new());
        for agent in agents.iter().cloned() {
            let collector = Collector {
                agent,
                recorder: recorder.clone(),
                config: config.clone(),
                ledger: ledger.clone(),
                hurry: hurry.subscribe(),
                leaders: BTreeMap::new(),
                notes: 0,
                offset: Offset::default(),
            };
            collectors.spawn(collector.run());
        }
        Self { agents, recorder: recorder.clone(), ledger, hurry, _collectors: collectors }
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

    /// How many of a traffic's probes have come in.
    pub fn recorded(&self, traffic: usize) -> u64 {
        self.ledger.borrow().lines.get(traffic).map_or(0, |line| line.next)
    }

    /// A fault is taking these nodes out.
    pub fn note_inside(&self, nodes: &[String]) {
        self.ledger.send_modify(|ledger| ledger.inside.extend_from_slice(nodes));
    }

    /// Starts traffic from these agents, all at once.
    pub async fn start(
        &self,
        agents: &[&Agent],
        access: &Access,
        work: &Work,
        pairing: &impl Fn(&Agent) -> Option<Pairing>,
    ) -> Result<()> {
        let operation = work.operation();
        let first = self.ledger.borrow().lines.len();
        let timeout_ms = access.target.timeout.as_millis().try_into()?;
        let start = async |(id, agent): (usize, &&Agent)| {
            let (target, mut access) = (access.name.clone(), access.clone());
            if self.agents.iter().any(Agent::is_extra) {
                let (rate, agents) = (access.target.rate, self.agents.len());
                access.target.rate = share(rate, agents, operation, agent.is_extra());
            }
            let Started { schedule, client } = agent
                .call(&Request::Start {
                    traffic: id,
                    access,
                    work: work.clone(),
                    pairing: pairing(agent),
                })
                .await?;
            let (node, zone) = (agent.node.clone(), agent.zone.clone());
            let level = work.other_level().map(String::from);
            anyhow::Ok(Traffic {
                id,
                target,
                operation,
                level,
                node,
                zone,
                schedule,
                timeout_ms,
                client,
            })
        };
        let started = try_join_all((first..).zip(agents).map(start)).await?;
        for (traffic, agent) in started.into_iter().zip(agents) {
            self.recorder.record(Event::TrafficStarted(traffic.clone()));
            let line = Line {
                traffic,
                work: work.clone(),
                is_paired: pairing(agent).is_some(),
                next: 0,
                failing_since: 0,
            };
            self.ledger.send_modify(|ledger| ledger.lines.push(line));
        }
        Ok(())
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
                .filter(|line| chosen(&line.traffic) && !ledger.gone.contains(&line.traffic.node));
            awaited.all(|line| line.next >= line.traffic.schedule.count_before(at))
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

/// One agent's share of a rate on a cluster of ours, where all nodes live on one machine. Requests
/// are cheap, and fail at random while one of several pods is dead, so each agent keeps a rate at
/// which chance cannot pass for an outage. A store's probes are dear, and only the control plane's
/// agent keeps a rate that tells short outages.
fn share(rate: u32, agents: usize, operation: Operation, is_extra: bool) -> u32 {
    let least = match (operation, is_extra) {
        (Operation::Request, _) => SURE_RATE,
        (_, false) => LOWEST_RATE,
        (_, true) => 2,
    };
    (rate / agents as u32).max(least).min(rate)
}

/// Fetches from one agent. The agent keeps its record, so a broken connection loses nothing.
struct Collector {
    agent: Agent,
    recorder: Recorder,
    config: Arc<Config>,
    ledger: watch::Sender<Ledger>,
    hurry: watch::Receiver<()>,
    /// The latest leader of each target.
    leaders: BTreeMap<String, Sighting>,
    /// How many of the agent's notes have come.
    notes: usize,
    offset: Offset,
}

impl Collector {
    async fn run(mut self) {
        while !self.agent.is_gone().await {
            let inside = self.ledger.borrow().inside.contains(&self.agent.node);
            if let Ok(mut link) = self.agent.link_past(inside).await {
                while self.fetch(&mut link).await.is_ok() {
                    let _ = timeout(FETCH_EVERY, self.hurry.changed()).await;
                }
            }
            sleep(if inside { RETRY_INSIDE } else { FETCH_EVERY }).await;
        }
        self.ledger.send_modify(|ledger| ledger.gone.push(self.agent.node.clone()));
    }

    async fn fetch(&mut self, link: &mut Link) -> Result<()> {
        let request = Request::Fetch {
            have: self.ledger.borrow().lines.iter().map(|line| line.next).collect(),
            notes: self.notes,
        };
        let asked = clock::now();
        let Fetched { probes, leaders, notes, last_led, now } =
            timeout(Duration::from_secs(10), link.call(&request)).await??;
        self.offset.read(now, asked..clock::now(), notes.count() > 0);
        // Before the probes, so that whoever waits for those has these too.
        if let Some(bounds) = self.offset.ever.clone().filter(|_| notes.count() > 0) {
            self.notes += notes.count();
            self.recorder.record(Event::Noted(notes));
            let clock = [(self.agent.node.clone(), bounds)];
            self.ledger.send_modify(|ledger| ledger.clocks.extend(clock));
        }
        for batch in probes {
            self.ledger.send_modify(|ledger| self.enter(ledger, batch));
        }
        for (index, (at, target, leader)) in leaders.iter().cloned().enumerate() {
            let known = self.leaders.get(&target);
            if known.is_some_and(|(seen, _)| *seen >= at) {
                continue;
            }
            // The first leader is no news. Nor is what an agent hands over after a fault, since an
            // event has the time at which it is recorded.
            let is_change = known.is_some_and(|(_, old)| *old != leader)
                && now - at < clock::millis(2 * RETRY_INSIDE);
            let seen = (at, leader.clone());
            if is_change && self.ledger.send_if_modified(|ledger| ledger.is_news(&target, &seen)) {
                let old = leaders[..index].iter().rposition(|(_, of, _)| *of == target);
                let lag = old.and_then(|old| last_led.get(old)).map(|last| now - last);
                let text = election(&leader, &target, lag);
                self.recorder.record(Event::Changed(Change {
                    kind: ChangeKind::LeaderElected,
                    object: target.clone(),
                    text,
                }));
            }
            self.leaders.insert(target, (at, leader));
        }
        Ok(())
    }

    fn enter(&self, ledger: &mut Ledger, batch: Probes) {
        // Traffic whose start we have not recorded yet comes again with the next fetch.
        let Some(line) =
            ledger.lines.get_mut(batch.traffic).filter(|line| batch.first >= line.next)
        else {
            return;
        };
        line.next = batch.first + batch.latency_us.len() as u64;
        let failed_last = batch.failures.iter().rev().zip((batch.first..line.next).rev());
        let failed_last =
            failed_last.take_while(|(failure, number)| failure.number == *number).count();
        if failed_last < batch.latency_us.len() {
            line.failing_since = line.next - failed_last as u64;
        }
        let Traffic { target, node, schedule, timeout_ms, .. } = &line.traffic;
        let until = schedule.due(line.next);
        // What an agent sees inside a fault, or hands over late, is no reason to abort.
        let recent = clock::now() - until < Millis::from(*timeout_ms) + 2_000
            && !ledger.inside.contains(node);
        let limit = self.config.guards.abort_if_down_for.get(target).filter(|_| recent);
        if let Some(limit) = limit.filter(|limit| {
            until - schedule.due(line.failing_since) >= clock::millis(**limit).max(1)
        }) {
            ledger.abort = Some(format!(
                "\"{target}\" has been down for {}",
                humantime::format_duration(*limit)
            ));
        }
        self.recorder.record(Event::Probes(batch));
    }
}

/// A store is polled, so all that is known is that the election came since it last named the old leader.
fn election(leader: &str, target: &str, lag: Option<Millis>) -> String {
    let doubt = lag.map(|lag| format!(" (seen up to {} late)", span(lag)));
    format!("{leader} was elected leader of {target}{}", doubt.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_election_says_how_late_it_may_have_been_seen() {
        let said = election("b", "bus", Some(2300));
        assert_eq!(said, "b was elected leader of bus (seen up to 2.3 s late)");
    }

    #[test]
    fn an_election_is_recorded_once_whichever_agent_sees_it_first() {
        let mut ledger = Ledger::default();
        let told = [(10, "b"), (12, "b"), (20, "c"), (11, "b"), (30, "b")];
        let news = told.map(|(at, leader)| ledger.is_news("bus", &(at, leader.into())));
        assert_eq!(news, [true, false, true, false, true]);
    }

    #[test]
    fn a_share_has_a_floor_and_is_never_above_the_targets_rate() {
        let shares =
            |operation, is_extra| [200, 50, 10, 1].map(|rate| share(rate, 4, operation, is_extra));
        assert_eq!(shares(Operation::Request, true), [50, 17, 10, 1]);
        assert_eq!(shares(Operation::Write(None), false), [50, 12, 5, 1]);
        assert_eq!(shares(Operation::Write(None), true), [50, 12, 2, 1]);
    }
}
