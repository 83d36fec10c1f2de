//! Lets the read-backs of a scratch area share their connection and their scans.
//!
//! Some stores can list one traffic's writes only by reading those of all. A login and a scan for each
//! traffic, all at once, are load enough to fail the probes of a store that has just been healed.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::model::history::WriteId;
use crate::targets::Store;

/// Values that last only while some call uses them.
struct InUse<K, V>(Mutex<BTreeMap<K, Weak<V>>>);

impl<K: Ord, V: Default> InUse<K, V> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn get(&self, key: K) -> Arc<V> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, value| value.strong_count() > 0);
        let known = all.entry(key).or_default();
        let value = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&value);
        value
    }
}

pub type Connection = OnceCell<Box<dyn Store>>;

/// The connection of the read-backs of this scratch area that are under way, which the first one opens.
pub fn connection(scratch: &str) -> Arc<Connection> {
    static ALL: InUse<String, Connection> = InUse::new();
    ALL.get(scratch.into())
}

#[derive(Default)]
struct Scans {
    begun: AtomicU64,
    /// The last scan that succeeded: how many had begun with it, and what it found.
    last: tokio::sync::Mutex<(u64, Vec<WriteId>)>,
}

/// The numbers of `traffic`, from a scan that began after this call: its own `scan`, or another call's.
/// An earlier one could lack a write, or hold one that is lost by now. Scans at one level take turns.
pub async fn shared(
    scratch: &str,
    level: Option<&str>,
    traffic: usize,
    scan: impl Future<Output = Result<Vec<WriteId>>>,
) -> Result<Vec<u64>> {
    static ALL: InUse<(String, Option<String>), Scans> = InUse::new();
    let scans = ALL.get((scratch.into(), level.map(String::from)));
    let earlier = scans.begun.load(SeqCst);
    let mut last = scans.last.lock().await;
    if last.0 <= earlier {
        let turn = scans.begun.fetch_add(1, SeqCst) + 1;
        *last = (turn, scan.await?);
    }
    Ok(last.1.iter().filter(|(of, _)| *of == traffic).map(|(_, number)| *number).collect())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use anyhow::ensure;
    use futures::future::join_all;

    use super::*;

    /// Asks for four traffics at once. Each scan finds its own count, twice, as every traffic's write.
    async fn read(scratch: &str, levels: [&str; 4], failing: u64) -> Vec<Option<Vec<u64>>> {
        let begun = AtomicU64::new(0);
        let scan = || async {
            let count = begun.fetch_add(1, SeqCst) + 1;
            tokio::time::sleep(Duration::from_secs(1)).await;
            ensure!(count != failing, "no quorum");
            Ok((0..8).map(|write| (write % 4, count)).collect())
        };
        let calls = (0..4).map(|traffic| shared(scratch, Some(levels[traffic]), traffic, scan()));
        join_all(calls).await.into_iter().map(Result::ok).collect()
    }

    #[test]
    fn a_value_is_shared_by_its_key_and_only_while_it_is_in_use() {
        let all = InUse::<&str, AtomicU64>::new();
        let held = all.get("a");
        held.store(1, SeqCst);
        assert_eq!(["a", "b"].map(|key| all.get(key).load(SeqCst)), [1, 0]);
        drop(held);
        assert_eq!(all.get("a").load(SeqCst), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_share_the_next_scan_but_not_the_one_that_has_begun() {
        assert_eq!(read("a", ["ONE"; 4], 0).await, [1, 2, 2, 2].map(|scan| Some(vec![scan; 2])));
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_that_fails_does_not_leave_an_earlier_one_as_the_answer() {
        let expected = [Some(vec![1; 2]), None, Some(vec![3; 2]), Some(vec![3; 2])];
        assert_eq!(read("b", ["ONE"; 4], 2).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_at_one_level_does_not_answer_for_another() {
        let found = read("c", ["ONE", "ONE", "ALL", "ONE"], 0).await;
        assert_eq!(found, [1, 3, 2, 3].map(|scan| Some(vec![scan; 2])));
    }
}
