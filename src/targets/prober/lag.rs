//! Follows each acknowledged write until a reader or consumer has it.
//!
//! To poll every pending write would overload a target that is already behind. So reads that miss are
//! rationed, and only a write that reaches a bound of the scenario is read whatever the ration.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::traffic::ProbeError;
use crate::cluster::host::clock;
use crate::model::history::{Lag, Millis};

const TICK: Duration = Duration::from_millis(50);
/// A write is read this long before a bound, which can prove it on time, and at the bound, which can prove
/// it late.
const LEAD: Millis = 200;
/// A read costs one credit. Each tick adds a little, and a read that finds its write earns more than it cost.
const PER_TICK: f64 = 0.25;
const EARNED: f64 = 1.25;
const MOST_CREDIT: f64 = 64.0;

struct Pending {
    acknowledged: Instant,
    /// The age at which it may be read again.
    next: Millis,
    /// How many of the ages at which it must be read have passed.
    passed: usize,
}

/// Takes the numbers of acknowledged writes, and reports each find and each miss at a bound.
pub async fn follow<F: Future<Output = Result<bool, ProbeError>>>(
    (traffic, bounds): (usize, &[Millis]),
    mut acks: UnboundedReceiver<(u64, Instant)>,
    (read, limit): (impl Fn(u64) -> F, Duration),
    note: impl Fn(Lag),
) {
    let mut ages = Vec::from_iter(bounds.iter().flat_map(|bound| [bound - LEAD, *bound]));
    ages.sort_unstable();
    let (mut pending, mut reads) = (BTreeMap::<u64, Pending>::new(), FuturesUnordered::new());
    let (mut ticks, mut credit) = (interval(TICK), MOST_CREDIT);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let start = |number: u64, ms: Millis, is_at_a_bound: bool| {
        let answer = timeout(limit, read(number));
        async move { (number, ms, is_at_a_bound, answer.await.ok().and_then(Result::ok)) }
    };
    loop {
        tokio::select! {
            Some((number, acknowledged)) = acks.recv() => {
                pending.insert(number, Pending { acknowledged, next: 0, passed: 0 });
            }
            Some((number, ms, is_at_a_bound, found)) = reads.next() => match found {
                // An earlier read may answer after a later one, so every find is noted.
                Some(true) => {
                    pending.remove(&number);
                    credit += EARNED;
                    note(Lag { write: (traffic, number), ms, found: true });
                }
                _ => {
                    // A target that fails some reads must not use up the credit for the others.
                    credit += if found.is_none() { 0.5 } else { 0.0 };
                    if is_at_a_bound && found.is_some() {
                        note(Lag { write: (traffic, number), ms, found: false });
                    }
                    pending.entry(number).and_modify(|write| write.next = ms + (ms / 16).max(100));
                }
            },
            _ = ticks.tick() => {
                credit = (credit + PER_TICK).min(MOST_CREDIT);
                // The oldest go first. Now and then one read goes anywhere, to get past writes that are lost.
                let only = (fastrand::u8(..4) == 0).then(|| fastrand::usize(..=pending.len()));
                let now = Instant::now();
                for (index, (number, write)) in pending.iter_mut().enumerate() {
                    let age = clock::millis(now - write.acknowledged);
                    let passed = ages.partition_point(|due| *due <= age);
                    let is_at_a_bound = std::mem::replace(&mut write.passed, passed) < passed;
                    let is_due = write.next <= age && only.is_none_or(|only| only == index);
                    if is_at_a_bound || (is_due && credit >= 1.0) {
                        (credit, write.next) = ((credit - 1.0).max(0.0), Millis::MAX);
                        reads.push(start(*number, age, is_at_a_bound));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    /// Follows 50 writes a second for 20 s against a bound of 10 s. Returns the notes and the reads made.
    async fn followed(lag_of: fn(u64) -> u64) -> (Vec<Lag>, u64) {
        fastrand::seed(7);
        let (began, notes, reads) = (Instant::now(), RefCell::new(Vec::new()), Cell::new(0));
        let acknowledged = |number: u64| began + Duration::from_millis(number * 20);
        let read = async |number| {
            reads.set(reads.get() + 1);
            Ok(acknowledged(number).elapsed() >= Duration::from_millis(lag_of(number)))
        };
        let (sender, acks) = tokio::sync::mpsc::unbounded_channel();
        let writes = async {
            for number in 0..1000 {
                tokio::time::sleep_until(acknowledged(number)).await;
                sender.send((number, Instant::now())).unwrap();
            }
            tokio::time::sleep(Duration::from_secs(40)).await;
        };
        let note = |lag| notes.borrow_mut().push(lag);
        tokio::select! {
            () = follow((0, &[10_000]), acks, (read, Duration::from_secs(1)), note) => {}
            () = writes => {}
        }
        (notes.take(), reads.get())
    }

    #[tokio::test(start_paused = true)]
    async fn each_write_is_proven_on_time_or_late_at_a_few_reads_a_write() {
        let lag_of = |number| [9_500, 10_500, u64::MAX / 2, 0][number as usize % 4];
        let (notes, reads) = followed(lag_of).await;
        for number in 0..1000 {
            let own = || notes.iter().filter(|note| note.write.1 == number);
            let on_time = own().any(|note| note.found && note.ms <= 10_000);
            let late = own().any(|note| !note.found && note.ms >= 10_000);
            assert_eq!((on_time, late), (lag_of(number) < 10_000, lag_of(number) > 10_000));
        }
        assert!(reads < 4000, "{reads}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_steady_lag_is_measured_to_within_a_quarter() {
        let (notes, _) = followed(|_| 4_000).await;
        let mut found = Vec::from_iter(notes.iter().filter(|note| note.found).map(|note| note.ms));
        found.sort_unstable();
        assert!(found.len() >= 1000 && found[0] >= 4_000 && found[900] <= 5_000, "{}", found[900]);
    }
}
