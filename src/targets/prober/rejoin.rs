//! A client that starts again after its node has been healed. It cannot wait for its target to be
//! well, as a first client does: if it cannot get in, that is what a real one suffers too.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::sleep;

use super::refusal::promptly;
use super::traffic::{ProbeError, Prober};

/// How many seconds one attempt to get in may take.
const ATTEMPT: u64 = 5;

/// Gives the prober that `open` does or, if that fails, one whose probes fail until it succeeds.
pub async fn open<F>(open: impl Fn() -> F + Send + 'static) -> Prober
where
    F: Future<Output = Result<Prober>> + Send,
{
    let (tell, why) = match promptly(ATTEMPT, open()).await {
        Ok(prober) => return prober,
        Err(error) => watch::channel(format!("{error:#}")),
    };
    let opened = Arc::new(OnceLock::new());
    let slot = Arc::clone(&opened);
    let upkeep = async move {
        let Prober { probe, upkeep, .. } = loop {
            match promptly(ATTEMPT, open()).await {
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
