//! `zonefall heal`

use std::path::Path;

use anyhow::{Error, Result, anyhow};

use super::place::Place;
use super::{CommandError, Exit, Outcome, print};
use crate::cluster::error::describe;
use crate::cluster::{Cluster, Lease, Timeout};
use crate::faults::{Journal, Testbed};
use crate::model::text;
use crate::plan::config::Config;
use crate::run::heal;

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
    let mut journal = match Journal::open_lenient(&Testbed::real(cluster, config)).await {
        Ok(journal) => journal,
        Err(error) => return outcome([Err(error), lease.release(false).await]),
    };
    let found = journal.entries().to_vec();
    let mut results = heal(&mut journal).await;
    results.push(journal.expect_readable());
    // Tidying up removes the journal's namespace, so do it only if the journal is empty.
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

/// Reports every error. A timeout means that the stack did not recover, which can also cause the later
/// errors, so the exit code is then `Failed`.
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
    use anyhow::Context;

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
