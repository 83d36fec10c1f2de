//! A fault of any kind. The released types of the same names hold only the first release's, and the
//! file has both alike.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Millis;

/// What is done to a victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Cordon,
    Drain,
    Kill,
    Stop,
    Freeze,
    Partition,
    Remove,
    StopKubelet,
    Restart,
    Upgrade,
    Command,
    CutPower,
    FillDisk,
    StallDisk,
    Slow,
    DropPackets,
    CutLink,
    SlowLink,
    DropLinkPackets,
}

impl Action {
    /// Whether its victims stop working, as opposed to working badly or having their pods moved.
    pub fn is_outage(self) -> bool {
        use Action::*;
        matches!(self, Kill | Stop | Freeze | Partition | Remove | StopKubelet | CutPower)
    }

    /// Whether an agent on a victim is inside it, and so no witness of what others see. A fault of a
    /// disk or of one link has no inside: the clients at a link's ends are just those that it hurts.
    pub fn has_inside(self) -> bool {
        self.is_outage() || matches!(self, Self::Slow | Self::DropPackets)
    }

    /// Whether every process of a node ends with it.
    pub fn ends_processes(self) -> bool {
        matches!(self, Self::Kill | Self::Stop | Self::Remove | Self::CutPower)
    }

    /// Whether it takes `cluster.disk`.
    pub fn needs_disk(self) -> bool {
        matches!(self, Self::CutPower | Self::FillDisk | Self::StallDisk)
    }

    pub fn released(self) -> Option<super::Action> {
        recast(&self)
    }
}

impl From<super::Action> for Action {
    fn from(released: super::Action) -> Self {
        match released {
            super::Action::Cordon => Self::Cordon,
            super::Action::Drain => Self::Drain,
            super::Action::Kill => Self::Kill,
            super::Action::Stop => Self::Stop,
            super::Action::Freeze => Self::Freeze,
            super::Action::Partition => Self::Partition,
            super::Action::Remove => Self::Remove,
            super::Action::StopKubelet => Self::StopKubelet,
            super::Action::Restart => Self::Restart,
            super::Action::Upgrade => Self::Upgrade,
            super::Action::Command => Self::Command,
        }
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A value as another type that is stored alike, if that can hold it.
pub fn recast<T: DeserializeOwned>(value: &impl Serialize) -> Option<T> {
    serde_json::to_value(value).and_then(serde_json::from_value).ok()
}

/// The error of the released API for a fault that it cannot hold.
pub fn no_room(action: Action) -> String {
    format!("the Rust API has no type for the fault `{action}`; the `zonefall` program can read it")
}

/// A fault, or another disturbance that opens a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// Counts from 0 in each scenario.
    pub id: usize,
    pub action: Action,
    /// The victim in words, such as `zone zone-a by 200ms`.
    pub victim: String,
    pub nodes: Vec<String>,
    /// As `namespace/name`, where the victims are pods.
    pub pods: Vec<String>,
    /// For a fault of one link, the nodes or pods at its far end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<String>,
}

impl Fault {
    /// A deleted pod, a restart, an upgrade or a command has nothing to heal, and is over with its step.
    pub fn lasts(&self) -> bool {
        match self.action {
            Action::Restart | Action::Upgrade | Action::Command => false,
            Action::Stop | Action::Kill => self.pods.is_empty(),
            _ => true,
        }
    }

    pub fn released(&self) -> Option<super::Fault> {
        let Self { id, action, victim, nodes, pods, .. } = self.clone();
        Some(super::Fault { id, action: action.released()?, victim, nodes, pods })
    }
}

impl From<super::Fault> for Fault {
    fn from(super::Fault { id, action, victim, nodes, pods }: super::Fault) -> Self {
        Self { id, action: action.into(), victim, nodes, pods, peers: Vec::new() }
    }
}

/// A fault and what became of it.
#[derive(Clone, Debug)]
pub struct FaultRecord {
    pub fault: Fault,
    pub step: Option<usize>,
    pub started: Millis,
    /// Whether it landed, and what was seen.
    pub confirmed: Option<(bool, String)>,
    pub reacted: Option<Millis>,
    pub healed: Option<Millis>,
}

impl From<super::FaultRecord> for FaultRecord {
    fn from(released: super::FaultRecord) -> Self {
        let super::FaultRecord { fault, step, started, confirmed, reacted, healed } = released;
        Self { fault: fault.into(), step, started, confirmed, reacted, healed }
    }
}
