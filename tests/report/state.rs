use std::collections::BTreeMap;

use proptest::prelude::*;
use zonefall::model::checks::{self, *};
use zonefall::model::history::*;
use zonefall::model::judge::Judgement;
use zonefall::model::judge::Verdict::{self, Fail, Inconclusive, Pass};

use crate::{assert_says, seeded};

const NTS: &str = "NetworkTopologyStrategy";

fn judged(check: Check) -> Judgement {
    checks::judge(&Record::default(), &check)
}

fn keyspace(name: &str, strategy: &str, factors: &[(&str, u32)]) -> Keyspace {
    let factors = factors.iter().map(|(place, factor)| (place.to_string(), *factor)).collect();
    Keyspace { name: name.into(), strategy: strategy.into(), factors }
}

/// Members in ring order, each spelt as its datacenter, rack and zone; `?` is no known zone.
fn ring(members: &str) -> Vec<Member> {
    let member = |(token, word): (i64, &str)| Member {
        address: format!("10.0.0.{token}"),
        datacenter: word[..1].into(),
        rack: word[1..2].into(),
        zone: Some(word[2..].to_owned()).filter(|zone| zone != "?"),
        tokens: vec![token],
        ..Member::default()
    };
    (0..).zip(members.split(' ')).map(member).collect()
}

/// The one number of zones for which the claim passes.
fn zones(keyspace: Keyspace, members: Vec<Member>) -> usize {
    let seen = Ok(Ring { keyspaces: vec![keyspace], members });
    let check = |n| Check::Keyspaces {
        samples: None,
        which: Which::Every,
        claim: KeyspaceClaim::Zones(n),
        seen: seen.clone(),
    };
    let passing: Vec<_> = (0..7).filter(|n| judged(check(*n)).verdict == Pass).collect();
    assert_eq!(passing.len(), 1);
    passing[0]
}

#[test]
fn replicas_are_placed_as_cassandra_places_them() {
    let by_topology = |factor| keyspace("k", NTS, &[("n", factor)]);
    let simple = keyspace("k", "SimpleStrategy", &[("replication_factor", 3)]);
    let cases = [
        (by_topology(3), "n1a n1b n1c", 3),
        (by_topology(1), "n1a n2b n3c", 1),
        (by_topology(5), "n1a n1b", 2),
        // Racks that match zones spread every row, and one rack for all does not.
        (by_topology(3), "n1a n1a n2b n2b n3c", 3),
        (by_topology(3), "n1a n1a n1b n1b n1c", 2),
        (simple.clone(), "n1a n1a n2b n2b n3c", 2),
        // Racks by ordinal, across zones that do not follow them.
        (by_topology(3), "n1a n2b n3c n1b n2a", 2),
        // With two racks for three replicas, the second rack is reached however far away it is.
        (by_topology(3), "n1a n1a n1a n1a n2b", 2),
        // One range is known to be in one zone, wherever the last member is.
        (by_topology(2), "n1? n1a n1a n1b", 1),
        (by_topology(2), "n1a m1c n2b m2d", 2),
        (keyspace("k", NTS, &[("n", 2), ("m", 1)]), "n1a m1c n2b m2d", 3),
        (keyspace("k", NTS, &[("typo", 3)]), "n1a n2b n3c", 0),
        (simple, "n1a m1b n1c", 3),
    ];
    for (keyspace, members, expected) in cases {
        assert_eq!(zones(keyspace.clone(), ring(members)), expected, "{keyspace:?} on {members}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn racks_that_are_zones_spread_every_row(owners in prop::collection::vec(0..6usize, 1..30), factor in 1..5u32) {
        let mut members = ring("n1a n1a n1a n2b n2b n3c");
        members.iter_mut().for_each(|member| member.tokens.clear());
        (-9..).zip(&owners).for_each(|(token, owner)| members[*owner].tokens.push(token));
        let racks: std::collections::BTreeSet<_> = owners.iter().map(|owner| &members[*owner].rack).collect();
        let expected = racks.len().min(factor as usize);
        prop_assert_eq!(zones(keyspace("k", NTS, &[("n", factor)]), members), expected);
    }
}

#[test]
fn a_factor_is_exact_and_needs_the_datacenter() {
    let judge = |which, keyspaces: &[Keyspace]| {
        let claim = KeyspaceClaim::Factor { factor: 3, datacenter: "ncp".into() };
        let seen = Ok(Ring { keyspaces: keyspaces.into(), members: vec![] });
        judged(Check::Keyspaces { samples: None, which, claim, seen })
    };
    let (good, auth) =
        (keyspace("app", NTS, &[("ncp", 3)]), keyspace("system_auth", NTS, &[("ncp", 1)]));
    let both = [good.clone(), auth.clone()];
    assert_eq!(judge(Which::Every, &both).verdict, Pass);
    assert_eq!(judge(Which::Named("app".into()), &both).verdict, Pass);
    assert_says(&judge(Which::Named("system_auth".into()), &both).detail, "{ncp: 1}");
    let absent = judge(Which::Named("ap".into()), &both);
    assert_eq!(
        (absent.verdict, &*absent.detail),
        (Fail, "there is no keyspace ap, only app, system_auth")
    );
    assert_eq!(judge(Which::Every, &[auth]).verdict, Fail);
    let bad = [
        keyspace("system_of_record", NTS, &[("ncp", 1)]),
        keyspace("k", NTS, &[("ncp", 4)]),
        keyspace("k", NTS, &[("dc1", 3)]),
        keyspace("k", "SimpleStrategy", &[("ncp", 3)]),
    ];
    for bad in bad {
        assert_eq!(judge(Which::Every, &[good.clone(), bad.clone()]).verdict, Fail, "{bad:?}");
    }
}

/// Peers, each spelt as its zone and then `L` for the leader, `+` for current or `-` for behind.
fn peers(spelling: &str) -> Vec<Peer> {
    let peer = |word: &str| Peer {
        zone: Some(word[..1].to_owned()).filter(|zone| zone != "?"),
        leader: word.ends_with('L'),
        current: !word.ends_with('-'),
        ..Peer::default()
    };
    spelling.split(' ').map(peer).collect()
}

#[test]
fn streams_and_voters_count_only_current_peers() {
    let stream = |claim, spelling| {
        let stream = Stream { replicas: 3, peers: peers(spelling), ..Stream::default() };
        judged(Check::Streams { which: Which::Every, claim, seen: Ok(vec![stream]) }).verdict
    };
    let current = StreamClaim::Current { replicas: 3, zones: 3 };
    assert_eq!(stream(current.clone(), "aL b+ c+"), Pass);
    for bad in ["a+ b+ c+", "aL b+ c-", "aL b+ b+", "aL b+ ?+", "aL b+ c+ c+"] {
        assert_eq!(stream(current.clone(), bad), Fail, "{bad}");
    }
    assert_eq!([2, 3, 4].map(|n| stream(StreamClaim::Replicas(n), "aL")), [Fail, Pass, Fail]);
    let none = Check::Streams { which: Which::Every, claim: current, seen: Ok(vec![]) };
    assert_eq!(judged(none).verdict, Fail);
    let voters = |expected| judged(Check::Voters { expected, seen: Ok(peers("aL b+ c-")) }).verdict;
    assert_eq!([1, 2, 3].map(voters), [Fail, Pass, Fail]);
}

#[test]
fn a_ring_proves_where_rows_belong_and_no_more() {
    let judge = |claim, datacenter, members| {
        let keyspaces = vec![keyspace("k", NTS, &[(datacenter, 3)])];
        let seen = Ok(Ring { keyspaces, members: ring(members) });
        judged(Check::Keyspaces { samples: None, which: Which::Every, claim, seen })
    };
    assert_says(&judge(KeyspaceClaim::Zones(3), "n", "n1a n2b n3c").detail, "by tokens and racks");
    let unknown = [2, 3].map(|n| judge(KeyspaceClaim::Zones(n), "n", "n1a n2b n3?").verdict);
    assert_eq!(unknown, [Inconclusive, Fail]);
    let factor = |name| {
        let claim = KeyspaceClaim::Factor { factor: 3, datacenter: String::from(name) };
        judge(claim, name, "n1a n2b n3c").verdict
    };
    assert_eq!(["n", "typo"].map(factor), [Pass, Fail]);
}

#[test]
fn a_dead_leader_an_unknown_zone_and_silence_prove_nothing() {
    let stream = |claim, peers| {
        let seen = Ok(vec![Stream { peers, ..Stream::default() }]);
        judged(Check::Streams { which: Which::Every, claim, seen }).verdict
    };
    let voters = |expected, peers| judged(Check::Voters { expected, seen: Ok(peers) }).verdict;
    let current = |replicas| StreamClaim::Current { replicas, zones: 2 };
    let mut beheaded = peers("aL b+ c+");
    beheaded[0].current = false;
    assert_eq!([stream(current(2), beheaded.clone()), voters(2, beheaded)], [Fail; 2]);
    assert_eq!(stream(current(3), peers("aL b+ ?+")), Inconclusive);
    assert_eq!(stream(current(2), peers("aL b+ ?-")), Pass);
    assert_eq!([stream(StreamClaim::Replicas(0), vec![]), voters(0, vec![])], [Inconclusive; 2]);
}

#[test]
fn placement_counts_are_exact_and_of_ready_pods() {
    use WorkloadClaim::*;
    let pod = |node: &str, zone: Option<&str>, ready| PodState {
        node: Some(node.into()),
        zone: zone.map(Into::into),
        ready,
        ..PodState::default()
    };
    let pool = |name: &str| BTreeMap::from([("pool".into(), name.into())]);
    let whole = Workload {
        pods: vec![
            pod("n1", Some("a"), true),
            pod("n1", Some("a"), true),
            pod("n2", None, true),
            pod("n3", Some("c"), false),
            PodState { pending: Some("no room".into()), ..PodState::default() },
        ],
        budgets: [("api".into(), 1)].into(),
        rolling: Some((1, 0)),
        node_labels: [("n1".into(), pool("web")), ("n2".into(), pool("web"))].into(),
    };
    let judge =
        |claim, seen: &Workload| judged(Check::Workload { claim, seen: Ok(seen.clone()) }).verdict;
    let counts: [(fn(usize) -> _, _); 4] =
        [(ReadyPods, 3), (PendingPods, 1), (Nodes, 2), (MayLose, 1)];
    for (claim, n) in counts {
        assert_eq!(
            [n - 1, n, n + 1].map(|n| judge(claim(n), &whole)),
            [Fail, Pass, Fail],
            "{:?}",
            claim(n)
        );
    }
    assert_eq!([0, 1, 2].map(|n| judge(Zones(n), &whole)), [Fail, Inconclusive, Fail]);
    let placed = Workload { pods: whole.pods[..2].into(), ..whole.clone() };
    assert_eq!([0, 1, 2].map(|n| judge(Zones(n), &placed)), [Fail, Pass, Fail]);
    assert_eq!(judge(PendingPods(0), &placed), Pass);
    assert_eq!(judge(PendingPods(0), &Workload::default()), Inconclusive);
    let bare = Workload { pods: whole.pods.clone(), ..Workload::default() };
    let web = || OnNodesLabelled { key: "pool".into(), value: "web".into() };
    let rolls = |surge| RollsOut { surge, unavailable: 0 };
    let verdicts = |claim: WorkloadClaim| {
        [&whole, &bare, &Workload::default()].map(|seen| judge(claim.clone(), seen))
    };
    assert_eq!(verdicts(NoBudget), [Fail, Pass, Inconclusive]);
    assert_eq!(verdicts(web()), [Pass, Fail, Fail]);
    assert_eq!(verdicts(rolls(1)), [Pass, Fail, Fail]);
    assert_eq!(verdicts(rolls(2)), [Fail; 3]);
    let overlap = Workload { budgets: [("a".into(), 1), ("b".into(), 1)].into(), ..whole.clone() };
    assert_eq!(judge(MayLose(1), &overlap), Fail);
}

#[test]
fn drains_rollouts_values_and_audits_can_go_either_way() {
    let either = |check: &dyn Fn(Vec<String>) -> Check| -> [Verdict; 2] {
        [vec![], vec!["something".into()]].map(|items| judged(check(items)).verdict)
    };
    let rollout = |expect_finish, lacks| Check::Rollout {
        expect_finish,
        waited_ms: 5,
        unfinished: Ok(lacks),
    };
    assert_eq!(either(&|refusals| Check::Drain { expect_refusal: true, refusals }), [Fail, Pass]);
    assert_eq!(either(&|refusals| Check::Drain { expect_refusal: false, refusals }), [Pass, Fail]);
    assert_eq!(either(&|lacks| rollout(true, lacks)), [Pass, Fail]);
    assert_eq!(either(&|lacks| rollout(false, lacks)), [Fail, Pass]);
    assert_eq!(either(&|mut said| Check::ValuesRefused { refusal: said.pop() }), [Fail, Pass]);
    assert_eq!(either(&|errors| Check::Audit { errors: Ok(errors) }), [Pass, Fail]);
    assert_eq!(either(&|found| Check::AuditFinds { findings: Ok(found) }), [Fail, Pass]);
}

#[test]
fn evidence_that_could_not_be_had_is_inconclusive() {
    let why = || "timed out".to_owned();
    let tokenless = Ring { keyspaces: vec![keyspace("k", NTS, &[("n", 3)])], members: vec![] };
    let checks = [
        Check::Keyspaces {
            samples: None,
            which: Which::Every,
            claim: KeyspaceClaim::Zones(0),
            seen: Ok(tokenless),
        },
        Check::Keyspaces {
            samples: None,
            which: Which::Every,
            claim: KeyspaceClaim::Zones(3),
            seen: Err(why()),
        },
        Check::Streams { which: Which::Every, claim: StreamClaim::Replicas(3), seen: Err(why()) },
        Check::Voters { expected: 0, seen: Err(why()) },
        Check::Workload { claim: WorkloadClaim::NoBudget, seen: Err(why()) },
        Check::Rollout { expect_finish: false, waited_ms: 0, unfinished: Err(why()) },
        Check::Audit { errors: Err(why()) },
        Check::AuditFinds { findings: Err(why()) },
    ];
    for check in checks {
        let entry = Entry { at: 1, event: Event::Checked(check.clone()) };
        assert_eq!(
            serde_json::from_str::<Entry>(&serde_json::to_string(&entry).unwrap()).unwrap(),
            entry
        );
        assert_eq!(judged(check).verdict, Inconclusive, "{entry:?}");
    }
}
