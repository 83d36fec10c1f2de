//! A second thread for an agent, on which it gathers the evidence for checks.
//!
//! A read-back decodes thousands of answers at once. On the probes' thread it would hold them up, and
//! the delay would be recorded as the target's latency.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// Runs `work`, and every task that it spawns, off the caller's thread. Dropping this ends `work`.
pub async fn aside<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let runtime = RUNTIME.as_ref().context("the agent cannot start a thread")?;
    // A panic's text could quote a secret.
    AbortOnDropHandle::new(runtime.spawn(work)).await.map_err(|_| anyhow!("the call panicked"))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn the_caller_runs_on_while_a_task_of_the_work_keeps_its_thread_busy() {
        let (began, has_begun) = tokio::sync::oneshot::channel();
        let (probe, probed) = mpsc::channel();
        let busy = async move {
            began.send(()).unwrap();
            probed.recv_timeout(Duration::from_secs(30))
        };
        let probes = async {
            has_begun.await.unwrap();
            probe.send(())
        };
        let (waited, sent) = tokio::join!(aside(async { tokio::spawn(busy).await }), probes);
        assert_eq!((waited.unwrap().unwrap(), sent), (Ok(()), Ok(())));
    }
}
