//! The sentences of a feature, and what each one means.

mod args;
mod manual;
mod nearest;
mod pattern;
mod step;
mod table;

pub use args::{Args, Parsed};
pub(crate) use manual::{markdown, text};
pub(crate) use nearest::{likeness, nearest};
pub(crate) use pattern::words;
pub use step::*;
pub use table::{Sentence, VictimPhrase};

use std::path::Path;

use crate::configuration::Values;

/// Why a step has no meaning.
#[derive(Debug, PartialEq)]
pub(crate) enum SentenceError {
    /// No sentence has these words.
    Undefined,
    /// The words are a sentence's, but something in it is wrong.
    Invalid(String),
}

/// Reads a sentence, with the table of values under it. Paths are relative to `dir`.
///
/// Names are not looked up, so the level of traffic is only what the sentence says.
pub(crate) fn parse(text: &str, values: Option<Values>, dir: &Path) -> Result<Step, SentenceError> {
    let words = pattern::words(text);
    let (form, slots) = pattern::find(&words).ok_or(SentenceError::Undefined)?;
    let values = match (form.takes_table(), values) {
        (true, None) => Err("a table of values must follow, with rows like `| key | value |`"),
        (false, Some(_)) => Err("this sentence takes no table"),
        (_, values) => Ok(values.unwrap_or_default()),
    };
    let values = values.map_err(|message| SentenceError::Invalid(message.into()))?;
    let args = args::Args { words: &words, slots, values, dir, victim: form.victim };
    (form.sentence.build)(&args).map_err(SentenceError::Invalid)
}

/// What a recorded step meant, as far as its words say. A history does not keep its table.
pub(crate) fn meaning(text: &str) -> Option<Step> {
    let with = |values| parse(text, values, Path::new("")).ok();
    with(None).or_else(|| with(Some(Values::new())))
}

/// The words that a search puts in a promise's hole, to play it with no fault.
pub(crate) const NOTHING_HAPPENS: &str = "nothing happens";

/// Whether a recorded step has the words of any sentence.
pub(crate) fn is_known(text: &str) -> bool {
    text == NOTHING_HAPPENS || pattern::find(&pattern::words(text)).is_some()
}
