//! The verdict of a run, or of its shards together.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::scenario::{scenario, troubled};
use super::{
    Ending, Judgement, Rounds, RunResult, ScenarioResult, ShardError, Spread, TargetRounds, Totals,
    Verdict, dns, exploration, ranks, set_aside, shards, words,
};
use crate::model::history::{FORMAT, Millis, Run};

/// Judges one history. A shard is judged by its own scenarios.
pub fn run(run: &Run) -> RunResult {
    judge(std::slice::from_ref(run), Vec::new())
}

/// Judges the shards of one run together. With a shard missing, the result is not a pass.
pub fn merge(runs: &[Run]) -> Result<RunResult, ShardError> {
    if let [only] = runs
        && only.info.shard.is_none()
    {
        return Ok(run(only));
    }
    let missing = shards::missing(runs)?.into_iter();
    let missing =
        missing.map(|(i, n)| Judgement::inconclusive(format!("shard {i}/{n} is missing")));
    Ok(judge(runs, missing.collect()))
}

fn judge(runs: &[Run], mut problems: Vec<Judgement>) -> RunResult {
    let mut result = RunResult {
        format: FORMAT,
        verdict: Verdict::Pass,
        ending: Ending::Pass,
        seed: runs.first().map_or(0, |run| run.info.seed),
        started_ms: runs.iter().map(|run| run.during.start).min().unwrap_or(0),
        ..RunResult::default()
    };
    for run in runs {
        let first = result.scenarios.len();
        add(&mut result, run);
        // A search is not judged by its scenarios' verdicts, since many are expected to fail.
        let is_search = run.scenarios.iter().any(|(record, _)| !record.explored.is_empty());
        let scenarios = if is_search { &[] } else { &result.scenarios[first..] };
        let mut own: Vec<_> = run.trouble.iter().map(troubled).collect();
        for record in &run.set_aside {
            match set_aside::judge(record, &result.scenarios[first..]) {
                Ok(note) => result.unrepeated.extend(note),
                Err(problem) => own.push(problem),
            }
        }
        let mut verdict = scenarios.iter().map(ScenarioResult::counts_as).max();
        if let Some(stop) = stopped_short(run) {
            own.push(Judgement::inconclusive(stop));
            verdict = Some(Verdict::Inconclusive);
        }
        let forced = run.trouble.iter().map(|trouble| Ending::forced_by(trouble.kind));
        result.ending =
            forced.chain(scenarios.iter().map(|s| s.forced)).fold(result.ending, Ord::max);
        result.verdict = verdict.into_iter().fold(result.verdict, Ord::max);
        if let (Some((i, n)), 2..) = (run.info.shard, runs.len()) {
            own.iter_mut().for_each(|one| one.detail = format!("shard {i}/{n}: {}", one.detail));
        }
        problems.extend(own);
    }
    let records = runs.iter().flat_map(|run| &run.scenarios).map(|(record, _)| record);
    result.exploration = exploration::of(records.zip(&result.scenarios), result.seed);
    if let Some(exploration) = &result.exploration {
        result.verdict = result.verdict.max(exploration.verdict());
        problems.extend(exploration.problems());
    }
    if result.scenarios.is_empty() {
        problems.push(Judgement::inconclusive("no scenario ran"));
    }
    if result.ending != Ending::Pass {
        result.verdict = result.verdict.max(Verdict::Inconclusive);
    }
    result.verdict = problems.iter().map(|problem| problem.verdict).fold(result.verdict, Ord::max);
    result.ending = result.ending.max(result.verdict.into());
    result.problems = problems.into_iter().map(|problem| problem.detail).collect();
    result.repeats = result.rounds().into_iter().filter(|group| group.rounds > 1).collect();
    result
}

fn stopped_short(run: &Run) -> Option<String> {
    match run.cut {
        Some(line) => {
            Some(format!("the history is cut off in line {line}, and is reported up to there"))
        }
        None if !run.ended => Some(format!(
            "the history stops after {}, before the run ends",
            words::span(run.during.end - run.during.start)
        )),
        None => None,
    }
}

fn add(result: &mut RunResult, run: &Run) {
    let command = crate::model::text::recorded_line(&run.info.command);
    result.runs.push(crate::model::history::RunInfo { command, ..run.info.clone() });
    result.duration_ms += run.during.end - run.during.start;
    result.overhead_ms = result.overhead_ms.saturating_add(run.overhead_ms);
    let known = &mut result.environments;
    let places: Vec<_> = (run.environments.iter())
        .map(|environment| {
            known.iter().position(|other| other == environment).unwrap_or_else(|| {
                known.push(environment.clone());
                known.len() - 1
            })
        })
        .collect();
    for (record, environment) in &run.scenarios {
        let environment = environment.and_then(|index| run.environments.get(index));
        let place = environment.and_then(|environment| dns::place(record, environment));
        result.dns.extend(place.filter(|place| !result.dns.contains(place)));
    }
    result.scenarios.extend(run.scenarios.iter().map(|(record, environment)| ScenarioResult {
        environment: environment.and_then(|index| places.get(index).copied()),
        ..scenario(record)
    }));
}

impl RunResult {
    /// Each scenario once, summed up over its rounds.
    pub fn rounds(&self) -> Vec<Rounds> {
        self.rounds_in_full().into_iter().map(|(rounds, _)| rounds).collect()
    }

    /// Like [`Self::rounds`], with the results of the individual rounds.
    pub(super) fn rounds_in_full(&self) -> Vec<(Rounds, Vec<&ScenarioResult>)> {
        // An outline's rows may share a name. Their lines tell them apart, in whatever order they ended.
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (index, one) in self.scenarios.iter().enumerate() {
            places
                .entry((&one.feature, &one.name, one.round))
                .or_default()
                .push((&one.file, one.line, index));
        }
        places.values_mut().for_each(|namesakes| namesakes.sort_unstable());
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for (index, one) in self.scenarios.iter().enumerate() {
            let namesakes = &places[&(&one.feature, &one.name, one.round)];
            let namesake = namesakes.partition_point(|other| *other < (&one.file, one.line, index));
            groups.entry((&one.feature, &one.name, namesake)).or_default().push(one);
        }
        let sum_up =
            |((feature, name, namesake), all): ((&String, &String, _), Vec<&ScenarioResult>)| {
                let mut targets = IndexMap::<_, Vec<_>>::new();
                for (name, target) in all.iter().flat_map(|one| &one.targets) {
                    targets.entry(name).or_default().push(target.totals);
                }
                let passed = all.iter().filter(|one| one.verdict == Verdict::Pass).count();
                Rounds {
                    feature: feature.clone(),
                    name: name.clone(),
                    namesake,
                    known_failure: all.iter().any(|one| one.known_failure),
                    verdict: all.iter().map(|one| one.verdict).max().unwrap_or_default(),
                    rounds: all.len(),
                    passed,
                    failure_rate_below: (passed == all.len())
                        .then(|| 1.0 - 0.05_f64.powf(1.0 / passed as f64)),
                    targets: targets
                        .into_iter()
                        .map(|(name, all)| (name.clone(), over(&all)))
                        .collect(),
                }
            };
        groups.into_iter().map(|(key, all)| (sum_up((key, all.clone())), all)).collect()
    }
}

fn over(rounds: &[Totals]) -> TargetRounds {
    let spread = |time: fn(&Totals) -> Option<Millis>| {
        let times: Vec<_> = rounds.iter().filter_map(time).collect();
        Some(Spread { median: ranks::median(&times)?, worst: *times.iter().max()? })
    };
    TargetRounds {
        down_ms: spread(|totals| Some(totals.down_ms)).unwrap_or_default(),
        degraded_ms: spread(|totals| Some(totals.degraded_ms)).unwrap_or_default(),
        recovery_ms: spread(|totals| totals.recovery_ms),
        still_failing: rounds.iter().any(|totals| totals.still_failing),
        lost: rounds.iter().filter_map(|totals| totals.writes?.lost).max(),
    }
}
