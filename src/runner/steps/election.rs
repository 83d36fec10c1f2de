//! `holds no election`: a look at the term wherever a window could open, and one when it closes.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::checks::evidence;
use super::watched;
use crate::history::{Check, Term};
use crate::host::clock;
use crate::prober::protocol::Request;
use crate::runner::play::Play;
use crate::runner::window::of_elections;
use crate::sentences::{Claim, Step};

/// Before the first fault, a window opens where the last traffic began.
pub async fn look_while_calm(play: &mut Play) -> Result<()> {
    if play.windows.is_undisturbed() && !awaiting(play).is_empty() {
        look_before_a_window(play).await?;
        play.clients.calm_since = clock::now();
    }
    Ok(())
}

/// Looks at each target whose window the next fault or heal would open.
pub async fn look_before_a_window(play: &mut Play) -> Result<()> {
    for target in awaiting(play) {
        let term = look(play, &target).await?;
        remember(play, target, term)?;
    }
    Ok(())
}

pub async fn check(play: &mut Play, target: String, index: usize) -> Result<Check> {
    watched::window(play, index).await?;
    let after = look(play, &target).await?;
    let before = remember(play, target, after.clone())?;
    Ok(Check::Election { before: before.context("the term was never looked at")?, after })
}

/// The targets that have this check, and no open window.
fn awaiting(play: &Play) -> BTreeSet<String> {
    let checked = play.script.plan.steps.iter().filter_map(|step| match step {
        Step::Check(Claim::NoElection(target)) => Some(target.clone()),
        _ => None,
    });
    checked.filter(|target| !play.windows.is_open(&of_elections(target))).collect()
}

async fn look(play: &mut Play, target: &str) -> Result<Result<Term, String>> {
    play.ensure_agents().await?;
    let request = Request::Term { access: play.clients.access(target).await? };
    evidence(play.agent()?.call(&request).await)
}

/// Returns the look that this one replaces.
fn remember(
    play: &mut Play,
    target: String,
    term: Result<Term, String>,
) -> Result<Option<Result<Term, String>>> {
    Ok(play.monitors.as_mut().context("no monitor has started")?.terms.insert(target, term))
}
