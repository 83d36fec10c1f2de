//! The evidence of each kind of check, and its judge. `run::checks` gathers the evidence.

pub(crate) mod alerts;
pub(crate) mod availability;
pub(crate) mod command;
pub(crate) mod coverage;
mod duplicates;
pub(crate) mod durability;
pub(crate) mod election;
pub(crate) mod keyspaces;
pub(crate) mod lag;
pub(crate) mod latency;
pub(crate) mod pods;
pub(crate) mod replicas;
pub(crate) mod ring;
pub(crate) mod staleness;
pub(crate) mod state;
pub(crate) mod streams;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::history::{Millis, Peer, Record, Samples, Stream, Workload};
use super::judge::{Judgement, watched, words};
pub use alerts::{Alert, AlertClaim, AlertState};
pub use availability::{Availability, baseline};
pub use command::{CommandEnd, CommandRun};
pub use coverage::{LONGEST_GAP, Span};
pub(crate) use durability::{LossClaim, any_pending, is_steady};
pub use durability::{Missing, ReadBack, Repeats};
pub use election::Term;
pub use keyspaces::{KeyspaceClaim, Ring, is_system_keyspace};
pub use lag::LagCheck;
pub use pods::{PodSighting, PodsClaim};
pub use replicas::ReplicaContents;
pub use staleness::StalenessCheck;
pub use state::{Replication, StandbyClaim, Which, WorkloadClaim};
pub use streams::StreamClaim;

/// A claim and its evidence. Where evidence is a `Result`, `Err` says why none could be had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "check", rename_all = "snake_case")]
pub enum Check {
    Availability {
        claim: Availability,
        /// The target's traffic from agents that were outside every fault for the whole window.
        traffic: Vec<usize>,
        window: Window,
    },
    Durability {
        /// True for `acknowledged writes are lost`.
        expect_loss: bool,
        /// One read-back for each traffic that writes.
        read_backs: Vec<ReadBack>,
    },
    Keyspaces {
        which: Which,
        claim: KeyspaceClaim,
        seen: Result<Ring, String>,
        /// The rows that were read, for a claim about zones.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        samples: Option<Samples>,
    },
    Streams {
        which: Which,
        claim: StreamClaim,
        seen: Result<Vec<Stream>, String>,
    },
    Voters {
        expected: usize,
        seen: Result<Vec<Peer>, String>,
    },
    Workload {
        claim: WorkloadClaim,
        seen: Result<Workload, String>,
    },
    /// `refusals` holds the budgets' answers for pods that the last drain could not evict.
    Drain {
        expect_refusal: bool,
        refusals: Vec<String>,
    },
    /// `unfinished` says what each workload that has not rolled out still lacks.
    Rollout {
        expect_finish: bool,
        waited_ms: Millis,
        unfinished: Result<Vec<String>, String>,
    },
    /// `refusal` is what the chart said when it would not render the values.
    ValuesRefused {
        refusal: Option<String>,
    },
    /// `errors` are the audit's error findings.
    Audit {
        errors: Result<Vec<String>, String>,
    },
    /// `findings` are those of one rule about one object.
    AuditFinds {
        findings: Result<Vec<String>, String>,
    },
    Standbys {
        claim: StandbyClaim,
        seen: Result<Replication, String>,
    },
    Command {
        expect_success: bool,
        ran: CommandRun,
    },
    Pods {
        claim: PodsClaim,
        window: Window,
        seen: Vec<Span<Vec<PodSighting>>>,
    },
    Alerts {
        claim: AlertClaim,
        window: Window,
        seen: Vec<Span<AlertState>>,
    },
    /// `traffic` lists the target's traffic from agents outside every fault.
    Latency {
        percent: f64,
        within_ms: Millis,
        traffic: Vec<usize>,
        window: Window,
    },
    Staleness(StalenessCheck),
    Duplicates {
        /// True for `writes are applied twice`.
        expect_some: bool,
        read_backs: Vec<ReadBack>,
    },
    Lag(LagCheck),
    BoundedLoss {
        limit_ms: Millis,
        read_backs: Vec<ReadBack>,
    },
    Replicas {
        seen: Result<Vec<ReplicaContents>, String>,
        /// What the members had at the look before, unless the check passed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        earlier: Vec<ReplicaContents>,
    },
    /// The terms at a window's start and end.
    Election {
        before: Result<Term, String>,
        after: Result<Term, String>,
    },
    /// Accompanies a durability check after a kill that could not lose unsynced data.
    UnsyncedKept {
        /// Why a node kill kept unsynced data. `None` if that was expected.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unintended: Option<String>,
    },
}

/// The time range that a row of consecutive availability checks judges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub during: Range<Millis>,
    /// When the last fault or heal began or, if there was none, when the window opened.
    pub disturbed: Millis,
}

/// Judges one check by its evidence and by the probes recorded so far.
pub fn judge(record: &Record, check: &Check) -> Judgement {
    check_among(record, check, record.traffic.len(), false)
}

/// `traffics` is the number of traffics that had started when the evidence was gathered. With
/// `down_is_bounded`, another check of the same row limits the target's down time.
pub(super) fn check_among(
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
            let ring = given(seen, |ring| keyspaces::keyspaces(which, claim, ring));
            Judgement::worst([ring].into_iter().chain(samples.iter().map(keyspaces::rows)))
        }
        Check::Streams { which, claim, seen } => {
            given(seen, |streams| streams::streams(which, claim, streams))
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
        Check::Duplicates { expect_some, read_backs } => {
            duplicates::check(record, *expect_some, read_backs)
        }
        Check::Lag(check) => lag::check(record, check),
        Check::Staleness(check) => staleness::check(record, check),
        Check::BoundedLoss { limit_ms, read_backs } => {
            durability::check(record, LossClaim::Within(*limit_ms), read_backs, traffics)
        }
        Check::Replicas { seen, earlier } => {
            given(seen, |members| replicas::check(record, members, earlier))
        }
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

/// Judges an availability or latency claim again over the later waits and heals. `None` if it held.
pub(super) fn later(record: &Record, check: &Check, down_is_bounded: bool) -> Option<Judgement> {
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
