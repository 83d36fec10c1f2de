//! The control groups of a node's processes, in version 1 or 2.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

/// One control group, for one controller.
#[derive(Clone)]
pub struct Cgroup {
    folder: PathBuf,
    is_v1: bool,
}

/// The kernel's bounds on a CPU quota and its period, and Kubernetes' period, in microseconds.
const LEAST_QUOTA: u64 = 1000;
const LONGEST_PERIOD: u64 = 1_000_000;
const USUAL_PERIOD: u64 = 100_000;

impl Cgroup {
    pub fn of(pid: u32, controller: &str) -> Result<Self> {
        let memberships = std::fs::read_to_string(format!("/proc/{pid}/cgroup"))?;
        Self::among(&memberships, controller, "/sys/fs/cgroup".as_ref())
    }

    fn among(memberships: &str, controller: &str, root: &Path) -> Result<Self> {
        let path = |wanted: &str| {
            let mut lines =
                memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
            lines
                .find(|(names, _)| names.split(',').any(|name| name == wanted))
                .map(|(_, path)| path)
        };
        Ok(match path(controller) {
            Some(path) => Self { folder: root.join(controller).join(path), is_v1: true },
            None => Self {
                folder: root.join(path("").context("it is in no control group")?),
                is_v1: false,
            },
        })
    }

    /// The group above this one that holds all pods. Its name depends on the kubelet's cgroup driver.
    pub fn of_all_pods(&self) -> Option<Self> {
        let is_it = |folder: &&Path| {
            folder.file_stem().is_some_and(|name| name.as_encoded_bytes().ends_with(b"kubepods"))
        };
        Some(Self { folder: self.folder.ancestors().find(is_it)?.into(), ..*self })
    }

    pub fn child(&self, name: &str) -> Result<Self> {
        std::fs::create_dir_all(self.folder.join(name))?;
        Ok(Self { folder: self.folder.join(name), ..*self })
    }

    fn pick<T>(&self, v1: T, v2: T) -> T {
        if self.is_v1 { v1 } else { v2 }
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = self.folder.join(file);
        Ok(std::fs::read_to_string(&path)
            .with_context(|| format!("reading {}", path.display()))?
            .trim()
            .into())
    }

    fn write(&self, file: &str, value: impl ToString) -> Result<()> {
        let path = self.folder.join(file);
        std::fs::write(&path, value.to_string())
            .with_context(|| format!("writing {}", path.display()))
    }

    fn stat(&self, file: &str, key: &str) -> Result<u64> {
        let text = self.read(file)?;
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("{file} has no {key}"))?.parse()?)
    }

    pub fn admit(&self, pid: u32) -> Result<()> {
        self.write("cgroup.procs", pid)
    }

    pub fn processes(&self) -> Result<Vec<u32>> {
        Ok(self.read("cgroup.procs")?.lines().flat_map(str::parse).collect())
    }

    /// For the `cpuacct` controller.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(match self.is_v1 {
            true => Duration::from_nanos(self.read("cpuacct.usage")?.parse()?),
            false => Duration::from_micros(self.stat("cpu.stat", "usage_usec")?),
        })
    }

    /// In thousandths of a core.
    pub fn quota(&self) -> Result<Option<u64>> {
        let text = match self.is_v1 {
            true => {
                format!("{} {}", self.read("cpu.cfs_quota_us")?, self.read("cpu.cfs_period_us")?)
            }
            false => self.read("cpu.max")?,
        };
        let (quota, period) = text.split_once(' ').context("the quota has no period")?;
        Ok(quota
            .parse()
            .ok()
            .zip(period.parse().ok())
            .map(|(quota, period): (u64, u64)| quota * 1000 / period))
    }

    /// A small quota takes a longer period, since the kernel grants no less than a millisecond.
    pub fn set_quota(&self, millicores: Option<u64>) -> Result<()> {
        let period = millicores.map_or(0, |share| (LEAST_QUOTA * 1000).div_ceil(share.max(1)));
        let period = period.clamp(USUAL_PERIOD, LONGEST_PERIOD);
        let quota =
            millicores.map(|share| (share * period).div_ceil(1000).max(LEAST_QUOTA).to_string());
        if !self.is_v1 {
            return self
                .write("cpu.max", format!("{} {period}", quota.as_deref().unwrap_or("max")));
        }
        // The old quota in the new period could exceed the parent's, which version 1 refuses.
        self.write("cpu.cfs_quota_us", -1)?;
        self.write("cpu.cfs_period_us", period)?;
        self.write("cpu.cfs_quota_us", quota.as_deref().unwrap_or("-1"))
    }

    /// The periods in which it ran into its quota.
    pub fn times_throttled(&self) -> Result<u64> {
        self.stat("cpu.stat", "nr_throttled")
    }

    pub fn memory_used(&self) -> Result<u64> {
        Ok(self.read(self.pick("memory.usage_in_bytes", "memory.current"))?.parse()?)
    }

    /// The memory that the kubelet counts as taken.
    pub fn working_set(&self) -> Result<u64> {
        let idle = self.stat("memory.stat", self.pick("total_inactive_file", "inactive_file"))?;
        Ok(self.memory_used()?.saturating_sub(idle))
    }

    pub fn memory_limit(&self) -> Result<u64> {
        Ok(self.read(self.pick("memory.limit_in_bytes", "memory.max"))?.parse().unwrap_or(u64::MAX))
    }

    pub fn set_memory_limit(&self, bytes: Option<u64>) -> Result<()> {
        let value = bytes.map_or(self.pick("-1", "max").into(), |bytes| bytes.to_string());
        self.write(self.pick("memory.limit_in_bytes", "memory.max"), value)
    }

    /// Under version 2 the kubelet has done that, and only for its pods.
    pub fn forbid_swap(&self) -> Result<()> {
        let file = self.pick("memory.swappiness", "memory.swap.max");
        if self.folder.join(file).exists() { self.write(file, 0) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &str =
        "4:memory:/kubelet/kubepods/pod1/c\n1:cpu,cpuacct:/kubelet/kubepods/pod1/c\n0::/other\n";
    const V2: &str =
        "0::/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod1.slice/c.scope\n";

    #[test]
    fn all_pods_are_found_under_either_driver() {
        let found = |text| {
            Cgroup::among(text, "cpu", "/r".as_ref()).unwrap().of_all_pods().map(|one| one.folder)
        };
        assert_eq!(found(V1).unwrap(), Path::new("/r/cpu/kubelet/kubepods"));
        assert_eq!(found(V2).unwrap(), Path::new("/r/kubelet.slice/kubelet-kubepods.slice"));
        assert_eq!(found("0::/system.slice/containerd.service"), None);
    }

    #[test]
    fn a_quota_is_read_as_it_was_set_and_is_one_that_the_kernel_takes() {
        for memberships in [V1, V2] {
            let root = tempfile::tempdir().unwrap();
            let group = Cgroup::among(memberships, "cpu", root.path()).unwrap().child("").unwrap();
            for quota in [Some(1), Some(3), Some(7), Some(10), Some(2500), None] {
                group.set_quota(quota).unwrap();
                assert_eq!(group.quota().unwrap(), quota);
            }
            group.set_quota(Some(4)).unwrap();
            let text = group.read(group.pick("cpu.cfs_quota_us", "cpu.max")).unwrap();
            assert_eq!(text, group.pick("1000", "1000 250000"));
        }
    }
}
