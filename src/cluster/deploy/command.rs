//! A command among the stack's layers.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::Stack;
use crate::cluster::error::describe;
use crate::cluster::host::progress;
use crate::cluster::secrets;

const LONGEST: Duration = Duration::from_secs(600);

pub async fn run(stack: Stack<'_>, words: &[String], limit: Option<Duration>) -> Result<()> {
    let (program, args) = words.split_first().context("a command in `stack` is empty")?;
    let (cluster, limit) = (stack.cluster, limit.unwrap_or(LONGEST));
    let command = cluster.program(program).args(args).dir(&stack.cluster.spec.dir);
    let ran = tokio::time::timeout(limit, command.run());
    let why = match progress::during(&format!("running `{program}`"), ran).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => secrets::redact(cluster, &describe(&error.into())).await,
        Err(_) => {
            format!("it took more than its `timeout` of {}", humantime::format_duration(limit))
        }
    };
    Err(anyhow!("running `{program}`, from the config's `stack`: {why}"))
}
