//! Uses an HTTP application as a store. It cannot list its keys, so each traffic also writes marks that bound
//! the number of its keys. A heal reads the marks to find the keys to delete.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::Full;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::Http;
use super::marks::{self, SPARES, Sent};
use super::requests::Search;
use super::routes::{Counter, Route, Routes, fill};
use crate::model::history::WriteId;
use crate::plan::targets::{Target, Work};
use crate::targets::prober::copy::Drift;
use crate::targets::prober::net::{Api, Client, Dialer, Share};
use crate::targets::prober::protocol::{Access, TOP_RATE};
use crate::targets::prober::refusal::{NotYet, bad_input, retry_for, with_timeout};
use crate::targets::prober::store::own_seeds;
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Key, LeftBehind, OnLeader, Store, Wanted};

/// How many traffics of a scenario a removal looks for.
const MOST_TRAFFICS: usize = 256;
/// A mark says that a traffic's writes are numbered below 2 to one of these powers.
const POWERS: Range<u32> = 6..28;
/// How far ahead of the writes the mark is.
const HEADROOM: Duration = Duration::from_secs(15);
/// How long a start waits for a written key to become readable before it reports `NotYet`.
const SHOWS_IN: Duration = Duration::from_secs(4);
/// The concurrency limit for requests other than probes.
const AT_ONCE: usize = 16;
/// A higher `read.count` is reported as this one.
const MOST_COPIES: u64 = 1000;

/// All read-backs share this limit, so that they do not starve an application that is catching up.
static READING: Semaphore = Semaphore::const_new(AT_ONCE / 2);

pub struct Connection {
    client: Client,
    api: Api,
    headers: HeaderMap,
    routes: Routes,
    counter: Option<Counter>,
    scratch: String,
    target: Target,
    shares: OnceLock<Vec<Share>>,
    traffic: OnceLock<usize>,
    is_in: OnceLock<()>,
    /// The highest write number sent. `takes_writes` is whether the last completed write was acknowledged.
    latest: AtomicU64,
    takes_writes: AtomicBool,
    /// The first response that reported a missing key, for the report.
    absence: OnceLock<String>,
}

impl Connection {
    pub async fn open(access: &Access, http: &Http) -> Result<Self> {
        let routes =
            http.routes.clone().ok_or_else(|| bad_input("it has no `write` and `read`"))?;
        let (dialer, headers) =
            (Arc::new(Dialer::new(access).await?), access.headers(&http.headers)?);
        Ok(Self {
            api: Api::new(dialer.clone(), headers.clone())?,
            client: Client::new(dialer, http.keeps_alive(access))?,
            counter: routes.count.as_deref().map(Counter::new),
            headers,
            routes,
            scratch: access.scratch.clone(),
            target: access.target.clone(),
            shares: OnceLock::new(),
            traffic: OnceLock::new(),
            is_in: OnceLock::new(),
            latest: AtomicU64::new(0),
            takes_writes: AtomicBool::new(false),
            absence: OnceLock::new(),
        })
    }

    fn name(&self, key: Key) -> String {
        format!("{}-{}-{}", self.scratch, key.folder(), key.number)
    }

    async fn probe(&self, route: &Route, key: &str) -> Result<(StatusCode, Vec<u8>), ProbeError> {
        let body = Full::from(fill(route.body.as_deref().unwrap_or_default(), key));
        let request = Request::builder().method(route.method.as_str()).uri(fill(&route.path, key));
        let mut request = request.body(body).map_err(|error| ProbeError::Skipped(error.into()))?;
        *request.headers_mut() = self.headers.clone();
        let mut body = Vec::new();
        Ok((self.client.send(request, |piece| body.extend(piece)).await?, body))
    }

    /// Makes a request other than a probe, with a 5 s timeout.
    async fn call(&self, route: &Route, key: &str) -> Result<(StatusCode, bytes::Bytes)> {
        let request = self.api.request(route.method.parse()?, &fill(&route.path, key));
        let body = fill(route.body.as_deref().unwrap_or_default(), key);
        with_timeout(5, Api::send(request.body(body))).await
    }

    /// How many times a response says that its key was applied. Without `read.count`, that is at most once.
    fn times(&self, key: &str, status: StatusCode, body: &[u8]) -> Result<u64, ProbeError> {
        if status == StatusCode::NOT_FOUND {
            return Ok(0);
        }
        outcome("read", status)?;
        let wanted = self.routes.contains.as_deref().map(|text| fill(text, key));
        let mut search = Search::new(wanted.as_deref());
        search.feed(body);
        let unmatched =
            || ProbeError::Failed(bad_input("`read.count` finds no number in the response"));
        match (search.finish(), &self.counter) {
            (Err(_), _) => Ok(0),
            (_, Some(counter)) => counter.count(key, body).ok_or_else(unmatched),
            _ => Ok(1),
        }
    }

    async fn count(&self, key: &str) -> Result<u64> {
        let (status, body) = self.call(&self.routes.read, key).await?;
        let times = self.times(key, status, &body)?;
        if times == 0 {
            let why = match (status.is_success(), &self.routes.contains) {
                (false, _) => "",
                (true, Some(_)) => ", without the text of `read.contains`",
                (true, None) => ", with a count of 0",
            };
            let _ = self.absence.set(format!("status {}{why}", status.as_u16()));
        }
        Ok(times)
    }

    async fn has(&self, key: &str) -> Result<bool> {
        Ok(self.count(key).await? > 0)
    }

    /// Writes a mark or a seed, unless it has been sent before.
    async fn send_once(&self, key: &str) -> Result<()> {
        if marks::sent().contains_key(key) {
            return Ok(());
        }
        marks::sent().insert(key.into(), Sent::Unanswered);
        let (status, _) = self.call(&self.routes.write, key).await?;
        let answer = outcome("write", status);
        match answer {
            Ok(()) => marks::sent().insert(key.into(), Sent::Acknowledged),
            // Nothing was done, so it may be sent again.
            Err(ProbeError::Failed(_)) => marks::sent().remove(key),
            Err(_) => None,
        };
        Ok(answer?)
    }

    /// Writes this mark if needed, using a spare key if one was lost. Returns whether it is readable yet.
    async fn keep_mark(&self, traffic: usize, power: Option<u32>) -> Result<bool> {
        for key in (0..SPARES).map(|spare| marks::key(&self.scratch, traffic, power, spare)) {
            let sent = marks::sent().get(&key).copied();
            match sent {
                None => return self.send_once(&key).await.map(|()| false),
                Some(_) if self.has(&key).await? => {
                    marks::sent().insert(key, Sent::Shown);
                    return Ok(true);
                }
                Some(Sent::Acknowledged) => return Ok(false),
                Some(Sent::Unanswered | Sent::Shown) => {}
            }
        }
        bail!("the application has none of the keys that were written as a mark")
    }

    async fn until_shown<F: Future<Output = Result<bool>>>(look: impl Fn() -> F) -> Result<()> {
        let began = Instant::now();
        while !look().await? {
            if began.elapsed() > SHOWS_IN {
                return Err(anyhow!(NotYet).context("`read` does not find what `write` has stored"));
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn forget(&self, key: &str) -> Result<()> {
        match self.call(&self.routes.delete, key).await?.0 {
            status if status.is_success() || !self.has(key).await? => Ok(()),
            status if status.is_client_error() || status == StatusCode::NOT_IMPLEMENTED => {
                let (status, scratch) = (status.as_u16(), &self.scratch);
                bail!(LeftBehind(format!(
                    "`delete` got the status {status}; its keys begin with {scratch}"
                )))
            }
            status => bail!("`delete` got the status {}", status.as_u16()),
        }
    }

    async fn forget_all(&self, traffic: Option<usize>, numbers: Range<u64>) -> Result<()> {
        let forget = |number| async move {
            let key = self.name(Key { traffic, number });
            if !marks::deleted().contains(&key) {
                self.forget(&key).await?;
                marks::deleted().insert(key);
            }
            Ok(())
        };
        stream::iter(numbers).map(forget).buffer_unordered(AT_ONCE).try_collect().await
    }

    /// Returns the items of `all` whose key exists, in order.
    async fn present<T: Copy + Send>(
        &self,
        all: impl Iterator<Item = T> + Send,
        key: impl Fn(T) -> String + Send + Sync,
    ) -> Result<Vec<T>> {
        let key = &key;
        let look = |one| async move { anyhow::Ok(self.has(&key(one)).await?.then_some(one)) };
        let found: Vec<_> = stream::iter(all).map(look).buffered(AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Writes the marks that cover the writes so far and those of the next `HEADROOM`.
    async fn leave_marks(&self, traffic: usize) -> Result<()> {
        let ahead = HEADROOM.as_secs() * u64::from(self.target.rate.max(TOP_RATE));
        let top = ((self.latest.load(Relaxed) + ahead).ilog2() + 1).min(POWERS.end - 1);
        self.keep_mark(traffic, None).await?;
        // Write the lower marks too: an interrupted removal resumes from the highest mark that is left.
        for power in POWERS.start..top {
            self.send_once(&marks::key(&self.scratch, traffic, Some(power), 0)).await?;
        }
        self.keep_mark(traffic, Some(top)).await.map(drop)
    }

    /// Returns the items of `all` that have a mark, in order, each with the index of its spare key.
    async fn marked<T: Copy + Send>(
        &self,
        all: impl Iterator<Item = T> + Send,
        mark: impl Fn(T) -> (usize, Option<u32>) + Send + Sync,
    ) -> Result<Vec<(T, u8)>> {
        let all = Vec::from_iter(all.flat_map(|one| (0..SPARES).map(move |spare| (one, spare))));
        let key = |(one, spare)| marks::key(&self.scratch, mark(one).0, mark(one).1, spare);
        self.present(all.into_iter(), key).await
    }

    async fn forget_mark(&self, traffic: usize, power: Option<u32>) -> Result<()> {
        for spare in 0..SPARES {
            self.forget(&marks::key(&self.scratch, traffic, power, spare)).await?;
        }
        Ok(())
    }

    /// Deletes a traffic's keys from the highest down, so that an interrupted removal can resume.
    async fn remove_traffic(&self, traffic: usize) -> Result<()> {
        let marked = self.marked(POWERS, |power| (traffic, Some(power))).await?;
        for power in (POWERS.start..=marked.last().map_or(0, |(power, _)| *power)).rev() {
            let from = if power > POWERS.start { 1 << (power - 1) } else { 0 };
            self.forget_all(Some(traffic), from..1 << power).await?;
            self.forget_mark(traffic, Some(power)).await?;
        }
        self.forget_all(None, own_seeds(self, traffic)).await?;
        self.forget_mark(traffic, None).await
    }

    async fn remove_keys(&self) -> Result<()> {
        let mut traffics = self.marked(0..MOST_TRAFFICS, |traffic| (traffic, None)).await?;
        traffics.dedup_by_key(|(traffic, _)| *traffic);
        for (traffic, _) in traffics {
            self.remove_traffic(traffic).await?;
        }
        // Older releases wrote every traffic's seeds in this range.
        self.forget_all(None, own_seeds(self, 0)).await.context("removing the seeds")
    }
}

/// Classifies a response. Only a 4xx status other than 408 proves that the request had no effect.
fn outcome(route: &str, status: StatusCode) -> Result<(), ProbeError> {
    match status.as_u16() {
        200..300 => Ok(()),
        status @ (409 | 423 | 429) => Err(ProbeError::Failed(anyhow!("status {status}"))),
        status @ 400..500 if status != 408 => {
            Err(ProbeError::Failed(bad_input(format!("`{route}` was refused: status {status}"))))
        }
        status => Err(ProbeError::Unknown(anyhow!("status {status}"))),
    }
}

#[async_trait]
impl Store for Connection {
    fn is_in(&self) -> bool {
        self.is_in.get().is_some()
    }

    async fn attach(&self, traffic: usize, _: &Work) -> Result<()> {
        if traffic >= MOST_TRAFFICS {
            return Err(bad_input(format!("it must be among the first {MOST_TRAFFICS} traffics")));
        }
        if self.shares.get().is_none() {
            let _ = self.shares.set(self.client.reserve(&self.target)?);
        }
        let _ = self.traffic.set(traffic);
        Ok(())
    }

    async fn prepare(&self, traffic: usize, work: &Work) -> Result<()> {
        self.attach(traffic, work).await?;
        if self.has(&format!("{}-never-written", self.scratch)).await? {
            let why = "`read` finds a key that was never written, so it could not show a lost one";
            return Err(bad_input(format!("{why}; it must answer 404, or see `read.contains`")));
        }
        let _ = self.is_in.set(());
        Self::until_shown(|| self.keep_mark(traffic, None)).await?;
        if let Work::Write(_) = work {
            self.leave_marks(traffic).await?;
        }
        Ok(())
    }

    async fn seed(&self, key: Key) -> Result<()> {
        let name = self.name(key);
        self.send_once(&name).await?;
        Self::until_shown(|| self.has(&name)).await
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        if key.traffic.is_none() {
            return self.send_once(&self.name(key)).await.map_err(ProbeError::Unknown);
        }
        self.latest.fetch_max(key.number, Relaxed);
        let answer = self.probe(&self.routes.write, &self.name(key)).await;
        let answer = answer.and_then(|(status, _)| outcome("write", status));
        self.takes_writes.store(answer.is_ok(), Relaxed);
        answer
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        let name = self.name(key);
        let (status, body) = self.probe(&self.routes.read, &name).await?;
        Ok(self.times(&name, status, &body)? > 0)
    }

    /// It keeps its connections, since a fresh one for each of these reads would use up the source ports.
    async fn is_applied(&self, key: Key) -> Result<bool, ProbeError> {
        self.has(&self.name(key)).await.map_err(ProbeError::Failed)
    }

    async fn upkeep(&self, _: OnLeader, _: &Drift, pace: Duration) {
        let Some(&traffic) = self.traffic.get() else { return };
        loop {
            sleep(pace).await;
            // A failed mark uses up a spare key, so none is sent during an outage.
            if self.takes_writes.swap(false, Relaxed) {
                let _ = self.leave_marks(traffic).await;
            }
        }
    }

    async fn written(&self, wanted: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let look = |(traffic, number)| async move {
            let (key, _permit) =
                (self.name(Key { traffic: Some(traffic), number }), READING.acquire().await?);
            let times = retry_for(Duration::from_secs(20), || self.count(&key)).await?;
            anyhow::Ok(vec![(traffic, number); times.min(MOST_COPIES) as usize])
        };
        let writes = wanted.iter().flat_map(|(of, all)| all.iter().map(|number| (*of, *number)));
        stream::iter(Vec::from_iter(writes)).map(look).buffer_unordered(AT_ONCE).try_concat().await
    }

    fn absence(&self) -> String {
        self.absence.get().cloned().unwrap_or_default()
    }

    /// Many keys take longer than one call may. As long as it gets further, the runner calls again.
    async fn remove(&self, _: &str) -> Result<()> {
        let before = marks::deleted().len();
        match with_timeout(30, self.remove_keys()).await {
            Ok(()) => marks::deleted().clear(),
            Err(error) if error.is::<LeftBehind>() || marks::deleted().len() == before => {
                return Err(error);
            }
            Err(error) => return Err(error.context(NotYet)),
        }
        Ok(())
    }

    fn client(&self) -> String {
        format!("{}, no retries", self.client.habit())
    }
}
