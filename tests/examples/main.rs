//! The stacks in `examples/`, and their targets' drivers, on the real servers. All but the first
//! test are ignored by plain `cargo test`; `scripts/test --full` runs them.

mod core;
mod cuts;
mod drivers;
mod example;
mod flawed;
mod forgetting;
mod harsh;
mod healthy;
mod jobs;
mod layers;
mod pressure;
mod search;
mod servers;
mod stacks;
#[allow(dead_code, reason = "the live tests use the rest")]
#[path = "../live/support.rs"]
mod support;
mod tutorial;

#[test]
fn every_example_passes_check() {
    let published = std::fs::read_dir(format!("{}/examples/published", support::ROOT)).unwrap();
    let published =
        published.map(|one| format!("published/{}", one.unwrap().file_name().display()));
    let plain = [
        "postgres",
        "valkey",
        "etcd",
        "orders",
        "gateway",
        "prometheus",
        "rabbitmq",
        "kafka",
        "mariadb",
        "mongodb",
        "shop",
        "found/galera",
    ]
    .map(String::from);
    let official = ["nats", "openbao"].map(|name| format!("official/{name}"));
    for name in plain.into_iter().chain(published).chain(official) {
        let folder = format!("{}/examples/{name}", support::ROOT);
        let said = support::stdout(support::zonefall().current_dir(folder).arg("check"));
        assert!(said.ends_with("no problems\n"), "{said}");
    }
}

#[test]
fn every_promise_passes_check() {
    let examples = [
        "cloudnative-pg",
        "etcd",
        "kafka",
        "mariadb",
        "mongodb",
        "nats",
        "postgres",
        "rabbitmq",
        "orders",
        "gateway",
        "published/nats",
        "published/patroni",
        "official/nats",
        "official/openbao",
    ];
    for folder in examples.map(|name| format!("examples/{name}")).into_iter().chain([".".into()]) {
        let mut check = support::zonefall();
        check.current_dir(format!("{}/{folder}", support::ROOT)).args(["check", "promises"]);
        assert!(support::stdout(&mut check).ends_with("no problems\n"));
    }
}
