//! A kill that must lose unsynced data. It is inconclusive if any such data would survive.

use anyhow::Result;

use super::fault::{Effect, Fault, FaultParams, ONLY_ON_KIND, Rights};
use super::kill::{self, Kill};
use super::tools::{cut, disk};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::disk::BOTH;
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Dose, Scope, Sentence};

pub struct CutPower;

impl Fault for CutPower {
    const TYPE: FaultType = FaultType {
        name: "cut-power",
        sentence: Sentence {
            pattern: "{victim} loses|lose power",
            example: r#"3 nodes of "nats" lose power"#,
            meaning: "As killed, but it is inconclusive unless the victim's pods have files on its disks to lose.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Ends,
        reach: Reach::Disks,
        data: Data::UnsyncedGoes,
        odds: [0.4, 1.5, 0.2],
    };

    type Entry = kill::Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<()> {
        disk::expect_files(injector, victims, &BOTH).await?;
        cut::prepare(injector, &victims.nodes).await
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        _: &FaultParams,
    ) -> Result<Injection> {
        cut::inject(injector, victims).await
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
