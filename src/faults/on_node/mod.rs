//! What zonefall's own program does on a node, where a shell cannot.

#[cfg(target_os = "linux")]
mod cgroup;
#[cfg(target_os = "linux")]
mod containers;
#[cfg(target_os = "linux")]
mod cpu;
#[cfg(target_os = "linux")]
mod delay;
#[cfg(target_os = "linux")]
mod dial;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod guard;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod write_back;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Files at the top of a node's disk.
pub const SYNCED: &str = ".zonefall-synced";
pub const UNSYNCED: &str = ".zonefall-unsynced";
pub const FILLER: &str = ".zonefall-filler";

/// A task to run on a node. No job takes a path, because the disks' locations are fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Holds each packet of a netfilter queue for this long, until it is ended.
    Delay {
        queue: u16,
        delay: Duration,
    },
    /// Runs all dials at once, and returns the [`Answers`] of each.
    Dial(Vec<Dial>),
    /// Writes this text to [`SYNCED`] on each disk, and syncs it.
    Canary(String),
    /// Takes the node's links down, writes this text to [`UNSYNCED`], and shuts the disks down.
    CutPower(String),
    /// Takes all space that is free or comes free, until it is ended.
    Fill,
    Stall,
    /// Writes old data to the disks as an ordinary kernel does, until it is ended.
    WriteBack,
    /// Lets a few writes a second through to the claims' disk, until it is ended.
    SlowDisk,
    /// Returns the [`CpuUse`] of each container of these pods.
    MeasureCpu(Vec<String>),
    /// Holds these containers and their successors to their quotas, until it is ended.
    Throttle(Vec<Quota>),
    /// Fails unless the kernel holds each of these containers to its quota.
    ProveQuotas(Vec<Quota>),
    /// Has the kernel kill these pods' containers for want of memory.
    ExhaustMemory(Vec<String>),
    RestoreLimits(Vec<String>),
    /// Takes the free memory of a node of this many bytes, until it is ended.
    Press(u64),
    /// Holds all pods together to this many thousandths of a core, and frees the agents of the node's size.
    KeepSize(Option<u64>),
}

/// A container's CPU, in thousandths of a core.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CpuUse {
    pub pod: String,
    pub container: String,
    pub used: f64,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub pod: String,
    pub container: String,
    pub millicores: u64,
}

/// TCP handshakes from an address of the node or of one of its pods.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Dial {
    pub from: IpAddr,
    pub to: SocketAddr,
    pub is_service: bool,
    /// It is a DNS query over UDP instead.
    #[serde(default)]
    pub is_lookup: bool,
    pub count: u16,
    /// The timeout of each handshake.
    pub patience: Duration,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Answers {
    /// Zero if the source pod is gone.
    pub sent: u16,
    /// A reset is an answer too, unless it comes through a Service.
    pub answered: u16,
    pub accepted: u16,
    pub fastest: Duration,
    pub slowest: Duration,
}

/// Chroots into the node's file system, from a container that shares the node's PID namespace.
pub fn enter() -> Result<()> {
    std::os::unix::fs::chroot("/proc/1/root")?;
    Ok(std::env::set_current_dir("/")?)
}

impl Job {
    /// Blocks until it is done, and returns its answer.
    #[cfg(target_os = "linux")]
    pub fn perform(self) -> Result<String> {
        use crate::cluster::disk::{BOTH, CLAIMS};
        let on_disk = || guard::Disk::open(CLAIMS);
        let on_both = || BOTH.into_iter().map(guard::Disk::open).collect::<Result<Vec<_>>>();
        match self {
            Self::Dial(dials) => return Ok(serde_json::to_string(&dial::all(dials)?)?),
            Self::Delay { queue, delay } => delay::hold(queue, delay),
            Self::Canary(text) => {
                on_both()?.iter().try_for_each(|one| disk::sync_canary(one, &text))
            }
            Self::CutPower(text) => disk::cut_power(&on_both()?, &text),
            Self::Fill => disk::fill(&on_disk()?),
            Self::Stall => disk::stall(&on_disk()?),
            Self::WriteBack => write_back::serve(&BOTH),
            Self::SlowDisk => disk::slow(&on_disk()?),
            Self::MeasureCpu(pods) => return Ok(serde_json::to_string(&cpu::measure(&pods)?)?),
            Self::Throttle(quotas) => cpu::throttle(&quotas),
            Self::ProveQuotas(quotas) => cpu::prove(&quotas),
            Self::ExhaustMemory(pods) => memory::exhaust(&pods),
            Self::RestoreLimits(pods) => memory::restore_limits(&pods),
            Self::Press(size) => memory::press(size),
            Self::KeepSize(millicores) => cpu::keep_size(millicores),
        }
        .map(|()| String::new())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn perform(self) -> Result<String> {
        anyhow::bail!("this runs on a node, and so on Linux")
    }
}
