//! Other programs, run with no shell. A failure prints so that it can be pasted and run again.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Instant;

use tempfile::TempPath;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::secret;
use crate::model::text::{command_line, count, tool_line, without_logins};

/// How many of a failed program's last lines are shown.
const TAIL: usize = 20;

/// The programs whose arguments we write, so that we know where in them a secret can be.
const TOOLS: [&str; 6] = ["docker", "helm", "helmfile", "kind", "kubectl", "podman"];

pub struct Program {
    command: Command,
    input: Vec<u8>,
    /// Temporary files, deleted after the program has run.
    files: Vec<TempPath>,
}

/// Why a program gave no output.
#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("`{program}` is not installed, or not on PATH{}", where_to_get(.program))]
    Missing { program: String },
    #[error("could not run `{command}`")]
    Io { command: String, source: io::Error },
    #[error("a command failed ({status})\n  command: {command}\n   output: {}", shown(.said))]
    Failed { command: String, status: ExitStatus, said: String },
}

impl ProgramError {
    /// How it ended, without its arguments or its output.
    pub fn end(&self) -> String {
        match self {
            Self::Missing { .. } => "not installed".into(),
            Self::Io { source, .. } => source.kind().to_string(),
            Self::Failed { status, .. } => status.to_string(),
        }
    }
}

/// Redacts a program's output, which may quote the values that the program was given.
fn shown(said: &str) -> String {
    without_logins(&secret::clear(said)).replace('\n', "\n           ")
}

fn where_to_get(program: &str) -> &'static str {
    match program {
        "kind" => "; get it from https://kind.sigs.k8s.io/docs/user/quick-start/#installation",
        "helm" => "; get it from https://helm.sh/docs/intro/install/",
        "kubectl" => "; get it from https://kubernetes.io/docs/tasks/tools/",
        "helmfile" => "; get it from https://github.com/helmfile/helmfile/releases",
        _ => "",
    }
}

impl Program {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        // A separate process group keeps Ctrl-C at the terminal from interrupting a heal.
        command.process_group(0).kill_on_drop(true).stdin(Stdio::piped());
        Self { command, input: Vec::new(), files: Vec::new() }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it in a folder, as the config's commands are. Their arguments may hold anything, even
    /// where the program is one of our tools, so the log leaves them out.
    pub fn dir(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    /// Sets stdin, which other users of the machine cannot see.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Streams stdin from a file, for input that is too large for memory.
    pub(crate) fn reading(mut self, file: std::fs::File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Keeps temporary files that the arguments name until the program has run.
    pub fn keeping(mut self, files: Vec<TempPath>) -> Self {
        self.files.extend(files);
        self
    }

    /// Runs it to its end, and returns its stdout without the last line break.
    pub async fn run(self) -> Result<String, ProgramError> {
        Self::stdout(self.to_string(), self.finish().await?)
    }

    /// The stdout of a command that has succeeded.
    pub fn stdout(command: String, output: Output) -> Result<String, ProgramError> {
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim_end().into());
        }
        let said = if output.stderr.is_empty() { output.stdout } else { output.stderr };
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<_> = said.trim().lines().collect();
        let said = lines[lines.len().saturating_sub(TAIL)..].join("\n");
        Err(ProgramError::Failed { command, status: output.status, said })
    }

    /// Runs it to its end, whatever its exit code.
    pub async fn finish(self) -> Result<Output, ProgramError> {
        let (logged, started) = (self.for_log(), Instant::now());
        tracing::debug!("running {logged}");
        let result = self.output().await;
        let end = result.as_ref().map_or_else(ProgramError::end, |output| match output.status {
            status if status.success() => "ok".into(),
            status => status.to_string(),
        });
        tracing::info!("ran {logged} ({end}, {:.1?})", started.elapsed());
        result
    }

    /// Whether we wrote its arguments, and so know where in them a secret can be.
    fn is_tool(&self) -> bool {
        let command = self.command.as_std();
        command.get_current_dir().is_none()
            && TOOLS.iter().any(|tool| command.get_program() == *tool)
    }

    fn for_log(&self) -> String {
        if self.is_tool() {
            return self.to_string();
        }
        let command = self.command.as_std();
        let program = command_line([command.get_program().to_string_lossy().into_owned()]);
        format!("{program} with {}", count(command.get_args().len(), "argument"))
    }

    async fn output(mut self) -> Result<Output, ProgramError> {
        let command = self.to_string();
        let piped = self.command.stdout(Stdio::piped());
        let mut child = piped.stderr(Stdio::piped()).spawn().map_err(|source| {
            if source.kind() == ErrorKind::NotFound {
                let program = self.command.as_std().get_program().to_string_lossy().into();
                ProgramError::Missing { program }
            } else {
                ProgramError::Io { command: command.clone(), source }
            }
        })?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program that exits without reading stdin reports its own error.
                let _ = stdin.write_all(&self.input).await;
            }
        };
        tokio::join!(feed, child.wait_with_output())
            .1
            .map_err(|source| ProgramError::Io { command, source })
    }
}

impl std::fmt::Display for Program {
    /// The command line. A Helm value may be a password, so only its key is shown.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let command = self.command.as_std();
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words = words.map(|word| word.to_string_lossy().into_owned());
        f.write_str(&if self.is_tool() { tool_line(words) } else { command_line(words) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_shows_the_command_and_its_own_words() {
        let error = Program::new("sh").args(["-c", "cat >&2; exit 3"]).input("no luck").run().await;
        assert_eq!(
            error.unwrap_err().to_string(),
            "a command failed (exit status: 3)\n  command: sh -c 'cat >&2; exit 3'\n   output: no luck"
        );
    }

    #[test]
    fn the_log_has_no_helm_value_and_no_login() {
        let helm = Program::new("helm").args([
            "--repo=https://me:hunter2@charts.example/x",
            "--set=db.dsn=hunter2",
            r#"--set-json=db={"a":"hunter2"}"#,
            "--set",
            "pin=hunter2",
            "--sync-args=--set-json=a=[1] --set-json=b=[hunter2]",
            "--timeout=5s",
        ]);
        assert_eq!(
            helm.for_log(),
            "helm '--repo=https://…@charts.example/x' '--set=db.dsn=…' '--set-json=db=…' \
             --set 'pin=…' '--sync-args=--set-json=…' '--timeout=5s'"
        );
    }

    #[tokio::test]
    async fn the_log_has_no_argument_input_or_output_of_a_command() {
        let kubectl = Program::new("kubectl").args(["--token", "hunter2"]).dir("/".as_ref());
        assert_eq!(kubectl.for_log(), "kubectl with 2 arguments");
        let sh = Program::new("sh").args(["-c", "cat; echo hunter2 >&2; exit 3"]);
        let log =
            crate::cluster::host::log::captured(sh.env("A", "hunter2").input("hunter2").run())
                .await;
        assert!(log.contains("ran sh with 2 arguments (exit status: 3, "), "{log}");
        assert!(!log.contains("hunter2"), "{log}");
    }
}
