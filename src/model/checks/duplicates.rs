//! Judges whether any write was applied more than once.

use super::ReadBack;
use super::durability::{Repeats, counted, doubt};
use crate::model::history::Record;
use crate::model::judge::Judgement;
use crate::model::judge::words::{client, list};
use crate::model::text::count;

pub(super) fn check(record: &Record, expect_some: bool, read_backs: &[ReadBack]) -> Judgement {
    let (mut applied, mut twice, mut doubts) = (0, Vec::new(), Vec::new());
    for read_back in read_backs {
        doubts.extend(doubt(record, read_back, read_backs));
        let Some(Repeats { key_prefix, times }) = &read_back.repeats else {
            let name =
                record.traffic.get(&read_back.traffic).map(|one| client(record, &one.traffic));
            let name = name.unwrap_or_default();
            doubts.push(Judgement::inconclusive(format!("the writes of {name} were not counted")));
            continue;
        };
        twice.extend(times.iter().map(|(number, times)| (format!("{key_prefix}{number}"), *times)));
        if let Ok(tally) = counted(record, read_back, read_backs) {
            applied += tally.acknowledged - tally.lost - tally.pending;
            applied += tally.applied_anyway.unwrap_or(0);
        }
    }
    // One duplicate settles the claim, whatever became of the other writes.
    if !twice.is_empty() {
        let named = twice.iter().take(3).map(|(key, times)| format!("{key} ({times} times)"));
        let detail = format!("{} applied more than once", count(twice.len(), "write"));
        return Judgement::of(expect_some, format!("{detail}, such as {}", list(named, ", ")));
    }
    match doubts.into_iter().next() {
        Some(doubt) => doubt,
        None if applied == 0 => Judgement::inconclusive("no write was applied at all"),
        None => {
            Judgement::of(!expect_some, format!("{}, each applied once", count(applied, "write")))
        }
    }
}
