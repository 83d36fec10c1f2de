//! A check, as the plan and the search know it. Each is defined in a file of `crate::run::checks`.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::cluster::spec::{Subject, Values};
use crate::model::checks::Availability;
use crate::model::history::Millis;
use crate::plan::targets::Ability;

/// A step that passes or fails.
#[derive(Clone, Debug)]
pub struct Claim {
    pub nature: Nature,
    /// Gathers the evidence. Only the runner knows the concrete type.
    pub checker: Arc<dyn AnyChecker>,
}

pub trait AnyChecker: Any + Debug + Send + Sync {}

/// The properties of a check. No field has a default, so a new check cannot forget one.
#[derive(Clone, Debug)]
pub struct Nature {
    pub topic: Topic,
    pub needs: Vec<Requirement>,
    /// If the check judges a window that ends with its run of consecutive checks, the window's series.
    pub window: Option<String>,
    /// The check passes only if clients saw failures.
    pub expects_harm: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    /// Whether this target serves.
    Serving(String, Availability),
    /// Whether this target answers within this latency.
    Speed(String, Millis),
    /// What became of the probes' writes.
    Data,
    /// Anything else about the cluster.
    Cluster,
    Chart,
}

/// What a check needs of the config, or of an earlier step.
#[derive(Clone, Debug)]
pub enum Requirement {
    /// A target, a plural noun for error messages (`writes`), and the ability that the target needs.
    Able(String, &'static str, Ability),
    AnyAble(Ability),
    Pods(Subject),
    /// A target whose probe timeout is at least this long.
    Timeout(String, Millis),
    Command(String),
    /// A chart to give these values to.
    Chart(Values),
    /// The start of an error message, a name, and the list that must contain the name.
    Known(&'static str, String, Vec<&'static str>),
    Traffic(String),
    /// Writes to this target, or to any.
    Writes(Option<String>),
    WritesAtALevel,
    /// Writes to a target that can count them, and none to a target that lacks the keys for that.
    CountedWrites,
    /// The agents must follow this target's writes from the start, and read each at this age.
    FollowedWrites(String, Millis),
    /// An earlier `takes writes and reads` step.
    PairedReads,
    Drain,
    /// A fault that could raise an alert.
    Fault,
}

impl Claim {
    /// The name of the config's command that the check runs, if any.
    pub fn command(&self) -> Option<&String> {
        self.nature.needs.iter().find_map(|need| match need {
            Requirement::Command(name) => Some(name),
            _ => None,
        })
    }
}
