//! Reads the probes' writes back, and retries while missing writes may still appear.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;

use crate::cluster::error::describe;
use crate::cluster::host::{clock, progress};
use crate::model::checks::durability::unrecorded;
use crate::model::checks::{self, Missing, ReadBack, Repeats};
use crate::model::history::{Millis, Traffic};
use crate::run::fleet::Fleet;
use crate::run::recorder::Recorder;
use crate::run::stores::StoreClient;
use crate::targets::prober::protocol::{Read, Request};
use crate::targets::prober::store::ranges;

const PAUSE: Duration = Duration::from_secs(2);
/// How many keys an application is asked for in one call, which has less than a minute.
const AT_ONCE: usize = 100;
/// The read-back also looks for this many of the first and of the latest writes since the check began.
const NEWER: usize = 8;

/// The read-back progress of one traffic's writes.
struct Search {
    traffic: Traffic,
    level: Option<String>,
    may_lag: bool,
    read_back: ReadBack,
    /// The acknowledged writes that the last look did not find.
    lacking: Vec<u64>,
    /// The looks take the writes below this number as found. A count reads every key anyway, so it waits
    /// only until an application has got to the latest.
    assumed: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    /// Reads at `level`, for writes that have one, and gives a missing write until `within` if that is set.
    Loss {
        level: Option<&'a str>,
        within: Option<Duration>,
    },
    Duplicates,
}

/// Reads the writes back. By default, missing writes are retried for as long as more of them keep appearing.
pub async fn all(
    stores: &StoreClient,
    recorder: &Recorder,
    fleet: &Fleet,
    owed: &[(Traffic, u64)],
    purpose: Purpose<'_>,
) -> Vec<ReadBack> {
    let (level, within) = match purpose {
        Purpose::Loss { level, within } => (level, within),
        Purpose::Duplicates => (None, None),
    };
    let config = &stores.bed.config;
    let may_lag = |traffic: &Traffic| {
        config.targets.get(&traffic.target).is_some_and(|one| one.settings.may_lag())
    };
    let search = |(traffic, writes): &(Traffic, u64)| Search {
        assumed: if purpose == Purpose::Duplicates && may_lag(traffic) {
            writes.saturating_sub(AT_ONCE as u64)
        } else {
            0
        },
        level: fleet.level(traffic.id).map(|own| level.map_or(own, String::from)),
        may_lag: may_lag(traffic),
        read_back: ReadBack {
            traffic: traffic.id,
            writes: *writes,
            found: Ok(Vec::new()),
            missing: None,
            has_failed_writes: false,
            repeats: None,
        },
        lacking: Vec::new(),
        traffic: traffic.clone(),
    };
    let mut all = Vec::from_iter(owed.iter().map(search));
    let limit = within.unwrap_or(config.back_within());
    let deadline = clock::now().saturating_add(clock::millis(limit));
    // By target: the fewest writes that have been missing, and since when.
    let mut fewest = BTreeMap::<String, (usize, Millis)>::new();
    let search = async {
        loop {
            let began = clock::now();
            let open = BTreeSet::from_iter(missing(&all).into_keys().cloned());
            let is_open = |one: &&mut Search| {
                let is_first = !fewest.contains_key(&one.traffic.target);
                one.read_back.found.is_ok() && (is_first || open.contains(&one.traffic.target))
            };
            join_all(all.iter_mut().filter(is_open).map(|one| one.look(stores, recorder))).await;
            let mut has_fallen = false;
            for (target, count) in missing(&all) {
                has_fallen |= fewest.get(target).is_some_and(|(least, _)| count < *least);
                let least = fewest.entry(target.clone()).or_insert((usize::MAX, began));
                *least = if count < least.0 { (count, clock::now()) } else { *least };
            }
            for one in &mut all {
                let (_, since) = fewest.entry(one.traffic.target.clone()).or_insert((0, began));
                one.read_back
                    .missing
                    .iter_mut()
                    .for_each(|it| it.steady_ms = (began - *since).max(0));
            }
            let read_backs = Vec::from_iter(all.iter().map(|one| one.read_back.clone()));
            let mut lacks = read_backs.iter().filter_map(|one| one.missing.as_ref());
            let is_over = match began >= deadline {
                _ if lacks.clone().next().is_none() => true,
                false => {
                    within.is_none()
                        && !recorder.read(|record| checks::any_pending(record, &read_backs))
                }
                // After the deadline, retry only to learn whether the count has stopped falling.
                true => has_fallen || lacks.all(checks::is_steady),
            };
            if is_over {
                let finished = all.iter_mut().map(|one| one.finish(stores, recorder, purpose));
                if !join_all(finished).await.contains(&false) {
                    break;
                }
                fewest.clear();
            }
            // A long look must leave the target as much time to catch up.
            tokio::time::sleep(
                PAUSE.max(Duration::from_millis((clock::now() - began).min(10_000) as u64)),
            )
            .await;
        }

        all.into_iter().map(|one| one.read_back).collect()
    };
    progress::during("reading the writes back", search).await
}

/// How many writes are missing, for each target that lacks any.
fn missing(all: &[Search]) -> BTreeMap<&String, usize> {
    let mut counts = BTreeMap::new();
    for one in all.iter().filter(|one| !one.lacking.is_empty()) {
        *counts.entry(&one.traffic.target).or_default() += one.lacking.len();
    }
    counts
}

impl Search {
    async fn look(&mut self, stores: &StoreClient, recorder: &Recorder) {
        (self.lacking, self.read_back.missing) = (Vec::new(), None);
        if let Err(error) = self.try_to_look(stores, recorder).await {
            self.read_back.found = Err(describe(&error));
        }
    }

    /// A store lists all its writes on each attempt, so attempts are independent. An application is asked
    /// only for the writes that are still missing.
    async fn try_to_look(&mut self, stores: &StoreClient, recorder: &Recorder) -> Result<()> {
        let (id, writes) = (self.traffic.id, self.read_back.writes);
        // An agent that is cut off may hand over more writes later, which would look lost if nobody had asked for them.
        let gap =
            recorder.read(|record| unrecorded(record, record.traffic.get(&id)?, writes, "so far"));
        if let Some(gap) = gap.filter(|_| self.may_lag && writes > 0) {
            anyhow::bail!(gap.detail);
        }
        let acknowledged = recorder.read(|record| {
            let successes =
                record.traffic.get(&id).into_iter().flat_map(|series| series.successes());
            Vec::from_iter(successes.map(|(number, _)| number))
        });
        let (owed, newer) =
            acknowledged.split_at(acknowledged.partition_point(|number| *number < writes));
        let known = self.read_back.found.iter().flatten().filter(|_| self.may_lag);
        let mut found = BTreeSet::from_iter(known.cloned().flatten().chain(0..self.assumed));
        let newer = newer.iter().take(NEWER).chain(newer.iter().skip(NEWER).rev().take(NEWER));
        let wanted =
            owed.iter().chain(newer).filter(|number| self.may_lag && !found.contains(number));
        let wanted = Vec::from_iter(wanted.copied());
        let Read { found: more, key_prefix, answer, .. } = self.read(stores, &wanted, true).await?;
        found.extend(more.into_iter().flatten());
        let missing = Missing { may_lag: self.may_lag, key_prefix, answer, steady_ms: 0 };
        self.lacking = owed.iter().copied().filter(|number| !found.contains(number)).collect();
        self.read_back.missing = (!self.lacking.is_empty()).then_some(missing);
        self.read_back.found = Ok(ranges(found.into_iter().collect()));
        Ok(())
    }

    /// Asks an application for the writes that failed, which it may have applied all the same. To find
    /// duplicates, it counts every write anew, since a second copy may have come after the first was seen.
    /// Returns false if a write that was taken as found is missing, and must be waited for.
    async fn finish(
        &mut self,
        stores: &StoreClient,
        recorder: &Recorder,
        purpose: Purpose<'_>,
    ) -> bool {
        let Ok(mut known) = self.read_back.found.clone() else { return true };
        let (all, counts) = (0..self.read_back.writes, purpose == Purpose::Duplicates);
        let failed = recorder.read(|record| {
            let failures =
                record.traffic.get(&self.traffic.id).map_or(&[][..], |one| one.failures(&all));
            Vec::from_iter(failures.iter().map(|failed| failed.number))
        });
        if !counts && !self.may_lag {
            self.read_back.has_failed_writes = true;
            return true;
        }
        let assumed = std::mem::take(&mut self.assumed);
        known.iter_mut().for_each(|range| range.start = range.start.max(assumed));
        let wanted = if counts { all.collect() } else { failed.clone() };
        match self.read(stores, &wanted, false).await {
            Ok(Read { found, key_prefix, repeated, .. }) => {
                let found = BTreeSet::from_iter(known.into_iter().chain(found).flatten());
                let is_whole = (0..assumed)
                    .all(|number| found.contains(&number) || failed.binary_search(&number).is_ok());
                self.read_back.found = Ok(ranges(found.into_iter().collect()));
                self.read_back.has_failed_writes = true;
                self.read_back.repeats = counts.then_some(Repeats { key_prefix, times: repeated });
                return is_whole;
            }
            Err(error) if counts => self.read_back.found = Err(describe(&error)),
            // No verdict on losses rests on the writes that failed.
            Err(_) => {}
        }
        true
    }

    /// A store lists all of the traffic's writes, and an application is asked for the `wanted` ones.
    /// With `may_stop`, it ends where a queue has got to, since the next look will go on from there.
    async fn read(&self, stores: &StoreClient, wanted: &[u64], may_stop: bool) -> Result<Read> {
        let calls = if self.may_lag { wanted.chunks(AT_ONCE).collect() } else { vec![&[][..]] };
        let access = stores.access(&self.traffic.target).await?;
        let mut all = Read::default();
        for wanted in calls {
            let (traffic, access, level) = (self.traffic.id, access.clone(), self.level.clone());
            let request = Request::ReadBack { traffic, access, wanted: wanted.to_vec(), level };
            let read: Read = stores.agent.call(&request).await?;
            let is_past_the_queue = read.found.is_empty() && !all.found.is_empty();
            all.found.extend(read.found);
            all.repeated.extend(read.repeated);
            if all.answer.is_empty() {
                (all.key_prefix, all.answer) = (read.key_prefix, read.answer);
            }
            if may_stop && is_past_the_queue {
                break;
            }
        }
        Ok(all)
    }
}
