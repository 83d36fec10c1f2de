//! The ways to take a change back. Each is safe to repeat, and safe if the change was never made.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Testbed;
use super::fault::{Effect, FaultEntry};
use crate::cluster::deploy::helm::Release;
use crate::cluster::deploy::manifests;
use crate::cluster::spec::ObjectName;

/// The annotation with which kubectl, too, restarts a workload.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// One thing to undo. Commands and credentials come from the config at the time, never from here:
/// whoever can write to the journal must not get to run programs on the machine that heals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Undo {
    /// A restart that finished needs no undoing, but one that is stuck does.
    AbandonRestart {
        kind: String,
        workload: ObjectName,
        previous: Option<String>,
    },
    RollBack {
        release: String,
        namespace: String,
        revision: u32,
    },
    Uninstall {
        release: String,
        namespace: String,
    },
    RestoreManifests {
        before: manifests::Before,
    },
    RemoveAgents,
    #[serde(rename = "remove_space")]
    RemoveScratch {
        target: String,
        #[serde(rename = "space")]
        scratch: String,
    },
    #[serde(untagged)]
    Fault(FaultEntry),
}

impl Undo {
    pub(super) async fn apply(&self, bed: &Testbed) -> Result<()> {
        // Log only the description: the fields may hold a copy of a Secret, and an error may quote one.
        tracing::info!("undo: {self}");
        let result = self.perform(bed).await;
        tracing::info!("undo {}: {self}", if result.is_ok() { "done" } else { "failed" });
        result
    }

    async fn perform(&self, bed: &Testbed) -> Result<()> {
        let cluster = &bed.cluster;
        match self {
            Self::Fault(entry) => bed.nemesis.undo(entry, cluster).await,
            Self::AbandonRestart { kind, workload, previous } => {
                let controllers = cluster.within(&workload.namespace).controllers().await?;
                if controllers
                    .iter()
                    .any(|c| c.name == *workload && c.kind == kind && c.rolling_out)
                {
                    cluster
                        .backend
                        .annotate_pods(kind, workload, (RESTARTED_AT, previous.as_deref()))
                        .await?;
                }
                Ok(())
            }
            Self::RollBack { release: name, namespace, revision } => {
                Release::named(cluster, name, namespace).roll_back(*revision).await
            }
            Self::Uninstall { release: name, namespace } => {
                Release::named(cluster, name, namespace).uninstall().await
            }
            Self::RestoreManifests { before } => before.restore(cluster).await,
            Self::RemoveAgents => bed.agents.remove_all(false).await,
            Self::RemoveScratch { target, scratch } => bed.remove_scratch(target, scratch).await,
        }
    }

    /// The state of the victim until this undo runs.
    pub fn effect(&self) -> Effect {
        if let Self::Fault(entry) = self { entry.effect } else { Effect::InService }
    }

    /// Whether its victim is out of service until this is done, whatever Kubernetes believes.
    pub fn is_outage(&self) -> bool {
        matches!(self.effect(), Effect::Out | Effect::Held | Effect::Off)
    }

    /// Whether its victim is out of service or impaired.
    pub fn is_harm(&self) -> bool {
        self.effect() != Effect::InService
    }

    /// Whether it starts a node that was off.
    pub fn is_reboot(&self) -> bool {
        self.effect() == Effect::Off
    }
}

impl fmt::Display for Undo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fault(entry) => f.write_str(&entry.words),
            Self::AbandonRestart { workload, .. } => {
                write!(f, "take back the restart of {workload} if it is stuck")
            }
            Self::RollBack { release, revision, .. } => {
                write!(f, "roll the release {release} back to revision {revision}")
            }
            Self::Uninstall { release, .. } => write!(f, "uninstall the release {release}"),
            Self::RestoreManifests { .. } => write!(f, "take back a scenario's manifests"),
            Self::RemoveAgents => write!(f, "remove the agents"),
            Self::RemoveScratch { target, scratch } => write!(f, "remove {scratch} from {target}"),
        }
    }
}
