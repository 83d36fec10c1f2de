//! `zonefall.yaml`.

mod model;
mod target;

pub use model::*;
pub use target::*;
