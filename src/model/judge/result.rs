//! What the judges conclude. Serialized, this is `result.json`.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Verdict;
use super::exploration::Exploration;
use crate::model::checks::latency::Percentiles;
use crate::model::history::{Environment, Millis, RunInfo, TroubleKind};

/// How a run ends, which decides the exit code. A later variant takes precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Pass,
    #[default]
    Inconclusive,
    Fail,
    BadInput,
    Broken,
    Interrupted,
}

impl From<Verdict> for Ending {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Fail => Self::Fail,
        }
    }
}

impl Ending {
    /// The ending that an error of this kind forces, whatever the verdict.
    pub(super) fn forced_by(kind: TroubleKind) -> Self {
        match kind {
            TroubleKind::Stack | TroubleKind::Evidence => Self::Pass,
            TroubleKind::Input => Self::BadInput,
            TroubleKind::Harness => Self::Broken,
            TroubleKind::Interrupted => Self::Interrupted,
        }
    }
}

/// A run, or the shards of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunResult {
    pub format: u32,
    pub verdict: Verdict,
    pub(super) ending: Ending,
    /// The first shard's, where there are several.
    pub seed: u64,
    /// What keeps the run from passing, apart from its scenarios.
    pub problems: Vec<String>,
    pub started_ms: Millis,
    /// Wall time, added up over shards.
    pub duration_ms: Millis,
    /// The part of it that was the harness's own work.
    pub overhead_ms: Millis,
    /// How each shard was started.
    pub runs: Vec<RunInfo>,
    pub environments: Vec<Environment>,
    pub scenarios: Vec<ScenarioResult>,
    /// The failures that were seen beside other scenarios, and not alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unrepeated: Vec<String>,
    /// The scenarios that ran more than once.
    pub repeats: Vec<Rounds>,
    /// Where the cluster's DNS ran, in words.
    pub(crate) dns: Vec<String>,
    /// What the run found, if it was a search.
    #[serde(skip)]
    pub(crate) exploration: Option<Exploration>,
}

impl RunResult {
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// The failure-detection timers that differed from Kubernetes' defaults, as flags and values.
    pub fn timers(&self) -> BTreeSet<(&String, &String)> {
        self.environments.iter().flat_map(|environment| &environment.timers).collect()
    }
}

/// One scenario, in one round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScenarioResult {
    pub name: String,
    pub verdict: Verdict,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// Reasons for not passing that belong to no step.
    pub problems: Vec<String>,
    pub known_failure: bool,
    /// What has failed beyond the one check that `@known-failure` covers.
    pub unexpected: Option<String>,
    /// The scenario has traffic, but only to health checks.
    pub health_checks_only: bool,
    pub feature: String,
    pub file: String,
    pub line: usize,
    pub tags: Vec<String>,
    pub round: usize,
    pub started_ms: Millis,
    pub duration_ms: Millis,
    /// Indexes [`RunResult::environments`].
    pub environment: Option<usize>,
    pub steps: Vec<StepResult>,
    pub faults: Vec<FaultResult>,
    pub targets: IndexMap<String, TargetResult>,
    /// The folder with events, pod states and logs.
    pub evidence: Option<String>,
    #[serde(skip)]
    pub(super) forced: Ending,
}

impl ScenarioResult {
    /// The scenario's contribution to the run's verdict, which is inverted for a known failure.
    pub fn counts_as(&self) -> Verdict {
        match (self.known_failure, self.verdict) {
            (true, Verdict::Fail) if self.unexpected.is_none() => Verdict::Pass,
            (true, Verdict::Pass) => Verdict::Fail,
            (_, verdict) => verdict,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepResult {
    pub keyword: String,
    pub text: String,
    pub line: usize,
    pub verdict: Verdict,
    pub detail: String,
    /// Absent if the step never finished.
    pub duration_ms: Option<Millis>,
    /// The failures that clients saw although the check passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<String>,
    /// The check held when its step ended, but not through the later waits and heals.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub broke_later: bool,
    #[serde(skip)]
    pub undecided_bound: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultResult {
    pub action: String,
    pub victim: String,
    pub nodes: Vec<String>,
    pub pods: Vec<String>,
    /// The nodes or pods at the far end of a link.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<String>,
    pub landed: bool,
    pub detail: String,
    pub started_ms: Millis,
    pub reacted_ms: Option<Millis>,
    pub healed_ms: Option<Millis>,
}

/// What a target's clients saw over a whole scenario: their summed counts and their worst times. A client
/// inside a fault contributes its writes, but only those probes that a check judged before the fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetResult {
    #[serde(flatten)]
    pub totals: Totals,
    /// The failed probes that lie in none of its windows.
    #[serde(default)]
    pub unjudged: u64,
    /// No availability or latency check judged this target.
    #[serde(default)]
    pub unchecked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<Percentiles>,
    /// From a write's acknowledgement until a reader had it. Only a check of lag has this measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_ms: Option<Percentiles>,
    pub clients: Vec<ClientResult>,
}

/// The figures of a client or a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub probes: u64,
    pub failed: u64,
    pub down_ms: Millis,
    pub degraded_ms: Millis,
    /// The longest time from a fault or heal to the end of failures that began after it.
    /// Absent with no fault.
    pub recovery_ms: Option<Millis>,
    /// The record ends in failures, so recovery took at least that long.
    pub still_failing: bool,
    #[serde(flatten)]
    pub writes: Option<Writes>,
}

/// The figures that only writes have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Writes {
    pub acknowledged: u64,
    /// Failed writes that may have landed all the same.
    pub unknown: u64,
    /// The acknowledged writes that a read-back looked for.
    pub checked: u64,
    /// Null where nothing was read back.
    pub lost: Option<u64>,
    /// Writes that failed for the client and were applied all the same, if a read-back looked for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_anyway: Option<u64>,
    /// Writes that were applied more than once, if a check counted them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_twice: Option<u64>,
}

/// What one agent saw of one kind of traffic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClientResult {
    /// The target's name, with what tells this client from its others.
    pub name: String,
    /// The traffic's id in the history.
    pub traffic: usize,
    pub node: String,
    pub zone: Option<String>,
    /// The operation, rate, timeout and driver settings.
    pub settings: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub stretches: Vec<Stretch>,
    /// A fault hit this client's node.
    #[serde(default)]
    pub inside_fault: bool,
    /// It began only when its node was healed.
    #[serde(skip)]
    pub rejoined: bool,
    /// When the first and the last of its lost writes were acknowledged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_between_ms: Option<(Millis, Millis)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<Percentiles>,
}

/// Failures that are each less than 5 s from the next, and what went on meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub start_ms: Millis,
    pub end_ms: Millis,
    pub probes: u64,
    pub failed: u64,
    pub down_ms: Millis,
    pub degraded_ms: Millis,
    /// The most common error.
    pub error: String,
    /// The change that came as the failures stopped.
    pub until: Option<String>,
    /// The most telling changes in that time, in order.
    pub changes: Vec<Happening>,
    /// How many more changes the history has for that time.
    pub other_changes: usize,
    /// The faults active during the stretch, as indices into the scenario's faults.
    #[serde(skip)]
    pub faults: Vec<usize>,
    /// Which of the target's pods those faults stood on, in words.
    #[serde(skip)]
    pub hit: Option<String>,
}

/// Something that the cluster, a store or a heal did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Happening {
    pub at_ms: Millis,
    pub text: String,
}

/// One scenario over all its rounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    pub feature: String,
    pub name: String,
    /// Tells apart scenarios that share a feature and a name, from 0.
    pub namesake: usize,
    pub known_failure: bool,
    /// The worst verdict of any round.
    pub verdict: Verdict,
    pub rounds: usize,
    pub passed: usize,
    pub targets: IndexMap<String, TargetRounds>,
    /// If every round passed, the 95% upper confidence bound on the failure rate.
    #[serde(default)]
    pub failure_rate_below: Option<f64>,
}

/// A target's times over all rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetRounds {
    pub down_ms: Spread,
    pub degraded_ms: Spread,
    pub recovery_ms: Option<Spread>,
    /// True if any round ended in failures.
    pub still_failing: bool,
    /// The most that a round lost.
    pub lost: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median: Millis,
    pub worst: Millis,
}
