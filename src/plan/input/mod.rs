//! What the readers of features and of the config share: files, mistakes in them, and hints.

mod duration;
mod problem;
mod size;
mod source;
mod suggest;

pub(crate) use duration::{duration, positive_duration};
pub use problem::Problems;
pub(crate) use problem::{Excerpt, Problem, ProblemKind, SHOWN};
pub(crate) use size::{cores, memory, size};
pub(crate) use source::{Source, existing};
pub(crate) use suggest::{did_you_mean, hint, nearest, typos};
