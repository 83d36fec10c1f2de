//! The steps that heal.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{fault, stores};
use crate::error::{BadInput, listing};
use crate::faults::{JournalEntry, recovery};
use crate::history::{Event, Moment};
use crate::runner::disturbances::Injected;
use crate::runner::ending::blame_the_stack;
use crate::runner::play::Play;
use crate::sentences::Victim;

pub async fn everything(play: &mut Play) -> Result<()> {
    heal(play, play.changes.faulted(), |_| false).await
}

/// Heals the victim, and the links that end at it.
pub async fn victim(play: &mut Play, victim: &Victim) -> Result<()> {
    let names = named(play, victim).await?;
    heal(play, names.clone(), |done| done.fault.peers.iter().any(|peer| names.contains(peer))).await
}

pub async fn link(play: &mut Play, [a, b]: &[Victim; 2]) -> Result<()> {
    let is_it = |done: &Injected| {
        let ends = done.victim.as_ref().zip(done.peer.as_ref());
        ends == Some((a, b)) || ends == Some((b, a))
    };
    if !play.disturbances.faults.iter().any(is_it) {
        bail!(BadInput("no earlier fault names the ends of its link with these words".into()));
    }
    heal(play, BTreeSet::new(), is_it).await
}

/// The same words mean the same victim: the leader that was killed, not the new one.
async fn named(play: &mut Play, victim: &Victim) -> Result<BTreeSet<String>> {
    for done in play.disturbances.faults.iter().rev() {
        if done.victim.as_ref() == Some(victim) {
            return Ok(done.names().cloned().collect());
        } else if done.peer.as_ref() == Some(victim) {
            return Ok(done.fault.peers.iter().cloned().collect());
        }
    }
    let (victims, _) = fault::choose(play, victim, None).await?;
    let faulted = play.touched();
    if !victims.names().iter().any(|name| faulted.contains(name)) {
        let (label, faulted) = (victims.label, listing(faulted));
        bail!(BadInput(format!("{label} is under no fault; these are: {faulted}")));
    }
    Ok(victims.names().into_iter().collect())
}

/// Undoes all that was done to the nodes and pods in `names`, and the chosen faults of `links`.
async fn heal(
    play: &mut Play,
    names: BTreeSet<String>,
    links: impl Fn(&Injected) -> bool,
) -> Result<()> {
    play.changes.expect_faults_to_hold().await?;
    play.record_placement(Moment::During).await;
    let (mut faults, mut of_links) = (Vec::new(), Vec::new());
    for done in &mut play.disturbances.faults {
        let is_link = links(done) && done.stands(&play.changes.journal);
        if is_link {
            of_links.extend(done.entries.clone());
        }
        // One that an earlier step has healed keeps the time of that heal.
        let is_over = !done.entries.is_empty() && !done.stands(&play.changes.journal);
        if is_link || (!is_over && done.names().any(|name| names.contains(name))) {
            done.reaction.shutdown().await;
            faults.push(done.fault.id);
        }
    }
    let at = play.stage.record(Event::HealStarted { faults: faults.clone() });
    play.windows.disturbed(at);
    let chosen = |entry: &JournalEntry| {
        of_links.contains(entry) || entry.victim.as_ref().is_some_and(|name| names.contains(name))
    };
    let (cluster, config) = (play.stage.cluster(), play.stage.config());
    recovery::heal(cluster, config, &mut play.changes.journal, chosen).await?;
    // If it fails here, waiting again when the scenario ends would only double the wait.
    play.disturbances.unsettled = false;
    let whole = stores::until_stores_are_whole(play).await;
    blame_the_stack(play, whole).await?;
    play.disturbances.unsettled = !play.changes.faulted().is_empty();
    play.disturbances.reacted_at = Some(play.stage.record(Event::Healed { faults }));
    Ok(())
}
