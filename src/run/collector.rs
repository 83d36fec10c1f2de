//! The tasks that bring the agents' probes into the history, and the ledger of how far each has come.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::offset::Offset;
use super::recorder::Recorder;
use crate::cluster::host::clock;
use crate::model::history::{Change, ChangeKind, Event, Millis, Probes, Timetable, Traffic};
use crate::model::judge::inside;
use crate::model::judge::words::span;
use crate::plan::config::Config;
use crate::plan::targets::Work;
use crate::targets::agents::{Agent, Link};
use crate::targets::prober::pairing::Writer;
use crate::targets::prober::protocol::{Fetched, Request};

const FETCH_EVERY: Duration = Duration::from_millis(400);
/// The retry interval for a dead or frozen node. It is long, because each attempt spawns a process.
const RETRY_INSIDE: Duration = Duration::from_secs(3);

/// The collection progress of every traffic.
#[derive(Default)]
pub struct Collected {
    /// By traffic id.
    pub lines: Vec<TrafficCursor>,

    /// By node, how far its agent's clock was ahead while it took notes.
    pub clocks: BTreeMap<String, Range<Millis>>,
    /// By target, the last election on record.
    elections: BTreeMap<String, Sighting>,
    /// Why the config's abort condition is met.
    pub abort: Option<String>,
}

/// When an agent first saw a leader, and its name.
type Sighting = (Millis, String);

impl Collected {
    /// Records an election and returns true, unless another agent has reported it or a later one.
    fn is_news(&mut self, target: &str, seen: &Sighting) -> bool {
        let is_new =
            self.elections.get(target).is_none_or(|last| last.0 < seen.0 && last.1 != seen.1);
        if is_new {
            self.elections.insert(target.into(), seen.clone());
        }
        is_new
    }
}

/// The collection progress of one traffic.
pub struct TrafficCursor {
    pub traffic: Traffic,
    pub timetable: Timetable,
    pub work: Work,
    /// The traffic is half of a `takes writes and reads`.
    pub is_paired: bool,
    /// The number of the next probe to come in.
    pub next: u64,
    /// When a probe last succeeded or, if that is later, when the agent's node was healed.
    pub served: Millis,
    /// The agent has exited, so no more probes will arrive.
    pub is_gone: bool,
    /// When the agent died with its node, and its last probes were lost.
    pub died: Option<Millis>,
}

impl Collected {
    pub fn lines_on(&mut self, node: &str) -> impl Iterator<Item = &mut TrafficCursor> {
        self.lines.iter_mut().filter(move |line| line.traffic.node == node)
    }

    /// The writes that the readers on this node look for.
    fn writers_for(&self, node: &str) -> Vec<Writer> {
        let paired = self.lines.iter().filter(|line| line.is_paired && line.traffic.node != node);
        let writer = |TrafficCursor { traffic, timetable, .. }: &TrafficCursor| Writer {
            target: traffic.target.clone(),
            traffic: traffic.id,
            timetable: timetable.clone(),
        };
        paired.filter(|line| matches!(line.work, Work::Write(_))).map(writer).collect()
    }
}

/// Fetches from one agent. The agent keeps its record, so a broken connection loses nothing.
pub struct Collector {
    agent: Agent,
    recorder: Recorder,
    config: Arc<Config>,
    ledger: watch::Sender<Collected>,
    hurry: watch::Receiver<()>,
    /// The latest leader of each target.
    leaders: BTreeMap<String, Sighting>,
    /// How many of the agent's notes have come.
    notes: usize,
    offset: Offset,
}

impl Collector {
    pub fn new(
        agent: Agent,
        (recorder, config): (Recorder, Arc<Config>),
        ledger: watch::Sender<Collected>,
        hurry: watch::Receiver<()>,
    ) -> Self {
        // The bounds on a node's clock must hold for the agents that it had before, too.
        let mut offset = Offset::default();
        offset.ever = ledger.borrow().clocks.get(&agent.node).cloned();
        Self { agent, recorder, config, ledger, hurry, leaders: BTreeMap::new(), notes: 0, offset }
    }

    pub async fn run(mut self) {
        while !self.agent.process.is_gone().await {
            let inside = self.is_inside();
            if let Ok(mut link) = self.agent.link(inside).await {
                while self.fetch(&mut link).await.is_ok() {
                    let _ = timeout(FETCH_EVERY, self.hurry.changed()).await;
                }
            }
            sleep(if inside { RETRY_INSIDE } else { FETCH_EVERY }).await;
        }
        self.ledger.send_modify(|ledger| {
            ledger.lines_on(&self.agent.node).for_each(|line| line.is_gone = true)
        });
    }

    fn is_inside(&self) -> bool {
        self.recorder.read(|record| inside::nodes(record, |_| true).contains(&self.agent.node))
    }

    async fn fetch(&mut self, link: &mut Link) -> Result<()> {
        let request = {
            let ledger = self.ledger.borrow();
            let have = ledger.lines.iter().map(|line| line.next).collect();
            Request::Fetch {
                have,
                notes: self.notes,
                writers: ledger.writers_for(&self.agent.node),
            }
        };
        let asked = clock::now();
        let Fetched { probes, leaders, notes, last_led, now } =
            timeout(Duration::from_secs(10), link.fetch(&request)).await??;
        self.offset.read(now, asked..clock::now(), notes.count() > 0);
        // Record the notes first, so that a check that waits for the probes has the notes too.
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
            // The first leader seen is not an election. Elections reported late after a fault are skipped
            // too, because an event is stamped with the time at which it is recorded.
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

    fn enter(&self, ledger: &mut Collected, batch: Probes) {
        // Traffic whose start we have not recorded yet comes again with the next fetch.
        let Some(line) =
            ledger.lines.get_mut(batch.traffic).filter(|line| batch.first >= line.next)
        else {
            return;
        };
        // The error can be ignored: the record applies the same changes and reports an invalid one.
        let _ = batch.rates.iter().try_for_each(|change| line.timetable.change(*change));
        line.next = batch.first + batch.latency_us.len() as u64;
        let failed_last = batch.failures.iter().rev().zip((batch.first..line.next).rev());
        let failed_last =
            failed_last.take_while(|(failure, number)| failure.number == *number).count();
        if failed_last < batch.latency_us.len() {
            line.served = line.served.max(line.timetable.due(line.next - failed_last as u64));
        }
        let Traffic { target, timeout_ms, .. } = &line.traffic;
        let until = line.timetable.due(line.next);
        // What an agent sees inside a fault, or hands over late, is no reason to abort.
        let recent = clock::now() - until < Millis::from(*timeout_ms) + 2_000;
        let limit = self
            .config
            .guards
            .abort_if_down_for
            .get(target)
            .filter(|_| recent && !self.is_inside());
        if let Some(limit) =
            limit.filter(|limit| until - line.served >= clock::millis(**limit).max(1))
        {
            ledger.abort = Some(format!(
                "\"{target}\" has been down for {}",
                humantime::format_duration(*limit)
            ));
        }
        self.recorder.record(Event::Probes(batch));
    }
}

/// Describes an election. The store is polled, so its time is known only to within `lag`.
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
        let mut ledger = Collected::default();
        let told = [(10, "b"), (12, "b"), (20, "c"), (11, "b"), (30, "b")];
        let news = told.map(|(at, leader)| ledger.is_news("bus", &(at, leader.into())));
        assert_eq!(news, [true, false, true, false, true]);
    }
}
