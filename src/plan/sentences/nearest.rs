//! Suggests the sentence that a mistyped step was meant to be.

use super::Vocabulary;
use super::pattern::{self, Form, Piece};
use crate::plan::input::typos;

/// No sentence is longer, so longer text is not compared.
const MAX_WORDS: usize = 28;
const MAX_BYTES: usize = 300;

/// The nearest sentence, with the user's own names and numbers in it, if one is near at all.
pub(crate) fn nearest(vocabulary: &Vocabulary, text: &str) -> Option<String> {
    let words = pattern::words(text);
    let rank = |(score, sentence): &(f64, String)| {
        let offered = pattern::words(sentence);
        let kept: usize = words.iter().filter(|word| offered.contains(word)).map(String::len).sum();
        // `no writes are lost` must not be corrected into its opposite.
        let flipped = u8::from(negates(&words) != negates(&offered));
        score + kept as f64 / words.concat().len() as f64 - f64::from(flipped)
    };
    let ranked = scored(vocabulary, &words, vocabulary.forms().iter(), 30).into_iter().rev();
    let (score, sentence) = ranked.max_by(|a, b| rank(a).total_cmp(&rank(b)))?;
    (score >= 0.4).then_some(())?;
    // The user's values, or the samples, may not suit the sentence. Its example always does, but for a path.
    let (form, slots) = vocabulary.find(&pattern::words(&sentence))?;
    let is_valid =
        vocabulary.meaning(&sentence).is_some() || slots.iter().any(|(slot, _)| *slot == "path");
    Some(if is_valid { sentence } else { form.sentence.example.into() })
}

fn negates(words: &[String]) -> bool {
    words.iter().any(|word| ["no", "not", "never"].contains(&&*word.to_lowercase()))
}

/// How much `text` resembles a sentence: 1 if it is one, and 0 if it shares hardly a word with any.
pub(crate) fn likeness(vocabulary: &Vocabulary, text: &str) -> f64 {
    let words = pattern::words(text);
    if vocabulary.find(&words).is_some() {
        return 1.0;
    }
    let plausible = vocabulary.forms().iter().filter(|form| {
        let size = form.pieces.len();
        size.abs_diff(words.len()) <= 1 && shared(form, &words) * 3 >= size
    });
    scored(vocabulary, &words, plausible, 5).iter().map(|(score, _)| *score).fold(0.0, f64::max)
}

/// Fills in the `most` likeliest `forms`, and scores each by Levenshtein similarity to `words`.
fn scored<'a>(
    vocabulary: &Vocabulary,
    words: &[String],
    forms: impl Iterator<Item = &'a Form>,
    most: usize,
) -> Vec<(f64, String)> {
    let typed = words.join(" ").to_lowercase();
    if words.len() > MAX_WORDS || typed.len() > MAX_BYTES {
        return Vec::new();
    }
    // Comparing letters is slow, so only the `most` forms that share the most words get that far.
    let mut forms: Vec<_> = forms.collect();
    forms.sort_by_cached_key(|form| form.pieces.len() + 2 * (MAX_WORDS - shared(form, words)));
    let scored = forms.iter().take(most).map(|form| {
        let sentence = fill(vocabulary, form, words);
        (strsim::normalized_levenshtein(&typed, &sentence.to_lowercase()), sentence)
    });
    scored.collect()
}

/// How many of a form's pieces are among `words`. A word that starts alike counts, as a misspelling.
fn shared(form: &Form, words: &[String]) -> usize {
    let is_there = |piece: &&Piece| match piece {
        Piece::Either(choices) => {
            let start = choices[0].get(..3);
            words.iter().any(|word| piece.admits(word) || start.is_some() && word.get(..3) == start)
        }
        _ => words.iter().any(|word| piece.admits(word)),
    };
    form.pieces.iter().filter(is_there).count()
}

/// Writes a form as a sentence, using the names and numbers in `words` where they fit.
fn fill(vocabulary: &Vocabulary, form: &Form, words: &[String]) -> String {
    let mut spare: Vec<_> = words.iter().map(|word| word.trim_end_matches(['.', ','])).collect();
    let mut sentence: Vec<String> = Vec::new();
    for (index, piece) in form.pieces.iter().enumerate() {
        if let Piece::Peer = piece {
            sentence.push(peer(vocabulary, words).unwrap_or(r#"zone "zone-b""#.into()));
            continue;
        }
        let (Piece::Quoted(slot) | Piece::Bare(slot)) = piece else {
            let Piece::Either(choices) = piece else { continue };
            let distance = |choice: &&&str| words.iter().map(|word| typos(word, choice)).min();
            sentence.extend(choices.iter().min_by_key(distance).map(|word| word.to_string()));
            continue;
        };
        let own = spare.iter().position(|word| match *slot {
            "level" => word.len() > 2 && !word.contains(|c: char| c.is_lowercase() || c == '"'),
            "duration" | "percent" => piece.admits(word),
            _ if matches!(piece, Piece::Bare(_)) => word.parse::<u32>().is_ok(),
            _ => piece.admits(word),
        });
        sentence.push(match own {
            Some(at) => spare.remove(at).into(),
            None if matches!(piece, Piece::Bare(_)) => sample(slot).into(),
            None => {
                // The name's quotes may be missing or wrong, so take the word at the same position.
                let word = words.get(index).filter(|_| words.len() == form.pieces.len());
                let name = word.map(|word| word.trim_matches(['"', '\'', '‘', '’', '`']));
                format!("\"{}\"", name.unwrap_or(slot))
            }
        });
    }
    sentence.join(" ")
}

/// The victim that follows `and`, if that is spelt right.
fn peer(vocabulary: &Vocabulary, words: &[String]) -> Option<String> {
    let rest = &words[words.iter().position(|word| word == "and")? + 1..];
    let mut starts = (1..=rest.len()).rev().map(|taken| &rest[..taken]);
    starts.find(|start| vocabulary.find_victim(start).is_some()).map(|start| start.join(" "))
}

fn sample(slot: &str) -> &'static str {
    match slot {
        "duration" => "30s",
        "percent" => "99.9%",
        "level" => "LOCAL_QUORUM",
        _ => "3",
    }
}
