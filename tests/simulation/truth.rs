//! What really happened in a world, whatever the agents saw of it.

use std::collections::BTreeMap;
use std::ops::Range;

use zonefall::model::history::{Millis, WriteId};

/// A value as it changes in time.
#[derive(Clone, Debug)]
pub struct Timeline<T>(Vec<(Millis, T)>);

impl<T: Default + PartialEq> Timeline<T> {
    fn new() -> Self {
        Self(vec![(0, T::default())])
    }

    pub fn note(&mut self, at: Millis, value: T) {
        if self.0.last().is_some_and(|(since, _)| *since == at) {
            self.0.pop();
        }
        if *self.last() != value {
            self.0.push((at, value));
        }
    }

    pub fn last(&self) -> &T {
        &self.0[self.0.len() - 1].1
    }

    /// Each value that it had in this time, with the part of the time in which it had it.
    pub fn within(&self, during: Range<Millis>) -> impl Iterator<Item = (Range<Millis>, &T)> {
        let ends = self.0.iter().skip(1).map(|(at, _)| *at).chain([Millis::MAX]);
        let parts = self.0.iter().zip(ends).map(move |((start, value), end)| {
            (during.start.max(*start)..during.end.min(end), value)
        });
        parts.filter(|(part, _)| !part.is_empty())
    }
}

/// How a target serves one node's clients.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    /// The share of probes that fail, and the share that are slowed by `delay`.
    pub failing: f32,
    pub slow: f32,
    pub delay: Millis,
}

/// The state of the stack. Each pair is by workload. A pod under a fault is not ready.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub ready: [usize; 2],
    pub pending: [usize; 2],
    pub nodes: [usize; 2],
    pub zones: [usize; 2],
    pub evictions: [usize; 2],
    pub members: usize,
    pub is_led: bool,
    /// As Kubernetes sees it, every pod is ready and up to date.
    pub is_whole: bool,
    /// Kubernetes sends no traffic to a pod that is out of service.
    pub is_noticed: bool,
    /// Whether the alert is firing, if it is at least pending.
    pub alert: Option<bool>,
}

/// A write that was acknowledged.
pub struct Write {
    pub id: WriteId,
    pub client: usize,
    pub at: Millis,
}

/// The writes of some time are gone, for one node's clients or for all.
#[derive(Debug)]
pub struct Loss {
    /// When the fault began that takes them.
    pub cause: Millis,
    pub writes: Range<Millis>,
    pub client: Option<usize>,
}

pub struct Truth {
    /// By node, and then by target.
    pub served: Vec<[Timeline<Quality>; 2]>,
    pub shape: Timeline<Shape>,
    /// When each target first took traffic.
    pub probed: [Option<Millis>; 2],
    /// When a request in flight was cut, and on which node its client was.
    pub cuts: Vec<(Millis, usize)>,
    pub writes: Vec<Write>,
    pub failed_writes: Vec<WriteId>,
    /// How many of those have been applied since.
    pub landed: usize,
    pub losses: Vec<Loss>,
    /// Each read of an acknowledged write, and whether it found it.
    pub reads: Vec<(Millis, bool)>,
    /// When each member that has returned was away.
    pub absences: Vec<(usize, Range<Millis>)>,
    pub elections: Vec<Millis>,
    /// When a node came back from a fault.
    pub returns: Vec<Millis>,
    /// Each with its workload.
    pub crashes: Vec<(Millis, usize)>,
    pub restarts: Vec<(Millis, usize)>,
    /// By pod, the last try to evict it, and whether a budget refused that.
    pub evictions: BTreeMap<u32, (Millis, bool)>,
    /// Each run of a command, and whether it succeeded.
    pub commands: Vec<(Millis, bool)>,
    /// The faults that had no effect, and those that ended before they were healed.
    pub missed: Vec<Millis>,
    pub reverts: Vec<(String, Millis)>,
}

impl Truth {
    pub fn new(nodes: usize) -> Self {
        let (probed, cuts, writes, losses, reads, absences, elections) = Default::default();
        let (returns, crashes, restarts, evictions, commands, missed, reverts) = Default::default();
        let (served, shape) = (vec![[Timeline::new(), Timeline::new()]; nodes], Timeline::new());
        Self {
            served,
            shape,
            probed,
            cuts,
            writes,
            failed_writes: Vec::new(),
            landed: 0,
            losses,
            reads,
            absences,
            elections,
            returns,
            crashes,
            restarts,
            evictions,
            commands,
            missed,
            reverts,
        }
    }

    /// Whether a write that this client made at `at` is lost to a fault that began before `by`.
    pub fn is_lost(&self, client: usize, at: Millis, by: Millis) -> bool {
        self.losses.iter().any(|loss| {
            loss.cause <= by
                && loss.writes.contains(&at)
                && loss.client.is_none_or(|its| its == client)
        })
    }

    pub fn was_away(&self, member: usize, at: Millis) -> bool {
        self.absences.iter().any(|(its, during)| *its == member && during.contains(&at))
    }
}
