//! zonefall proves whether a Kubernetes stack survives losing a node or a zone.
//!
//! [`cli::main`] is the program. [`history`], [`judge`] and [`report`] work on recorded runs.

mod agents;
pub mod audit;
pub mod cli;
mod cluster;
pub mod config;
mod deploy;
mod error;
mod fault;
mod feature;
pub mod history;
mod host;
mod init;
mod input;
pub mod judge;
mod output;
pub mod plan;
pub mod probe;
pub mod report;
mod reproduce;
mod runner;
pub mod snapshot;
pub mod steps;
mod text;
