//! A verdict speaks for all that clients saw: after a window, in flight as it opened, and from a
//! healed zone.

use std::ops::Range;

use zonefall::model::checks::Availability::*;
use zonefall::model::checks::*;
use zonefall::model::history::*;
use zonefall::model::judge::Verdict::{self, Fail, Inconclusive, Pass};

use crate::story::*;
use crate::{assert_says, folder, zonefall};

const HEAL: Millis = 100_000;
const HEALED: Millis = 120_000;
const STOP: Millis = 150_000;

fn during(times: Range<Millis>) -> impl Fn(Millis) -> bool {
    move |at| times.contains(&at)
}

/// A kill, this claim, a wait, and then a heal that no step asks for. `more` adds traffic and steps.
fn told(
    what: Availability,
    fails: impl Fn(Millis) -> bool,
    more: impl FnOnce(&mut Story),
) -> Story {
    let mut story = Story::new();
    story.traffic(traffic(0, "api", Operation::Request), STOP, fails);
    story.step(FAULT, r#"zone "zone-b" is killed"#, kill());
    story.step(CLOSE, r#""api" keeps serving"#, [Event::Checked(claim(what))]);
    story.step(HEAL, "30s pass", []);
    story.at(HEAL, Event::HealStarted { faults: vec![0] });
    story.at(HEALED, Event::Healed { faults: vec![0] });
    more(&mut story);
    story
        .at(STOP, Event::ScenarioEnded { traffic_until: T0 + STOP, evidence: None, trouble: None });
    story
}

fn verdict(what: Availability, fails: impl Fn(Millis) -> bool) -> Verdict {
    told(what, fails, |_| ()).judged().verdict
}

fn check_api(story: &mut Story, claim: Availability, during: Range<Millis>) {
    let window =
        Window { during: T0 + during.start..T0 + during.end, disturbed: T0 + during.start };
    let check = Check::Availability { claim, traffic: vec![0], window };
    story.step(during.end, r#""api" goes down"#, [Event::Checked(check)]);
}

#[test]
fn a_claim_goes_on_holding_through_a_wait_and_a_heal_and_says_when_it_broke() {
    let claims = [
        NeverFails,
        KeepsServing,
        DownAtMost(9000),
        DegradedAtMost(9000),
        RecoversWithin(5000),
        AtLeast(95.0),
    ];
    for claim in claims {
        assert_eq!(verdict(claim, |_| false), Pass, "{claim:?}");
        for (outage, when) in [
            (80_000..94_000, "by +90 s"),
            (103_000..117_000, "during the heal that began at +90 s"),
        ] {
            let result = told(claim, during(outage), |_| ()).judged();
            assert!(result.verdict == Fail && result.steps[2].broke_later, "{claim:?} {when}");
            assert_says(&result.steps[2].detail, &format!("it broke {when}"));
        }
    }
}

#[test]
fn each_heal_gets_the_whole_bound_and_a_wait_gets_only_what_is_left() {
    let twice =
        |again: Millis| move |at| during(20_000..26_000)(at) || during(again..again + 6000)(at);
    assert_eq!(verdict(DownAtMost(9000), twice(103_000)), Pass);
    assert_eq!(verdict(DownAtMost(9000), twice(80_000)), Fail);
    assert_eq!(verdict(RecoversWithin(20_000), twice(103_000)), Pass);
    assert_eq!(verdict(KeepsServing, during(99_000..99_500)), Pass, "a retry gets through");
}

#[test]
fn a_bound_on_latency_lasts_too() {
    let story = told(NeverFails, during(103_000..117_000), |_| ()).edit(|event| {
        if let Event::Checked(check) = event {
            *check = Check::Latency {
                percent: 99.0,
                within_ms: 250,
                traffic: vec![0],
                window: window(),
            };
        }
    });
    assert_says(&story.judged().reason.unwrap(), "it broke during the heal");
}

#[test]
fn a_claim_ends_with_the_next_fault_or_the_targets_next_check() {
    let expected = told(NeverFails, during(103_000..117_000), |story| {
        check_api(story, GoesDown, HEAL..135_000)
    });
    assert_eq!(expected.judged().verdict, Pass);
    let again = told(NeverFails, during(124_000..130_000), |story| {
        let (nodes, pods, peers) = (vec![], vec!["ns/api-1".into()], vec![]);
        let fault = Fault {
            id: 1,
            action: "kill".parse().unwrap(),
            victim: "it".into(),
            nodes,
            pods,
            peers,
        };
        let landed = Event::FaultConfirmed { fault: 1, landed: true, detail: String::new() };
        story.step(125_000, r#"a pod of "api" is killed"#, [Event::FaultStarted(fault), landed]);
        check_api(story, GoesDown, 125_000..140_000);
    });
    assert_eq!(again.judged().steps[2].verdict, Fail, "it failed before the fault");
    assert_eq!(slow(again).judged().verdict, Pass, "those probes were in flight at the fault");
}

/// Every probe that fails takes its whole timeout.
fn slow(story: Story) -> Story {
    story.edit(|event| {
        if let Event::Probes(Probes { first, latency_us, failures, .. }) = event {
            failures.iter().for_each(|one| latency_us[(one.number - *first) as usize] = 2_000_000);
        }
    })
}

#[test]
fn a_probe_that_is_in_flight_as_a_window_opens_belongs_to_it() {
    for claim in [NeverFails, KeepsServing, AtLeast(99.0)] {
        let story = told(claim, during(FAULT - 1500..FAULT), |_| ()).edit(|event| {
            if let Event::Baseline { during } = event {
                during.end = T0 + 5000;
            }
        });
        assert_eq!(
            [story.judged().verdict, slow(story).judged().verdict],
            [Pass, Fail],
            "{claim:?}"
        );
    }
}

/// A client in the zone that was killed, which starts again during the heal.
fn rejoin(story: &mut Story, fails: impl Fn(Millis) -> bool) {
    let schedule = Schedule { start: T0 + 110_000, rate: 50 };
    let (node, zone) = ("worker2".into(), Some("zone-b".into()));
    let back =
        Traffic { node, zone, schedule, rejoined: true, ..traffic(1, "api", Operation::Request) };
    story.at(110_000, Event::TrafficStarted(back));
    let all = 0..schedule.count_before(T0 + STOP);
    story.at(STOP, batch(1, all, |number| fails(schedule.due(number) - T0)));
}

#[test]
fn a_zones_clients_count_again_from_the_end_of_its_heal() {
    let judged =
        |fails| told(KeepsServing, |_| false, |story| rejoin(story, during(fails))).judged();
    assert_eq!(judged(110_000..HEALED).verdict, Pass);
    assert_says(
        &judged(110_000..HEALED + 4000).reason.unwrap(),
        "api from zone-b after the heal down 4 s",
    );
    let holed = told(KeepsServing, |_| false, |story| rejoin(story, |_| false));
    let holed = holed.without(|event| matches!(event, Event::Probes(batch) if batch.traffic == 1));
    assert_eq!(holed.judged().verdict, Inconclusive);
}

#[test]
fn a_target_must_come_back_though_no_check_asks_it_to() {
    let awaited = |story: &mut Story| story.at(HEALED, Event::ServiceAwaited { within_ms: 30_000 });
    let judged = |until| told(GoesDown, during(FAULT..until), awaited).judged();
    assert_eq!(judged(140_000).verdict, Pass);
    assert_says(&judged(STOP).reason.unwrap(), "api did not come back within 30 s");
    assert_eq!(verdict(GoesDown, during(FAULT..STOP)), Fail, "in a record with no wait too");
    let late = |at| during(FAULT..30_000)(at) || at >= STOP - 3000;
    assert_eq!(verdict(GoesDown, late), Inconclusive);

    let said = |claim| {
        let more = |story: &mut Story| {
            check_api(story, claim, HEAL..140_000);
            awaited(story);
        };
        told(GoesDown, during(FAULT..STOP), more).judged().verdict
    };
    assert_eq!([said(DoesNotRecoverWithin(30_000)), said(GoesDown)], [Pass, Fail]);
}

#[test]
fn lost_writes_excuse_only_a_store_that_is_gone() {
    let judged = |kept: Range<u64>| {
        let story = told(GoesDown, during(FAULT..STOP), |story| {
            let read_backs = vec![ReadBack {
                has_failed_writes: false,
                repeats: None,
                traffic: 0,
                writes: 500,
                found: Ok(vec![kept]),
                missing: None,
            }];
            let check = Check::Durability { expect_loss: true, read_backs };
            story.step(HEALED, "acknowledged writes are lost", [Event::Checked(check)]);
        });
        let writes = story.edit(|event| {
            if let Event::TrafficStarted(traffic) = event {
                traffic.operation = Operation::Write(None);
            }
        });
        writes.judged().verdict
    };
    assert_eq!([judged(0..0), judged(0..400)], [Pass, Fail]);
}

#[test]
fn a_known_failure_covers_one_check_after_a_fault() {
    let code = |story: Story| zonefall("report", &[&folder(&run(&[story.known_failure()]))], &[]);
    assert_eq!(code(told(KeepsServing, during(FAULT..20_000), |_| ())).code, 0);
    let second = told(KeepsServing, during(FAULT..110_000), |story| {
        check_api(story, NeverFails, HEAL..135_000)
    });
    let broken = told(KeepsServing, during(FAULT..STOP), |_| ());
    let early = Story::down_for(2000).without(|event| {
        matches!(
            event,
            Event::FaultStarted(_) | Event::FaultConfirmed { .. } | Event::Healed { .. }
        )
    });
    for story in [second, broken, early] {
        let output = code(story);
        assert_says(
            &output.stdout,
            "@known-failure covers one failed check after a fault, and not",
        );
        assert_eq!(output.code, 1);
    }
}

#[test]
fn a_pass_says_what_it_cost_and_what_nobody_looked_at() {
    let half = |at| during(FAULT..56_000)(at) && at % 40 == 0;
    let mut story = told(KeepsServing, half, |_| ());
    let end = story.entries.pop();
    story.traffic(traffic(1, "db", Operation::Request), STOP, during(20_000..23_000));
    story.entries.extend(end);
    let said = |story: Story| zonefall("report", &[&folder(&run(&[story]))], &[]).stdout;
    let plain = said(story.clone());
    assert_says(&plain, "keeps serving - for clients that retry: 50% failed for 46 s");
    assert_says(&plain, "no check looks at whether db serves, and 150 of its 7500 probes failed");
    assert!(!plain.contains("only health checks"), "{plain}");
    let healthy = story.edit(|event| {
        if let Event::TrafficStarted(traffic) = event {
            traffic.health_check = true;
        }
    });
    assert_says(&said(healthy), "only health checks were probed");
}

#[test]
fn a_step_in_unknown_words_never_passes() {
    let story =
        told(NeverFails, |_| false, |story| story.step(HEALED, "no confirmed write is lost", []));
    assert_says(&story.judged().reason.unwrap(), "does not know these words");
}

#[test]
fn data_that_was_read_during_a_rollout_proves_nothing() {
    let judged = |ended: Millis| {
        let mut story = Story::new();
        story.traffic(traffic(0, "api", Operation::Write(None)), END, |_| false);
        story.step(FAULT, r#""api" is restarted"#, kill());
        let read_backs = vec![ReadBack {
            has_failed_writes: false,
            repeats: None,
            traffic: 0,
            writes: 500,
            found: Ok(vec![0..400, 400..500]),
            missing: None,
        }];
        let check = Check::Durability { expect_loss: false, read_backs };
        story.step(20_000, "no acknowledged write is lost", [Event::Checked(check)]);
        story.at(ended, Event::Reacted { fault: 0 });
        let restarted = story.edit(|event| {
            if let Event::FaultStarted(fault) = event {
                fault.action = "restart".parse().unwrap();
            }
        });
        restarted.judged().steps[2].verdict
    };
    assert_eq!([judged(19_000), judged(21_000)], [Pass, Inconclusive]);
}

#[test]
fn a_share_is_one_of_time_though_an_agent_speeds_up_while_probes_fail() {
    let mut story = Story::new();
    let schedule = Schedule { start: T0, rate: 5 };
    story.traffic(Traffic { schedule, ..traffic(0, "api", Operation::Request) }, 0, |_| false);
    // Six seconds of a minute fail, at five times the rate.
    let change = |from, at, rate| RateChange { from, schedule: Schedule { start: T0 + at, rate } };
    let Event::Probes(probes) = batch(0, 0..600, |number| (100..250).contains(&number)) else {
        panic!()
    };
    let rates = vec![change(100, 20_000, 25), change(250, 26_000, 5)];
    story.at(END, Event::Probes(Probes { rates, ..probes }));
    let verdict = |what| zonefall::model::checks::judge(&story.record(), &claim(what)).verdict;
    assert_eq!(
        [AtLeast(90.0), AtLeast(90.1), DownAtMost(6000), DownAtMost(5900)].map(verdict),
        [Pass, Fail, Pass, Fail]
    );
}
