//! A node's disk takes a few writes a second, and the node stays ready.

use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::on_node::Job;
use super::tools::{disk, helper, power};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::disk::{CLAIMS, SLOWING, thaw};
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

/// Tries some synced writes in the folder `$1`. They must not be done within half a second, and must be in ten.
const TRY: &str = r#"
(dd if=/dev/zero of="$1/.zonefall-try" bs=4k count=3 oflag=dsync; rm -f "$1/.zonefall-try") </dev/null >/dev/null 2>&1 &
sleep 0.5
kill -0 $! 2>/dev/null || { echo "is fast"; exit; }
for _ in $(seq 100); do kill -0 $! 2>/dev/null || exit 0; sleep 0.1; done
echo hangs
"#;

pub struct SlowDisk;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    SpeedUpDisk { node: String },
}

impl Fault for SlowDisk {
    const TYPE: FaultType = FaultType {
        name: "slow-disk",
        sentence: Sentence {
            pattern: "the disk|disks of {victim} is|are slow",
            example: r#"the disk of the node of the "nats" leader is slow"#,
            meaning: "Each writer to its claims gets about four writes a second.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Impairs,
        reach: Reach::Disks,
        data: Data::Kept,
        odds: [0.3, 0.1, 0.9],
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
        injector.note_nodes(&victims.nodes, |node| Entry::SpeedUpDisk { node }).await?;
        try_join_all(nodes.map(|node| helper::start(engine, node, SLOWING, &Job::SlowDisk)))
            .await?;
        Ok(Injection::quiet("three writes take over half a second"))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::SpeedUpDisk { node } = entry;
        let said = power::engine(cluster)?.script(node, TRY, &[CLAIMS.folder]).await?;
        Ok(expect(said.is_empty(), format!("the disk of {node} {said}")))
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let Entry::SpeedUpDisk { node } = entry;
        thaw(power::engine(cluster)?, node).await
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Impaired { held: false }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::SpeedUpDisk { node } = self;
        write!(f, "let the disk of {node} be fast again")
    }
}
