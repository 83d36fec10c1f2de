//! The sentences of a feature, and what each one means.

mod step;

pub use step::*;
