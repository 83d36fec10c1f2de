//! Holds the audit's predictions against a real kube-scheduler, over seeded placements.
//!
//! The nodes are Node objects with no kubelet, tainted so that nothing else lands on them, and the
//! test makes the pods that a controller would. So the scheduler is real, and no container runs.
//!
//! `ZONEFALL_TEST_KUBECONFIG` names a kubeconfig with the context `kind-zonefall`.
//! `ZONEFALL_TEST_PLACEMENTS` says how many to try, and `ZONEFALL_TEST_SEED` which is first.

mod api;
mod case;

use std::collections::BTreeMap;
use std::env;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zonefall::audit::{self, Cluster, Departure, Options, Rule};

use api::{Api, Call, create, delete, name, patch_node};
use case::{Case, MARK, ZONE};

/// A batch must end before its nodes' silence is noticed, and fit kind's 256 pod ranges.
const BATCH: usize = 25;
const KINDS: [&str; 4] = ["Pod", "Node", "PersistentVolumeClaim", "PersistentVolume"];

#[derive(Default)]
struct Score {
    /// By question and by the scheduler's answer, how often it was asked.
    asked: BTreeMap<(String, bool), usize>,
    disagreements: Vec<String>,
}

impl Score {
    fn compare(
        &mut self,
        case: &Case,
        question: String,
        predicted: bool,
        refused: &BTreeMap<String, String>,
        pods: &[Value],
    ) {
        let reason = refused.iter().find(|(pod, _)| pod.starts_with(&format!("{}-", case.name)));
        if predicted != reason.is_some() {
            println!("{}\n{}", case.controller(), json!(case.nodes));
            for pod in pods.iter().filter(|pod| pod["metadata"]["labels"]["team"] == case.name) {
                println!("{} is on {}", name(pod), pod["spec"]["nodeName"]);
            }
            let name = &case.name;
            self.disagreements
                .push(format!("{name}, {question}: predicted {predicted}; refused: {reason:?}"));
        }
        *self.asked.entry((question, reason.is_some())).or_default() += 1;
    }
}

#[tokio::test]
#[ignore = "needs a kind cluster"]
async fn predictions_agree_with_the_real_scheduler() -> Result<()> {
    let number = |name, default| env::var(name).map_or(Ok(default), |text| text.parse::<u64>());
    let (first, count) =
        (number("ZONEFALL_TEST_SEED", 0)?, number("ZONEFALL_TEST_PLACEMENTS", 10)?);
    let api = Api::connect(&env::var("ZONEFALL_TEST_KUBECONFIG")?).await?;
    let cases: Vec<_> = (first..first + count).map(Case::new).collect();
    let mut score = Score::default();

    let outcome = async {
        clear(&api).await?;
        api.clear("Namespace").await?;
        for kind in ["Namespace", "ServiceAccount"] {
            let metadata = json!({"name": MARK, "labels": {MARK: ""}});
            api.all([create(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}))])
                .await?;
        }
        for batch in cases.chunks(BATCH) {
            compare(&api, batch, &mut score).await?;
            clear(&api).await?;
        }
        anyhow::Ok(())
    }
    .await;
    clear(&api).await?;
    api.clear("Namespace").await?;

    for ((question, answer), times) in &score.asked {
        println!("{question}: {answer} {times} times");
    }
    score.disagreements.iter().for_each(|line| println!("{line}"));
    outcome?;
    assert_eq!(score.disagreements.len(), 0, "disagreements");
    Ok(())
}

async fn clear(api: &Api) -> Result<()> {
    for kind in KINDS {
        api.clear(kind).await?;
    }
    Ok(())
}

async fn compare(api: &Api, cases: &[Case], score: &mut Score) -> Result<()> {
    let pending = populate(api, cases).await?;
    let cluster = read(api, cases).await?;
    let departures = [Departure::Drained, Departure::Killed, Departure::Removed];
    let reports = departures.map(|departure| {
        audit::run(
            &cluster,
            &Options { zone_label: ZONE.into(), departure, ..Options::default() },
            None,
        )
    });

    let pods = api.list("Pod").await?;
    let rolling: Vec<_> = cases.iter().filter(|case| !case.stateful).collect();
    let surge = |case: &&Case| case.pod(&format!("{}-surge", case.name), "next", None);
    let surges: Vec<_> = rolling.iter().map(surge).collect();
    let refused = api.schedule(surges.clone()).await?;
    let placed = surges.iter().map(name).filter(|pod| !refused.contains_key(*pod));
    api.all(placed.map(|pod| delete("Pod", pod, 0))).await?;
    // With a replica pending for want of room, the audit plans for the day that it has a node.
    let whole =
        |case: &&Case| !pending.keys().any(|pod| pod.starts_with(&format!("{}-", case.name)));
    for case in rolling.into_iter().filter(whole) {
        let mut findings = reports[0].findings.iter();
        let blocked =
            findings.any(|one| one.rule == Rule::RolloutBlocked && one.object == case.id());
        score.compare(case, "rollout blocked".into(), blocked, &refused, &pods);
    }

    let losses: Vec<_> = cases.iter().map(|case| Loss::of(case, &pods)).collect();
    // The status goes first: the node controller takes `unreachable` off a node that is Ready.
    let calls = losses.iter().flat_map(|loss| loss.calls.clone());
    let (statuses, rest): (Vec<_>, Vec<_>) = calls.partition(|call| call.1.ends_with("/status"));
    api.all(statuses).await?;
    api.all(rest).await?;
    let refused =
        api.schedule(losses.iter().flat_map(|loss| loss.replacements.clone()).collect()).await?;
    let silent = |node: &&Value| node["status"]["conditions"][0]["reason"] == "NodeStatusUnknown";
    ensure!(api.list("Node").await?.iter().find(silent).is_none(), "the batch outlasted its nodes");
    let pods = api.list("Pod").await?;
    for (case, loss) in cases.iter().zip(losses) {
        let report = &reports[departures.iter().position(|one| *one == case.departure).unwrap()];
        let predicted = report.losses.iter().find(|one| one.name == loss.name).unwrap();
        let question = format!("stuck once {:?}", case.departure);
        score.compare(case, question, predicted.stuck.contains(&case.id()), &refused, &pods);
    }
    Ok(())
}

/// Makes the cases' nodes and pods. Returns the replicas that the scheduler would not place.
async fn populate(api: &Api, cases: &[Case]) -> Result<BTreeMap<String, String>> {
    let nodes = || cases.iter().flat_map(|case| &case.nodes);
    // The node controller remembers a name from an earlier run, and wants to see a newer heartbeat.
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let alive = nodes().cloned().map(|mut node| {
        node["status"]["conditions"][0]["lastHeartbeatTime"] = json!(now);
        create(&node)
    });
    api.all(alive).await?;
    // Admission taints a new node as not ready, and the node controller is slow to undo that.
    api.all(nodes().map(|node| patch_node(name(node), json!({"spec": node["spec"]})))).await?;
    let others = |kind| {
        let all = cases.iter().flat_map(|case| &case.others);
        all.filter(move |object| object["kind"] == kind).map(create)
    };
    api.all(others("PersistentVolume")).await?;
    // The volume controller marks a bound claim Lost if it has not yet heard of its volume.
    api.until("PersistentVolume", |volume| volume["status"]["phase"] == "Available").await?;
    api.all(others("PersistentVolumeClaim").chain(others("Pod"))).await?;
    api.until("PersistentVolumeClaim", |claim| claim["status"]["phase"] == "Bound").await?;
    let replicas = cases.iter().flat_map(|case| {
        let starts = case.start.iter().enumerate();
        starts.map(|(at, node)| case.pod(&format!("{}-{at}", case.name), "now", node.as_deref()))
    });
    let (fixed, free): (Vec<_>, _) = replicas.partition(|pod| pod["spec"]["nodeName"].is_string());
    api.all(fixed.iter().map(create)).await?;
    api.schedule(free).await
}

/// The cluster as the API server lists it, with the cases' controllers.
async fn read(api: &Api, cases: &[Case]) -> Result<Cluster> {
    let mut text = cases.iter().map(Case::controller).collect::<Value>().to_string();
    for kind in KINDS {
        text += &api.text(kind).await?;
    }
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    Ok(zonefall::audit::snapshot::load(&[file.path().into()], None)?)
}

/// The loss of the node or zone of a case's first replica.
struct Loss {
    name: String,
    calls: Vec<Call>,
    replacements: Vec<Value>,
}

impl Loss {
    fn of(case: &Case, pods: &[Value]) -> Self {
        let first =
            case.nodes.iter().find(|node| Some(name(node)) == case.start[0].as_deref()).unwrap();
        let domain = |node: &Value| match case.whole_zone {
            true => node["metadata"]["labels"][ZONE].as_str().unwrap().to_owned(),
            false => name(node).to_owned(),
        };
        let nodes: Vec<_> =
            case.nodes.iter().filter(|node| domain(node) == domain(first)).collect();
        let mut calls: Vec<_> =
            nodes.iter().flat_map(|node| depart(node, case.departure)).collect();
        let is_lost = |pod: &Value| nodes.iter().any(|node| pod["spec"]["nodeName"] == name(node));
        // With no kubelet to end it, a pod with a grace period stays Terminating.
        let killed = case.departure == Departure::Killed;
        let lost = pods.iter().filter(|pod| is_lost(pod));
        calls.extend(lost.map(|pod| delete("Pod", name(pod), if killed { 600 } else { 0 })));
        let replicas = (0..case.start.len()).map(|at| format!("{}-{at}", case.name));
        let missing = replicas
            .filter(|replica| !pods.iter().any(|pod| name(pod) == replica && !is_lost(pod)));
        let again = |replica| {
            case.pod(&if killed { format!("{replica}-again") } else { replica }, "now", None)
        };
        Self { name: domain(first), calls, replacements: missing.map(again).collect() }
    }
}

fn depart(node: &Value, departure: Departure) -> Vec<Call> {
    let tainted = |state: &str, unschedulable: bool| {
        let mut taints = node["spec"]["taints"].as_array().unwrap().clone();
        taints.push(json!({"key": format!("node.kubernetes.io/{state}"), "effect": "NoSchedule"}));
        patch_node(name(node), json!({"spec": {"unschedulable": unschedulable, "taints": taints}}))
    };
    match departure {
        Departure::Drained => vec![tainted("unschedulable", true)],
        Departure::Removed => vec![delete("Node", name(node), 0)],
        Departure::Killed => {
            let status =
                json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
            vec![patch_node(name(node), status), tainted("unreachable", false)]
        }
    }
}
