//! The control: a promise must hold with no fault, or its trials would prove nothing.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::clean_start::SearchCluster;
use super::survey;
use crate::cluster::error::{BadInput, NoEvidence};
use crate::explore::{Map, Promise};
use crate::model::history::{Explored, TroubleKind};
use crate::model::judge::{self, Verdict};
use crate::run::{AtHole, Script};

/// Plays the promise with no fault, and returns the map that it read at the hole. If it does not pass where
/// trials have been played, a new deployment tells whether they are to blame.
pub async fn play(
    ground: &mut SearchCluster<'_>,
    promise: &Promise,
    note: Option<Explored>,
) -> Result<Map> {
    let error = match once(ground, promise, note).await? {
        Ok(map) => return Ok(map),
        Err(error) => error,
    };
    let Some(blame) = ground.give_up().filter(|_| !ground.is_clean()) else { return Err(error) };
    let map = once(ground, promise, None).await??;
    ground.note(blame);
    Ok(map)
}

/// The inner error says why it did not pass.
async fn once(
    ground: &mut SearchCluster<'_>,
    promise: &Promise,
    note: Option<Explored>,
) -> Result<Result<Map>> {
    let map = Rc::new(Cell::new(None));
    let (slot, own) = (map.clone(), promise.clone());
    let at_hole: AtHole = Box::new(|bed, stores| {
        Box::pin(async move {
            slot.set(Some(survey::map(&bed.cluster, &bed.config, &own, stores.as_ref()).await?));
            Ok(())
        })
    });
    let script = Script {
        note,
        at_hole: Some(at_hole),
        ..Script::new(promise.control(), None, ground.run.seed)
    };
    ground.play(script).await?;
    ground.go_on()?;
    let (result, is_bad_input) = ground.run.recorder.read(|record| {
        let mut troubles = record.steps.iter().filter_map(|step| step.trouble.as_ref());
        (judge::scenario(record), troubles.any(|trouble| trouble.kind == TroubleKind::Input))
    });
    let (title, why) = (promise.title(), result.reason.unwrap_or_default());
    Ok(match result.verdict {
        Verdict::Pass => Ok(map.take().context("the hole was never reached")?),
        Verdict::Fail => {
            Err(BadInput(format!("{title} already fails with no fault: {why}")).into())
        }
        _ if is_bad_input => bail!(BadInput(format!("{title} cannot be played: {why}"))),
        _ => Err(NoEvidence(format!("{title} does not pass even with no fault: {why}")).into()),
    })
}
