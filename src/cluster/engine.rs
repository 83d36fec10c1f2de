//! The container engine whose containers are kind's nodes.

use anyhow::{Result, bail};

use super::host::Program;

/// Docker or Podman.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
}

impl Engine {
    /// The engine that `KIND_EXPERIMENTAL_PROVIDER` names, or else the first that responds.
    pub async fn find() -> Result<Self> {
        let chosen = std::env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or_default();
        let mut complaints = String::new();
        for engine in [Self::Docker, Self::Podman] {
            if chosen.is_empty() || chosen == engine.name() {
                match engine.program().args(["ps", "--quiet"]).run().await {
                    Ok(_) if chosen.is_empty() && engine.is_podman().await => {
                        return Ok(Self::Podman);
                    }
                    Ok(_) => return Ok(engine),
                    Err(error) => complaints += &format!("\n{}: {error}", engine.name()),
                }
            }
        }
        bail!(
            "kind needs a container engine, and none answers; install and start Docker \
             (https://docs.docker.com/engine/install/) or Podman (https://podman.io/docs/installation)\
             {complaints}"
        )
    }

    /// The package `podman-docker` installs Podman as `docker`, and kind drives the two differently.
    async fn is_podman(self) -> bool {
        self.program().arg("--version").run().await.is_ok_and(|said| said.starts_with("podman"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub fn program(self) -> Program {
        Program::new(self.name())
    }

    /// Runs a shell script on a node. The arguments reach it as `$1`… and are never parsed.
    pub async fn script(self, node: &str, script: &str, args: &[&str]) -> Result<String> {
        let exec = self.program().args(["exec", node, "sh", "-euc", script, "sh"]);
        Ok(exec.args(args).run().await?)
    }

    /// One field of a container or an image, by a Go template.
    pub async fn inspect(self, name: &str, template: &str) -> Result<String> {
        Ok(self.program().args(["inspect", "--format", template, name]).run().await?)
    }

    /// The cores and the bytes of memory that containers can have, which may be a virtual machine's.
    pub async fn capacity(self) -> Option<(u64, u64)> {
        let template = match self {
            Self::Docker => "{{.NCPU}} {{.MemTotal}}",
            Self::Podman => "{{.Host.CPUs}} {{.Host.MemTotal}}",
        };
        let said = self.program().args(["info", "--format", template]).run().await.ok()?;
        let (cores, bytes) = said.split_once(' ')?;
        cores.parse().ok().zip(bytes.parse().ok())
    }

    /// A container's state, such as `running`, `paused` or `exited`.
    pub async fn state(self, container: &str) -> Result<String> {
        self.inspect(container, "{{.State.Status}}").await
    }
}
