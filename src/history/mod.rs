//! What happened in a run, as events. Verdicts and reports are made from these alone.

mod check;
mod event;
mod state;

pub use check::*;
pub use event::*;
pub use state::*;
