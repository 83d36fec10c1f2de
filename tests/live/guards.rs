//! What keeps a run from doing more to somebody else's cluster than they agreed to.

use std::process::Command;

use crate::support::{
    FOREIGN, Run, STAGING, cordoned, feature_of, kubectl, on_staging, stdout, up, with,
};

/// All that `zonefall run` prints, which must end with this exit code.
#[track_caller]
fn says(mut zonefall: Command, args: &[&str], code: i32) -> String {
    let out = tempfile::tempdir().unwrap();
    let output = zonefall.arg("run").args(args).arg("--out").arg(out.path()).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

#[test]
#[ignore = "needs a cluster"]
fn a_run_needs_consent_one_zone_a_healthy_stack_and_the_lease() {
    let kubeconfig = up();
    let expect = |args: &[&str], code, words: &str| {
        let said = says(with(&kubeconfig), args, code);
        assert!(said.contains(words), "{said}");
    };
    let cordon = on_staging("@cordon", FOREIGN);
    let unasked = &cordon[..5];
    expect(unasked, 2, "allow it with --yes");
    expect(&[unasked, &["--dry-run"]].concat(), 0, "would cordon zone zone-a: zonefall-worker\n");
    expect(&[unasked, &["--dry-run"]].concat(), 0, "agent pods in the namespace `zonefall`");
    for two_zones in ["@cordon-two", "@cordon-in-recovery"] {
        expect(&on_staging(two_zones, STAGING), 2, "`guards.max_zones` is 1");
    }

    kubectl(&kubeconfig, "create deployment broken --namespace nvcf --image absent");
    let unhealthy = says(with(&kubeconfig), &cordon, 3);
    kubectl(&kubeconfig, "delete deployment broken --namespace nvcf --cascade=foreground");
    assert!(unhealthy.contains("refusing to start on an unhealthy stack"), "{unhealthy}");
    assert_eq!(cordoned(&kubeconfig), "");

    let mut first = Run::start_with(with(&kubeconfig), &cordon);
    first.until("fault_confirmed");
    expect(&cordon, 4, "another zonefall run is using this cluster");
    first.expect(0);
}

#[test]
#[ignore = "needs a cluster"]
fn an_abort_condition_heals_at_once_and_no_further_scenario_starts() {
    let report = Run::start_with(with(up()), &on_staging("@abort", STAGING)).expect(3);
    assert_eq!(report.result["scenarios"].as_array().unwrap().len(), 1);
    assert!(report.first("inconclusive").1.contains("\"singleton\" has been down for 3s"));
    // Left to Kubernetes, the fault would not even have been confirmed for 40 s.
    assert!(report.figure("singleton", "down_ms") < 20_000);
}

#[test]
#[ignore = "needs a cluster"]
fn the_nvcf_profile_finds_its_targets_and_a_wrong_password_is_no_outage() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    let (config, feature) = (dir.path().join("nvcf.yaml"), dir.path().join("nvcf.feature"));
    // The reference stack's NATS has no nkey.
    let nats = "{nats: {service: nats-system/nats, like: CreateNvcaFunctionTaskStream}}";
    let text =
        format!("profile: nvcf\ncluster: {{context: kind-zonefall}}\ntargets: {{nats: {nats}}}");
    std::fs::write(&config, text).unwrap();
    let text = r#"Feature: The profile
  Scenario: Its targets answer
    Given "api" takes requests
    And "cassandra" takes writes
    And "openbao" takes writes
    When a random node is cordoned
    Then "api" never fails
    And no acknowledged write is lost
"#;
    std::fs::write(&feature, text).unwrap();
    let run = |password: &str, code| {
        let mut zonefall = with(&kubeconfig);
        zonefall.env("CASSANDRA_USER", "cassandra").env("CASSANDRA_PASSWORD", password);
        let args = [feature.to_str().unwrap(), "--yes", "--config", config.to_str().unwrap()];
        says(zonefall, &args, code)
    };

    let refused = run("wrong-password", 2);
    assert!(refused.contains("Cassandra refused the username or password"), "{refused}");
    assert!(!refused.contains("is cordoned"), "{refused}");
    assert_eq!(stdout(with(&kubeconfig).args(["heal", "--config", FOREIGN])), "nothing to heal\n");
    let password = "--output 'go-template={{base64decode .data.password}}'";
    let secret = format!("get secret cassandra --namespace cassandra-system {password}");
    run(&kubectl(&kubeconfig, &secret), 0);
}

#[test]
#[ignore = "needs a cluster"]
fn a_dry_run_asks_each_store_for_its_like() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    let (config, feature) = (dir.path().join("zonefall.yaml"), dir.path().join("db.feature"));
    let steps =
        ["\"db\" takes writes", "a random node is cordoned", "no acknowledged write is lost"];
    std::fs::write(&feature, feature_of(&steps)).unwrap();
    let password = "password: {secret: cassandra-system/cassandra, key: password}";
    let cassandra = format!(
        "cassandra: {{service: cassandra-system/cassandra, username: cassandra, {password}"
    );
    for (store, like) in
        [(&*cassandra, "nvcf_api"), ("nats: {service: nats-system/nats", "NvcfApiEvents")]
    {
        let dry_run = |like: &str, code| {
            let target = format!("db: {{{store}, like: {like}}}}}");
            let text = format!("cluster: {{context: kind-zonefall}}\ntargets: {{{target}}}");
            std::fs::write(&config, text).unwrap();
            let args =
                [feature.to_str().unwrap(), "--dry-run", "--config", config.to_str().unwrap()];
            says(with(&kubeconfig), &args, code)
        };
        let (right, wrong) = (dry_run(like, 0), dry_run("absent", 2));
        assert!(
            right.contains(&format!("Checked: \"db\" accepts its login and has `{like}`")),
            "{right}"
        );
        assert!(
            wrong.contains("db.feature:3: ") && wrong.contains("\"absent\" (`like`)"),
            "{wrong}"
        );
    }
}
