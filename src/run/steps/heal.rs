//! The steps that heal.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::fault;
use crate::cluster::deploy::{READY, until_healthy};
use crate::cluster::error::{BadInput, listing};
use crate::cluster::host::{clock, progress};
use crate::cluster::{Cluster, Timeout, full_name, nothing_in, pods};
use crate::faults::{JournalEntry, recovery};
use crate::model::history::{Event, Impact, Millis, Moment, Traffic};
use crate::plan::sentences::Victim;
use crate::run::disturbances::Injected;
use crate::run::ending::blame_the_stack;
use crate::run::play::Play;

/// The minimum duration of a fault that no wait or window follows.
const UNWATCHED: Millis = 30_000;

/// What must be back before a heal returns.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaits {
    Nodes,
    Stack,
}

pub async fn everything(play: &mut Play, awaits: Awaits) -> Result<()> {
    heal(play, play.changes.faulted(), |_| false, awaits).await
}

/// Heals the faults that are still active after the last step, while traffic continues.
pub async fn closing(play: &mut Play) -> Result<()> {
    let names = play.changes.faulted();
    let (faults, _) = chosen(play, &names, |_| false);
    undo(play, &names, (faults, Vec::new()), Awaits::Stack).await
}

/// Heals the victim, and the links that end at it.
pub async fn victim(play: &mut Play, victim: &Victim) -> Result<()> {
    let names = named(play, victim).await?;
    let ends_there = |done: &Injected| done.fault.peers.iter().any(|peer| names.contains(peer));
    heal(play, names.clone(), ends_there, Awaits::Stack).await
}

pub async fn link(play: &mut Play, [a, b]: &[Victim; 2]) -> Result<()> {
    let is_it = |done: &Injected| {
        let ends = done.victim.as_ref().zip(done.peer.as_ref());
        ends == Some((a, b)) || ends == Some((b, a))
    };
    if !play.disturbances.faults.iter().any(is_it) {
        bail!(BadInput("no earlier fault names the ends of its link with these words".into()));
    }
    heal(play, BTreeSet::new(), is_it, Awaits::Stack).await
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
    awaits: Awaits,
) -> Result<()> {
    let (faults, of_links) = chosen(play, &names, links);
    let landed = faults.iter().filter_map(|&id| play.disturbances.faults[id].unwatched).max();
    if let Some(rest) = landed.map(|at| clock::until(at + UNWATCHED)) {
        progress::during("giving the fault time to bite", tokio::time::sleep(rest)).await;
    }
    play.changes.expect_faults_to_hold().await?;
    play.record_placement(Moment::During).await;
    undo(play, &names, (faults, of_links), awaits).await
}

/// The ids of the faults that this heal ends, and the journal entries of the link faults among them.
fn chosen(
    play: &Play,
    names: &BTreeSet<String>,
    links: impl Fn(&Injected) -> bool,
) -> (Vec<usize>, Vec<JournalEntry>) {
    let (mut faults, mut of_links) = (Vec::new(), Vec::new());
    for done in &play.disturbances.faults {
        let is_link = links(done) && done.stands(&play.changes.journal);
        if is_link {
            of_links.extend(done.entries.clone());
        }
        // A fault that an earlier step healed keeps the time of that heal.
        let is_over = !done.entries.is_empty() && !done.stands(&play.changes.journal);
        if is_link || (!is_over && done.names().any(|name| names.contains(name))) {
            faults.push(done.fault.id);
        }
    }
    (faults, of_links)
}

async fn undo(
    play: &mut Play,
    names: &BTreeSet<String>,
    (mut faults, of_links): (Vec<usize>, Vec<JournalEntry>),
    awaits: Awaits,
) -> Result<()> {
    let touched = play.touched();
    for &id in &faults {
        play.disturbances.stop_awaiting(id, names).await;
    }
    let at = play.harness.record(Event::HealStarted { faults: faults.clone() });
    play.windows.disturbed(at);
    let chosen = |entry: &JournalEntry| {
        of_links.contains(entry) || entry.victim.as_ref().is_some_and(|name| names.contains(name))
    };
    recovery::heal(&mut play.changes.journal, chosen).await?;

    let nodes = |is_chosen: fn(Impact) -> bool| {
        let healed = faults.iter().map(|&id| &play.disturbances.faults[id].fault);
        let all =
            healed.filter(|fault| is_chosen(fault.impact())).flat_map(|fault| fault.nodes.clone());
        Vec::from_iter(all.filter(|node| names.contains(node)))
    };
    let (back, rebooted) = (nodes(Impact::has_inside), nodes(|impact| impact == Impact::Ends));
    if play.clients.fleet.is_some() {
        until_they_can_serve(play.harness.cluster(), &rebooted).await?;
        play.clients.rejoin(&back, &rebooted).await?;
        // Only these agents know what was acknowledged inside the fault, and the next fault may end them.
        let was_inside =
            |traffic: &Traffic| back.contains(&traffic.node) && !rebooted.contains(&traffic.node);
        play.clients.fleet()?.catch_up(at, was_inside).await;
    }
    match awaits {
        Awaits::Nodes => play.disturbances.recovering.extend(touched),
        Awaits::Stack => until_the_stack_is_back(play).await?,
    }
    // A fault of which only some victims are healed still stands.
    faults.retain(|&id| !play.disturbances.faults[id].stands(&play.changes.journal));
    play.clients.fleet.iter().for_each(|fleet| fleet.note_healed(&back));
    play.disturbances.reacted_at = Some(play.harness.record(Event::Healed { faults }));
    Ok(())
}

async fn until_the_stack_is_back(play: &mut Play) -> Result<()> {
    // If this wait fails, waiting again when the scenario ends would only double the delay.
    play.disturbances.unsettled = false;
    let whole = play.until_stores_are_whole().await;
    blame_the_stack(play, whole).await?;
    play.disturbances.unsettled = !play.changes.faulted().is_empty();
    if !play.disturbances.unsettled && play.disturbances.was_ready {
        let (cluster, config) = (play.harness.cluster(), play.harness.config());
        blame_the_stack(play, until_healthy(cluster, config.back_within()).await).await?;
    }
    play.disturbances.recovering.clear();
    Ok(())
}

/// A node that has booted has no network and no Services for its clients until the cluster's own
/// DaemonSets are ready on it.
async fn until_they_can_serve(cluster: &Cluster, nodes: &[String]) -> Result<()> {
    let look = || async {
        let all = cluster.pods_on(nodes).await?;
        let is_awaited = |pod: &&Pod| {
            let stays = !pods::is_finished(pod) && !pods::is_terminating(pod);
            let is_system = pod.namespace().as_deref() == Some("kube-system");
            is_system && pods::owner_kind(pod) == Some("DaemonSet") && stays && !pods::is_ready(pod)
        };
        Ok(nothing_in(all.iter().filter(is_awaited).map(full_name).collect()))
    };
    cluster.until("the healed nodes' own pods", READY, look).await.map_err(Timeout::as_no_evidence)
}
