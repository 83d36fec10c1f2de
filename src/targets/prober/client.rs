//! Sends a probe as the target's `client` says: on held connections, with a read timeout and retries.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::anyhow;
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::net::{SLOT, Slot};
use super::traffic::ProbeError;
use crate::model::text::count;
use crate::plan::targets::{Ability, ClientSettings, Target};

type Attempt = BoxFuture<'static, Result<(), ProbeError>>;

pub struct UserClient {
    settings: ClientSettings,
    timeout: Duration,
    /// The retries that the driver does not make itself.
    retries: u32,
    /// One lock for each held connection. The driver's pool has the connections themselves.
    slots: Vec<Arc<Mutex<()>>>,
    turn: AtomicUsize,
    /// Ends the attempts that have outlived their probes.
    ended: CancellationToken,
}

fn timed_out() -> Result<(), ProbeError> {
    Err(ProbeError::Unknown(anyhow!("timed out")))
}

impl UserClient {
    pub fn new(target: &Target) -> Self {
        let slots = (0..target.client.connections.unwrap_or(0)).map(|_| Arc::default()).collect();
        let (timeout, retries) = match target.can(Ability::Resends) {
            true => (target.longest_probe(), 0),
            false => (target.timeout, target.client.retries.unwrap_or(0)),
        };
        let (settings, (turn, ended)) = (target.client, Default::default());
        Self { settings, timeout, retries, slots, turn, ended }
    }

    /// Puts the `client` settings in the place of the driver's own words for them.
    pub fn describe(&self, driver: &str) -> String {
        let ClientSettings { connections, read_timeout, retries } = self.settings;
        let retries = retries.unwrap_or(0);
        let is_replaced = |part: &&str| {
            (connections.is_some() && part.ends_with(" connections"))
                || (retries > 0 && *part == "no retries")
        };
        let own = driver.split(", ").filter(|part| !part.is_empty() && !is_replaced(part));
        let mut parts = Vec::from_iter(own.map(String::from));
        parts.extend(connections.map(|size| count(size, "held connection")));
        parts.extend(read_timeout.map(|limit| match limit {
            Duration::MAX => "no read timeout".into(),
            _ => format!("read timeout {}", humantime::format_duration(limit)),
        }));
        parts.extend((retries > 0).then(|| format!("up to {} attempts", retries + 1)));
        parts.join(", ")
    }

    /// Makes attempts until one succeeds. The outcome is unknown if that of any attempt is.
    pub async fn send(&self, attempt: impl Fn() -> Attempt) -> Result<(), ProbeError> {
        let (mut left, mut is_unknown) = (self.retries, false);
        loop {
            match self.once(attempt()).await {
                Err(error @ (ProbeError::Failed(_) | ProbeError::Unknown(_))) if left > 0 => {
                    left -= 1;
                    is_unknown |= matches!(error, ProbeError::Unknown(_));
                }
                Err(ProbeError::Failed(error)) if is_unknown => {
                    return Err(ProbeError::Unknown(error));
                }
                last => return last,
            }
        }
    }

    async fn once(&self, attempt: Attempt) -> Result<(), ProbeError> {
        let deadline = Instant::now() + self.timeout;
        if self.slots.is_empty() {
            return timeout_at(deadline, attempt).await.unwrap_or_else(|_| timed_out());
        }
        let index = self.turn.fetch_add(1, Relaxed) % self.slots.len();
        let Ok(held) = timeout_at(deadline, self.slots[index].clone().lock_owned()).await else {
            return Err(ProbeError::Failed(anyhow!(
                "its connection still awaits an earlier answer"
            )));
        };
        let attempt = SLOT.scope(Slot { index, connect_timeout: self.timeout }, attempt);
        let attempt = timeout(self.settings.read_timeout.unwrap_or(self.timeout), attempt);
        // The connection stays busy after the probe has given up, so the attempt has a task of its own.
        let task = tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            let _held = held;
            attempt.await
        }));
        match timeout_at(deadline, task).await {
            Ok(Ok(Some(Ok(outcome)))) => outcome,
            Ok(Err(panic)) => Err(ProbeError::Skipped(panic.into())),
            _ => timed_out(),
        }
    }
}

impl Drop for UserClient {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}
