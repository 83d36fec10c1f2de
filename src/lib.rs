//! zonefall proves whether a Kubernetes stack survives losing a node or a zone.
//!
//! [`cli::main`] is the program. [`history`], [`judge`] and [`report`] work on recorded runs.

mod agents;
mod auditor;
pub mod cli;
mod cluster;
mod configuration;
mod deploy;
mod error;
mod explore;
mod faults;
mod feature;
pub mod history;
mod host;
mod init;
mod input;
pub mod judge;
mod output;
mod planner;
mod prober;
mod released;
pub mod report;
mod reproduce;
mod runner;
mod sentences;
pub mod snapshot;
mod targets;
mod text;

pub use released::{audit, config, plan, probe, steps};
