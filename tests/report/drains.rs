//! A drain that a budget refused has landed only if a later step shows what it did.

use zonefall::model::checks::Availability::{GoesDown, NeverFails};
use zonefall::model::checks::Check;
use zonefall::model::history::{Event, Fault, Operation};

use crate::story::*;

type Later = (&'static str, Vec<Event>);

fn drain(id: usize) -> Later {
    let (action, victim, nodes) = ("drain".parse().unwrap(), "w".into(), vec!["worker2".into()]);
    let events = vec![
        Event::Baseline { during: T0..T0 + FAULT },
        Event::FaultStarted(Fault { id, action, victim, nodes, pods: vec![], peers: vec![] }),
        Event::FaultConfirmed { fault: id, landed: true, detail: "a budget said no".into() },
        Event::EvictionRefused { fault: id },
    ];
    ("a random node is drained", events)
}

fn serves() -> Later {
    (r#""api" never fails"#, vec![Event::Checked(claim(NeverFails))])
}

fn goes_down() -> Later {
    (r#""api" goes down"#, vec![Event::Checked(claim(GoesDown))])
}

fn refused() -> Later {
    let check = Check::Drain { expect_refusal: true, refusals: vec!["no".into()] };
    ("the drain is refused", vec![Event::Checked(check)])
}

fn lands(is_down: bool, later: &[Later]) -> bool {
    let mut story = Story::new();
    let fails = |at| is_down && (20_000..30_000).contains(&at);
    story.traffic(traffic(0, "api", Operation::Request), END, fails);
    story.step(FAULT, drain(0).0, drain(0).1);
    later.iter().for_each(|(text, events)| story.step(CLOSE, text, events.clone()));
    story.judged().faults[0].landed
}

#[test]
fn a_check_of_a_later_drain_does_not_answer_for_this_one() {
    assert!(lands(false, &[serves(), refused()]));
    assert!(!lands(false, &[serves()]));
    assert!(!lands(false, &[drain(1), refused()]));
}

#[test]
fn harm_to_clients_counts_and_its_absence_does_not() {
    assert!(lands(true, &[serves()]) && lands(true, &[drain(1), serves()]));
    assert!(lands(true, &[goes_down()]));
    assert!(!lands(false, &[goes_down()]) && !lands(true, &[drain(1), goes_down()]));
}
