//! `run --hold` pauses a scenario at a step that did not pass, so that a person can inspect the cluster.

use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::oneshot;

use super::fleet::Fleet;
use super::play::Play;
use crate::cluster::Cluster;
use crate::cluster::host::{WaitLog, command_line, progress};
use crate::faults::keep_holding;
use crate::model::judge::{self, Verdict};

/// A line that comes sooner than this was typed before anybody had read the prompt.
const TYPED_AHEAD: Duration = Duration::from_millis(300);

/// What ends a hold.
#[derive(Debug, PartialEq)]
enum Release {
    Enter,
    Interrupt,
    LeaseLost,
    Abort(String),
}

/// Holds if the run asks for it and this step did not pass, and returns whether it did.
/// The traffic and the lease's renewal are tasks of their own, and go on meanwhile.
pub async fn after_step(scenario: &Play, index: usize) -> bool {
    let (run, harness) = (&scenario.harness.run, &scenario.harness);
    let passed = || run.recorder.read(|record| judge::step(record, index)).verdict == Verdict::Pass;
    let must_heal = || {
        run.interrupt.check().is_err()
            || harness.is_halted()
            || harness.lease_lost().now_or_never().is_some()
    };
    if !run.hold || passed() || must_heal() {
        return false;
    }
    progress::say(&format!(
        "holding: the faults and the traffic stay as they are. To look around:\n  {}\n\
         Press Enter to heal and go on to the next scenario, or Ctrl-C to heal and stop.",
        way_in(harness.cluster())
    ));
    let log = WaitLog::begin("holding");
    let release = first_release(
        keep_holding(&harness.bed, scenario.changes.journal.entries().to_vec()),
        enter(|| io::stdin().lock()),
        run.interrupt.or(std::future::pending::<anyhow::Result<()>>()),
        harness.lease_lost(),
        scenario.clients.fleet.as_ref().map(Fleet::abort),
    );
    match release.await {
        Release::Enter => progress::say("healing"),
        Release::Interrupt => {}
        Release::LeaseLost => {
            progress::say("the hold is over: another run has taken over the cluster's lease");
        }
        Release::Abort(why) => {
            harness.halt();
            progress::say(&format!("the hold is aborted by `guards.abort_if_down_for`: {why}"));
        }
    }
    log.end("over");
    true
}

/// A command that reaches the cluster.
fn way_in(cluster: &Cluster) -> String {
    match cluster.kind.as_ref().and_then(|kind| kind.kubeconfig().ok()) {
        Some(path) => format!("export KUBECONFIG={}", command_line([path.display().to_string()])),
        None => format!("kubectl --context {} get nodes", command_line([cluster.context.clone()])),
    }
}

/// Drives `holding` until something ends the hold. Whatever stops the run comes before Enter.
async fn first_release(
    holding: impl Future<Output = std::convert::Infallible>,
    enter: impl Future,
    interrupt: impl Future,
    lease_lost: impl Future,
    abort: Option<impl Future<Output = String>>,
) -> Release {
    tokio::select! {
        biased;
        Some(why) = OptionFuture::from(abort) => Release::Abort(why),
        _ = lease_lost => Release::LeaseLost,
        _ = interrupt => Release::Interrupt,
        _ = enter => Release::Enter,
        never = holding => match never {},
    }
}

/// Returns at the next line of input, or at EOF. It uses a plain thread, because a read cannot be cancelled
/// and would block the runtime's shutdown.
async fn enter<R: BufRead>(open: impl FnOnce() -> R + Send + 'static) {
    let (pressed, heard) = oneshot::channel();
    std::thread::spawn(move || {
        let (mut input, asked) = (open(), Instant::now());
        while matches!(input.skip_until(b'\n'), Ok(1..)) && asked.elapsed() < TYPED_AHEAD {}
        let _ = pressed.send(());
    });
    let _ = heard.await;
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::{Pending, pending, ready};
    use std::io::{BufReader, Write};

    use tokio::time::{sleep, timeout};

    use super::*;

    fn never() -> Pending<()> {
        pending()
    }

    #[tokio::test]
    async fn the_faults_are_kept_up_until_enter() {
        let reminders = Cell::new(0);
        let holding = async {
            loop {
                reminders.set(reminders.get() + 1);
                sleep(Duration::from_millis(1)).await;
            }
        };
        let enter = async {
            while reminders.get() < 3 {
                sleep(Duration::from_millis(1)).await;
            }
        };
        let release = first_release(holding, enter, never(), never(), None::<Pending<_>>);
        assert_eq!(timeout(Duration::from_secs(10), release).await, Ok(Release::Enter));
    }

    #[tokio::test]
    async fn what_stops_the_run_ends_the_hold_and_is_not_taken_for_enter() {
        let (down, calm) = (Some(ready("down".into())), || Some(pending()));
        let release = first_release(pending(), ready(()), never(), never(), down).await;
        assert_eq!(release, Release::Abort("down".into()));
        let release = first_release(pending(), ready(()), never(), ready(()), calm()).await;
        assert_eq!(release, Release::LeaseLost);
        let release = first_release(pending(), ready(()), ready(()), never(), calm()).await;
        assert_eq!(release, Release::Interrupt);
    }

    #[tokio::test]
    async fn an_enter_from_before_the_prompt_does_not_heal() {
        let (input, mut keyboard) = io::pipe().unwrap();
        keyboard.write_all(b"\n\n").unwrap();
        let mut enter = std::pin::pin!(enter(|| BufReader::new(input)));
        assert!(timeout(TYPED_AHEAD * 4, &mut enter).await.is_err());
        keyboard.write_all(b"\n").unwrap();
        assert!(timeout(Duration::from_secs(10), enter).await.is_ok());
    }

    #[test]
    fn a_read_that_never_ends_lets_the_runtime_end() {
        let (input, _keyboard) = io::pipe().unwrap();
        let (ended, end) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let heard = runtime.block_on(async { enter(|| BufReader::new(input)).now_or_never() });
            drop(runtime);
            ended.send(heard).unwrap();
        });
        assert_eq!(end.recv_timeout(Duration::from_secs(10)), Ok(None));
    }
}
