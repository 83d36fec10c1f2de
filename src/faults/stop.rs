//! A node shuts down in order, or a pod is deleted gracefully.

use anyhow::Result;
use futures::future::try_join_all;

use super::fault::{Effect, Fault, ONLY_ON_KIND, Order, Rights};
use super::kill::{self, Kill};
use super::means::power;
use super::victims::Victims;
use super::{Injector, Landing};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::configuration::Config;
use crate::history::Action;
use crate::sentences::{Scope, Sentence};

pub struct Stop;

impl Fault for Stop {
    const ACTION: Action = Action::Stop;
    const SENTENCE: Sentence = Sentence {
        pattern: "{victim} is|are stopped",
        example: r#"2 pods of "nats" are stopped"#,
        meaning: "A node shuts down in order. A pod is deleted gracefully.",
        build: |a| a.fault(Action::Stop),
    };
    const HITS_PODS: bool = true;

    type Entry = kill::Entry;

    fn rights(scope: Scope, _: &Config) -> Rights {
        if scope == Scope::Pod { Ok(&[Need::DeletePods]) } else { ONLY_ON_KIND }
    }

    async fn inject(injector: &mut Injector<'_>, victims: &Victims, _: &Order) -> Result<Landing> {
        let cluster = injector.cluster;
        if victims.homes()?.is_empty() {
            injector.note(kill::entries(cluster, &victims.nodes).await?).await?;
            power::stop(power::engine(cluster)?, &victims.nodes).await?;
            return Ok(Landing::gone("shut down", victims));
        }
        try_join_all(victims.pods.iter().map(|pod| cluster.delete_pod(pod, None))).await?;
        Ok(Landing::gone("deleted gracefully", victims))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        Kill::confirm(entry, cluster).await
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster, config: &Config) -> Result<()> {
        Kill::undo(entry, cluster, config).await
    }

    fn effect(entry: &Self::Entry) -> Effect {
        Kill::effect(entry)
    }
}
