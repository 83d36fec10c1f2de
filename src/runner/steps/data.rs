//! Evidence of what became of the probes' writes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::checks::evidence;
use super::watched;
use crate::cluster::full_name;
use crate::cluster::pods::Lost;
use crate::faults::means::disk;
use crate::history::{
    Action, Check, Fault, Holding, Millis, Operation, ReadBack, StalenessCheck, Traffic,
};
use crate::host::{clock, progress};
use crate::judge::{self, Verdict};
use crate::prober::protocol::{Copies, Request};
use crate::runner::disturbances::Damage;
use crate::runner::members::find;
use crate::runner::play::Play;
use crate::targets::Ability;

/// Each traffic, with how many of its probes before `at` a judge must have. It waits for them, those
/// of agents inside a fault too.
async fn owed(play: &Play, at: Millis) -> Vec<(Traffic, u64)> {
    let Some(fleet) = &play.clients.fleet else { return Vec::new() };
    let Damage { frozen, unheard, .. } = play.damage();
    fleet.catch_up(at, |traffic| !unheard.contains(&traffic.node)).await;
    let count = |traffic: &Traffic| fleet.owed(traffic.id, at, frozen.contains(&traffic.node));
    fleet.traffic().into_iter().map(|traffic| (traffic.clone(), count(&traffic))).collect()
}

pub async fn owed_writes(play: &Play) -> Vec<(Traffic, u64)> {
    let mut all = owed(play, clock::now()).await;
    all.retain(|(traffic, _)| matches!(traffic.operation, Operation::Write(_)));
    all
}

/// Goes with a check of durability, if a kill has spared unsynced data. The kill of a pod always does.
pub fn unsynced_kept(play: &Play) -> Option<Check> {
    let faults = || play.disturbances.faults.iter();
    let unintended = faults().find_map(|done| done.spared.clone());
    let is_kill = |fault: &Fault| fault.action == Action::Kill;
    let cuts_power = |fault: &Fault| {
        fault.action == Action::CutPower || (is_kill(fault) && !fault.nodes.is_empty())
    };
    let keeps_cache = play.stage.cluster().kind.is_some() && disk::are_off(play.stage.config());
    let is_spared = faults().any(|done| is_kill(&done.fault))
        && (keeps_cache || !faults().any(|done| cuts_power(&done.fault)));
    (is_spared || unintended.is_some()).then_some(Check::UnsyncedKept { unintended })
}

pub async fn staleness(play: &mut Play, expect_stale: bool, index: usize) -> Result<Check> {
    let window = watched::window(play, index).await?;
    let mut owed = owed(play, window.during.end).await;
    let (paired, clocks) = play
        .clients
        .fleet
        .as_ref()
        .map(|fleet| (fleet.paired(), fleet.clocks()))
        .unwrap_or_default();
    owed.retain(|(traffic, _)| paired.iter().any(|(one, _)| one.id == traffic.id));
    let traffic = owed.into_iter().map(|(traffic, count)| (traffic.id, count)).collect();
    // Two checks of one row share their window.
    let since = play.stage.run.recorder.read(|record| {
        let ends = record.checks().filter_map(|check| match check {
            Check::Staleness(earlier) if earlier.window != window => {
                Some(earlier.window.during.end)
            }
            _ => None,
        });
        ends.max().unwrap_or(0)
    });
    Ok(Check::Staleness(StalenessCheck { expect_stale, since, window, traffic, clocks }))
}

/// Asks until the members agree, or the time is up. Later writes are left out of it.
pub async fn replicas(play: &Play, target: &str, within: Duration) -> Result<Check> {
    let mut owed = owed_writes(play).await;
    owed.retain(|(traffic, _)| traffic.target == target);
    let deadline = Instant::now() + within;
    let ask = async {
        let mut telling = None;
        loop {
            let check = Check::Replicas { seen: evidence(holdings(play, target, &owed).await)? };
            match play.stage.run.recorder.read(|record| judge::check(record, &check)).verdict {
                Verdict::Pass => return Ok(check),
                Verdict::Fail => telling = Some(check.clone()),
                Verdict::Inconclusive => {}
            }
            if Instant::now() >= deadline {
                return Ok(telling.unwrap_or(check));
            }
            sleep(Duration::from_secs(2)).await;
        }
    };
    progress::during(&format!("asking each member of \"{target}\""), ask).await
}

async fn holdings(play: &Play, target: &str, owed: &[(Traffic, u64)]) -> Result<Vec<Holding>> {
    let access = play.clients.access(target).await?;
    // A primary does not know of a standby that is not connected. One under a fault is a member too.
    let (members, nobody) = (play.stage.members(), Lost::new());
    let standbys = match access.target.can(Ability::Standbys) {
        true => members.describe(play.agent()?, access.clone(), &nobody).await?.standbys(),
        false => None,
    };
    let mut copies: Copies = play.agent()?.call(&Request::Replicas { access }).await?;
    let expected = standbys.map_or(0, |seen| seen.members.len()).max(copies.len());
    copies.resize(expected, ("a standby".into(), Err("it is not connected".into())));
    let pods = members.neighbours(target).await?;
    let holding = |(name, copy): (String, Result<BTreeMap<_, _>, String>)| {
        let read_back = |(traffic, writes): &(Traffic, u64)| {
            let found =
                copy.as_ref().map(|copy| copy.get(&traffic.id).cloned().unwrap_or_default());
            let found = found.map_err(String::clone);
            ReadBack { traffic: traffic.id, writes: *writes, found, missing: None }
        };
        let member = find(&pods, &name, Some(&name)).map_or(name.clone(), full_name);
        Holding { member, read_backs: owed.iter().map(read_back).collect() }
    };
    Ok(copies.into_iter().map(holding).collect())
}
