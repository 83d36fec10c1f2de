//! The wording that the reports share. Each report escapes it for its own medium.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::model::history::Millis;
use crate::model::judge::words::{self, list, share, span};
use crate::model::judge::{
    ClientResult, Ending, RunResult, ScenarioResult, Spread, Stretch, TargetResult, Totals, Verdict,
};
use crate::model::text::count;

/// The test that stands for a run's own problems, in formats that know only tests.
pub const WHOLE_RUN: &str = "The run is complete";
/// Labels among the [`facts`].
pub const TOOK: &str = "Took";
pub const DNS: &str = "DNS";
pub const SEED: &str = "Seed";
pub const COMMAND: &str = "Repeat with";

/// A history's time, for printing as a date.
pub fn time(at: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(at.max(0).unsigned_abs())
}

/// The scenario's name, and its round after the first.
pub fn title(scenario: &ScenarioResult) -> String {
    match scenario.round {
        0 | 1 => scenario.name.clone(),
        round => format!("{} (round {round})", scenario.name),
    }
}

/// The verdict, and whether it was expected.
pub fn standing(scenario: &ScenarioResult) -> String {
    match (scenario.known_failure, scenario.verdict) {
        (true, Verdict::Fail) if scenario.unexpected.is_none() => "fail (known)".into(),
        (true, Verdict::Pass) => "pass (unexpected)".into(),
        (_, verdict) => verdict.to_string(),
    }
}

/// Why a scenario needs attention, if it does.
pub fn reason(scenario: &ScenarioResult) -> Option<&str> {
    let fixed = "it is tagged @known-failure but passed: remove the tag";
    scenario.reason.as_deref().or(scenario.known_failure.then_some(fixed))
}

/// `3 scenarios: 2 passed, 1 failed`
pub fn tally(run: &RunResult) -> String {
    let kind =
        |one: &ScenarioResult| match (one.verdict, one.known_failure && one.unexpected.is_none()) {
            (Verdict::Pass, false) => 0,
            (Verdict::Fail, false) => 1,
            (Verdict::Inconclusive, _) => 2,
            (Verdict::Fail, true) => 3,
            (Verdict::Pass, true) => 4,
        };
    let names = ["passed", "failed", "inconclusive", "failed as known", "passed unexpectedly"];
    let parts = names.iter().enumerate().filter_map(|(index, name)| {
        let number = run.scenarios.iter().filter(|scenario| kind(scenario) == index).count();
        (number > 0).then(|| format!("{number} {name}"))
    });
    let mut text = count(run.scenarios.len(), "scenario");
    if !run.scenarios.is_empty() {
        text += &format!(": {}", list(parts, ", "));
    }
    text = run.exploration.as_ref().map_or(text, super::search::tally);
    if let [only] = &run.runs[..]
        && let Some((i, n)) = only.shard
    {
        text += &format!(", in shard {i}/{n}");
    }
    text + match run.ending() {
        Ending::Pass | Ending::Fail | Ending::Inconclusive => "",
        Ending::BadInput if run.exploration.is_some() => "; the input is at fault",
        Ending::BadInput => "; the input asks for what the cluster lacks",
        Ending::Broken => "; the harness or its environment broke",
        Ending::Interrupted => "; interrupted",
    }
}

/// `kill zone zone-a, drain node worker2`
pub fn faults(scenario: &ScenarioResult) -> String {
    let each = scenario.faults.iter().map(|fault| {
        let missed = if fault.landed { "" } else { " (did not land)" };
        format!("{} {}{missed}", fault.action, fault.victim)
    });
    list(each, ", ")
}

/// What [`figures`] gives, in order.
pub const FIGURES: [&str; 5] = ["failed", "down", "degraded", "recovery", "lost writes"];

/// A target's or a client's row in a table.
pub fn figures(totals: &Totals) -> [String; 5] {
    let recovery = match totals.recovery_ms {
        None => "-".into(),
        Some(ms) if totals.still_failing => format!("over {}", span(ms)),
        Some(ms) => span(ms),
    };
    let lost = match totals.writes.map(|writes| (writes.lost, writes.checked)) {
        None => "-".into(),
        Some((None, _)) => "not checked".into(),
        Some((Some(lost), checked)) => format!("{lost} of {checked}"),
    };
    let failed = format!("{} of {}", totals.failed, totals.probes);
    [failed, span(totals.down_ms), span(totals.degraded_ms), recovery, lost]
}

/// The heads of the [`repeats`] table.
pub const REPEATS: [&str; 6] = ["scenario", "passed", "target", "down", "degraded", "recovery"];

/// A row for each target of each scenario that ran more than once: the median, then the worst.
pub fn repeats(run: &RunResult) -> Vec<[String; 6]> {
    let both = |spread: Spread| format!("{} / {}", span(spread.median), span(spread.worst));
    let mut rows = Vec::new();
    for group in &run.repeats {
        let mut head = [group.name.clone(), format!("{} of {}", group.passed, group.rounds)];
        let targets = group.targets.iter().map(|(name, times)| {
            let recovery = times.recovery_ms.map_or("-".into(), both);
            [name.clone(), both(times.down_ms), both(times.degraded_ms), recovery]
        });
        let none = group.targets.is_empty().then(Default::default);
        for [target, down, degraded, recovery] in targets.chain(none) {
            let [name, passed] = std::mem::take(&mut head);
            rows.push([name, passed, target, down, degraded, recovery]);
        }
    }
    rows
}

/// `api degraded 47 s, 49% failed, until the endpoint of nvcf/api on worker2 was removed`
pub fn stretch(client: &ClientResult, stretch: &Stretch) -> String {
    let times = [("down", stretch.down_ms), ("degraded", stretch.degraded_ms)];
    let times =
        times.iter().filter(|(_, ms)| *ms > 0).map(|(how, ms)| format!("{how} {}", span(*ms)));
    let seen = match list(times, ", ") {
        times if times.is_empty() => format!("failed {}", count(stretch.failed, "probe")),
        times => format!("{times}, {} failed", share(stretch.failed, stretch.probes)),
    };
    let until = stretch.until.as_ref().map(|change| format!(", until {change}"));
    format!("{} {seen}{}", client.name, until.unwrap_or_default())
}

/// The scenario's longest stretches, in time order, and how many are left out.
pub fn worst_stretches(
    scenario: &ScenarioResult,
    limit: usize,
) -> (Vec<(&ClientResult, &Stretch)>, usize) {
    let mut all = Vec::new();
    for target in scenario.targets.values() {
        let outside = target.clients.iter().filter(|client| !client.inside_fault);
        let mut own: Vec<_> =
            outside.flat_map(|client| client.stretches.iter().map(move |s| (client, s))).collect();
        own.sort_by_key(|(_, stretch)| stretch.start_ms);
        // Agents in different zones mostly see the same outage, so keep only the longest stretch.
        own.dedup_by(|next, kept| {
            let length = |stretch: &Stretch| stretch.end_ms - stretch.start_ms;
            let alike = next.0.node != kept.0.node
                && next.1.start_ms < kept.1.end_ms
                && (next.1.down_ms > 0, &next.1.error) == (kept.1.down_ms > 0, &kept.1.error);
            if alike && length(next.1) > length(kept.1) {
                std::mem::swap(next, kept);
            }
            alike
        });
        all.extend(own);
    }
    let left_out = all.len().saturating_sub(limit);
    all.sort_by_key(|(_, stretch)| std::cmp::Reverse(stretch.end_ms - stretch.start_ms));
    all.truncate(limit);
    all.sort_by_key(|(_, stretch)| stretch.start_ms);
    (all, left_out)
}

pub fn clients(scenario: &ScenarioResult) -> impl Iterator<Item = &ClientResult> {
    scenario.targets.values().flat_map(|target| &target.clients)
}

/// A target's clients outside the faults, if they saw things that one row would blur.
pub fn differing(target: &TargetResult) -> Vec<&ClientResult> {
    let lost =
        |one: &Totals| one.writes.and_then(|writes| writes.lost).is_some_and(|lost| lost > 0);
    // A client that came after the heal has missed the fault, so its clean record differs from nobody's.
    let has_news = |client: &ClientResult| {
        !client.rejoined || client.totals.failed > 0 || lost(&client.totals)
    };
    let all = Vec::from_iter(
        target.clients.iter().filter(|client| !client.inside_fault && has_news(client)),
    );
    let differs = |figure: &dyn Fn(&Totals) -> Millis, margin: Millis| {
        let each = || all.iter().map(|client| figure(&client.totals));
        each().max() > each().min().map(|least| least * 2 + margin)
    };
    let differ = differs(&|one| one.down_ms, 1000)
        || differs(&|one| one.degraded_ms, 5000)
        || differs(&|one| lost(one).into(), 0);
    if differ { all } else { Vec::new() }
}

/// The clients that no fault took out.
pub fn witnesses(scenario: &ScenarioResult) -> impl Iterator<Item = &ClientResult> {
    clients(scenario).filter(|client| !client.inside_fault)
}

/// The clients that a fault hit. Their failures are not held against the stack until the heal has ended.
pub fn insiders(scenario: &ScenarioResult) -> impl Iterator<Item = &ClientResult> {
    clients(scenario).filter(|client| client.inside_fault)
}

/// The heading for the [`insiders`], also shown after an insider's name.
pub const INSIDE: &str = "inside the fault";

/// The notes printed under a scenario's verdict, beside its reason.
pub fn remarks(scenario: &ScenarioResult) -> impl Iterator<Item = String> {
    let unexpected = scenario.unexpected.iter().map(|more| {
        format!("@known-failure covers one failed check after a fault, and not this: {more}")
    });
    let losses = scenario.targets.iter().filter_map(|target| loss(scenario, target));
    let health = "only health checks were probed, which may answer while real requests fail";
    let health =
        (scenario.health_checks_only && scenario.verdict == Verdict::Pass).then(|| health.into());
    unexpected
        .chain(losses)
        .chain(scenario.targets.iter().filter_map(unchecked))
        .chain(unjudged(scenario))
        .chain(health)
}

/// `no check looks at whether db serves, and 12 of its 300 probes failed, with 3 s down`
fn unchecked((name, target): (&String, &TargetResult)) -> Option<String> {
    let Totals { probes, failed, down_ms, .. } = target.totals;
    let down = if down_ms > 0 { format!(", with {} down", span(down_ms)) } else { String::new() };
    (target.unchecked && failed > 0).then(|| {
        format!("no check looks at whether {name} serves, and {failed} of its {probes} probes failed{down}")
    })
}

/// `the lost writes of db were acknowledged to zone-a between +0.2 s and +9.8 s`
fn loss(scenario: &ScenarioResult, (name, target): (&String, &TargetResult)) -> Option<String> {
    let each = target.clients.iter().filter_map(|client| {
        let (first, last) = client.lost_between_ms?;
        let place = client.zone.as_ref().unwrap_or(&client.node);
        Some(format!(
            "to {place} between {} and {}",
            offset(scenario, first),
            offset(scenario, last)
        ))
    });
    let all = Some(list(each, ", ")).filter(|all| !all.is_empty())?;
    Some(format!("the lost writes of {name} were acknowledged {all}"))
}

/// `not judged, being outside every window: 12 failed probes of api`
fn unjudged(scenario: &ScenarioResult) -> Option<String> {
    let each =
        scenario.targets.iter().filter(|(_, target)| target.unjudged > 0 && !target.unchecked);
    let each = each.map(|(name, one)| format!("{} of {name}", count(one.unjudged, "failed probe")));
    let all = Some(list(each, ", ")).filter(|all| !all.is_empty())?;
    Some(format!("not judged, being outside every window: {all}"))
}

/// The note under a stretch of failures, beside the cluster's changes.
pub fn cause(scenario: &ScenarioResult, stretch: &Stretch) -> Option<String> {
    if stretch.hit.is_some() || !stretch.changes.is_empty() {
        return stretch.hit.clone();
    }
    let standing = stretch.faults.iter().map(|index| &scenario.faults[*index]);
    let but = match list(standing.map(|fault| format!("{} {}", fault.action, fault.victim)), ", ") {
        faults if faults.is_empty() => faults,
        faults => format!(" but the fault itself ({faults})"),
    };
    Some(format!("no cause was found{but}: no node, pod, endpoint or leader was seen to change"))
}

/// The moment from which a scenario's times are counted: its first fault, or else its start.
pub fn origin(scenario: &ScenarioResult) -> Millis {
    scenario.faults.first().map_or(scenario.started_ms, |fault| fault.started_ms)
}

/// `+47.2 s`
pub fn offset(scenario: &ScenarioResult, at: Millis) -> String {
    words::offset(origin(scenario), at)
}

/// What a reader must know to weigh or repeat a run, as labels and values.
pub fn facts(run: &RunResult) -> Vec<(&'static str, String)> {
    let own = run.overhead_ms as f64 * 100.0 / run.duration_ms.max(1) as f64;
    let took = format!("{}, {own:.1}% of it the harness's own work", span(run.duration_ms));
    let mut facts = vec![(TOOK, took)];
    let timers = run.timers();
    if !timers.is_empty() {
        let each: Vec<_> = timers.iter().map(|(flag, value)| format!("{flag}={value}")).collect();
        facts.push(("Timers", format!("not Kubernetes' defaults: {}", each.join(", "))));
    }
    let clean = run.repeats.iter().filter_map(|one| Some((one.rounds, one.failure_rate_below?)));
    let clean = clean.filter(|_| run.exploration.is_none()).min_by_key(|(rounds, _)| *rounds);
    facts.extend(clean.map(|(rounds, rate)| {
        let percent = (rate * 1000.0).ceil() / 10.0;
        let bound = format!(
            "below {percent}% for a scenario that passed all {rounds} rounds, with 95% confidence"
        );
        ("Failure rate", bound)
    }));
    facts.extend(run.unrepeated.iter().map(|note| ("Not repeated", note.clone())));
    facts.extend(run.dns.iter().map(|place| (DNS, place.clone())));
    let seeds: BTreeSet<_> = run.runs.iter().map(|info| info.seed).collect();
    facts.push((SEED, list(seeds, ", ")));
    let commands = run.runs.iter().filter(|info| !info.command.is_empty());
    facts.extend(commands.map(|info| (COMMAND, info.command.clone())));
    facts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_get_rows_only_where_they_differ() {
        let rows = |clients: &[(Millis, bool)]| {
            let client = |&(down_ms, rejoined): &(Millis, bool)| {
                let totals =
                    Totals { down_ms, failed: down_ms.unsigned_abs(), ..Totals::default() };
                ClientResult { totals, rejoined, ..ClientResult::default() }
            };
            differing(&TargetResult {
                clients: clients.iter().map(client).collect(),
                ..TargetResult::default()
            })
            .len()
        };
        assert_eq!(rows(&[(9000, false), (8000, false), (0, true)]), 0);
        assert_eq!(rows(&[(9000, false), (0, false), (0, true)]), 2);
        assert_eq!(rows(&[(0, false), (0, false), (9000, true)]), 3);
    }
}
