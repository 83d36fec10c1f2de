//! Doing a fault: write its undo, act on all victims at once, and see that it took effect.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::undo::RESTARTED_AT;
use super::victims::Victims;
use super::{Entry, Journal, Undo, drain};
use crate::cluster::workloads::Controller;
use crate::cluster::{Cluster, Look, Timeout, nodes, nothing_in};
use crate::config::Config;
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
    pub seen: Look<String>,
    pub reaction: Reaction,
    /// For a drain, the budgets that said no.
    pub refusals: Vec<String>,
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
    /// Does the fault numbered `id` in its scenario.
    pub async fn inject(
        &mut self,
        id: usize,
        victims: &Victims,
        action: Action,
    ) -> Result<Landing> {
        let before = self.journal.entries().len();
        let chain = format!("ZONEFALL-{id}");
        let what = format!("{action} {}", victims.label);
        let mut landing =
            Landing { seen: Ok(String::new()), reaction: Reaction::Nothing, refusals: Vec::new() };
        let mut leaving = Vec::new();
        if !victims.pods.is_empty() {
            landing.seen = Ok(progress::during(&what, self.on_pods(&victims.pods, action, &chain))
                .await?
                .into());
            if matches!(action, Action::Kill | Action::Stop) {
                leaving.clone_from(&victims.pods);
            }
            // Only a readiness probe takes a pod that merely hangs out of its Services.
            let noticed =
                victims.pods.iter().filter(|pod| !leaving.is_empty() || has_readiness_probe(pod));
            landing.reaction = Reaction::EndpointsGone(noticed.filter_map(Pod::uid).collect());
        } else if matches!(action, Action::Cordon | Action::Drain) {
            self.cordon(&victims.nodes).await?;
            landing.seen = Ok("cordoned".into());
            if action == Action::Drain {
                let drained =
                    progress::during(&what, drain::drain(self.cluster, &victims.nodes)).await?;
                let refused =
                    drained.refusals.iter().map(|refusal| format!("; refused for {refusal}"));
                landing.seen =
                    Ok(format!("{} evicted{}", drained.evicted.len(), refused.collect::<String>()));
                (leaving, landing.refusals) = (drained.evicted, drained.refusals);
            }
        } else {
            landing.seen =
                Ok(progress::during(&what, self.on_nodes(&victims.nodes, action, &chain))
                    .await?
                    .into());
            landing.reaction = Reaction::EndpointsGone(victims.nodes.iter().cloned().collect());
        }
        let (cluster, entries) = (self.cluster, &self.journal.entries()[before..]);
        let landed = || async {
            Ok(in_effect(cluster, entries)
                .await?
                .and(nothing_in(cluster.remaining(&leaving).await?)))
        };
        if let Err(error) =
            cluster.until(&format!("the {action} to land"), CONFIRMATION, landed).await
        {
            landing.seen = Err(error.downcast::<Timeout>()?.to_string());
        }
        Ok(landing)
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

    /// A node that was cordoned before gets no undo, and so stays cordoned.
    pub(super) async fn cordon(&mut self, names: &[String]) -> Result<()> {
        let all = self.cluster.nodes().await?;
        let open: Vec<_> =
            names.iter().filter(|name| !all.get(name).is_some_and(nodes::is_cordoned)).collect();
        self.note(open.iter().map(|&node| (node.clone(), Undo::Uncordon { node: node.clone() })))
            .await?;
        try_join_all(open.iter().map(|node| self.cluster.set_cordon(node, true))).await?;
        Ok(())
    }

    pub(super) async fn note(
        &mut self,
        undos: impl IntoIterator<Item = (String, Undo)>,
    ) -> Result<()> {
        self.journal
            .note(undos.into_iter().map(|(victim, undo)| Entry { victim: Some(victim), undo }))
            .await
    }
}

/// Whether the faults that these entries undo are all in effect.
pub async fn in_effect(cluster: &Cluster, entries: &[Entry]) -> Result<Look> {
    let looks = try_join_all(entries.iter().map(|entry| entry.undo.is_needed(cluster))).await?;
    Ok(nothing_in(looks.into_iter().filter_map(Result::err).collect()))
}

/// Reminds the pods that hold these faults to go on, for ever.
pub async fn keep_holding(cluster: &Cluster, entries: Vec<Entry>) -> std::convert::Infallible {
    loop {
        for entry in &entries {
            if let Undo::ReleaseHolder { holder } = &entry.undo {
                // If it has let go, the next look at the faults will say so.
                let _ = holder.holds(cluster).await;
            }
        }
        tokio::time::sleep(super::holder::REMINDER).await;
    }
}

fn has_readiness_probe(pod: &Pod) -> bool {
    pod.spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .any(|container| container.readiness_probe.is_some())
}
