//! Faults: whom they hit, whether they may, how they are done, and how they are undone.

mod fault;
pub mod guards;
mod inject;
mod journal;
pub mod means;
pub mod placement;
pub mod recovery;
mod undo;
pub mod victims;

mod cordon;
mod drain;
mod freeze;
mod kill;
mod kubelet;
mod partition;
mod remove;
mod stop;

pub use fault::{Effect, Listed};
pub use inject::{Injector, Landing, Reaction, in_effect, keep_holding};
pub use journal::{Journal, JournalEntry};
pub use undo::Undo;

use crate::history::Action;

/// Every fault that has a victim.
pub static FAULTS: &[Listed] = &[
    Listed::of::<cordon::Cordon>(),
    Listed::of::<drain::Drain>(),
    Listed::of::<kill::Kill>(),
    Listed::of::<stop::Stop>(),
    Listed::of::<freeze::Freeze>(),
    Listed::of::<partition::Partition>(),
    Listed::of::<remove::Remove>(),
    Listed::of::<kubelet::StopKubelet>(),
];

/// The fault that the history calls by this action.
pub fn listed(action: Action) -> Option<&'static Listed> {
    FAULTS.iter().find(|fault| fault.action == action)
}
