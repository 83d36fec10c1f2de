//! One of the config's commands as a check.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{BadInput, describe};
use crate::history::{CommandEnd, CommandRun};
use crate::host::{clock, progress};
use crate::runner::play::Play;
use crate::{agents, output};

/// How long a command may take if its sentence does not say.
const LONGEST: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_secs(1);

/// Runs it once or, `within` some time, until it succeeds. `index` is the step's.
pub async fn run(
    play: &Play,
    name: &str,
    within: Option<Duration>,
    index: usize,
) -> Result<CommandRun> {
    let (cluster, config) = (play.stage.cluster(), play.stage.config());
    let words = config.commands.get(name).and_then(|words| words.split_first());
    let (program, args) =
        words.ok_or_else(|| BadInput(format!("the config has no command `{name}`")))?;
    let limit = within.unwrap_or(LONGEST);
    let deadline = Instant::now() + limit;
    // A run that the deadline cuts short tells less than the one before it.
    let (mut end, mut said) = (CommandEnd::TimedOut(clock::millis(limit)), String::new());
    let attempts = async {
        loop {
            let command = cluster.program(program).args(args).dir(&config.dir);
            let ran = command.finish().await.map_err(|error| BadInput(describe(&error.into())))?;
            end = ran.status.code().map_or(CommandEnd::Signalled, CommandEnd::Exited);
            said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into();
            if within.is_none() || ran.status.success() {
                return anyhow::Ok(());
            }
            sleep(PAUSE).await;
        }
    };
    progress::during(&format!("running \"{name}\""), timeout_at(deadline, attempts))
        .await
        .unwrap_or(Ok(()))?;
    play.changes.expect_faults_to_hold().await?;

    let said = agents::redactor(cluster, config).await(&said);
    let last_line = said.trim().lines().last().unwrap_or_default().chars().take(200).collect();
    if said.is_empty() {
        return Ok(CommandRun { end, last_line, output: None });
    }
    let (out, folder) = (&play.stage.run.out, play.evidence_folder());
    let file = format!("{folder}/step-{}.txt", index + 1);
    std::fs::create_dir_all(out.join(folder))?;
    output::write(&out.join(&file), said)?;
    Ok(CommandRun { end, last_line, output: Some(file) })
}
