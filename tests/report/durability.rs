use std::ops::Range;

use proptest::prelude::*;
use zonefall::model::checks::{self, *};
use zonefall::model::history::*;
use zonefall::model::judge;
use zonefall::model::judge::Verdict::{self, Fail, Inconclusive, Pass};

use crate::story::*;
use crate::{assert_says, seeded};

/// A hundred writes, of which those numbered from 40 to 49 fail.
fn writer() -> Story {
    let mut story = Story::new();
    story.traffic(traffic(0, "nats", Operation::Write(None)), 2000, |at| (800..1000).contains(&at));
    story
}

fn read_back(expect_loss: bool, writes: u64, found: Result<Vec<Range<u64>>, String>) -> Check {
    Check::Durability {
        expect_loss,
        read_backs: vec![ReadBack {
            has_failed_writes: false,
            repeats: None,
            missing: None,
            traffic: 0,
            writes,
            found,
        }],
    }
}

/// The verdicts of `no acknowledged write is lost` and of its opposite.
fn both(story: &Story, writes: u64, found: Result<Vec<Range<u64>>, String>) -> [Verdict; 2] {
    [false, true]
        .map(|loss| checks::judge(&story.record(), &read_back(loss, writes, found.clone())).verdict)
}

#[test]
fn only_an_acknowledged_write_can_be_lost() {
    assert_eq!(both(&writer(), 100, Ok(vec![0..40, 50..100])), [Pass, Fail]);
    assert_eq!(both(&writer(), 99, Ok(vec![0..45, 50..99])), [Pass, Fail]);
    assert_eq!(both(&writer(), 100, Ok(vec![0..45, 50..99])), [Fail, Pass]);
    let found = checks::judge(&writer().record(), &read_back(false, 100, Ok(vec![])));
    assert_eq!(found.detail, "nats lost 90 of 90 acknowledged writes");
}

#[test]
fn without_evidence_neither_claim_holds() {
    let mut refused = Story::new();
    refused.traffic(traffic(0, "nats", Operation::Write(None)), 2000, |_| true);
    assert_eq!(both(&refused, 100, Ok(vec![])), [Inconclusive; 2]);
    assert_eq!(both(&writer(), 0, Ok(vec![])), [Inconclusive; 2]);
    assert_eq!(both(&writer(), 101, Ok(vec![0..50, 50..101])), [Inconclusive; 2]);
    assert_eq!(both(&writer(), 100, Err("no responders".into())), [Inconclusive; 2]);
    let nothing = Check::Durability { expect_loss: false, read_backs: vec![] };
    assert_eq!(checks::judge(&Story::healthy().record(), &nothing).verdict, Inconclusive);
}

#[test]
fn every_writer_that_had_started_must_be_read_back() {
    let check = read_back(false, 100, Ok(vec![0..40, 50..100]));
    let mut story = writer();
    story.step(2000, "no acknowledged write is lost", [Event::Checked(check.clone())]);
    assert_eq!(story.judged().targets["nats"].totals.writes.unwrap().lost, Some(0));

    story.traffic(traffic(1, "nats", Operation::Write(None)), 2000, |_| false);
    assert_eq!(judge::step(&story.record(), 1).verdict, Pass);
    assert_says(&checks::judge(&story.record(), &check).detail, "was not read back");
    let writes = story.judged().targets["nats"].totals.writes.unwrap();
    assert_eq!((writes.acknowledged, writes.checked, writes.lost), (190, 90, None));
}

#[test]
fn lost_is_null_until_something_is_read_back() {
    let nats = &serde_json::to_value(writer().judged()).unwrap()["targets"]["nats"];
    assert_eq!((&nats["acknowledged"], nats.get("lost")), (&90.into(), Some(&().into())));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn losses_are_counted_one_by_one(spans in prop::collection::vec((0..110u64, 0..110u64), 0..5), writes in 1..=100u64) {
        let found: Vec<_> = spans.into_iter().map(|(from, to)| from..to).collect();
        let gone = |n: &u64| !(40..50).contains(n) && !found.iter().any(|range| range.contains(n));
        let lost = (0..writes).filter(gone).count() as u64;
        let mut story = writer();
        story.step(2000, "none is lost", [Event::Checked(read_back(false, writes, Ok(found)))]);
        let result = story.judged();
        prop_assert_eq!(result.targets["nats"].totals.writes.unwrap().lost, Some(lost));
        prop_assert_eq!(result.steps[1].verdict, if lost == 0 { Pass } else { Fail });
    }
}
