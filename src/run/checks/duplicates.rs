//! Whether any write was applied more than once.

use anyhow::Result;
use async_trait::async_trait;

use super::read_back::{self, Purpose};
use super::{Checker, window};
use crate::model::checks::Check;
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::plan::targets::Ability;
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: "no write is applied twice",
        example: "no write is applied twice",
        meaning: "A queue or stream has each message once, and an application's `read.count` is at most 1 for each key. Writes that failed count too.",
        build: |_| Duplicates { expect_some: false }.step(),
    },
    Sentence {
        pattern: "writes are applied twice",
        example: "writes are applied twice",
        meaning: "At least one write is there more than once.",
        build: |_| Duplicates { expect_some: true }.step(),
    },
];

#[derive(Debug)]
pub struct Duplicates {
    pub expect_some: bool,
}

#[async_trait(?Send)]
impl Checker for Duplicates {
    fn nature(&self) -> Nature {
        let needs = vec![Requirement::Writes(None), Requirement::CountedWrites];
        Nature { topic: Topic::Data, needs, window: None, expects_harm: self.expect_some }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        window::before_read_back(play, index).await?;
        let (stores, fleet) = (play.stores().await?, play.clients.fleet()?);
        let mut owed = fleet.owed_writes(&play.damage()).await;
        let counting = Vec::from_iter(play.harness.config().able(Ability::Counts));
        owed.retain(|(traffic, _)| counting.contains(&&traffic.target));
        let recorder = &play.harness.run.recorder;
        let read_backs = read_back::all(&stores, recorder, fleet, &owed, Purpose::Duplicates).await;

        Ok(vec![Check::Duplicates { expect_some: self.expect_some, read_backs }])
    }
}
