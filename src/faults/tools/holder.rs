//! Network and kubelet faults on a cluster whose nodes zonefall cannot exec into. A privileged pod, the
//! holder, injects the fault and undoes it by itself once keep-alives stop.
//!
//! Its kubelet may be stopped or cut off, so we reach it through the API server's pod proxy, on a port
//! of the node that the fault leaves open.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until, timeout};

use super::node;
use crate::cluster::host::Program;
use crate::cluster::{Cluster, Observation, PRIVILEGED_NAMESPACE, namespace, pods, unless_gone};
use crate::faults::fault::expect;
use crate::faults::on_node::{self, Dial, Job};
use crate::faults::victims::Victims;
use crate::faults::{Injection, Injector};

/// A holder undoes its fault after this long with no request.
const DEADLINE: Duration = Duration::from_secs(90);
/// The interval between keep-alives.
pub const REMINDER: Duration = Duration::from_secs(10);
const HOLDING: &str = "holding";
/// The verb that a list of [`Dial`]s follows.
const DIAL: &str = "dial-";

/// How to reach a holder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub node: String,
    pub pod: String,
    pub port: u16,
    /// Keeps a port scan from starting or ending a fault.
    pub token: String,
}

/// Two shell scripts for the node, and the arguments of both.
#[derive(Default, Serialize, Deserialize)]
pub struct Task {
    pub fault: String,
    pub undo: String,
    pub args: Vec<String>,
    /// A job that runs alongside the fault for the holder's whole life.
    pub beside: Option<Job>,
}

/// Gets ready to start holders on these nodes, and returns their image.
pub async fn provide(injector: &Injector<'_>, nodes: &[String]) -> Result<String> {
    let (cluster, all) = (injector.cluster, injector.cluster.nodes().await?);
    let hosts: Vec<_> = nodes.iter().filter_map(|name| all.get(name)).collect();
    let image = crate::cluster::agent_pod::image::provide(cluster, &hosts).await?;
    namespace::ensure(cluster, PRIVILEGED_NAMESPACE).await?;
    Ok(image)
}

/// Starts a holder on each victim and runs its task. `entry` builds the journal entry for a holder.
pub async fn inject<E: Serialize>(
    injector: &mut Injector<'_>,
    victims: &Victims,
    task: impl Fn(&Holder) -> Task,
    entry: fn(Holder) -> E,
) -> Result<Injection> {
    let (cluster, image) = (injector.cluster, provide(injector, &victims.nodes).await?);
    let holders: Vec<_> = victims.nodes.iter().map(|node| Holder::new(node)).collect();
    injector
        .note(holders.iter().map(|holder| (holder.node.clone(), entry(holder.clone()))))
        .await?;
    let launch = async |holder: &Holder| holder.launch(cluster, &image, &task(holder)).await;
    try_join_all(holders.iter().map(launch)).await?;
    try_join_all(holders.iter().map(|holder| holder.begin(cluster))).await?;
    Ok(Injection::silent("held by a privileged pod, and the node turned unready", victims))
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "end the fault that a pod holds on {}", self.node)
    }
}

impl Holder {
    pub fn new(node: &str) -> Self {
        Self {
            node: node.into(),
            pod: format!("zonefall-holder-{:08x}", fastrand::u32(..)),
            // Below the node ports, and above the usual daemons.
            port: fastrand::u16(20_000..30_000),
            token: format!("{:032x}", fastrand::u128(..)),
        }
    }

    /// Starts its pod, which does nothing until [`Holder::begin`].
    pub async fn launch(&self, cluster: &Cluster, image: &str, task: &Task) -> Result<()> {
        let pod = serde_json::from_value(json!({
            "metadata": {"name": self.pod},
            "spec": {
                "nodeName": self.node,
                "hostPID": true,
                "hostNetwork": true,
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "containers": [{
                    "name": "holder",
                    "image": image,
                    "imagePullPolicy": "IfNotPresent",
                    "args": ["hold"],
                    "env": [
                        {"name": "ZONEFALL_HOLD", "value": serde_json::to_string(&(self, task))?.replace('$', "$$")},
                        {"name": "ZONEFALL_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
                    ],
                    "securityContext": {"privileged": true, "runAsUser": 0},
                }],
            },
        }))?;
        cluster.api::<Pod>(PRIVILEGED_NAMESPACE).create(&PostParams::default(), &pod).await?;
        // Wait for `Running`. Once the fault starts the kubelet reports nothing, so the pod would stay
        // `Pending`, and `release` would assume that the fault never started.
        let answers = || async {
            let pod = cluster.api::<Pod>(PRIVILEGED_NAMESPACE).get(&self.pod).await?;
            if pods::phase(&pod) != "Running" {
                return Ok(Err(pods::unready_reason(&pod)));
            }
            self.ask(cluster, "hold").await.map(Ok)
        };
        cluster
            .until(&format!("a privileged pod on {}", self.node), Duration::from_secs(120), answers)
            .await
            .map(drop)
    }

    pub async fn begin(&self, cluster: &Cluster) -> Result<()> {
        let answer = self.ask(cluster, "begin").await?;
        ensure!(answer == HOLDING, "on {}: {answer}", self.node);
        Ok(())
    }

    /// Extends the holder's deadline, and checks that the fault is still active.
    pub async fn holds(&self, cluster: &Cluster) -> Result<Observation> {
        let holds = self.ask(cluster, "hold").await? == HOLDING;
        Ok(expect(holds, format!("the fault on {} has undone itself", self.node)))
    }

    /// Like [`Holder::holds`], and also checks that the node is unready.
    pub async fn confirm(&self, cluster: &Cluster) -> Result<Observation> {
        Ok(self.holds(cluster).await?.and(node::expect_unready(cluster, &self.node).await?))
    }

    /// Asks the holder to try these handshakes, and returns its answer.
    pub async fn dial(&self, cluster: &Cluster, dials: &[Dial]) -> Result<String> {
        let dials = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(dials)?);
        self.ask(cluster, &format!("{DIAL}{dials}")).await
    }

    /// Asks the holder to undo the fault, and deletes its pod. A `Succeeded` holder has nothing left to undo.
    pub async fn release(&self, cluster: &Cluster) -> Result<()> {
        let api = cluster.api::<Pod>(PRIVILEGED_NAMESPACE);
        let Some(pod) = api.get_opt(&self.pod).await? else { return Ok(()) };
        match pods::phase(&pod) {
            "Pending" | "Succeeded" => {}
            "Failed" => bail!(
                "the pod {} died; restart the node {}, and delete the pod",
                self.pod,
                self.node
            ),
            _ => {
                let answer = self.ask(cluster, "undo").await?;
                ensure!(answer == "undone", "on {}: {answer}", self.node);
            }
        }
        Ok(unless_gone(api.delete(&self.pod, &DeleteParams::default().grace_period(0)).await)?)
    }

    async fn ask(&self, cluster: &Cluster, verb: &str) -> Result<String> {
        let Self { pod, port, token, .. } = self;
        let path = format!(
            "/api/v1/namespaces/{PRIVILEGED_NAMESPACE}/pods/{pod}:{port}/proxy/{token}/{verb}"
        );
        let answer = cluster.client.request_text(http::Request::get(path).body(Vec::new())?);
        Ok(timeout(Duration::from_secs(20), answer).await.context("it does not answer")??)
    }
}

/// What runs in the pod.
pub async fn serve() -> Result<()> {
    let (holder, task): (Holder, Task) = serde_json::from_str(&std::env::var("ZONEFALL_HOLD")?)?;
    // The API server calls the pod's first address, which may be of either family.
    let is_ipv6 = std::env::var("ZONEFALL_ADDRESS").is_ok_and(|address| address.contains(':'));
    let listener = TcpListener::bind((if is_ipv6 { "::" } else { "0.0.0.0" }, holder.port)).await?;
    // The scripts need the node's own shell, firewall tools and systemd.
    on_node::enter()?;
    hold(listener, &holder.token, &task, DEADLINE).await
}

async fn hold(listener: TcpListener, token: &str, task: &Task, patience: Duration) -> Result<()> {
    let run = |script: &str| {
        let shell = Program::new("/bin/sh")
            .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        shell.dir("/".as_ref()).args(["-euc", script, "sh"]).args(&task.args).run()
    };
    let beside = task.beside.clone().map(|job| std::thread::spawn(|| job.perform()));
    let mut terminate = signal(SignalKind::terminate())?;
    let (mut deadline, mut begun, mut state) =
        (Instant::now() + patience, false, String::from("idle"));
    loop {
        let mut stream = tokio::select! {
            Ok((stream, _)) = listener.accept() => stream,
            () = sleep_until(deadline) => break,
            _ = terminate.recv() => break,
        };
        let Some(verb) = verb(&mut stream, token).await else { continue };
        deadline = Instant::now() + patience;
        if verb == "begin" && !begun {
            begun = true;
            state =
                run(&task.fault).await.map_or_else(|error| error.to_string(), |_| HOLDING.into());
        } else if verb == "undo" {
            let undone = if begun { run(&task.undo).await.map(drop) } else { Ok(()) };
            state = undone.map_or_else(|error| error.to_string(), |()| "undone".into());
        }
        if state == HOLDING && beside.as_ref().is_some_and(|thread| thread.is_finished()) {
            state = "what runs beside the fault has ended".into();
        }
        let answer = match verb.strip_prefix(DIAL) {
            Some(what) => dial(what).await.unwrap_or_else(|error| error.to_string()),
            None => state.clone(),
        };
        let response = format!(
            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{answer}",
            answer.len()
        );
        // Ignore a failed write: the caller retries.
        let _ = stream.write_all(response.as_bytes()).await;
        if state == "undone" {
            return Ok(());
        }
    }
    if begun {
        run(&task.undo).await?;
    }
    Ok(())
}

async fn dial(encoded: &str) -> Result<String> {
    let dials = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded)?)?;
    tokio::task::spawn_blocking(move || Job::Dial(dials).perform()).await?
}

/// The verb of a `GET /<token>/<verb>`. A caller that says nothing must not hold up the deadline.
async fn verb(stream: &mut TcpStream, token: &str) -> Option<String> {
    let mut lines = BufReader::new(stream.take(1 << 20)).lines();
    let read = async {
        let first = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        Some(first.strip_prefix(&format!("GET /{token}/"))?.split(' ').next()?.to_owned())
    };
    timeout(Duration::from_secs(2), read).await.ok()?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_abandoned_fault_undoes_itself_and_a_stranger_cannot_start_one() {
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("log");
        let task = Task {
            fault: r#"echo fault >>"$1""#.into(),
            undo: r#"echo undo >>"$1""#.into(),
            args: vec![log.display().to_string()],
            beside: None,
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let get = async |path: &str| {
            let (mut stream, mut answer) =
                (TcpStream::connect(address).await.unwrap(), String::new());
            stream
                .write_all(format!("GET {path} HTTP/1.1\r\nhost: x\r\n\r\n").as_bytes())
                .await
                .unwrap();
            stream.read_to_string(&mut answer).await.unwrap();
            answer
        };
        let calls = async {
            assert_eq!(get("/guess/begin").await, "");
            assert!(!log.exists());
            assert!(get("/token/begin").await.ends_with("\r\n\r\nholding"));
        };
        tokio::join!(hold(listener, "token", &task, Duration::from_secs(1)), calls).0.unwrap();
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "fault\nundo\n");
    }
}
