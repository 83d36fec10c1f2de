//! What happened in a run, as events. Verdicts and reports are made from these alone.

mod background;
mod check;
mod event;
mod explored;
pub(crate) mod fault;
mod file;
mod inner;
mod notes;
mod record;
mod series;
mod state;

pub(crate) use background::*;
pub use check::*;
pub use event::*;
pub(crate) use explored::*;
pub(crate) use file::Reader;
pub use file::{FILE, ReadError, Run, Writer};
pub(crate) use inner::*;
pub(crate) use notes::*;
pub use record::{Ended, FaultRecord, Heal, Record, StepRecord};
pub use series::{Failed, Series};
pub use state::*;
