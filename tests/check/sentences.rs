//! What each sentence means.

use std::time::Duration;

use zonefall::cluster::spec::{ObjectName, Subject, Values};
use zonefall::model::checks::{Availability, KeyspaceClaim, StreamClaim, Which, WorkloadClaim};
use zonefall::plan::sentences::{Disturbance, Dose, Pick, Role, Scope, SetUp, Step, Victim};
use zonefall::plan::targets::Work;
use zonefall::run::checks::Checker;
use zonefall::run::checks::audit::Audit;
use zonefall::run::checks::availability::Serving;
use zonefall::run::checks::chart::Refuses;
use zonefall::run::checks::drain::Drain;
use zonefall::run::checks::durability::Durability;
use zonefall::run::checks::rollout::Rollout;
use zonefall::run::checks::state::{State, StateClaim};
use zonefall::run::vocabulary;

use super::Project;

const TRAFFIC: &str = "* \"api\" takes requests\n* \"cassandra\" takes writes\n";

/// Asserts each sentence's meaning, after these steps.
#[track_caller]
fn assert_meanings<'a>(
    project: &Project,
    before: &str,
    cases: impl IntoIterator<Item = (&'a str, Step)>,
) {
    for (sentence, meaning) in cases {
        let each = if sentence.contains("this node") { "node" } else { "zone" };
        let steps = format!("{before}* {sentence}\n* the audit finds no errors");
        let plan = project.feature(format!("@each-{each}\n{}", super::scenario(&steps))).plan();
        let planned = plan.scenarios[0].steps.iter().nth_back(1).unwrap();
        assert_eq!(format!("{planned:?}"), format!("{meaning:?}"), "{sentence}");
    }
}

fn step(check: impl Checker) -> Step {
    check.step().unwrap()
}

fn api() -> Subject {
    Subject::Target("api".into())
}

fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn set_up() {
    let project = Project::new();
    let deployed = |pairs, wait| SetUp::Deployed { values: values(pairs), wait };
    let fresh = |version: Option<&str>, pairs| SetUp::FreshInstall {
        release: "ref".into(),
        version: version.map(String::from),
        values: values(pairs),
    };
    let cases = [
        ("the stack is ready", SetUp::Ready),
        (
            "the stack is deployed with:\n| a.b | 1.10 |\n| c | |",
            deployed(&[("a.b", "1.10"), ("c", "")], true),
        ),
        (
            "the stack is applied with:\n| key | value |\n| a | x\\|y |",
            deployed(&[("a", "x|y")], false),
        ),
        (
            r#"the manifests in "extra.yaml" are applied"#,
            SetUp::Manifests(project.path("features/extra.yaml")),
        ),
        ("release \"ref\" is freshly installed with:\n| a | 1 |", fresh(None, &[("a", "1")])),
        (
            "release \"ref\" is freshly installed at version \"1.4\" with:\n| a | 1 |",
            fresh(Some("1.4"), &[("a", "1")]),
        ),
        (r#"all "api" pods share a node"#, SetUp::ShareNode(api())),
    ];
    assert_meanings(&project, "", cases.map(|(sentence, step)| (sentence, Step::SetUp(step))));
}

#[test]
fn only_cassandra_has_a_level_and_it_always_does() {
    let on = |target: &str, work| Step::Traffic {
        target: target.into(),
        work,
        writes: None,
        rate: None,
    };
    let cases = [
        (r#""api" takes requests"#, on("api", Work::Request)),
        (r#""nats" takes writes"#, on("nats", Work::Write(None))),
        (r#""openbao" takes reads"#, on("openbao", Work::Read(None))),
        (r#""cassandra" takes writes"#, on("cassandra", Work::Write(Some("LOCAL_QUORUM".into())))),
        (r#""cassandra" takes reads"#, on("cassandra", Work::Read(Some("LOCAL_QUORUM".into())))),
        (r#""cassandra" takes writes at all"#, on("cassandra", Work::Write(Some("ALL".into())))),
        (
            r#""cassandra" takes reads at LOCAL_ONE"#,
            on("cassandra", Work::Read(Some("LOCAL_ONE".into()))),
        ),
    ];
    assert_meanings(&Project::new(), "", cases);
}

#[test]
fn faults_and_victims() {
    use Scope::*;
    let hit = |name, scope, pick| Disturbance::Fault {
        victim: Victim { scope, pick },
        action: vocabulary().faults.iter().find(|fault| fault.name == name).unwrap(),
        peer: None,
        dose: Dose::Whole,
    };
    let of = |count| Pick::Of { subject: api(), count };
    let workload = Subject::Workload(ObjectName { namespace: "shop".into(), name: "web".into() });
    let cases = [
        (r#"zone "zone-a" is killed"#, hit("kill", Zone, Pick::Named("zone-a".into()))),
        (r#"node "zone" is cordoned"#, hit("cordon", Node, Pick::Named("zone".into()))),
        (r#"pod "shop/p" is frozen"#, hit("freeze", Pod, Pick::Named("shop/p".into()))),
        ("this zone is partitioned", hit("partition", Zone, Pick::This)),
        ("this node is drained", hit("drain", Node, Pick::This)),
        ("a random node is removed", hit("remove", Node, Pick::Random)),
        ("another zone is stopped", hit("stop", Zone, Pick::Another)),
        (r#"a pod of "api" is stopped"#, hit("stop", Pod, of(1))),
        (r#"1 pod of "api" is killed"#, hit("kill", Pod, of(1))),
        (r#"2 zones of "api" are killed"#, hit("kill", Zone, of(2))),
        (r#"the kubelet of a node of "api" stops"#, hit("stop-kubelet", Node, of(1))),
        (r#"the kubelets of 2 nodes of "api" stop"#, hit("stop-kubelet", Node, of(2))),
        (r#"the zone with the most "api" pods is killed"#, hit("kill", Zone, Pick::Fullest(api()))),
        (
            r#"the pod of the "nats" leader is killed"#,
            hit("kill", Pod, Pick::Member { target: "nats".into(), role: Role::Leader }),
        ),
        (
            r#"the node of a "nats" follower is killed"#,
            hit("kill", Node, Pick::Member { target: "nats".into(), role: Role::Follower }),
        ),
        (
            r#"the zone of pod "shop/p" is killed"#,
            hit("kill", Zone, Pick::HostOf(ObjectName::parse("shop/p").unwrap())),
        ),
        (
            r#"the nodes labelled "rack=1" are killed"#,
            hit("kill", Node, Pick::Labelled { key: "rack".into(), value: "1".into() }),
        ),
        (r#"a pod of "api" is healed"#, Disturbance::Heal(Victim { scope: Pod, pick: of(1) })),
        ("everything is healed", Disturbance::HealEverything),
        ("everything begins to heal", Disturbance::BeginToHeal),
        (r#""shop/web" is restarted"#, Disturbance::Restart(workload)),
        ("the stack is upgraded", Disturbance::Upgrade(Values::new())),
        ("the stack is upgraded with:\n| a | 1 |", Disturbance::Upgrade(values(&[("a", "1")]))),
        (r#"the command "repair" is run"#, Disturbance::Command("repair".into())),
    ];
    let cases = cases.map(|(sentence, step)| (sentence, Step::Disturb(step)));
    assert_meanings(&Project::new(), "* a random zone is killed\n", cases);
}

#[test]
fn durations() {
    let cases = [("30s pass", 30), ("1m 30s pass", 90), ("2 minutes pass", 120), ("1.5m pass", 90)];
    assert_meanings(&Project::new(), "", cases.map(|(text, n)| (text, Step::Wait(seconds(n)))));
}

#[test]
fn availability() {
    use Availability::*;
    let cases = [
        (r#""api" never fails"#, NeverFails),
        (r#""api" keeps serving"#, KeepsServing),
        (r#""api" is down for at most 0s"#, DownAtMost(0)),
        (r#""api" is degraded for at most 55s"#, DegradedAtMost(55_000)),
        (r#""api" recovers within 1500ms"#, RecoversWithin(1500)),
        (r#""api" is at least 99.9% available"#, AtLeast(99.9)),
        (r#""api" is at least 100 % available"#, AtLeast(100.0)),
        (r#""api" does not recover within 2s"#, DoesNotRecoverWithin(2000)),
        (r#""api" goes down"#, GoesDown),
        (r#""api" is degraded"#, IsDegraded),
        ("“api”  keeps\u{a0}serving\u{200b}", KeepsServing),
    ];
    let check = |claim| step(Serving { target: "api".into(), claim });
    assert_meanings(&Project::new(), TRAFFIC, cases.map(|(text, claim)| (text, check(claim))));
}

#[test]
fn data_and_operations() {
    let lost = |expect_loss, level| step(Durability::Loss { expect_loss, level, within: None });
    let rollout = |expect_finish, n| step(Rollout { expect_finish, within: seconds(n) });
    let cases = [
        ("no acknowledged write is lost", lost(false, None)),
        ("no acknowledged write is lost at LOCAL_ONE", lost(false, Some("LOCAL_ONE".into()))),
        (
            "no acknowledged write is lost within 2m",
            step(Durability::Loss { expect_loss: false, level: None, within: Some(seconds(120)) }),
        ),
        ("acknowledged writes are lost", lost(true, None)),
        ("the drain is refused", step(Drain { expect_refusal: true })),
        ("the drain finishes", step(Drain { expect_refusal: false })),
        ("the rollout finishes within 2m", rollout(true, 120)),
        ("the rollout is stuck for 30s", rollout(false, 30)),
        ("the stack refuses the values:\n| a | b |", step(Refuses(values(&[("a", "b")])))),
        ("the audit finds no errors", step(Audit::NoErrors)),
        (
            r#"the audit finds "drift" in "Deployment/a/b""#,
            step(Audit::Finds { rule: "drift".into(), object: "Deployment/a/b".into() }),
        ),
    ];
    let before = format!("{TRAFFIC}* a random node is drained\n");
    assert_meanings(&Project::new(), &before, cases);
}

#[test]
fn state_waits_a_minute_or_as_long_as_it_says() {
    use StateClaim::*;
    let named = || Which::Named("x".into());
    let factor = || KeyspaceClaim::Factor { factor: 3, datacenter: "ncp".into() };
    let current = |replicas, zones| StreamClaim::Current { replicas, zones };
    let pods = |claim| Workload(api(), claim);
    let cases = [
        (
            r#"keyspace "x" has replication factor 3 in datacenter "ncp""#,
            Keyspaces(named(), factor()),
        ),
        (
            r#"every application keyspace has replication factor 3 in datacenter "ncp""#,
            Keyspaces(Which::Every, factor()),
        ),
        (
            r#"keyspace "x" has a replica of every row in 1 zone"#,
            Keyspaces(named(), KeyspaceClaim::Zones(1)),
        ),
        (
            "every application keyspace has a replica of every row in 3 zones",
            Keyspaces(Which::Every, KeyspaceClaim::Zones(3)),
        ),
        (r#"stream "x" has 1 replica"#, Streams(named(), StreamClaim::Replicas(1))),
        ("every stream has 3 replicas", Streams(Which::Every, StreamClaim::Replicas(3))),
        (r#"stream "x" has 3 current replicas in 2 zones"#, Streams(named(), current(3, 2))),
        ("every stream has 1 current replica in 1 zone", Streams(Which::Every, current(1, 1))),
        (r#""openbao" has 3 voters"#, Voters { target: "openbao".into(), voters: 3 }),
        (r#""api" has 2 ready pods"#, pods(WorkloadClaim::ReadyPods(2))),
        (r#""api" has 1 pending pod"#, pods(WorkloadClaim::PendingPods(1))),
        (r#""api" runs on 2 nodes"#, pods(WorkloadClaim::Nodes(2))),
        (r#""api" runs in 1 zone"#, pods(WorkloadClaim::Zones(1))),
        (r#""api" may lose 0 pods by its disruption budget"#, pods(WorkloadClaim::MayLose(0))),
        (r#""api" has no disruption budget"#, pods(WorkloadClaim::NoBudget)),
        (
            r#""api" rolls out with 1 surge pod and 0 unavailable"#,
            pods(WorkloadClaim::RollsOut { surge: 1, unavailable: 0 }),
        ),
        (
            r#""api" runs on nodes labelled "a.io/k=v""#,
            pods(WorkloadClaim::OnNodesLabelled { key: "a.io/k".into(), value: "v".into() }),
        ),
    ];
    let project = Project::new();
    for (text, claim) in cases {
        let check = |n| step(State { claim: claim.clone(), within: seconds(n) });
        assert_meanings(
            &project,
            "",
            [(text, check(60)), (&format!("{text} within 5m"), check(300))],
        );
    }
}
