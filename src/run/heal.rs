//! Undoing what a run that died has left in the journal.

use anyhow::{Context, Result};

use super::stores::{Members, StoreClient};
use crate::cluster::deploy::until_healthy;
use crate::faults::{Journal, JournalEntry, Undo, recovery};

/// Goes through every stage whatever became of the earlier ones, and returns how each ended.
pub async fn heal(journal: &mut Journal) -> Vec<Result<()>> {
    let is_fault = |entry: &JournalEntry| entry.victim.is_some();
    let is_probes = |entry: &JournalEntry| entry.is_scratch() || entry.undo == Undo::RemoveAgents;
    let had_faults = journal.entries().iter().any(is_fault);
    // A release that is removed leaves no stack to ask.
    let uninstalls =
        journal.entries().iter().any(|entry| matches!(entry.undo, Undo::Uninstall { .. }));
    let mut results = vec![recovery::heal(journal, |_| true).await];
    // A scenario's values or manifests may be what keeps a store from being whole. If there are
    // none, the probes' data waits for the stores, so that every member drops it.
    let changed_stack = journal.entries().iter().any(|entry| !is_fault(entry) && !is_probes(entry));
    if changed_stack {
        results.push(journal.undo(|entry| !is_fault(entry)).await);
    }
    let tried: Vec<_> = journal
        .entries()
        .iter()
        .filter(|entry| changed_stack || is_fault(entry))
        .cloned()
        .collect();
    // While something may still be in effect, the wait would only put off saying so.
    if had_faults && results.iter().all(Result::is_ok) && journal.expect_readable().is_ok() {
        let whole = until_stores_are_whole(journal).await;
        results
            .push(whole.context("the faults are undone, but the stores are not known to be back"));
    }
    results.push(journal.undo(|entry| !tried.contains(entry)).await);
    let is_undone = results.iter().all(Result::is_ok) && journal.expect_readable().is_ok();
    if (had_faults || changed_stack) && is_undone && !uninstalls {
        let healthy = until_healthy(&journal.bed.cluster, journal.bed.config.back_within()).await;
        results.push(healthy.context("everything is undone, but the stack is not back"));
    }
    results
}

async fn until_stores_are_whole(journal: &mut Journal) -> Result<()> {
    let stores = Members::of(&journal.bed).stores().await?;
    if stores.is_empty() {
        return Ok(());
    }
    StoreClient::start(journal).await?.until_whole(&stores, journal.entries()).await
}
