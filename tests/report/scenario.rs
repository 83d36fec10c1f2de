use zonefall::model::checks::*;
use zonefall::model::history::*;
use zonefall::model::judge::Verdict::{Fail, Inconclusive, Pass};

use crate::assert_says;
use crate::story::*;

#[track_caller]
fn assert_inconclusive(story: &Story, why: &str) {
    let result = story.judged();
    assert_eq!(result.verdict, Inconclusive);
    assert_says(&result.reason.unwrap(), why);
}

#[test]
fn a_pass_needs_every_event_but_the_heal() {
    let whole = Story::healthy();
    assert_eq!(whole.judged().verdict, Pass);
    for (index, entry) in whole.entries.iter().enumerate() {
        let optional = matches!(entry.event, Event::HealStarted { .. } | Event::Healed { .. });
        let sampled =
            !matches!(&entry.event, Event::Probes(p) if p.first % 500 != 0 && p.first != 4490);
        if sampled && !optional {
            let mut story = whole.clone();
            story.entries.remove(index);
            assert_eq!(story.judged().verdict, Inconclusive, "without {entry:?}");
        }
    }
}

#[test]
fn a_failure_counts_only_on_a_healthy_stack_and_a_fault_that_landed() {
    assert_eq!(Story::down_for(9000).judged().verdict, Fail);
    let sick = Story::zone_kill(|at| (FAULT - 20..30_000).contains(&at));
    assert_inconclusive(&sick, "api was failing before the fault, 1 of 500 probes: timed out");
    let missed = Story::down_for(9000).edit(|event| {
        if let Event::FaultConfirmed { landed, .. } = event {
            *landed = false;
        }
    });
    assert_inconclusive(&missed, "kill zone zone-b did not land");
    assert!(!missed.judged().faults[0].landed);
    let unconfirmed = Story::down_for(9000).without(|e| matches!(e, Event::FaultConfirmed { .. }));
    let unwatched = Story::down_for(9000).without(|e| matches!(e, Event::Baseline { .. }));
    for story in [sick, missed, unconfirmed, unwatched] {
        let result = story.judged();
        let steps: Vec<_> = result.steps.iter().map(|step| step.verdict).collect();
        assert_eq!((result.verdict, steps), (Inconclusive, vec![Pass, Inconclusive, Fail, Pass]));
    }
}

#[test]
fn traffic_that_began_after_the_baseline_has_none() {
    let schedule = Schedule { start: T0 + FAULT, rate: 50 };
    let mut story = Story::healthy();
    story.traffic(Traffic { schedule, ..traffic(1, "web", Operation::Request) }, END, |_| false);
    assert_inconclusive(&story, "web had no probe before the fault");
}

#[test]
fn later_traffic_is_held_to_a_baseline_of_its_own() {
    let with_web = |failing_at| {
        let schedule = Schedule { start: T0 + CLOSE, rate: 50 };
        let web = Traffic { schedule, ..traffic(1, "web", Operation::Request) };
        let mut story = Story::healthy();
        story.traffic(web, END, |at| at == failing_at);
        story.step(END, "5s pass", [Event::Baseline { during: T0 + CLOSE..T0 + CLOSE + 3000 }]);
        story
    };
    assert_eq!(with_web(CLOSE + 3000).judged().verdict, Pass);
    assert_inconclusive(&with_web(CLOSE + 2980), "web was failing before the fault");
}

#[test]
fn only_an_agent_on_a_killed_node_may_fall_silent_and_only_at_the_fault() {
    let with_second_agent = |node: &str, until| {
        let mut story = Story::healthy();
        let second = Traffic { node: node.into(), ..traffic(1, "api", Operation::Request) };
        story.traffic(second, until, |_| false);
        story
    };
    assert_eq!(with_second_agent("worker2", FAULT).judged().verdict, Pass);
    assert_inconclusive(&with_second_agent("worker3", FAULT), "lacks 4000 of 4500 probes");
    assert_inconclusive(&with_second_agent("worker2", FAULT / 2), "lacks");
}

#[test]
fn steps_that_did_not_run_leave_a_failure_standing() {
    let longer = |story: Story| story.about(|info| info.steps.push(StepInfo::default()));
    assert_inconclusive(&longer(Story::healthy()), "not run");
    let result = longer(Story::down_for(9000)).judged();
    assert_eq!((result.verdict, result.steps[4].verdict), (Fail, Inconclusive));
    assert_eq!(result.steps[4].detail, "not run");
}

#[test]
fn the_worst_of_a_steps_checks_decides() {
    let checks = [Availability::NeverFails, Availability::GoesDown, Availability::NeverFails];
    let mut story = Story::healthy();
    story.step(END, "all of these", checks.map(|one| Event::Checked(claim(one))));
    assert_eq!(story.judged().steps[4].verdict, Fail);
}

#[test]
fn events_that_make_no_sense_spoil_the_pass() {
    let stray = Failure { number: 77, unknown: false, error: "lost".into() };
    let events = [
        batch(5, 0..1, |_| true),
        Event::Probes(Probes { failures: vec![stray], ..Probes::default() }),
        Event::Probes(Probes { first: u64::MAX, latency_us: vec![1, 1], ..Probes::default() }),
        Event::Checked(claim(Availability::GoesDown)),
        Event::StepStarted { step: 99 },
        Event::TrafficStarted(traffic(0, "api", Operation::Request)),
    ];
    for event in events {
        assert_inconclusive(&Story::healthy().with(END, event), "the history is damaged");
    }
}

#[test]
fn recovery_runs_from_the_fault_or_heal_that_began_the_failures() {
    let recovery = |story: Story| {
        let totals = story.judged().targets["api"].totals;
        (totals.recovery_ms, totals.still_failing)
    };
    assert_eq!(recovery(Story::healthy()), (Some(0), false));
    assert_eq!(recovery(Story::down_for(65_000)), (Some(65_000), false));
    assert_eq!(recovery(Story::down_for(END)), (Some(80_000), true));
    assert_eq!(
        recovery(Story::zone_kill(|at| (72_000..73_000).contains(&at))),
        (Some(3000), false)
    );
}
