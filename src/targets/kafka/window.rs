//! Holds records back while an idempotent producer could not send them anyway.
//!
//! It sends nothing to a partition that has five records unanswered, and librdkafka 2.16 spins for as long as
//! more wait in its queue. Under a fault that takes a core from the brokers, and lengthens their outage.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

const IN_FLIGHT: usize = 5;

#[derive(Clone, Default)]
pub struct Window(Arc<watch::Sender<BTreeMap<i32, Partition>>>);

#[derive(Clone, Copy, Default)]
struct Partition {
    unanswered: usize,
    /// How often there has been room again.
    openings: u64,
}

/// Stands for one record until it is dropped.
pub struct Unanswered(Window, i32);

impl Window {
    /// All who wait go at the next opening, so that their records make one batch.
    pub async fn enter(&self, partition: i32) -> Unanswered {
        let before = self.0.borrow().get(&partition).copied().unwrap_or_default();
        if before.unanswered >= IN_FLIGHT {
            let _ =
                self.0.subscribe().wait_for(|all| all[&partition].openings > before.openings).await;
        }
        self.0.send_if_modified(|all| {
            all.entry(partition).or_default().unanswered += 1;
            false
        });
        Unanswered(self.clone(), partition)
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.0.0.send_if_modified(|all| {
            let partition = all.entry(self.1).or_default();
            partition.unanswered -= 1;
            let opens = partition.unanswered == IN_FLIGHT - 1;
            partition.openings += u64::from(opens);
            opens
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_full_partition_holds_its_own_records_back_and_lets_them_go_together() {
        let window = Window::default();
        let mut first = join_all((0..IN_FLIGHT).map(|_| window.enter(0))).await;
        let mut waiting = join_all((0..20).map(|_| window.enter(0)));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(window.enter(1).now_or_never().is_some());
        first.pop();
        assert_eq!(waiting.now_or_never().map(|all| all.len()), Some(20));
    }
}
