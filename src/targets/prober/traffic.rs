//! Runs probes on their timetable, and keeps their record.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::adaptive_rate::AdaptiveRate;
use super::client::UserClient;
use super::copy::Drift;
use super::net::Share;
use super::protocol::{Access, Rates, Refusal, Started};
use crate::cluster::host::clock::Clock;
use crate::model::history::{
    Failure, MAX_RATE, Millis, Operation, Probes, RateChange, Schedule, Timetable,
};

/// A probe that would start later than this is skipped, because it is recorded at its due time.
const LATE: Duration = Duration::from_millis(500);

/// Why a probe did not succeed.
pub enum ProbeError {
    /// The operation definitely had no effect (Jepsen's `:fail`).
    Failed(anyhow::Error),
    /// The operation may have taken effect, or still may (Jepsen's `:info`).
    Unknown(anyhow::Error),
    /// The prober itself failed, which says nothing about the target.
    Skipped(anyhow::Error),
}

impl ProbeError {
    /// Replaces the error, and keeps the variant.
    pub fn map(self, change: fn(anyhow::Error) -> anyhow::Error) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(change(error)),
            Self::Unknown(error) => Self::Unknown(change(error)),
            Self::Skipped(error) => Self::Skipped(change(error)),
        }
    }
}

impl From<ProbeError> for anyhow::Error {
    fn from(
        (ProbeError::Failed(error) | ProbeError::Unknown(error) | ProbeError::Skipped(error)): ProbeError,
    ) -> Self {
        error
    }
}

/// A client that is ready for its first probe.
pub struct Prober {
    /// Makes the probe with this number, once.
    pub probe: Box<dyn Fn(u64) -> BoxFuture<'static, Result<(), ProbeError>> + Send + Sync>,
    /// A background task that runs as long as the probes do.
    pub upkeep: BoxFuture<'static, ()>,
    /// What the upkeep has seen of the copy of `like`, if there is one.
    pub drift: Arc<Drift>,
    pub client: String,
}

impl Prober {
    /// For requests that are all alike. `shares` are the source ports that they need.
    pub fn of_requests<F>(
        client: &str,
        shares: Vec<Share>,
        request: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), ProbeError>> + Send + 'static,
    {
        Self {
            probe: Box::new(move |_| request().boxed()),
            upkeep: Box::pin(async move {
                let _shares = shares;
                std::future::pending().await
            }),
            drift: Arc::default(),
            client: client.into(),
        }
    }
}

/// Probes that are running, or have run. Dropping it ends them at once.
pub(crate) struct Traffic {
    pub(crate) started: Started,
    /// No probe that is due at or after this time starts.
    end: watch::Sender<Millis>,
    rates: watch::Sender<Rates>,
    record: watch::Sender<Record>,
    access: Access,
    drift: Arc<Drift>,
    _tasks: JoinSet<()>,
}

struct Record {
    timetable: Timetable,
    ended: VecDeque<Ended>,
    finished: bool,
}

impl Record {
    /// Sets the rate from probe `from` on. Returns whether the rate changed.
    fn pace(&mut self, from: u64, schedule: Schedule) -> bool {
        self.timetable.rate_at(from) != schedule.rate
            && self.timetable.change(RateChange { from, schedule }).is_ok()
    }
}

struct Ended {
    number: u64,
    latency_us: u32,
    failure: Option<Box<Failure>>,
}

impl Traffic {
    /// Starts now, and goes on until it is stopped or has lasted for `limit`.
    pub(crate) fn start(
        Prober { probe, upkeep, drift, client }: Prober,
        access: Access,
        operation: Operation,
        clock: Clock,
        (rates, limit): (Rates, Millis),
    ) -> Self {
        let schedule = Schedule { start: clock.now(), rate: rates.usual };
        let (rates, user) = (watch::Sender::new(rates), UserClient::new(&access.target));
        let client = user.describe(&client);
        let end = watch::Sender::new(schedule.start.saturating_add(limit));
        let record = Record { timetable: schedule.into(), ended: VecDeque::new(), finished: false };
        let record = watch::Sender::new(record);
        let run = Pacer {
            origin: Instant::now(),
            schedule,
            rates: rates.subscribe(),
            client: user,
            access: access.clone(),
            writes: matches!(operation, Operation::Write(_)),
            stalls: AtomicU64::new(0),
        };
        let (ends, records) = (end.subscribe(), record.clone());
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            let upkeep = upkeep.then(|()| std::future::pending());
            tokio::select! {
                () = run.all(probe, ends, &records) => {}
                () = upkeep => {}
            }
            records.send_modify(|record| record.finished = true);
        });
        Self {
            started: Started { schedule, client },
            end,
            rates,
            record,
            access,
            drift,
            _tasks: tasks,
        }
    }

    pub(crate) fn set_rates(&self, rates: Rates) {
        self.rates.send_replace(rates);
    }

    /// Starts no probe that is due at `at` or later.
    pub(crate) fn stop(&self, at: Millis) {
        self.end.send_modify(|end| *end = at.min(*end));
    }

    pub fn is_stopped(&self) -> bool {
        *self.end.borrow() != Millis::MAX
    }

    /// Waits for the last probe to end.
    pub(crate) async fn finished(&self) {
        let _ = self.record.subscribe().wait_for(|record| record.finished).await;
    }

    /// Explains why the finished traffic is invalid as evidence, if its copy of `like` drifted.
    pub fn flaw(&self) -> Option<Refusal> {
        self.drift.at_the_end().map(|why| self.access.refusal(&why))
    }

    /// Returns the probes from number `have` on, in batches of consecutive numbers. Forgets earlier probes.
    pub(crate) fn fetch(&self, traffic: usize, have: u64) -> Vec<Probes> {
        let mut batches: Vec<Probes> = Vec::new();
        self.record.send_modify(|Record { ended, timetable, .. }| {
            let mut told = have;
            ended.drain(..ended.partition_point(|probe| probe.number < have));
            for run in ended.make_contiguous().chunk_by(|a, b| a.number + 1 == b.number) {
                let end = run[run.len() - 1].number + 1;
                batches.push(Probes {
                    rates: timetable.changes(&(std::mem::replace(&mut told, end)..end)).to_vec(),
                    traffic,
                    first: run[0].number,
                    latency_us: run.iter().map(|probe| probe.latency_us).collect(),
                    failures: run.iter().filter_map(|p| p.failure.as_deref().cloned()).collect(),
                });
            }
        });
        batches
    }
}

struct Pacer {
    origin: Instant,
    schedule: Schedule,
    rates: watch::Receiver<Rates>,
    client: UserClient,
    access: Access,
    writes: bool,
    /// Counts the probes that were skipped because the prober itself stalled.
    stalls: AtomicU64,
}

impl Pacer {
    async fn all(
        &self,
        probe: impl Fn(u64) -> BoxFuture<'static, Result<(), ProbeError>>,
        mut end: watch::Receiver<Millis>,
        record: &watch::Sender<Record>,
    ) {
        let (mut running, mut begun) = (FuturesOrdered::new(), VecDeque::<Instant>::new());
        let (mut next, mut adaptive_rate) = (0, AdaptiveRate::default());
        loop {
            let at = record.borrow().timetable.due(next);
            let more = at < *end.borrow_and_update();
            if !more && running.is_empty() {
                return;
            }
            let due = self.origin + Duration::from_millis(at.abs_diff(self.schedule.start));
            tokio::select! {
                // A stall must be counted before the timeouts that it caused are looked at.
                biased;
                Ok(()) = end.changed() => {}
                () = sleep_until(due), if more => {
                    if due.elapsed() > LATE {
                        self.stalls.fetch_add(1, Relaxed);
                    } else {
                        let waiting = begun.front().map_or(Duration::ZERO, Instant::elapsed);
                        let is_fast = adaptive_rate.is_due(self.origin.elapsed(), waiting);
                        let Rates { usual, top } = *self.rates.borrow();
                        let rate = if is_fast { top.max(usual) } else { usual }.clamp(1, MAX_RATE);
                        record.send_if_modified(|record| record.pace(next, Schedule { start: at, rate }));
                        running.push_back(self.one(next, due, &probe));
                        begun.push_back(Instant::now());
                    }
                    next += 1;
                }
                Some(ended) = running.next() => {
                    begun.pop_front();
                    match &ended {
                        Some(Ended { failure: Some(_), .. }) => adaptive_rate.failed(self.origin.elapsed()),
                        Some(one) => adaptive_rate.succeeded(Duration::from_micros(one.latency_us.into())),
                        None => {}
                    }
                    record.send_modify(|record| record.ended.extend(ended));
                }
            }
        }
    }

    async fn one(
        &self,
        number: u64,
        due: Instant,
        probe: &impl Fn(u64) -> BoxFuture<'static, Result<(), ProbeError>>,
    ) -> Option<Ended> {
        if due.elapsed() > LATE {
            return None;
        }
        let (began, stalls) = (Instant::now(), self.stalls.load(Relaxed));
        let limit = self.access.target.longest_probe();
        let outcome = self.client.send(|| probe(number)).await;
        let took = began.elapsed();
        let stalled = took > limit + LATE || stalls != self.stalls.load(Relaxed);
        let miss = match outcome {
            Ok(()) => None,
            Err(ProbeError::Skipped(_)) => return None,
            // The prober stalled, so the failure may not be the target's.
            Err(_) if stalled => return None,
            Err(ProbeError::Failed(error)) => Some((false, error)),
            Err(ProbeError::Unknown(error)) => Some((self.writes, error)),
        };
        let failure = miss.map(|(unknown, error)| {
            Box::new(Failure { number, unknown, error: self.access.tell(&error, 160) })
        });
        let latency_us = took.as_micros().try_into().unwrap_or(u32::MAX);
        Some(Ended { number, latency_us, failure })
    }
}
