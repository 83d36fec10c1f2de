//! What is done with any store: numbered writes and reads in a scratch area, read-back, removal.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::{BoxFuture, OptionFuture, join};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::copy::Drift;
use super::lag;
use super::pairing::{Paired, ReadLog};
use super::protocol::{Access, Copies, Found, Part, Read, Reads, SCRATCH_PREFIX};
use super::refusal::{ConnectFailed, bad_input, demote_bad_input, retry_for, with_timeout};
use super::traffic::{ProbeError, Prober};
use crate::model::history::{MISSING_ROW, WriteId};
use crate::model::judge::LOWEST_RATE;
use crate::plan::targets::Work;
use crate::targets::{Key, LeftBehind, OnLeader, Replica, Store, Wanted, driver};

/// How often a scratch area is compared with `like`, and its leader looked up.
pub const POLL: Duration = Duration::from_secs(1);

/// How many writes warm a client up.
const WARM_UPS: u64 = 8;

/// The numbers of a traffic's seeds, and after them of its warm-ups. No two traffics write the same key.
pub fn own_seeds(store: &dyn Store, traffic: usize) -> Range<u64> {
    let each = store.seeds() + WARM_UPS;
    traffic as u64 * each..(traffic as u64 + 1) * each
}

/// Only a name that passes is ever created, written to or removed. Such a name needs no quoting.
pub fn is_scratch(name: &str) -> bool {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    name.starts_with(SCRATCH_PREFIX) && name.len() <= 48 && name.bytes().all(plain)
}

pub async fn connect(access: &Access) -> Result<Box<dyn Store>> {
    if !is_scratch(&access.scratch) {
        return Err(bad_input(format!(
            "{:?} is not a name for the probes' scratch area",
            access.scratch
        )));
    }
    driver(&access.target)?.connect(access).await
}

/// Gets ready to probe, so that a healthy store does not fail the first probe.
async fn prepare(access: &Access, traffic: usize, work: &Work) -> Result<Box<dyn Store>> {
    let (reads, level) = (matches!(work, Work::Read(_)), work.level());
    let store =
        retry_for(Duration::from_secs(15), || connect(access)).await.context(ConnectFailed)?;
    let own = own_seeds(&*store, traffic);
    let (seeds, warm_ups) = (own.start..own.end - WARM_UPS, own.end - WARM_UPS..own.end);
    let seed = |number| Key { traffic: None, number };
    let is_used = retry_for(Duration::from_secs(40), || async {
        store.prepare(traffic, work).await?;
        if reads {
            let seeding = stream::iter(seeds.clone()).map(|number| store.seed(seed(number)));
            seeding.buffer_unordered(16).try_collect::<()>().await?;
            read(&*store, seed(seeds.start), level).await?;
            return Ok(false);
        }
        for number in warm_ups.clone() {
            let warm_up = store.write(seed(number), level);
            timeout(Duration::from_secs(5), warm_up).await.context("a write hangs")??;
        }
        let wanted = Wanted::from([(traffic, Vec::from_iter(0..WARM_UPS))]);
        Ok(store.written(&wanted, level).await?.iter().any(|(of, _)| *of == traffic))
    });
    let is_used = is_used.await;
    let is_used = if store.is_in() { is_used } else { is_used.context(ConnectFailed) };
    // An earlier write with the same number would mask a lost write.
    ensure!(!is_used?, "{} holds writes of an earlier traffic {traffic}", access.scratch);
    Ok(store)
}

pub async fn open(
    access: &Access,
    traffic: usize,
    work: &Work,
    (part, paired, log): (&Part, Option<Paired>, ReadLog),
    on_leader: OnLeader,
) -> Result<Prober> {
    let (reads, level) = (matches!(work, Work::Read(_)), work.level());
    let store = Arc::<dyn Store>::from(if part.rejoins.is_some() {
        let store = connect(access).await?;
        store.attach(traffic, work).await?;
        store
    } else {
        prepare(access, traffic, work).await?
    });
    if !part.lag_bounds.is_empty() {
        retry_for(Duration::from_secs(15), || store.subscribe(traffic)).await?;
    }
    let (first, seeds) = (own_seeds(&*store, part.rejoins.unwrap_or(traffic)).start, store.seeds());
    let seed = move |turn: u64| Key { traffic: None, number: first + turn % seeds };

    let (client, keeper) = (store.client(), store.clone());
    let (level, paired) = (level.map(Arc::<str>::from), paired.map(Arc::new));
    let drift = Arc::<Drift>::default();
    let (watched, noted) = (drift.clone(), drift.clone());
    // Poll less for low-rate traffic, whose upkeep would otherwise cost more than its probes.
    let pace = if part.is_extra || access.target.rate < LOWEST_RATE { 3 * POLL } else { POLL };
    let (acks, acknowledged) = mpsc::unbounded_channel();
    let (bounds, limit) = (part.lag_bounds.clone(), access.target.timeout);
    let (acks, name, shared_log) =
        ((!bounds.is_empty()).then_some(acks), access.name.clone(), log.clone());
    let upkeep = async move {
        let read = |number| keeper.is_applied(Key { traffic: Some(traffic), number });
        let follow =
            lag::follow((traffic, &bounds), acknowledged, (read, limit), |lag| log.note_lag(lag));
        let consume = async {
            loop {
                // A consumer fails under a fault, which shows as lag.
                let _ = keeper.consume(traffic).await;
                sleep(Duration::from_millis(250)).await;
            }
        };
        let lag = OptionFuture::from((!bounds.is_empty()).then(|| join(follow, consume)));
        join(keeper.upkeep(on_leader, &noted, pace), lag).await;
    };
    Ok(Prober {
        probe: Box::new(move |number| {
            let (store, level, given_up) = (store.clone(), level.clone(), watched.given_up());
            let (paired, acks) =
                (paired.clone(), acks.clone().filter(|_| shared_log.follows(&name)));
            async move {
                let level = level.as_deref();
                if let Some(why) = given_up {
                    Err(ProbeError::Skipped(why))
                } else if let Some(paired) = &paired
                    && let Some(write) = paired.wanted(number)
                {
                    paired.look_up(&*store, write, level).await
                } else if reads {
                    read(&*store, seed(number), level).await
                } else {
                    store.write(Key { traffic: Some(traffic), number }, level).await?;
                    let _ = acks.map(|acks| acks.send((number, Instant::now())));
                    if let Some(paired) = paired {
                        paired.acknowledged(store, number);
                    }
                    Ok(())
                }
            }
            .boxed()
        }),
        upkeep: upkeep.boxed(),
        drift,
        client,
    })
}

async fn read(store: &dyn Store, key: Key, level: Option<&str>) -> Result<(), ProbeError> {
    let found = store.read(key, level).await?;
    found.then_some(()).ok_or_else(|| ProbeError::Failed(anyhow!(MISSING_ROW)))
}

fn by_traffic(writes: Vec<WriteId>) -> BTreeMap<usize, Vec<u64>> {
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    for (traffic, number) in writes {
        numbers.entry(traffic).or_default().push(number);
    }
    numbers
}

pub async fn read_back(access: &Access, wanted: &Wanted, level: Option<&str>) -> Result<Reads> {
    retry_for(Duration::from_secs(45), || async {
        let store = connect(access).await.map_err(demote_bad_input)?;
        let mut found = by_traffic(store.written(wanted, level).await.map_err(demote_bad_input)?);
        let answer = access.tell(&anyhow!(store.absence()), 160);
        let read = |&traffic| {
            let mut numbers = found.remove(&traffic).unwrap_or_default();
            numbers.sort_unstable();
            let copies = numbers.chunk_by(u64::eq).filter(|copies| copies.len() > 1);
            let repeated = copies.map(|copies| (copies[0], copies.len() as u64)).collect();
            let key_prefix = access.target.settings.key_prefix(&access.scratch, traffic);
            (traffic, Read { found: ranges(numbers), repeated, key_prefix, answer: answer.clone() })
        };
        Ok(wanted.keys().map(read).collect())
    })
    .await
}

pub async fn copies(access: &Access) -> Result<Copies> {
    let replicas = with_timeout(50, async { connect(access).await?.replicas().await });
    let held = |writes| {
        by_traffic(writes).into_iter().map(|(of, numbers)| (of, ranges(numbers))).collect()
    };
    let copy = |Replica { member, writes }| {
        (member, writes.map(held).map_err(|error| access.tell(&error, 160)))
    };
    Ok(replicas.await.map_err(demote_bad_input)?.into_iter().map(copy).collect())
}

pub fn ranges(mut numbers: Vec<u64>) -> Found {
    numbers.sort_unstable();
    numbers.dedup();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| run[0]..run[run.len() - 1].saturating_add(1)).collect()
}

/// Asks the store something about itself, over a new connection.
pub async fn ask<T>(
    access: &Access,
    question: impl Fn(Box<dyn Store>) -> BoxFuture<'static, Result<T>>,
) -> Result<T> {
    retry_for(Duration::from_secs(20), || async { question(connect(access).await?).await }).await
}

/// Removes the scratch area, or `all` of them. Returns a warning if the store has no way to.
pub async fn remove(access: &Access, all: bool) -> Result<Option<String>> {
    retry_for(Duration::from_secs(45), || async {
        let store = connect(access).await?;
        for name in store.names().await?.unwrap_or_else(|| vec![access.scratch.clone()]) {
            if (name == access.scratch || all && is_scratch(&name))
                && let Err(error) = store.remove(&name).await
            {
                return error.downcast().map(|LeftBehind(why)| Some(why));
            }
        }
        Ok(None)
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
    fn only_plain_names_with_the_prefix_are_scratch_areas() {
        assert!(is_scratch("zonefall_7f_1"));
        for name in ["nvcf_api", "zonefall", "zonefall_a b", "zonefall_A", "zonefall_/../kv"] {
            assert!(!is_scratch(name), "{name}");
        }
    }
}
