//! The properties of a fault type. Each fault declares its own in its file in `crate::faults`.

use std::fmt;

use indexmap::IndexSet;

use super::input::{hint, nearest};
use super::sentences::{Disturbance, Scope, Sentence, Step};
use crate::model::history::{Action, Impact};

pub struct FaultType {
    /// What the history and the reports call it.
    pub name: &'static str,
    pub sentence: Sentence,
    pub impact: Impact,
    pub reach: Reach,
    pub data: Data,
    /// The odds that it breaks an availability, a data and a latency check. They only order a search.
    pub odds: [f64; 3],
}

/// A rollout has no victims and nothing to heal, but it may fill a promise's hole as a fault does.
pub const RESTART: FaultType = FaultType {
    name: "restart",
    sentence: Sentence {
        pattern: r#""{workload}" is restarted"#,
        example: r#""api" is restarted"#,
        meaning: "Starts a rolling restart.",
        build: |a| Ok(Step::Disturb(Disturbance::Restart(a.subject()?))),
    },
    impact: Impact::Restart,
    reach: Reach::Workloads,
    data: Data::Kept,
    odds: [0.8, 0.4, 0.2],
};

/// What a fault can be done to.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Nodes,
    NodesOrPods,
    /// Pods, and the stack's pods on nodes.
    Containers,
    /// Pods, and nodes whose memory the config limits.
    Memory,
    /// Nodes whose disk zonefall provides.
    Disks,
    /// The link between two victims, which may be nodes or pods.
    Link,
    /// Every pod of a workload, in turn.
    Workloads,
}

/// What becomes of the data on a fault's victims.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Data {
    Kept,
    /// A node loses unsynced writes, if the cluster supports that.
    UnsyncedMayGo,
    UnsyncedGoes,
    Erased,
}

impl FaultType {
    pub fn action(&self) -> Action {
        Action { name: self.name.into(), impact: self.impact }
    }

    pub fn hits_pods(&self) -> bool {
        matches!(self.reach, Reach::NodesOrPods | Reach::Containers | Reach::Memory | Reach::Link)
    }

    pub fn needs_node_size(&self, scope: Scope) -> bool {
        self.reach == Reach::Memory && scope > Scope::Pod
    }

    pub fn has_peer(&self) -> bool {
        self.reach == Reach::Link
    }

    pub fn is_rollout(&self) -> bool {
        self.reach == Reach::Workloads
    }

    pub fn needs_disk(&self) -> bool {
        self.reach == Reach::Disks
    }
}

impl PartialEq for FaultType {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Display for FaultType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for FaultType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Looks up the faults with this name. The error suggests a valid name.
pub fn named(faults: &[&'static FaultType], name: &str) -> Result<Vec<&'static FaultType>, String> {
    let name = name.trim().to_lowercase();
    let named = faults.iter().copied().filter(|fault| names_of(fault).contains(&name));
    let named: Vec<_> = named.collect();
    if !named.is_empty() {
        return Ok(named);
    }
    let all: IndexSet<_> = faults.iter().copied().flat_map(names_of).collect();
    let usual: IndexSet<_> =
        faults.iter().copied().map(|fault| names_of(fault).remove(0)).collect();
    let is_near = nearest(&name, all.iter().map(String::as_str)).is_some();
    let help = hint(&name, if is_near { &all } else { &usual }.iter().map(String::as_str));
    Err(format!("there is no fault `{name}`; {help}"))
}

/// A fault's names: the word after `is` in its sentence (`killed`), if any, and its `name`.
fn names_of(fault: &FaultType) -> Vec<String> {
    let mut words = fault.sentence.pattern.split(' ');
    let participle = words.find(|word| ["is|are", "is"].contains(word)).and(words.next());
    // Neither of these says which fault is meant, and `slow` is the name of another.
    let participle = participle.filter(|word| !["left", "slow"].contains(word));
    participle.map(String::from).into_iter().chain([fault.name.into()]).collect()
}
