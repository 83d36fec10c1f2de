//! A fault, and what became of it.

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

    /// Whether it replaces a workload's pods in turn.
    pub fn is_rollout(self) -> bool {
        matches!(self, Self::Restart | Self::Upgrade)
    }

    /// Whether it takes a node's disk.
    pub fn needs_disk(self) -> bool {
        matches!(self, Self::CutPower | Self::FillDisk | Self::StallDisk)
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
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
