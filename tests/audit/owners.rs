//! Whatever runs pods is judged, or is listed as unjudged.

use super::*;

/// Adds ready pods that something of this kind owns.
fn owned(world: World, kind: &str, name: &str, nodes: &str, extra: Value) -> World {
    nodes.split(' ').enumerate().fold(world, |world, (at, node)| {
        let pod = json!({
            "metadata": {"labels": {"app": name}, "ownerReferences": [{"kind": kind, "name": name}]},
            "spec": {"nodeName": node, "containers": [{"name": "main", "image": name}]},
            "status": {"phase": "Running"},
        });
        let pod = both(pod, extra.clone());
        let role = pod["spec"]["containers"][0]["name"].as_str().unwrap().to_owned();
        world.with("Pod", &format!("{name}-{role}-{at}"), pod)
    })
}

fn custom(world: World, group: &str, kind: &str, spec: Value) -> World {
    world.with(kind, "db", json!({"apiVersion": format!("{group}/v1"), "spec": spec}))
}

#[test]
fn pods_are_judged_by_their_owner_whatever_its_kind() {
    let db = |nodes| owned(three(), "Ledger", "db", nodes, none());
    assert_eq!(db("a1 a1 a1").found("shared-node"), ["error Ledger/shop/db"]);
    let budget = db("a1 b1 c1").budget("pdb", "db", json!({"minAvailable": 1}));
    tells("pdb-missing", "Ledger/shop/db", db("a1 b1 c1"), budget);
    let etcd = |nodes| owned(three(), "Ledger", "etcd", nodes, none());
    tells("quorum-in-one-zone", "Ledger/shop/etcd", etcd("a1 a1 b1"), etcd("a1 b1 c1"));
    let proxy = json!({"spec": {"containers": [{"name": "proxy"}]}});
    let with_proxy = owned(db("a1 a1"), "Ledger", "db", "b1", proxy);
    assert_eq!(with_proxy.found("shared-node"), ["error Ledger/shop/db-main"]);
    assert_eq!(db("a1 a1").report()["losses"][0]["down"], json!(["Ledger/shop/db"]));
}

#[test]
fn revisions_belong_to_whatever_owns_their_replica_sets() {
    let top = json!({"metadata": {"ownerReferences": [{"kind": "Rollout", "name": "cart"}]}});
    let world = ["old", "new"].iter().fold(three(), |world, set| {
        world.workload("ReplicaSet", set, "a1", none()).edit(set, top.clone())
    });
    assert_eq!(world.found("shared-node"), ["error Rollout/shop/cart"]);
    assert_eq!(world.found("single-replica"), [""; 0]);
}

#[test]
fn static_pods_of_one_name_are_one_workload() {
    let etcd = |nodes: &str| {
        nodes.split(' ').fold(World::new("a1 a2 b1 c1"), |world, node| {
            let metadata = json!({"ownerReferences": [{"kind": "Node", "name": node}]});
            let spec = json!({"nodeName": node, "containers": [{"image": "etcd"}]});
            let pod = json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running"}});
            world.with("Pod", &format!("etcd-{node}"), pod)
        })
    };
    tells("quorum-in-one-zone", "StaticPod/shop/etcd", etcd("a1 a2 b1"), etcd("a1 b1 c1"));
    assert_eq!(etcd("a1 b1 c1").report()["findings"], json!([]));
}

#[test]
fn an_operators_resource_stands_for_the_pods_that_it_asks_for() {
    let postgres = |affinity| {
        custom(
            three(),
            "postgresql.cnpg.io",
            "Cluster",
            json!({"instances": 4, "affinity": affinity}),
        )
    };
    let db = "Cluster/shop/db";
    tells("no-spread", db, postgres(json!({"enablePodAntiAffinity": false})), postgres(none()));
    let hard = postgres(json!({"podAntiAffinityType": "required"}));
    tells("spread-unsatisfiable", db, hard, postgres(none()));

    let ring = |zones: &str| {
        let racks = zones.split(' ').map(|zone| json!({"nodeAffinityLabels": {ZONE: zone}}));
        let spec = json!({"clusterName": "c", "size": 6, "racks": racks.collect::<Value>()});
        custom(World::new(""), "cassandra.datastax.com", "CassandraDatacenter", spec)
    };
    tells("quorum-in-one-zone", "CassandraDatacenter/shop/db", ring("a a b"), ring("a b c"));

    let search = |roles| {
        let set = json!({"name": "x", "count": 2, "config": {"node.roles": roles}});
        custom(three(), "elasticsearch.k8s.elastic.co", "Elasticsearch", json!({"nodeSets": [set]}))
    };
    tells("even-quorum", "Elasticsearch/shop/db", search(["master"]), search(["data"]));

    let stats = |name| {
        let spec = json!({"replicas": 2, "podMetadata": {"labels": {"app": name}}});
        custom(three(), "monitoring.coreos.com", "Prometheus", spec).budget(
            "pdb",
            "db",
            json!({"minAvailable": 1}),
        )
    };
    tells("pdb-selects-nothing", "PodDisruptionBudget/shop/pdb", stats("other"), stats("db"));

    let rollout = |spec| {
        let spec = three().api("- -", spec).0.pop().unwrap()["spec"].clone();
        custom(three(), "argoproj.io", "Rollout", spec)
    };
    tells("no-spread", "Rollout/shop/db", rollout(none()), rollout(anti(HOST, app("api"))));
}

#[test]
fn what_can_not_be_judged_is_listed() {
    let unknown = |world| custom(world, "example.com", "Ledger", json!({"password": "hunter2"}));
    let bare = json!({"spec": {"nodeName": "a1"}, "status": {"phase": "Running"}});
    let world = unknown(three().api("a1 b1", none())).with("Pod", "stray", bare);
    let world = custom(world, "cert-manager.io", "Certificate", none());
    assert_eq!(world.unjudged(), ["Ledger/shop/db", "Pod/shop/stray"]);
    assert!(world.audit().text().contains("unjudged Ledger/shop/db: "));
    assert_eq!(unknown(owned(three(), "Ledger", "db", "a1 b1", none())).unjudged(), [""; 0]);

    let folder = Folder::with("in.json", unknown(three()).json());
    assert!(folder.run("audit -f in.json", 3).contains("nothing was judged"));
}

#[test]
fn a_snapshot_keeps_what_custom_resources_and_settings_say_and_no_secret() {
    let env = json!([{"name": "node.roles", "value": "data,hunter2"}]);
    let spec = json!({"containers": [{"image": "elasticsearch", "env": env, "args": ["hunter2"]}]});
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": spec});
    let world = three().nats("a1 a1 b1", spec);
    let world = custom(world, "example.com", "Ledger", json!({"password": "hunter2"}));
    let world = custom(world, "postgresql.cnpg.io", "Cluster", json!({"bootstrap": "hunter2"}));
    let world = custom(
        world,
        "argoproj.io",
        "Rollout",
        json!({"selector": app("db"), "template": template}),
    );
    let world = world.with("Service", "db", json!({"spec": {"clusterIP": "hunter2"}}));
    let world = world.with("Job", "db", json!({"spec": {"template": template}}));
    let folder = Folder::with("in.json", world.json());
    folder.run("snapshot -f in.json --out out.json", 0);
    assert!(!folder.read("out.json").contains("hunter2"));
    assert_eq!(folder.run("audit -f out.json --format json", 0), world.audit().json().unwrap());
}

/// A StatefulSet of two in each zone named, under one budget.
fn racks(zones: &str, image: impl Fn(usize) -> &'static str) -> World {
    let world = World::new("a1 a2 b1 b2 c1 c2").budget("pdb", "ring", json!({"minAvailable": 5}));
    zones.split(' ').enumerate().fold(world, |world, (at, zone)| {
        let (name, labels) =
            (format!("rack{at}"), json!({"metadata": {"labels": {"app": "ring"}}}));
        let spec = json!({"nodeSelector": {ZONE: zone}, "containers": [{"image": image(at), "readinessProbe": {"exec": {}}}]});
        let world = world.workload("StatefulSet", &name, &format!("{zone}1 {zone}2"), spec);
        let world =
            world.edit(&name, json!({"spec": {"selector": app("ring"), "template": labels}}));
        (0..2).fold(world, |world, pod| world.edit(&format!("{name}-{pod}"), labels.clone()))
    })
}

#[test]
fn sets_in_zones_of_their_own_are_one_ring() {
    let sound = racks("a b c", |_| "cassandra").report();
    assert_eq!((&sound["findings"], &sound["losses"][0]["down"]), (&json!([]), &json!([])));
    let lopsided = racks("a a b", |_| "cassandra").found("quorum-in-one-zone");
    assert_eq!(
        lopsided,
        ["error StatefulSet/shop/rack0 StatefulSet/shop/rack1 StatefulSet/shop/rack2"]
    );
    let unrelated = racks("a b c", |at| ["web", "cart", "mail"][at]);
    assert_eq!(unrelated.found("shared-zone").len(), 3);
}
