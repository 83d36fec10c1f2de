//! Plays the same scenarios on a real cluster and in a sound world, and compares what happened.

use std::path::Path;
use std::process::Command;

use zonefall::model::history::Millis;
use zonefall::model::judge::{RunResult, ScenarioResult};

use crate::setup::Setup;
use crate::stated;

/// Kubernetes notices a silent node 40 to 55 s after its last heartbeat, so times differ by as much.
const TOLERANCE: Millis = 15_000;

/// How long Kubernetes took to react, and for how long the clients of `api` saw failures.
fn times(result: &ScenarioResult) -> [Millis; 2] {
    let (fault, api) = (&result.faults[0], result.targets.get("api"));
    let failing = api.map_or(0, |api| api.totals.down_ms + api.totals.degraded_ms);
    [fault.reacted_ms.unwrap() - fault.started_ms, failing]
}

#[test]
#[ignore = "needs a cluster"]
fn the_world_agrees_with_five_real_runs_on_etcd() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let out = root.join("reports/tests/simulation");
    let mut zonefall = Command::new(env!("CARGO_BIN_EXE_zonefall"));
    zonefall.current_dir(root.join("tests/simulation/real"));
    let status = zonefall.args(["run", "five.feature", "--out"]).arg(&out).status().unwrap();
    assert_eq!(status.code(), Some(1));
    let result = std::fs::read(out.join("result.json")).unwrap();
    let RunResult { scenarios, .. } = serde_json::from_slice(&result).unwrap();
    assert_eq!(scenarios.len(), 5);
    let verdicts = |of: &ScenarioResult| Vec::from_iter(of.steps.iter().map(|step| step.verdict));
    let differing = scenarios.iter().filter(|real| {
        let steps = Vec::from_iter(real.steps.iter().map(|step| &*step.text));
        let world = stated::play(&Setup::plain(&[]), &steps).0;
        println!("{}: {:?} real, {:?} simulated", real.name, times(real), times(&world));
        let is_far = times(real).iter().zip(times(&world)).any(|(a, b)| (a - b).abs() > TOLERANCE);
        is_far || (real.verdict, verdicts(real)) != (world.verdict, verdicts(&world))
    });
    assert_eq!(Vec::from_iter(differing.map(|real| &*real.name)), [""; 0]);
}
