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

/// Why a step has no meaning.
#[derive(Debug, PartialEq)]
pub(crate) enum SentenceError {
    /// No sentence has these words.
    Undefined,
    /// The words are a sentence's, but something in it is wrong.
    Invalid(String),
}

/// The words that a search puts in a promise's hole, to play it with no fault.
pub(crate) const NOTHING_HAPPENS: &str = "nothing happens";
