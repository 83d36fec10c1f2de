//! The victims that lead something in NATS, held against what its monitoring port says.

use serde_json::Value;

use crate::support::{Run, feature_of, kubectl, up};

const STREAM: &str = "CreateNvcaFunctionTaskStream";

#[test]
#[ignore = "needs a cluster"]
fn the_leader_of_a_stream_and_the_meta_leader_are_the_ones_that_are_hit() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    let stream = |state: &Value| {
        let mut streams = state["account_details"][0]["stream_detail"].as_array().unwrap().iter();
        streams.find(|one| one["name"] == STREAM).unwrap()["cluster"]["leader"].clone()
    };
    let meta = |state: &Value| state["meta_cluster"]["leader"].clone();
    for (victim, role, leader) in [
        (
            format!("leader of \"{STREAM}\""),
            format!("the stream {STREAM} in"),
            &stream as &dyn Fn(&Value) -> Value,
        ),
        ("meta leader".into(), "the meta group of".into(), &meta),
    ] {
        let monitor = "/api/v1/namespaces/nats-system/pods/nats-0:8222/proxy/jsz?streams=true";
        let leader = leader(
            &serde_json::from_str(&kubectl(&kubeconfig, &format!("get --raw {monitor}"))).unwrap(),
        );
        let feature = dir.path().join("leader.feature");
        let kill = format!("the pod of the \"nats\" {victim} is killed");
        std::fs::write(&feature, feature_of(&[&kill, "\"nats\" has 3 ready pods"])).unwrap();
        let report = Run::start(&[feature.to_str().unwrap()]).expect(0);
        let fault = &report.scenario()["faults"][0];
        assert_eq!(fault["pods"][0], format!("nats-system/{}", leader.as_str().unwrap()));
        assert!(
            fault["detail"].as_str().unwrap().ends_with(&format!("the leader of {role} \"nats\"")),
            "{fault}"
        );
    }
}
