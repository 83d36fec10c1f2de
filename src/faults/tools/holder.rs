//! Network and kubelet faults on a cluster whose nodes zonefall cannot exec into. A privileged pod, the
//! holder, injects the fault and undoes it by itself once keep-alives stop.
//!
//! Its kubelet may be stopped or cut off, so we reach it through the API server's pod proxy, on a port
//! of the node that the fault leaves open.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until, timeout};

use super::node;
use crate::cluster::error::{BadInput, describe, is_forbidden};
use crate::cluster::host::Program;
use crate::cluster::{
    Cluster, Observation, PRIVILEGED_NAMESPACE, agent_pod, namespace, nodes, pods, unless_gone,
};
use crate::faults::fault::expect;
use crate::faults::on_node::{self, Dial, Job};
use crate::faults::victims::Victims;
use crate::faults::{Injection, Injector};

/// A holder undoes its fault after this long with no request.
const DEADLINE: Duration = Duration::from_secs(90);
/// The interval between keep-alives.
pub const REMINDER: Duration = Duration::from_secs(10);
/// A partition may cut the tunnel from the API server to the nodes, which then moves to another node.
const TUNNEL: Duration = Duration::from_secs(60);
/// Below the node ports, and above the usual daemons.
const PORTS: Range<u16> = 20_000..30_000;
/// Linux allows a variable 128 KiB, so a task is spread over several of this many characters.
const PART: usize = 30_000;
/// The annotation that tells whether the node has been restarted or replaced since.
const BOOT: &str = "zonefall/boot-id";
const SHELL: &str = "/bin/sh";
const IDLE: &str = "idle";
const HOLDING: &str = "holding";
const UNDONE: &str = "undone";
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

/// If no worker can run a holder, why the first cannot.
pub fn has_no_host(nodes: &nodes::Nodes) -> Option<String> {
    let workers = nodes.all.iter().filter(|node| !nodes::is_control_plane(node));
    workers.map(unfit).collect::<Option<Vec<_>>>()?.into_iter().next()
}

/// Why this node cannot run a holder.
fn unfit(node: &Node) -> Option<String> {
    let system = node
        .status
        .as_ref()
        .and_then(|status| status.node_info.as_ref())
        .map_or("", |info| &info.os_image);
    let why =
        match ["Bottlerocket", "Talos", "Windows"].into_iter().find(|name| system.contains(name)) {
            Some(system) => format!("it runs {system}, which has no shell"),
            None if nodes::is_fargate(node) => "Fargate runs no privileged pod".into(),
            None => return None,
        };
    Some(format!(
        "cannot touch the network or the kubelet of {}: {why}; drain it, kill it with the config's `power` commands, or kill its pods",
        node.name_any()
    ))
}

async fn boot(cluster: &Cluster, node: &str) -> Result<Option<String>> {
    Ok(cluster
        .get::<Node>(None, node)
        .await?
        .and_then(|node| Some(node.status?.node_info?.boot_id)))
}

/// Gets ready to start holders on these nodes, and returns their image.
pub async fn provide(injector: &Injector<'_>, nodes: &[String]) -> Result<String> {
    let (cluster, all) = (injector.cluster, injector.cluster.nodes().await?);
    let hosts: Vec<_> = nodes.iter().filter_map(|name| all.get(name)).collect();
    if let Some(why) = hosts.iter().copied().find_map(unfit) {
        bail!(BadInput(why));
    }
    let image = agent_pod::image::provide(cluster, &hosts).await?;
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
            port: fastrand::u16(PORTS),
            token: format!("{:032x}", fastrand::u128(..)),
        }
    }

    /// Starts its pod, which does nothing until [`Holder::begin`].
    pub async fn launch(&self, cluster: &Cluster, image: &str, task: &Task) -> Result<()> {
        let text = Vec::from_iter(serde_json::to_string(&(self, task))?.chars());
        let parts = text.chunks(PART).enumerate().map(|(number, part)| {
            json!({"name": format!("ZONEFALL_HOLD_{number}"), "value": String::from_iter(part).replace('$', "$$")})
        });
        let address = json!({"name": "ZONEFALL_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        let pod = serde_json::from_value(json!({
            "metadata": {"name": self.pod, "annotations": {BOOT: boot(cluster, &self.node).await?.unwrap_or_default()}},
            "spec": {
                "nodeName": self.node,
                "imagePullSecrets": agent_pod::pull_secrets(&cluster.spec.agent),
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
                    "env": Vec::from_iter(parts.chain([address])),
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
            match self.ask(cluster, "hold").await {
                Ok(state) if state == IDLE => Ok(Ok(())),
                Ok(state) => bail!(BadInput(format!("on {}: {state}", self.node))),
                Err(error) if is_forbidden(&error) => Err(error),
                Err(error) => Ok(Err(format!(
                    "{}; a firewall or a security group must let the API server reach the nodes on TCP ports {} to {}",
                    describe(&error),
                    PORTS.start,
                    PORTS.end - 1
                ))),
            }
        };
        cluster
            .until(&format!("a privileged pod on {}", self.node), Duration::from_secs(120), answers)
            .await
    }

    pub async fn begin(&self, cluster: &Cluster) -> Result<()> {
        let answer = self.insist(cluster, "begin").await?;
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
        self.insist(cluster, &format!("{DIAL}{dials}")).await
    }

    /// Asks the holder to undo the fault, and deletes its pod. A `Succeeded` holder has nothing left to undo.
    pub async fn release(&self, cluster: &Cluster) -> Result<()> {
        let api = cluster.api::<Pod>(PRIVILEGED_NAMESPACE);
        let Some(pod) = api.get_opt(&self.pod).await? else { return Ok(()) };
        let answer = match pods::phase(&pod) {
            "Pending" | "Succeeded" => Ok(UNDONE.into()),
            "Failed" => Err(anyhow!("the pod {} died; restart the node {}", self.pod, self.node)),
            _ => self.ask(cluster, "undo").await,
        };
        match answer {
            Ok(answer) => ensure!(answer == UNDONE, "on {}: {answer}", self.node),
            Err(error) => {
                // A node that has been restarted or replaced has lost the fault, and its holder.
                let now = boot(cluster, &self.node).await?;
                if pod.annotations().get(BOOT).is_none_or(|then| Some(then) == now.as_ref()) {
                    return Err(error);
                }
            }
        }
        Ok(unless_gone(api.delete(&self.pod, &DeleteParams::default().grace_period(0)).await)?)
    }

    /// Asks until an answer gets through. Every verb is safe to repeat.
    async fn insist(&self, cluster: &Cluster, verb: &str) -> Result<String> {
        let answer = || async { self.ask(cluster, verb).await.map(Ok) };
        cluster
            .until(&format!("an answer from the privileged pod on {}", self.node), TUNNEL, answer)
            .await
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
    let parts =
        (0..u32::MAX).map_while(|number| std::env::var(format!("ZONEFALL_HOLD_{number}")).ok());
    let (holder, task): (Holder, Task) = serde_json::from_str(&String::from_iter(parts))?;
    // The API server calls the pod's first address, which may be of either family.
    let is_ipv6 = std::env::var("ZONEFALL_ADDRESS").is_ok_and(|address| address.contains(':'));
    let listener = TcpListener::bind((if is_ipv6 { "::" } else { "0.0.0.0" }, holder.port)).await?;
    // The scripts need the node's own shell, firewall tools and systemd.
    on_node::enter()?;
    hold(listener, &holder.token, &task, DEADLINE).await
}

async fn hold(listener: TcpListener, token: &str, task: &Task, patience: Duration) -> Result<()> {
    // The rules may be longer than an argument can be, so the script and its arguments go in by stdin.
    let args = shlex::try_join(task.args.iter().map(String::as_str))?;
    let run = |script: &str| {
        let shell = Program::new(SHELL)
            .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        shell
            .dir("/".as_ref())
            .arg("-eus")
            .input(format!("set -- {args}\n{{ :\n{script}\n}} </dev/null\n"))
            .run()
    };
    let beside = task.beside.clone().map(|job| std::thread::spawn(|| job.perform()));
    let mut terminate = signal(SignalKind::terminate())?;
    let (mut deadline, mut begun) = (Instant::now() + patience, false);
    let mut state =
        if std::fs::exists(SHELL)? { IDLE.into() } else { format!("the node has no {SHELL}") };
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
            state = undone.map_or_else(|error| error.to_string(), |()| UNDONE.into());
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
        if state == UNDONE {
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
            fault: r#"echo fault ${#2} >>"$1""#.into(),
            undo: r#"echo undo >>"$1""#.into(),
            args: vec![log.display().to_string(), "a'$b\n".repeat(60_000)],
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
            for _ in 0..2 {
                assert!(get("/token/begin").await.ends_with("\r\n\r\nholding"));
            }
        };
        tokio::join!(hold(listener, "token", &task, Duration::from_secs(1)), calls).0.unwrap();
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "fault 300000\nundo\n");
    }

    #[test]
    fn a_node_with_no_shell_is_refused() {
        let is_unfit = |system| {
            let info = k8s_openapi::api::core::v1::NodeSystemInfo {
                os_image: system,
                ..Default::default()
            };
            unfit(&serde_json::from_value(json!({"status": {"nodeInfo": info}})).unwrap()).is_some()
        };
        let systems =
            ["Bottlerocket OS 1.40.0 (aws-k8s-1.33)", "Talos (v1.10.4)", "Ubuntu 24.04.2 LTS"];
        assert_eq!(systems.map(String::from).map(is_unfit), [true, true, false]);
    }

    #[tokio::test]
    async fn a_lost_answer_is_asked_for_again_and_a_dead_holder_is_released_once_its_node_is_new() {
        static ASKED: std::sync::Once = std::sync::Once::new();
        let cluster = crate::cluster::fake::serve(Default::default(), |request| {
            let info = |boot: &str| k8s_openapi::api::core::v1::NodeSystemInfo {
                boot_id: boot.into(),
                ..Default::default()
            };
            match request.split('?').next().unwrap().rsplit('/').next().unwrap() {
                "begin" if ASKED.is_completed() => (200, json!("an answer")),
                "begin" => {
                    ASKED.call_once(|| ());
                    (503, json!({}))
                }
                "gone" => (
                    404,
                    json!({"kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound"}),
                ),
                node @ ("same" | "new") => (200, json!({"status": {"nodeInfo": info(node)}})),
                _ => (
                    200,
                    json!({"metadata": {"annotations": {BOOT: "same"}}, "status": {"phase": "Failed"}}),
                ),
            }
        });
        assert!(Holder::new("same").insist(&cluster, "begin").await.unwrap().contains("an answer"));
        for (node, is_released) in [("same", false), ("new", true), ("gone", true)] {
            assert_eq!(Holder::new(node).release(&cluster).await.is_ok(), is_released, "{node}");
        }
    }

    /// The API server of a holder that runs, whose node is not listed. `proxy` answers what is asked of the holder.
    fn running(proxy: (u16, &'static str)) -> Cluster {
        crate::cluster::fake::serve(Default::default(), move |request| {
            let refusal = |code: u16, reason| {
                (
                    code,
                    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason}),
                )
            };
            match proxy {
                (200, answer) if request.contains("/proxy/") => (200, json!(answer)),
                (code, reason) if request.contains("/proxy/") => refusal(code, reason),
                _ if request.contains("/nodes/") => refusal(404, "NotFound"),
                _ => (
                    200,
                    json!({"metadata": {"annotations": {BOOT: "old"}}, "status": {"phase": "Running"}}),
                ),
            }
        })
    }

    #[tokio::test]
    async fn a_holder_that_answers_must_undo_its_fault_though_its_node_is_not_listed() {
        let error = Holder::new("n").release(&running((200, "no iptables"))).await.unwrap_err();
        assert!(error.to_string().contains("no iptables"), "{error}");
        Holder::new("n").release(&running((400, "BadRequest"))).await.unwrap();
    }

    #[tokio::test]
    async fn a_missing_right_is_not_blamed_on_a_firewall() {
        let cluster = running((403, "Forbidden"));
        let error = Holder::new("n").launch(&cluster, "image", &Task::default()).await.unwrap_err();
        assert!(is_forbidden(&error), "{error}");
    }
}
