//! A pass needs evidence, and the reports hide nothing that the verdict left out.

use proptest::prelude::*;
use zonefall::model::checks::Availability::*;
use zonefall::model::checks::{self, *};
use zonefall::model::history::*;
use zonefall::model::judge::Verdict::{Fail, Inconclusive, Pass};
use zonefall::model::judge::{self, RunResult};

use crate::story::*;
use crate::{assert_says, folder, json, read, seeded, zonefall};

/// A kill, and then a row of these checks.
fn row(fails: impl Fn(Millis) -> bool, checks: &[(&str, Check)]) -> Story {
    let mut story = Story::new();
    story.traffic(traffic(0, "api", Operation::Request), END, fails);
    story.step(FAULT, r#"zone "zone-b" is killed"#, kill());
    for (text, check) in checks {
        story.step(CLOSE, text, [Event::Checked(check.clone())]);
    }
    story.at(END, Event::ScenarioEnded { traffic_until: T0 + END, evidence: None, trouble: None });
    story
}

fn down_24s(at: Millis) -> bool {
    (FAULT..FAULT + 24_000).contains(&at)
}

#[test]
fn down_time_is_degraded_time_unless_the_row_bounds_it() {
    let degraded = (r#""api" is degraded for at most 1s"#, claim(DegradedAtMost(1000)));
    let down = (r#""api" is down for at most 30s"#, claim(DownAtMost(30_000)));
    let alone = row(down_24s, std::slice::from_ref(&degraded)).judged();
    assert_eq!(alone.verdict, Fail);
    assert_says(&alone.reason.unwrap(), "down time counts as degraded");
    assert_eq!(row(down_24s, &[down.clone(), degraded.clone()]).judged().verdict, Pass);

    let mut both = row(down_24s, &[degraded.clone(), down.clone()]);
    assert_eq!(both.judged().verdict, Pass);
    // As it is shown while the run goes on.
    both.entries.truncate(both.entries.len() - 4);
    assert_eq!(judge::step(&both.record(), 2).verdict, Pass);

    let later = Window { during: T0 + CLOSE..T0 + END, ..window() };
    let next_row = Check::Availability { claim: DownAtMost(0), traffic: vec![0], window: later };
    assert_eq!(row(down_24s, &[degraded, (down.0, next_row)]).judged().verdict, Fail);
}

#[test]
fn a_fault_after_the_last_check_is_unanswered_but_a_command_is_clean_up() {
    let closing = |action, text| {
        let fault = Fault {
            id: 1,
            action,
            victim: "it".into(),
            nodes: vec![],
            pods: vec![],
            peers: vec![],
        };
        let landed = Event::FaultConfirmed { fault: 1, landed: true, detail: String::new() };
        let mut story = Story::healthy();
        story.step(END, text, [Event::FaultStarted(fault), landed]);
        story.judged()
    };
    assert_eq!(closing("command".parse().unwrap(), r#"the command "tidy" is run"#).verdict, Pass);
    assert_eq!(
        closing("freeze".parse().unwrap(), "a random node is frozen").reason.unwrap(),
        "no check follows freeze it"
    );
}

#[test]
fn a_check_or_a_fault_with_no_line_of_its_own_gets_no_tick() {
    let checks = [
        (r#""api" recovers within 30s"#, claim(RecoversWithin(30_000))),
        (r#""api" never fails"#, claim(NeverFails)),
    ];
    let unchecked = row(down_24s, &checks).without(|e| *e == Event::Checked(claim(NeverFails)));
    assert_eq!(unchecked.judged().steps[3].detail, "the history has no evidence for this check");
    let unharmed = Story::healthy()
        .without(|e| matches!(e, Event::FaultStarted(_) | Event::FaultConfirmed { .. }));
    for story in [unchecked, unharmed] {
        assert_eq!(story.judged().verdict, Inconclusive);
    }
}

#[test]
fn failures_outside_every_window_are_shown_and_change_nothing() {
    // A claim that the target was hurt does not last, so nothing looks at the heal.
    let hurt = Story::zone_kill(|at| {
        (CLOSE - 12_000..CLOSE - 11_900).contains(&at) || (75_000..77_000).contains(&at)
    });
    let dir = folder(&run(&[hurt.edit(|event| {
        if let Event::Checked(check) = event {
            *check = claim(IsDegraded);
        }
    })]));
    let output = zonefall("report", &[&dir], &[]);
    assert_eq!(output.code, 0);
    for text in [output.stdout, read(&dir, "summary.md"), read(&dir, "report.html")] {
        assert_says(&text, "not judged, being outside every window: 100 failed probes of api");
    }
    let api = &json(&dir, "result.json")["scenarios"][0]["targets"]["api"];
    assert_eq!([&api["unjudged"], &api["failed"]], [100, 105]);
}

/// Its node is the one that is killed.
fn insider(id: usize, target: &str, operation: Operation) -> Traffic {
    let (node, zone) = ("worker2".into(), Some("zone-b".into()));
    Traffic { node, zone, ..traffic(id, target, operation) }
}

#[test]
fn an_agent_inside_the_fault_is_shown_apart_from_the_targets_figures() {
    let mut story = Story::down_for(600);
    let ended = story.entries.pop().unwrap();
    story.traffic(insider(1, "api", Operation::Request), END, |at| (FAULT..79_000).contains(&at));
    story.entries.push(ended);
    let healed = story.entries.iter_mut().find(|one| matches!(one.event, Event::Healed { .. }));
    healed.unwrap().at = T0 + 79_000;
    let dir = folder(&run(&[story]));
    let output = zonefall("report", &[&dir], &["-v"]);
    assert_eq!(output.code, 0);
    let (outside, inside) = output.stdout.split_once("inside the fault").unwrap();
    assert!(!outside.contains("69 s") && inside.contains("69 s"), "{}", output.stdout);
    let api = &json(&dir, "result.json")["scenarios"][0]["targets"]["api"];
    assert_eq!([&api["recovery_ms"], &api["failed"], &api["unjudged"]], [600, 30, 0]);
    assert_eq!([0, 1].map(|n| &api["clients"][n]["inside_fault"]), [false, true]);

    let stored: RunResult = serde_json::from_str(&read(&dir, "result.json")).unwrap();
    assert_eq!(serde_json::to_value(stored).unwrap(), json(&dir, "result.json"));
}

#[test]
fn what_was_acknowledged_inside_a_fault_must_not_be_lost() {
    let verdict = |action: Action, gap: std::ops::Range<u64>, found| {
        let mut story = Story::healthy().edit(|event| {
            if let Event::FaultStarted(fault) = event {
                fault.action = action.clone();
            }
        });
        story.traffic(insider(1, "nats", Operation::Write(None)), END, |_| false);
        story.entries.retain(
            |e| !matches!(&e.event, Event::Probes(p) if p.traffic == 1 && gap.contains(&p.first)),
        );
        let read_backs = vec![ReadBack {
            has_failed_writes: false,
            repeats: None,
            missing: None,
            traffic: 1,
            writes: 4500,
            found: Ok(found),
        }];
        checks::judge(&story.record(), &Check::Durability { expect_loss: false, read_backs })
            .verdict
    };
    assert_eq!(verdict("partition".parse().unwrap(), 0..0, vec![0..900, 901..4500]), Fail);
    // A frozen agent makes no writes. One that is cut off does, and must tell of them all.
    assert_eq!(verdict("freeze".parse().unwrap(), 500..3500, vec![0..500, 3500..4500]), Pass);
    assert_eq!(verdict("freeze".parse().unwrap(), 500..3500, vec![0..499, 3500..4500]), Fail);
    assert_eq!(
        verdict("freeze".parse().unwrap(), 500..4000, vec![0..500, 4000..4500]),
        Inconclusive
    );
    assert_eq!(
        verdict("partition".parse().unwrap(), 500..3500, vec![0..500, 3500..4500]),
        Inconclusive
    );
}

#[test]
fn the_report_says_where_dns_ran() {
    let said = |homes: &[&str]| {
        let pods = homes.iter().map(|node| PodState {
            name: format!("kube-system/coredns-{node}"),
            node: Some((*node).into()),
            ready: true,
            ..PodState::default()
        });
        let placement = Event::Placement { moment: Moment::Before, pods: pods.collect() };
        let mut entries = run(&[Story::healthy().with(FAULT, placement)]);
        let nodes = ["a", "b"].map(|name| NodeState { name: name.into(), ..NodeState::default() });
        let event = Event::Environment(Environment { nodes: nodes.into(), ..Default::default() });
        entries.insert(1, Entry { at: T0, event });
        zonefall("report", &[&folder(&entries)], &["-v"]).stdout
    };
    assert_says(&said(&["a", "b"]), "DNS: a replica on every node");
    assert_says(&said(&["a"]), "DNS: on a\n");
}

/// Few enough lines to drop each in turn.
fn short(stories: Vec<Story>) -> Vec<Entry> {
    let mut entries = run(&stories);
    entries.retain(|entry| !matches!(entry.event, Event::Probes(_)));
    let each = (0..entries.len()).rev();
    for index in
        each.filter(|at| matches!(entries[*at].event, Event::TrafficStarted(_))).collect::<Vec<_>>()
    {
        entries.insert(index + 1, Entry { at: T0, event: batch(0, 0..4500, |n| n == 600) });
    }
    entries
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..seeded() })]

    #[test]
    fn dropping_any_line_never_turns_a_fail_into_a_pass(before in 0..3usize, shared: bool, second: bool) {
        let holds = (r#""api" keeps serving"#, claim(KeepsServing));
        let mut checks = vec![holds.clone(); before];
        checks.push((r#""api" never fails"#, claim(NeverFails)));
        let mut failing = row(|_| false, &checks);
        if shared {
            // One step with two pieces of evidence, as where a check asks two stores.
            let place = failing.entries.len() - 2;
            failing.entries.insert(place, Entry { at: T0 + CLOSE, event: Event::Checked(holds.1) });
        }
        let mut stories = vec![failing, Story::healthy()];
        stories.rotate_left(second.into());
        let dir = folder(&short(stories));
        let verdict = || Run::read(&dir.path().join(FILE), |text| zonefall::run::vocabulary().kind_of(text)).map(|run| judge::run(&run).verdict).ok();
        prop_assert_eq!(verdict(), Some(Fail));
        let whole = read(&dir, FILE);
        for dropped in 0..whole.lines().count() {
            let mut lines: Vec<_> = whole.lines().collect();
            let gone = lines.remove(dropped);
            std::fs::write(dir.path().join(FILE), lines.join("\n")).unwrap();
            prop_assert_ne!(verdict(), Some(Pass), "without {}", gone);
        }
    }

    #[test]
    fn a_check_of_one_target_never_changes_the_verdict_on_another(own in 0..3000i64, other in 0..3000i64, which in 0..3usize) {
        let degraded = (r#""api" is degraded for at most 1s"#, claim(DegradedAtMost(1000)));
        let (text, bound) = [
            (r#""web" keeps serving"#, KeepsServing),
            (r#""web" never fails"#, NeverFails),
            (r#""web" is down for at most 9s"#, DownAtMost(9000)),
        ][which];
        let of_web = (text, Check::Availability { claim: bound, traffic: vec![1], window: window() });
        let of_api = |checks: &[_]| {
            let mut story = row(|at| (FAULT..FAULT + own).contains(&at), checks);
            story.traffic(traffic(1, "web", Operation::Request), END, |at| (FAULT..FAULT + other).contains(&at));
            judge::step(&story.record(), 2)
        };
        prop_assert_eq!(of_api(std::slice::from_ref(&degraded)), of_api(&[degraded, of_web]));
    }
}

#[test]
fn a_replica_that_lacks_its_rows_fails_though_the_tokens_are_right() {
    let code = |samples: &str| {
        let keyspace = Keyspace {
            name: "k".into(),
            strategy: "SimpleStrategy".into(),
            factors: [("replication_factor".into(), 1)].into(),
        };
        let member = Member { zone: Some("a".into()), tokens: vec![1], ..Member::default() };
        let seen = Ok(Ring { keyspaces: vec![keyspace], members: vec![member] });
        let check = Check::Keyspaces {
            which: Which::Every,
            claim: KeyspaceClaim::Zones(1),
            seen,
            samples: None,
        };
        let mut story = Story::healthy();
        let end = story.entries.pop();
        story.step(
            END,
            r#"keyspace "k" has a replica of every row in 1 zone"#,
            [Event::Checked(check)],
        );
        story.entries.extend(end);
        let dir = folder(&run(&[story]));
        let with = format!(r#""samples":{samples},"check":"keyspaces""#);
        let history = read(&dir, FILE).replace(r#""check":"keyspaces""#, &with);
        std::fs::write(dir.path().join(FILE), history).unwrap();
        zonefall("report", &[&dir], &[]).code
    };
    assert_eq!(code(r#"{"Ok":[{"keyspace":"k","rows":9,"lacking":{}}]}"#), 0);
    assert_eq!(code(r#"{"Ok":[{"keyspace":"k","rows":9,"lacking":{"10.0.0.1":1}}]}"#), 1);
    assert_eq!(code(r#"{"Err":"a member is down"}"#), 3);
}

#[test]
fn a_loss_is_summed_up_for_its_target_and_laid_to_its_agents() {
    let mut story = Story::new();
    story.traffic(traffic(0, "nats", Operation::Write(None)), END, |_| false);
    story.traffic(insider(1, "nats", Operation::Write(None)), END, |_| false);
    let read_back = |(traffic, from)| ReadBack {
        has_failed_writes: false,
        repeats: None,
        missing: None,
        traffic,
        writes: 100,
        found: Ok(vec![from..50, 50..100]),
    };
    let check = Check::Durability {
        expect_loss: false,
        read_backs: [(0, 0), (1, 7)].map(read_back).into(),
    };
    let detail = checks::judge(&story.record(), &check).detail;
    assert_eq!(detail, "nats lost 7 of 200 acknowledged writes (7 from zone-b)");

    story.step(CLOSE, "no acknowledged write is lost", [Event::Checked(check)]);
    let dir = folder(&run(&[story]));
    let said = zonefall("report", &[&dir], &[]).stdout;
    assert_says(&said, "lost writes of nats were acknowledged to zone-b between +0 s and +0.13 s");
    let clients = &json(&dir, "result.json")["scenarios"][0]["targets"]["nats"]["clients"];
    assert_eq!(clients[1]["lost_between_ms"], serde_json::json!([T0, T0 + 121]));
}
