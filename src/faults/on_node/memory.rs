//! Takes the memory of a container or of a node's pods. Both stay within a limit that the kernel enforces.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::containers::{Container, all_pods};
use crate::cluster::size::EVICTION_THRESHOLD;

/// The room that a container is left with, so that the kernel takes its new limit.
const SLACK: u64 = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(20);
/// Reads one endless line once it is told to, and can never map more than `$0` KiB.
const HOG: &str = r#"read -r _ && ulimit -v "$0" && exec tail /dev/zero"#;

pub fn exhaust(pods: &[String]) -> Result<()> {
    let result = Container::of(pods)?.iter().try_for_each(|one| one.unless_ended(kill(one)));
    result.and(restore_limits(pods))
}

/// Lowers the container's limit to what it uses, and asks for more until the kernel has killed it.
fn kill(one: &Container) -> Result<()> {
    let (group, deadline) = (one.cgroup("memory")?, Instant::now() + PATIENCE);
    let limit = group.memory_limit()?.min(group.memory_used()? + SLACK);
    group.forbid_swap()?;
    group.set_memory_limit(Some(limit))?;
    while one.runs() {
        ensure!(Instant::now() < deadline, "the kernel does not kill {}", one.pod);
        // The kernel must choose the container's own processes before the hog.
        for pid in group.processes()? {
            let _ = std::fs::write(format!("/proc/{pid}/oom_score_adj"), "1000");
        }
        let most = (2 * limit + (64 << 20)) >> 10;
        let mut hog = Command::new("sh");
        let mut hog = hog
            .args(["-c", HOG, &most.to_string()])
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        group.admit(hog.id())?;
        hog.stdin.take().context("the hog has no input")?.write_all(b"\n")?;
        while one.runs() && hog.try_wait()?.is_none() && Instant::now() < deadline {
            sleep(Duration::from_millis(10));
        }
        hog.kill()?;
        hog.wait()?;
    }
    Ok(())
}

/// Gives the pods' containers the limits that they were started with.
pub fn restore_limits(pods: &[String]) -> Result<()> {
    let restore = |one: &Container| {
        one.cgroup("cpu")?.set_quota(one.cpu_limit)?;
        one.cgroup("memory")?.set_memory_limit(one.memory_limit)
    };
    Container::of(pods)?.iter().try_for_each(|one| one.unless_ended(restore(one)))
}

/// Keeps the pods' free memory at half of what makes the kubelet evict, as a leak would. `size` is the node's.
pub fn press(size: u64) -> Result<()> {
    const PIECE: u64 = 8 << 20;
    let pods = all_pods("memory")?.context("the node has no pod")?;
    let limit = pods.memory_limit()?;
    ensure!(
        limit <= size + EVICTION_THRESHOLD,
        "refusing to take memory: the node's pods have no limit of {size} bytes"
    );
    let own = pods.child("zonefall-pressure")?;
    own.forbid_swap()?;
    own.admit(std::process::id())?;
    let mut taken = Vec::new();
    loop {
        match pods.working_set()? + EVICTION_THRESHOLD / 2 < limit {
            true => taken.push(std::hint::black_box(vec![1_u8; PIECE as usize])),
            false => sleep(Duration::from_millis(100)),
        }
    }
}
