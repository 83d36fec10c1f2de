//! Matches a step's words against the table's patterns.
//!
//! In a pattern, `is|are` is either word, `[…]` may be left out, `"{name}"` is a quoted name and
//! `{name}` a bare value. `{victim}` stands for each of the victims' patterns, and `{peer}` for a
//! second victim.

use super::Vocabulary;
use super::table::{Sentence, VictimPhrase};
use crate::plan::faults::FaultType;

/// One variant of a sentence: its pattern with the optional parts and `{victim}` expanded.
pub struct Form {
    pub sentence: &'static Sentence,
    pub fault: Option<&'static FaultType>,
    pub victim: Option<&'static VictimPhrase>,
    pub pieces: Vec<Piece>,
}

/// A word of a pattern.
#[derive(Clone)]
pub enum Piece {
    Either(Vec<&'static str>),
    Quoted(&'static str),
    Bare(&'static str),
    /// Any victim phrase. Expanding every pair of victims would make a thousand forms.
    Peer,
}

/// Each slot's name with what the step has there, in order.
pub type Slots = Vec<(&'static str, String)>;

fn pieces_of(pattern: &'static str) -> impl Iterator<Item = Piece> {
    pattern.split_whitespace().map(|word| match word.trim_matches(['"', '{', '}']) {
        name if word.starts_with('"') => Piece::Quoted(name),
        "peer" => Piece::Peer,
        name if word.starts_with('{') => Piece::Bare(name),
        _ => Piece::Either(word.split('|').collect()),
    })
}

impl Form {
    pub fn takes_table(&self) -> bool {
        matches!(self.pieces.last(), Some(Piece::Either(words)) if words[0].ends_with(':'))
    }
}

impl Piece {
    /// Whether `word` matches. Values match loosely, so that a later check can explain a bad one.
    pub fn admits(&self, word: &str) -> bool {
        match self {
            Piece::Either(words) => words.contains(&word),
            Piece::Quoted(_) => word.len() > 1 && word.starts_with('"') && word.ends_with('"'),
            Piece::Peer => ["pod", "node", "zone"].contains(&word.trim_end_matches('s')),
            Piece::Bare("level") => word.starts_with(char::is_alphabetic),
            Piece::Bare(_) => word.starts_with(|c: char| c.is_ascii_digit() || "-.".contains(c)),
        }
    }
}

/// Splits a step at blanks of any kind outside quotes. A word processor's quotes count as `"`.
pub fn words(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quoted = false;
    for c in text.chars().filter(|c| !"\u{ad}\u{200b}\u{2060}\u{feff}".contains(*c)) {
        let c = if "“”„«»".contains(c) { '"' } else { c };
        quoted ^= c == '"';
        match words.last_mut() {
            Some(word) if quoted || !c.is_whitespace() => word.push(c),
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

impl Vocabulary {
    /// Every form of every sentence.
    pub(super) fn forms(&self) -> &[Form] {
        self.forms.get_or_init(|| self.spell_out())
    }

    fn spell_out(&self) -> Vec<Form> {
        let mut forms = Vec::new();
        for sentence in self.groups().flat_map(|(_, sentences)| sentences) {
            let fault =
                self.faults.iter().copied().find(|one| one.sentence.pattern == sentence.pattern);
            let mut shapes = vec![(None, Vec::new())];
            for (index, part) in sentence.pattern.split(['[', ']']).enumerate() {
                let without = if index % 2 == 1 { shapes.clone() } else { Vec::new() };
                for (_, pieces) in &mut shapes {
                    pieces.extend(pieces_of(part));
                }
                shapes.splice(0..0, without);
            }
            if let Some((before, after)) = sentence.pattern.split_once("{victim}") {
                let with = |victim: &'static VictimPhrase| {
                    (
                        Some(victim),
                        [before, victim.pattern, after].into_iter().flat_map(pieces_of).collect(),
                    )
                };
                shapes = self.victims().map(with).collect();
            }
            forms.extend(shapes.into_iter().map(|(victim, pieces)| Form {
                sentence,
                fault,
                victim,
                pieces,
            }));
        }
        forms
    }

    /// The form that these words have.
    pub(super) fn find(&self, words: &[String]) -> Option<(&Form, Slots)> {
        self.forms().iter().find_map(|form| Some((form, self.fit(&form.pieces, words)?)))
    }

    /// The victim that these words name.
    pub(super) fn find_victim(&self, words: &[String]) -> Option<(&'static VictimPhrase, Slots)> {
        self.victims().find_map(|victim| {
            Some((victim, self.fit(&Vec::from_iter(pieces_of(victim.pattern)), words)?))
        })
    }

    fn fit(&self, pieces: &[Piece], words: &[String]) -> Option<Slots> {
        let Some((piece, pieces)) = pieces.split_first() else {
            return words.is_empty().then(Vec::new);
        };
        if let Piece::Peer = piece {
            return (1..words.len()).find_map(|taken| {
                let mut slots = self.fit(pieces, &words[taken..])?;
                self.find_victim(&words[..taken])?;
                slots.insert(0, ("peer", words[..taken].join(" ")));
                Some(slots)
            });
        }
        if !piece.admits(words.first()?) {
            return None;
        }
        // `1m 30s`, `30 seconds` and `99.9 %` are one value each.
        let most = if matches!(piece, Piece::Bare("duration" | "percent")) { 4 } else { 1 };
        (1..=most.min(words.len())).find_map(|taken| {
            let mut slots = self.fit(pieces, &words[taken..])?;
            if let Piece::Quoted(name) | Piece::Bare(name) = piece {
                slots.insert(0, (name, words[..taken].join(" ").trim_matches('"').trim().into()));
            }
            Some(slots)
        })
    }
}
