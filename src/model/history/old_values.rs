//! Earlier versions recorded the text of `--set` values, in the command and in errors that quote
//! Helm. It is taken out as such a history is read, so that no new report repeats it.

use std::borrow::Cow;

use serde_json::Value;

use crate::model::text::{LEFT_OUT, Redactor, is_harmless};

/// The fields that quote a program.
const QUOTES: [&str; 4] = ["message", "detail", "refusal", "last_line"];

/// Redacts the `--set` values of a recorded command, if it contains any.
#[derive(Default)]
pub struct OldValues(Option<Redactor>);

impl OldValues {
    pub fn of(command: &str) -> Self {
        let (words, mut redactor) = (shlex::split(command).unwrap_or_default(), None);
        let pairs = words.iter().zip(words.iter().skip(1)).filter_map(|(before, word)| {
            if before == "--set" { Some(&**word) } else { word.strip_prefix("--set=") }
        });
        for (_, value) in pairs.filter_map(|pair| pair.split_once('=')) {
            if value != LEFT_OUT && !is_harmless(value) {
                redactor.get_or_insert_with(Redactor::default).hide_helm_value(value);
            }
        }
        Self(redactor)
    }

    /// Redacts the values in one history line. A line that is not JSON is returned unchanged.
    pub fn clear<'a>(&self, line: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(redactor) = &self.0 else { return line.into() };
        let Ok(mut event) = serde_json::from_slice(line) else { return line.into() };
        clear_quotes(&mut event, redactor);
        event.to_string().into_bytes().into()
    }
}

fn clear_quotes(value: &mut Value, redactor: &Redactor) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        match field {
            Value::String(text) if QUOTES.contains(&&**key) => *text = redactor.clear(text),
            other => clear_quotes(other, redactor),
        }
    }
}
