//! The containers that run on a node, as containerd started them.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::cgroup::Cgroup;

const BUNDLES: &str = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";

pub struct Container {
    /// As `namespace/name`.
    pub pod: String,
    pub name: String,
    pub pid: u32,
    /// The limits that it was started with, in thousandths of a core and in bytes.
    pub cpu_limit: Option<u64>,
    pub memory_limit: Option<u64>,
}

impl Container {
    /// Leaves out the pods' sandboxes.
    pub fn all() -> Result<Vec<Self>> {
        Ok(std::fs::read_dir(BUNDLES)?
            .flatten()
            .filter_map(|bundle| Self::read(&bundle.path()))
            .collect())
    }

    pub fn of(pods: &[String]) -> Result<Vec<Self>> {
        Ok(Self::all()?.into_iter().filter(|one| pods.contains(&one.pod)).collect())
    }

    /// A container may start or end while its bundle is read.
    fn read(bundle: &Path) -> Option<Self> {
        let spec: Value =
            serde_json::from_slice(&std::fs::read(bundle.join("config.json")).ok()?).ok()?;
        let annotation = |key| spec["annotations"][format!("io.kubernetes.cri.{key}")].as_str();
        let limit = |resource: &str, key: &str| {
            spec["linux"]["resources"][resource][key].as_u64().filter(|value| *value > 0)
        };
        let container = Self {
            pod: format!("{}/{}", annotation("sandbox-namespace")?, annotation("sandbox-name")?),
            name: annotation("container-name")?.into(),
            pid: std::fs::read_to_string(bundle.join("init.pid")).ok()?.parse().ok()?,
            cpu_limit: limit("cpu", "quota")
                .zip(limit("cpu", "period"))
                .map(|(quota, period)| quota * 1000 / period),
            memory_limit: limit("memory", "limit"),
        };
        container.runs().then_some(container)
    }

    /// A process that has ended has no program, even before it is reaped.
    pub fn runs(&self) -> bool {
        std::fs::read_link(format!("/proc/{}/exe", self.pid)).is_ok()
    }

    pub fn cgroup(&self, controller: &str) -> Result<Cgroup> {
        Cgroup::of(self.pid, controller)
    }

    /// An error does not count if the container has ended meanwhile.
    pub fn unless_ended(&self, result: Result<()>) -> Result<()> {
        if self.runs() { result } else { Ok(()) }
    }
}

/// The control group of all the node's pods, once one of them runs.
pub fn all_pods(controller: &str) -> Result<Option<Cgroup>> {
    Ok(Container::all()?.iter().find_map(|one| one.cgroup(controller).ok()?.of_all_pods()))
}
