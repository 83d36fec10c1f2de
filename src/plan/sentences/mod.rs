//! The sentences of a feature, and what each one means.

mod args;
mod claim;
mod manual;
mod nearest;
mod pattern;
mod step;
mod table;
mod vocabulary;

pub use args::{Args, Parsed};
pub use claim::*;
pub(crate) use manual::{markdown, text};
pub(crate) use nearest::{likeness, nearest};
pub(crate) use pattern::words;
pub use step::*;
pub use table::{Group, Sentence, VictimPhrase};
pub use vocabulary::Vocabulary;

/// Why a step does not parse.
#[derive(Debug, PartialEq)]
pub(crate) enum SentenceError {
    /// No sentence has these words.
    Undefined,
    /// A sentence matches, but one of its values is invalid.
    Invalid(String),
}

/// The step that a search puts in a hole to run the scenario with no fault.
pub(crate) const NOTHING_HAPPENS: &str = "nothing happens";
