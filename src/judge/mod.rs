//! Verdicts, as pure functions of a history. Missing evidence is never a pass.

mod alerts;
mod availability;
pub(crate) mod comeback;
mod command;
mod compare;
mod cost;
mod coverage;
mod dns;
mod down;
mod durability;
mod election;
pub(crate) mod exploration;
mod inside;
pub(crate) mod latency;
#[cfg(test)]
mod made_up;
mod outage;
mod pods;
mod ranks;
mod replicas;
mod result;
mod run;
mod scenario;
mod shards;
mod staleness;
pub(crate) mod state;
mod stretch;
mod target;
mod watched;
pub(crate) mod words;

use serde::{Deserialize, Serialize};

pub(crate) use availability::UNFINISHED;
pub use availability::baseline;
pub use compare::{Difference, compare};
pub(crate) use dns::is_dns;
pub(crate) use down::{LOWEST_RATE, SURE_RATE};
pub(crate) use durability::{any_pending, is_steady};
pub(crate) use inside::is_outside;
pub use outage::{Outage, outages};
pub use result::*;
pub use run::{merge, run};
pub use scenario::{scenario, step};
pub use shards::ShardError;
pub(crate) use stretch::bears_name;

use durability::LossClaim;

use crate::history::{Check, Record};
use crate::targets::{cassandra, nats};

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
}

impl Judgement {
    pub(crate) fn of(holds: bool, detail: impl Into<String>) -> Self {
        Self { verdict: if holds { Verdict::Pass } else { Verdict::Fail }, detail: detail.into() }
    }

    pub(crate) fn inconclusive(detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Inconclusive, detail: detail.into() }
    }

    /// The worst verdict, with the details of all that share it. Of none, an empty pass.
    pub(crate) fn worst(all: impl IntoIterator<Item = Self>) -> Self {
        let all: Vec<_> = all.into_iter().collect();
        let verdict = all.iter().map(|one| one.verdict).max().unwrap_or(Verdict::Pass);
        let telling = all.iter().filter(|one| one.verdict == verdict && !one.detail.is_empty());
        Self { verdict, detail: words::list(telling.map(|one| &one.detail), "; ") }
    }
}

/// Judges one claim by its evidence and by the probes recorded so far.
pub fn check(record: &Record, check: &Check) -> Judgement {
    check_among(record, check, record.traffic.len(), false)
}

/// `traffics` is how many had started when the evidence was gathered. With `down_is_bounded`,
/// another check of the same row puts a limit on the target's down time.
fn check_among(
    record: &Record,
    check: &Check,
    traffics: usize,
    down_is_bounded: bool,
) -> Judgement {
    match check {
        Check::Availability { claim, traffic, window } => {
            availability::check(record, *claim, traffic, window, down_is_bounded)
        }
        Check::Durability { expect_loss, read_backs } => {
            let claim = if *expect_loss { LossClaim::Some } else { LossClaim::None };
            durability::check(record, claim, read_backs, traffics)
        }
        Check::Keyspaces { which, claim, seen, samples } => {
            let ring = given(seen, |ring| cassandra::judge::keyspaces(which, claim, ring));
            Judgement::worst([ring].into_iter().chain(samples.iter().map(cassandra::judge::rows)))
        }
        Check::Streams { which, claim, seen } => {
            given(seen, |streams| nats::judge::streams(which, claim, streams))
        }
        Check::Voters { expected, seen } => given(seen, |peers| state::voters(*expected, peers)),
        Check::Workload { claim, seen } => given(seen, |workload| state::workload(claim, workload)),
        Check::Drain { expect_refusal, refusals } => {
            none_of(refusals, !expect_refusal, "the drain finished", "the drain was refused")
        }
        Check::Rollout { expect_finish, waited_ms, unfinished } => given(unfinished, |lacks| {
            let after = words::span(*waited_ms);
            let (done, stuck) =
                (format!("finished in {after}"), format!("unfinished after {after}"));
            none_of(lacks, *expect_finish, &done, &stuck)
        }),
        Check::ValuesRefused { refusal } => {
            none_of(refusal.as_slice(), false, "the chart accepted the values", "refused")
        }
        Check::Audit { errors } => {
            given(errors, |errors| none_of(errors, true, "no errors", "the audit found"))
        }
        Check::AuditFinds { findings } => {
            given(findings, |found| none_of(found, false, "no such finding", "the audit found"))
        }
        Check::Standbys { claim, seen } => given(seen, |seen| state::standbys(*claim, seen)),
        Check::Command { expect_success, ran } => command::check(*expect_success, ran),
        Check::Pods { claim, window, seen } => pods::check(&record.faults, *claim, window, seen),
        Check::Alerts { claim, window, seen } => alerts::check(claim, window, seen),
        Check::Latency { percent, within_ms, traffic, window } => {
            latency::check(record, (*percent, *within_ms), traffic, window)
        }
        Check::Staleness(check) => staleness::check(record, check),
        Check::BoundedLoss { limit_ms, read_backs } => {
            durability::check(record, LossClaim::Within(*limit_ms), read_backs, traffics)
        }
        Check::Replicas { seen } => given(seen, |members| replicas::check(record, members)),
        Check::Election { before, after } => {
            given(before, |before| given(after, |after| election::check(before, after)))
        }
        Check::UnsyncedKept { unintended: Some(why) } => Judgement::inconclusive(format!(
            "the kill could not lose what was not synced, as a real one does: {why}"
        )),
        Check::UnsyncedKept { unintended: None } => Judgement::of(
            true,
            "unsynced data was kept, since a kill spares the page cache (`loses power` does not)",
        ),
    }
}

/// What is wrong with a claim in the waits and heals after its window, if it is one that lasts.
fn later(record: &Record, check: &Check, down_is_bounded: bool) -> Option<Judgement> {
    match check {
        Check::Availability { claim, traffic, window } if !claim.expects_harm() => {
            watched::later(record, traffic, window, |it| {
                availability::one(it, *claim, down_is_bounded)
            })
        }
        Check::Latency { percent, within_ms, traffic, window } => {
            watched::later(record, traffic, window, |it| latency::one(it, (*percent, *within_ms)))
        }
        _ => None,
    }
}

fn given<T>(seen: &Result<T, String>, judge: impl FnOnce(&T) -> Judgement) -> Judgement {
    match seen {
        Ok(seen) => judge(seen),
        Err(error) => Judgement::inconclusive(format!("no evidence: {error}")),
    }
}

/// Judges a claim that there are no `items`, or without `expect_none`, that there are some.
fn none_of(items: &[String], expect_none: bool, if_none: &str, if_some: &str) -> Judgement {
    match items {
        [] => Judgement::of(expect_none, if_none),
        _ => Judgement::of(!expect_none, format!("{if_some}: {}", words::list(items, "; "))),
    }
}
