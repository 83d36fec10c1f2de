//! What happened in a run, as events. Verdicts and reports are made from these alone.

mod background;
mod event;
mod explored;
mod fault;
mod file;
mod notes;
mod old_values;
mod record;
mod series;
mod state;
mod step;
mod timetable;

pub use background::*;
pub use event::*;
pub use explored::*;
pub use fault::*;
pub use file::{FILE, ReadError, Run, Writer};
pub use notes::*;
pub use record::{Ended, Heal, Record, StepRecord};
pub use series::{Failed, Series};
pub use state::*;
pub use step::*;
pub use timetable::*;
