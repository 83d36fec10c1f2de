//! Undoes what a crashed run left in the journal.

use anyhow::{Context, Result};

use super::stores::{Members, StoreClient};
use crate::cluster::deploy::until_healthy;
use crate::faults::{Journal, JournalEntry, Undo, recovery};

/// Runs the stages of the heal, continuing after errors, and returns each stage's result.
pub async fn heal(journal: &mut Journal) -> Vec<Result<()>> {
    let is_fault = |entry: &JournalEntry| entry.victim.is_some();
    let is_probes = |entry: &JournalEntry| entry.is_scratch() || entry.undo == Undo::RemoveAgents;
    let had_faults = journal.entries().iter().any(is_fault);
    // After an uninstall, there is no stack whose health could be checked.
    let uninstalls =
        journal.entries().iter().any(|entry| matches!(entry.undo, Undo::Uninstall { .. }));
    let mut results = vec![recovery::heal(journal, |_| true).await];
    // A scenario's values or manifests may keep a store from recovering, so undo them first. Otherwise the
    // probes' data is removed after the stores recover, so that every member drops it.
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
    // Skip the wait if an undo failed: it would only delay the error.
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
