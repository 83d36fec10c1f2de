//! Finds a wrong login before the first fault, for stores that a scenario first uses after it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde::de::IgnoredAny;
use tokio::time::timeout;

use crate::cluster::error::BadInput;
use crate::plan::sentences::{Disturbance, Requirement, Step};
use crate::plan::targets::{Ability, Work};
use crate::run::play::Play;
use crate::targets::prober::protocol::Request;

/// A store rejects a bad login at once. A timeout is ignored, and left to the step that uses the store.
const PATIENCE: Duration = Duration::from_secs(5);

/// `index` is the fault's step.
pub async fn try_all(play: &mut Play, index: usize) -> Result<()> {
    let (earlier, later) = play.script.plan.steps.split_at(index);
    for target in first_used_in(later, earlier) {
        let stores = play.stores().await?;
        let access = stores.access(&target).await?;
        let request = match access.target.can(Ability::Members) {
            true => Request::Describe { access },
            // Its scratch area is still empty, so this only logs in.
            false => Request::Remove { access, all: false },
        };
        match timeout(PATIENCE, stores.agent.call::<IgnoredAny>(&request)).await {
            Ok(Err(error)) if error.is::<BadInput>() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn first_used_in(later: &[Step], earlier: &[Step]) -> BTreeSet<String> {
    let store = |step: &Step| match step {
        Step::Traffic { target, work: Work::Write(_) | Work::Read(_), .. } => Some(target.clone()),
        Step::Check(claim) => claim.nature.needs.iter().find_map(|need| match need {
            Requirement::Able(target, _, Ability::Voters | Ability::Standbys) => {
                Some(target.clone())
            }
            _ => None,
        }),
        _ => None,
    };
    // A command or an upgrade may create the store or its user.
    let may_change_it = |step: &Step| {
        matches!(step, Step::Disturb(Disturbance::Command(_) | Disturbance::Upgrade(_)))
    };
    let tried: BTreeSet<_> = earlier.iter().filter_map(store).collect();
    let used = later.iter().take_while(|step| !may_change_it(step)).filter_map(store);
    used.filter(|target| !tried.contains(target)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_tried_unless_it_has_been_or_may_not_exist_yet() {
        let steps = [
            r#""a" takes writes"#,
            "a random zone is killed",
            r#""a" has 2 standbys"#,
            r#""b" has 3 voters"#,
            r#""c" takes reads"#,
            r#""d" takes requests"#,
            r#"the command "seed" is run"#,
            r#""e" takes writes"#,
        ];
        let steps = steps.map(|text| crate::run::vocabulary().meaning(text).unwrap());
        assert_eq!(Vec::from_iter(first_used_in(&steps[1..], &steps[..1])), ["b", "c"]);
    }
}
