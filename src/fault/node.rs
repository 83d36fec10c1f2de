//! Faults that are done inside a node: its firewall, its kubelet, its containers, its disk.

use std::net::Ipv4Addr;

use anyhow::Result;

use super::holder::Task;
use crate::cluster::{Engine, Kind};

/// `$1` is the chain, `$2` is `node` or `pod`, `$3` a port to leave open or nothing, and the rest
/// are the addresses on the victims' side.
/// A packet with one end inside is dropped. These two hooks see addresses after a Service's has
/// been translated, and kube-proxy does not put its own rules ahead of ours in this table.
const PARTITION: &str = r#"
chain=$1 scope=$2 open=$3
shift 3
{
  echo '*mangle'
  echo ":$chain -"
  echo ":$chain-IN -"
  echo "-A $chain -i lo -j RETURN"
  echo "-A $chain -o lo -j RETURN"
  [ -z "$open" ] || printf -- "-A $chain -p tcp --%s $open -j RETURN\n" sport dport
  for inside; do
    echo "-A $chain -s $inside -g $chain-IN"
    echo "-A $chain-IN -d $inside -j RETURN"
  done
  for inside; do echo "-A $chain -d $inside -j DROP"; done
  [ "$scope" = pod ] || echo "-A $chain -j DROP"
  echo "-A $chain-IN -j DROP"
  echo "-I INPUT -j $chain"
  echo "-I POSTROUTING -j $chain"
  echo COMMIT
} | iptables-restore --wait --noflush
# kind's network has IPv6 too, over which a kubelet would find the API server again.
if [ "$scope" = node ] && grep -qs eth /proc/net/if_inet6; then
  printf '%s\n' '*mangle' ":$chain -" "-A $chain -i eth+ -j DROP" "-A $chain -o eth+ -j DROP" \
    "-I INPUT -j $chain" "-I POSTROUTING -j $chain" COMMIT | ip6tables-restore --wait --noflush
fi
"#;

const RECONNECT: &str = r#"
for tables in iptables ip6tables; do
  mangle="$tables --wait -t mangle"
  $mangle -S "$1" >/dev/null 2>&1 || continue
  for hook in INPUT POSTROUTING; do while $mangle -D "$hook" -j "$1" 2>/dev/null; do :; done; done
  $mangle -F "$1"
  if $mangle -F "$1-IN" 2>/dev/null; then $mangle -X "$1-IN"; fi
  $mangle -X "$1"
done
"#;

/// The arguments are the folders of the node's volumes. They stay, empty, as on a new disk.
const WIPE: &str = r#"
systemctl stop kubelet
for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill --all -s KILL "$task" || true; done
for volume; do [ ! -d "$volume" ] || find "$volume" -mindepth 1 -delete; done
# The new node will be given another range of pod addresses.
rm -f /etc/cni/net.d/*
"#;

/// Cuts the addresses `inside` off from all others, on one node. With `whole`, that is the node.
pub async fn partition(
    engine: Engine,
    node: &str,
    chain: &str,
    whole: bool,
    inside: &[String],
) -> Result<()> {
    let mut args = vec![chain, if whole { "node" } else { "pod" }, ""];
    args.extend(inside.iter().map(String::as_str));
    engine.script(node, PARTITION, &args).await.map(drop)
}

/// The same for a whole node, as a task for the holder that listens on `port`.
pub fn partition_task(chain: &str, port: u16, inside: &[String]) -> Task {
    let args = [chain.into(), "node".into(), port.to_string()].into_iter().chain(inside.to_vec());
    Task { fault: PARTITION.into(), undo: RECONNECT.into(), args: args.collect() }
}

pub fn kubelet_task() -> Task {
    Task {
        fault: "systemctl stop kubelet".into(),
        undo: "systemctl start kubelet".into(),
        args: Vec::new(),
    }
}

pub async fn reconnect(engine: Engine, node: &str, chain: &str) -> Result<()> {
    engine.script(node, RECONNECT, &[chain]).await.map(drop)
}

/// Whether a connection from the control plane to `address` gets no answer, not even a refusal.
pub async fn is_silent(kind: &Kind, address: Ipv4Addr) -> Result<bool> {
    let script = r#"curl --silent --noproxy '*' --max-time 1 "http://$1:1" >/dev/null || echo $?"#;
    let code = kind.engine.script(&kind.control_plane(), script, &[&address.to_string()]).await?;
    // curl's code for a time-out.
    Ok(code == "28")
}

/// `verb` is `start` or `stop`.
pub async fn kubelet(engine: Engine, node: &str, verb: &str) -> Result<()> {
    engine.script(node, r#"systemctl "$1" kubelet"#, &[verb]).await.map(drop)
}

pub async fn kubelet_runs(engine: Engine, node: &str) -> Result<bool> {
    Ok(engine.script(node, "systemctl show --value -p MainPID kubelet", &[]).await? != "0")
}

/// Empties a node's volumes, after ending all that could still write to them.
pub async fn wipe(engine: Engine, node: &str, volumes: &[String]) -> Result<()> {
    let volumes: Vec<_> = volumes.iter().map(String::as_str).collect();
    engine.script(node, WIPE, &volumes).await.map(drop)
}

async fn for_containers(engine: Engine, node: &str, ids: &[String], body: &str) -> Result<()> {
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    engine.script(node, &format!("for id; do {body}; done"), &ids).await.map(drop)
}

/// SIGKILL, with no SIGTERM and no preStop hook before it.
pub async fn kill_containers(engine: Engine, node: &str, ids: &[String]) -> Result<()> {
    for_containers(engine, node, ids, r#"ctr -n k8s.io tasks kill --all -s KILL "$id""#).await
}

pub async fn freeze_containers(engine: Engine, node: &str, ids: &[String]) -> Result<()> {
    for_containers(engine, node, ids, r#"ctr -n k8s.io tasks pause "$id""#).await
}

pub async fn thaw_containers(engine: Engine, node: &str, ids: &[String]) -> Result<()> {
    let paused = in_state(engine, node, ids, "PAUSED").await?;
    for_containers(engine, node, &paused, r#"ctr -n k8s.io tasks resume "$id""#).await
}

/// A frozen container may since have been killed for failing its liveness probe, which is fine.
pub async fn none_runs(engine: Engine, node: &str, ids: &[String]) -> Result<bool> {
    Ok(in_state(engine, node, ids, "RUNNING").await?.is_empty())
}

async fn in_state(engine: Engine, node: &str, ids: &[String], state: &str) -> Result<Vec<String>> {
    let tasks = engine.script(node, "ctr -n k8s.io tasks ls", &[]).await?;
    let listed = |id: &&String| {
        tasks.lines().any(|line| line.starts_with(*id) && line.trim_end().ends_with(state))
    };
    Ok(ids.iter().filter(listed).cloned().collect())
}
