//! What other clusters and other versions do differently, brought about on ours.

use std::process::Command;

use crate::support::{Report, Run, feature_of, kubectl, stdout, up};

fn play(steps: &[&str]) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let feature = dir.path().join("steps.feature");
    std::fs::write(&feature, feature_of(steps)).unwrap();
    Run::start(&[feature.to_str().unwrap()]).expect(0)
}

#[test]
#[ignore = "needs a cluster"]
fn a_restarted_node_needs_no_pod_network_to_get_its_routes_back() {
    up();
    // The lab's network, unlike kindnet, would be quick enough.
    let network = |verb| {
        if std::env::var_os("ZONEFALL_IN_LAB").is_some() {
            stdout(Command::new("docker").args([
                "exec",
                "zonefall-worker",
                "systemctl",
                verb,
                "pod-routes",
            ]));
        }
    };
    network("disable");
    let played = std::panic::catch_unwind(|| {
        play(&[
            r#""cassandra" takes writes at LOCAL_QUORUM"#,
            r#"zone "zone-a" is killed"#,
            "everything is healed",
            r#"keyspace "nvcf_api" has a replica of every row in 3 zones"#,
        ])
    });
    network("enable");
    network("start");
    assert_eq!(played.unwrap().scenario()["verdict"], "pass");
}

#[test]
#[ignore = "needs a cluster"]
fn a_cassandra_member_that_gives_no_address_is_found_all_the_same() {
    let kubeconfig = up();
    let cql = |member, statement: &str| {
        let ask = format!(
            "import cql, os; print(cql.Session('cassandra-{member}.cassandra-members.cassandra-system', \
             'cassandra', os.environ['CASSANDRA_PASSWORD'], 10).query({statement:?}))"
        );
        let ask = shlex::try_quote(&ask).unwrap();
        kubectl(
            &kubeconfig,
            &format!("exec -n nvcf deploy/nvcf-api -- env PYTHONPATH=/program python3 -c {ask}"),
        )
    };
    for member in 0..3 {
        cql(member, "UPDATE system.local SET rpc_address = '0.0.0.0' WHERE key = 'local'");
        assert!(cql(member, "SELECT rpc_address FROM system.local").contains(r"\x00\x00\x00\x00"));
    }
    // A member that starts writes its address anew.
    let report = play(&[
        r#"keyspace "nvcf_api" has a replica of every row in 3 zones"#,
        r#""cassandra" takes writes at LOCAL_QUORUM"#,
        r#"pod "cassandra-system/cassandra-0" is killed"#,
        r#""cassandra" recovers within 30s"#,
        "everything is healed",
        "no acknowledged write is lost",
    ]);
    kubectl(&kubeconfig, "rollout restart -n cassandra-system statefulset/cassandra");
    kubectl(&kubeconfig, "rollout status -n cassandra-system statefulset/cassandra");
    assert!(report.figure("cassandra", "checked") > 0);
}
