//! A step as the history records it: its text and its kind.

use serde::{Deserialize, Serialize};

/// A step as the feature spells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepInfo {
    pub keyword: String,
    pub text: String,
    pub line: usize,
    #[serde(default)]
    pub kind: StepKind,
}

/// What the judges must know of a step, even if it recorded nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// The step changes the stack before the first fault.
    SetUp,
    /// The step starts traffic, or waits.
    Passive,
    Fault,
    /// The step runs one of the config's commands, which may be a fault or a clean-up.
    Command,
    Heal,
    Check,
    /// A check that limits the down time of this target.
    BoundsDownTime(String),
    /// A check of the chart, which says nothing about the cluster.
    ChecksChart,
    /// This version does not recognize the step's text.
    #[default]
    Unknown,
}

impl StepKind {
    pub fn is_check(&self) -> bool {
        matches!(self, Self::Check | Self::BoundsDownTime(_) | Self::ChecksChart)
    }
}

/// The index of the first fault that no check of the cluster follows.
pub fn unchecked_fault(steps: &[StepInfo]) -> Option<usize> {
    let looks = |step: &StepInfo| step.kind.is_check() && step.kind != StepKind::ChecksChart;
    let tail = steps.iter().rposition(looks).map_or(0, |last| last + 1);
    (tail..steps.len()).find(|index| steps[*index].kind == StepKind::Fault)
}
