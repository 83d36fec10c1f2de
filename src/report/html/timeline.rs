//! Faults, probes and the cluster's changes on one axis.
//!
//! Only shapes are SVG, stretched to the page's width. Words are HTML, so a phone can read them.

use std::collections::BTreeSet;
use std::ops::Range;

use maud::{Markup, html};

use super::columns::{Axis, Column};
use crate::model::history::{ChangeKind, FaultRecord, Millis, Record, Series};
use crate::model::judge::words::span;
use crate::model::judge::{ClientResult, ScenarioResult};
use crate::model::text::line;
use crate::report::phrases;

/// A lane's height in SVG units.
const HEIGHT: u64 = 40;
/// A column with a single failure is still drawn this tall.
const LEAST_BAR: u64 = 10;
/// The foot of the latency scale. Its top is the timeout.
const FASTEST_US: f64 = 100.0;

pub fn render(result: &ScenarioResult, record: &Record, columns: usize) -> Markup {
    let all = &record.faults;
    let starts = record.traffic.values().map(|series| series.traffic.schedule.start);
    let start = starts.chain(all.iter().map(|fault| fault.started)).min();
    let until = record.ended.as_ref().map_or(record.during.end, |ended| ended.traffic_until);
    let healed = all.iter().map(|fault| fault.healed.unwrap_or(fault.started));
    let axis = Axis {
        during: start.unwrap_or(record.during.start)..healed.fold(until, Millis::max),
        columns,
    };
    let moments = all.iter().map(|fault| fault.started);
    let moments = moments.chain(record.heals.iter().map(|heal| heal.started));
    html! {
        figure {
            div.lanes {
                (faults(record, all, &axis))
                @for client in phrases::clients(result) {
                    @if let Some(series) = record.traffic.get(&client.traffic) { (lane(client, client.inside_fault, series, &axis, until)) }
                }
                (changes(record, &axis))
                div.rules { (canvas(&axis, "when faults and heals began", html! { path d=(ticks(&axis, moments)) {} })) }
            }
            (scale(&axis, phrases::origin(result)))
            figcaption {
                span.key.failed { "share of probes that failed" }
                span.key.latency { "slowest success, from 0.1 ms to the timeout, logarithmic" }
                @if record.traffic.values().any(|series| series.missing(&series.due_in(&(Millis::MIN..until))) > 0) {
                    span.key.gap { "not recorded" }
                }
            }
        }
    }
}

fn canvas(axis: &Axis, label: &str, shapes: Markup) -> Markup {
    let view = format!("0 0 {} {HEIGHT}", axis.columns);
    html! { svg viewBox=(view) preserveAspectRatio="none" role="img" aria-label=(label) { (shapes) } }
}

/// A CSS position for a stretch of time.
fn extent(axis: &Axis, during: &Range<Millis>) -> String {
    let (from, to) = (axis.fraction(during.start) * 100.0, axis.fraction(during.end) * 100.0);
    format!("left:{from:.2}%;width:{:.2}%", (to - from).max(0.0))
}

fn faults(record: &Record, all: &[FaultRecord], axis: &Axis) -> Markup {
    let windows: BTreeSet<_> =
        record.windows().map(|(_, window)| (window.during.start, window.during.end)).collect();
    html! {
        @for fault in all {
            @let heal = record.heals_from(fault.started).iter().find(|heal| heal.faults.contains(&fault.fault.id));
            @let step_end = fault.step.and_then(|step| record.steps.get(step)?.ended);
            @let lasting = fault.fault.lasts();
            @let end = if lasting { heal.map(|heal| heal.started) } else { step_end }.unwrap_or(axis.during.end);
            p.label { b { (fault.fault.action) " " (line(&fault.fault.victim)) } }
            div.track {
                span.fault style=(extent(axis, &(fault.started..end))) { (span(end.saturating_sub(fault.started))) }
                @if lasting && heal.is_some() {
                    span.heal style=(extent(axis, &(end..fault.healed.unwrap_or(axis.during.end)))) { "heal" }
                }
            }
        }
        @if !windows.is_empty() {
            p.label { "judged" }
            div.track { @for (start, end) in windows { span.window style=(extent(axis, &(start..end))) {} } }
        }
    }
}

fn lane(
    client: &ClientResult,
    inside: bool,
    series: &Series,
    axis: &Axis,
    until: Millis,
) -> Markup {
    let columns = axis.gather(series, until);
    let top = (f64::from(series.traffic.timeout_ms) * 1000.0).max(FASTEST_US * 10.0);
    let latency = |column: &Column| {
        let share = (f64::from(column.slowest_us) / FASTEST_US).ln() / (top / FASTEST_US).ln();
        ((share * HEIGHT as f64) as u64).clamp(1, HEIGHT) * column.succeeded.min(1)
    };
    let failed = |column: &Column| match column.failed {
        0 => 0,
        failed => (failed * HEIGHT / (failed + column.succeeded)).max(LEAST_BAR),
    };
    let slowest = columns.iter().map(|column| column.slowest_us).max().unwrap_or(0).div_ceil(1000);
    let name = line(&client.name);
    let label =
        format!("{name}: {} of {} probes failed", client.totals.failed, client.totals.probes);
    html! {
        p.label { b { (name) } @if inside { small { (phrases::INSIDE) } } @if slowest > 0 { small { "slowest " (slowest) "\u{a0}ms" } } }
        div.probes { (canvas(axis, &label, html! {
            path.latency d=(bars(&columns, latency)) {}
            path.gap d=(bars(&columns, |column| u64::from(column.gap) * HEIGHT)) {}
            path.failed d=(bars(&columns, failed)) {}
        })) }
        small.settings { (line(&client.settings)) }
    }
}

/// The outline of a bar chart, in which neighbours of one height share a stroke.
fn bars(columns: &[Column], height: impl Fn(&Column) -> u64) -> String {
    let mut heights: Vec<_> = columns.iter().map(height).collect();
    // Slow traffic leaves columns with no probe due. Fill them so that they do not look like gaps.
    let idle = |column: &Column| column.failed + column.succeeded == 0 && !column.gap;
    for x in 1..columns.iter().rposition(|column| !idle(column)).unwrap_or(0) {
        if idle(&columns[x]) {
            heights[x] = heights[x - 1];
        }
    }
    let (mut path, mut x) = (String::new(), 0);
    for island in heights.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
        if island[0] > 0 {
            path += &format!("M{x} {HEIGHT}");
            for level in island.chunk_by(|a, b| a == b) {
                path += &format!("V{}h{}", HEIGHT - level[0], level.len());
            }
            path += &format!("V{HEIGHT}z");
        }
        x += island.len();
    }
    path
}

/// An upright line at each of these times, to a tenth of a column.
fn ticks(axis: &Axis, times: impl Iterator<Item = Millis>) -> String {
    let shown = times.filter(|at| (axis.during.start..=axis.during.end).contains(at));
    let tenths: BTreeSet<_> =
        shown.map(|at| (axis.fraction(at) * axis.columns as f64 * 10.0) as u32).collect();
    tenths.into_iter().map(|x| format!("M{} 0v{HEIGHT}", f64::from(x) / 10.0)).collect()
}

fn changes(record: &Record, axis: &Axis) -> Markup {
    use ChangeKind::*;
    let rows: [(_, &[_]); 7] = [
        ("node unready", &[NodeUnready]),
        ("pod unready", &[PodUnready, PodDeleted]),
        ("endpoint removed", &[EndpointRemoved]),
        ("pod pending", &[PodPending]),
        ("leader elected", &[LeaderElected]),
        ("node or pod ready", &[NodeReady, PodReady]),
        ("endpoint added", &[EndpointAdded]),
    ];
    html! {
        @for (label, kinds) in rows {
            @let times = record.changes.iter().filter(|(_, change)| kinds.contains(&change.kind));
            @let path = ticks(axis, times.map(|(at, _)| *at));
            @if !path.is_empty() {
                p.label.minor { (label) }
                div.marks { (canvas(axis, label, html! { path d=(path) {} })) }
            }
        }
    }
}

/// Round times, counted from `origin`.
fn scale(axis: &Axis, origin: Millis) -> Markup {
    const STEPS: [Millis; 12] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
    let least = axis.length() / 7000 + 1;
    let step = STEPS.into_iter().find(|step| *step >= least).unwrap_or((least / 3600 + 1) * 3600);
    let (unit, size) = match step {
        ..120 => ("s", 1),
        120..3600 => ("min", 60),
        _ => ("h", 3600),
    };
    let first = axis.during.start.saturating_sub(origin) / 1000 / step;
    let marks = (first..first + 9)
        .map(|n| (n * step, origin.saturating_add((n * step).saturating_mul(1000))));
    html! {
        div.scale { @for (seconds, at) in marks.filter(|(_, at)| axis.during.contains(at)) {
            span style=(format!("left:{:.2}%", axis.fraction(at) * 100.0)) { (seconds / size) "\u{a0}" (unit) }
        } }
    }
}
