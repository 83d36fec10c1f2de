//! Doing a fault: write its undo, act on all victims at once, and see that it took effect.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Pod, Probe};
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::means::holder::REMINDER;
use super::undo::RESTARTED_AT;
use super::victims::Victims;
use super::{Effect, Journal, JournalEntry, Listed, Order, Undo};
use crate::cluster::workloads::Controller;
use crate::cluster::{Cluster, Observation, Timeout, nothing_in};
use crate::configuration::Config;
use crate::history::Action;
use crate::host::progress;

/// Long enough for a pod's grace period, and for Kubernetes to notice a dead node.
const CONFIRMATION: Duration = Duration::from_secs(180);

/// What a fault needs to be done.
pub struct Injector<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub journal: &'a mut Journal,
}

/// A fault that has been done.
pub struct Landing {
    /// What was seen of its effect, or else what was seen instead.
    pub seen: Observation<String>,
    pub reaction: Reaction,
    /// For a drain, the budgets that said no.
    pub refusals: Vec<String>,
    /// The pods that must have gone before it has landed.
    pub leaving: Vec<Pod>,
}

impl Landing {
    pub fn new(seen: Observation<String>, reaction: Reaction) -> Self {
        Self { seen, reaction, refusals: Vec::new(), leaving: Vec::new() }
    }

    /// Of a fault that Kubernetes need not react to.
    pub(super) fn quiet(seen: &str) -> Self {
        Self::new(Ok(seen.into()), Reaction::Nothing)
    }

    /// Of a fault whose victims have ended.
    pub(super) fn gone(seen: &str, victims: &Victims) -> Self {
        Self { leaving: victims.pods.clone(), ..Self::noticed(seen, victims, |_| true) }
    }

    /// Of a fault whose victims are still there. Only a readiness probe takes such a pod out of its
    /// Services.
    pub(super) fn silent(seen: &str, victims: &Victims) -> Self {
        Self::noticed(seen, victims, |pod| readiness_probes(pod).next().is_some())
    }

    /// Of a freeze. The kernel accepts a paused pod's connections, so a `tcpSocket` probe passes.
    pub(super) fn paused(seen: &str, victims: &Victims) -> Self {
        Self::noticed(seen, victims, |pod| {
            readiness_probes(pod).any(|one| one.tcp_socket.is_none())
        })
    }

    fn noticed(seen: &str, victims: &Victims, is_noticed: fn(&Pod) -> bool) -> Self {
        let pods = victims.pods.iter().filter(|pod| is_noticed(pod)).filter_map(Pod::uid);
        Self::new(
            Ok(seen.into()),
            Reaction::EndpointsGone(pods.chain(victims.nodes.clone()).collect()),
        )
    }
}

/// What Kubernetes has yet to do about a fault.
#[derive(Clone)]
pub enum Reaction {
    Nothing,
    /// Stop sending traffic to these nodes, or to the pods with these uids.
    EndpointsGone(BTreeSet<String>),
    /// Replace the old pods.
    Rollout,
}

impl Injector<'_> {
    pub async fn prepare(&mut self, victims: &Victims, order: &Order) -> Result<()> {
        (listed(order.action)?.prepare)(self, victims, order).await
    }

    /// Does a fault that has been prepared.
    pub async fn inject(&mut self, victims: &Victims, order: &Order) -> Result<Landing> {
        let (action, inject) = (order.action, listed(order.action)?.inject);
        let what = format!("{action} {}", victims.label);
        let mut landing = progress::during(&what, inject(self, victims, order)).await?;
        if landing.seen.is_err() {
            return Ok(landing);
        }
        let (cluster, entries) = (self.cluster, &self.journal.entries()[order.earlier..]);
        let landed = || async {
            let confirmed = in_effect(cluster, entries).await?;
            Ok(confirmed.and(nothing_in(cluster.remaining(&landing.leaving).await?)))
        };
        if let Err(error) =
            cluster.until(&format!("the {action} to land"), CONFIRMATION, landed).await
        {
            landing.seen = Err(error.downcast::<Timeout>()?.to_string());
        }
        Ok(landing)
    }

    /// Writes a fault's entries in the journal, each with its victim.
    pub(super) async fn note(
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
    pub(super) async fn note_nodes<E: Serialize>(
        &mut self,
        nodes: &[String],
        entry: fn(String) -> E,
    ) -> Result<()> {
        self.note(nodes.iter().map(|node| (node.clone(), entry(node.clone())))).await
    }

    /// The entries that a fault has written so far.
    pub(super) fn noted<E: DeserializeOwned>(&self, order: &Order) -> impl Iterator<Item = E> {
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
            self.cluster.annotate_pods(kind, name, RESTARTED_AT, Some(&now)).await?;
        }
        Ok(())
    }
}

fn listed(action: Action) -> Result<&'static Listed> {
    super::listed(action).with_context(|| format!("{action} is no fault"))
}

/// Whether the faults that these entries undo are all in effect.
pub async fn in_effect(cluster: &Cluster, entries: &[JournalEntry]) -> Result<Observation> {
    let faults = entries.iter().filter_map(|entry| match &entry.undo {
        Undo::Fault(fault) => Some(fault.confirm(cluster)),
        _ => None,
    });
    Ok(nothing_in(try_join_all(faults).await?.into_iter().filter_map(Result::err).collect()))
}

/// Reminds the pods that hold these faults to go on, for ever.
pub async fn keep_holding(
    cluster: &Cluster,
    mut entries: Vec<JournalEntry>,
) -> std::convert::Infallible {
    entries.retain(|entry| {
        matches!(entry.undo.effect(), Effect::Held | Effect::Impaired { held: true })
    });
    loop {
        for entry in entries.chunks(1) {
            // If it has let go, the next look at the faults will say so.
            let _ = in_effect(cluster, entry).await;
        }
        tokio::time::sleep(REMINDER).await;
    }
}

fn readiness_probes(pod: &Pod) -> impl Iterator<Item = &Probe> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.filter_map(|container| container.readiness_probe.as_ref())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reaction_is_awaited_only_where_a_probe_can_see_the_fault() {
        let (tcp, http) = (json!({"tcpSocket": {"port": 1}}), json!({"httpGet": {"port": 1}}));
        for (probes, awaited) in [
            (vec![json!(null)], [false, false]),
            (vec![tcp.clone()], [true, false]),
            (vec![tcp, http], [true, true]),
        ] {
            let each = probes.iter().map(|probe| json!({"name": "c", "readinessProbe": probe}));
            let pod =
                json!({"metadata": {"uid": "u"}, "spec": {"containers": Vec::from_iter(each)}});
            let pods = vec![serde_json::from_value(pod).unwrap()];
            let victims = Victims { label: String::new(), nodes: Vec::new(), pods };
            let waits = [Landing::silent, Landing::paused].map(|land| {
                matches!(land("", &victims).reaction, Reaction::EndpointsGone(all) if !all.is_empty())
            });
            assert_eq!(waits, awaited, "{probes:?}");
        }
    }
}
