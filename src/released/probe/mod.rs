//! The probe agent: its image, and the calls that it answers.

pub mod protocol;

pub use crate::prober::image;
