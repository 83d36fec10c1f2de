//! A fault, and what became of it.

use serde::{Deserialize, Serialize};

use super::Millis;

/// What a fault does to its victims, which is all that the judges need to know of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    /// No new pod is scheduled there, and no running pod is touched.
    Cordons,
    Evicts,
    /// The victims' processes end. A pod is deleted, and a node reboots when it is healed.
    Ends,
    /// The victims' processes are frozen.
    Pauses,
    /// The victims keep running, but are out of service.
    Isolates,
    /// The victims are degraded, and so is every client that runs on them.
    Hampers,
    /// A disk or one link is degraded. Clients on the victim are still judged, as the fault is aimed at them.
    Impairs,
    Restart,
    Upgrade,
    Command,
}

impl Impact {
    /// Whether the victims stop working, as opposed to working badly or having their pods moved.
    pub fn is_outage(self) -> bool {
        match self {
            Self::Ends | Self::Pauses | Self::Isolates => true,
            Self::Cordons | Self::Evicts | Self::Hampers | Self::Impairs => false,
            Self::Restart | Self::Upgrade | Self::Command => false,
        }
    }

    /// Whether an agent on a victim is inside the fault, and so cannot tell what other clients see.
    pub fn has_inside(self) -> bool {
        self.is_outage() || self == Self::Hampers
    }

    /// Whether it replaces a workload's pods in turn.
    pub fn is_rollout(self) -> bool {
        self == Self::Restart || self == Self::Upgrade
    }
}

/// A kind of fault, by its name in reports, such as `cut-power`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredAction")]
pub struct Action {
    #[serde(rename = "action")]
    pub name: String,
    pub impact: Impact,
}

#[derive(Deserialize)]
struct StoredAction {
    action: String,
    impact: Option<Impact>,
}

impl TryFrom<StoredAction> for Action {
    type Error = String;

    fn try_from(StoredAction { action, impact }: StoredAction) -> Result<Self, String> {
        impact.map_or_else(|| action.parse(), |impact| Ok(Self { name: action.clone(), impact }))
    }
}

impl std::str::FromStr for Action {
    type Err = String;

    /// Old histories record only the name. Newer ones record the impact, so this list never grows.
    fn from_str(name: &str) -> Result<Self, String> {
        let impact = match name {
            "cordon" => Impact::Cordons,
            "drain" => Impact::Evicts,
            "kill" | "stop" | "remove" | "cut-power" => Impact::Ends,
            "freeze" => Impact::Pauses,
            "partition" | "stop-kubelet" => Impact::Isolates,
            "slow" | "drop-packets" => Impact::Hampers,
            "fill-disk" | "stall-disk" | "cut-link" | "slow-link" | "drop-link-packets" => {
                Impact::Impairs
            }
            "restart" => Impact::Restart,
            "upgrade" => Impact::Upgrade,
            "command" => Impact::Command,
            _ => return Err(format!("the fault `{name}` has no `impact`")),
        };
        Ok(Self { name: name.into(), impact })
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// A fault, or another disturbance that opens a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// Counts from 0 in each scenario.
    pub id: usize,
    #[serde(flatten)]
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
    pub fn impact(&self) -> Impact {
        self.action.impact
    }

    /// Whether the fault deletes pods. Their replacements may reuse their names.
    pub fn deletes_pods(&self) -> bool {
        self.impact() == Impact::Ends && !self.pods.is_empty()
    }

    /// Whether the fault stays active until it is healed. Any other fault is over when its step ends.
    pub fn lasts(&self) -> bool {
        !(self.deletes_pods() || self.impact().is_rollout() || self.impact() == Impact::Command)
    }
}

#[derive(Clone, Debug)]
pub struct FaultRecord {
    pub fault: Fault,
    pub step: Option<usize>,
    pub started: Millis,
    /// Whether it landed, and what was seen.
    pub confirmed: Option<(bool, String)>,
    /// A disruption budget refused one of its evictions.
    pub was_refused: bool,
    pub reacted: Option<Millis>,
    pub healed: Option<Millis>,
}
