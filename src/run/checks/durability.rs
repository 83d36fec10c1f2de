//! Whether every acknowledged write can be read back.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::read_back::{self, Purpose};
use super::{Checker, Parsed, window};
use crate::faults::tools::disk;
use crate::model::checks::Check;
use crate::model::history::Millis;
use crate::plan::faults::Data;
use crate::plan::sentences::{Args, Nature, Requirement, Sentence, Step, Topic};
use crate::run::disturbances::Injected;
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: "no acknowledged write is lost [at {level}] [within {duration}]",
        example: "no acknowledged write is lost",
        meaning: "Every acknowledged write is read back. With `within`, a missing one has that long to show.",
        build: |a| durability(a, false),
    },
    Sentence {
        pattern: "acknowledged writes are lost [at {level}]",
        example: "acknowledged writes are lost at LOCAL_ONE",
        meaning: "At least one is not.",
        build: |a| durability(a, true),
    },
    Sentence {
        pattern: "at most {duration} of acknowledged writes are|is lost",
        example: "at most 15s of acknowledged writes are lost",
        meaning: "A target's lost writes were all acknowledged within so long a span: a recovery point objective.",
        build: |a| Durability::BoundedLoss(a.millis()?).step(),
    },
];

fn durability(args: &Args, expect_loss: bool) -> Parsed<Step> {
    // The read-back level replaces the write's level, so it applies only to stores with write levels.
    let level =
        args.level("read", |levels| if levels.write.is_empty() { &[] } else { levels.read })?;
    let within = args.optional("duration")?.map(|_| args.duration()).transpose()?;
    Durability::Loss { expect_loss, level, within }.step()
}

#[derive(Debug)]
pub enum Durability {
    Loss {
        expect_loss: bool,
        level: Option<String>,
        /// How long a missing write may take to show, if the sentence says.
        within: Option<Duration>,
    },
    BoundedLoss(Millis),
}

#[async_trait(?Send)]
impl Checker for Durability {
    fn nature(&self) -> Nature {
        let mut needs = vec![Requirement::Writes(None)];
        needs.extend(
            matches!(self, Self::Loss { level: Some(_), .. })
                .then_some(Requirement::WritesAtALevel),
        );
        Nature {
            topic: Topic::Data,
            needs,
            window: None,
            expects_harm: matches!(self, Self::Loss { expect_loss: true, .. }),
        }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        // Until Kubernetes has reacted, pods that the fault will remove may still serve reads.
        window::before_read_back(play, index).await?;
        let (stores, fleet) = (play.stores().await?, play.clients.fleet()?);
        let owed = fleet.owed_writes(&play.damage()).await;
        let search = |level, within| {
            read_back::all(
                &stores,
                &play.harness.run.recorder,
                fleet,
                &owed,
                Purpose::Loss { level, within },
            )
        };
        let check = match self {
            Self::Loss { expect_loss, level, within } => Check::Durability {
                expect_loss: *expect_loss,
                read_backs: search(level.as_deref(), *within).await,
            },
            Self::BoundedLoss(limit_ms) => {
                Check::BoundedLoss { limit_ms: *limit_ms, read_backs: search(None, None).await }
            }
        };
        let keeps_cache = play.harness.cluster().is_own && disk::are_off(play.harness.config());
        let kept = unsynced_kept(&play.disturbances.faults, keeps_cache)
            .filter(|_| !self.nature().expects_harm);
        Ok([check].into_iter().chain(kept).collect())
    }
}

/// Returns a note if a kill kept unsynced data, as killing a pod always does.
fn unsynced_kept(faults: &[Injected], keeps_cache: bool) -> Option<Check> {
    let unintended = faults.iter().find_map(|done| done.spared.clone());
    let is_kill = |done: &Injected| done.data == Data::UnsyncedMayGo;
    let cuts_power = |done: &Injected| {
        done.data == Data::UnsyncedGoes || (is_kill(done) && !done.fault.nodes.is_empty())
    };
    let is_spared = faults.iter().any(is_kill) && (keeps_cache || !faults.iter().any(cuts_power));
    (is_spared || unintended.is_some()).then_some(Check::UnsyncedKept { unintended })
}
