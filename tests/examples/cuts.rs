//! Partitions and faults of links are proven by TCP between pods, on either kind of cluster.

use std::process::Command;

use crate::support::{Report, Run, feature_of, kubectl, stdout, with, zonefall};

const CONFIG: &str = "tests/examples/cuts/zonefall.yaml";
const TRAFFIC: &str = r#""web" takes requests"#;
const READY: &str = r#""web" has 3 ready pods"#;
const PARTITION: &str = r#"zone "zone-a" is partitioned"#;
const CUT: &str = r#"the link between zone "zone-a" and zone "zone-b" is cut"#;
/// Takes the place of the node's own program, and adds a rule ahead of those that it loads.
const SHIM: &str = r#"
cat >"/usr/local/sbin/$1-restore" <<END
#!/bin/sh
/usr/sbin/$1-restore "\$@" || exit
for hook in FORWARD POSTROUTING; do $1 -t mangle -I \$hook -m comment --comment shim $2; done
END
chmod +x "/usr/local/sbin/$1-restore"
"#;
const UNSHIM: &str = r#"
for tables in iptables ip6tables; do
  rm -f "/usr/local/sbin/$tables-restore"
  $tables -t mangle -S | sed -n '/shim/s/^-A/-D/p' | while read -r rule; do $tables -t mangle $rule; done
done
"#;
/// Gives the new pods of node number `$1` addresses of both families that no `podCIDR` holds.
const RENUMBER: &str = r#"
cat >/etc/cni/net.d/00-stray.conflist <<END
{"cniVersion": "0.3.1", "name": "stray", "plugins": [{"type": "ptp", "ipam": {
  "type": "host-local", "dataDir": "/run/cni", "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}],
  "ranges": [[{"subnet": "10.99.$1.0/24"}], [{"subnet": "fd99:$1::/64"}]]}}]}
END
echo 0 >/proc/sys/net/ipv6/conf/all/disable_ipv6
ip address replace "fd98::1$1/64" dev eth0 nodad
for other in 0 1 2 3; do
  [ "$other" != "$1" ] || continue
  ip route replace "fd99:$other::/64" via "fd98::1$other"
  ip -4 route replace "10.99.$other.0/24" via inet6 "fd98::1$other"
done
"#;

/// The stack in `cuts/`. The nodes are as they were again once this is dropped.
struct Stack {
    kubeconfig: String,
    context: String,
    /// The control plane comes first, and then the node of each zone.
    nodes: [String; 4],
}

impl Stack {
    fn deploy() -> Self {
        let exported = stdout(zonefall().args(["up", "--config", CONFIG]));
        let kubeconfig = shlex::split(&exported).unwrap()[1].replace("KUBECONFIG=", "");
        let context = kubectl(&kubeconfig, "config current-context").trim().to_owned();
        let name = context.strip_prefix("kind-").unwrap();
        let nodes =
            ["control-plane", "worker", "worker2", "worker3"].map(|role| format!("{name}-{role}"));
        Self { kubeconfig, context, nodes }
    }

    fn on(&self, node: usize, script: &str, args: &[&str]) -> String {
        let exec = ["exec", &self.nodes[node], "sh", "-euc", script, "sh"];
        stdout(Command::new("docker").args(exec).args(args))
    }

    fn play(&self, is_foreign: bool, steps: &[&str], code: i32) -> Report {
        let feature = tempfile::Builder::new().suffix(".feature").tempfile().unwrap();
        std::fs::write(&feature, feature_of(steps)).unwrap();
        let mut args = vec![feature.path().to_str().unwrap(), "--config", CONFIG];
        if is_foreign {
            args.extend(["--context", &self.context, "--yes"]);
        }
        let report = Run::start_with(with(&self.kubeconfig), &args).expect(code);
        for node in 1..4 {
            let rules = self.on(node, "iptables-save; ip6tables-save", &[]);
            assert!(!rules.contains("ZONEFALL"), "{rules}");
        }
        report
    }

    /// Does each fault and heals it. Each must have been proven through a Service too.
    fn expect_landings(&self, is_foreign: bool, faults: &[&str]) -> Report {
        let mut steps = vec![TRAFFIC];
        steps.extend(faults.iter().flat_map(|fault| [*fault, "everything is healed"]));
        steps.push(READY);
        let report = self.play(is_foreign, &steps, 0);
        let seen = report.scenario()["faults"].as_array().unwrap();
        assert_eq!(seen.len(), faults.len());
        for detail in seen.iter().map(|fault| fault["detail"].as_str().unwrap()) {
            assert!(detail.contains("through a Service: ") && !detail.contains(": 0"), "{detail}");
        }
        report
    }

    /// Does a fault of zone-a, whose node puts this rule ahead of the fault's.
    fn expect_no_landing(&self, is_foreign: bool, fault: &str, rule: [&str; 2], words: &str) {
        self.on(1, SHIM, &rule);
        let report = self.play(is_foreign, &[TRAFFIC, fault, READY], 3);
        self.on(1, UNSHIM, &[]);
        let (step, detail) = report.first("inconclusive");
        assert!(step == fault && detail.contains("did not land"), "{detail}");
        assert!(detail.contains(words), "{detail}");
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let script = format!("{UNSHIM} rm -f /etc/cni/net.d/00-stray.conflist");
        for node in &self.nodes {
            let _ = Command::new("docker").args(["exec", node, "sh", "-c", &script]).status();
        }
        let delete = ["--kubeconfig", &self.kubeconfig, "delete", "namespace", "cuts"];
        let _ = Command::new("kubectl").args(delete).status();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn every_fault_of_the_network_is_proven_on_either_kind_of_cluster() {
    let stack = Stack::deploy();
    let links = [
        CUT,
        r#"the link between a pod of "web" and a pod of "web" is cut"#,
        r#"zone "zone-b" is slowed by 50ms"#,
        r#"the link between a pod of "web" and a random zone is slowed by 2ms"#,
        r#"a pod of "web" loses 30% of its packets"#,
        r#"the link between zone "zone-c" and zone "zone-a" loses 70% of its packets"#,
    ];
    let partitions = [
        r#"a pod of "web" is partitioned"#,
        r#"every pod of "web" is partitioned"#,
        r#"a node of "web" is partitioned"#,
        PARTITION,
    ];
    stack.expect_landings(false, &[&links[..], &partitions].concat());
    stack.expect_landings(true, &links);
}

#[test]
#[ignore = "needs a cluster"]
fn rules_that_do_not_do_to_pods_what_was_asked_have_not_landed() {
    let stack = Stack::deploy();
    let pods = ["iptables", "-s 10.244.0.0/16 -d 10.244.0.0/16 -j ACCEPT"];
    for is_foreign in [false, true] {
        stack.expect_no_landing(is_foreign, PARTITION, pods, "connections are still answered");
    }
    let services = ["iptables", "-m conntrack --ctstate DNAT -j ACCEPT"];
    stack.expect_no_landing(false, CUT, services, "to the Service cuts/web");
    let everything = ["iptables", "-s 10.244.0.0/16 -j DROP"];
    stack.expect_no_landing(false, PARTITION, everything, "should still work");
}

#[test]
#[ignore = "needs a cluster"]
fn pods_of_two_families_outside_their_nodes_range_are_cut_off_together() {
    let stack = Stack::deploy();
    for node in 0..4 {
        stack.on(node, RENUMBER, &[&node.to_string()]);
    }
    kubectl(&stack.kubeconfig, "delete pods --all --namespace cuts");
    kubectl(&stack.kubeconfig, "rollout status deployment/web --namespace cuts");
    let addresses = kubectl(&stack.kubeconfig, "get pods -n cuts -o jsonpath={..podIPs}");
    assert!(addresses.contains("10.99.1.") && addresses.contains("fd99:1::"), "{addresses}");

    let slow = r#"zone "zone-a" is slowed by 50ms"#;
    stack.expect_landings(false, &[PARTITION, r#"a pod of "web" is partitioned"#, CUT, slow]);
    stack.expect_no_landing(false, PARTITION, ["ip6tables", "-j ACCEPT"], "at [fd99:");
    // This partition lasts until the node is unready, and its agent reaches its own zone's pod meanwhile.
    let report = stack.expect_landings(true, &[PARTITION]);
    let clients = report.scenario()["targets"]["web"]["clients"].as_array().unwrap();
    let inside = clients.iter().find(|client| client["inside_fault"] == true).unwrap();
    let [failed, down] = ["failed", "down_ms"].map(|figure| inside[figure].as_u64().unwrap());
    assert!(failed > 100 && down < 25_000, "{inside}");
}

#[test]
#[ignore = "needs a cluster"]
fn no_check_waits_long_for_an_exec_probe_that_misses_the_fault() {
    let stack = Stack::deploy();
    for (fault, seconds) in [("frozen", 0..13), ("partitioned", 13..60)] {
        let fault = format!(r#"a pod of "web" is {fault}"#);
        let report = stack.play(false, &[&fault, r#""web" has 2 ready pods"#], 0);
        let waited = report.scenario()["steps"][1]["duration_ms"].as_u64().unwrap() / 1000;
        assert!(seconds.contains(&waited), "{fault}: {waited}");
    }
}
