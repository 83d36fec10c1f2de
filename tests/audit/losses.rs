//! What a loss leaves stuck. tests/scheduler.rs holds the same model against the real scheduler.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zonefall::audit::Departure::{self, Drained, Killed, Removed};

use super::*;

fn stuck(world: &World, lost: &str, departure: Departure) -> bool {
    let report = audit::run(&world.cluster(), &Options { departure, ..Options::default() }, None);
    !report.losses.iter().find(|loss| loss.name == lost).unwrap().stuck.is_empty()
}

#[test]
fn a_lost_zone_still_counts_for_a_spread_unless_taints_do_or_it_is_removed() {
    let world = |extra| World::new("a1 b1 c1").api("a1 b1 c1", spread(ZONE, "api", extra));
    assert!(stuck(&world(json!({})), "a", Drained));
    assert!(!stuck(&world(json!({})), "a", Removed));
    assert!(!stuck(&world(json!({"nodeTaintsPolicy": "Honor"})), "a", Drained));
    assert!(stuck(&world(json!({"minDomains": 3})), "a", Removed));
}

#[test]
fn nodes_that_affinity_rules_out_count_only_if_the_policy_ignores_it() {
    let world = |policy| {
        let mut spec = spread(ZONE, "api", json!({"nodeAffinityPolicy": policy}));
        spec["affinity"] = json!({"nodeAffinity": {REQUIRED: among(ZONE, &["a"])}});
        World::new("a1 a2 b1").api("a1 a2", spec)
    };
    assert!(!stuck(&world("Honor"), "a1", Drained));
    assert!(stuck(&world("Ignore"), "a1", Drained));
}

#[test]
fn a_killed_nodes_pods_stay_in_the_way() {
    let nodes = || World::new("a1 a2 b1");
    for world in [nodes().api("a1 b1", anti(ZONE, app("api"))), nodes().nats("a1", json!({}))] {
        assert!(!stuck(&world, "a1", Drained));
        assert!(stuck(&world, "a1", Killed));
    }
}

#[test]
fn a_volume_holds_its_pod_to_a_zone_or_a_node() {
    let nats = || World::new("a1 a2 b1 c1").nats("a1 b1 c1", json!({}));
    assert!(!stuck(&nats(), "a", Drained));
    assert!(stuck(&nats().volumes(ZONE, "a b c"), "a", Drained));
    assert!(!stuck(&nats().volumes(ZONE, "a b c"), "a1", Drained));
    assert!(stuck(&nats().volumes(HOST, "a1 b1 c1"), "a1", Drained));
}

#[test]
fn taints_ports_and_other_pods_close_a_node() {
    let api = |spec| World::new("a1 b1").api("a1", spec);
    let taint = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
    let tolerant = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    assert!(stuck(&api(json!({})).edit("b1", taint.clone()), "a", Drained));
    assert!(!stuck(&api(tolerant).edit("b1", taint), "a", Drained));
    assert!(stuck(&api(json!({})).nats("b1", anti(HOST, app("api"))), "a", Drained));
    let port = || json!({"containers": [{"ports": [{"hostPort": 80}]}]});
    assert!(stuck(&api(port()).nats("b1", port()), "a", Drained));
    let near = || json!({"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": app("nats")}]}}});
    assert!(stuck(&api(near()), "a", Drained));
    assert!(!stuck(&api(near()).nats("a1", json!({})), "a", Drained), "it follows its companion");
}

#[test]
fn requests_count_init_containers_sidecars_limits_and_devices() {
    let fits = |spec| !stuck(&World::new("a1 b1").api("a1", spec), "a", Drained);
    let asks = |cpu: &str| json!({"resources": {"limits": {"cpu": cpu}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "2"}}});
    assert!(fits(json!({"containers": [asks("3")], "initContainers": [asks("4")]})));
    assert!(!fits(json!({"containers": [asks("3")], "initContainers": [sidecar]})));
    assert!(!fits(json!({"containers": [asks("1")], "initContainers": [sidecar, asks("3")]})));
    assert!(!fits(json!({"containers": [asks("4")], "overhead": {"cpu": "1m"}})));
    assert!(!fits(json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]})));
}

const NODES: [&str; 6] = ["a1", "a2", "b1", "b2", "c1", "c2"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn losses_follow_from_counting_whatever_the_order_of_the_input(
        places in prop::collection::vec(prop::sample::select(&NODES[..]), 2..7),
        skew in 1..3_usize,
        seed: u64,
    ) {
        let spec = spread(ZONE, "nats", json!({"maxSkew": skew}));
        let mut world = World::new(&NODES.join(" ")).nats(&places.join(" "), spec);
        let report = world.audit();
        for loss in &report.losses {
            let left: Vec<_> = places.iter().filter(|node| !node.starts_with(&loss.name)).collect();
            let lost = places.len() - left.len();
            prop_assert_eq!(!loss.down.is_empty(), left.is_empty());
            prop_assert_eq!(!loss.no_quorum.is_empty(), lost > 0 && left.len() * 2 <= places.len());
            // An empty zone holds the minimum at none, so no other can grow past the skew.
            let others = ["a", "b", "c"].into_iter().filter(|zone| **zone != loss.name);
            let room = others.map(|zone| skew.saturating_sub(left.iter().filter(|node| node.starts_with(zone)).count()));
            let is_zone = loss.name.len() == 1;
            prop_assert_eq!(!loss.stuck.is_empty(), is_zone && lost > room.sum());
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut world.0);
        prop_assert_eq!(world.audit().json().unwrap(), report.json().unwrap());
    }
}
