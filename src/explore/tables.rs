//! Benchmarks the trial order against a random order. A table holds the outcome of every trial of one promise
//! on a real cluster, so that any number of seeds can be replayed over it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::tests::promise_from;
use super::{AllowedFaults, Map, Move, Order, Outcome, Promise, closeness, sentences};
use crate::model::history::{self, Explored, Purpose, Run, StepInfo};
use crate::model::judge::{self, Verdict, exploration};
use crate::run::vocabulary;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/order");
const SEEDS: u64 = 201;

#[derive(Default, Serialize, Deserialize)]
struct Table {
    promise: Vec<String>,
    faults: BTreeSet<String>,
    map: Map,
    /// Maps each skipped victim to the equivalent victim that was tried.
    alike: BTreeMap<String, String>,
    trials: BTreeMap<String, Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    verdict: Verdict,
    failed: Vec<String>,
    closeness: f64,
    seconds: u64,
}

impl Table {
    fn of(run: &Run) -> Self {
        let mut table = Self::default();
        for (record, _) in &run.scenarios {
            record.explored.iter().for_each(|note| table.take(note, record));
        }
        let mut notes = run.scenarios.iter().flat_map(|(record, _)| &record.explored);
        assert!(notes.any(|note| *note == Explored::Exhausted), "some trials were not played");
        table
    }

    fn take(&mut self, note: &Explored, record: &history::Record) {
        match note {
            Explored::Control { .. } => {
                assert!(self.promise.is_empty(), "a table holds one promise");
                let hole = std::env::var("HOLE").unwrap();
                let text = |step: &StepInfo| step.text.replace("nothing happens", &hole);
                self.promise = record.info.steps.iter().map(text).collect();
            }
            Explored::Mapped { map } => self.map = Map::deserialize(map).unwrap(),
            Explored::Planned { cells, alike, .. } => {
                self.faults = cells
                    .iter()
                    .map(|cell| cell.fault.clone())
                    .filter(|name| !name.contains(' '))
                    .collect();
                let pairs = alike.iter().filter_map(|one| one.split_once(" is like "));
                self.alike = pairs.map(|(other, played)| (other.into(), played.into())).collect();
            }
            Explored::Trying { purpose: Purpose::Search, hole, steps, .. } => {
                let result = judge::scenario(record);
                let attempt = exploration::attempt(record, &result, *hole);
                let row = Row {
                    verdict: attempt.verdict,
                    failed: attempt.failed,
                    closeness: (closeness(&self.promise(), &result) * 100.0).round() / 100.0,
                    seconds: result.duration_ms.unsigned_abs() / 1000,
                };
                // A trial that was played again is decided by its last play.
                self.trials.insert(steps.join(", "), row);
            }
            _ => {}
        }
    }

    fn promise(&self) -> Promise {
        promise_from(&Vec::from_iter(self.promise.iter().map(String::as_str)))
    }

    /// The rows, as a search with this seed and `--all` would meet them.
    fn searched(&self, seed: u64) -> Vec<&Row> {
        let means =
            AllowedFaults::every(true, usize::MAX).only(&Vec::from_iter(self.faults.clone()));
        let mut order =
            Order::new(&self.promise(), &self.map, &means.unwrap(), seed, None).unwrap();
        let next = || {
            let trial = order.next_of(Duration::MAX, Move::is_usual)?;
            let said = sentences(&trial).join(", ");
            let said =
                self.alike.iter().fold(said, |said, (other, played)| said.replace(other, played));
            let row = self.trials.get(&said).unwrap_or_else(|| panic!("the table lacks `{said}`"));
            let took = Some(Duration::from_secs(row.seconds));
            order.learn(&trial, Outcome { verdict: row.verdict, closeness: row.closeness, took });
            Some(row)
        };
        std::iter::from_fn(next).collect()
    }

    fn shuffled(&self, seed: u64) -> Vec<&Row> {
        let mut rows = Vec::from_iter(self.trials.values());
        Rng::with_seed(seed).shuffle(&mut rows);
        rows
    }
}

/// How many trials it takes until this step fails, at the median of these orders.
fn needed(orders: &[Vec<&Row>], step: &String) -> usize {
    let first = |rows: &Vec<&Row>| rows.iter().position(|row| row.failed.contains(step)).unwrap();
    let mut all: Vec<_> = orders.iter().map(first).collect();
    all.sort_unstable();
    all[all.len() / 2] + 1
}

#[test]
#[ignore = "scripts/bench-order runs it on the folder of a search"]
fn tabulate() {
    let [from, name] = ["FROM", "NAME"].map(|name| std::env::var(name).unwrap());
    let run = Run::read(&Path::new(&from).join(history::FILE), |text| vocabulary().kind_of(text))
        .unwrap();
    let json = serde_json::to_string_pretty(&Table::of(&run)).unwrap();
    std::fs::write(format!("{FOLDER}/{name}.json"), json + "\n").unwrap();
}

#[test]
fn the_order_needs_fewer_trials_than_a_random_one() {
    for file in std::fs::read_dir(FOLDER).unwrap().map(|file| file.unwrap().path()) {
        let table: Table = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let [ours, random] = [Table::searched, Table::shuffled]
            .map(|order| Vec::from_iter((0..SEEDS).map(|seed| order(&table, seed))));
        for step in BTreeSet::from_iter(table.trials.values().flat_map(|row| &row.failed)) {
            let failing = table.trials.values().filter(|row| row.failed.contains(step)).count();
            let (ours, random) = (needed(&ours, step), needed(&random, step));
            println!(
                "{}: {step} fails in {failing} of {} trials; ours needs {ours}, and random {random}",
                file.file_stem().unwrap().display(),
                table.trials.len()
            );
            assert!(ours < random);
        }
    }
}
