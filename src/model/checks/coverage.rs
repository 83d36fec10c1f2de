//! Decides whether polling covered a window without gaps.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::history::Millis;
use crate::model::judge::{Judgement, words};

/// A state that consecutive polls all saw, and the time from the first poll to the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span<T> {
    pub during: Range<Millis>,
    pub state: T,
}

/// The longest gap between polls that a passing window may have.
pub const LONGEST_GAP: Millis = 10_000;

/// The spans that bear on a window: the last that began by its start, and those that began in it.
pub(crate) fn within<'a, T>(seen: &'a [Span<T>], window: &Range<Millis>) -> &'a [Span<T>] {
    let begun = |at: Millis| seen.iter().take_while(|span| span.during.start <= at).count();
    let first = begun(window.start).saturating_sub(1);
    &seen[first..begun(window.end).max(first)]
}

/// Returns an inconclusive judgement if polling began late or had a gap in the window.
pub(crate) fn gap<T>(spans: &[Span<T>], window: &Range<Millis>) -> Option<Judgement> {
    if spans.first().is_none_or(|first| first.during.start > window.start) {
        return Some(Judgement::inconclusive("nothing had looked when the window opened"));
    }
    let next_looks = spans.iter().skip(1).map(|span| span.during.start).chain([window.end]);
    let gaps =
        spans.iter().zip(next_looks).map(|(span, next)| next.saturating_sub(span.during.end));
    let longest = gaps.max().filter(|longest| *longest > LONGEST_GAP)?;
    Some(Judgement::inconclusive(format!("no look got an answer for {}", words::span(longest))))
}

/// Formats a span's start as an offset into the window.
pub(crate) fn moment<T>(span: &Span<T>, window: &Range<Millis>) -> String {
    format!("{} into the window", words::span(span.during.start.saturating_sub(window.start)))
}
