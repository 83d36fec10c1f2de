//! What some pods did throughout a window.

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::timeout;

use super::{Checker, window};
use crate::cluster::spec::Subject;
use crate::cluster::{Cluster, full_name, pods};
use crate::model::checks::{Check, PodSighting, PodsClaim};
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::run::monitors::{LOOK, Monitor};
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#""{workload}" has at least {pods} ready pods|pod"#,
        example: r#""api" has at least 1 ready pod"#,
        meaning: "There were never fewer. A pod under a fault is not ready, whatever Kubernetes says.",
        build: |a| match a.count("pods")? {
            0 => Err("a floor of 0 could never fail".into()),
            least => Pods(a.subject()?, PodsClaim::ReadyAtLeast(least)).step(),
        },
    },
    Sentence {
        pattern: r#"no pod of "{workload}" restarts"#,
        example: r#"no pod of "api" restarts"#,
        meaning: "No container restarted, and no pod was replaced or removed. The victims do not count, but the successor of a deleted pod does.",
        build: |a| Pods(a.subject()?, PodsClaim::NoRestart).step(),
    },
];

#[derive(Debug)]
pub struct Pods(pub Subject, pub PodsClaim);

#[async_trait(?Send)]
impl Checker for Pods {
    fn nature(&self) -> Nature {
        let series = if self.1 == PodsClaim::NoRestart { "restarts" } else { "ready" };
        Nature {
            topic: Topic::Cluster,
            needs: vec![Requirement::Pods(self.0.clone())],
            window: Some(format!("{} {series}", self.0)),
            expects_harm: false,
        }
    }

    async fn monitor(&self, play: &mut Play) -> Result<bool> {
        let monitor = monitor(play.harness.cluster().clone(), self.0.clone()).await?;
        play.monitors.put(format!("{} pods", self.0), monitor);
        Ok(true)
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        let window = window::close(play, index).await?;
        let seen = play
            .monitors
            .get::<Monitor<_>>(&format!("{} pods", self.0))?
            .since(window.during.start);
        Ok(vec![Check::Pods { claim: self.1, window, seen }])
    }
}

async fn monitor(cluster: Cluster, subject: Subject) -> Result<Monitor<Vec<PodSighting>>> {
    let first = sight(&cluster, &subject).await?;
    Ok(Monitor::start(first, |log| async move {
        loop {
            if let Ok(Ok(pods)) = timeout(LOOK, sight(&cluster, &subject)).await {
                log.note(pods);
            }
            cluster.pause().await;
        }
    }))
}

async fn sight(cluster: &Cluster, subject: &Subject) -> Result<Vec<PodSighting>> {
    let sighting = |pod: &Pod| PodSighting {
        name: full_name(pod),
        uid: pod.uid().unwrap_or_default(),
        node: pods::node(pod).map(String::from),
        ready_since: pods::ready_since(pod),
        restarts: pods::containers(pod).map(|container| container.restart_count).sum(),
    };
    Ok(cluster.group(subject).await?.pods.iter().map(sighting).collect())
}
