//! The one trait that a kind of target implements.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::Store;
use super::prober::protocol::Access;
use super::prober::refusal::bad_input;
use super::prober::traffic::Prober;
use crate::model::checks::AlertState;
use crate::plan::targets::Settings;

/// How long a connection may take that goes by way of the API server.
pub const TUNNEL: Duration = Duration::from_secs(5);

/// The way to reach a target. These methods run in an agent. Each serves some of the kind's
/// abilities, and refuses unless it is implemented.
#[async_trait]
pub trait Driver: Settings {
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

    /// Answers a question that only this kind has, in a form of its own.
    async fn answer(&self, _: &Access, _question: Value) -> Result<Value> {
        Err(bad_input("it takes no such question"))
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
