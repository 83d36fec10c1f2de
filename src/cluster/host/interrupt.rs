//! Ctrl-C, and the SIGTERM of a cancelled CI job.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::progress;
use crate::cluster::error::Interrupted;

/// A request to stop. Work that can be dropped runs under it; healing does not.
#[derive(Clone)]
pub struct Interrupt(pub CancellationToken);

impl Interrupt {
    /// Takes over the signals. A second Ctrl-C ends the process on the spot.
    pub fn listen() -> io::Result<Self> {
        let token = CancellationToken::new();
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let stop = token.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
            progress::say("interrupted: cleaning up; press Ctrl-C again to leave at once");
            stop.cancel();
            // Ignore repeats for a second, because `timeout` and other wrappers deliver a signal twice.
            let echo = tokio::time::sleep(std::time::Duration::from_secs(1));
            tokio::select! {
                () = echo => {}
                () = async { while interrupt.recv().await.is_some() {} } => {}
            }
            interrupt.recv().await;
            progress::say("left without cleaning up; run `zonefall heal`");
            std::process::exit(130);
        });
        Ok(Self(token))
    }

    /// Runs `work`, or drops it as soon as the user asks us to stop.
    pub async fn or<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.0.cancelled() => Err(Interrupted.into()),
            result = work => result,
        }
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if self.0.is_cancelled() { Err(Interrupted) } else { Ok(()) }
    }
}
