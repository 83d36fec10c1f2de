//! How soon after its acknowledgement a reader or consumer has each write.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{Checker, window};
use crate::cluster::host::{clock, progress};
use crate::model::checks::{Check, LagCheck, lag};
use crate::model::history::{Millis, Operation};
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::plan::targets::Ability;
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[Sentence {
    pattern: r#""{target}" applies {percent} of writes within {duration}"#,
    example: r#""nats" applies 99% of writes within 30s"#,
    meaning: "A reader or consumer had this share of the window's writes that soon after their acknowledgement.",
    build: |a| match clock::millis(a.duration()?) {
        ..1000 => Err("the lag is measured by polling, so its bound must be at least 1s".into()),
        within_ms => Lag { target: a.text("target")?, percent: a.percent()?, within_ms }.step(),
    },
}];

/// How long an agent may take to hand over the outcome of its last read.
const HANDOVER: Millis = 2_000;

#[derive(Debug)]
pub struct Lag {
    pub target: String,
    pub percent: f64,
    pub within_ms: Millis,
}

#[async_trait(?Send)]
impl Checker for Lag {
    fn nature(&self) -> Nature {
        let target = || self.target.clone();
        let needs = vec![
            Requirement::Able(target(), "checks of lag", Ability::Lags),
            Requirement::Writes(Some(target())),
            Requirement::FollowedWrites(target(), self.within_ms),
        ];
        let window = Some(format!("{} lag", self.target));
        Nature { topic: Topic::Data, needs, window, expects_harm: false }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        let window = window::close(play, index).await?;
        let (fleet, target) = (play.clients.fleet()?, &play.harness.config().targets[&self.target]);
        let own = play.clients.traffic().into_iter().filter(|traffic| {
            traffic.target == self.target && matches!(traffic.operation, Operation::Write(_))
        });
        let traffic = own.map(|traffic| (traffic.id, fleet.key_prefix(&traffic))).collect();
        // The last write may take its whole timeout, and so may the last read of it.
        let slack = 2 * clock::millis(target.longest_probe()) + HANDOVER;
        let deadline = window.during.end.saturating_add(self.within_ms).saturating_add(slack);
        let check = LagCheck { percent: self.percent, within_ms: self.within_ms, window, traffic };
        let decided = async {
            while clock::now() < deadline
                && play.harness.read(|record| lag::is_open(record, &check))
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        progress::during("waiting for the window's writes to be applied", decided).await;
        let (steps, inside) = (&play.script.plan.steps, play.damage().inside);
        if steps[index + 1..].iter().all(|later| later.window() != steps[index].window())
            && let Some(fleet) = &mut play.clients.fleet
        {
            fleet.stop_following(&self.target, &inside).await;
        }
        Ok(vec![Check::Lag(check)])
    }
}
