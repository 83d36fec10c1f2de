//! Judges the alerts that fired in a window.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::coverage::{gap, moment, within};
use super::{Span, Window};
use crate::model::history::Millis;
use crate::model::judge::{Judgement, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertClaim {
    Raises { alert: String, within_ms: Millis },
    Quiet,
}

/// What a target's alerting rules say at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AlertState {
    pub firing: BTreeSet<Alert>,
    /// Alerts whose condition holds, but not yet for long enough to fire.
    pub pending: BTreeSet<Alert>,
    /// The rules that could not be evaluated.
    pub broken: BTreeSet<String>,
    /// The oldest and newest of the rules' last evaluation times, by the target's clock. `None` if there is
    /// no rule.
    pub evaluated: Option<Range<Millis>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alert {
    pub name: String,
    /// The labels that distinguish this alert from others of the same rule, such as `job=web`.
    pub labels: String,
}

type Spans = [Span<AlertState>];

pub(super) fn check(claim: &AlertClaim, window: &Window, seen: &Spans) -> Judgement {
    let spans = within(seen, &window.during);
    match (claim, spans) {
        (_, []) => Judgement::inconclusive("the alerts were never seen"),
        (AlertClaim::Raises { alert, within_ms }, _) => raises(alert, *within_ms, window, spans),
        (AlertClaim::Quiet, _) => quiet(&window.during, spans),
    }
}

fn raises(name: &str, limit: Millis, window: &Window, spans: &Spans) -> Judgement {
    let is_among = |alerts: &BTreeSet<Alert>| alerts.iter().any(|alert| alert.name == name);
    let (first, last) = (&spans[0], &spans[spans.len() - 1]);
    if let Some(unseen) = gap(&spans[..1], &(window.during.start..window.during.start)) {
        return unseen;
    }
    if is_among(&first.state.firing) || is_among(&first.state.pending) {
        return Judgement::inconclusive(format!("{name} was firing or pending before the fault"));
    }
    let fired = spans.iter().find(|span| is_among(&span.state.firing));
    let after = fired.map(|span| span.during.start.saturating_sub(window.disturbed));
    let still = is_among(&last.state.firing);
    let detail = match after.map(words::span) {
        Some(after) if still => format!("{name} was firing {after} after the fault"),
        Some(after) => format!("{name} was firing {after} after the fault, and has stopped"),
        None if is_among(&last.state.pending) => format!("{name} is only pending"),
        None if last.state.broken.contains(name) => {
            format!("the rule of {name} cannot be evaluated")
        }
        None => format!("{name} did not fire"),
    };
    if still && after.is_some_and(|after| after <= limit) {
        // The alert must still be firing at the window's end, so the last poll must be recent.
        let end = window.during.end;
        return gap(&spans[spans.len() - 1..], &(end..end)).unwrap_or(Judgement::of(true, detail));
    }
    gap(spans, &window.during).unwrap_or(Judgement::of(false, detail))
}

fn quiet(window: &Range<Millis>, spans: &Spans) -> Judgement {
    let named = |alert: &Alert| format!("{}{{{}}}", alert.name, alert.labels);
    let raised = spans.iter().zip(&spans[1..]).flat_map(|(before, after)| {
        let new = after.state.firing.difference(&before.state.firing);
        new.map(|alert| format!("{} fired {}", named(alert), moment(after, window)))
    });
    let raised = words::list(raised, "; ");
    if !raised.is_empty() {
        return Judgement::of(false, raised);
    }
    let (first, last) = (&spans[0].state, &spans[spans.len() - 1].state);
    let broken: BTreeSet<_> = spans.iter().flat_map(|span| &span.state.broken).collect();
    let doubt = match first.evaluated.as_ref().zip(last.evaluated.as_ref()) {
        None => "it has no alerting rule".into(),
        _ if !broken.is_empty() => format!("{} could not be evaluated", words::list(broken, ", ")),
        Some((before, after)) if after.start <= before.end => {
            "some rule was not evaluated in the window; let more time pass".into()
        }
        _ if !last.pending.is_empty() => {
            let pending = words::list(last.pending.iter().map(named), ", ");
            format!("{pending} had neither fired nor cleared, and was still pending")
        }
        _ => return gap(spans, window).unwrap_or(Judgement::of(true, "none began to fire")),
    };
    Judgement::inconclusive(doubt)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::judge::Verdict;
    use crate::model::judge::Verdict::*;

    /// One poll every 5 s. In each, `Down` is firing (`f`), pending (`p`), broken (`b`), inactive (`-`) or
    /// not observed (`?`). `Watchdog` always fires.
    fn looks(looks: &str) -> Vec<Span<AlertState>> {
        let alert = |name: &str| Alert { name: name.into(), labels: String::new() };
        let span = |(at, look): (Millis, char)| {
            let mut state = AlertState { evaluated: Some(at..at), ..AlertState::default() };
            state.firing.insert(alert("Watchdog"));
            state.firing.extend((look == 'f').then(|| alert("Down")));
            state.pending.extend((look == 'p').then(|| alert("Down")));
            state.broken.extend((look == 'b').then(|| "Down".into()));
            (look != '?').then_some(Span { during: at..at, state })
        };
        (0..).step_by(5000).zip(looks.chars()).filter_map(span).collect()
    }

    /// The verdicts of `raises the alert "Down" within 20s` and of `raises no alert`.
    fn verdicts(seen: &Spans) -> [Verdict; 2] {
        let raises = AlertClaim::Raises { alert: "Down".into(), within_ms: 20_000 };
        let window = Window { during: 0..30_000, disturbed: 0 };
        [raises, AlertClaim::Quiet].map(|claim| check(&claim, &window, seen).verdict)
    }

    #[test]
    fn an_alert_must_begin_after_the_fault_and_in_time_and_last() {
        for (seen, expected) in [
            ("-ppffff", [Pass, Fail]),
            ("-------", [Fail, Pass]),
            ("-pppppp", [Fail, Inconclusive]),
            ("-ppp---", [Fail, Pass]),
            ("-ppppff", [Fail, Fail]),
            ("-ff----", [Fail, Fail]),
            ("fffffff", [Inconclusive, Pass]),
            ("ppfffff", [Inconclusive, Fail]),
            ("--b----", [Fail, Inconclusive]),
            ("--???--", [Inconclusive, Inconclusive]),
            ("?------", [Inconclusive, Inconclusive]),
            ("-ff????", [Inconclusive, Fail]),
            ("???????", [Inconclusive, Inconclusive]),
        ] {
            assert_eq!(verdicts(&looks(seen)), expected, "{seen}");
        }
    }

    #[test]
    fn silence_proves_nothing_unless_every_rule_was_evaluated() {
        for evaluated in [None, Some(0..0)] {
            let mut seen = looks("-------");
            seen.iter_mut().for_each(|span| span.state.evaluated.clone_from(&evaluated));
            assert_eq!(verdicts(&seen)[1], Inconclusive);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_two_claims_never_both_pass(seen in "[-fpb?]{7}") {
            prop_assert_ne!(verdicts(&looks(&seen)), [Pass, Pass]);
        }
    }
}
