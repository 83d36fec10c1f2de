//! Rows that were read through each member, held against the claim that every replica has them.

use super::Judgement;
use super::words::list;
use crate::history::Samples;
use crate::text::count;

pub(crate) fn rows(samples: &Samples) -> Judgement {
    let samples = match samples {
        Ok(samples) => samples,
        Err(error) => return Judgement::inconclusive(format!("no row could be read: {error}")),
    };
    Judgement::worst(samples.iter().map(|sample| {
        let (name, all) = (&sample.keyspace, count(sample.rows, "sampled row"));
        let lacking =
            sample.lacking.iter().map(|(member, lacks)| format!("{lacks} through {member}"));
        match list(lacking, ", ") {
            _ if sample.rows == 0 => Judgement::of(true, format!("{name} has no row to read")),
            none if none.is_empty() => {
                Judgement::of(true, format!("every member gave all of {name}'s {all}"))
            }
            some => Judgement::of(false, format!("of {name}'s {all}, reads at ONE miss {some}")),
        }
    }))
}
