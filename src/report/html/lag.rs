//! For each target whose writes were followed, the lag over the time of the scenario.

use maud::{Markup, html};

use crate::model::checks::lag;
use crate::model::history::{Millis, Record};
use crate::model::judge::ScenarioResult;
use crate::model::judge::words::span;
use crate::model::text::line;
use crate::report::phrases;

const COLUMNS: usize = 200;
const HEIGHT: Millis = 100;
const MARKS: Millis = 5;

pub fn render(result: &ScenarioResult, record: &Record) -> Markup {
    let targets = result.targets.iter();
    let targets = Vec::from_iter(targets.filter_map(|(name, one)| Some((name, one.lag_ms?))));
    let (start, length) = (result.started_ms, result.duration_ms.max(1));
    html! { @if !targets.is_empty() {
        h3 { "Lag" }
        figure {
            div.lanes { @for (name, lag) in targets {
                @let [p50, p99, max] = [lag.p50, lag.p99, lag.max].map(|ms| span(ms as Millis));
                @let figures = format!("median {p50}, p99 {p99}, and {max} at the top of the plot");
                p.label { b { (line(name)) } }
                div.probes {
                    svg viewBox=(format!("0 0 {COLUMNS} {HEIGHT}")) preserveAspectRatio="none" role="img" aria-label=(figures) {
                        path.latency d=(outline(&lag::of_target(record, name), start, length)) {}
                    }
                }
                small.settings { (figures) }
            } }
            div.scale { @for mark in 0..MARKS {
                span style=(format!("left:{}%", mark * 100 / MARKS)) {
                    (phrases::offset(result, start + length * mark / MARKS).replace(' ', "\u{a0}"))
                }
            } }
            figcaption { span.key.latency { "the longest lag of the writes that were sent at this time" } }
        }
    } }
}

fn outline(lags: &[(Millis, Millis)], start: Millis, length: Millis) -> String {
    let mut longest = [0; COLUMNS];
    for (at, lag) in lags {
        let column = (at.saturating_sub(start) as f64 / length as f64 * COLUMNS as f64) as usize;
        let column = &mut longest[column.min(COLUMNS - 1)];
        *column = (*column).max(*lag);
    }
    let top = longest.iter().copied().fold(1, Millis::max) as f64;
    let (mut path, mut last) = (format!("M0 {HEIGHT}"), HEIGHT);
    for (x, lag) in longest.into_iter().enumerate() {
        let y = HEIGHT - (lag as f64 / top * HEIGHT as f64).ceil() as Millis;
        if std::mem::replace(&mut last, y) != y {
            path += &format!("H{x}V{y}");
        }
    }
    path + &format!("H{COLUMNS}V{HEIGHT}z")
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_column_is_as_high_as_its_longest_lag() {
        let outline = super::outline(&[(1000, 10), (1001, 500), (1500, 1000)], 1000, 1000);
        assert_eq!(outline, "M0 100H0V50H1V100H100V0H101V100H200V100z");
    }
}
