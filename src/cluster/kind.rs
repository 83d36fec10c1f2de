//! Creating kind clusters, and telling those that zonefall created from others.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};

use super::error::{BadInput, describe};
use super::host::{Program, ProgramError, fingerprint, progress};
use super::spec::Spec;
use super::{Engine, disk, inotify};

/// The note that marks a cluster as ours. It holds the fingerprint of its kind config.
const TOPOLOGY: &str = "topology";
/// The note that describes the workers' disks.
const DISK: &str = "disk";
/// The note that says why the workers did not get their disks.
const NO_DISK: &str = "no-disk";

const JOB: &str = "-job";

/// A kind cluster, which need not exist yet.
#[derive(Clone, Debug)]
pub struct KindCluster {
    pub name: String,
    pub engine: Engine,
}

impl KindCluster {
    /// Fails, and says what to install, if there is no engine.
    pub async fn named(name: &str) -> Result<Self> {
        Ok(Self { name: name.into(), engine: Engine::find().await? })
    }

    /// The name of a run's second cluster, or a later one.
    pub fn name_for_job(name: &str, job: usize) -> String {
        format!("{name}{JOB}{job}")
    }

    /// If it is such a cluster, the name of the run's first.
    fn is_a_job_of(&self) -> Option<&str> {
        let (first, job) = self.name.rsplit_once(JOB)?;
        job.parse::<usize>().is_ok().then_some(first)
    }

    /// The clusters that zonefall has made for further jobs beside this one.
    pub async fn jobs(&self) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for name in self.program().args(["get", "clusters"]).run().await?.lines() {
            let other = Self { name: name.into(), engine: self.engine };
            if other.is_a_job_of() == Some(&self.name) && other.has_its_network().await {
                all.push(other);
            }
        }
        Ok(all)
    }

    /// A job's cluster has a network of its own, or another's node could take the address of a killed one.
    fn network(&self) -> Option<String> {
        self.is_a_job_of().map(|_| format!("zonefall.{}", self.name))
    }

    /// The network comes before the nodes, so it marks even a half-created cluster as ours.
    async fn has_its_network(&self) -> bool {
        let Some(network) = self.network() else { return false };
        self.engine.program().args(["network", "inspect", &network]).run().await.is_ok()
    }

    /// Its kubeconfig is a file of its own, so that the user's is never written to.
    pub fn kubeconfig(&self) -> Result<PathBuf> {
        let path = kubeconfig_path(&self.name).context("there is no cache folder; set HOME")?;
        let dir = path.with_file_name("");
        std::fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
        Ok(path)
    }

    /// The kubeconfig of the cluster of ours that has this context, if there is one.
    pub(super) fn kubeconfig_of(context: &str) -> Option<PathBuf> {
        kubeconfig_path(context.strip_prefix("kind-")?).filter(|path| path.is_file())
    }

    pub fn context(&self) -> String {
        format!("kind-{}", self.name)
    }

    /// The container of its first control-plane node.
    pub fn control_plane(&self) -> String {
        format!("{}-control-plane", self.name)
    }

    fn program(&self) -> Program {
        Program::new("kind").env("KIND_EXPERIMENTAL_PROVIDER", self.engine.name())
    }

    fn kind(&self, command: [&str; 2]) -> Program {
        self.program().args(command).args(["--name", &self.name])
    }

    /// The names of its containers, running or not.
    pub(super) async fn containers(&self) -> Result<Vec<String>> {
        Ok(self.kind(["get", "nodes"]).run().await?.lines().map(String::from).collect())
    }

    /// The fingerprint of the config that it was made from, or `None` if it does not exist.
    /// A cluster of this name that somebody else made is an error.
    pub async fn existing(&self) -> Result<Option<String>> {
        if self.containers().await?.is_empty() {
            return Ok(None);
        }
        let foreign = BadInput(format!(
            "there is a kind cluster named `{0}` that zonefall did not create, or did not finish \
             creating; set `cluster.name` to another name, or run `kind delete cluster --name {0}`",
            self.name
        ));
        match self.note(TOPOLOGY).await? {
            None if self.has_its_network().await => Ok(Some(String::new())),
            topology => Ok(Some(topology.ok_or(foreign)?)),
        }
    }

    /// Whether it is running, and was made from this topology with the config's workers.
    pub async fn is_up(&self, topology: &Path, config: &Spec) -> Result<bool> {
        Ok(self.existing().await? == Some(identity(topology, config)?)
            && self.note(DISK).await? == config.disk.map(layout)
            && self.engine.state(&self.control_plane()).await? == "running")
    }

    /// Creates it, in place of one of ours that has the same name. Until it returns,
    /// nothing marks the cluster as ours.
    pub async fn create(&self, topology: &Path, config: &Spec) -> Result<()> {
        if self.existing().await?.is_some() {
            progress::say(&format!(
                "the cluster `{}` has another topology, other disks or other sizes, or is stopped",
                self.name
            ));
            self.delete().await?;
        }
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            for shortfall in inotify::shortfalls() {
                progress::say(&format!("warning: inotify's {shortfall}"));
            }
        });
        let shown = topology.file_name().unwrap_or_default().display();
        progress::say(&format!("creating the kind cluster `{}` from {shown}", self.name));
        let create = self.kind(["create", "cluster"]).arg("--config").arg(topology);
        let mut create = create.arg("--kubeconfig").arg(self.kubeconfig()?);
        if let Some(network) = self.network() {
            create = create
                .env("KIND_EXPERIMENTAL_DOCKER_NETWORK", &network)
                .env("KIND_EXPERIMENTAL_PODMAN_NETWORK", &network);
        }
        progress::during("kind is starting the nodes", create.run()).await?;
        if let Some(bytes) = config.disk {
            self.give_disks(bytes).await?;
        }
        self.set_note(TOPOLOGY, &identity(topology, config)?).await
    }

    /// Gives the workers their disks. If the engine cannot, this warns and records why.
    async fn give_disks(&self, bytes: u64) -> Result<()> {
        let mut workers = self.containers().await?;
        workers.retain(|node| node.starts_with(&format!("{}-worker", self.name)));
        let install = disk::install(self.engine, &workers, bytes);
        if let Err(error) = progress::during("giving the workers disks", install).await {
            // Show only a failed script's output: its command line is long and says less.
            let why = match error.downcast_ref() {
                Some(ProgramError::Failed { said, .. }) => said.clone(),
                _ => describe(&error),
            };
            progress::say(&format!(
                "warning: the workers get no disks, so the faults of a disk, and checks of \
                 durability after a node is killed, will be inconclusive: {why}"
            ));
            self.set_note(NO_DISK, &why).await?;
        }
        self.set_note(DISK, &layout(bytes)).await
    }

    /// Why the workers could not be given the disks that the config asks for.
    pub async fn lack_of_disks(&self) -> Result<Option<String>> {
        Ok(self.note(NO_DISK).await?.map(|why| format!("the workers have no disks: {why}")))
    }

    /// Deletes it, whoever made it.
    pub async fn delete(&self) -> Result<()> {
        progress::say(&format!("deleting the kind cluster `{}`", self.name));
        // Unpause nodes and thaw disks first, because a frozen process cannot be killed.
        for node in &self.containers().await? {
            let state = self.engine.state(node).await?;
            if state == "paused" {
                self.engine.program().args(["unpause", node]).run().await?;
            }
            if state == "running" {
                // Delete the node even if the exec fails.
                let _ = disk::thaw(self.engine, node).await;
            }
        }
        let kubeconfig = self.kubeconfig()?;
        let delete = self.kind(["delete", "cluster"]).arg("--kubeconfig").arg(&kubeconfig);
        progress::during("kind is deleting the nodes", delete.run()).await?;
        if let Some(network) = self.network() {
            // It is absent if the creation was interrupted at once.
            let _ = self.engine.program().args(["network", "rm", &network]).run().await;
        }
        // It is absent if the cluster was made under another home folder.
        let _ = std::fs::remove_file(kubeconfig);
        Ok(())
    }

    /// Writes its kubeconfig anew, readable by the user alone.
    pub async fn export_kubeconfig(&self) -> Result<PathBuf> {
        let text = self.kind(["get", "kubeconfig"]).run().await?;
        let path = self.kubeconfig()?;
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        writeln!(file, "{text}")?;
        file.persist(&path)?;
        Ok(path)
    }

    /// Notes are files in the control plane's container, so they go when the cluster goes, and can
    /// be read while it is stopped.
    pub(super) async fn note(&self, name: &str) -> Result<Option<String>> {
        let dir = tempfile::tempdir()?;
        let copy = dir.path().join(name);
        let source = format!("{}:/kind/zonefall-{name}", self.control_plane());
        match self.engine.program().args(["cp", &source]).arg(&copy).run().await {
            Ok(_) => Ok(Some(std::fs::read_to_string(copy)?)),
            Err(ProgramError::Failed { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn set_note(&self, name: &str, text: &str) -> Result<()> {
        let write = r#"printf %s "$2" >"/kind/zonefall-$1""#;
        self.engine.script(&self.control_plane(), write, &[name, text]).await.map(drop)
    }
}

fn kubeconfig_path(name: &str) -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join(format!("zonefall/{name}.kubeconfig")))
}

/// The text of the [`DISK`] note. An older zonefall wrote only a size, so its clusters get recreated.
fn layout(bytes: u64) -> String {
    format!("{bytes} for claims, and a disk for pods")
}

fn identity(topology: &Path, Spec { node, .. }: &Spec) -> Result<String> {
    let text =
        std::fs::read(topology).with_context(|| format!("reading {}", topology.display()))?;
    let size = node.is_given().then(|| format!("{:?} {:?}", node.cpu, node.memory).into_bytes());
    Ok(fingerprint([text].into_iter().chain(size)))
}
