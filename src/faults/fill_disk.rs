//! A node's disk has no space left, and the node stays ready.

use std::fmt;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights, expect};
use super::on_node::{FILLER, Job};
use super::tools::{disk, helper, power};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::disk::CLAIMS;
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

const SERVICE: &str = "zonefall-fill";

/// Tries a write in the folder `$1`, and prints its complaint.
const TRY: &str = r#"
LC_ALL=C dd if=/dev/zero of="$1/.zonefall-try" bs=64k count=1 conv=fsync status=none 2>&1 || true
rm -f "$1/.zonefall-try"
"#;

pub struct FillDisk;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    FreeDisk { node: String },
}

impl Fault for FillDisk {
    const TYPE: FaultType = FaultType {
        name: "fill-disk",
        sentence: Sentence {
            pattern: "the disk|disks of {victim} fills|fill up",
            example: r#"the disk of the node of the "nats" leader fills up"#,
            meaning: "Writes to its claims get \"no space\".",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Impairs,
        reach: Reach::Disks,
        data: Data::Kept,
        odds: [0.35, 0.35, 0.35],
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
        injector.note_nodes(&victims.nodes, |node| Entry::FreeDisk { node }).await?;
        try_join_all(nodes.map(|node| helper::start(engine, node, SERVICE, &Job::Fill))).await?;
        Ok(Injection::quiet("a write gets \"no space\""))
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        let Entry::FreeDisk { node } = entry;
        let said = power::engine(cluster)?.script(node, TRY, &[CLAIMS.folder]).await?;
        Ok(expect(said.contains("No space left"), format!("the disk of {node} takes a write")))
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()> {
        let Entry::FreeDisk { node } = entry;
        let script = format!(r#"{}; rm -f "$2/$3""#, helper::END);
        power::engine(cluster)?
            .script(node, &script, &[SERVICE, CLAIMS.folder, FILLER])
            .await
            .map(drop)
    }

    fn effect(_: &Self::Entry) -> Effect {
        Effect::Impaired { held: false }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::FreeDisk { node } = self;
        write!(f, "free the disk of {node}")
    }
}
