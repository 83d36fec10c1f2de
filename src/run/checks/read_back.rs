//! Reads the probes' writes back, and retries while missing writes may still appear.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::lookup::{self, AT_ONCE, Answer, Lookup};
use crate::cluster::host::{clock, progress};
use crate::model::checks::durability::unrecorded;
use crate::model::checks::{self, Missing, ReadBack, Repeats};
use crate::model::history::{Millis, Traffic};
use crate::run::fleet::Fleet;
use crate::run::recorder::Recorder;
use crate::run::stores::StoreClient;
use crate::targets::prober::protocol::Read;
use crate::targets::prober::store::ranges;

const PAUSE: Duration = Duration::from_secs(2);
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
            look(all.iter_mut().filter(is_open), stores, recorder).await;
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
                if finish(&mut all, stores, recorder, purpose == Purpose::Duplicates).await {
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

/// A store lists all its writes on each attempt, so attempts are independent. An application is asked
/// only for the writes that are still missing.
async fn look(
    searches: impl Iterator<Item = &mut Search>,
    stores: &StoreClient,
    recorder: &Recorder,
) {
    let (mut asking, mut lookups) = (BTreeMap::new(), Vec::new());
    for one in searches {
        (one.lacking, one.read_back.missing) = (Vec::new(), None);
        match one.acknowledged(recorder) {
            Ok(acknowledged) => {
                lookups.push(one.lookup(|| one.wanted(&acknowledged)));
                asking.insert(one.traffic.id, (one, acknowledged));
            }
            Err(why) => one.read_back.found = Err(why),
        }
    }
    for (traffic, answer) in lookup::all(stores, &lookups, true).await {
        let Some((one, acknowledged)) = asking.remove(&traffic) else { continue };
        match answer {
            Ok(read) => one.take_look(acknowledged, read),
            Err(why) => one.read_back.found = Err(why),
        }
    }
}

/// Asks an application for the writes that failed, which it may have applied all the same. With `counts`,
/// it counts every write anew, since a second copy may have come after the first was seen.
/// Returns false if a write that was taken as found is missing, and must be waited for.
async fn finish(
    searches: &mut [Search],
    stores: &StoreClient,
    recorder: &Recorder,
    counts: bool,
) -> bool {
    let (mut asking, mut lookups) = (BTreeMap::new(), Vec::new());
    for one in searches.iter_mut().filter(|one| one.read_back.found.is_ok()) {
        if !counts && !one.may_lag {
            one.read_back.has_failed_writes = true;
            continue;
        }
        let all = 0..one.read_back.writes;
        let failed = recorder.read(|record| {
            let failures =
                record.traffic.get(&one.traffic.id).map_or(&[][..], |one| one.failures(&all));
            Vec::from_iter(failures.iter().map(|failed| failed.number))
        });
        lookups.push(one.lookup(|| if counts { all.collect() } else { failed.clone() }));
        asking.insert(one.traffic.id, (one, failed));
    }
    let mut is_whole = true;
    for (traffic, answer) in lookup::all(stores, &lookups, false).await {
        let Some((one, failed)) = asking.remove(&traffic) else { continue };
        is_whole &= one.take_finish(&failed, answer, counts);
    }
    is_whole
}

impl Search {
    fn lookup(&self, wanted: impl FnOnce() -> Vec<u64>) -> Lookup {
        let (target, level) = (self.traffic.target.clone(), self.level.clone());
        Lookup { traffic: self.traffic.id, target, level, wanted: self.may_lag.then(wanted) }
    }

    /// The writes that need not be looked for again.
    fn known(&self) -> BTreeSet<u64> {
        let known = self.read_back.found.iter().flatten().filter(|_| self.may_lag);
        known.cloned().flatten().chain(0..self.assumed).collect()
    }

    /// The writes that have been acknowledged, in order, with those made since the check began.
    fn acknowledged(&self, recorder: &Recorder) -> Result<Vec<u64>, String> {
        let (id, writes) = (self.traffic.id, self.read_back.writes);
        // An agent that is cut off may hand over more writes later, which would look lost if nobody had asked for them.
        let gap =
            recorder.read(|record| unrecorded(record, record.traffic.get(&id)?, writes, "so far"));
        if let Some(gap) = gap.filter(|_| self.may_lag && writes > 0) {
            return Err(gap.detail);
        }
        Ok(recorder.read(|record| {
            let successes =
                record.traffic.get(&id).into_iter().flat_map(|series| series.successes());
            successes.map(|(number, _)| number).collect()
        }))
    }

    /// The writes to ask an application for.
    fn wanted(&self, acknowledged: &[u64]) -> Vec<u64> {
        let owed = acknowledged.partition_point(|number| *number < self.read_back.writes);
        let ((owed, newer), known) = (acknowledged.split_at(owed), self.known());
        let newer = newer.iter().take(NEWER).chain(newer.iter().skip(NEWER).rev().take(NEWER));
        owed.iter().chain(newer).filter(|number| !known.contains(number)).copied().collect()
    }

    fn take_look(&mut self, mut acknowledged: Vec<u64>, read: Read) {
        let Read { found: more, key_prefix, answer, .. } = read;
        let mut found = self.known();
        found.extend(more.into_iter().flatten());
        let missing = Missing { may_lag: self.may_lag, key_prefix, answer, steady_ms: 0 };
        acknowledged.retain(|number| *number < self.read_back.writes && !found.contains(number));
        self.lacking = acknowledged;
        self.read_back.missing = (!self.lacking.is_empty()).then_some(missing);
        self.read_back.found = Ok(ranges(found.into_iter().collect()));
    }

    /// Returns whether every write that was taken as found is there.
    fn take_finish(&mut self, failed: &[u64], answer: Answer, counts: bool) -> bool {
        let assumed = std::mem::take(&mut self.assumed);
        match answer {
            Ok(Read { found, key_prefix, repeated, .. }) => {
                let known = self.read_back.found.iter().flatten().cloned().flatten();
                let known = known.filter(|number| *number >= assumed);
                let found = BTreeSet::from_iter(known.chain(found.into_iter().flatten()));
                let is_whole = (0..assumed)
                    .all(|number| found.contains(&number) || failed.binary_search(&number).is_ok());
                self.read_back.found = Ok(ranges(found.into_iter().collect()));
                self.read_back.has_failed_writes = true;
                self.read_back.repeats = counts.then_some(Repeats { key_prefix, times: repeated });
                return is_whole;
            }
            Err(why) if counts => self.read_back.found = Err(why),
            // No verdict on losses rests on the writes that failed.
            Err(_) => {}
        }
        true
    }
}
