//! For each target, the share of its successes that came within any given time.

use maud::{Markup, html};

use crate::model::checks::latency::{self, Percentiles};
use crate::model::history::Record;
use crate::model::judge::ScenarioResult;
use crate::model::text::line;

/// The scale is logarithmic, and runs from 0.1 ms to 10 s.
const FASTEST_US: f64 = 100.0;
const MARKS: [&str; 6] = ["0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
const COLUMNS: usize = 200;
const HEIGHT: usize = 100;

pub fn render(result: &ScenarioResult, record: &Record) -> Markup {
    let targets = result.targets.iter();
    let targets: Vec<_> = targets.filter_map(|(name, one)| Some((name, one.latency_ms?))).collect();
    html! { @if !targets.is_empty() {
        h3 { "Latency" }
        figure {
            div.lanes { @for (name, Percentiles { p50, p90, p99, max }) in targets {
                @let figures = format!("median {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, slowest {max:.1} ms");
                p.label { b { (line(name)) } }
                div.probes {
                    svg viewBox=(format!("0 0 {COLUMNS} {HEIGHT}")) preserveAspectRatio="none" role="img" aria-label=(figures) {
                        path.latency d=(curve(latency::of_target(record, name))) {}
                    }
                }
                small.settings { (figures) }
            } }
            div.scale { @for (index, mark) in MARKS.iter().enumerate().take(MARKS.len() - 1) {
                span style=(format!("left:{}%", index * 100 / (MARKS.len() - 1))) { (mark.replace(' ', "\u{a0}")) }
            } }
            figcaption { span.key.latency { "share of successes that came within this time" } }
        }
    } }
}

fn curve(latencies_us: impl Iterator<Item = u32>) -> String {
    let mut counts = [0; COLUMNS];
    for us in latencies_us {
        let along = (f64::from(us) / FASTEST_US).log10() / (MARKS.len() - 1) as f64;
        counts[((along * COLUMNS as f64) as usize).min(COLUMNS - 1)] += 1;
    }
    let (all, mut within, mut top) = (counts.iter().sum::<usize>(), 0, HEIGHT);
    let mut path = format!("M0 {HEIGHT}");
    for (x, count) in counts.into_iter().enumerate() {
        within += count;
        let y = HEIGHT - within * HEIGHT / all.max(1);
        if std::mem::replace(&mut top, y) != y {
            path += &format!("H{x}V{y}");
        }
    }
    path + &format!("H{COLUMNS}V{HEIGHT}z")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_curve_rises_where_the_latencies_are() {
        let curve = super::curve([1_000, 1_000, 1_000, 1_000_000].into_iter());
        assert_eq!(curve, "M0 100H40V25H160V0H200V100z");
    }
}
