//! The sentences for power cuts, disks and links, and those that judge latency and consistency.

use super::{CONFIG, Project, scenario};

fn with_step(step: &str) -> String {
    scenario(&format!("* {step}\n* the audit finds no errors"))
}

#[test]
fn the_contracts_sentences_are_valid() {
    let steps = r#"
* "kv" takes writes and reads at serializable
* "cassandra" takes writes and reads at SERIAL
* "nats" takes writes
* 3 nodes of "nats" lose power
* the disk of zone "zone-a" fills up
* the disks of 2 nodes of "nats" stall
* the link between the pod of the "kv" leader and the zone of a "kv" follower is cut
* the link between a pod of "api" and a pod of "api" is slowed by 1 second
* the link between a random zone and another zone loses 0.5 % of its packets
* 2 pods of "api" are slowed by 200ms
* every pod of "api" loses 20% of their packets
* the link between another zone and a random zone is healed
* "kv" answers 99.9% of probes within 250ms
* no read is stale
* reads are stale
* every member of "nats" holds every acknowledged write within 2m
* at most 15s of acknowledged writes are lost
* "kv" holds no election"#;
    let problems = Project::with_later_targets().feature(scenario(steps)).check(&[]).problems;
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn a_dose_or_a_link_that_makes_no_sense_is_named_with_its_fix() {
    let link = |ends: [&str; 2]| format!("the link between {} is cut", ends.join(" and "));
    for (step, words) in [
        ("a random zone is slowed by 0ms".into(), "at least 1ms"),
        ("a random zone is slowed by -5ms".into(), "a number and a unit"),
        ("a random zone is slowed by 200".into(), "a number and a unit"),
        ("a random zone is slowed by 1m".into(), "limit of 5s"),
        ("a random zone loses 120% of its packets".into(), "from 0.1% to below 100%"),
        ("a random zone loses 0% of its packets".into(), "from 0.1% to below 100%"),
        ("a random zone loses 0.2 of its packets".into(), "such as 20%"),
        ("a random zone loses 100% of its packets".into(), "write `is partitioned`"),
        (link([r#"zone "a""#; 2]), "both ends of the link"),
        (link([r#"the pod of the "kv" leader"#; 2]), "name another for one"),
        (link([r#"every pod of "api""#; 2]), "both ends of the link"),
        (link([r#"zone "a""#, r#"zone "b""#]).replace("cut", "cutt"), r#"and zone "b" is cut`"#),
        (r#"a pod of "api" loses power"#.into(), "name a node or a zone"),
        (r#"the disk of a pod of "api" stalls"#.into(), "name a node or a zone"),
        (r#""api" answers 99% of probes within 3s"#.into(), "raise the target's `timeout`"),
        (link(["a random zone"; 2]).replace("cut", "healed"), "no earlier fault is of a link"),
    ] {
        let review = Project::with_later_targets().feature(with_step(&step)).check(&[]);
        review.has_only("undefined-step", 3, words);
    }
}

#[test]
fn a_check_that_would_have_nothing_to_judge_is_found() {
    for (step, words) in [
        (r#"the link between a random zone and a pod of "apy" is cut"#, "did you mean `api`?"),
        ("the link between a random zone and this zone is cut", "@each-zone"),
        ("no read is stale", "takes writes and reads"),
        ("at most 1s of acknowledged writes are lost", "traffic that writes"),
        (r#""nats" takes writes and reads"#, "reads are for"),
        (r#"every member of "kv" holds every acknowledged write"#, "no earlier step writes to"),
        (r#"every member of "openbao" holds every acknowledged write"#, "is of kind openbao"),
        (r#""cassandra" holds no election"#, "is of kind cassandra"),
        (r#""api" answers 99% of probes within 1s"#, "no traffic to judge"),
    ] {
        let review = Project::with_later_targets().feature(with_step(step)).check(&[]);
        review.has_only("unknown-target", 3, words);
    }
}

#[test]
fn a_fault_of_a_disk_is_refused_only_where_there_is_none() {
    for step in [
        "a random node loses power",
        "the disk of a random node fills up",
        "the disk of a random zone stalls",
    ] {
        let project = Project::new();
        assert!(project.feature(with_step(step)).check(&[]).problems.is_empty());
        let own = CONFIG.lines().find(|line| line.starts_with("cluster:")).unwrap();
        let off = own.replace('}', ", disk: false}");
        for cluster in [&off, "cluster: {context: a}", "cluster: {context: a, disk: false}"] {
            project.write("zonefall.yaml", CONFIG.replace(own, cluster));
            let review = project.check(&[]);
            review.has_only("unknown-target", 3, "no `cluster.disk`");
            review.has_only("unknown-target", 3, "disk: 4Gi");
        }
    }
}

#[test]
fn a_disk_has_a_size_and_a_kind_cluster() {
    let project = Project::new();
    for (cluster, words) in [
        ("{disk: 4}", "such as 512Mi or 4Gi"),
        ("{disk: 1Mi}", "from 64Mi"),
        ("{context: staging, disk: 4Gi}", "cannot be given with `context`"),
    ] {
        project.write("zonefall.yaml", format!("cluster: {cluster}\n"));
        project
            .feature(scenario("* the audit finds no errors"))
            .check(&[])
            .has_only("config", 1, words);
    }
}

#[test]
fn healthy_names_commands_of_the_config() {
    let project = Project::new();
    project.feature(scenario("* the audit finds no errors"));
    let check = |names: &str| {
        project.write("zonefall.yaml", format!("commands: {{quorum: [ls]}}\nhealthy: {names}\n"));
        project.check(&[])
    };
    assert!(check("[quorum]").problems.is_empty() && check("quorum").problems.is_empty());
    let review = check("[quorum, qourum]");
    review.has_only("config", 2, "there is no command `qourum`");
    review.has_only("config", 2, "did you mean `quorum`?");
}
