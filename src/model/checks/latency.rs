//! Judges probe latency in a window, and computes percentiles for a whole scenario.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Window;
use super::availability::drop_partial_pass;
use crate::model::history::{Millis, Record, Series};
use crate::model::judge::watched::{self, ProbeWindow};
use crate::model::judge::{Judgement, target};

/// Latency percentiles of the successful probes, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    /// Uses the nearest rank, so each percentile is a latency that a probe really had.
    pub(crate) fn of(mut latencies_us: Vec<u32>) -> Option<Self> {
        latencies_us.first()?;
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| {
            let rank = (latencies_us.len() * percent).div_ceil(100) - 1;
            f64::from(*latencies_us.select_nth_unstable(rank).1) / 1000.0
        });
        Some(Self { p50, p90, p99, max })
    }
}

pub(crate) fn of_successes(series: &Series, numbers: Range<u64>) -> impl Iterator<Item = u32> {
    let mut failures = series.failures(&numbers).iter().peekable();
    let all = series.latencies(numbers);
    all.filter(move |(number, _)| failures.next_if(|f| f.number == *number).is_none())
        .map(|(_, us)| us)
}

/// The latency of each success that counts towards a target's figures, in microseconds.
pub fn of_target(record: &Record, name: &str) -> impl Iterator<Item = u32> {
    let own = record.traffic.values().filter(move |series| series.traffic.target == name);
    own.flat_map(|series| {
        target::heard(record, series).into_iter().flat_map(|part| of_successes(series, part))
    })
}

/// Each agent is judged by itself, so that fast zones cannot hide a slow one.
pub(super) fn check(
    record: &Record,
    claim: (f64, Millis),
    traffic: &[usize],
    window: &Window,
) -> Judgement {
    match watched::in_window(record, traffic, window) {
        Ok(all) => Judgement::worst(
            all.iter().map(|it| (one(it, claim), it)).filter_map(drop_partial_pass),
        ),
        Err(doubt) => doubt,
    }
}

pub(crate) fn one(watched: &ProbeWindow, (percent, within_ms): (f64, Millis)) -> Judgement {
    let ProbeWindow { name, series, .. } = watched;
    let (holds, share) = watched.share(percent, |number, us| {
        Millis::from(us) <= within_ms.saturating_mul(1000) && !series.has_failed(number)
    });
    let (probes, failed) = (watched.count(), watched.failures().count());
    let mut detail = format!("{name} answered {share}% of {probes} that fast, {failed} failed");
    let successes = watched.probes().filter(|(number, _)| !series.has_failed(*number));
    if let Some(Percentiles { p50, p99, .. }) =
        Percentiles::of(successes.map(|(_, us)| us).collect())
    {
        detail += &format!(", median {p50:.1} ms, p99 {p99:.1} ms");
    }
    Judgement::of(holds, detail)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::history::Operation;
    use crate::model::judge::Verdict::*;
    use crate::model::judge::made_up::{PROBES, WINDOW, record, seeded};

    #[test]
    fn percentiles_are_of_the_successes_of_each_client_and_of_all() {
        let latency = |id, number| (number < 100).then_some(number as u32 + 1 + id as u32 * 100);
        let kv = &target::targets(&record(2, Operation::Request, latency))["kv"];
        let of = |[p50, p90, p99, max]: [f64; 4]| Some(Percentiles { p50, p90, p99, max });
        assert_eq!(kv.clients[0].latency_ms, of([50.0, 90.0, 99.0, 100.0]));
        assert_eq!(kv.latency_ms, of([100.0, 180.0, 198.0, 200.0]));
    }

    #[test]
    fn a_window_that_was_not_all_recorded_does_not_pass() {
        let (record, longer) = (record(1, Operation::Request, |_, _| Some(1)), 0..30_000);
        let judged = check(&record, (50.0, 250), &[0], &Window { during: longer, disturbed: 0 });
        assert_eq!(judged.verdict, Inconclusive);
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Two of an agent's 200 probes may be slow. A failed probe counts as slow, however fast it failed.
        #[test]
        fn one_slow_probe_too_many_in_any_zone_is_found(
            slow in prop::collection::btree_set(0..PROBES, 0..5),
            zone in 0..3usize,
            fails: bool,
        ) {
            let record = record(3, Operation::Request, |id, number| match id == zone && slow.contains(&number) {
                true => (!fails).then_some(251),
                false => Some(250),
            });
            let verdict = check(&record, (99.0, 250), &[0, 1, 2], &WINDOW).verdict;
            prop_assert_eq!(verdict, if slow.len() <= 2 { Pass } else { Fail });
        }
    }
}
