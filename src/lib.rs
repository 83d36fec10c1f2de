//! zonefall proves whether a Kubernetes stack survives losing a node or a zone.
//!
//! [`cli::main`] is the program. There is no Rust API: a module is public only for the tests and
//! benchmarks in this repository. `docs/architecture.md` says which room may import which.

pub mod audit;
pub mod cli;
pub mod cluster;
mod explore;
pub mod faults;
pub mod model;
pub mod plan;
pub mod report;
pub mod run;
pub mod targets;
