//! One of the config's commands as a check.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Checker, Parsed};
use crate::cluster::error::{BadInput, describe};
use crate::cluster::host::{clock, output, progress};
use crate::cluster::secrets;
use crate::model::checks::{Check, CommandEnd, CommandRun};
use crate::plan::sentences::{Args, Nature, Requirement, Sentence, Step, Topic};
use crate::run::play::Play;
use crate::run::written;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#"the command "{command}" succeeds [within {duration}]"#,
        example: r#"the command "repair" succeeds within 2m"#,
        meaning: "Its exit code is 0. With `within`, it is run again until then, and ended when the time is up.",
        build: |a| command(a, true),
    },
    Sentence {
        pattern: r#"the command "{command}" fails"#,
        example: r#"the command "repair" fails"#,
        meaning: "Its exit code is not 0.",
        build: |a| command(a, false),
    },
];

/// How long a command may take if its sentence does not say.
const LONGEST: Duration = Duration::from_secs(600);

const PAUSE: Duration = Duration::from_secs(1);

fn command(args: &Args, expect_success: bool) -> Parsed<Step> {
    let within = args.optional("duration")?.map(|_| args.duration()).transpose()?;
    Command { name: args.text("command")?, expect_success, within }.step()
}

#[derive(Debug)]
pub struct Command {
    pub name: String,
    pub expect_success: bool,
    /// If set, the command is retried until it succeeds or this time is up.
    pub within: Option<Duration>,
}

#[async_trait(?Send)]
impl Checker for Command {
    fn nature(&self) -> Nature {
        Nature {
            topic: Topic::Cluster,
            needs: vec![Requirement::Command(self.name.clone())],
            window: None,
            expects_harm: false,
        }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        play.disturbances.rolled_out().await?;
        let writes = written::save(play).await?;
        let (Self { name, expect_success, within }, cluster) = (self, play.harness.cluster());
        let limit = within.unwrap_or(LONGEST);
        let deadline = Instant::now() + limit;
        // If the deadline interrupts a retry, keep the previous attempt's result, which says more.
        let (mut end, mut said) = (CommandEnd::TimedOut(clock::millis(limit)), String::new());
        let attempts = async {
            loop {
                let ran = cluster
                    .backend
                    .run(cluster.command(name)?.env("ZONEFALL_WRITES", &writes))
                    .await
                    .map_err(|error| BadInput(describe(&error.into())))?;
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

        let said = secrets::redact(cluster, &said).await;
        let last_line = said.trim().lines().last().unwrap_or_default().chars().take(200).collect();
        let checked = |output| {
            vec![Check::Command {
                expect_success: *expect_success,
                ran: CommandRun { end, last_line, output },
            }]
        };
        if said.is_empty() {
            return Ok(checked(None));
        }
        let (out, folder) = (&play.harness.run.out, play.evidence_folder());
        let file = format!("{folder}/step-{}.txt", index + 1);
        std::fs::create_dir_all(out.join(folder))?;
        output::write(&out.join(&file), said)?;
        Ok(checked(Some(file)))
    }
}
