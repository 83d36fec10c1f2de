//! From a trial that failed to a finding: shrunk, confirmed, and written as a feature.

use anyhow::{Context, Result};

use super::hunt::{Played, PromiseSearch};
use crate::cluster::host::{output, progress};
use crate::explore::{self, Move, Promise, Shrinker};
use crate::model::history::{Cause, Explored, Purpose};
use crate::report;
use crate::run::vocabulary;

const CONFIRMATIONS: usize = 3;

impl PromiseSearch<'_, '_> {
    /// Shrinks a failure and confirms it, unless its cause is known.
    pub async fn follow_up(&mut self, trial: Vec<Move>, played: Played) -> Result<()> {
        let failed = played.attempt.failed.first().context("a failure has no step")?.clone();
        let feature = explore::file_name(self.promise, self.search.trials.get());
        let mut cause = explore::cause(self.map, &failed, &trial, &played.hit);
        let mut shrinker = Shrinker::new(self.map, &self.search.limits.means, trial, played.hit);
        let (mut promise, mut is_new) = (played.promise, true);
        loop {
            if is_new {
                let earlier = self.known.iter().find(|(known, _)| explore::explains(known, &cause));
                if let Some((_, earlier)) = earlier {
                    progress::say(&format!("this has the cause that {earlier} shows"));
                    self.note(Explored::Again { feature: earlier.clone() });
                    // The file exists only if the duplicate was recognised during shrinking.
                    let _ = std::fs::remove_file(self.ground.run.out.join(&feature));
                    return Ok(());
                }
                self.write(&feature, &promise, std::slice::from_ref(&shrinker.best), &failed)?;
                self.keep(&feature, &cause).await?;
            }
            let Some(smaller) = shrinker.next() else { break };
            let played = self.play(&promise, &smaller, Purpose::Shrink, 1).await?;
            is_new = played.attempt.failed.contains(&failed);
            if is_new {
                cause = explore::cause(self.map, &failed, &smaller, &played.hit);
                shrinker.failed(played.hit);
                promise = played.promise;
            }
        }
        if self.confirm(&promise, &shrinker.best, &feature, &cause).await? {
            self.known.push((cause, feature));
        }
        self.report().await
    }

    /// Plays the smallest trial again, and returns whether it ever failed as before.
    async fn confirm(
        &mut self,
        promise: &Promise,
        smallest: &[Move],
        feature: &str,
        cause: &Cause,
    ) -> Result<bool> {
        let fails = |played: Played| played.attempt.failed.contains(&cause.failed);
        let mut members = explore::on_each_member(self.map, smallest);
        if let Some(other) = members.get(1) {
            match fails(self.play(promise, other, Purpose::Shrink, 1).await?) {
                true => members.truncate(1),
                false => self.write(feature, promise, &members, &cause.failed)?,
            }
        }
        // A new deployment shows that the finding needs nothing that an earlier trial left.
        self.ground.mark_dirty();
        let mut trial = smallest;
        for member in members.iter().filter(|_| members.len() > 1) {
            if fails(self.play(promise, member, Purpose::Shrink, 1).await?) {
                self.keep(feature, cause).await?;
                trial = member;
                break;
            }
        }
        let mut has_repeated = false;
        for round in 1..=CONFIRMATIONS {
            has_repeated |= fails(self.play(promise, trial, Purpose::Confirm, round).await?);
        }
        Ok(has_repeated)
    }

    fn write(
        &self,
        feature: &str,
        promise: &Promise,
        trials: &[Vec<Move>],
        failed: &str,
    ) -> Result<()> {
        let path = self.ground.run.out.join(feature);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))
            .with_context(|| output::cannot_write(&path))?;
        output::write(&path, explore::feature(promise, trials, failed)?)
    }

    /// Records the latest scenario as the finding and writes the reports, in case of a crash or Ctrl-C.
    async fn keep(&self, feature: &str, cause: &Cause) -> Result<()> {
        self.note(Explored::Found { feature: feature.into(), cause: cause.clone() });
        self.report().await
    }

    /// Rewrites the reports on another thread: a long history takes seconds, and the lease needs renewing.
    async fn report(&self) -> Result<()> {
        let out = self.ground.run.out.clone();
        tokio::task::spawn_blocking(move || report::rewrite(&out, vocabulary())).await?.map(drop)
    }
}
