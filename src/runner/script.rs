//! What is to be played. It is plain data, which need not have come from a file.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;

use crate::explore::Map;
use crate::history::Explored;
use crate::host::fingerprint;
use crate::planner::Scenario;

/// A scenario, with all that decides whom its faults hit.
pub struct Script {
    pub plan: Scenario,
    /// What `this zone` or `this node` means.
    pub this: Option<String>,
    pub rng: Rng,
    /// What it is to a search.
    pub note: Option<Explored>,
    /// Where a hole that is left empty puts what it has seen.
    pub map: Rc<Cell<Option<Map>>>,
}

impl Script {
    /// Its choices are the same whichever other scenarios run, so `--seed` repeats it under any filter.
    pub fn new(plan: Scenario, this: Option<String>, seed: u64) -> Self {
        let info = &plan.info;
        let hash =
            fingerprint([&seed.to_string(), &info.feature, &info.name, &info.round.to_string()]);
        let rng = Rng::with_seed(u64::from_str_radix(&hash, 16).unwrap_or(seed));
        Self { rng, plan, this, note: None, map: Rc::default() }
    }
}
