//! Each example passes as it is, and fails for the right reason once it is spoilt. The server in a
//! test's name tells `scripts/test` which image to build.

use crate::example::Example;
use crate::support::Report;

const FEATURE: &str = "features/zone-loss.feature";

/// The texts of the last scenario's steps that failed.
fn failed(report: &Report) -> Vec<&str> {
    let steps = report.scenario()["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| step["verdict"] == "fail")
        .map(|step| step["text"].as_str().unwrap())
        .collect()
}

/// The leader was really lost, and no write with it.
fn expect_a_failover(report: &Report, target: &str) {
    for scenario in report.result["scenarios"].as_array().unwrap() {
        let (fault, figures) = (&scenario["faults"][0], &scenario["targets"][target]);
        let (_, hit) =
            fault["detail"].as_str().unwrap().split_once("it hit the leader of ").unwrap();
        assert!(hit.ends_with(&format!("\"{target}\"")), "{fault}");
        assert!(
            figures["failed"].as_u64() > Some(0) && figures["checked"].as_u64() > Some(200),
            "{figures}"
        );
        assert_eq!(figures["lost"], 0);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn postgres_with_a_synchronous_standby_loses_nothing() {
    let example = Example::deploy("postgres", &[]);
    expect_a_failover(&example.run(&[]).expect(0), "db");
    assert!(example.init().contains("service: postgres/db"));
    let psql = "PGPASSWORD=$SHOP_PASSWORD /usr/lib/postgresql/17/bin/psql -h db -U shop -c \\\\dn";
    example.expect_a_clean_heal("db", || {
        example.kubectl(&format!("exec -n postgres db-0 -- sh -c '{psql}'"))
    });

    example.edit(["zonefall.yaml", "database: shop", "database: shpo"]);
    let report = example.play(&["a random zone is killed", r#""db" has 1 standby"#]).expect(2);
    assert!(report.first("inconclusive").1.ends_with(r#"db: database "shpo" does not exist"#));
    assert_eq!(report.scenario()["faults"], serde_json::json!([]));
}

#[test]
#[ignore = "needs a cluster"]
fn postgres_with_no_synchronous_standby_loses_writes() {
    let edits = [
        ["stack.yaml", "synchronous_mode: true", "synchronous_mode: false"],
        [FEATURE, "\"db\" has 1 synchronous standby", "\"db\" has 0 synchronous standbys"],
    ];
    let example = Example::deploy("postgres", &edits);
    let report = example
        .play(&["the stack is ready", r#""db" has 1 synchronous standby within 3s"#])
        .expect(1);
    assert!(report.first("fail").1.starts_with("2 standbys, 0 synchronous"));
    let report = example.run(&["--name", "partitioned"]).expect(1);
    assert_eq!(failed(&report), ["no acknowledged write is lost"]);
    assert!(report.figure("db", "lost") > 0);
}

#[test]
#[ignore = "needs a cluster"]
fn valkey_with_wait_loses_nothing() {
    let example = Example::deploy("valkey", &[]);
    expect_a_failover(&example.run(&[]).expect(0), "cache");
    assert!(example.init().contains("sentinel: mymaster"));
    example.expect_a_clean_heal("cache", || {
        example.kubectl("exec -n valkey valkey-0 -c sentinel -- valkey-cli keys *")
    });
}

#[test]
#[ignore = "needs a cluster"]
fn valkey_without_wait_loses_writes() {
    let example = Example::deploy("valkey", &[["zonefall.yaml", "wait: 1", "wait: 0"]]);
    let report = example.run(&["--name", "partitioned"]).expect(1);
    assert_eq!(failed(&report), ["no acknowledged write is lost"]);
    assert!(report.figure("cache", "lost") > 20);
}

#[test]
#[ignore = "needs a cluster"]
fn etcd_in_three_zones_loses_nothing() {
    let example = Example::deploy("etcd", &[]);
    let report = example.run(&[]).expect(0);
    expect_a_failover(&report, "kv");
    assert!(report.scenario()["targets"]["kv"].to_string().contains("reads at serializable"));
    assert!(report.figure("rpc", "failed") > 0 && report.figure("port", "failed") > 0);
    assert!(example.init().contains("service: etcd/etcd"));
    example.expect_a_clean_heal("kv", || {
        example.kubectl("exec -n etcd etcd-0 -- etcdctl get --prefix --keys-only --limit 3 /")
    });
}

#[test]
#[ignore = "needs a cluster"]
fn etcd_in_one_zone_goes_down_with_it() {
    let pinned = "nodeSelector: {topology.kubernetes.io/zone: zone-a}\n      enableServiceLinks";
    let edits = [
        ["stack.yaml", "enableServiceLinks", pinned],
        [FEATURE, "And no pod of", "# And no pod of"],
        [FEATURE, "And \"kv\" has 2 voters", "# And"],
    ];
    let report = Example::deploy("etcd", &edits).run(&[]).expect(1);
    let down = [
        r#""kv" recovers within 20s"#,
        r#""rpc" keeps serving"#,
        r#""port" keeps serving"#,
        r#""kv" has at least 2 ready pods"#,
    ];
    assert_eq!(failed(&report), down);
    assert_eq!(report.figure("kv", "lost"), 0);
}

#[test]
#[ignore = "needs a cluster"]
fn an_application_with_a_volume_keeps_its_orders_and_one_without_does_not() {
    let example = Example::deploy("orders", &[]);
    let report = example.run(&[]).expect(0);
    assert!(report.figure("orders", "checked") > 20 && report.figure("orders", "failed") > 0);
    example
        .expect_a_clean_heal("orders", || example.kubectl("exec -n orders orders-0 -- ls /data"));

    let report = example.run(&["--set", "durable=false"]).expect(1);
    assert_eq!(report.first("fail").0, "no acknowledged write is lost");
    assert!(report.figure("orders", "lost") > 20);
}

#[test]
#[ignore = "needs a cluster"]
fn a_command_and_a_restart_fail_their_checks() {
    let evict = "commands:\n  evict: [kubectl, delete, pod, --namespace, orders, orders-0]";
    let example = Example::deploy("orders", &[["zonefall.yaml", "commands:", evict]]);
    let steps = [
        r#"the command "evict" is run"#,
        r#"no pod of "orders" restarts"#,
        r#"the command "smoke" fails"#,
        r#"every pod of "orders" is frozen"#,
        r#""orders" has 0 ready pods"#,
        r#"the command "smoke" fails"#,
        r#"the command "smoke" succeeds within 3s"#,
    ];
    let report = example.play(&steps).expect(1);
    assert_eq!(failed(&report), [steps[1], steps[2], steps[6]]);
    assert!(report.first("fail").1.starts_with("orders/orders-0 was replaced"));
    let evidence = report.out.join(report.scenario()["evidence"].as_str().unwrap());
    assert_eq!(std::fs::read_to_string(evidence.join("step-3.txt")).unwrap(), "taking orders\n");
}

#[test]
#[ignore = "needs a cluster"]
fn prometheus_pages_in_time_or_fails() {
    let example = Example::deploy("prometheus", &[]);
    example.run(&[]).expect(0);
    assert!(example.init().contains("service: monitoring/prometheus"));

    let (freeze, quiet) =
        (r#"every pod of "orders/orders" is frozen"#, r#""prom" raises no alert"#);
    let hasty = r#""prom" raises the alert "OrdersDown" within 3s"#;
    let report = example.play(&["10s pass", freeze, hasty, quiet]).expect(1);
    assert_eq!(failed(&report), [hasty, quiet]);

    let report = example.play(&[freeze, r#""prom" raises the alert "OrderDown""#]).expect(2);
    assert!(report.first("inconclusive").1.ends_with("did you mean `OrdersDown`?"));
    assert_eq!(report.scenario()["faults"], serde_json::json!([]));
}

#[test]
#[ignore = "needs a cluster"]
fn rabbitmq_with_a_quorum_queue_loses_nothing() {
    let example = Example::deploy("rabbitmq", &[]);
    let report = example.run(&[]).expect(0);
    assert!(report.figure("queue", "checked") > 1000);
    assert!(report.scenario()["targets"]["queue"]["lag_ms"]["max"].is_number());
    assert!(example.init().contains("like: orders"));
    example.expect_a_clean_heal("queue", || {
        example.kubectl("exec -n rabbitmq rabbitmq-0 -- rabbitmqctl list_queues name")
    });
}

#[test]
#[ignore = "needs a cluster"]
fn rabbitmq_names_its_new_leader_while_the_old_one_is_cut_off() {
    let steps = [
        r#""queue" takes writes"#,
        r#"the zone of the "queue" leader is partitioned"#,
        r#"the pod of the "queue" leader is killed"#,
        "15s pass",
        "everything is healed",
        "no acknowledged write is lost",
    ];
    Example::deploy("rabbitmq", &[]).play(&steps).expect(0);
}

#[test]
#[ignore = "needs a cluster"]
fn rabbitmq_is_not_back_while_mnesia_stays_split() {
    let example =
        Example::deploy("rabbitmq", &[["zonefall.yaml", "targets:", "back_within: 1m\ntargets:"]]);
    // The first node sleeps through the time after which the others give it up.
    let steps = [
        r#""queue" takes writes"#,
        r#"zone "zone-a" is frozen"#,
        "80s pass",
        r#"zone "zone-b" is frozen"#,
        "15s pass",
        "everything is healed",
        "no acknowledged write is lost",
    ];
    let report = example.play(&steps).expect(1);
    assert!(report.first("fail").1.contains("of 3 members current"));
}

#[test]
#[ignore = "needs a cluster"]
fn rabbitmq_with_a_classic_queue_goes_down_with_its_node() {
    let example = Example::deploy("rabbitmq", &[["stack.yaml", "value: quorum", "value: classic"]]);
    let steps = [
        r#""queue" takes writes"#,
        r#"the pod of the "queue" leader of "orders" is frozen"#,
        r#""queue" keeps serving"#,
    ];
    assert_eq!(example.play(&steps).expect(1).first("fail").0, steps[2]);
}

#[test]
#[ignore = "needs a cluster"]
fn shop_on_rabbitmq_charges_twice_unless_its_ledger_is_idempotent() {
    let example = Example::deploy("shop", &[]);
    assert_eq!(example.run(&[]).expect(0).figure("checkout", "applied_twice"), 0);
    // An order that times out at a frozen broker is sent again, and both copies arrive after the thaw.
    example.edit(["chart/values.yaml", "idempotent: true", "idempotent: false"]);
    let steps = [
        r#""checkout" takes 20 writes a second"#,
        r#"the pod of the "queue" leader is frozen"#,
        "8s pass",
        "everything is healed",
        "no write is applied twice",
    ];
    let report = example.play(&steps).expect(1);
    assert!(report.first("fail").1.contains("applied more than once, such as zonefall_"));
}

#[test]
#[ignore = "needs a cluster"]
fn kafka_with_three_replicas_loses_nothing() {
    let example = Example::deploy("kafka", &[]);
    let report = example.run(&[]).expect(0);
    expect_a_failover(&report, "bus");
    assert!(report.scenario()["targets"]["bus"]["lag_ms"]["max"].is_number());
    assert!(example.init().contains("like: orders"));
    // A broker renames the folder of a deleted partition, and removes it later.
    let folders = "exec -n kafka kafka-0 -- find /data/kafka -maxdepth 1 ! -name *-delete";
    example.expect_a_clean_heal("bus", || example.kubectl(folders));
}

#[test]
#[ignore = "needs a cluster"]
fn kafka_that_needs_every_replica_stops_without_one() {
    let example =
        Example::deploy("kafka", &[["chart/values.yaml", "minInSync: 2", "minInSync: 3"]]);
    let steps = [
        r#"the audit finds "stream-replication" in "Stream/orders""#,
        r#""bus" takes writes"#,
        r#"the pod of a "bus" follower is frozen"#,
        r#""bus" recovers within 20s"#,
    ];
    assert_eq!(failed(&example.play(&steps).expect(1)), [steps[3]]);
}

#[test]
#[ignore = "needs a cluster"]
fn mariadb_under_galera_loses_nothing() {
    let example = Example::deploy("mariadb", &[]);
    expect_a_failover(&example.run(&[]).expect(0), "sql");
    assert!(example.init().contains("service: mariadb/mariadb"));
    example.expect_a_clean_heal("sql", || {
        example
            .kubectl("exec -n mariadb mariadb-0 -- mariadb -S /tmp/mysql.sock -e 'SHOW DATABASES'")
    });
}

#[test]
#[ignore = "needs a cluster"]
fn mariadb_that_does_not_sync_loses_writes() {
    let example =
        Example::deploy("mariadb", &[["chart/values.yaml", "flushLog: 1", "flushLog: 0"]]);
    let steps = [
        r#""sql" takes writes"#,
        r#"3 nodes of "sql" lose power"#,
        "2s pass",
        "everything is healed",
        "no acknowledged write is lost",
    ];
    assert_eq!(failed(&example.play(&steps).expect(1)), [steps[4]]);
}

#[test]
#[ignore = "needs a cluster"]
fn mongodb_loses_nothing_at_majority_and_rolls_back_at_one() {
    let example = Example::deploy("mongodb", &[]);
    expect_a_failover(&example.run(&[]).expect(0), "docs");
    assert!(example.init().contains("service: mongodb/mongodb"));
    let list = r#"db = new Mongo("127.0.0.1").getDB("admin"); db = new Mongo(db.runCommand({hello: 1}).primary).getDB("admin"); db.auth("root", "change-me"); db.getSiblingDB("zonefall").getCollectionNames()"#;
    example.expect_a_clean_heal("docs", || {
        example.kubectl(&format!(
            "exec -n mongodb mongodb-0 -- mongosh --quiet --nodb --eval '{list}'"
        ))
    });

    example.edit(["zonefall.yaml", "write_concern: majority", "write_concern: 1"]);
    let report = example.run(&[]).expect(1);
    assert_eq!(report.first("fail").0, "no acknowledged write is lost");
    assert!(report.figure("docs", "lost") > 10);
}
