//! The steps that disturb: what comes before any of them, and those that have no victim.

use std::sync::Arc;

use anyhow::Result;

use super::{election, fault, heal, logins};
use crate::configuration::Values;
use crate::deploy::helm::Mode;
use crate::error::{BadInput, listing};
use crate::faults::{Landing, Reaction};
use crate::history::{Action, Fault, Moment};
use crate::host::{clock, progress};
use crate::runner::background;
use crate::runner::changes::not_deployed;
use crate::runner::play::Play;
use crate::sentences::{Disturbance, Subject};

/// Does the fault or heal that is step `index`.
pub async fn disturb(play: &mut Play, disturbance: Disturbance, index: usize) -> Result<()> {
    if play.windows.is_undisturbed() {
        play.record_placement(Moment::Before).await;
        background::before_the_fault(play).await;
        play.disturbances.was_ready = play.stage.cluster().unfinished().await?.is_empty();
    }
    let has_victims = play.disturbances.faults.iter().any(|done| done.victim.is_some());
    if !has_victims && matches!(disturbance, Disturbance::Fault { .. } | Disturbance::Restart(_)) {
        logins::try_all(play, index).await?;
    }
    if !disturbance.is_heal() {
        play.clients.take_baseline(&play.damage()).await?;
    }
    election::look_before_a_window(play).await?;
    match disturbance {
        Disturbance::Fault { victim, action, peer, dose } => {
            fault::inject(play, (victim, peer), action, dose).await
        }
        Disturbance::Heal(victim) => heal::victim(play, &victim).await,
        Disturbance::HealLink(ends) => heal::link(play, &ends).await,
        Disturbance::HealEverything => heal::everything(play).await,
        Disturbance::Restart(subject) => restart(play, &subject).await,
        Disturbance::Upgrade(values) => upgrade(play, &values).await,
        Disturbance::Command(name) => command(play, &name).await,
    }
}

/// Records that a disturbance with no victim begins, and returns its number.
fn begin(play: &mut Play, action: Action, victim: String) -> usize {
    let (id, (nodes, pods, peers)) = (play.disturbances.faults.len(), Default::default());
    let at = play.disturbances.begin(Fault { id, action, victim, nodes, pods, peers }).at;
    play.windows.disturbed(at);
    id
}

async fn restart(play: &mut Play, subject: &Subject) -> Result<()> {
    let controllers = play.stage.cluster().group(play.stage.config(), subject).await?.controllers;
    let id = begin(play, Action::Restart, format!("\"{subject}\""));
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
    let id = begin(play, Action::Upgrade, "the stack".into());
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
    let id = begin(play, Action::Command, format!("\"{name}\""));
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
