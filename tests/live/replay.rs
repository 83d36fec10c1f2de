//! From a snapshot to a failing scenario, and from a fix to a passing one.

use std::path::Path;
use std::process::Command;

use crate::support::{Run, stdout, zonefall};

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
struct Replay<'a>(&'a Path);

impl Replay<'_> {
    fn zonefall(&self) -> Command {
        let mut command = zonefall();
        command.current_dir(self.0);
        command
    }
}

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        let _ = self.zonefall().arg("down").status();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_co_located_pair_fails_its_replay_until_a_hard_spread_is_added() {
    // One machine carries one cluster.
    stdout(zonefall().arg("down"));
    let dir = tempfile::tempdir().unwrap();
    let (snapshot, folder) = (dir.path().join("snapshot.json"), dir.path().join("replay"));
    stdout(
        zonefall()
            .args(["snapshot", "-f", "tests/fixtures/co-located.yaml", "--out"])
            .arg(&snapshot),
    );
    stdout(zonefall().arg("reproduce").arg(&snapshot).arg("--out").arg(&folder));
    let replay = Replay(&folder);

    let broken = Run::start_with(replay.zonefall(), &[]).expect(1);
    assert_eq!(broken.first("fail").0, r#""api" keeps serving"#);
    assert!(broken.figure("api", "down_ms") > 50_000);

    let workloads = std::fs::read_to_string(folder.join("workloads.yaml")).unwrap();
    std::fs::write(folder.join("workloads.yaml"), workloads.replace("      affinity:\n", FIX))
        .unwrap();
    let fixed = Run::start_with(replay.zonefall(), &[]).expect(0);
    assert_eq!(fixed.figure("api", "down_ms"), 0);
}
