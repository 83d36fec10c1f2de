//! Predicts what the loss of a zone or a node would take down, with no fault and no I/O.

mod builder;
pub(crate) mod cluster;
mod focus;
mod groups;
mod losses;
pub(crate) mod objects;
pub(crate) mod operators;
mod owners;
mod priorities;
pub(crate) mod query;
mod render;
mod replaced;
mod report;
mod rules;
pub(crate) mod scheduler;
pub mod snapshot;
mod survey;
mod systems;

pub use builder::Builder;
pub use cluster::Cluster;
pub use focus::{Accepted, Focus};
pub use report::{Domain, Finding, Loss, Report, Skipped, Waived, some_of};
pub use rules::{Rule, Severity, StoreFinding, fatal_loss, store_findings};

use crate::cluster::spec::ObjectName;
use crate::model::checks::Ring;
use crate::model::history::{Peer, Stream};
use crate::plan::config::{Config, Endpoint};
use crate::plan::targets::{Ability, Target};
use scheduler::Scheduler;
use survey::Survey;

/// What the audit must be told about a cluster.
#[derive(Clone, Debug)]
pub struct Options {
    /// The node label that makes a zone.
    pub zone_label: String,
    /// Workloads that need a majority, beside those that the audit recognises.
    pub quorums: Vec<ObjectName>,
    /// The Services of store targets. The StatefulSets behind them need a majority.
    pub stores: Vec<ObjectName>,
    /// How nodes are lost.
    pub departure: Departure,
}

/// How a lost node goes, which decides where the scheduler may put its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Departure {
    /// Its pods are gone, and the node is still listed
    #[default]
    Drained,
    /// The node is still listed, and its pods stay Terminating
    Killed,
    /// The node is deleted, and its pods with it
    Removed,
}

/// The replication state that the stores report, by target, with pods and zones filled in.
#[derive(Clone, Debug)]
pub struct Stores {
    /// The rules of every kind of target.
    pub rules: Vec<StoreRules>,
    pub rings: Vec<(String, Ring)>,
    pub streams: Vec<Stream>,
    pub voters: Vec<(String, Vec<Peer>)>,
    /// Each primary, with its standbys.
    pub standbys: Vec<(String, Vec<Peer>)>,
}

pub type StoreRules = fn(&Stores) -> Vec<StoreFinding>;

impl Default for Options {
    fn default() -> Self {
        Self {
            zone_label: objects::ZONE.into(),
            quorums: Vec::new(),
            stores: Vec::new(),
            departure: Departure::default(),
        }
    }
}

impl Options {
    /// Takes the zone label, and the targets that need a majority, from a config.
    pub(crate) fn of(config: &Config) -> Self {
        let quorums = config.targets.values().filter(|one| one.can(Ability::Quorum));
        Self::with(&config.cluster.zone_label, quorums.map(Target::endpoint))
    }

    pub(crate) fn with<'a>(zone_label: &str, quorums: impl Iterator<Item = &'a Endpoint>) -> Self {
        let stores = quorums.filter_map(|store| store.service.clone()).collect();
        let mut options = Self { stores, ..Self::default() };
        if !zone_label.is_empty() {
            options.zone_label = zone_label.into();
        }
        options
    }
}

/// Applies every rule that the input allows, and predicts every loss.
pub fn run(cluster: &Cluster, options: &Options, stores: Option<&Stores>) -> Report {
    run_on(&Focus::default(), cluster, options, stores)
}

/// Like [`run`], but reports only on `focus`. Other pods still use capacity and affect placement.
pub fn run_on(
    focus: &Focus,
    cluster: &Cluster,
    options: &Options,
    stores: Option<&Stores>,
) -> Report {
    let has = |label| cluster.nodes.iter().any(|node| node.label(label).is_some());
    let is_older =
        options.zone_label == objects::ZONE && !has(objects::ZONE) && has(objects::OLDER_ZONE);
    let options = &Options {
        zone_label: if is_older { objects::OLDER_ZONE } else { &options.zone_label }.into(),
        ..options.clone()
    };
    let survey = Survey::new(cluster, options);
    let next = scheduler::next_revisions(cluster);
    let mut scheduler = Scheduler::new(cluster, &survey.pods, &next, &options.zone_label);
    let mut report = Report { unjudged: cluster.unjudged.clone(), ..Report::default() };
    rules::apply(&survey, &mut scheduler, stores, &mut report);
    losses::predict(&survey, &mut scheduler, &mut report);
    focus.apply(&mut report);
    report.finish();
    report
}
