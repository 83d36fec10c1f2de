//! The agents as the runner sees them: processes to start, call and remove.

mod access;
mod agent;
mod pods;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;

pub use access::access;
pub use agent::{Agent, Connection, Link, Process};
pub use pods::Pods;

/// The scratch area to name in a call that creates none.
pub const NO_SCRATCH: &str = "zonefall_none";

/// Starts and removes agents. Tests use a simulation.
#[async_trait(?Send)]
pub trait Agents {
    /// Starts an agent on each node, sets its clock, and returns once all agents answer.
    async fn start(&self, hosts: &[&Node]) -> Result<Vec<Arc<dyn Process>>>;
    /// Removes every agent, those of earlier runs too. With `wait`, it returns once they have ended.
    async fn remove_all(&self, wait: bool) -> Result<()>;
}
