//! A node goes dark and forgets what it had not synced, or a pod gets no chance to clean up.

use std::fmt;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, Rights};
use super::tools::{cut, disk, node, power};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::error::BadInput;
use crate::cluster::host::progress;
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation, nodes};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct Kill;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    StartContainer { node: String, address: Ipv4Addr },
    RunStartCommand { node: String, zone: String, provider_id: String },
}

impl Fault for Kill {
    const TYPE: FaultType = FaultType {
        name: "kill",
        sentence: Sentence {
            pattern: "{victim} is|are killed",
            example: r#"zone "zone-a" is killed"#,
            meaning: "A node goes dark, and loses what it had not synced to its disks. A pod gets no chance to clean up.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Ends,
        reach: Reach::NodesOrPods,
        data: Data::UnsyncedMayGo,
        odds: [0.9, 0.6, 0.4],
    };

    type Entry = Entry;

    fn rights(scope: Scope, config: &Config) -> Rights {
        match scope {
            Scope::Pod => Ok(&[Need::DeletePods]),
            _ if config.power.is_some() => Ok(&[]),
            _ => Err("it takes the config's `power` commands"),
        }
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<()> {
        if victims.homes()?.is_empty() && disk::are_there(injector.cluster, injector.config).await?
        {
            cut::prepare(injector, &victims.nodes).await?;
        }
        Ok(())
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let (cluster, homes) = (injector.cluster, victims.homes()?);
        let seen =
            match (&cluster.kind, homes.is_empty()) {
                (_, true) if disk::are_there(cluster, injector.config).await? => {
                    return cut::inject(injector, victims).await;
                }
                (Some(kind), true) => {
                    injector.note(entries(cluster, &victims.nodes).await?).await?;
                    power::unplug(kind.engine, &victims.nodes).await?;
                    power::kill(kind.engine, &victims.nodes).await?;
                    "link down, then power off"
                }
                (None, true) => {
                    by_command(injector, &victims.nodes).await?;
                    "the power command ran, and the node turned unready"
                }
                (Some(kind), false) => {
                    try_join_all(homes.iter().map(|home| {
                        node::kill_containers(kind.engine, &home.node, &home.containers)
                    }))
                    .await?;
                    "SIGKILL, then deleted"
                }
                (None, false) => "deleted with no grace period",
            };
        try_join_all(victims.pods.iter().map(|pod| cluster.backend.delete_pod(pod, Some(0))))
            .await?;
        Ok(Injection::gone(seen, victims))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        match entry {
            Entry::StartContainer { node, .. } => {
                power::expect_state(cluster, node, "exited").await
            }
            Entry::RunStartCommand { node, .. } => node::expect_unready(cluster, node).await,
        }
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        match entry {
            Entry::StartContainer { node, address } => {
                power::start(power::engine(cluster)?, node, *address).await
            }
            Entry::RunStartCommand { node, zone, provider_id } => {
                let commands = cluster
                    .spec
                    .power
                    .as_ref()
                    .context(BadInput("the config has no `power`".into()))?;
                let started =
                    power::command(&cluster.spec, &commands.start, [node, zone, provider_id]).await;
                // Auto-repair may have replaced the machine, which then cannot be started.
                let is_stopped =
                    |now: Node| nodes::provider_id(&now) == provider_id && !nodes::is_ready(&now);
                if started.is_err() && !cluster.get(None, node).await?.is_some_and(is_stopped) {
                    progress::say(&format!(
                        "warning: could not start {node}, but Kubernetes has removed or replaced it"
                    ));
                    return Ok(());
                }
                started
            }
        }
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Off
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::StartContainer { node, .. } | Self::RunStartCommand { node, .. }) = self;
        write!(f, "start the node {node}")
    }
}

/// The entries that start these nodes of a kind cluster again.
pub async fn entries(cluster: &Cluster, names: &[String]) -> Result<Vec<(String, Entry)>> {
    let mut machines = power::addresses(power::engine(cluster)?, names).await?;
    // Undo runs newest first, so the lowest address is claimed first and needs no placeholder container.
    machines.sort_by_key(|(_, address)| std::cmp::Reverse(*address));
    let entry =
        |(node, address): (String, _)| (node.clone(), Entry::StartContainer { node, address });
    Ok(machines.into_iter().map(entry).collect())
}

async fn by_command(injector: &mut Injector<'_>, names: &[String]) -> Result<()> {
    let (all, config) = (injector.cluster.nodes().await?, injector.config);
    let commands = config.power.as_ref().context("the config has no `power`")?;
    let facts = |node: &String| {
        [
            node.clone(),
            all.zone_of(node).unwrap_or_default(),
            all.get(node).map(nodes::provider_id).unwrap_or_default().into(),
        ]
    };
    let machines: Vec<_> = names.iter().map(facts).collect();
    let undo = |[node, zone, provider_id]: [String; 3]| {
        (node.clone(), Entry::RunStartCommand { node, zone, provider_id })
    };
    injector.note(machines.iter().cloned().map(undo)).await?;
    try_join_all(
        machines.iter().map(|facts| {
            power::command(config, &commands.kill, facts.each_ref().map(String::as_str))
        }),
    )
    .await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::spec::{Power, Spec};

    #[tokio::test]
    async fn a_machine_that_cannot_be_started_is_given_up_only_once_it_has_been_replaced() {
        let power = Some(Power { kill: Vec::new(), start: vec!["false".into()] });
        let cluster = crate::cluster::fake::serve(
            Spec { power, dir: ".".into(), ..Spec::default() },
            |request| match request.split('?').next().unwrap().rsplit('/').next().unwrap() {
                "gone" => (
                    404,
                    json!({"kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound"}),
                ),
                machine => (200, json!({"spec": {"providerID": machine}})),
            },
        );
        for (node, is_over) in [("old", false), ("new", true), ("gone", true)] {
            let entry = Entry::RunStartCommand {
                node: node.into(),
                zone: String::new(),
                provider_id: "old".into(),
            };
            assert_eq!(Kill::undo(&entry, &cluster).await.is_ok(), is_over, "{node}");
        }
    }
}
