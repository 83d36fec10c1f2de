//! Spelling suggestions for error messages.

pub(crate) use crate::model::text::typos;

/// The known word that `typed` was most likely meant to be, if any is close.
pub(crate) fn nearest<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let scored = known.into_iter().map(|word| (typos(typed, word), word));
    let close = scored.filter(|(typos, word)| *typos <= (word.chars().count() / 3).max(1));
    close.min_by_key(|(typos, _)| *typos).map(|(_, word)| word)
}

pub(crate) fn did_you_mean(meant: &str) -> String {
    format!("did you mean `{meant}`?")
}

/// Offers the nearest known word, or else lists them.
pub(crate) fn hint<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest(typed, known.iter().copied()) {
        Some(word) => did_you_mean(word),
        None if known.is_empty() => "there are none".into(),
        None if known.len() > 20 => format!("use one of: {}, …", known[..20].join(", ")),
        None => format!("use one of: {}", known.join(", ")),
    }
}
