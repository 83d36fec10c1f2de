//! A pod, or the pods of a node, get only a share of their CPU.

use std::fmt;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights};
use super::on_node::{CpuUse, Job, Quota};
use super::tools::{helper, power};
use super::victims::Victims;
use super::{Injection, Injector, Reaction};
use crate::cluster::error::NoEvidence;
use crate::cluster::{Cluster, NOT_THE_STACK, Observation, full_name, pods};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct LimitCpu;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    RestoreCpu { node: String, service: String, quotas: Vec<Quota> },
}

impl Fault for LimitCpu {
    const TYPE: FaultType = FaultType {
        name: "limit-cpu",
        sentence: Sentence {
            pattern: "{victim} is|are left with {percent} of its|their CPU",
            example: r#"a pod of "api" is left with 20% of its CPU"#,
            meaning: "That share of its limit or, with none, of what it used just before.",
            build: |a| match a.percent()? {
                100.0 => Err("that leaves it all of its CPU; write a share below 100%".into()),
                percent => a.fault(Dose::Left(percent)),
            },
        },
        impact: Impact::Impairs,
        reach: Reach::Containers,
        data: Data::Kept,
        odds: [0.25, 0.05, 1.0],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<()> {
        let (cluster, Dose::Left(percent)) = (injector.cluster, order.dose) else {
            bail!("the fault has no share")
        };
        let mut all = Vec::from_iter(
            victims.homes()?.into_iter().map(|home| (home.pod.clone(), home.node, vec![home.pod])),
        );
        // The agents stand for clients, and the cluster's own pods have a reserve on a real node.
        let mut on_nodes = cluster.pods_on(&victims.nodes).await?;
        on_nodes.retain(|pod| pod.namespace().is_some_and(|its| !NOT_THE_STACK.contains(&&*its)));
        all.extend(victims.nodes.iter().map(|node| {
            let here = on_nodes.iter().filter(|pod| pods::node(pod) == Some(node));
            (node.clone(), node.clone(), here.map(full_name).collect())
        }));
        helper::provide(injector, &Vec::from_iter(all.iter().map(|(_, node, _)| node.clone())))
            .await?;
        let whole = match victims.nodes.is_empty() {
            true => Whole::EachLimit,
            false => cluster.spec.node.cpu.map_or(Whole::EachUse, Whole::Shared),
        };
        let each = all.into_iter().enumerate().map(async |(index, (victim, node, pods))| {
            let uses = helper::run(power::engine(cluster)?, &node, &Job::MeasureCpu(pods)).await?;
            let quotas = quotas(serde_json::from_str(&uses)?, whole, percent);
            let service = format!("zonefall-cpu-{}-{index}", order.id);
            anyhow::Ok((victim, Entry::RestoreCpu { node, service, quotas }))
        });
        let entries = try_join_all(each).await?;
        if entries.iter().all(|(_, Entry::RestoreCpu { quotas, .. })| quotas.is_empty()) {
            bail!(NoEvidence(format!("no pod of the stack runs on {}", victims.label)));
        }
        injector.note(entries).await
    }

    async fn inject(
        injector: &mut Injector<'_>,
        _: &Victims,
        order: &FaultParams,
    ) -> Result<Injection> {
        let engine = power::engine(injector.cluster)?;
        let each =
            injector.noted(order).map(async |Entry::RestoreCpu { node, service, quotas }| {
                helper::start(engine, &node, &service, &Job::Throttle(quotas.clone())).await?;
                let left: u64 = quotas.iter().map(|quota| quota.millicores).sum();
                anyhow::Ok(
                    helper::observe(engine, &node, &Job::ProveQuotas(quotas)).await?.map(|()| left),
                )
            });
        let left: Observation<u64> = try_join_all(each).await?.into_iter().sum();
        Ok(Injection::new(
            left.map(|left| format!("the kernel throttles it at {left}m")),
            Reaction::Nothing,
        ))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::RestoreCpu { node, service, .. } = entry;
        helper::expect_running(power::engine(cluster)?, node, service).await
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let (engine, Entry::RestoreCpu { node, service, quotas }) =
            (power::engine(cluster)?, entry);
        if power::is_off(engine, node).await? {
            return Ok(());
        }
        engine.script(node, helper::END, &[service]).await?;
        let pods = quotas.iter().map(|quota| quota.pod.clone()).collect();
        helper::run(engine, node, &Job::RestoreLimits(pods)).await.map(drop)
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Impaired { held: false }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::RestoreCpu { node, .. } = self;
        write!(f, "give the pods on {node} their CPU back")
    }
}

/// What the sentence's percentage is a share of.
#[derive(Clone, Copy)]
enum Whole {
    /// Each container's limit, or its use if it has none.
    EachLimit,
    EachUse,
    /// A node's size, which its containers divide by their use.
    Shared(u64),
}

/// No quota is above the container's own limit, or below the kernel's least.
fn quotas(uses: Vec<CpuUse>, whole: Whole, percent: f64) -> Vec<Quota> {
    let total: f64 = uses.iter().map(|one| one.used.max(1.0)).sum();
    let each = uses.into_iter().map(|CpuUse { pod, container, used, limit }| {
        let whole = match whole {
            Whole::EachLimit => limit.map_or(used, |limit| limit as f64),
            Whole::EachUse => used,
            Whole::Shared(size) => size as f64 * used.max(1.0) / total,
        };
        let millicores =
            ((whole * percent / 100.0).round() as u64).min(limit.unwrap_or(u64::MAX)).max(1);
        Quota { pod, container, millicores }
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_of_the_limit_or_else_of_the_use() {
        let left = |whole| {
            let uses = [(300.0, None), (99.0, Some(150)), (0.0, None)];
            let uses = uses.map(|(used, limit)| CpuUse {
                pod: String::new(),
                container: String::new(),
                used,
                limit,
            });
            Vec::from_iter(quotas(uses.into(), whole, 20.0).iter().map(|quota| quota.millicores))
        };
        assert_eq!(left(Whole::EachLimit), [60, 30, 1]);
        assert_eq!(left(Whole::EachUse), [60, 20, 1]);
        assert_eq!(left(Whole::Shared(4000)), [600, 150, 2]);
    }
}
