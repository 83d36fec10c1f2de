//! `cluster.node`: how much of the machine each worker of a kind cluster offers to its pods.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::error::BadInput;
use super::quantity::Quantity;
use super::{Cluster, Engine, nodes, nothing_in};

/// The kubelet's usual threshold, which kind switches off.
pub const EVICTION_THRESHOLD: u64 = 100 << 20;

/// Gives the kubelet the flags `$1`.
const RESERVE: &str = r#"
sed -i "s/\"\$/ $1\"/" /var/lib/kubelet/kubeadm-flags.env
systemctl restart kubelet
"#;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeSize {
    /// In thousandths of a core.
    pub cpu: Option<u64>,
    pub memory: Option<u64>,
}

impl NodeSize {
    pub fn is_given(self) -> bool {
        self != Self::default()
    }

    /// The node's capacity, or with `is_offered` what it offers to pods, for the resources that this size has.
    fn of(self, node: &Node, is_offered: bool) -> Self {
        let status = node.status.as_ref();
        let amounts = status
            .and_then(|it| if is_offered { it.allocatable.as_ref() } else { it.capacity.as_ref() });
        let amount = |name: &str| u64::try_from(Quantity::parse(&amounts?.get(name)?.0)?.0).ok();
        Self {
            cpu: self.cpu.and(amount("cpu")),
            memory: self.memory.and(amount("memory")).map(|milli| milli / 1000),
        }
    }

    /// The kubelet's flags that leave this much of a machine to the pods.
    fn flags(self, machine: Self) -> Result<String, BadInput> {
        let mut reserved = Vec::new();
        let mut reserve = |name, unit, wanted: Option<u64>, has: Option<u64>| {
            let Some((wanted, has)) = wanted.zip(has) else { return Ok(()) };
            let rest = has
                .checked_sub(wanted)
                .ok_or(BadInput(format!("`cluster.node.{name}` is more than the machine has")))?;
            reserved.push(format!("{name}={rest}{unit}"));
            Ok(())
        };
        reserve("cpu", "m", self.cpu, machine.cpu)?;
        reserve("memory", "", self.memory.map(|bytes| bytes + EVICTION_THRESHOLD), machine.memory)?;
        let evictions =
            self.memory.map(|_| format!(" --eviction-hard=memory.available<{EVICTION_THRESHOLD}"));
        Ok(format!(
            "--kube-reserved=cpu=0,memory=0 --system-reserved={}{}",
            reserved.join(","),
            evictions.unwrap_or_default()
        ))
    }

    /// Has each worker's kubelet offer this much. It then limits the pods' memory, but not their CPU.
    pub async fn announce(self, cluster: &Cluster, engine: Engine) -> Result<()> {
        let unsized_workers = async || {
            let mut all = cluster.nodes().await?.all;
            all.retain(|node| !nodes::is_control_plane(node) && self.of(node, true) != self);
            anyhow::Ok(all)
        };
        if cluster.nodes().await?.all.iter().all(nodes::is_control_plane) {
            bail!(BadInput("`cluster.node` sizes the workers, and this topology has none".into()));
        }
        for node in unsized_workers().await? {
            let flags = self.flags(self.of(&node, false))?;
            engine.script(&node.name_any(), RESERVE, &[&flags]).await.context("sizing a node")?;
        }
        let sized = || async {
            Ok(nothing_in(unsized_workers().await?.iter().map(ResourceExt::name_any).collect()))
        };
        cluster.until("the workers to report their size", Duration::from_secs(120), sized).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_the_machine_is_reserved_and_a_node_is_no_larger_than_it() {
        let machine = NodeSize { cpu: Some(2000), memory: Some(1124 << 20) };
        let flags = NodeSize { cpu: Some(500), memory: Some(1 << 30) }.flags(machine).unwrap();
        assert!(
            flags.ends_with("=cpu=1500m,memory=0 --eviction-hard=memory.available<104857600"),
            "{flags}"
        );
        assert!(
            NodeSize { cpu: Some(500), memory: None }
                .flags(machine)
                .unwrap()
                .ends_with("=cpu=1500m")
        );
        let error = NodeSize { cpu: Some(2001), memory: None }.flags(machine).unwrap_err();
        assert_eq!(error.0, "`cluster.node.cpu` is more than the machine has");
    }
}
