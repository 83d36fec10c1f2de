//! `holds no election` reads the leader's term wherever a window could open, and again when it closes.

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{Checker, evidence, window};
use crate::model::checks::{Check, Term};
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::plan::targets::Ability;
use crate::run::play::Play;
use crate::run::stores::StoreClient;
use crate::targets::prober::protocol::Request;

pub const SENTENCES: &[Sentence] = &[Sentence {
    pattern: r#""{target}" holds no election"#,
    example: r#""kv" holds no election"#,
    meaning: "Its leader and term at the window's end are those of its start.",
    build: |a| NoElection(a.text("target")?).step(),
}];

#[derive(Debug)]
pub struct NoElection(pub String);

#[async_trait(?Send)]
impl Checker for NoElection {
    fn nature(&self) -> Nature {
        Nature {
            topic: Topic::Cluster,
            needs: vec![Requirement::Able(self.0.clone(), "elections", Ability::Leader)],
            window: Some(self.series()),
            expects_harm: false,
        }
    }

    async fn before_window(&self, play: &mut Play) -> Result<bool> {
        let term = self.look(&play.stores().await?).await?;
        play.monitors.put(self.series(), term);
        Ok(true)
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        window::close(play, index).await?;
        let after = self.look(&play.stores().await?).await?;
        let before = play.monitors.put(self.series(), after.clone());
        Ok(vec![Check::Election { before: before.context("the term was never looked at")?, after }])
    }
}

impl NoElection {
    fn series(&self) -> String {
        format!("{} elections", self.0)
    }

    async fn look(&self, stores: &StoreClient) -> Result<Result<Term, String>> {
        let request = Request::Term { access: stores.access(&self.0).await? };
        evidence(stores.agent.call(&request).await)
    }
}
