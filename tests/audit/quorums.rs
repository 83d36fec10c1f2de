//! Which workloads need a majority, and what that asks of them.

use super::*;

fn lopsided(containers: Value) -> World {
    World::new("a1 a2 b1").workload(
        "StatefulSet",
        "db",
        "a1 a2 b1",
        json!({"containers": containers}),
    )
}

fn is_quorum(world: &World) -> bool {
    !world.found("quorum-in-one-zone").is_empty()
}

#[test]
fn a_voter_is_known_by_its_image_and_its_role() {
    let env = |name, value| json!({"env": [{"name": name, "value": value}]});
    let args = |line: &str| json!({"args": ["sh", "-c", line]});
    for (image, settings, votes) in [
        ("percona/percona-server-mongodb:8", none(), true),
        ("mongodb/mongodb-enterprise-server@sha256:1", none(), true),
        ("mongo", args("exec /usr/bin/mongos --configdb x"), false),
        ("percona/mongodb-exporter", none(), false),
        ("hub:5000/confluentinc/cp-zookeeper:7", none(), true),
        ("apache/kafka", env("KAFKA_PROCESS_ROLES", "broker,controller"), true),
        ("apache/kafka", env("KAFKA_CFG_PROCESS_ROLES", "broker"), false),
        ("apache/kafka", args("start --override process.roles=controller"), true),
        ("apache/kafka", none(), false),
        ("opensearch", env("node.roles", "cluster_manager,"), true),
        ("elasticsearch", env("node.master", "false"), false),
        ("elasticsearch", none(), true),
        ("valkey", args("valkey-server /etc/x.conf --sentinel"), true),
        ("redis", args("redis-server --replicaof sentinel.local 6379"), false),
        ("hashicorp/vault-enterprise", args("vault server -config=/agent.hcl"), true),
        ("hashicorp/vault", args("vault agent -address=https://vault-server"), false),
        ("etcd", args("etcd grpc-proxy start"), false),
        ("etcd", json!({"name": "etcd-backup"}), false),
        ("mariadb", args("mariadbd --wsrep-on=ON"), true),
        ("mariadb", none(), false),
    ] {
        let container = both(json!({"image": image}), settings);
        assert_eq!(is_quorum(&lopsided(json!([container]))), votes, "{container}");
    }
    assert!(!is_quorum(&lopsided(json!([{"image": "app"}, {"image": "consul"}]))));
    assert!(is_quorum(&lopsided(json!([{"image": "envoy"}, {"image": "cassandra"}]))));
}

#[test]
fn an_annotation_decides_either_way() {
    let says = |image, value: &str| {
        let annotations = json!({"metadata": {"annotations": {"zonefall/quorum": value}}});
        lopsided(json!([{"image": image}])).edit("db", annotations)
    };
    assert!(is_quorum(&says("ledger", "true")) && !is_quorum(&says("etcd", "false")));
    let error = Folder::with("x", says("etcd", "maybe").json()).run("audit -f x", 2);
    assert!(error.contains("x:1: in this StatefulSet: the annotation zonefall/quorum must be"));
}

#[test]
fn an_arbiter_votes_with_the_rest() {
    let mongo = || json!({"containers": [{"image": "mongo"}]});
    let pair = || three().workload("StatefulSet", "db", "a1 b1", mongo());
    let with_arbiter = pair().workload("StatefulSet", "db-arbiter", "c1", mongo());
    tells("quorum-in-one-zone", "StatefulSet/shop/db", pair(), with_arbiter);
}

#[test]
fn a_majority_on_one_node_needs_no_zones() {
    let nats = |nodes| World::new("a1 a2 a3").nats(nodes, none());
    tells("quorum-on-one-node", NATS, nats("a1 a1 a2"), nats("a1 a2 a3"));
    assert_eq!(
        nats("a1 a1 a2").without("Node").found("quorum-on-one-node"),
        [format!("error {NATS}")]
    );
    assert_eq!(
        nats("a1 a2 a3").audit().errors(),
        [""; 0],
        "one zone is not meant to survive itself"
    );
}

#[test]
fn members_that_start_in_order_must_be_ready_alone() {
    let probed = |image, probe: &str| {
        three()
            .nats("- - -", json!({"containers": [{"image": image, "readinessProbe": {probe: {}}}]}))
    };
    let wrong = || probed("etcd", "httpGet");
    let parallel = wrong().edit("nats", json!({"spec": {"podManagementPolicy": "Parallel"}}));
    for right in [parallel, probed("etcd", "tcpSocket"), probed("cassandra", "exec")] {
        tells("ordered-quorum", NATS, wrong(), right);
    }
}
