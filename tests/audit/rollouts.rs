//! Rollouts, shutdowns, voters' volumes and Services that stay on their node.

use serde_json::{Value, json};

use super::*;

fn served(spec: Value) -> World {
    three().api("a1 b1 c1", spec).with(
        "Service",
        "front",
        json!({"spec": {"selector": {"app": "api"}}}),
    )
}

fn container(fields: Value) -> Value {
    json!({"containers": [both(json!({"name": "main"}), fields)]})
}

#[test]
fn a_rollout_must_leave_a_replica() {
    let rolled = |strategy| served(none()).edit("api", json!({"spec": {"strategy": strategy}}));
    let most = |most: Value| rolled(json!({"rollingUpdate": {"maxUnavailable": most}}));
    tells("rollout-takes-all", API, most(json!(25)), most(json!("25%")));
    tells("rollout-takes-all", API, most(json!("100%")), most(json!(2)));
    assert_eq!(
        rolled(json!({"type": "Recreate"})).found("rollout-takes-all"),
        [format!("warning {API}")]
    );
    let quorum = |most: u8| {
        let strategy = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": most}}});
        three().nats("a1 b1 c1", none()).edit("nats", json!({"spec": strategy}))
    };
    tells("rollout-takes-all", NATS, quorum(2), quorum(1));
}

#[test]
fn a_pod_that_serves_must_say_when_it_is_ready() {
    for probe in ["readinessProbe", "startupProbe"] {
        tells(
            "no-readiness-probe",
            API,
            served(none()),
            served(container(json!({probe: {"httpGet": {}}}))),
        );
    }
    assert_eq!(served(none()).without("Service").found("no-readiness-probe"), [""; 0]);
}

#[test]
fn a_pod_needs_time_to_stop() {
    let hook = |hook: Value| served(container(json!({"lifecycle": {"preStop": hook}})));
    let line = |line| hook(json!({"exec": {"command": ["sh", "-c", line]}}));
    tells(
        "short-grace",
        API,
        hook(json!({"sleep": {"seconds": 30}})),
        hook(json!({"sleep": {"seconds": 5}})),
    );
    tells("short-grace", API, line("/bin/sleep 45; quit"), line("sleep 10; quit 45"));
    tells("short-grace", API, served(json!({"terminationGracePeriodSeconds": 0})), served(none()));
}

#[test]
fn a_voter_must_remember() {
    let with = |image, name| {
        let spec = both(
            container(json!({"image": image})),
            json!({"volumes": [{"name": name, "emptyDir": {}}]}),
        );
        three().nats("a1 b1 c1", spec)
    };
    tells("voter-forgets", NATS, with("etcd", "work"), with("etcd", "work").volumes(ZONE, "a b c"));
    tells("voter-forgets", NATS, with("nats", "data"), with("nats", "pid"));
}

#[test]
fn a_service_may_stay_on_its_node_only_if_every_node_has_a_pod() {
    let local = |kind| {
        let service =
            json!({"spec": {"selector": {"app": "api"}, "internalTrafficPolicy": "Local"}});
        three().workload(kind, "api", "a1 b1", none()).with("Service", "front", service)
    };
    tells("serves-own-node", "Service/shop/front", local("Deployment"), local("DaemonSet"));
}
