//! Every process of a node or a pod is paused.

use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::tools::{node, power};
use super::victims::{PodLocation, Victims};
use super::{Injection, Injector};
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct Freeze;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    ThawNode { node: String },
    ThawContainers { node: String, ids: Vec<String> },
}

impl Fault for Freeze {
    const TYPE: FaultType = FaultType {
        name: "freeze",
        sentence: Sentence {
            pattern: "{victim} is|are frozen",
            example: "a random zone is frozen",
            meaning: "It hangs, and resumes when it is healed.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Pauses,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [0.6, 0.3, 0.4],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let (engine, homes) = (power::engine(injector.cluster)?, victims.homes()?);
        let nodes =
            victims.nodes.iter().map(|node| (node.clone(), Entry::ThawNode { node: node.clone() }));
        let pods = homes.iter().cloned().map(|PodLocation { pod, node, containers }| {
            (pod, Entry::ThawContainers { node, ids: containers })
        });
        injector.note(nodes.chain(pods)).await?;
        power::freeze(engine, &victims.nodes).await?;
        try_join_all(
            homes.iter().map(|home| node::freeze_containers(engine, &home.node, &home.containers)),
        )
        .await?;
        Ok(Injection::paused("every process paused", victims))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        match entry {
            Entry::ThawNode { node } => power::expect_state(cluster, node, "paused").await,
            Entry::ThawContainers { node, ids } => {
                let is_still = node::none_runs(power::engine(cluster)?, node, ids).await?;
                Ok(expect(is_still, format!("a container on {node} is running")))
            }
        }
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let engine = power::engine(cluster)?;
        match entry {
            Entry::ThawNode { node } => power::thaw(engine, node).await,
            Entry::ThawContainers { node, ids } => node::thaw_containers(engine, node, ids).await,
        }
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Out
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ThawNode { node } => write!(f, "thaw the node {node}"),
            Self::ThawContainers { node, .. } => write!(f, "thaw a pod on {node}"),
        }
    }
}
