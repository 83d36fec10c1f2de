//! One running agent, and the calls to it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cluster::error::{BadInput, NoEvidence, describe};
use crate::cluster::host::progress;
use crate::model::history::Millis;
use crate::targets::prober::protocol::{Access, Fetched, Refusal, Request, Response};
use crate::targets::prober::refusal::{ConnectFailed, NotYet};

/// The timeout of a call. An agent itself ends every call within a minute.
const CALL: Duration = Duration::from_secs(75);

/// An agent's process.
#[async_trait]
pub trait Process: Send + Sync {
    /// With `past_fault`, the connection bypasses a fault on the agent's node, if the cluster allows that.
    async fn connect(&self, past_fault: bool) -> Result<Box<dyn Connection>>;
    /// Whether the process has ended for good, which loses its unfetched probes.
    async fn is_gone(&self) -> bool;
    async fn remove(&self) -> Result<()>;
}

#[async_trait]
pub trait Connection: Send {
    async fn ask(&mut self, request: &Request) -> io::Result<Response<Value>>;
    /// Makes a [`Request::Fetch`], whose answer is too large to pass through a `Value`.
    async fn fetch(&mut self, request: &Request) -> io::Result<Response<Fetched>>;
}

#[derive(Clone)]
pub struct Agent {
    pub process: Arc<dyn Process>,
    pub node: String,
    pub zone: Option<String>,
    /// True for a zone's agent if there is also an agent on the control plane, as on a created cluster.
    pub is_extra: bool,
}

/// A connection to an agent, whose refusals become errors.
pub struct Link(Box<dyn Connection>);

impl Agent {
    /// Connects to the agent. A link to an extra agent on a `faulted` node bypasses the fault.
    pub async fn link(&self, faulted: bool) -> Result<Link> {
        Ok(Link(self.process.connect(faulted && self.is_extra).await?))
    }

    /// Makes one call, over a connection of its own.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.link(false).await.map_err(|error| unreachable(&describe(&error)))?.call(request).await
    }

    /// Removes the probes' data from a store, and warns if the store has no way to.
    pub async fn remove_scratch(&self, access: Access) -> Result<()> {
        let (name, request) = (access.name.clone(), Request::Remove { access, all: false });
        let warning = loop {
            match self.call::<Option<String>>(&request).await {
                Err(error) if error.is::<NotYet>() => {}
                answer => break answer?,
            }
        };
        if let Some(why) = warning {
            progress::say(&format!("warning: the probes' data stays in \"{name}\": {why}"));
        }
        Ok(())
    }
}

impl Link {
    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        Ok(serde_json::from_value(answer(self.0.ask(request)).await?)?)
    }

    pub async fn fetch(&mut self, request: &Request) -> Result<Fetched> {
        answer(self.0.fetch(request)).await
    }

    /// Stops the traffic. Returns the agent's reason if some of the traffic is invalid as evidence.
    pub async fn stop(&mut self, at: Millis) -> Option<String> {
        Some(self.0.ask(&Request::Stop { at }).await.ok()?.err()?.message)
    }
}

pub(super) async fn answer<T>(call: impl Future<Output = io::Result<Response<T>>>) -> Result<T> {
    match tokio::time::timeout(CALL, call).await {
        Ok(Ok(response)) => response.map_err(error_of),
        Ok(Err(error)) => bail!(unreachable(&error.to_string())),
        Err(_) => bail!(unreachable("it does not answer")),
    }
}

fn error_of(Refusal { bad_input, no_entry, not_shown, message }: Refusal) -> anyhow::Error {
    match (bad_input, no_entry) {
        _ if not_shown => anyhow::Error::new(NotYet).context(BadInput(message)),
        (true, true) => anyhow::Error::new(ConnectFailed).context(BadInput(message)),
        (true, false) => BadInput(message).into(),
        (false, true) => anyhow::Error::new(ConnectFailed).context(NoEvidence(message)),
        (false, false) => NoEvidence(message).into(),
    }
}

fn unreachable(why: &str) -> NoEvidence {
    NoEvidence(format!("the agent cannot be reached: {why}"))
}
