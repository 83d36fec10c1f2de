//! Verdicts, as pure functions of a history. Missing evidence is never a pass.

pub(crate) mod comeback;
mod compare;
mod cost;
mod dns;
pub(crate) mod down;
mod drain;
pub(crate) mod exploration;
pub(crate) mod inside;
#[cfg(test)]
pub(crate) mod made_up;
pub(crate) mod outage;
mod ranks;
mod result;
mod run;
mod scenario;
mod set_aside;
mod shards;
mod stretch;
pub(crate) mod target;
pub(crate) mod watched;
pub(crate) mod words;

use serde::{Deserialize, Serialize};

use super::history::Millis;

pub use compare::{Difference, compare};
pub(crate) use dns::is_dns;
pub(crate) use down::{LOWEST_RATE, SURE_RATE};
pub(crate) use inside::is_outside;
pub use outage::{Outage, outages};
pub use result::*;
pub use run::{merge, run};
pub use scenario::{scenario, step};
pub use shards::ShardError;
pub(crate) use stretch::bears_name;

/// What the evidence says. The order is from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    #[default]
    Inconclusive,
    Fail,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A verdict, and the figures or the reason behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub detail: String,
    /// The limit on an outage that was still going on as its window closed.
    pub undecided_bound: Option<Millis>,
}

impl Judgement {
    pub(crate) fn of(holds: bool, detail: impl Into<String>) -> Self {
        Self {
            verdict: if holds { Verdict::Pass } else { Verdict::Fail },
            ..Self::inconclusive(detail)
        }
    }

    pub(crate) fn inconclusive(detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Inconclusive, detail: detail.into(), undecided_bound: None }
    }

    /// The worst verdict, with the details of all judgements that share it. An empty input passes.
    pub(crate) fn worst(all: impl IntoIterator<Item = Self>) -> Self {
        let all: Vec<_> = all.into_iter().collect();
        let verdict = all.iter().map(|one| one.verdict).max().unwrap_or(Verdict::Pass);
        let drop_partial_pass =
            all.iter().filter(|one| one.verdict == verdict && !one.detail.is_empty());
        let undecided_bound = drop_partial_pass.clone().filter_map(|one| one.undecided_bound).max();
        Self {
            verdict,
            detail: words::list(drop_partial_pass.map(|one| &one.detail), "; "),
            undecided_bound,
        }
    }
}
