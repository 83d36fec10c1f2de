//! What the three stores have in common: a space of the probes' own, numbered writes, read-back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use super::copy::Drift;
use super::protocol::{Access, Description, Found, NO_ENTRY, SPACE_PREFIX};
use super::refusal::{bad_input, excuse, patiently};
use super::traffic::{Miss, Prober};
use crate::history::{Level, Operation};
use crate::judge::LOWEST_RATE;

/// How many rows read traffic takes turns on: enough to fall in every member's token ranges.
const SEEDS: u64 = 256;

/// How often a space is compared with `like`, and its leader looked up.
pub(super) const POLL: Duration = Duration::from_secs(1);

/// Is told who leads, each time that is seen.
pub(super) type OnLeader = Box<dyn Fn(&str) + Send + Sync>;

/// One row, message or secret in a space.
#[derive(Clone, Copy)]
pub(super) struct Key {
    /// `None` for what is there to be read or to warm up, which no read-back counts.
    pub traffic: Option<usize>,
    pub number: u64,
}

/// A connection to a store.
pub(super) trait Store: Sized + Send + Sync + 'static {
    /// What the config says about this kind of store.
    type Config: Sync;

    /// One attempt to connect and log in.
    fn connect(access: &Access, config: &Self::Config) -> impl Answer<Self>;
    /// Whether the store has let us in, for a client whose `connect` sends nothing.
    fn is_in(&self) -> bool {
        true
    }
    /// One attempt to make the space exist, copy `like`, and be reachable on every member.
    fn prepare(&self, operation: Operation) -> impl Answer<()>;
    /// Writes a row that a read at any level will find.
    fn seed(&self, key: Key) -> impl Answer<()>;
    fn write(&self, key: Key, level: Option<Level>) -> impl Answer<(), Miss>;
    /// Whether a seeded row is there.
    fn read(&self, key: Key, level: Option<Level>) -> impl Answer<bool, Miss>;
    /// Follows `like` and the leader, for ever, looking every `pace`, and tells `drift` of each
    /// comparison.
    fn upkeep(
        &self,
        on_leader: OnLeader,
        drift: &Drift,
        pace: Duration,
    ) -> impl Future<Output = ()> + Send;
    /// The number of every write of this traffic, or an error if any could have been missed.
    fn written(&self, traffic: usize, level: Option<Level>) -> impl Answer<Vec<u64>>;
    fn describe(&self) -> impl Answer<Description>;
    /// The names of all keyspaces, streams or mounts.
    fn names(&self) -> impl Answer<Vec<String>>;
    fn remove(&self, space: &str) -> impl Answer<()>;
    /// The client settings that shape the figures.
    fn client(&self) -> String;
}

/// A result to come, which any thread may wait for.
pub(super) trait Answer<T, E = anyhow::Error>: Future<Output = Result<T, E>> + Send {}
impl<T, E, F: Future<Output = Result<T, E>> + Send> Answer<T, E> for F {}

/// Only such a name is ever created, written to or removed. It needs no quoting anywhere.
pub(super) fn is_space(name: &str) -> bool {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    name.starts_with(SPACE_PREFIX) && name.len() <= 48 && name.bytes().all(plain)
}

async fn connect<S: Store>(access: &Access, config: &S::Config) -> Result<S> {
    if !is_space(&access.space) {
        return Err(bad_input(format!("{:?} is not a name for the probes' space", access.space)));
    }
    S::connect(access, config).await
}

/// Gets ready to probe, so that a healthy store does not fail the first probe.
pub(super) async fn open<S: Store>(
    access: &Access,
    config: &S::Config,
    traffic: usize,
    operation: Operation,
    on_leader: OnLeader,
) -> Result<Prober> {
    let (reads, level) = match operation {
        Operation::Request => return Err(bad_input("a store takes writes or reads, not requests")),
        Operation::Write(level) => (false, level),
        Operation::Read(level) => (true, level),
    };
    let store = patiently(Duration::from_secs(15), || connect::<S>(access, config)).await;
    let store = Arc::new(store.context(NO_ENTRY)?);
    let seed = |number| Key { traffic: None, number };
    let is_used = patiently(Duration::from_secs(40), || async {
        store.prepare(operation).await?;
        if reads {
            let seeds = stream::iter(0..SEEDS).map(|number| store.seed(seed(number)));
            seeds.buffer_unordered(16).try_collect::<()>().await?;
            read(&*store, seed(0), level).await?;
            return Ok(false);
        }
        for number in 0..8 {
            let warm_up = store.write(seed(SEEDS + number), level);
            timeout(Duration::from_secs(5), warm_up).await.context("a write hangs")??;
        }
        Ok(!store.written(traffic, level).await?.is_empty())
    });
    let is_used = is_used.await;
    let is_used = if store.is_in() { is_used } else { is_used.context(NO_ENTRY) };
    // An earlier write with the same number would stand in for one that is lost.
    ensure!(!is_used?, "{} holds writes of an earlier traffic {traffic}", access.space);

    let (client, keeper) = (store.client(), store.clone());
    let drift = Arc::<Drift>::default();
    let (watched, noted) = (drift.clone(), drift.clone());
    // Slow traffic is meant to be light, and its upkeep would cost more than its probes.
    let pace = if access.target.rate < LOWEST_RATE { 3 * POLL } else { POLL };
    Ok(Prober {
        probe: Box::new(move |number| {
            let (store, given_up) = (store.clone(), watched.given_up());
            async move {
                if let Some(why) = given_up {
                    Err(Miss::Skipped(why))
                } else if reads {
                    read(&*store, seed(number % SEEDS), level).await
                } else {
                    store.write(Key { traffic: Some(traffic), number }, level).await
                }
            }
            .boxed()
        }),
        upkeep: Box::pin(async move { keeper.upkeep(on_leader, &noted, pace).await }),
        drift,
        client,
    })
}

async fn read(store: &impl Store, key: Key, level: Option<Level>) -> Result<(), Miss> {
    let found = store.read(key, level).await?;
    found.then_some(()).ok_or_else(|| Miss::Failed(anyhow!("a row written earlier is missing")))
}

pub(super) async fn read_back<S: Store>(
    access: &Access,
    config: &S::Config,
    traffic: usize,
    level: Option<Level>,
) -> Result<Found> {
    let numbers = patiently(Duration::from_secs(45), || async {
        let store: S = connect(access, config).await.map_err(excuse)?;
        store.written(traffic, level).await.map_err(excuse)
    });
    Ok(ranges(numbers.await?))
}

fn ranges(mut numbers: Vec<u64>) -> Found {
    numbers.sort_unstable();
    numbers.dedup();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| run[0]..run[run.len() - 1].saturating_add(1)).collect()
}

pub(super) async fn describe<S: Store>(access: &Access, config: &S::Config) -> Result<Description> {
    let attempt = || async { connect::<S>(access, config).await?.describe().await };
    patiently(Duration::from_secs(20), attempt).await
}

pub(super) async fn remove<S: Store>(access: &Access, config: &S::Config, all: bool) -> Result<()> {
    patiently(Duration::from_secs(45), || async {
        let store: S = connect(access, config).await?;
        for name in store.names().await? {
            if name == access.space || all && is_space(&name) {
                store.remove(&name).await?;
            }
        }
        Ok(())
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_number_splits_the_ranges_and_a_duplicate_does_not_fill_it() {
        assert_eq!(ranges(vec![4, 0, 1, 1, 3, 9]), [0..2, 3..5, 9..10]);
        assert_eq!(ranges(vec![]), []);
    }

    #[test]
    fn only_plain_names_with_the_prefix_are_spaces() {
        assert!(is_space("zonefall_7f_1"));
        for name in ["nvcf_api", "zonefall", "zonefall_a b", "zonefall_A", "zonefall_/../kv"] {
            assert!(!is_space(name), "{name}");
        }
    }
}
