//! What each kind of target can be asked.

use super::{Project, scenario};

fn with_target(target: &str) -> Project {
    let project = Project::new();
    project.write("zonefall.yaml", format!("targets:\n  it:\n    {target}\n"));
    project
}

#[test]
fn the_contracts_targets_and_sentences_are_valid() {
    let project = Project::new();
    project.write("zonefall.yaml", r#"
commands: {smoke: [make, smoke]}
targets:
  db:    {postgres: {service: shop/db-rw, database: shop, username: app, password: {env: DB_PASSWORD}}}
  cache: {redis: {service: shop/valkey, sentinel: mymaster}}
  kv:    {etcd: {service: shop/etcd}}
  rpc:   {grpc: {service: shop/rpc, port: 9090}}
  mail:  {tcp: {service: shop/smtp, port: 25}}
  prom:  {prometheus: {service: monitoring/prometheus}}
  orders:
    http:
      service: shop/web
      write: {method: PUT, path: "/orders/{key}", body: '{"id": "{key}"}'}
      read: {path: "/orders/{key}"}
"#);
    let steps = r#"
* "db" takes writes
* "cache" takes reads
* "kv" takes reads at Serializable
* "orders" takes writes
* "rpc" takes requests
* "mail" takes requests
* the pod of a "db" follower is killed
* the zone of a pod labeled "role=primary" is frozen
* every pod of "orders" is killed
* the command "smoke" succeeds within 2m
* "prom" raises the alert "ZoneDown"
* "orders" has at least 2 ready pods
* no pod of "orders" restarts"#;
    let problems = project.feature(scenario(steps)).check(&[]).problems;
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn a_target_is_asked_only_for_what_it_can_do() {
    for (step, kind, words) in [
        (r#""api" takes reads"#, "unknown-target", "needs `write` and `read`"),
        (r#""prom" takes requests"#, "unknown-target", "of kind http, grpc or tcp"),
        (r#""db" takes reads at serializable"#, "unknown-target", "levels are for"),
        (r#""kv" takes writes at ONE"#, "unknown-target", "levels are for"),
        (r#""kv" takes reads at ONE"#, "undefined-step", "linearizable, serializable"),
        (r#""cassandra" takes reads at linearizable"#, "undefined-step", "LOCAL_QUORUM"),
        (r#""db" has 3 voters"#, "unknown-target", "openbao, mysql, mongodb or etcd"),
        (r#""kv" has 2 standbys"#, "unknown-target", "postgres, mysql or redis"),
        (r#""api" raises no alert"#, "unknown-target", "of kind prometheus"),
        (r#"the pod of the "db" meta leader is killed"#, "unknown-target", "of kind nats"),
        (r#""prom" raises the alert "A""#, "undefined-step", "no earlier fault"),
        (r#""api" has at least 0 ready pods"#, "undefined-step", "could never fail"),
        (r#"the command "repiar" succeeds"#, "unknown-target", "did you mean `repair`?"),
    ] {
        let feature = scenario(&format!("* {step}\n* the audit finds no errors"));
        Project::with_later_targets().feature(feature).check(&[]).has_only(kind, 3, words);
    }
}

#[test]
fn keys_that_do_not_go_together_are_named() {
    for (target, words) in [
        (
            "http: {service: a/b, write: {path: /orders}, read: {path: '/{key}'}}",
            "`write` has no `{key}`",
        ),
        (
            "http: {service: a/b, write: {path: '/{key}'}, read: {path: /orders}}",
            "`read` has no `{key}`",
        ),
        ("http: {service: a/b, write: {path: '/{key}'}}", "`write` and `read` go together"),
        ("http: {service: a/b, delete: {path: '/{key}'}}", "`delete` needs"),
        ("redis: {service: a/b, sentinel_password: {env: P}}", "needs `sentinel`"),
        ("postgres: {service: a/b, password: hunter2}", "must not be written in this file"),
        ("etcd: {service: a/b, username: root}", "go together"),
        ("grpc: {service: a/b}", "needs `port`"),
    ] {
        with_target(target).check(&[]).has_only("config", 3, words);
    }
}
