//! `zonefall.yaml`: read into a tree with positions, checked against its keys, then made typed.

mod build;
mod build_target;
pub mod keys;
mod model;
mod schema;
pub mod shape;
mod target;
mod validate;
pub mod yaml;

pub use model::*;
pub(crate) use schema::{json_schema, markdown};
pub use target::*;

use super::Vocabulary;
use super::input::{Problem, Source};

/// The config that is read when none is named.
pub(crate) const DEFAULT_FILE: &str = "zonefall.yaml";

/// Reads a config. If there are problems, the config is partial and must not be run.
pub(crate) fn read(source: &Source, vocabulary: &Vocabulary) -> (Config, Vec<Problem>) {
    let mut report = yaml::Report::new(source);
    let tree = yaml::parse(&mut report);
    let tree = validate::root(tree, &vocabulary.keys, &mut report);
    let config = build::config(&tree, vocabulary, &mut report);
    (config, report.problems)
}
