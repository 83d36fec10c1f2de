//! Restarts a client after its node is healed. Unlike the first start, it does not wait for a healthy target:
//! a failure to connect counts as failed probes, as it would for a real client.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::sleep;

use super::refusal::with_timeout;
use super::traffic::{ProbeError, Prober};

/// The timeout of one connection attempt, in seconds.
const ATTEMPT: u64 = 5;

/// Returns the prober from `open`. If that fails, retries in the background and fails probes meanwhile.
pub async fn open<F>(open: impl Fn() -> F + Send + 'static) -> Prober
where
    F: Future<Output = Result<Prober>> + Send,
{
    let (tell, why) = match with_timeout(ATTEMPT, open()).await {
        Ok(prober) => return prober,
        Err(error) => watch::channel(format!("{error:#}")),
    };
    let opened = Arc::new(OnceLock::new());
    let slot = Arc::clone(&opened);
    let upkeep = async move {
        let Prober { probe, upkeep, .. } = loop {
            match with_timeout(ATTEMPT, open()).await {
                Ok(prober) => break prober,
                Err(error) => drop(tell.send_replace(format!("{error:#}"))),
            }
            sleep(Duration::from_millis(250)).await;
        };
        let _ = slot.set(probe);
        upkeep.await;
    };
    Prober {
        probe: Box::new(move |number| match opened.get() {
            Some(probe) => probe(number),
            None => {
                let error = anyhow!("cannot connect: {}", *why.borrow());
                async { Err(ProbeError::Failed(error)) }.boxed()
            }
        }),
        upkeep: upkeep.boxed(),
        drift: Arc::default(),
        client: String::new(),
    }
}
