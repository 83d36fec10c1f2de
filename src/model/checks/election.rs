//! Detects elections by comparing a store's leader at the start and end of a window.

use serde::{Deserialize, Serialize};

use crate::model::judge::Judgement;

/// A leader's time in office.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub leader: String,
    /// A value that changes with every election, such as a Raft term, if the store reports one.
    pub mark: Option<String>,
}

pub(super) fn check(before: &Term, after: &Term) -> Judgement {
    let leader = &after.leader;
    match (&before.mark, &after.mark) {
        _ if before.leader != *leader => {
            Judgement::of(false, format!("{} led before, and {leader} leads now", before.leader))
        }
        (Some(old), Some(new)) if old == new => {
            Judgement::of(true, format!("{leader} led throughout, in {new}"))
        }
        (Some(old), Some(new)) => {
            Judgement::of(false, format!("{leader} was elected anew: {old} gave way to {new}"))
        }
        _ => Judgement::inconclusive(format!(
            "{leader} still leads, but this version does not tell whether it was elected anew"
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::judge::Verdict::*;
    use crate::model::judge::made_up::seeded;

    proptest! {
        #![proptest_config(seeded())]

        /// The first leader is 0, and may win again.
        #[test]
        fn no_election_goes_unnoticed(winners in prop::collection::vec(0..3, 0..3), has_terms: bool) {
            let term = |leader: i32, number: usize| Term {
                leader: leader.to_string(),
                mark: has_terms.then(|| number.to_string()),
            };
            let last = winners.last().copied().unwrap_or(0);
            let expected = match (has_terms, winners.len(), last) {
                (true, 0, _) => Pass,
                (false, _, 0) => Inconclusive,
                _ => Fail,
            };
            prop_assert_eq!(check(&term(0, 0), &term(last, winners.len())).verdict, expected);
        }
    }
}
