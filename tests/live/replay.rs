//! From a snapshot to a failing scenario, and from a fix to a passing one.

use std::process::Command;

use crate::support::{Report, Run, stdout, zonefall};

const FIX: &str = "      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        minDomains: 2
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: api}}
        matchLabelKeys: [pod-template-hash]
      affinity:
";

/// A replay's folder, whose cluster goes when this does.
struct Replay(tempfile::TempDir);

impl Replay {
    fn of(fixture: &str) -> Self {
        // One machine carries one cluster.
        stdout(zonefall().arg("down"));
        let dir = tempfile::tempdir().unwrap();
        let (fixture, snapshot) = (format!("tests/fixtures/{fixture}"), dir.path().join("in.json"));
        stdout(zonefall().args(["snapshot", "-f", &fixture, "--out"]).arg(&snapshot));
        stdout(zonefall().arg("reproduce").arg(&snapshot).arg("--out").arg(dir.path()));
        Self(dir)
    }

    fn zonefall(&self) -> Command {
        let mut command = zonefall();
        command.current_dir(&self.0);
        command
    }

    #[track_caller]
    fn expect(&self, code: i32) -> Report {
        Run::start_with(self.zonefall(), &[]).expect(code)
    }

    /// Changes its workloads, as someone who tries a fix would.
    fn edit(&self, old: &str, new: &str) {
        let file = self.0.path().join("workloads.yaml");
        let workloads = std::fs::read_to_string(&file).unwrap();
        assert!(workloads.contains(old), "{workloads}");
        std::fs::write(file, workloads.replace(old, new)).unwrap();
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        let _ = self.zonefall().arg("down").status();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_co_located_pair_fails_its_replay_until_a_hard_spread_is_added() {
    let replay = Replay::of("co-located.yaml");
    let broken = replay.expect(1);
    assert_eq!(broken.first("fail").0, r#""api" keeps serving"#);
    assert!(broken.figure("api", "down_ms") > 50_000);

    replay.edit("      affinity:\n", FIX);
    assert_eq!(replay.expect(0).figure("api", "down_ms"), 0);
}

#[test]
#[ignore = "needs a cluster"]
fn a_majority_in_one_zone_fails_its_replay() {
    let broken = Replay::of("lopsided.yaml").expect(1);
    let (step, detail) = broken.first("fail");
    assert_eq!(step, r#""nats" has 2 ready pods"#);
    assert!(detail.contains("1 ready pod"), "{detail}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_with_nowhere_to_go_fails_its_replay_whether_or_not_its_budget_lets_it_go() {
    let replay = Replay::of("no-spare.yaml");
    assert_eq!(replay.expect(1).first("fail").0, "the drain finishes");
    replay.edit("minAvailable: 2", "minAvailable: 1");
    assert_eq!(replay.expect(1).first("fail").0, r#""api" has 2 ready pods"#);
}
