//! What the runner and an agent say to each other: one JSON line each way for each call.
//!
//! The agent listens on its pod's loopback, which only a port-forward reaches. Its state outlives
//! a connection, calls on different connections run side by side, and any call may be repeated.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::config::{SecretRef, Target};
use crate::history::{Level, Millis, Operation, Peer, Ring, Stream};
pub use crate::prober::protocol::{Fetched, Found, PORT, Started};
use crate::prober::protocol::{SCRATCH_PREFIX, ask};

/// The name of every keyspace, stream and mount that probes create begins with this.
pub const SPACE_PREFIX: &str = SCRATCH_PREFIX;

/// The answer to a call.
pub type Response<T> = Result<T, Refusal>;

/// A target with the values of its secrets. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub name: String,
    pub target: Target,
    pub secrets: Vec<(SecretRef, String)>,
    /// The probes' own keyspace, stream or mount: [`SPACE_PREFIX`], then `[a-z0-9_]`.
    pub space: String,
}

/// A call. Each names the type that its `Ok` holds.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    /// Sets the agent's clock. Answers `()`.
    SetClock { now: Millis },
    /// Connects, creates the space if it is missing, and starts probing. Answers [`Started`].
    Start { traffic: usize, access: Access, operation: Operation },
    /// Answers [`Fetched`] with the probes numbered from `have[traffic]` (0 past its end) that have
    /// ended along with all before them, and forgets those below.
    Fetch { have: Vec<u64> },
    /// Starts no probe that is due at `at` or later, and waits for the others. Answers `()`.
    Stop { at: Millis },
    /// Reads what `traffic` wrote, over a new connection. Answers [`Found`].
    ReadBack { traffic: usize, access: Access, level: Option<Level> },
    /// Asks the store about itself, over a new connection. Answers [`Description`].
    Describe { access: Access },
    /// Removes `access.space`, or with `all` every space with the prefix. Answers `()`.
    Remove { access: Access, all: bool },
}

/// Why a call did not succeed. The message holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The config is at fault: a wrong password, an untrusted certificate, no such `like`.
    pub bad_input: bool,
    pub message: String,
}

/// A store in its own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Description {
    Cassandra(Ring),
    /// The application's streams, and the probes' own if it exists.
    Nats {
        streams: Vec<Stream>,
        own: Option<Stream>,
    },
    OpenBao(Vec<Peer>),
}

/// Makes one call, which the agent answers within 60 s. Pass `&mut stream` to make more of them,
/// unless a call was cancelled or gave an I/O error: its answer may still be on the way.
pub async fn call<T: DeserializeOwned>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &Request,
) -> io::Result<Response<T>> {
    ask(stream, request).await
}
