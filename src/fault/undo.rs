//! The ways to take a change back. Each is safe to repeat, and safe if the change was never made.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use kube::api::{Patch, PatchParams};
use serde::{Deserialize, Serialize};

use super::holder::Holder;
use super::{node, power};
use crate::agents;
use crate::cluster::{Cluster, Engine, Look, nodes, unless_gone};
use crate::config::{Config, ObjectName};
use crate::deploy::helm::Release;
use crate::deploy::manifests;

/// The annotation with which kubectl, too, restarts a workload.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// One thing to undo. Commands and credentials come from the config at the time, never from here:
/// whoever can write to the journal must not get to run programs on the machine that heals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Undo {
    Uncordon {
        node: String,
    },
    StartContainer {
        node: String,
        address: Ipv4Addr,
    },
    RunStartCommand {
        node: String,
        zone: String,
        provider_id: String,
    },
    /// Gives a node that has registered anew what the old one had.
    Relabel {
        node: String,
        labels: BTreeMap<String, String>,
        cordoned: bool,
    },
    ThawNode {
        node: String,
    },
    ThawContainers {
        node: String,
        ids: Vec<String>,
    },
    /// `address` is what the chain cuts off.
    Reconnect {
        node: String,
        chain: String,
        address: Ipv4Addr,
    },
    StartKubelet {
        node: String,
    },
    ReleaseHolder {
        holder: Holder,
    },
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
    RemoveSpace {
        target: String,
        space: String,
    },
}

impl Undo {
    pub(super) async fn apply(&self, cluster: &Cluster, config: &Config) -> Result<()> {
        // Never its fields, which may hold a copy of a Secret, nor an error, which may quote one.
        tracing::info!("undo: {self}");
        let result = self.perform(cluster, config).await;
        tracing::info!("undo {}: {self}", if result.is_ok() { "done" } else { "failed" });
        result
    }

    async fn perform(&self, cluster: &Cluster, config: &Config) -> Result<()> {
        match self {
            Self::Uncordon { node } => Ok(unless_gone(cluster.set_cordon(node, false).await)?),
            Self::StartContainer { node, address } => {
                power::start(engine(cluster)?, node, *address).await
            }
            Self::RunStartCommand { node, zone, provider_id } => {
                let commands = config
                    .power
                    .as_ref()
                    .context(crate::error::BadInput("the config has no `power`".into()))?;
                power::command(config, &commands.start, [node, zone, provider_id]).await
            }
            Self::Relabel { node, labels, cordoned } => {
                let patch = serde_json::json!({"metadata": {"labels": labels}, "spec": {"unschedulable": cordoned.then_some(true)}});
                cluster
                    .node_api()
                    .patch(node, &PatchParams::default(), &Patch::Merge(patch))
                    .await?;
                Ok(())
            }
            Self::ThawNode { node } => power::thaw(engine(cluster)?, node).await,
            Self::ThawContainers { node, ids } => {
                node::thaw_containers(engine(cluster)?, node, ids).await
            }
            Self::Reconnect { node, chain, .. } => {
                node::reconnect(engine(cluster)?, node, chain).await
            }
            Self::StartKubelet { node } => node::kubelet(engine(cluster)?, node, "start").await,
            Self::ReleaseHolder { holder } => holder.release(cluster).await,
            Self::AbandonRestart { kind, workload, previous } => {
                let controllers = cluster.within(&workload.namespace).controllers().await?;
                if controllers
                    .iter()
                    .any(|c| c.name == *workload && c.kind == kind && c.rolling_out)
                {
                    cluster
                        .annotate_pods(kind, workload, RESTARTED_AT, previous.as_deref())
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
            Self::RemoveAgents => agents::remove_all(cluster).await,
            Self::RemoveSpace { target, space } => {
                agents::remove_space(cluster, config, target, space).await
            }
        }
    }

    /// Whether the fault that this undoes is in effect, by a look at its effect.
    pub async fn is_needed(&self, cluster: &Cluster) -> Result<Look> {
        let expect = |holds: bool, otherwise: String| if holds { Ok(()) } else { Err(otherwise) };
        let container_is = async |node: &str, wanted: &str| {
            let state = engine(cluster)?.state(node).await?;
            anyhow::Ok(expect(state == wanted, format!("the container {node} is {state}")))
        };
        Ok(match self {
            Self::Uncordon { node } => {
                let cordoned = cluster
                    .node_api()
                    .get_opt(node)
                    .await?
                    .is_none_or(|node| nodes::is_cordoned(&node));
                expect(cordoned, format!("{node} is not cordoned"))
            }
            Self::StartContainer { node, .. } => container_is(node, "exited").await?,
            Self::ThawNode { node } => container_is(node, "paused").await?,
            Self::ReleaseHolder { holder } if !holder.holds(cluster).await? => {
                Err(format!("the fault on {} has undone itself", holder.node))
            }
            Self::RunStartCommand { node, .. }
            | Self::ReleaseHolder { holder: Holder { node, .. } } => {
                let ready = cluster
                    .node_api()
                    .get_opt(node)
                    .await?
                    .is_some_and(|node| nodes::is_ready(&node));
                expect(!ready, format!("{node} is ready"))
            }
            Self::ThawContainers { node, ids } => expect(
                node::none_runs(engine(cluster)?, node, ids).await?,
                format!("a container on {node} is running"),
            ),
            Self::Reconnect { address, .. } => {
                let kind = cluster.kind.as_ref().context(FOREIGN)?;
                expect(node::is_silent(kind, *address).await?, format!("{address} answers"))
            }
            Self::StartKubelet { node } => expect(
                !node::kubelet_runs(engine(cluster)?, node).await?,
                format!("the kubelet of {node} is running"),
            ),
            Self::Relabel { .. }
            | Self::AbandonRestart { .. }
            | Self::RollBack { .. }
            | Self::Uninstall { .. }
            | Self::RestoreManifests { .. }
            | Self::RemoveAgents
            | Self::RemoveSpace { .. } => Ok(()),
        })
    }

    /// Whether its victim is out of service until this is done, whatever Kubernetes believes.
    pub fn is_outage(&self) -> bool {
        self.is_reboot()
            || matches!(
                self,
                Self::ThawNode { .. }
                    | Self::ThawContainers { .. }
                    | Self::Reconnect { .. }
                    | Self::StartKubelet { .. }
                    | Self::ReleaseHolder { .. }
            )
    }

    /// Whether it starts a node that was off.
    pub fn is_reboot(&self) -> bool {
        matches!(self, Self::StartContainer { .. } | Self::RunStartCommand { .. })
    }
}

const FOREIGN: &str = "this needs the nodes' containers; run it with the config that created the cluster, and no --context";

pub(super) fn engine(cluster: &Cluster) -> Result<Engine> {
    Ok(cluster.kind.as_ref().ok_or_else(|| crate::error::BadInput(FOREIGN.into()))?.engine)
}

impl fmt::Display for Undo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Uncordon { node } => write!(f, "uncordon the node {node}"),
            Self::StartContainer { node, .. } | Self::RunStartCommand { node, .. } => {
                write!(f, "start the node {node}")
            }
            Self::Relabel { node, .. } => write!(f, "give the node {node} its labels back"),
            Self::ThawNode { node } => write!(f, "thaw the node {node}"),
            Self::ThawContainers { node, .. } => write!(f, "thaw a pod on {node}"),
            Self::Reconnect { node, chain, .. } => {
                write!(f, "remove the firewall chain {chain} from {node}")
            }
            Self::StartKubelet { node } => write!(f, "start the kubelet of {node}"),
            Self::ReleaseHolder { holder } => {
                write!(f, "end the fault that a pod holds on {}", holder.node)
            }
            Self::AbandonRestart { workload, .. } => {
                write!(f, "take back the restart of {workload} if it is stuck")
            }
            Self::RollBack { release, revision, .. } => {
                write!(f, "roll the release {release} back to revision {revision}")
            }
            Self::Uninstall { release, .. } => write!(f, "uninstall the release {release}"),
            Self::RestoreManifests { .. } => write!(f, "take back a scenario's manifests"),
            Self::RemoveAgents => write!(f, "remove the agents"),
            Self::RemoveSpace { target, space } => write!(f, "remove {space} from {target}"),
        }
    }
}
