//! Mistakes in `client`, `read.count`, rates, and the checks of duplicates and lag.

use crate::{Project, scenario};

const ROUTES: &str = "service: a/b, write: {path: '/{key}'}, read: {path: '/{key}'";

/// The problems of these steps, with this target as `it`.
fn problems(target: &str, steps: &str) -> Vec<String> {
    let project = Project::new();
    project.write(
        "zonefall.yaml",
        format!("commands: {{leader: [x]}}\ntargets:\n  it: {{{target}}}\n"),
    );
    let review =
        project.feature(scenario(&format!("Given \"it\" takes writes\n{steps}"))).check(&[]);
    review.problems.into_iter().map(|problem| problem.message).collect()
}

#[test]
fn each_mistake_names_its_cause() {
    let (lost, twice) = ("Then no acknowledged write is lost", "Then no write is applied twice");
    let (plain, no_group) =
        (format!("http: {{{ROUTES}}}}}"), format!("http: {{{ROUTES}, count: 'n=.'}}}}"));
    let etcd = "etcd: {service: a/b}";
    let cases = [
        (&*no_group, lost, "it has no group"),
        (&plain, twice, "`it` needs `read.count`"),
        (etcd, twice, "a target that can count its writes"),
        (
            etcd,
            r#"Then "it" applies 99% of writes within 5s"#,
            "checks of lag are for a target of kind http",
        ),
        (&plain, r#"Then "it" applies 99% of writes within 50ms"#, "at least 1s"),
        (
            "etcd: {service: a/b}, client: {connections: 2}",
            lost,
            "etcd cannot honour `connections`",
        ),
        ("redis: {service: a/b}, client: {read_timeout: never}", lost, "needs `connections`"),
        ("kafka: {service: a/b, like: t, acks: 1, idempotence: true}", lost, "needs `acks: all`"),
        (
            "kafka: {service: a/b, like: t}, client: {connections: 2}",
            lost,
            "kafka cannot honour `connections`",
        ),
        ("kafka: {service: a/b, like: t, tls: {server_name: a}}", lost, "`server_name`"),
        (
            "mongodb: {service: a/b}, client: {read_timeout: 1s}",
            lost,
            "mongodb cannot honour `read_timeout`",
        ),
        ("mongodb: {service: a/b, write_concern: 0}", lost, "no `w` below 1"),
        (
            "mongodb: {service: a/b, read_concern: linearizable, read_preference: nearest}",
            lost,
            "only the primary",
        ),
        (etcd, r#"And "it" takes 0 writes a second"#, "at least 1 a second"),
        (
            etcd,
            r#"When the zone named by the command "boss" is killed
                  Then no acknowledged write is lost"#,
            "no command `boss`",
        ),
    ];
    for (target, steps, words) in cases {
        let found = problems(target, steps);
        assert!(found.len() == 1 && found[0].contains(words), "{words}: {found:?}");
    }
}

#[test]
fn a_whole_scenario_of_them_is_accepted() {
    let client = "client: {connections: 8, retries: 2, read_timeout: never}";
    let steps = r#"And "it" takes 400 writes a second
        When the zone named by the command "leader" is killed
        Then "it" applies 99% of writes within 30s
        And no write is applied twice"#;
    for target in [
        format!("http: {{{ROUTES}, count: 'n=(.)'}}}}"),
        "rabbitmq: {service: a/b, like: q}".into(),
    ] {
        assert_eq!(problems(&format!("{target}, {client}"), steps), [""; 0]);
    }
}
