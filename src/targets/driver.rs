//! The one trait that a kind of target implements.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::{Ability, Store};
use crate::configuration::{Endpoint, SecretRef};
use crate::history::AlertState;
use crate::prober::protocol::Access;
use crate::prober::refusal::bad_input;
use crate::prober::traffic::Prober;

/// How long a connection may take that goes by way of the API server.
pub const TUNNEL: Duration = Duration::from_secs(5);

/// A target's settings, and the way to reach it. The `async` methods run in an agent. Each serves
/// some of the kind's abilities, and refuses unless it is implemented.
#[async_trait]
pub trait Driver: Settings + Send + Sync {
    fn endpoint(&self) -> &Endpoint;

    /// The secrets of its login. Those of TLS are the endpoint's.
    fn secrets(&self) -> Vec<&SecretRef>;

    /// The keys that it lacks for something that others of its kind can do.
    fn lacks(&self, _: Ability) -> Option<&'static str> {
        None
    }

    /// The path that its requests ask for. Those with none ask only whether it is healthy.
    fn path(&self) -> Option<&str> {
        None
    }

    /// Whether a write may become readable long after it is acknowledged. Such a target cannot list
    /// its keys either.
    fn may_lag(&self) -> bool {
        false
    }

    /// The application's data whose replication the probes copy.
    fn like(&self) -> Option<&str> {
        None
    }

    /// Logs in at an address that leads to one member, and fails if the store lacks its `like`. It
    /// writes nothing, and is the one call that the runner makes by itself.
    async fn find_like(&self, _: &Access, _: SocketAddr) -> Result<()> {
        Err(bad_input("it copies nothing"))
    }

    /// Gets ready to send requests. A target that is down is no error, but one that rejects the
    /// config is.
    async fn requests(&self, _: &Access) -> Result<Prober> {
        Err(bad_input("it takes no requests"))
    }

    /// One attempt to connect to its store and log in.
    async fn connect(&self, _: &Access) -> Result<Box<dyn Store>> {
        Err(bad_input("it stores nothing"))
    }

    async fn pager(&self, _: &Access) -> Result<Box<dyn Pager>> {
        Err(bad_input("it raises no alerts"))
    }
}

/// A connection to something that raises alerts.
#[async_trait]
pub trait Pager: Send + Sync {
    /// The names of the alerts that it could raise, and what it raises now.
    async fn alerts(&self) -> Result<(Vec<String>, AlertState)>;
}

/// A driver's fields, as they go to the agent.
pub trait Settings {
    fn settings(&self) -> Value;
}

impl<D: Serialize> Settings for D {
    fn settings(&self) -> Value {
        serde_json::json!(self)
    }
}
