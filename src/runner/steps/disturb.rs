//! The fault and heal steps.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{logins, stores};
use crate::cluster::full_name;
use crate::configuration::Values;
use crate::deploy::helm::Mode;
use crate::error::{BadInput, listing};
use crate::faults::guards::Situation;
use crate::faults::victims::{Candidates, Victims};
use crate::faults::{Landing, Reaction, recovery};
use crate::history::{Action, Event, Moment};
use crate::host::{clock, progress};
use crate::runner::changes::not_deployed;
use crate::runner::disturbances::Injected;
use crate::runner::ending::blame_the_stack;
use crate::runner::play::Play;
use crate::runner::preflight;
use crate::sentences::{Claim, Disturbance, Pick, Step, Subject, Victim};

/// Does the fault or heal that is step `index`.
pub async fn disturb(play: &mut Play, disturbance: Disturbance, index: usize) -> Result<()> {
    if play.windows.is_undisturbed() {
        play.record_placement(Moment::Before).await;
    }
    let has_victims = play.disturbances.faults.iter().any(|done| done.victim.is_some());
    if !has_victims && matches!(disturbance, Disturbance::Fault { .. } | Disturbance::Restart(_)) {
        logins::try_all(play, index).await?;
    }
    if !matches!(disturbance, Disturbance::Heal(_) | Disturbance::HealEverything) {
        play.clients.take_baseline(&play.damage()).await?;
    }
    match disturbance {
        Disturbance::Fault { victim, action } => fault(play, victim, action, index).await,
        Disturbance::Heal(victim) => {
            let names = healed_by(play, &victim).await?;
            heal(play, names).await
        }
        Disturbance::HealEverything => heal(play, play.changes.victims_of(|_| true)).await,
        Disturbance::Restart(subject) => restart(play, &subject).await,
        Disturbance::Upgrade(values) => upgrade(play, &values).await,
        Disturbance::Command(name) => command(play, &name).await,
    }
}

/// For a member of a store, it also says what that member did.
async fn choose(play: &mut Play, victim: &Victim) -> Result<(Victims, Option<String>)> {
    let (pods, role) = match &victim.pick {
        Pick::Member { target, role } => {
            play.ensure_agents().await?;
            let (pods, role) = stores::holders(play, target, role).await?;
            (pods, Some(role))
        }
        _ => (preflight::pods_for(play.stage.cluster(), play.stage.config(), victim).await?, None),
    };
    let hit = play.disturbances.faults.iter().flat_map(|done| done.fault.nodes.clone()).collect();
    let (nodes, lost) = (play.stage.cluster().nodes().await?, play.changes.lost());
    let candidates = Candidates {
        nodes: &nodes,
        pods: &pods,
        this: play.script.this.as_deref(),
        hit: &hit,
        lost: &lost,
    };
    Ok((candidates.choose(victim, &mut play.script.rng)?, role))
}

async fn fault(play: &mut Play, victim: Victim, action: Action, index: usize) -> Result<()> {
    let (victims, role) = choose(play, &victim).await?;
    let agents: Vec<_> = play
        .clients
        .fleet
        .iter()
        .flat_map(|fleet| &fleet.agents)
        .map(|agent| agent.node.clone())
        .collect();
    let situation = Situation {
        nodes: &play.stage.cluster().nodes().await?,
        agents: &agents,
        faulted: &play.changes.victims_of(|_| true),
        lost: &play.changes.lost(),
        max_zones: play
            .stage
            .cluster()
            .kind
            .is_none()
            .then_some(play.stage.config().guards.max_zones),
    };
    situation.allows(&victims, action)?;
    let pods = victims.pods.iter().map(full_name).collect();
    let id = begin_fault(play, action, victims.label.clone(), victims.nodes.clone(), pods);
    play.disturbances.faults[id].victim = Some(victim);
    let mut landing = play.changes.injector().inject(id, &victims, action).await?;
    if let (Ok(seen), Some(role)) = (&mut landing.seen, role) {
        *seen += &format!("; it hit {role}");
    }
    if !landing.refusals.is_empty() && !drain_is_checked(&play.script.plan.steps[index + 1..]) {
        landing.seen = landing.seen.and_then(|seen| {
            Err(format!("{seen}; if that is the point, say `the drain is refused`"))
        });
    }
    play.disturbances.landed(id, landing)
}

fn begin_fault(
    play: &mut Play,
    action: Action,
    victim: String,
    nodes: Vec<String>,
    pods: Vec<String>,
) -> usize {
    let Injected { fault, at, .. } = play.disturbances.begin(action, victim, nodes, pods);
    if let Some(fleet) = play.clients.fleet.as_ref().filter(|_| action.is_outage()) {
        fleet.note_inside(&fault.nodes);
    }
    play.windows.disturbed(*at);
    fault.id
}

/// The same words mean the same victim: the leader that was killed, not the new one.
async fn healed_by(play: &mut Play, victim: &Victim) -> Result<BTreeSet<String>> {
    let faulted = play.changes.victims_of(|_| true);
    let earlier =
        play.disturbances.faults.iter().rev().find(|done| done.victim.as_ref() == Some(victim));
    if let Some(done) = earlier {
        return Ok(done.names().cloned().collect());
    }
    let (victims, _) = choose(play, victim).await?;
    if !victims.names().iter().any(|name| faulted.contains(name)) {
        bail!(BadInput(format!(
            "{} is under no fault; these are: {}",
            victims.label,
            listing(faulted)
        )));
    }
    Ok(victims.names().into_iter().collect())
}

async fn heal(play: &mut Play, names: BTreeSet<String>) -> Result<()> {
    play.changes.expect_faults_to_hold().await?;
    play.record_placement(Moment::During).await;
    let mut faults = Vec::new();
    for done in play
        .disturbances
        .faults
        .iter_mut()
        .filter(|done| done.names().any(|name| names.contains(name)))
    {
        done.reaction.shutdown().await;
        faults.push(done.fault.id);
    }
    let at = play.stage.record(Event::HealStarted { faults: faults.clone() });
    play.windows.disturbed(at);
    recovery::heal(
        &play.stage.site.cluster,
        play.stage.config(),
        &mut play.changes.journal,
        |victim| names.contains(victim),
    )
    .await?;
    // If it fails here, waiting again when the scenario ends would only double the wait.
    play.disturbances.unsettled = false;
    let whole = stores::until_stores_are_whole(play).await;
    blame_the_stack(play, whole).await?;
    play.disturbances.unsettled = !play.changes.victims_of(|_| true).is_empty();
    play.disturbances.reacted_at = Some(play.stage.record(Event::Healed { faults }));
    Ok(())
}

async fn restart(play: &mut Play, subject: &Subject) -> Result<()> {
    let controllers = play.stage.cluster().group(play.stage.config(), subject).await?.controllers;
    let id = begin_fault(play, Action::Restart, format!("\"{subject}\""), Vec::new(), Vec::new());
    play.changes.injector().restart(&controllers).await?;
    let rolling = play.stage.cluster().group(play.stage.config(), subject).await?.controllers;
    let names: Vec<_> =
        rolling.iter().filter(|c| c.unfinished.is_some()).map(|c| &c.name).collect();
    let seen = if names.is_empty() {
        Err("no pod is being replaced".into())
    } else {
        Ok(format!("{} is rolling", listing(names)))
    };
    play.disturbances.landed(id, Landing::new(seen, Reaction::Rollout))
}

async fn upgrade(play: &mut Play, values: &Values) -> Result<()> {
    play.changes.guard_releases().await?;
    let before = rendered(play).await?;
    let id = begin_fault(play, Action::Upgrade, "the stack".into(), Vec::new(), Vec::new());
    play.stage.stack().deploy(values, Mode::Apply).await.map_err(not_deployed)?;
    let changed = rendered(play).await? != before;
    play.disturbances.landed(
        id,
        Landing::new(
            if changed { Ok("deployed".into()) } else { Err("the upgrade changed nothing".into()) },
            Reaction::Rollout,
        ),
    )
}

/// All that an upgrade can change: the releases' objects, and whatever workloads there are.
async fn rendered(play: &Play) -> Result<String> {
    let controllers = play.stage.cluster().controllers().await?;
    let mut text = serde_json::to_string(
        &controllers.iter().map(|c| (&c.template, c.desired)).collect::<Vec<_>>(),
    )?;
    for release in play.stage.stack().every_release().await? {
        if release.latest().await?.is_some() {
            text += &release.manifest().await?;
        }
    }
    Ok(text)
}

async fn command(play: &mut Play, name: &str) -> Result<()> {
    let config = Arc::clone(&play.stage.run.config);
    let words = config.commands.get(name).and_then(|words| words.split_first());
    let (program, args) =
        words.ok_or_else(|| BadInput(format!("the config has no command `{name}`")))?;
    let id = begin_fault(play, Action::Command, format!("\"{name}\""), Vec::new(), Vec::new());
    let started = clock::now();
    let command = play.stage.cluster().program(program).args(args).dir(&config.dir);
    let seen = match progress::during(&format!("running \"{name}\""), command.run()).await {
        Ok(_) => Ok(format!("ran for {} s", (clock::now() - started) / 1000)),
        Err(error) => {
            Err(crate::agents::redactor(play.stage.cluster(), &config).await(&error.to_string()))
        }
    };
    play.disturbances.landed(id, Landing::new(seen, Reaction::Nothing))
}

/// Whether one of these steps says what became of the drain before them. Otherwise a drain that was
/// refused has tested nothing.
fn drain_is_checked(steps: &[Step]) -> bool {
    let is_drain = |step: &Step| {
        matches!(step, Step::Disturb(Disturbance::Fault { action: Action::Drain, .. }))
    };
    let mut own = steps.iter().take_while(|step| !is_drain(step));
    own.any(|step| matches!(step, Step::Check(Claim::Drain { .. })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_of_a_later_drain_does_not_answer_for_this_one() {
        let checked = |texts: &[&str]| {
            drain_is_checked(&Vec::from_iter(
                texts.iter().map(|text| crate::sentences::meaning(text).unwrap()),
            ))
        };
        assert!(checked(&[r#""api" never fails"#, "the drain is refused"]));
        assert!(!checked(&[r#""api" never fails"#]));
        assert!(!checked(&["a random node is drained", "the drain is refused"]));
    }
}
