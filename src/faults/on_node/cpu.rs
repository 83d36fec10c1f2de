//! CPU quotas for a node's containers, and for all its pods together.

use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::cgroup::Cgroup;
use super::containers::{Container, all_pods};
use super::{CpuUse, Quota};
use crate::cluster::NAMESPACE;

const BASELINE: Duration = Duration::from_secs(2);
/// How often the quotas are given to containers that have restarted.
const UPKEEP: Duration = Duration::from_secs(1);
const PROOF: Duration = Duration::from_secs(10);

pub fn measure(pods: &[String]) -> Result<Vec<CpuUse>> {
    let time = |one: &Container| one.cgroup("cpuacct").and_then(|group| group.cpu_time()).ok();
    let before =
        Vec::from_iter(Container::of(pods)?.into_iter().filter_map(|one| Some((time(&one)?, one))));
    sleep(BASELINE);
    let each = before.into_iter().filter_map(|(before, one)| {
        let used = 1000.0 * time(&one)?.saturating_sub(before).div_duration_f64(BASELINE);
        Some(CpuUse { pod: one.pod, container: one.name, used, limit: one.cpu_limit })
    });
    Ok(each.collect())
}

fn with_quotas(quotas: &[Quota]) -> Result<Vec<(Container, u64)>> {
    let each = Container::all()?.into_iter().filter_map(|one| {
        let quota =
            quotas.iter().find(|quota| (&quota.pod, &quota.container) == (&one.pod, &one.name))?;
        Some((one, quota.millicores))
    });
    Ok(each.collect())
}

fn is_within(group: &Cgroup, millicores: u64) -> Result<bool> {
    Ok(group.quota()?.is_some_and(|quota| quota <= millicores))
}

/// Never raises a quota, which another fault may have set.
fn lower(group: &Cgroup, millicores: u64) -> Result<()> {
    if is_within(group, millicores)? { Ok(()) } else { group.set_quota(Some(millicores)) }
}

/// The quotas are the containers' and not their pod's, since version 1 would not start a container whose
/// limit is above its pod's.
pub fn throttle(quotas: &[Quota]) -> Result<()> {
    loop {
        for (one, millicores) in with_quotas(quotas)? {
            one.unless_ended(one.cgroup("cpu").and_then(|group| lower(&group, millicores)))?;
        }
        sleep(UPKEEP);
    }
}

/// A process that asks for a whole core, within a container's quota.
struct Spinner(Child);

impl Drop for Spinner {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Returns once the kernel has held each container back. An idle one would never run into its quota, so each
/// gets company for a moment.
pub fn prove(quotas: &[Quota]) -> Result<()> {
    let deadline = Instant::now() + PROOF;
    let prove = |one: &Container, millicores: u64| {
        let group = one.cgroup("cpu")?;
        let until = |is_so: &dyn Fn() -> Result<bool>| {
            while !is_so()? {
                ensure!(
                    Instant::now() < deadline,
                    "{} is not held to {millicores}m of CPU",
                    one.pod
                );
                sleep(Duration::from_millis(20));
            }
            Ok(())
        };
        until(&|| is_within(&group, millicores))?;
        let (before, mut spinners) = (group.times_throttled()?, Vec::new());
        for _ in 0..=millicores / 1000 {
            let child =
                Command::new("sh").args(["-c", "ulimit -t 10; while :; do :; done"]).spawn()?;
            group.admit(spinners.push_mut(Spinner(child)).0.id())?;
        }
        until(&|| Ok(group.times_throttled()? > before))
    };
    let all = with_quotas(quotas)?;
    std::thread::scope(|scope| {
        let each = all
            .iter()
            .map(|(one, millicores)| scope.spawn(|| one.unless_ended(prove(one, *millicores))));
        Vec::from_iter(each)
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a proof does not panic"))
    })
}

/// Holds the node's pods to their share of the machine. The agents are moved out of that share, since they
/// stand for clients elsewhere and must not be starved with the stack.
pub fn keep_size(millicores: Option<u64>) -> Result<()> {
    loop {
        if let Some((group, millicores)) = all_pods("cpu")?.zip(millicores) {
            lower(&group, millicores)?;
        }
        let is_agent = |one: &&Container| one.pod.split('/').next() == Some(NAMESPACE);
        for agent in Container::all()?.iter().filter(is_agent) {
            let free = |controller| Cgroup::of(1, controller)?.admit(agent.pid);
            agent.unless_ended(free("cpu").and_then(|()| free("memory")))?;
        }
        sleep(UPKEEP);
    }
}
