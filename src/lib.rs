//! zonefall proves whether a Kubernetes stack survives losing a node or a zone.
//!
//! [`cli::main`] is the program. [`history`], [`judge`] and [`report`] work on recorded runs.

pub mod cli;
pub mod config;
mod feature;
pub mod history;
mod input;
pub mod judge;
pub mod plan;
pub mod probe;
pub mod report;
pub mod steps;
