//! No new pod is scheduled on a node.

use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, Rights, expect};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation, nodes, unless_gone};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct Cordon;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    Uncordon { node: String },
}

impl Fault for Cordon {
    const TYPE: FaultType = FaultType {
        name: "cordon",
        sentence: Sentence {
            pattern: "{victim} is|are cordoned",
            example: r#"a node of "api" is cordoned"#,
            meaning: "No new pod is scheduled there.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Cordons,
        reach: Reach::Nodes,
        data: Data::Kept,
        odds: [0.02, 0.01, 0.01],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        Ok(&[Need::Cordon])
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        cordon(injector, &victims.nodes).await?;
        Ok(Injection::quiet("cordoned"))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::Uncordon { node } = entry;
        let found = cluster.get::<Node>(None, node).await?;
        Ok(expect(
            found.is_none_or(|node| nodes::is_cordoned(&node)),
            format!("{node} is not cordoned"),
        ))
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let Entry::Uncordon { node } = entry;
        Ok(unless_gone(cluster.backend.set_cordon(node, false).await)?)
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::InService
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Uncordon { node } = self;
        write!(f, "uncordon the node {node}")
    }
}

/// A node that was cordoned before gets no undo, and so stays cordoned.
pub async fn cordon(injector: &mut Injector<'_>, names: &[String]) -> Result<()> {
    let all = injector.cluster.nodes().await?;
    let open: Vec<_> =
        names.iter().filter(|name| !all.get(name).is_some_and(nodes::is_cordoned)).collect();
    injector
        .note(open.iter().map(|&node| (node.clone(), Entry::Uncordon { node: node.clone() })))
        .await?;
    try_join_all(open.iter().map(|node| injector.cluster.backend.set_cordon(node, true))).await?;
    Ok(())
}
