//! Figures and lists as details and reports spell them.

use std::fmt::Display;

use crate::model::history::{Millis, Operation, Record, Traffic};

/// `0.48 s`, `47.2 s`, `12 min 3 s`. It rounds up, so a time past a limit never prints as the limit.
pub fn span(ms: Millis) -> String {
    let ms = ms.max(0).unsigned_abs();
    let seconds = ms.div_ceil(1000);
    match ms {
        0..1000 => format!("{} s", ms.div_ceil(10) as f64 / 100.0),
        1000..600_000 => format!("{} s", ms.div_ceil(100) as f64 / 10.0),
        600_000..3_600_000 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds.div_ceil(60) / 60, seconds.div_ceil(60) % 60),
    }
}

/// `+47.2 s`, counted from `origin`.
pub fn offset(origin: Millis, at: Millis) -> String {
    let since = at.saturating_sub(origin);
    format!("{}{}", if since < 0 { '-' } else { '+' }, span(since.saturating_abs()))
}

/// Like [`offset`], counted from the scenario's first fault or else from its start.
pub fn moment(record: &Record, at: Millis) -> String {
    offset(record.faults.first().map_or(record.during.start, |fault| fault.started), at)
}

/// Where a traffic's agent is: its zone or, in none, its node.
pub fn place(traffic: &Traffic) -> &str {
    traffic.zone.as_ref().unwrap_or(&traffic.node)
}

/// A whole percentage that is 0% only for none and 100% only for all.
pub fn share(part: u64, whole: u64) -> String {
    match (part as f64 * 100.0 / whole.max(1) as f64).round() {
        0.0 if part > 0 => "under 1%".into(),
        100.0 if part < whole => "over 99%".into(),
        percent => format!("{percent}%"),
    }
}

/// The first dozen items, and how many more there are.
pub fn list(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(12).map(|item| item.to_string()).collect();
    shown.extend(Some(items.count()).filter(|more| *more > 0).map(|n| format!("and {n} more")));
    shown.join(separator)
}

fn siblings<'a>(record: &'a Record, traffic: &'a Traffic) -> impl Iterator<Item = &'a Traffic> {
    let all = record.traffic.values().map(|series| &series.traffic);
    all.filter(|other| other.target == traffic.target)
}

/// The target's name, with the kind of probe if it takes several.
pub fn probes(record: &Record, traffic: &Traffic) -> String {
    let differs =
        |other: &Traffic| (other.operation, &other.level) != (traffic.operation, &traffic.level);
    match siblings(record, traffic).any(differs) {
        true => format!("{} {}", traffic.target, work(traffic)),
        false => traffic.target.clone(),
    }
}

/// Like [`probes`], plus the zone or node if that is needed to tell agents apart. The only agent with no zone
/// gets no suffix.
pub fn client(record: &Record, traffic: &Traffic) -> String {
    let others = || siblings(record, traffic).filter(|other| other.node != traffic.node);
    let name = probes(record, traffic);
    let name = match (&traffic.zone, others().any(|other| other.zone == traffic.zone)) {
        (_, true) => format!("{name} from {}", traffic.node),
        (Some(zone), false) if others().next().is_some() => format!("{name} from {zone}"),
        _ => name,
    };
    if traffic.rejoined { name + " after the heal" } else { name }
}

/// `requests`, `writes at LOCAL_QUORUM`.
pub fn work(traffic: &Traffic) -> String {
    match &traffic.level {
        Some(level) => format!("{} at {level}", operation(traffic.operation)),
        None => operation(traffic.operation),
    }
}

fn operation(operation: Operation) -> String {
    match operation {
        Operation::Request => "requests".into(),
        Operation::Write(None) => "writes".into(),
        Operation::Read(None) => "reads".into(),
        Operation::Write(Some(level)) => format!("writes at {level}"),
        Operation::Read(Some(level)) => format!("reads at {level}"),
    }
}
