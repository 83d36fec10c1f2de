//! A kill that is sure to take unsynced data: it is inconclusive where it would spare any.

use anyhow::Result;

use super::fault::{Effect, Fault, ONLY_ON_KIND, Order, Rights};
use super::kill::{self, Kill};
use super::means::{cut, disk};
use super::victims::Victims;
use super::{Injector, Landing};
use crate::cluster::disk::BOTH;
use crate::cluster::{Cluster, Observation};
use crate::configuration::Config;
use crate::history::Action;
use crate::sentences::{Scope, Sentence};

pub struct CutPower;

impl Fault for CutPower {
    const ACTION: Action = Action::CutPower;
    const SENTENCE: Sentence = Sentence {
        pattern: "{victim} loses|lose power",
        example: r#"3 nodes of "nats" lose power"#,
        meaning: "As killed, but it is inconclusive unless the victim's pods have files on its disks to lose.",
        build: |a| a.fault(Action::CutPower),
    };
    const HITS_PODS: bool = false;

    type Entry = kill::Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn prepare(injector: &mut Injector<'_>, victims: &Victims, _: &Order) -> Result<()> {
        disk::expect_files(injector, victims, &BOTH).await?;
        cut::prepare(injector, &victims.nodes).await
    }

    async fn inject(injector: &mut Injector<'_>, victims: &Victims, _: &Order) -> Result<Landing> {
        cut::inject(injector, victims).await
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
