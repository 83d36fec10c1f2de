//! A replay has the snapshot's trouble, in files that the rest of zonefall accepts.

use super::*;

fn replay(world: &World, flags: &str) -> Folder {
    let folder = Folder::with("in.json", world.json());
    folder.run(format!("reproduce in.json {flags}").trim(), 0);
    folder.run("check --config replay/zonefall.yaml replay/features", 0);
    folder
}

fn documents(folder: &Folder, file: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&folder.read(&format!("replay/{file}"))).unwrap()
}

fn hosts(folder: &Folder) -> Vec<Value> {
    let pods = documents(folder, "placement.yaml").into_iter().filter(|one| one["kind"] == "Pod");
    pods.map(|pod| pod["spec"]["nodeName"].clone()).collect()
}

#[test]
fn the_colocated_api_keeps_its_node_its_pin_and_its_budget() {
    let folder = replay(&colocated(), "");
    let nodes = &documents(&folder, "kind.yaml")[0]["nodes"];
    let zones: Vec<_> =
        nodes.as_array().unwrap()[1..].iter().map(|node| &node["labels"][ZONE]).collect();
    assert_eq!(zones, ["a", "b", "c", "c"], "nine nodes shrink");
    assert_eq!(hosts(&folder), ["zonefall-replay-worker2"; 2]);
    let workloads = documents(&folder, "workloads.yaml");
    let pin = among(HOST, &["zonefall-replay-worker2", "zonefall-replay-worker3"]);
    assert_eq!(workloads[0]["spec"]["template"]["spec"]["affinity"]["nodeAffinity"][REQUIRED], pin);
    let set = documents(&folder, "placement.yaml").pop().unwrap();
    let adopts = workloads[0]["spec"]["selector"]["matchLabels"].as_object().unwrap();
    assert!(adopts.iter().all(|(key, value)| set["metadata"]["labels"][key] == *value));
    assert_eq!(workloads[2]["spec"]["minAvailable"], "50%");
    let steps =
        "When the node with the most \"api\" pods is killed\n    Then \"api\" keeps serving\n";
    assert!(folder.read("replay/features/replay.feature").ends_with(steps));
    assert!(folder.run("reproduce in.json", 2).contains("exists already"));
}

#[test]
fn a_quorum_keeps_its_volumes_pool_and_taints() {
    const ROLE: &str = "node-role.kubernetes.io/store";
    let spec = json!({"nodeSelector": {ROLE: "on"}, "tolerations": [{"key": "store", "operator": "Exists"}]});
    let pool = json!({"metadata": {"labels": {ROLE: "on"}}, "spec": {"taints": [{"key": "store", "effect": "NoSchedule"}]}});
    let world = World::new("a1 a2 b1").nats("a1 a2 b1", spec).volumes(HOST, "a1 a2 b1");
    let folder = replay(
        &["a1", "a2", "b1"].iter().fold(world, |world, node| world.edit(node, pool.clone())),
        "",
    );
    let steps =
        "When the zone with the most \"nats\" pods is killed\n    Then \"nats\" has 2 ready pods\n";
    assert!(folder.read("replay/features/replay.feature").ends_with(steps));
    let kind = folder.read("replay/kind.yaml");
    assert!(
        kind.contains("node-role.kubernetes.io.zonefall/store: \"on\"")
            && kind.contains("key: store"),
        "{kind}"
    );
    let volumes = documents(&folder, "placement.yaml")
        .into_iter()
        .filter(|one| one["kind"] == "PersistentVolume");
    let last = volumes.map(|one| one["spec"]["nodeAffinity"]["required"].clone()).next_back();
    assert_eq!(last, Some(among(HOST, &["zonefall-replay-worker3"])));
    // The stand-ins' rules still find their nodes.
    let text = folder
        .run("audit -f replay/workloads.yaml --config replay/zonefall.yaml --quorum shop/nats", 1);
    assert!(text.contains("can use only 2 zones") && !text.contains("unsatisfiable"), "{text}");
}

#[test]
fn flags_narrow_it() {
    let world =
        colocated().workload("Deployment", "web", "a1 b1 c1", spread(ZONE, "web", json!({})));
    assert_eq!(hosts(&replay(&world, "--namespace shop")).len(), 2, "web would only add nodes");
    let folder = replay(&world, "--workload shop/web");
    assert_eq!(hosts(&folder).len(), 3);
    assert!(
        folder
            .read("replay/features/replay.feature")
            .contains("is drained\n    Then \"web\" has 3 ready pods\n    And the drain finishes")
    );
    for (flags, error) in [
        ("--workload shop/wbe", "no such workload"),
        ("--namespace shpo", "no workload there"),
        ("--workload shop/web --max-nodes 2", "are on 3 nodes"),
    ] {
        assert!(folder.run(&format!("reproduce in.json --out other {flags}"), 2).contains(error));
    }
    let manifests = Folder::with("in.json", World::new("").api("- -", json!({})).json());
    assert!(manifests.run("reproduce in.json", 2).contains("nothing to replay"));
}
