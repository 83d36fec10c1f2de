//! Whether a target served its clients in a window, and how fast.

use anyhow::Result;
use async_trait::async_trait;

use super::{Checker, Parsed, window};
use crate::cluster::host::clock;
use crate::model::checks::{Availability, Check, Window};
use crate::model::history::{Millis, Record};
use crate::model::judge;
use crate::plan::sentences::{Args, Nature, Requirement, Sentence, Step, Topic};
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#""{target}" never fails"#,
        example: r#""api" never fails"#,
        meaning: "No probe failed.",
        build: |a| availability(a, Availability::NeverFails),
    },
    Sentence {
        pattern: r#""{target}" keeps serving"#,
        example: r#""api" keeps serving"#,
        meaning: "No down time, and no failure in the window's last 10 s.",
        build: |a| availability(a, Availability::KeepsServing),
    },
    Sentence {
        pattern: r#""{target}" is down for at most {duration}"#,
        example: r#""api" is down for at most 10s"#,
        meaning: "Bounds the down time.",
        build: |a| availability(a, Availability::DownAtMost(a.millis()?)),
    },
    Sentence {
        pattern: r#""{target}" is degraded for at most {duration}"#,
        example: r#""api" is degraded for at most 55s"#,
        meaning: "Bounds the degraded time. Down time counts too, unless the same row bounds it.",
        build: |a| availability(a, Availability::DegradedAtMost(a.millis()?)),
    },
    Sentence {
        pattern: r#""{target}" recovers within {duration}"#,
        example: r#""api" recovers within 60s"#,
        meaning: "No probe failed later than this after the last fault or heal.",
        build: |a| availability(a, Availability::RecoversWithin(a.millis()?)),
    },
    Sentence {
        pattern: r#""{target}" is at least {percent} available"#,
        example: r#""api" is at least 99.9% available"#,
        meaning: "This share of the probes succeeded.",
        build: |a| availability(a, Availability::AtLeast(a.percent()?)),
    },
    Sentence {
        pattern: r#""{target}" answers {percent} of probes within {duration}"#,
        example: r#""api" answers 99% of probes within 250ms"#,
        meaning: "This share of each agent's probes succeeded that fast. A failure counts as slow.",
        build: |a| {
            let (percent, within_ms) = (a.percent()?, clock::millis(a.duration()?));
            Latency { target: a.text("target")?, percent, within_ms }.step()
        },
    },
    Sentence {
        pattern: r#""{target}" goes down"#,
        example: r#""api" goes down"#,
        meaning: "There was down time.",
        build: |a| availability(a, Availability::GoesDown),
    },
    Sentence {
        pattern: r#""{target}" is degraded"#,
        example: r#""api" is degraded"#,
        meaning: "There was degraded time.",
        build: |a| availability(a, Availability::IsDegraded),
    },
    Sentence {
        pattern: r#""{target}" does not recover within {duration}"#,
        example: r#""api" does not recover within 30s"#,
        meaning: "Some probe failed later than this after the last fault or heal.",
        build: |a| availability(a, Availability::DoesNotRecoverWithin(a.millis()?)),
    },
];

fn availability(args: &Args, claim: Availability) -> Parsed<Step> {
    Serving { target: args.text("target")?, claim }.step()
}

#[derive(Debug)]
pub struct Serving {
    pub target: String,
    pub claim: Availability,
}

#[async_trait(?Send)]
impl Checker for Serving {
    fn nature(&self) -> Nature {
        Nature {
            topic: Topic::Serving(self.target.clone(), self.claim),
            needs: vec![Requirement::Traffic(self.target.clone())],
            window: Some(self.target.clone()),
            expects_harm: self.claim.expects_harm(),
        }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        let window = window::close(play, index).await?;
        let traffic = play.harness.read(|record| witnesses(record, &self.target, &window));
        Ok(vec![Check::Availability { claim: self.claim, traffic, window }])
    }
}

#[derive(Debug)]
pub struct Latency {
    pub target: String,
    pub percent: f64,
    pub within_ms: Millis,
}

#[async_trait(?Send)]
impl Checker for Latency {
    fn nature(&self) -> Nature {
        let target = || self.target.clone();
        Nature {
            topic: Topic::Speed(target(), self.within_ms),
            needs: vec![
                Requirement::Timeout(target(), self.within_ms),
                Requirement::Traffic(target()),
            ],
            window: Some(target()),
            expects_harm: false,
        }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        let window = window::close(play, index).await?;
        let traffic = play.harness.read(|record| witnesses(record, &self.target, &window));
        Ok(vec![Check::Latency {
            percent: self.percent,
            within_ms: self.within_ms,
            traffic,
            window,
        }])
    }
}

/// The target's traffic from the agents that were outside every fault for the whole window.
pub fn witnesses(record: &Record, target: &str, window: &Window) -> Vec<usize> {
    let own = record.traffic.values().filter(|series| series.traffic.target == target);
    let outside = own.filter(|series| judge::is_outside(record, series, &window.during));
    outside.map(|series| series.traffic.id).collect()
}
