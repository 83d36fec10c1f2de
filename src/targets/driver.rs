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

/// The timeout for a connection that is tunnelled through the API server.
pub const TUNNEL: Duration = Duration::from_secs(5);

/// The client for a kind of target. These methods run in an agent. Each backs some of the kind's abilities,
/// and returns an error by default.
#[async_trait]
pub trait Driver: Settings {
    /// Logs in to the member at this address, and fails if the store lacks its `like`. It writes nothing, and
    /// is the only method that runs in the runner.
    async fn find_like(&self, _: &Access, _: SocketAddr) -> Result<()> {
        Err(bad_input("it copies nothing"))
    }

    /// Prepares to send requests. Fails if the target rejects the config, but not if it is down.
    async fn requests(&self, _: &Access) -> Result<Prober> {
        Err(bad_input("it takes no requests"))
    }

    /// One attempt to connect to its store and log in.
    async fn connect(&self, _: &Access) -> Result<Box<dyn Store>> {
        Err(bad_input("it stores nothing"))
    }

    /// Answers a query that is specific to this kind, which defines the JSON of both.
    async fn answer(&self, _: &Access, _question: Value) -> Result<Value> {
        Err(bad_input("it takes no such question"))
    }

    async fn pager(&self, _: &Access) -> Result<Box<dyn AlertSource>> {
        Err(bad_input("it raises no alerts"))
    }
}

/// A connection to something that raises alerts.
#[async_trait]
pub trait AlertSource: Send + Sync {
    /// Returns the names of all alerting rules, and the alerts that are active now.
    async fn alerts(&self) -> Result<(Vec<String>, AlertState)>;
}
