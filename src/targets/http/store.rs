//! An application as a store. It cannot list its keys, so beside its writes a traffic leaves marks
//! that say how many there may be. A heal finds the marks, and so the keys.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::Full;
use tokio::time::sleep;

use super::Http;
use super::requests::Search;
use super::routes::{Route, Routes, fill};
use crate::prober::copy::Drift;
use crate::prober::net::{Api, Client, Dialer, Share};
use crate::prober::protocol::Access;
use crate::prober::refusal::{bad_input, promptly};
use crate::prober::store::WARM_UPS;
use crate::prober::traffic::ProbeError;
use crate::targets::{Key, LeftBehind, OnLeader, Store, Target, Work};

/// How many traffics of a scenario a removal looks for.
const MOST_TRAFFICS: usize = 256;
/// A mark says that a traffic's writes are numbered below 2 to one of these powers.
const POWERS: Range<u32> = 6..28;
/// How far ahead of the writes the mark is.
const HEADROOM: Duration = Duration::from_secs(15);
/// How many requests that are no probes are under way at once.
const AT_ONCE: usize = 16;

pub struct Connection {
    client: Client,
    api: Api,
    headers: HeaderMap,
    routes: Routes,
    scratch: String,
    target: Target,
    shares: OnceLock<Vec<Share>>,
    /// The traffic, if it writes.
    writer: OnceLock<usize>,
    is_in: OnceLock<()>,
}

impl Connection {
    pub async fn open(access: &Access, http: &Http) -> Result<Self> {
        let routes =
            http.routes.clone().ok_or_else(|| bad_input("it has no `write` and `read`"))?;
        let (dialer, headers) =
            (Arc::new(Dialer::new(access).await?), access.headers(&http.headers)?);
        Ok(Self {
            api: Api::new(dialer.clone(), headers.clone())?,
            client: Client::new(dialer, http.keep_alive)?,
            headers,
            routes,
            scratch: access.scratch.clone(),
            target: access.target.clone(),
            shares: OnceLock::new(),
            writer: OnceLock::new(),
            is_in: OnceLock::new(),
        })
    }

    fn name(&self, key: Key) -> String {
        format!("{}-{}-{}", self.scratch, key.folder(), key.number)
    }

    /// With no power, the mark that the traffic has written at all.
    fn mark(&self, traffic: usize, power: Option<u32>) -> String {
        format!("{}-{traffic}-below-{}", self.scratch, power.map_or(0, |power| 1_u64 << power))
    }

    async fn probe(&self, route: &Route, key: &str) -> Result<(StatusCode, Vec<u8>), ProbeError> {
        let body = Full::from(fill(route.body.as_deref().unwrap_or_default(), key));
        let request = Request::builder().method(route.method.as_str()).uri(fill(&route.path, key));
        let mut request = request.body(body).map_err(|error| ProbeError::Skipped(error.into()))?;
        *request.headers_mut() = self.headers.clone();
        let mut body = Vec::new();
        Ok((self.client.send(request, |piece| body.extend(piece)).await?, body))
    }

    /// A request that is no probe.
    async fn call(&self, route: &Route, key: &str) -> Result<(StatusCode, bytes::Bytes)> {
        let request = self.api.request(route.method.parse()?, &fill(&route.path, key));
        let body = fill(route.body.as_deref().unwrap_or_default(), key);
        promptly(5, Api::send(request.body(body))).await
    }

    fn is_there(&self, key: &str, status: StatusCode, body: &[u8]) -> Result<bool, ProbeError> {
        if status == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        outcome("read", status)?;
        let wanted = self.routes.contains.as_deref().map(|text| fill(text, key));
        let mut search = Search::new(wanted.as_deref());
        search.feed(body);
        Ok(search.finish().is_ok())
    }

    async fn has(&self, key: &str) -> Result<bool> {
        let (status, body) = self.call(&self.routes.read, key).await?;
        Ok(self.is_there(key, status, &body)?)
    }

    /// Writes a key unless it is there, since an application may refuse one that it has.
    async fn ensure(&self, key: &str) -> Result<()> {
        if !self.has(key).await? {
            let (status, _) = self.call(&self.routes.write, key).await?;
            outcome("write", status)?;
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
        let forget = |number| async move { self.forget(&self.name(Key { traffic, number })).await };
        stream::iter(numbers).map(forget).buffer_unordered(AT_ONCE).try_collect().await
    }

    /// Those of `all` whose key is there, in order.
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

    /// Makes sure of the marks for writes that have gone on for this long.
    async fn leave_marks(&self, traffic: usize, elapsed: Duration) -> Result<()> {
        let most = (elapsed + HEADROOM).as_secs() * u64::from(self.target.rate);
        let power = (most.max(1).ilog2() + 1).clamp(POWERS.start, POWERS.end - 1);
        self.ensure(&self.mark(traffic, None)).await?;
        self.ensure(&self.mark(traffic, Some(power))).await
    }

    /// From the top down, moving the mark along, so that a removal which is cut short can go on.
    async fn remove_traffic(&self, traffic: usize) -> Result<()> {
        let marked = self.present(POWERS, |power| self.mark(traffic, Some(power))).await?;
        for power in (POWERS.start..=marked.last().copied().unwrap_or(0)).rev() {
            let mut from = 0;
            if power > POWERS.start {
                from = 1 << (power - 1);
                self.ensure(&self.mark(traffic, Some(power - 1))).await?;
            }
            self.forget_all(Some(traffic), from..1 << power).await?;
            self.forget(&self.mark(traffic, Some(power))).await?;
        }
        self.forget(&self.mark(traffic, None)).await
    }
}

/// Only a status from 400 to 499 says that nothing was done.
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

    async fn prepare(&self, traffic: usize, work: &Work) -> Result<()> {
        if traffic >= MOST_TRAFFICS {
            return Err(bad_input(format!("it must be among the first {MOST_TRAFFICS} traffics")));
        }
        if self.shares.get().is_none() {
            let _ = self.shares.set(self.client.reserve(&self.target)?);
        }
        if self.has(&format!("{}-never-written", self.scratch)).await? {
            let why = "`read` finds a key that was never written, so it could not show a lost one";
            return Err(bad_input(format!("{why}; it must answer 404, or see `read.contains`")));
        }
        let _ = self.is_in.set(());
        let first = self.name(Key { traffic: None, number: 0 });
        self.ensure(&first).await?;
        let written = Instant::now();
        while !self.has(&first).await? {
            if written.elapsed() > Duration::from_secs(5) {
                return Err(bad_input("after 5 s, `read` does not find what `write` has stored"));
            }
            sleep(Duration::from_millis(100)).await;
        }
        if let Work::Write(_) = work {
            let _ = self.writer.set(traffic);
            self.leave_marks(traffic, Duration::ZERO).await?;
        }
        Ok(())
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        if key.traffic.is_none() {
            return self.ensure(&self.name(key)).await.map_err(ProbeError::Unknown);
        }
        outcome("write", self.probe(&self.routes.write, &self.name(key)).await?.0)
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        let name = self.name(key);
        let (status, body) = self.probe(&self.routes.read, &name).await?;
        self.is_there(&name, status, &body)
    }

    async fn upkeep(&self, _: OnLeader, _: &Drift, pace: Duration) {
        let (Some(&traffic), began) = (self.writer.get(), Instant::now()) else { return };
        loop {
            sleep(pace).await;
            // Under a fault this fails, and the application may lose a mark. The next round mends both.
            let _ = self.leave_marks(traffic, began.elapsed()).await;
        }
    }

    async fn written(&self, traffic: usize, below: u64, _: Option<&str>) -> Result<Vec<u64>> {
        self.present(0..below, |number| self.name(Key { traffic: Some(traffic), number })).await
    }

    async fn remove(&self, _: &str) -> Result<()> {
        for traffic in self.present(0..MOST_TRAFFICS, |traffic| self.mark(traffic, None)).await? {
            self.remove_traffic(traffic).await?;
        }
        self.forget_all(None, 0..self.seeds() + WARM_UPS).await.context("removing the seeds")
    }

    fn client(&self) -> String {
        format!("{}, no retries", self.client.habit())
    }
}
