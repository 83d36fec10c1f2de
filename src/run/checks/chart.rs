//! Whether the chart refuses to render some values.

use anyhow::Result;
use async_trait::async_trait;

use super::Checker;
use crate::cluster::error::NoEvidence;
use crate::cluster::spec::Values;
use crate::model::checks::Check;
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[Sentence {
    pattern: "the stack refuses the values:",
    example: "the stack refuses the values:",
    meaning: "The chart does not render with these Helm values.",
    build: |a| Refuses(a.values.clone()).step(),
}];

#[derive(Debug)]
pub struct Refuses(pub Values);

#[async_trait(?Send)]
impl Checker for Refuses {
    fn nature(&self) -> Nature {
        Nature {
            topic: Topic::Chart,
            needs: vec![Requirement::Chart(self.0.clone())],
            window: None,
            expects_harm: false,
        }
    }

    async fn gather(&self, play: &mut Play, _: usize) -> Result<Vec<Check>> {
        // A broken chart refuses any values, so first check that it renders with the config's own.
        let stack = play.harness.stack();
        let mut refusal = None;
        for (plain, changed) in stack.releases(&Values::new()).iter().zip(stack.releases(&self.0)) {
            if let Some(why) = plain.refusal().await? {
                anyhow::bail!(NoEvidence(format!(
                    "the chart refuses the config's own values: {why}"
                )));
            }
            refusal = refusal.or(changed.refusal().await?);
        }
        Ok(vec![Check::ValuesRefused { refusal }])
    }
}
