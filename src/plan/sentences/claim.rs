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
    /// What gathers its evidence. Only the runner knows its type.
    pub checker: Arc<dyn Opaque>,
}

pub trait Opaque: Any + Debug + Send + Sync {}

/// What is true of a check. No field has a default, so a new check cannot forget one.
#[derive(Clone, Debug)]
pub struct Nature {
    pub topic: Topic,
    pub needs: Vec<Requirement>,
    /// If it judges a window that closes with its row, the name of the series that the window is in.
    pub window: Option<String>,
    /// It passes only if something went wrong for clients.
    pub expects_harm: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    /// Whether this target serves.
    Serving(String, Availability),
    /// Whether this target answers within so long.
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
    /// A target with an ability, and what is asked of it, in the plural.
    Able(String, &'static str, Ability),
    AnyAble(Ability),
    Pods(Subject),
    /// A target whose probes wait at least this long.
    Timeout(String, Millis),
    Command(String),
    /// A chart to give these values to.
    Chart(Values),
    /// A name that is among the known ones. The first text says what would lack it.
    Known(&'static str, String, Vec<&'static str>),
    Traffic(String),
    /// Writes to this target, or to any.
    Writes(Option<String>),
    WritesAtALevel,
    /// A `takes writes and reads`.
    PairedReads,
    Drain,
    /// A fault that could raise an alert.
    Fault,
}

impl Claim {
    /// The config's command that it runs.
    pub fn command(&self) -> Option<&String> {
        self.nature.needs.iter().find_map(|need| match need {
            Requirement::Command(name) => Some(name),
            _ => None,
        })
    }
}
