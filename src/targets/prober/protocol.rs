//! What the runner and an agent say to each other: one JSON line each way for each call.
//!
//! The agent listens on its pod's loopback, which only a port-forward reaches. Its state outlives
//! a connection, calls on different connections run side by side, and any call may be repeated.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::pairing::{Pairing, Writer};
use crate::cluster::spec::SecretRef;
use crate::model::history::{Millis, Notes, Probes, Schedule};
use crate::plan::targets::{Target, Work};
use crate::targets::Wanted;
use crate::targets::kind::Sent;

/// The name of every scratch area begins with this.
pub const SCRATCH_PREFIX: &str = "zonefall_";

/// A target with the values of its secrets. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub name: String,
    #[serde(serialize_with = "Sent::write", deserialize_with = "Sent::read")]
    pub target: Target,
    pub secrets: Vec<(SecretRef, String)>,
    /// The probes' own keyspace, stream, schema or the like: [`SCRATCH_PREFIX`], then `[a-z0-9_]`.
    pub scratch: String,
}

/// A call. Each names the type that its `Ok` holds.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    /// Sets the agent's clock. Answers `()`.
    SetClock { now: Millis },
    /// Connects, creates the scratch if it is missing, and starts probing. Answers [`Started`].
    Start {
        traffic: usize,
        access: Access,
        work: Work,
        #[serde(default)]
        part: Part,
    },
    /// Answers [`Fetched`] with the completed prefix of each traffic's probes from `have[traffic]` (default
    /// 0), and forgets earlier probes. `notes` counts the notes that the runner already has. `writers` are
    /// the other agents' write traffics, for paired reads.
    Fetch { have: Vec<u64>, notes: usize, writers: Vec<Writer> },
    /// Starts no probe that is due at `at` or later, and waits for the rest. Answers `()`. A refusal means
    /// that a copy of `like` drifted; the traffic is still stopped.
    Stop { at: Millis },
    /// Changes a traffic's rates from its next probe on. Answers `()`.
    SetRate { traffic: usize, rates: Rates },
    /// Follows no further write to this target for its lag. Answers `()`.
    StopFollowing { target: String },
    /// Reads what these traffics wrote, over one new connection. Answers [`Reads`].
    ReadBack { access: Access, wanted: Wanted, level: Option<String> },
    /// Asks the store about itself, over a new connection. Answers a `Description`.
    Describe { access: Access },
    /// The same, where it matters only who leads and who follows.
    Roles { access: Access },
    /// Removes `access.scratch`, or with `all` every scratch area with the prefix. Answers a warning
    /// if the store cannot remove it, or else nothing.
    Remove { access: Access, all: bool },
    /// Sends a query that is specific to the target's kind. Answers with `Driver::answer`.
    Ask { access: Access, question: serde_json::Value },
    /// Asks each member for its own copy of the scratch area. Answers [`Copies`].
    Replicas { access: Access },
    /// Answers the store's `Term`, over a new connection.
    Term { access: Access },
    /// Answers the names of the alerts that the target could raise, and an `AlertState`.
    Alerts { access: Access },
}

impl Request {
    /// Whether it concerns the probes themselves, and not the evidence for a check or a clean-up.
    pub fn steers_probes(&self) -> bool {
        matches!(
            self,
            Self::SetClock { .. }
                | Self::Start { .. }
                | Self::Fetch { .. }
                | Self::Stop { .. }
                | Self::SetRate { .. }
                | Self::StopFollowing { .. }
        )
    }
}

/// The most probes a second that an agent speeds up to.
pub const TOP_RATE: u32 = 20;

/// One agent's probes a second.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rates {
    pub usual: u32,
    /// It speeds up to this while probes fail or hang.
    pub top: u32,
}

/// How one agent takes part in a traffic.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Part {
    pub pairing: Option<Pairing>,
    /// The rate at which it starts, if that is below the target's, which it must be able to reach.
    pub rate: Option<u32>,
    /// If there are any, it follows each write until a reader has it, and reads it at each of these ages.
    #[serde(default)]
    pub lag_bounds: Vec<Millis>,
    /// Its rate while probes fail or hang.
    pub top_rate: u32,
    /// Another agent polls the store's leader and `like` often, so this agent polls less.
    pub is_extra: bool,
    /// Set for a restart after a heal: the earlier traffic whose scratch area and seeds are reused.
    pub rejoins: Option<usize>,
}

/// What a read-back gave, by traffic.
pub type Reads = BTreeMap<usize, Read>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Read {
    pub found: Found,
    /// Each write that is there more than once, with how many times.
    pub repeated: Vec<(u64, u64)>,
    /// A write's key is this prefix followed by its number.
    pub key_prefix: String,
    /// What the store answered for a write that it lacks.
    pub answer: String,
}

/// The answer to a call.
pub type Response<T> = Result<T, Refusal>;

/// Why a call did not succeed. The message holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The config is at fault: a wrong password, an untrusted certificate, no such `like`.
    pub bad_input: bool,
    /// The agent could not connect or log in, so it created no scratch area.
    pub no_entry: bool,
    /// The application has yet to show a key or delete them all, so the same call may succeed later.
    pub not_shown: bool,
    pub message: String,
}

/// Traffic that has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Started {
    pub schedule: Schedule,
    /// Describes the client settings that affect the results.
    pub client: String,
}

/// What an agent has seen since the last fetch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fetched {
    pub probes: Vec<Probes>,
    /// Every leader that a store's traffic has had so far: when it was first seen, target, name.
    pub leaders: Vec<(Millis, String, String)>,
    pub notes: Notes,
    /// For each of the leaders, when the store last named it.
    pub last_led: Vec<Millis>,
    /// By the agent's clock.
    pub now: Millis,
}

/// Each member's name or address, with what it holds of each traffic or why it could not be asked.
pub type Copies = Vec<(String, Result<BTreeMap<usize, Found>, String>)>;

/// The numbers of the writes that were read back, ascending.
pub type Found = Vec<Range<u64>>;

/// Makes one call, which the agent answers within 60 s with a [`Response`].
pub async fn ask<T: DeserializeOwned>(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &impl Serialize,
) -> io::Result<T> {
    send(&mut stream, request).await?;
    let mut line = Vec::new();
    BufReader::new(stream).read_until(b'\n', &mut line).await?;
    if !line.ends_with(b"\n") {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the agent hung up"));
    }
    Ok(serde_json::from_slice(&line)?)
}

pub async fn send(mut stream: impl AsyncWrite + Unpin, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line).await?;
    stream.flush().await
}
