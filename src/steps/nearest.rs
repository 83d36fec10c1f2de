//! The sentence that some words were meant to be.

use super::pattern::{self, FORMS, Form, Piece};
use crate::input::typos;

/// No sentence is longer, so longer text is not compared.
const MAX_WORDS: usize = 20;
const MAX_BYTES: usize = 300;

/// The nearest sentence, with the user's own names and numbers in it, if one is near at all.
pub(crate) fn nearest(text: &str) -> Option<String> {
    let words = pattern::words(text);
    best(&words, FORMS.iter()).filter(|(score, _)| *score >= 0.4).map(|(_, sentence)| sentence)
}

/// How much `text` resembles a sentence: 1 if it is one, and 0 if half of its words are foreign.
pub(crate) fn likeness(text: &str) -> f64 {
    let words = pattern::words(text);
    if pattern::find(&words).is_some() {
        return 1.0;
    }
    let plausible = FORMS.iter().filter(|form| {
        let size = form.pieces.len();
        size.abs_diff(words.len()) <= 1 && shared(form, &words) * 2 > size.max(words.len())
    });
    best(&words, plausible).map_or(0.0, |(score, _)| score)
}

fn best<'a>(words: &[String], forms: impl Iterator<Item = &'a Form>) -> Option<(f64, String)> {
    let typed = words.join(" ").to_lowercase();
    if words.len() > MAX_WORDS || typed.len() > MAX_BYTES {
        return None;
    }
    // Comparing letters is slow, so only the forms with the most words in common get that far.
    let mut forms: Vec<_> = forms.collect();
    forms.sort_by_cached_key(|form| form.pieces.len() + 2 * (MAX_WORDS - shared(form, words)));
    let scored = forms.iter().take(30).map(|form| {
        let sentence = fill(form, words);
        (strsim::normalized_levenshtein(&typed, &sentence.to_lowercase()), sentence)
    });
    scored.rev().max_by(|a, b| a.0.total_cmp(&b.0))
}

fn shared(form: &Form, words: &[String]) -> usize {
    form.pieces.iter().filter(|piece| words.iter().any(|word| piece.admits(word))).count()
}

/// Spells a form out, as close to `words` as it allows.
fn fill(form: &Form, words: &[String]) -> String {
    let mut spare: Vec<_> = words.iter().map(|word| word.trim_end_matches(['.', ','])).collect();
    let mut sentence: Vec<String> = Vec::new();
    for (index, piece) in form.pieces.iter().enumerate() {
        let (Piece::Quoted(slot) | Piece::Bare(slot)) = piece else {
            let Piece::Either(choices) = piece else { continue };
            let distance = |choice: &&&str| words.iter().map(|word| typos(word, choice)).min();
            sentence.extend(choices.iter().min_by_key(distance).map(|word| word.to_string()));
            continue;
        };
        let own = spare.iter().position(|word| match *slot {
            "level" => word.len() > 2 && !word.contains(|c: char| c.is_lowercase() || c == '"'),
            _ => piece.admits(word),
        });
        sentence.push(match own {
            Some(at) => spare.remove(at).into(),
            None if matches!(piece, Piece::Bare(_)) => sample(slot).into(),
            None => {
                // A name whose quotes are missing or wrong stands where the quoted one should.
                let word = words.get(index).filter(|_| words.len() == form.pieces.len());
                let name = word.map(|word| word.trim_matches(['"', '\'', '‘', '’', '`']));
                format!("\"{}\"", name.unwrap_or(slot))
            }
        });
    }
    sentence.join(" ")
}

fn sample(slot: &str) -> &'static str {
    match slot {
        "duration" => "30s",
        "percent" => "99.9%",
        "level" => "LOCAL_QUORUM",
        _ => "3",
    }
}
