//! Every write to a node's disk hangs, and the node stays ready.

use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::on_node::Job;
use super::tools::{disk, helper, power};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::disk::{CLAIMS, thaw};
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

/// Tries a write in the folder `$1`. A hung write cannot be killed, and finishes after the heal.
const TRY: &str = r#"
(echo >"$1/.zonefall-try"; rm -f "$1/.zonefall-try") </dev/null >/dev/null 2>&1 &
sleep 1
if kill -0 $! 2>/dev/null; then echo hangs; fi
"#;

pub struct StallDisk;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    ThawDisk { node: String },
}

impl Fault for StallDisk {
    const TYPE: FaultType = FaultType {
        name: "stall-disk",
        sentence: Sentence {
            pattern: "the disk|disks of {victim} stalls|stall",
            example: r#"the disk of the node of the "nats" leader stalls"#,
            meaning: "Writes to its claims hang until it is healed.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Impairs,
        reach: Reach::Disks,
        data: Data::Kept,
        odds: [0.4, 0.2, 0.6],
    };

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<()> {
        disk::prepare(injector, victims, &[CLAIMS]).await
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        let (engine, nodes) = (power::engine(injector.cluster)?, victims.nodes.iter());
        injector.note_nodes(&victims.nodes, |node| Entry::ThawDisk { node }).await?;
        try_join_all(nodes.map(|node| helper::run(engine, node, &Job::Stall))).await?;
        Ok(Injection::quiet("a write hangs"))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::ThawDisk { node } = entry;
        let said = power::engine(cluster)?.script(node, TRY, &[CLAIMS.folder]).await?;
        Ok(expect(said == "hangs", format!("the disk of {node} takes a write")))
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let Entry::ThawDisk { node } = entry;
        thaw(power::engine(cluster)?, node).await
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Impaired { held: false }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::ThawDisk { node } = self;
        write!(f, "let the disk of {node} take writes again")
    }
}
