//! Node sizes and the faults of CPU, memory and dependencies, as the gateway's own pods see them.

use std::process::Command;

use crate::example::Example;
use crate::support::{CONTEXT, Run, stdout};

const TRAFFIC: &str = r#""web" takes requests"#;
const SIZED: [&str; 3] =
    ["zonefall.yaml", "cluster:\n", "cluster:\n  node: {cpu: 600m, memory: 512Mi}\n"];

/// Prints whether DNS and the API answer, and the thousandths of a core that it gets.
const LOOK: &str = r#"
import os, socket, time
def answers(call):
    try: return bool(call())
    except OSError: return False
os.environ["RES_OPTIONS"] = "timeout:1 attempts:1"
dns = answers(lambda: socket.gethostbyname("web.gateway.svc.cluster.local."))
api = answers(lambda: socket.create_connection((os.environ["KUBERNETES_SERVICE_HOST"], 443), 1))
began, used = time.monotonic(), time.process_time()
while time.monotonic() < began + 2: pass
print(dns, api, int(500 * (time.process_time() - used)))
"#;

fn look(example: &Example) -> (String, u32) {
    let pod = example.kubectl("get pods -n gateway -o jsonpath={.items[0].metadata.name}");
    let said = example.kubectl(&format!(
        "exec -n gateway {pod} -- python3 -c {}",
        shlex::try_quote(LOOK).unwrap()
    ));
    let (answers, cpu) = said.trim().rsplit_once(' ').unwrap();
    (answers.into(), cpu.parse().unwrap())
}

/// Looks from a pod while the fault stands, and then kills the run and heals.
fn crash_under(example: &Example, fault: &str, args: &[&str]) -> (String, u32) {
    example.write(
        "own.feature",
        &crate::support::feature_of(&[TRAFFIC, fault, "5m pass", r#""web" keeps serving"#]),
    );
    let mut run: Run = example.run(&[&["own.feature"], args].concat());
    run.until("fault_confirmed");
    let seen = look(example);
    run.child.kill().unwrap();
    run.child.wait().unwrap();
    stdout(example.zonefall().arg("heal").args(args.iter().filter(|arg| **arg != "--yes")));
    seen
}

#[test]
#[ignore = "needs a cluster"]
fn the_gateways_pods_lose_just_what_the_sentence_says_until_a_heal() {
    let example = Example::deploy(
        "gateway",
        &[["zonefall.yaml", "targets:", "guards: {max_zones: 3}\ntargets:"]],
    );
    for (fault, args, answers, is_throttled) in [
        ("is left with 10% of its CPU", &[][..], "True True", true),
        ("loses DNS", &[], "False True", false),
        ("loses the Kubernetes API", &[], "True False", false),
        ("loses DNS", &["--context", CONTEXT, "--yes"], "False True", false),
        ("loses the Kubernetes API", &["--context", CONTEXT, "--yes"], "True False", false),
    ] {
        let (seen, cpu) = crash_under(&example, &format!(r#"every pod of "web" {fault}"#), args);
        assert_eq!((&*seen, cpu <= 55), (answers, is_throttled), "{fault}: {cpu}m");
        let (seen, cpu) = look(&example);
        assert!(seen == "True True" && cpu > 55, "after {fault}: {seen}, {cpu}m");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_gateway_survives_one_pod_out_of_memory_and_not_all() {
    let example = Example::deploy("gateway", &[]);
    let names = || example.kubectl("get pods -n gateway -o name");
    let (before, check) = (names(), r#""web" keeps serving"#);
    example.play(&[TRAFFIC, r#"a pod of "web" runs out of memory"#, check]).expect(0);
    let report =
        example.play(&[TRAFFIC, r#"every pod of "web" runs out of memory"#, check]).expect(1);
    assert_eq!((report.first("fail").0, names()), (check, before));
    let reasons =
        example.kubectl("get pods -n gateway -o jsonpath={..lastState.terminated.exitCode}");
    assert_eq!(reasons.trim(), "137 137 137");
}

#[test]
#[ignore = "needs a cluster"]
fn sized_nodes_of_the_gateway_have_no_room_for_a_drained_pod_and_can_run_out_of_memory() {
    let loose = ["chart/templates/gateway.yaml", "DoNotSchedule", "ScheduleAnyway"];
    let example =
        Example::deploy("gateway", &[SIZED, loose, ["chart/values.yaml", "100m", "300m"]]);
    let offered = example.kubectl("get node zonefall-worker -o 'jsonpath={.status.allocatable.cpu} {.status.allocatable.memory}'");
    assert_eq!(offered.trim(), "600m 512Mi");
    let quota =
        "cat $(find /sys/fs/cgroup/ -regex '.*kubepods\\(.slice\\)?/cpu.\\(max\\|cfs_quota_us\\)')";
    let quota = stdout(Command::new("docker").args(["exec", "zonefall-worker", "sh", "-c", quota]));
    assert!(quota.starts_with("60000"), "{quota}");

    let ready = r#""web" has 3 ready pods within 20s"#;
    let report = example.play(&[TRAFFIC, r#"zone "zone-a" is drained"#, ready]).expect(1);
    assert_eq!(report.first("fail").0, ready);
    let fault = r#"zone "zone-b" runs out of memory"#;
    example
        .play(&[TRAFFIC, fault, r#""web" keeps serving"#, r#""web" has 2 ready pods"#])
        .expect(0);
    crash_under(&example, fault, &[]);
    example.play(&[r#""web" has 3 ready pods"#]).expect(0);
}
