//! A node's power: its container on kind, and the config's commands anywhere else.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::cluster::error::BadInput;
use crate::cluster::host::Program;
use crate::cluster::spec::Spec;
use crate::cluster::{Cluster, Engine, Observation};
use crate::faults::fault::expect;

/// Longer than systemd waits for a process that ignores SIGTERM.
const SHUTDOWN_SECONDS: &str = "120";

/// Takes every link down, since a node may be on more networks than kind's.
pub const UNPLUG: &str =
    r#"for link in /sys/class/net/eth*; do ip link set "${link##*/}" down; done"#;

pub const FOREIGN: &str = "this needs the nodes' containers; run it with the config that created the cluster, and no --context";

/// The engine that runs the nodes of a cluster of ours.
pub fn engine(cluster: &Cluster) -> Result<Engine> {
    Ok(cluster.kind.as_ref().ok_or_else(|| BadInput(FOREIGN.into()))?.engine)
}

/// Whether a node's container is in this state.
pub async fn expect_state(cluster: &Cluster, node: &str, wanted: &str) -> Result<Observation> {
    let state = engine(cluster)?.state(node).await?;
    Ok(expect(state == wanted, format!("the container {node} is {state}")))
}

/// When a node last booted. Only on kind is that known, by the clock that its kubelet uses.
pub async fn boot_time(cluster: &Cluster, node: &str) -> Option<Time> {
    let time = cluster.kind.as_ref()?.engine.inspect(node, "{{json .State.StartedAt}}").await;
    serde_json::from_str(&time.ok()?).ok()
}

pub async fn addresses(engine: Engine, nodes: &[String]) -> Result<Vec<(String, Ipv4Addr)>> {
    let found = try_join_all(nodes.iter().map(|node| address(engine, node))).await?;
    Ok(nodes.iter().cloned().zip(found).collect())
}

async fn address(engine: Engine, container: &str) -> Result<Ipv4Addr> {
    let text = engine
        .inspect(container, "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}")
        .await?;
    let first = text.split_whitespace().next().and_then(|address| address.parse().ok());
    first.with_context(|| format!("the container {container} has no IPv4 address"))
}

/// Takes the nodes off the network, all at once.
pub async fn unplug(engine: Engine, nodes: &[String]) -> Result<()> {
    try_join_all(nodes.iter().map(|node| engine.script(node, UNPLUG, &[]))).await.map(drop)
}

/// Ends the nodes' processes. They must be unplugged first: the host's kernel closes a dead
/// process's sockets, and clients that get a reset fail over far sooner than after a power cut.
pub async fn kill(engine: Engine, nodes: &[String]) -> Result<()> {
    each(engine, &["kill"], nodes).await
}

/// Shuts the nodes down in order.
pub async fn stop(engine: Engine, nodes: &[String]) -> Result<()> {
    each(engine, &["stop", "-t", SHUTDOWN_SECONDS], nodes).await
}

pub async fn freeze(engine: Engine, nodes: &[String]) -> Result<()> {
    each(engine, &["pause"], nodes).await
}

async fn each(engine: Engine, command: &[&str], nodes: &[String]) -> Result<()> {
    try_join_all(nodes.iter().map(|node| engine.program().args(command).arg(node).run())).await?;
    Ok(())
}

/// A node that is off has lost its services, rules and containers, so they need no undoing.
pub async fn is_off(engine: Engine, node: &str) -> Result<bool> {
    Ok(engine.state(node).await? == "exited")
}

pub async fn thaw(engine: Engine, node: &str) -> Result<()> {
    if engine.state(node).await? == "paused" {
        engine.program().args(["unpause", node]).run().await?;
    }
    Ok(())
}

/// Boots a node with the address that it had, on which its certificates and routes depend.
pub async fn start(engine: Engine, node: &str, wanted: Ipv4Addr) -> Result<()> {
    thaw(engine, node).await?;
    if engine.state(node).await? == "running" {
        // An interrupted heal may have started the node. Cutting its power again would be a new fault.
        if is_up(engine, node, wanted).await {
            return match engine {
                Engine::Docker => remove_stand_ins(node).await,
                Engine::Podman => Ok(()),
            };
        }
        // An interrupted fault leaves the node unplugged, or halfway through a shutdown.
        kill(engine, &[node.into()]).await?;
    }
    let network = engine.inspect(node, "{{.HostConfig.NetworkMode}}").await?;
    match engine {
        Engine::Docker => {
            let stand_ins = occupy_below(node, &network, wanted).await;
            let started = engine.program().args(["start", node]).run().await;
            remove_stand_ins(node).await?;
            stand_ins?;
            started?;
        }
        Engine::Podman => {
            let network = engine
                .inspect(node, "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}")
                .await?;
            engine.program().args(["network", "disconnect", &network, node]).run().await?;
            engine
                .program()
                .args(["network", "connect", "--ip", &wanted.to_string(), &network, node])
                .run()
                .await?;
            engine.program().args(["start", node]).run().await?;
        }
    }
    let got = address(engine, node).await?;
    ensure!(got == wanted, "{node} came back with the address {got}, and it had {wanted}");
    Ok(())
}

/// Whether a running node has its address and its links, and is not shutting down.
async fn is_up(engine: Engine, node: &str, wanted: Ipv4Addr) -> bool {
    let script = r#"
for link in /sys/class/net/eth*; do [ "$(cat "$link/operstate")" = up ]; done
case $(systemctl is-system-running) in initializing | starting | running | degraded) ;; *) exit 1 ;; esac
"#;
    address(engine, node).await.is_ok_and(|address| address == wanted)
        && engine.script(node, script, &[]).await.is_ok()
}

/// Docker assigns the lowest free address, and accepts no fixed address on a network such as kind's. So
/// placeholder containers briefly occupy the free addresses below `wanted`.
async fn occupy_below(node: &str, network: &str, wanted: Ipv4Addr) -> Result<()> {
    let docker = Engine::Docker;
    remove_stand_ins(node).await?;
    let template =
        "{{range .IPAM.Config}}{{.Subnet}} {{end}}|{{range .Containers}}{{.IPv4Address}} {{end}}";
    let text =
        docker.program().args(["network", "inspect", "--format", template, network]).run().await?;
    let image = docker.inspect(node, "{{.Image}}").await?;
    for _ in 0..free_below(&text, wanted)? {
        let run = docker.program().args([
            "run",
            "--detach",
            "--rm",
            "--network",
            network,
            "--label",
            &stand_in_label(node),
        ]);
        run.args(["--entrypoint", "sleep", &image, "120"]).run().await?;
    }
    Ok(())
}

/// Counts the free addresses below `wanted`. `network` has the form `subnets|addresses in use`.
fn free_below(network: &str, wanted: Ipv4Addr) -> Result<usize> {
    let addresses = |list: &str| -> Vec<u32> {
        let bare = list
            .split_whitespace()
            .filter_map(|cidr| cidr.split('/').next()?.parse::<Ipv4Addr>().ok());
        bare.map(u32::from).collect()
    };
    let (subnets, used) = network.split_once('|').unwrap_or_default();
    let (subnet, used) =
        (addresses(subnets).pop().context("kind's network has no IPv4 subnet")?, addresses(used));
    if used.contains(&wanted.into()) {
        bail!("another container has taken the address {wanted}");
    }
    // Skip the network address and the gateway.
    Ok((subnet + 2..wanted.into()).filter(|address| !used.contains(address)).count())
}

fn stand_in_label(node: &str) -> String {
    format!("zonefall.stand-in={node}")
}

async fn remove_stand_ins(node: &str) -> Result<()> {
    let filter = format!("label={}", stand_in_label(node));
    let ids = Engine::Docker.program().args(["ps", "--quiet", "--filter", &filter]).run().await?;
    if !ids.is_empty() {
        Engine::Docker
            .program()
            .args(["rm", "--force", "--volumes"])
            .args(ids.lines())
            .run()
            .await?;
    }
    Ok(())
}

/// Runs one of the config's power commands for a node, its zone and its provider id.
pub async fn command(
    config: &Spec,
    template: &[String],
    [node, zone, provider_id]: [&str; 3],
) -> Result<()> {
    let fill = |word: &String| {
        word.replace("{node}", node).replace("{zone}", zone).replace("{provider_id}", provider_id)
    };
    let words: Vec<_> = template.iter().map(fill).collect();
    let (program, args) =
        words.split_first().ok_or_else(|| BadInput("a `power` command is empty".into()))?;
    Program::new(program).args(args).dir(&config.dir).run().await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_addresses_below_a_node_are_counted() {
        let network = "fc00:f853::/64 172.18.0.0/16 |172.18.0.2/16 172.18.0.4/16 ";
        let free = |last| free_below(network, Ipv4Addr::new(172, 18, 0, last));
        assert_eq!([3, 5, 7].map(|last| free(last).unwrap()), [0, 1, 3]);
        assert!(free(4).unwrap_err().to_string().contains("has taken"));
    }
}
