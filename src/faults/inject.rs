//! Injecting a fault: journal its undo, act on all victims at once, and confirm that it took effect.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Pod, Probe};
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::tools::holder::REMINDER;
use super::undo::RESTARTED_AT;
use super::victims::Victims;
use super::{Effect, FaultParams, Journal, JournalEntry, Testbed, Undo};
use crate::cluster::host::progress;
use crate::cluster::workloads::Controller;
use crate::cluster::{Cluster, Observation, Timeout, nothing_in, pods};
use crate::plan::config::Config;

/// Long enough for a pod's usual grace period, and for Kubernetes to notice a dead node.
const CONFIRMATION: Duration = Duration::from_secs(180);

/// The time for a probe's verdict to travel from the kubelet to the EndpointSlices.
const PROBE_MARGIN: Duration = Duration::from_secs(5);

/// How long to wait for a fault that has deleted these pods. CloudNativePG gives its own half an hour to
/// end, and waits three minutes for their clients to leave.
fn time_to_land(leaving: &[Pod]) -> Duration {
    let graces = leaving.iter().filter_map(|pod| pod.metadata.deletion_grace_period_seconds);
    // The kubelet needs a moment more to remove a pod that it has killed.
    let longest = graces.max().map_or(0, |seconds| seconds.unsigned_abs() + 30);
    CONFIRMATION.max(Duration::from_secs(longest))
}

pub struct Injector<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub journal: &'a mut Journal,
}

/// The result of injecting a fault.
pub struct Injection {
    /// The observed effect, or what was observed instead.
    pub seen: Observation<String>,
    pub reaction: Reaction,
    /// For a drain, the evictions that disruption budgets refused.
    pub refusals: Vec<String>,
    /// The pods that must be gone before the fault counts as in effect.
    pub leaving: Vec<Pod>,
}

impl Injection {
    pub fn new(seen: Observation<String>, reaction: Reaction) -> Self {
        Self { seen, reaction, refusals: Vec::new(), leaving: Vec::new() }
    }

    /// For a fault that Kubernetes need not react to.
    pub fn quiet(seen: &str) -> Self {
        Self::new(Ok(seen.into()), Reaction::Nothing)
    }

    /// For a fault that terminates its victims.
    pub fn gone(seen: &str, victims: &Victims) -> Self {
        let noticed = Self::noticed(seen, victims, |_| Some(Notice::Surely));
        Self { leaving: victims.pods.clone(), ..noticed }
    }

    /// For a fault whose victims keep running. Only a readiness probe removes such a pod from its Services. A
    /// probe that does not call the pod's address fails only if the pod needs its network.
    pub fn silent(seen: &str, victims: &Victims) -> Self {
        Self::noticed(seen, victims, |pod| {
            let notice = |probe| match calls_the_pod(probe) {
                true => Notice::Surely,
                false => Notice::Perhaps(time_to_fail(probe)),
            };
            readiness_probes(pod).map(notice).max()
        })
    }

    /// For a freeze. The kernel accepts a paused pod's connections, so a `tcpSocket` probe passes. An `exec`
    /// probe cannot start, and the kubelet discards that error instead of counting it.
    pub fn paused(seen: &str, victims: &Victims) -> Self {
        Self::noticed(seen, victims, |pod| {
            let notice = |probe: &Probe| match calls_the_pod(probe) {
                _ if probe.tcp_socket.is_some() || probe.exec.is_some() => None,
                true => Some(Notice::Surely),
                false => Some(Notice::Perhaps(time_to_fail(probe))),
            };
            readiness_probes(pod).filter_map(notice).max()
        })
    }

    /// For a fault that Kubernetes will have reacted to within this time, if at all.
    pub fn perhaps(seen: &str, victims: &Victims, within: Duration) -> Self {
        let names = victims.pods.iter().filter_map(Pod::uid).chain(victims.nodes.clone());
        let (victims, since) =
            (names.map(|name| (name, Notice::Perhaps(within))).collect(), Instant::now());
        Self::new(Ok(seen.into()), Reaction::EndpointsGone { victims, since })
    }

    fn noticed(seen: &str, victims: &Victims, notice: fn(&Pod) -> Option<Notice>) -> Self {
        let pods = victims.pods.iter().filter_map(|pod| pod.uid().zip(notice(pod)));
        let nodes = victims.nodes.iter().map(|node| (node.clone(), Notice::Surely));
        let (victims, since) = (pods.chain(nodes).collect(), Instant::now());
        Self::new(Ok(seen.into()), Reaction::EndpointsGone { victims, since })
    }
}

/// Whether Kubernetes will notice a fault on one victim. A greater value means a longer wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    /// Kubernetes may not notice. After this long, assume that it leaves the victim in service.
    Perhaps(Duration),
    Surely,
}

/// What Kubernetes has yet to do about a fault.
#[derive(Clone)]
pub enum Reaction {
    Nothing,
    /// Stop sending traffic to these nodes, or to the pods with these uids.
    EndpointsGone {
        victims: BTreeMap<String, Notice>,
        since: Instant,
    },
    /// Replace the old pods.
    Rollout,
}

impl Injector<'_> {
    pub async fn prepare(&mut self, victims: &Victims, order: &FaultParams) -> Result<()> {
        self.journal.bed.nemesis.clone().prepare(self, victims, order).await
    }

    /// Does a fault that has been prepared.
    pub async fn inject(&mut self, victims: &Victims, order: &FaultParams) -> Result<Injection> {
        let (action, bed) = (order.action, self.journal.bed.clone());
        let what = format!("{action} {}", victims.label);
        let mut landing = progress::during(&what, bed.nemesis.inject(self, victims, order)).await?;
        if landing.seen.is_err() {
            return Ok(landing);
        }
        let (cluster, entries) = (self.cluster, &self.journal.entries()[order.earlier..]);
        let landed = || async {
            let confirmed = in_effect(&bed, entries).await?;
            Ok(confirmed.and(nothing_in(cluster.remaining(&landing.leaving).await?)))
        };
        let limit = time_to_land(&cluster.still_there(&landing.leaving).await?);
        if let Err(error) = cluster.until(&format!("the {action} to land"), limit, landed).await {
            landing.seen = Err(error.downcast::<Timeout>()?.to_string());
        }
        Ok(landing)
    }

    /// Writes a fault's entries in the journal, each with its victim.
    pub async fn note(
        &mut self,
        entries: impl IntoIterator<Item = (String, impl Serialize)>,
    ) -> Result<()> {
        let mut all = Vec::new();
        for (victim, entry) in entries {
            let undo = Undo::Fault(serde_json::to_value(entry)?.try_into()?);
            all.push(JournalEntry { victim: Some(victim), undo });
        }
        self.journal.note(all).await
    }

    /// As [`Self::note`], with one entry for each of these nodes.
    pub async fn note_nodes<E: Serialize>(
        &mut self,
        nodes: &[String],
        entry: fn(String) -> E,
    ) -> Result<()> {
        self.note(nodes.iter().map(|node| (node.clone(), entry(node.clone())))).await
    }

    /// The entries that a fault has written so far.
    pub fn noted<E: DeserializeOwned>(&self, order: &FaultParams) -> impl Iterator<Item = E> {
        self.journal.entries()[order.earlier..].iter().filter_map(|entry| match &entry.undo {
            Undo::Fault(fault) => fault.typed(),
            _ => None,
        })
    }

    /// Starts a rolling restart.
    pub async fn restart(&mut self, controllers: &[Controller]) -> Result<()> {
        let now = k8s_openapi::jiff::Timestamp::now().to_string();
        for Controller { kind, name, template, .. } in controllers {
            let annotations = template.metadata.as_ref().and_then(|meta| meta.annotations.as_ref());
            let previous =
                annotations.and_then(|annotations| annotations.get(RESTARTED_AT)).cloned();
            self.journal
                .note_set_up(Undo::AbandonRestart {
                    kind: (*kind).into(),
                    workload: name.clone(),
                    previous,
                })
                .await?;
            self.cluster.backend.annotate_pods(kind, name, (RESTARTED_AT, Some(&now))).await?;
        }
        Ok(())
    }
}

/// Whether the faults that these entries undo are all in effect.
pub async fn in_effect(bed: &Testbed, entries: &[JournalEntry]) -> Result<Observation> {
    let faults = entries.iter().filter_map(|entry| match &entry.undo {
        Undo::Fault(fault) => Some(bed.nemesis.confirm(fault, &bed.cluster)),
        _ => None,
    });
    Ok(nothing_in(try_join_all(faults).await?.into_iter().filter_map(Result::err).collect()))
}

/// Sends keep-alives to the holder pods of these faults. Never returns.
pub async fn keep_holding(
    bed: &Testbed,
    mut entries: Vec<JournalEntry>,
) -> std::convert::Infallible {
    entries.retain(|entry| {
        matches!(entry.undo.effect(), Effect::Held | Effect::Impaired { held: true })
    });
    if entries.is_empty() {
        return std::future::pending().await;
    }
    loop {
        for entry in entries.chunks(1) {
            // If a holder has undone its fault, the next confirmation reports that.
            let _ = in_effect(bed, entry).await;
        }
        tokio::time::sleep(REMINDER).await;
    }
}

/// Includes init containers, since sidecars are the only ones that may have a readiness probe.
fn readiness_probes(pod: &Pod) -> impl Iterator<Item = &Probe> {
    pods::container_specs(pod).filter_map(|container| container.readiness_probe.as_ref())
}

/// Whether the kubelet makes this probe over the network, to the pod's own address.
fn calls_the_pod(probe: &Probe) -> bool {
    let http = probe.http_get.as_ref().and_then(|http| http.host.as_ref());
    let tcp = probe.tcp_socket.as_ref().and_then(|tcp| tcp.host.as_ref());
    probe.exec.is_none() && http.or(tcp).is_none_or(String::is_empty)
}

/// The longest time until a probe marks its pod unready. The kubelet probes once a period, never while the
/// previous probe runs, and the probe in flight at the fault may still succeed.
fn time_to_fail(probe: &Probe) -> Duration {
    let or = |given: Option<i32>, default| u64::from(given.unwrap_or(default).unsigned_abs());
    let (period, timeout) = (or(probe.period_seconds, 10), or(probe.timeout_seconds, 1));
    let failures = or(probe.failure_threshold, 3);
    Duration::from_secs(failures * period.max(timeout) + timeout) + PROBE_MARGIN
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reaction_is_awaited_only_where_and_while_a_probe_can_see_the_fault() {
        let (tcp, http) = (json!({"tcpSocket": {"port": 1}}), json!({"httpGet": {"port": 1}}));
        let exec = json!({"exec": {}});
        let slow =
            json!({"exec": {}, "periodSeconds": 2, "timeoutSeconds": 20, "failureThreshold": 5});
        let elsewhere = json!({"httpGet": {"port": 1, "host": "127.0.0.1"}});
        let (surely, within) =
            (Some(Notice::Surely), |s| Some(Notice::Perhaps(Duration::from_secs(s))));
        for (probes, awaited) in [
            (vec![json!(null)], [None, None]),
            (vec![tcp.clone()], [surely, None]),
            (vec![tcp, http.clone()], [surely, surely]),
            (vec![exec.clone()], [within(36), None]),
            (vec![exec.clone(), slow], [within(125), None]),
            (vec![exec, http], [surely, surely]),
            (vec![elsewhere], [within(36), within(36)]),
        ] {
            let each = probes.iter().map(|probe| json!({"name": "c", "readinessProbe": probe}));
            let each = Vec::from_iter(each);
            let spec = json!({"containers": each[..1], "initContainers": each[1..]});
            let pod = json!({"metadata": {"uid": "u"}, "spec": spec});
            let pods = vec![serde_json::from_value(pod).unwrap()];
            let victims = Victims { label: String::new(), nodes: Vec::new(), pods };
            let waits = [Injection::silent, Injection::paused].map(|land| {
                let Reaction::EndpointsGone { victims, .. } = land("", &victims).reaction else {
                    panic!("no endpoints are watched")
                };
                victims.get("u").copied()
            });
            assert_eq!(waits, awaited, "{probes:?}");
        }
    }

    #[test]
    fn only_a_long_grace_period_of_a_deleted_pod_prolongs_the_wait() {
        let limit = |graces: &[Option<i64>]| {
            let pod = |grace: &Option<i64>| {
                let mut pod = Pod::default();
                pod.metadata.deletion_grace_period_seconds = *grace;
                pod
            };
            time_to_land(&Vec::from_iter(graces.iter().map(pod))).as_secs()
        };
        assert_eq!([limit(&[]), limit(&[None]), limit(&[Some(30)])], [180; 3]);
        assert_eq!(limit(&[Some(30), Some(1800), None]), 1830);
    }
}
