//! Whether a read missed a write that had been acknowledged before it began.

use anyhow::Result;
use async_trait::async_trait;

use super::{Checker, window};
use crate::model::checks::{Check, StalenessCheck};
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: "no read is stale",
        example: "no read is stale",
        meaning: "After `takes writes and reads`: no read missed a write that any agent had had acknowledged before it began.",
        build: |_| Staleness { expect_stale: false }.step(),
    },
    Sentence {
        pattern: "reads are stale",
        example: "reads are stale",
        meaning: "At least one did.",
        build: |_| Staleness { expect_stale: true }.step(),
    },
];

#[derive(Debug)]
pub struct Staleness {
    pub expect_stale: bool,
}

#[async_trait(?Send)]
impl Checker for Staleness {
    fn nature(&self) -> Nature {
        Nature {
            topic: Topic::Data,
            needs: vec![Requirement::PairedReads],
            window: Some("stale reads".into()),
            expects_harm: self.expect_stale,
        }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        let window = window::close(play, index).await?;
        let fleet = play.clients.fleet()?;
        let mut owed = fleet.owed(window.during.end, &play.damage()).await;
        let (paired, clocks) = (fleet.paired(), fleet.clocks());
        owed.retain(|(traffic, _)| paired.iter().any(|(one, _)| one.id == traffic.id));
        let traffic = owed.into_iter().map(|(traffic, count)| (traffic.id, count)).collect();
        // Two checks of one row share their window.
        let since = play.harness.read(|record| {
            let ends = record.checks().filter_map(|check| match check {
                Check::Staleness(earlier) if earlier.window != window => {
                    Some(earlier.window.during.end)
                }
                _ => None,
            });
            ends.max().unwrap_or(0)
        });
        let expect_stale = self.expect_stale;
        Ok(vec![Check::Staleness(StalenessCheck { expect_stale, since, window, traffic, clocks })])
    }
}
