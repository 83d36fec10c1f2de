//! What each step does to the parts of a [`Play`].

mod disturb;
mod fault;
pub mod heal;
mod hole;
mod logins;
mod set_up;

use anyhow::Result;

use super::checks;
use super::play::Play;
use crate::cluster::host::progress;
use crate::plan::sentences::Step;

pub async fn perform(play: &mut Play, index: usize) -> Result<()> {
    let step = play.script.plan.steps[index].clone();
    if !matches!(step, Step::Check(_)) {
        play.windows.end_row();
    }
    if !matches!(step, Step::SetUp(_)) {
        checks::start_monitors(play).await?;
    }
    match step {
        Step::SetUp(set_up) => set_up::set_up(play, set_up).await,
        Step::Traffic { target, work, writes, rate } => {
            let (access, damage) = (play.stores().await?.access(&target).await?, play.damage());
            play.clients
                .start(access, (&work, writes.as_ref(), rate), &mut play.changes.journal, &damage)
                .await?;
            play.windows.probed(&target);
            checks::look_while_calm(play).await?;
            Ok(())
        }
        Step::Disturb(disturbance) => disturb::disturb(play, disturbance, index).await,
        Step::Wait(duration) => {
            progress::during("letting time pass", tokio::time::sleep(duration)).await;
            play.disturbances.have_had_time();
            Ok(())
        }
        Step::Hole(_) => hole::nothing_happens(play).await,
        Step::Check(claim) => checks::run(play, &claim, index).await,
    }
}
