//! The config's `healthy` commands, which check what readiness probes do not.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::error::{BadInput, describe};
use crate::cluster::host::progress;
use crate::cluster::{Cluster, Observation, Timeout, secrets};

const PAUSE: Duration = Duration::from_secs(1);
/// A command that started during an outage may still hang after it. So a command is retried after this
/// timeout, which doubles each time in case the command is only slow.
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs the `healthy` commands until all succeed in one round. After `limit` it ends the one that
/// is running, and fails with a [`Timeout`].
pub async fn until_healthy(cluster: &Cluster, limit: Duration) -> Result<()> {
    if cluster.spec.healthy.is_empty() {
        return Ok(());
    }
    let (what, deadline) = ("the stack to be healthy", Instant::now() + limit);
    let (mut running, mut failure, mut patience) = ("", None, PATIENCE);
    let rounds = async {
        'round: loop {
            for name in &cluster.spec.healthy {
                running = name;
                match timeout(patience, run(cluster, name)).await {
                    Ok(ran) => match ran? {
                        Ok(()) => {
                            failure.take_if(|(failed, _)| *failed == name);
                            continue;
                        }
                        Err(why) => failure = Some((name, why)),
                    },
                    Err(_) => patience *= 2,
                }
                sleep(PAUSE).await;
                continue 'round;
            }
            return Ok(());
        }
    };
    if let Ok(ended) =
        progress::during(&format!("waiting for {what}"), timeout_at(deadline, rounds)).await
    {
        return ended;
    }
    // Report the last finished failure: it says more than an attempt that the deadline cut short.
    let lacking = match failure {
        Some((name, why)) => {
            // Redact before truncating, or part of a secret could remain.
            let why = secrets::redact(cluster, &why).await;
            format!("the command \"{name}\" {}", String::from_iter(why.chars().take(250)))
        }
        None => format!("the command \"{running}\" did not end"),
    };
    Err(Timeout { what: what.into(), limit, lacking }.into())
}

/// Runs one command once. If it fails, this tells how, with its last line.
async fn run(cluster: &Cluster, name: &str) -> Result<Observation> {
    let ran = cluster.backend.run(cluster.command(name)?).await;
    // The error of a program that cannot be started quotes its arguments.
    let ran = match ran {
        Ok(ran) => ran,
        Err(error) => {
            let why = secrets::redact(cluster, &describe(&error.into())).await;
            return Err(BadInput(format!("the `healthy` command \"{name}\": {why}")).into());
        }
    };
    if ran.status.success() {
        return Ok(Ok(()));
    }
    let said = [ran.stdout, ran.stderr].join(&b'\n');
    let said = String::from_utf8_lossy(&said);
    let line = said.trim().lines().last().map(|line| format!(": {line}")).unwrap_or_default();
    Ok(Err(format!("failed ({}){line}", ran.status)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::fake;
    use crate::cluster::spec::Spec;

    /// Waits for two commands, `first` and this script as `quorum`, in a folder of their own.
    async fn wait(script: &str, seconds: u64) -> (Result<()>, tempfile::TempDir) {
        let dir = tempfile::tempdir().unwrap();
        let command = |(name, script): (&str, &str)| {
            (name.into(), ["sh", "-c", script].map(String::from).into())
        };
        let commands = [("first", "echo >>rounds"), ("quorum", script)].map(command).into();
        let spec = Spec {
            commands,
            healthy: vec!["first".into(), "quorum".into()],
            dir: dir.path().into(),
            ..Spec::default()
        };
        let cluster = fake::serve(spec, |_| {
            (
                200,
                json!({"metadata": {}, "items": [{"metadata": {}, "data": {"k": "aHVudGVyMg=="}}]}),
            )
        });
        (until_healthy(&cluster, Duration::from_secs(seconds)).await, dir)
    }

    #[tokio::test]
    async fn all_commands_are_run_again_until_they_succeed_together() {
        let (result, dir) = wait("test -e once || { touch once; false; }", 60).await;
        result.unwrap();
        assert_eq!(std::fs::read_to_string(dir.path().join("rounds")).unwrap(), "\n\n");
    }

    #[tokio::test]
    async fn a_command_that_keeps_failing_is_named_with_its_last_line_and_no_secret() {
        let error = wait("echo a; echo 2 of 3 know hunter2; exit 7", 3).await.0.unwrap_err();
        assert_eq!(
            error.downcast::<Timeout>().unwrap().to_string(),
            "waited 3s for the stack to be healthy: the command \"quorum\" failed (exit status: 7): \
             2 of 3 know [secret]"
        );
    }

    #[tokio::test]
    async fn a_command_that_hangs_does_not_outlast_the_limit() {
        let started = Instant::now();
        let timeout = wait("exec sleep 600", 3).await.0.unwrap_err().downcast::<Timeout>().unwrap();
        assert_eq!(timeout.lacking, "the command \"quorum\" did not end");
        assert!(started.elapsed() < Duration::from_secs(20));
    }
}
