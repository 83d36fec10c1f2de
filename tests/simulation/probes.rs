//! The simulated agents' probes, made from how the world serves them. They speed up as real ones do.

use std::collections::VecDeque;
use std::time::Duration;

use zonefall::model::history::{
    Ack, Failure, Impact, Lag, Lookup, Millis, Notes, Probes, RateChange, Schedule, Timetable,
};
use zonefall::targets::prober::adaptive_rate::AdaptiveRate;
use zonefall::targets::prober::pairing::Pairing;
use zonefall::targets::prober::protocol::Rates;

use crate::setup::Flaw::*;
use crate::truth::Write;
use crate::world::{API, FOR_EVER, World};

pub const TIMEOUT: Millis = 2_000;

/// Only one write in so many is looked for by the readers, which keeps the notes few.
const NOTED: u64 = 5;

#[derive(Default)]
pub struct AgentState {
    pub node: usize,
    /// When its process ended.
    pub ended: Option<Millis>,
    pub is_removed: bool,
    pub traffic: Vec<Traffic>,
    pub notes: Notes,
    /// How many notes of each kind the runner is known to have, and how many were last sent.
    pub had: [usize; 3],
    pub sent: [usize; 3],
}

struct Probe {
    number: u64,
    due: Millis,
    ended: Millis,
    has_failed: bool,
}

pub struct Traffic {
    pub id: usize,
    pub target: usize,
    pub writes: bool,
    pub pairing: Option<Pairing>,
    pub schedule: Schedule,
    pub rates: Rates,
    pub lag_bounds: Vec<Millis>,
    pub stop: Millis,
    timetable: Timetable,
    /// The schedule that holds now.
    pace: RateChange,
    adaptive_rate: AdaptiveRate,
    next: u64,
    /// When the last probe was due that succeeded, or that had less than an even chance to.
    last_chance: Millis,
    /// The probes that the runner may not have yet. The first `learnt` have been told to `adaptive_rate`.
    probes: VecDeque<Probe>,
    learnt: usize,
}

impl Traffic {
    pub fn new(id: usize, target: usize, schedule: Schedule) -> Self {
        Self {
            id,
            target,
            schedule,
            writes: false,
            pairing: None,
            rates: Rates { usual: schedule.rate, top: 0 },
            lag_bounds: Vec::new(),
            stop: FOR_EVER,
            timetable: schedule.into(),
            pace: RateChange { from: 0, schedule },
            adaptive_rate: AdaptiveRate::default(),
            next: 0,
            last_chance: schedule.start,
            probes: VecDeque::new(),
            learnt: 0,
        }
    }

    fn due(&self) -> Millis {
        self.pace.schedule.due(self.next - self.pace.from)
    }

    fn choose_rate(&mut self, now: Millis) {
        let span = |ms: Millis| Duration::from_millis(ms as u64);
        while let Some(probe) = self.probes.get(self.learnt).filter(|probe| probe.ended <= now) {
            match probe.has_failed {
                true => self.adaptive_rate.failed(span(probe.ended - self.schedule.start)),
                false => self.adaptive_rate.succeeded(span(probe.ended - probe.due)),
            }
            self.learnt += 1;
        }
        let waiting = self.probes.get(self.learnt).map_or(0, |oldest| now - oldest.due);
        let is_fast = self.adaptive_rate.is_due(span(now - self.schedule.start), span(waiting));
        let Rates { usual, top } = self.rates;
        let rate = if is_fast { top.max(usual) } else { usual };
        if rate != self.pace.schedule.rate {
            self.pace = RateChange { from: self.next, schedule: Schedule { start: now, rate } };
            self.timetable.change(self.pace).unwrap();
        }
    }

    /// The probes from `have` on that have ended along with all before them, in one batch between gaps.
    pub fn fetch(&mut self, have: u64, now: Millis) -> Vec<Probes> {
        let known = self.probes.partition_point(|probe| probe.number < have).min(self.learnt);
        self.probes.drain(..known);
        self.learnt -= known;
        let (mut batches, mut told) = (Vec::<Probes>::new(), have);
        for probe in self
            .probes
            .iter()
            .skip_while(|probe| probe.number < have)
            .take_while(|probe| probe.ended <= now)
        {
            if batches
                .last()
                .is_none_or(|last| last.first + last.latency_us.len() as u64 != probe.number)
            {
                batches.push(Probes { traffic: self.id, first: probe.number, ..Probes::default() });
            }
            let batch = batches.last_mut().unwrap();
            batch.latency_us.push((probe.ended - probe.due) as u32 * 1000);
            if probe.has_failed {
                batch.failures.push(Failure {
                    number: probe.number,
                    unknown: false,
                    error: "no".into(),
                });
            }
        }
        for batch in &mut batches {
            let end = batch.first + batch.latency_us.len() as u64;
            batch.rates =
                self.timetable.changes(&(std::mem::replace(&mut told, end)..end)).to_vec();
        }
        batches
    }
}

impl World {
    /// Makes the probes that are due before this time. Nothing has changed since the last were made.
    pub fn probe_until(&mut self, until: Millis) {
        for agent in 0..self.agents.len() {
            if self.agents[agent].ended.is_some() {
                continue;
            }
            let mut all = std::mem::take(&mut self.agents[agent].traffic);
            all.iter_mut().for_each(|traffic| self.probe(agent, traffic, until));
            self.agents[agent].traffic = all;
        }
    }

    fn probe(&mut self, agent: usize, traffic: &mut Traffic, until: Millis) {
        let client = self.agents[agent].node;
        let quality = *self.truth.served[client][traffic.target].last();
        let is_frozen = self.is_under(&self.nodes[client].name, Impact::Pauses);
        while traffic.due() < until.min(traffic.stop) {
            let (number, due) = (traffic.next, traffic.due());
            if is_frozen || (agent == 1 && self.stall.contains(&due)) {
                traffic.next += 1;
                continue;
            }
            traffic.choose_rate(due);
            traffic.next += 1;
            let turn = [0.05, 0.55, 0.25, 0.75, 0.4, 0.95][number as usize % 6];
            let lot = if self.setup.balances_at_random { self.rng.f32() } else { turn };
            let has_failed = lot < quality.failing;
            if !has_failed || quality.failing > 0.51 {
                traffic.last_chance = due;
            }
            self.was_unlucky |= due - traffic.last_chance >= 1_000;
            let latency = match has_failed {
                true if self.setup.failures_hang => TIMEOUT,
                false if lot < quality.failing + quality.slow => 2 + quality.delay,
                _ => 2,
            };
            traffic.probes.push_back(Probe { number, due, ended: due + latency, has_failed });
            if traffic.writes && has_failed {
                self.truth.failed_writes.push((traffic.id, number));
            } else if traffic.writes {
                self.truth.writes.push(Write { id: (traffic.id, number), client, at: due });
                let (write, lag) = ((traffic.id, number), self.setup.store.lag());
                let missed =
                    traffic.lag_bounds.iter().filter(|bound| **bound < lag).map(|ms| (*ms, false));
                let reads = missed.chain(traffic.lag_bounds.first().map(|_| (lag, true)));
                self.agents[agent].notes.lags.extend(reads.map(|(ms, found)| Lag {
                    write,
                    ms,
                    found,
                }));
            }
            match traffic.pairing {
                _ if has_failed || number % NOTED != 0 => {}
                Some(Pairing::Writer { .. }) => self.agents[agent]
                    .notes
                    .acks
                    .push(Ack { write: (traffic.id, number), at: due + latency }),
                Some(Pairing::Reader { .. }) => self.look_up(agent, traffic.id, due),
                None => {}
            }
        }
    }

    /// Reads a recent write of another agent.
    fn look_up(&mut self, agent: usize, by: usize, now: Millis) {
        let other = &self.agents[(agent + 1) % self.agents.len()];
        let Some(&Ack { write, at }) = other.notes.acks.iter().rfind(|ack| ack.at < now - 500)
        else {
            return;
        };
        let is_stale = self.setup.has(StaleReads)
            && self.away_since.iter().any(Option::is_some)
            && now - at < 3_000;
        let found = !is_stale && !self.truth.is_lost(other.node, at - 2, now);
        self.truth.reads.push((now, found));
        self.agents[agent].notes.lookups.push(Lookup { by, began: now, write, found });
    }

    /// Fails the requests that are in flight.
    pub fn cut_requests(&mut self) {
        let now = self.now;
        for agent in self.agents.iter_mut().filter(|agent| agent.ended.is_none()) {
            let requests = agent.traffic.iter_mut().filter(|traffic| traffic.target == API);
            for probe in requests
                .flat_map(|traffic| &mut traffic.probes)
                .filter(|probe| probe.ended > now + 20)
            {
                (probe.has_failed, probe.ended) = (true, now + 20);
                self.truth.cuts.push((now, agent.node));
            }
        }
    }

    pub fn end_agents_on(&mut self, node: &str) {
        for agent in self.agents.iter_mut().filter(|agent| self.nodes[agent.node].name == node) {
            agent.ended.get_or_insert(self.now);
        }
    }
}
