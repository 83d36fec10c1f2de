//! Spelling suggestions for error messages.

/// The edit distance between two words, ignoring case.
pub(crate) fn typos(typed: &str, meant: &str) -> usize {
    // The distance is quadratic, and text this far apart in length is no near miss.
    match typed.len().abs_diff(meant.len()) {
        apart if apart > 40 => apart,
        _ => strsim::osa_distance(&typed.to_lowercase(), &meant.to_lowercase()),
    }
}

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
