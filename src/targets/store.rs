//! A connection to a store, in which the probes have a scratch area of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::prober::copy::Drift;
use super::prober::refusal::{bad_input, with_timeout};
use super::prober::traffic::ProbeError;
use crate::model::checks::{Replication, Ring, Term};
use crate::model::history::{Peer, Stream, WriteId};
use crate::plan::targets::Work;

/// A callback that gets the leader's name at each poll.
pub type OnLeader = Box<dyn Fn(&str) + Send + Sync>;

/// The whole [`Store::upkeep`] of a store that has no `like`.
pub async fn follow_leader<F>(on_leader: OnLeader, pace: Duration, leader: impl Fn() -> F)
where
    F: Future<Output = Result<String>>,
{
    loop {
        // This fails under a fault. The probes record the outage.
        if let Ok(leader) = leader().await {
            on_leader(&leader);
        }
        tokio::time::sleep(pace).await;
    }
}

/// The traffics to read back, each with the numbers of the writes that are looked for.
pub type Wanted = BTreeMap<usize, Vec<u64>>;

/// The traffics' numbers, for a query.
pub fn traffics(wanted: &Wanted, separator: &str) -> String {
    Vec::from_iter(wanted.keys().map(usize::to_string)).join(separator)
}

/// One row, message or key in a scratch area.
#[derive(Clone, Copy)]
pub struct Key {
    /// `None` for seeds and warm-up writes, which the read-back ignores.
    pub traffic: Option<usize>,
    pub number: u64,
}

impl Key {
    /// The key segment that all of a traffic's keys share.
    pub fn folder(self) -> String {
        self.traffic.map_or("seeds".into(), |traffic| traffic.to_string())
    }
}

/// Parses a key that ends in a traffic, `separator` and a number. Returns `None` for a seed.
pub fn write_in(key: &str, separator: char) -> Option<WriteId> {
    let mut parts = key.rsplit(separator);
    let number = parts.next()?.parse().ok()?;
    Some((parts.next()?.parse().ok()?, number))
}

/// One member's own copy of a scratch area.
pub struct Replica {
    /// Its name, or else its address.
    pub member: String,
    pub writes: Result<Vec<WriteId>>,
}

/// A store's topology, as the store reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Description {
    Ring(Ring),
    /// The application's streams, and the probes' own if it exists.
    Streams {
        streams: Vec<Stream>,
        own: Option<Stream>,
    },
    Voters(Vec<Peer>),
    Standbys(Replication),
}

impl Description {
    /// Adds the description to the audit's input.
    pub fn add_to(self, all: &mut crate::audit::Stores, target: String) {
        match self {
            Self::Ring(ring) => all.rings.push((target, ring)),
            Self::Streams { streams, .. } => all.streams.extend(streams),
            Self::Voters(voters) => all.voters.push((target, voters)),
            Self::Standbys(Replication { hidden: Some(_), .. }) => {}
            Self::Standbys(seen) if seen.votes => all.voters.push((target, seen.members)),
            Self::Standbys(seen) => all.standbys.push((target, seen.members)),
        }
    }

    pub fn ring(self) -> Option<Ring> {
        if let Self::Ring(ring) = self { Some(ring) } else { None }
    }

    /// The application's streams, without the probes' stream.
    pub fn streams(self) -> Option<Vec<Stream>> {
        if let Self::Streams { streams, .. } = self { Some(streams) } else { None }
    }

    pub fn voters(self) -> Option<Vec<Peer>> {
        match self {
            Self::Voters(voters) => Some(voters),
            Self::Standbys(seen) if seen.votes => Some(seen.members),
            _ => None,
        }
    }

    pub fn standbys(self) -> Option<Replication> {
        if let Self::Standbys(seen) = self { Some(seen) } else { None }
    }
}

/// The store offers no way to remove the probes' data, so trying again is of no use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LeftBehind(pub String);

/// A connection to a store. It must never retry a probe: a retry would hide what is being measured.
#[async_trait]
pub trait Store: Send + Sync {
    /// Whether the store has accepted the login. Override it if `connect` sends no request.
    fn is_in(&self) -> bool {
        true
    }

    /// How many seeded rows the read traffic cycles through.
    fn seeds(&self) -> u64 {
        16
    }

    /// One attempt to make the scratch area exist, copy `like`, and be reachable on every member.
    async fn prepare(&self, traffic: usize, work: &Work) -> Result<()>;

    /// One attempt to attach to a scratch area that another client has prepared. It must change nothing,
    /// because the store may have just lost that area.
    async fn attach(&self, _traffic: usize, _: &Work) -> Result<()> {
        Ok(())
    }

    /// Writes a row that a read at any level will find.
    async fn seed(&self, key: Key) -> Result<()> {
        with_timeout(5, self.write(key, None)).await
    }

    async fn write(&self, key: Key, level: Option<&str>) -> Result<(), ProbeError>;

    /// Whether a seeded row is there.
    async fn read(&self, key: Key, level: Option<&str>) -> Result<bool, ProbeError>;

    /// Polls `like` and the leader every `pace`, forever, and reports each comparison to `drift`.
    async fn upkeep(&self, on_leader: OnLeader, drift: &Drift, pace: Duration);

    /// Every write of the `wanted` traffics, or an error if any could have been missed. It may list other
    /// traffics' writes too. A store that cannot list its keys need only look for the `wanted` numbers.
    /// A write that was applied several times is listed as often.
    async fn written(&self, wanted: &Wanted, level: Option<&str>) -> Result<Vec<WriteId>>;

    /// What the reads answered for the writes that [`Store::written`] did not find.
    fn absence(&self) -> String {
        "not among the writes that the store lists".into()
    }

    /// Makes whatever [`Store::consume`] needs to be given every later write of this traffic.
    async fn subscribe(&self, _traffic: usize) -> Result<()> {
        Ok(())
    }

    /// Consumes the probes' messages until that fails, so that [`Store::is_applied`] knows of them.
    async fn consume(&self, _traffic: usize) -> Result<()> {
        std::future::pending().await
    }

    /// Whether a reader or consumer has this write by now.
    async fn is_applied(&self, key: Key) -> Result<bool, ProbeError> {
        self.read(key, None).await
    }

    /// Lists the names that could be scratch areas, if the store can do so cheaply.
    async fn names(&self) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// Removes a scratch area, which may not exist if [`Store::names`] returns `None`.
    async fn remove(&self, scratch: &str) -> Result<()>;

    /// Describes the client settings that affect the results.
    fn client(&self) -> String;

    async fn describe(&self) -> Result<Description> {
        Err(bad_input("it does not tell who its members are"))
    }

    /// A description that is good enough to choose a victim, though perhaps not to judge a check.
    async fn roles(&self) -> Result<Description> {
        self.describe().await
    }

    /// Reads the writes in each known member's local copy.
    async fn replicas(&self) -> Result<Vec<Replica>> {
        Err(bad_input("its members cannot be asked alone"))
    }

    /// The current leader of the probes' data, and its term. A stale member must not answer.
    async fn term(&self) -> Result<Term> {
        Err(bad_input("it has no leader"))
    }
}
