//! `zonefall heal`

use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};

use super::place::Place;
use super::{CommandError, Exit, Outcome, print};
use crate::agents::{self, Agent};
use crate::cluster::{Cluster, Lease, Timeout};
use crate::configuration::Config;
use crate::deploy::{back_within, until_healthy};
use crate::error::describe;
use crate::faults::{Journal, JournalEntry, Undo, recovery};
use crate::runner::members::Members;
use crate::text;

pub async fn run(place: Place) -> Outcome {
    // Cordons and agents can be undone from a machine that has nothing but the kubeconfig.
    let bare =
        place.context.is_some() && place.config.is_none() && !Path::new("zonefall.yaml").exists();
    let config = if bare { Config::default() } else { place.load()? };
    let Some(cluster) = Cluster::find(&config, place.context.as_deref()).await? else {
        print("nothing to heal: the cluster is not up\n")?;
        return Ok(Exit::Pass);
    };
    let lease = Lease::take(&cluster).await?;
    let mut journal = match Journal::salvage(&cluster).await {
        Ok(journal) => journal,
        Err(error) => return outcome([Err(error), lease.release(false).await]),
    };
    let found = journal.entries().to_vec();
    let mut results = heal(&cluster, &config, &mut journal).await;
    results.push(journal.expect_readable());
    // Tidying up removes the namespace that holds the journal.
    results.push(lease.release(journal.expect_empty().is_ok()).await);
    for entry in found.iter().rev().filter(|entry| !journal.entries().contains(entry)) {
        print(&format!("done: {}\n", text::line(&entry.undo.to_string())))?;
    }
    let exit = outcome(results)?;
    if found.is_empty() {
        print("nothing to heal\n")?;
    }
    Ok(exit)
}

/// Goes through every stage whatever became of the earlier ones, and returns how each ended.
async fn heal(cluster: &Cluster, config: &Config, journal: &mut Journal) -> Vec<Result<()>> {
    let is_fault = |entry: &JournalEntry| entry.victim.is_some();
    let is_probes = |entry: &JournalEntry| entry.is_scratch() || entry.undo == Undo::RemoveAgents;
    let had_faults = journal.entries().iter().any(is_fault);
    // A release that is removed leaves no stack to ask.
    let uninstalls =
        journal.entries().iter().any(|entry| matches!(entry.undo, Undo::Uninstall { .. }));
    let mut results = vec![recovery::heal(cluster, config, journal, |_| true).await];
    // A scenario's values or manifests may be what keeps a store from being whole. If there are
    // none, the probes' data waits for the stores, so that every member drops it.
    let changed_stack = journal.entries().iter().any(|entry| !is_fault(entry) && !is_probes(entry));
    if changed_stack {
        results.push(journal.undo(config, |entry| !is_fault(entry)).await);
    }
    let tried: Vec<_> = journal
        .entries()
        .iter()
        .filter(|entry| changed_stack || is_fault(entry))
        .cloned()
        .collect();
    // While something may still be in effect, the wait would only put off saying so.
    if had_faults && results.iter().all(Result::is_ok) && journal.expect_readable().is_ok() {
        let whole = until_stores_are_whole(cluster, config, journal).await;
        results
            .push(whole.context("the faults are undone, but the stores are not known to be back"));
    }
    results.push(journal.undo(config, |entry| !tried.contains(entry)).await);
    let is_undone = results.iter().all(Result::is_ok) && journal.expect_readable().is_ok();
    if (had_faults || changed_stack) && is_undone && !uninstalls {
        let healthy = until_healthy(cluster, config, back_within(config)).await;
        results.push(healthy.context("everything is undone, but the stack is not back"));
    }
    results
}

async fn until_stores_are_whole(
    cluster: &Cluster,
    config: &Config,
    journal: &mut Journal,
) -> Result<()> {
    let members = Members { cluster, config };
    let stores = members.stores().await?;
    if stores.is_empty() {
        return Ok(());
    }
    journal.note_set_up(Undo::RemoveAgents).await?;
    let agent = Agent::launch_one(cluster, config).await?;
    let describe = async |store: &str| {
        let access = agents::access(cluster, config, store, agents::NO_SCRATCH).await?;
        members.describe(&agent, access, &Default::default()).await
    };
    members.until_whole(&stores, journal.entries(), describe).await
}

/// Tells every error. A wait that ran out is the stack's failure, and so is what failed for want of
/// the stack afterwards.
fn outcome(results: impl IntoIterator<Item = Result<()>>) -> Outcome {
    let mut errors: Vec<Error> = results.into_iter().filter_map(Result::err).collect();
    if errors.is_empty() {
        return Ok(Exit::Pass);
    }
    let message = errors.iter().map(describe).collect::<Vec<_>>().join("\n");
    let exit = if errors.iter().any(Error::is::<Timeout>) {
        Exit::Failed
    } else {
        CommandError::from(errors.swap_remove(0)).exit
    };
    Err(CommandError { exit, error: anyhow!(text::block(&message)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_that_stays_away_is_a_failure_and_a_failed_undo_is_not() {
        let away = || {
            let (what, lacking) = ("the stores to be whole".into(), "s has no leader".into());
            Err(Timeout { what, limit: Default::default(), lacking }).context("undone")
        };
        let stop = outcome([Ok(()), away()]).err().unwrap();
        assert_eq!(stop.exit, Exit::Failed);
        assert!(describe(&stop.error).contains("s has no leader"));

        let stop = outcome([away(), Err(anyhow!("a keyspace is left"))]).err().unwrap();
        assert_eq!(stop.exit, Exit::Failed);
        assert!(describe(&stop.error).ends_with("s has no leader\na keyspace is left"));

        assert_eq!(outcome([Err(anyhow!("still cordoned"))]).err().unwrap().exit, Exit::Broken);
    }
}
