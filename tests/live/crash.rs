//! `kill -9` at seeded moments of every kind of fault. After `heal`, all must be as it was.

use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{Run, STAGING, kubectl, stdout, up, with, zonefall};

const SEED: u64 = 5;
const OWN: &[&str] = &["--config", "zonefall.yaml"];
const FOREIGN: &[&str] = &["--config", STAGING];
const UPGRADE: &str = "the stack is upgraded with:\n      | api.replicas | 3 |";
const CALM: &str = r#"Feature: No crash
  Scenario: Nothing happens
    Given the stack is ready
    Then "api" has 2 ready pods
"#;

const FAULTS: [(&[&str], &str); 39] = [
    (FOREIGN, r#"zone "zone-c" is killed"#),
    (FOREIGN, r#"zone "zone-b" is partitioned"#),
    (FOREIGN, r#"the kubelet of zone "zone-a" stops"#),
    (FOREIGN, r#"zone "zone-a" is cordoned"#),
    (FOREIGN, r#"zone "zone-b" is drained"#),
    (FOREIGN, r#"a pod of "openbao" is stopped"#),
    (FOREIGN, r#""api" is restarted"#),
    (FOREIGN, UPGRADE),
    (OWN, r#"zone "zone-a" is killed"#),
    (OWN, r#"zone "zone-b" is stopped"#),
    (OWN, r#"zone "zone-c" is frozen"#),
    (OWN, r#"zone "zone-a" is partitioned"#),
    (OWN, r#"zone "zone-b" is removed"#),
    (OWN, r#"the kubelet of zone "zone-c" stops"#),
    (OWN, r#"2 nodes of "nats" are cordoned"#),
    (OWN, UPGRADE),
    (OWN, r#"a pod of "nats" is killed"#),
    (OWN, r#"2 pods of "api" are frozen"#),
    (OWN, r#"a pod of "cassandra" is partitioned"#),
    (OWN, r#"a pod of "api" is stopped"#),
    (OWN, r#"zone "zone-a" loses power"#),
    (OWN, r#"the disk of zone "zone-b" fills up"#),
    (OWN, r#"the disk of zone "zone-c" stalls"#),
    (OWN, r#"zone "zone-a" is slowed by 100ms"#),
    (OWN, r#"a pod of "nats" loses 20% of its packets"#),
    (OWN, r#"the link between zone "zone-a" and zone "zone-b" is cut"#),
    (OWN, r#"the link between a pod of "api" and a random zone is slowed by 100ms"#),
    (OWN, r#"the link between zone "zone-b" and zone "zone-c" loses 20% of its packets"#),
    (FOREIGN, r#"zone "zone-a" is slowed by 100ms"#),
    (FOREIGN, r#"a pod of "nats" loses 20% of its packets"#),
    (OWN, r#"the disk of zone "zone-a" is slow"#),
    (OWN, r#"a pod of "api" is left with 20% of its CPU"#),
    (OWN, r#"zone "zone-b" is left with 50% of its CPU"#),
    (OWN, r#"a pod of "nats" runs out of memory"#),
    (OWN, r#"every pod of "api" loses DNS"#),
    (OWN, r#"zone "zone-c" loses the Kubernetes API"#),
    (FOREIGN, r#"zone "zone-a" loses DNS"#),
    (FOREIGN, r#"a pod of "openbao" loses the Kubernetes API"#),
    (OWN, r#"a pod of "api" runs out of memory"#),
];

/// The application's rows and messages, and every keyspace and stream, as the API's pod sees them.
const DATA: &str = r#"
import sys
from cql import Consistency
from stores import *
cassandra, nats = open_cassandra(10), open_nats(5)
if sys.argv[1:]:
    for row in range(50):
        cassandra.query(f"INSERT INTO nvcf_api.health (pod) VALUES ('kept-{row}')", Consistency.ALL)
        nats.request("Create.NVCA.kept", {})
rows = cassandra.query("SELECT pod FROM nvcf_api.health", Consistency.ALL)
print(sorted(pod for [pod] in rows if pod.startswith(b"kept-")))
print(sorted(cassandra.texts("SELECT keyspace_name FROM system_schema.keyspaces")))
print(sorted(nats.request("$JS.API.STREAM.NAMES")["streams"]))
print(nats.stream(TASK_STREAM)["state"]["messages"])
print([peer["current"] and peer["active"] < 3e9 for peer in nats.stream(TASK_STREAM)["cluster"]["replicas"]])
"#;

const MOUNTS: &str = r#"
from clients import *
print(sorted(bao("openbao-server", "sys/mounts", token=load_keys()["root_token"])["data"]))
"#;

/// What a fault of a disk, a link or a limit could leave on a node, and whether the disk takes a write.
const DISK: &str = r#"
cd /var/local-path-provisioner
systemctl list-units --plain --no-legend --type service --state running 'zonefall*' 'ZONEFALL*'
grep -c -e zonefall -e ' /tmp/' /proc/mounts
ls -A | grep filler
find /sys/fs/cgroup/ -path '*kubepods*' \( -name cpu.max -o -name cpu.cfs_quota_us -o -name memory.max -o -name memory.limit_in_bytes \) -exec cat {} + | sort -u
ls -d /sys/block/loop*/loop | wc -l
(head -c 1M /dev/zero >.written && rm .written) >/dev/null 2>&1 &
sleep 1
ls -A | grep written || { kill -0 $! 2>/dev/null && echo stalled; }
"#;

/// What a command prints, or its complaint: a store may need a moment more after the heal.
fn says(command: &mut Command) -> String {
    let output = command.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn python(kubeconfig: &str, place: &str, program: &str, args: &[&str]) -> String {
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["--kubeconfig", kubeconfig, "exec"]).args(place.split(' '));
    says(kubectl.args(["--", "env", "PYTHONPATH=/program", "python3", "-c", program]).args(args))
}

fn data(kubeconfig: &str, args: &[&str]) -> String {
    python(kubeconfig, "--namespace nvcf deployment/invocation-service", DATA, args)
}

fn state(kubeconfig: &str) -> Vec<String> {
    let columns = |kinds, columns| {
        kubectl(kubeconfig, &format!("get {kinds} -A --no-headers -o 'custom-columns={columns}'"))
    };
    let node = r#":.metadata.name,:.metadata.labels,:.spec.unschedulable,:.spec.taints[*].key,:.status.conditions[?(@.type=="Ready")].status"#;
    let mut state = vec![
        columns("nodes", node),
        columns(
            "deployments,statefulsets",
            ":.metadata.name,:.spec.replicas,:.status.readyReplicas",
        ),
        kubectl(kubeconfig, "get pods,secrets,leases --namespace zonefall --output name"),
        kubectl(kubeconfig, "get pods --namespace zonefall-privileged --output name"),
        data(kubeconfig, &[]),
        python(kubeconfig, "--namespace vault-system openbao-server-0 -c unsealer", MOUNTS, &[]),
    ];
    for node in ["zonefall-worker", "zonefall-worker2", "zonefall-worker3"] {
        // kube-proxy's other tables change with every pod's address.
        let rules = "iptables -t mangle -S; ip6tables -t mangle -S; iptables-save | grep ZONEFALL";
        state.push(says(Command::new("docker").args(["exec", node, "sh", "-c", rules])));
        state.push(says(Command::new("docker").args(["exec", node, "sh", "-c", DISK])));
    }
    state
}

#[test]
#[ignore = "needs a cluster"]
fn heal_restores_somebody_elses_cluster() {
    crash_during(0..8);
}

#[test]
#[ignore = "needs a cluster"]
fn heal_restores_our_own_nodes_and_releases() {
    crash_during(8..16);
}

#[test]
#[ignore = "needs a cluster"]
fn heal_restores_our_own_pods() {
    crash_during(16..20);
}

#[test]
#[ignore = "needs a cluster"]
fn heal_restores_disks_and_links() {
    crash_during(20..30);
}

#[test]
#[ignore = "needs a cluster"]
fn heal_restores_cpu_memory_and_dependencies() {
    crash_during(30..FAULTS.len());
}

#[test]
#[ignore = "needs a cluster"]
fn heal_restarts_a_running_node_only_if_it_is_unplugged() {
    up();
    let dir = tempfile::tempdir().unwrap();
    let feature = dir.path().join("crash.feature");
    let text = r#"Feature: A crash
  Scenario: It is cut short
    Given "api" takes requests
    When zone "zone-c" is killed
    Then "api" recovers within 2m
"#;
    std::fs::write(&feature, text).unwrap();
    let docker = |args: &str| says(Command::new("docker").args(args.split(' ')));
    let boot = || docker("inspect --format {{.State.StartedAt}} zonefall-worker3");
    for is_unplugged in [false, true] {
        let mut run = Run::start(&[&[feature.to_str().unwrap()], OWN].concat());
        run.until("fault_confirmed");
        run.child.kill().unwrap();
        run.child.wait().unwrap();
        // As far as a heal gets that is cut short before it can strike out its entry.
        assert_eq!(docker("start zonefall-worker3"), "zonefall-worker3\n");
        let started = Instant::now();
        while docker("exec zonefall-worker3 systemctl is-active kubelet") != "active\n" {
            assert!(started.elapsed() < Duration::from_secs(60), "the node does not boot");
            std::thread::sleep(Duration::from_millis(200));
        }
        if is_unplugged {
            assert_eq!(docker("exec zonefall-worker3 ip link set eth0 down"), "");
        }
        let before = boot();
        let healed = stdout(zonefall().arg("heal").args(OWN));
        assert!(healed.contains("start the node zonefall-worker3"), "{healed}");
        assert_eq!(boot() != before, is_unplugged);
    }
}

/// Each fault keeps its moment, whichever part it is run in.
fn crash_during(part: Range<usize>) {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    // The first run on a cluster of ours places CoreDNS for good, which is no fault to undo.
    let calm = dir.path().join("calm.feature");
    std::fs::write(&calm, CALM).unwrap();
    Run::start(&[&[calm.to_str().unwrap()], OWN].concat()).expect(0);
    assert!(data(&kubeconfig, &["fill"]).contains("kept-49"));
    let before = state(&kubeconfig);
    assert!(before[5].contains("services/all/kv"), "{}", before[5]);
    let mut chance = fastrand::Rng::with_seed(SEED);
    let events = [r#"step_started","step":3}"#, "fault_started", "fault_confirmed", "heal_started"];
    let moments = FAULTS.map(|_| (events[chance.usize(..events.len())], chance.u64(..1500)));
    for index in part {
        let ((config, fault), (moment, delay)) = (FAULTS[index], moments[index]);
        let feature = dir.path().join("crash.feature");
        // A second fault might reach a second zone, which the guards allow on our own cluster only.
        let second = if config == OWN { "And a random node is cordoned" } else { "" };
        let text = format!(
            r#"Feature: A crash
  Scenario: It is cut short
    Given "cassandra" takes writes
    And "nats" takes writes
    And "openbao" takes writes
    When {fault}
    {second}
    And everything is healed
    Then "nats" recovers within 1m
"#
        );
        std::fs::write(&feature, text).unwrap();
        eprintln!("{fault}: {delay} ms after {moment}");
        let args = [&[feature.to_str().unwrap(), "--yes", "--deploy"], config].concat();
        let mut run = Run::start_with(with(&kubeconfig), &args);
        run.until(moment);
        std::thread::sleep(Duration::from_millis(delay));
        run.child.kill().unwrap();
        run.child.wait().unwrap();

        let healed = stdout(with(&kubeconfig).arg("heal").args(config));
        assert!(healed.contains("remove the agents"), "{healed}");
        // Pods restart, and Cassandra's members each take some seconds to see the others again.
        let (started, mut after) = (Instant::now(), state(&kubeconfig));
        while after != before && started.elapsed() < Duration::from_secs(180) {
            std::thread::sleep(Duration::from_secs(1));
            after = state(&kubeconfig);
        }
        assert_eq!(after, before, "{fault}");
        assert_eq!(stdout(zonefall().arg("heal")), "nothing to heal\n");
    }
}
