//! zonefall proves whether a Kubernetes stack survives losing a node or a zone.
//!
//! [`cli::main`] is the program. There is no Rust API: a module is public only for the tests and
//! benchmarks in this repository.

mod agents;
pub mod auditor;
pub mod cli;
mod cluster;
pub mod configuration;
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
pub mod planner;
pub mod prober;
pub mod report;
mod reproduce;
mod runner;
pub mod sentences;
pub mod snapshot;
pub mod targets;
mod text;
