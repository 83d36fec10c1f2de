//! Plays a scenario on a [`Testbed`](crate::faults::Testbed), and records all that happens.

mod background;
mod changes;
pub mod checks;
mod clients;
mod collector;
mod comeback;
mod cucumber_runner;
mod disturbances;
mod early;
mod ending;
mod fleet;
mod harness;
mod heal;
mod health;
mod hold;
mod in_order;
pub mod jobs;
mod monitors;
mod offset;
mod play;
pub mod preflight;
pub mod preview;
pub mod provision;
mod recorder;
mod runner;
mod script;
mod steps;
pub mod stores;
mod window;
mod written;

use std::sync::LazyLock;

use crate::faults::FAULTS;
use crate::plan::Vocabulary;
use crate::targets::KINDS;
pub use early::Until;
pub use harness::Harness;
pub use heal::heal;
pub use in_order::InOrder;
pub use recorder::Recorder;
pub use runner::*;
pub use script::{AtHole, Script};

/// The registry of targets, faults and checks, for the lower modules that cannot import them.
pub fn vocabulary() -> &'static Vocabulary {
    static ALL: LazyLock<Vocabulary> = LazyLock::new(|| {
        let kinds = KINDS.iter().map(|kind| &kind.plan).collect();
        Vocabulary::new(kinds, FAULTS.iter().map(|fault| &fault.action).collect(), checks::CHECKS)
    });
    &ALL
}
