//! A node shuts down in order, or a pod is deleted gracefully.

use anyhow::Result;
use futures::future::try_join_all;

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights};
use super::kill::{self, Kill};
use super::tools::power;
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct Stop;

impl Fault for Stop {
    const TYPE: FaultType = FaultType {
        name: "stop",
        sentence: Sentence {
            pattern: "{victim} is|are stopped",
            example: r#"2 pods of "nats" are stopped"#,
            meaning: "A node shuts down in order. A pod is deleted gracefully.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Ends,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [0.4, 0.2, 0.1],
    };

    type Entry = kill::Entry;

    fn rights(scope: Scope, _: &Config) -> Rights {
        if scope == Scope::Pod { Ok(&[Need::DeletePods]) } else { ONLY_ON_KIND }
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let cluster = injector.cluster;
        if victims.homes()?.is_empty() {
            injector.note(kill::entries(cluster, &victims.nodes).await?).await?;
            power::stop(power::engine(cluster)?, &victims.nodes).await?;
            return Ok(Injection::gone("shut down", victims));
        }
        try_join_all(victims.pods.iter().map(|pod| cluster.backend.delete_pod(pod, None))).await?;
        Ok(Injection::gone("deleted gracefully", victims))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        Kill::confirm(entry, cluster).await
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        Kill::undo(entry, cluster).await
    }

    fn effect(entry: &Self::Entry) -> Effect {
        Kill::effect(entry)
    }
}
