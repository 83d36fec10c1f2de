//! The kernel kills a pod for want of memory, or a node's kubelet evicts its pods.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::on_node::Job;
use super::tools::{helper, power};
use super::victims::{PodLocation, Victims};
use super::{Injection, Injector};
use crate::cluster::{Cluster, Observation, Timeout, full_name, nodes, nothing_in, pods};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

const SERVICE: &str = "zonefall-pressure";
/// A kubelet reports pressure for five minutes after it has ended, unless it is restarted.
const RESTART_KUBELET: &str = "; systemctl try-restart kubelet";
/// The kubelet evicts one pod after another, and never a critical one.
const EVICTIONS: Duration = Duration::from_secs(120);
/// The least priority of a critical pod.
const CRITICAL: i32 = 2_000_000_000;
/// A container that restarts at once may be back before its endpoint was seen to go.
const BLINK: Duration = Duration::from_secs(3);

pub struct ExhaustMemory;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    RestoreMemory { node: String, pod: String },
    RelievePressure { node: String },
}

impl Fault for ExhaustMemory {
    const TYPE: FaultType = FaultType {
        name: "exhaust-memory",
        sentence: Sentence {
            pattern: "{victim} runs|run out of memory",
            example: r#"a pod of "api" runs out of memory"#,
            meaning: "A pod is killed by the kernel and restarted in place. A node comes under memory pressure, which takes `cluster.node.memory`.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Impairs,
        reach: Reach::Memory,
        data: Data::Kept,
        odds: [0.35, 0.4, 0.2],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<()> {
        helper::provide(injector, &Vec::from_iter(victims.hosts().chain(victims.nodes.clone())))
            .await
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let (cluster, homes) = (injector.cluster, victims.homes()?);
        let engine = power::engine(cluster)?;
        if homes.is_empty() {
            let job = Job::Press(
                cluster.spec.node.memory.context("the config has no `cluster.node.memory`")?,
            );
            let mut pods = cluster.pods_on(&victims.nodes).await?;
            pods.retain(|pod| pod.spec.as_ref().and_then(|spec| spec.priority) < Some(CRITICAL));
            let evictable = Victims { label: victims.label.clone(), nodes: Vec::new(), pods };
            injector.note_nodes(&victims.nodes, |node| Entry::RelievePressure { node }).await?;
            try_join_all(
                victims.nodes.iter().map(|node| helper::start(engine, node, SERVICE, &job)),
            )
            .await?;
            return Ok(Injection::perhaps(
                "the kubelet reports memory pressure",
                &evictable,
                EVICTIONS,
            ));
        }
        let entry = |PodLocation { pod, node, .. }: PodLocation| {
            (pod.clone(), Entry::RestoreMemory { node, pod })
        };
        injector.note(homes.iter().cloned().map(entry)).await?;
        let kill = async |home: &PodLocation| {
            helper::observe(engine, &home.node, &Job::ExhaustMemory(vec![home.pod.clone()])).await
        };
        let mut seen: Observation =
            try_join_all(homes.iter().map(kill)).await?.into_iter().collect();
        if seen.is_ok() {
            let look = || async {
                Ok(nothing_in(spared(
                    victims,
                    &cluster.pods_on(&Vec::from_iter(victims.hosts())).await?,
                )))
            };
            if let Err(error) =
                cluster.until("the kubelet to report the kill", Duration::from_secs(30), look).await
            {
                seen = Err(error.downcast::<Timeout>()?.to_string());
            }
        }
        Ok(Injection {
            seen: seen.map(|()| "the kernel killed it".into()),
            ..Injection::perhaps("", victims, BLINK)
        })
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::RelievePressure { node } = entry else { return Ok(Ok(())) };
        let engine = power::engine(cluster)?;
        let is_pressed = cluster
            .get::<Node>(None, node)
            .await?
            .is_some_and(|node| nodes::may_lack_memory(&node));
        let pressed = expect(is_pressed, format!("{node} reports no memory pressure"));
        Ok(helper::expect_running(engine, node, SERVICE).await?.and(pressed))
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let (Entry::RestoreMemory { node, .. } | Entry::RelievePressure { node }) = entry;
        let engine = power::engine(cluster)?;
        if power::is_off(engine, node).await? {
            return Ok(());
        }
        if let Entry::RestoreMemory { pod, .. } = entry {
            return helper::run(engine, node, &Job::RestoreLimits(vec![pod.clone()]))
                .await
                .map(drop);
        }
        engine.script(node, &[helper::END, RESTART_KUBELET].concat(), &[SERVICE]).await?;
        // Nobody else removes a Deployment's evicted pods.
        let mut evicted = cluster.pods_on(std::slice::from_ref(node)).await?;
        evicted.retain(|pod| {
            let reason = pod.status.as_ref().and_then(|status| status.reason.as_deref());
            reason == Some("Evicted") && pods::owner_kind(pod) == Some("ReplicaSet")
        });
        try_join_all(evicted.iter().map(|pod| cluster.backend.delete_pod(pod, None))).await?;
        Ok(())
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Impaired { held: false }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::RestoreMemory { pod, .. } => write!(f, "give {pod} its own memory limit back"),
            Self::RelievePressure { node } => write!(f, "free the memory of {node}"),
        }
    }
}

/// The victims of which no container is known to have died of SIGKILL. Once one has, the others may end by
/// themselves. containerd can miss the kernel's notice, so the reason need not be `OOMKilled`.
fn spared(victims: &Victims, now: &[Pod]) -> Vec<String> {
    let is_killed = |before: &Pod| {
        let statuses =
            now.iter().filter(|pod| pod.uid() == before.uid()).flat_map(pods::containers);
        let ends = statuses
            .flat_map(|one| [&one.state, &one.last_state])
            .flatten()
            .filter_map(|state| state.terminated.as_ref());
        let mut killed =
            ends.filter(|end| end.exit_code == 137 || end.reason.as_deref() == Some("OOMKilled"));
        killed.any(|end| {
            pods::running(before)
                .any(|id| end.container_id.as_ref().is_some_and(|its| its.ends_with(id)))
        })
    };
    victims
        .pods
        .iter()
        .filter(|pod| !is_killed(pod))
        .map(|pod| format!("{} was not killed", full_name(pod)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_kill_of_the_container_that_ran_counts() {
        let pod = |state: Value| -> Pod {
            let status = json!({"name": "c", "containerID": "containerd://one", "state": state});
            serde_json::from_value(
                json!({"metadata": {"uid": "u"}, "status": {"containerStatuses": [status]}}),
            )
            .unwrap()
        };
        let victims = Victims {
            label: String::new(),
            nodes: Vec::new(),
            pods: vec![pod(json!({"running": {}}))],
        };
        let lands = |id: &str, code: u8| {
            spared(&victims, &[pod(json!({"terminated": {"containerID": id, "exitCode": code}}))])
                .is_empty()
        };
        assert!(lands("containerd://one", 137));
        assert!(!lands("containerd://one", 0) && !lands("containerd://earlier", 137));
    }
}
