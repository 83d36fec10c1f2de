//! A node's kubelet stops, and its pods keep running.

use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, Rights, expect};
use super::tools::holder::{self, Holder, Task};
use super::tools::power;
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

const STOP: &str = "systemctl stop kubelet";
const START: &str = "systemctl start kubelet";
const PROCESS: &str = "systemctl show --value -p MainPID kubelet";

pub struct StopKubelet;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    StartKubelet { node: String },
    ReleaseHolder { holder: Holder },
}

impl Fault for StopKubelet {
    const TYPE: FaultType = FaultType {
        name: "stop-kubelet",
        sentence: Sentence {
            pattern: "the kubelet|kubelets of {victim} stops|stop",
            example: r#"the kubelet of a node of "api" stops"#,
            meaning: "Its pods keep running while Kubernetes loses the node.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Isolates,
        reach: Reach::Nodes,
        data: Data::Kept,
        odds: [0.2, 0.05, 0.05],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        Ok(&[Need::Privileged])
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let Some(kind) = &injector.cluster.kind else {
            let task = |_: &Holder| Task {
                fault: STOP.into(),
                undo: START.into(),
                args: Vec::new(),
                beside: None,
            };
            return holder::inject(injector, victims, task, |holder| Entry::ReleaseHolder {
                holder,
            })
            .await;
        };
        injector.note_nodes(&victims.nodes, |node| Entry::StartKubelet { node }).await?;
        try_join_all(victims.nodes.iter().map(|node| kind.engine.script(node, STOP, &[]))).await?;
        Ok(Injection::silent("kubelet stopped", victims))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        match entry {
            Entry::StartKubelet { node } => {
                let process = power::engine(cluster)?.script(node, PROCESS, &[]).await?;
                Ok(expect(process == "0", format!("the kubelet of {node} is running")))
            }
            Entry::ReleaseHolder { holder } => holder.confirm(cluster).await,
        }
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        match entry {
            Entry::StartKubelet { node } => {
                power::engine(cluster)?.script(node, START, &[]).await.map(drop)
            }
            Entry::ReleaseHolder { holder } => holder.release(cluster).await,
        }
    }

    fn effect(entry: &Self::Entry) -> Effect {
        match entry {
            Entry::StartKubelet { .. } => Effect::Out,
            Entry::ReleaseHolder { .. } => Effect::Held,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::StartKubelet { node } => write!(f, "start the kubelet of {node}"),
            Self::ReleaseHolder { holder } => holder.fmt(f),
        }
    }
}
