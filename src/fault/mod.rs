//! Faults: whom they hit, whether they may, how they are done, and how they are undone.

mod drain;
pub mod guards;
pub mod holder;
mod inject;
mod journal;
mod node;
mod on_nodes;
mod on_pods;
pub mod placement;
mod power;
pub mod recovery;
mod undo;
pub mod victims;

pub use inject::{Injector, Landing, Reaction, in_effect, keep_holding};
pub use journal::{Entry, Journal};
pub use undo::Undo;
