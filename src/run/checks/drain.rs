//! How the last drain ended.

use anyhow::Result;
use async_trait::async_trait;

use super::Checker;
use crate::cluster::error::BadInput;
use crate::model::checks::Check;
use crate::model::history::Impact;
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: "the drain is refused",
        example: "the drain is refused",
        meaning: "A budget still refused an eviction of the last drain after 60 s.",
        build: |_| Drain { expect_refusal: true }.step(),
    },
    Sentence {
        pattern: "the drain finishes",
        example: "the drain finishes",
        meaning: "The last drain evicted every pod.",
        build: |_| Drain { expect_refusal: false }.step(),
    },
];

#[derive(Debug)]
pub struct Drain {
    pub expect_refusal: bool,
}

#[async_trait(?Send)]
impl Checker for Drain {
    fn nature(&self) -> Nature {
        Nature {
            topic: Topic::Cluster,
            needs: vec![Requirement::Drain],
            window: None,
            expects_harm: false,
        }
    }

    async fn gather(&self, play: &mut Play, _: usize) -> Result<Vec<Check>> {
        let drain =
            play.disturbances.faults.iter().rfind(|done| done.fault.impact() == Impact::Evicts);
        let refusals =
            drain.ok_or_else(|| BadInput("nothing has been drained".into()))?.refusals.clone();
        Ok(vec![Check::Drain { expect_refusal: self.expect_refusal, refusals }])
    }
}
