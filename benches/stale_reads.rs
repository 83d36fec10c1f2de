//! Judges made-up histories of `takes writes and reads`, beside merely parsing each line as JSON.
//!
//! `cargo bench --bench stale_reads` prints a Markdown table.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zonefall::model::history::{FILE, Run};
use zonefall::model::judge::{self, Verdict};

const AGENTS: u64 = 4;
/// Each agent's writes a second. It reads each of them, and as many of the others'.
const RATE: u64 = 10;
const START: u64 = 1_790_000_000_000;

fn main() -> Result<()> {
    println!("| Hours | Reads | Parsing alone | Read | Judged |\n|{}", " --- |".repeat(5));
    for hours in [1, 2, 4, 8] {
        let dir = tempfile::tempdir()?;
        let (path, seconds) = (dir.path().join(FILE), hours * 3600);
        write(&path, seconds)?;
        let (parsed, lines) = timed(|| {
            let text = fs::read_to_string(&path)?;
            anyhow::Ok(
                text.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count(),
            )
        });
        let (read, run) =
            timed(|| Run::read(&path, |text| zonefall::run::vocabulary().kind_of(text)));
        let run = run?;
        let (judged, step) = timed(|| judge::step(&run.scenarios[0].0, 0));
        ensure!(lines? > 0 && step.verdict == Verdict::Pass, "it should pass: {}", step.detail);
        let reads = seconds * AGENTS * RATE * 2;
        println!("| {hours} | {reads} | {parsed:.2} s | {read:.2} s | {judged:.3} s |");
    }
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (started, result) = (Instant::now(), work());
    (started.elapsed().as_secs_f64(), result)
}

/// The released types cannot hold these events, so it writes the JSON itself.
fn write(path: &Path, seconds: u64) -> Result<()> {
    let (mut file, mut chance) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(7));
    let mut put = |event: &str, mut line: Value| {
        (line["at"], line["event"]) = (START.into(), event.into());
        writeln!(file, "{line}")
    };
    put("run_started", json!({"format": 1, "version": "", "seed": 7, "command": ""}))?;
    let steps = [json!({"keyword": "Then", "text": "no read is stale", "line": 1})];
    let info = json!({"name": "", "feature": "", "file": "", "line": 1, "tags": [], "round": 1, "steps": steps});
    put("scenario_started", info)?;
    for id in 0..AGENTS {
        let (node, schedule) = (format!("n{id}"), json!({"start": START, "rate": RATE}));
        put(
            "traffic_started",
            json!({"id": id, "target": "kv", "operation": {"write": null}, "node": node, "schedule": schedule, "timeout_ms": 2000, "client": ""}),
        )?;
    }
    for (second, id) in (0..seconds).flat_map(|second| (0..AGENTS).map(move |id| (second, id))) {
        let (mut acks, mut lookups) = (Vec::new(), Vec::new());
        for number in second * RATE..(second + 1) * RATE {
            let at = START + number * 1000 / RATE;
            acks.push(json!({"write": [id, number], "at": at}));
            for write in [[id, number], [(id + 1) % AGENTS, chance.u64(..=number)]] {
                lookups.push(json!({"by": id, "began": at, "write": write, "found": true}));
            }
        }
        put("noted", json!({"acks": acks, "lookups": lookups}))?;
        put(
            "probes",
            json!({"traffic": id, "first": second * RATE, "latency_us": vec![900; RATE as usize]}),
        )?;
    }
    let window =
        json!({"during": {"start": START, "end": START + seconds * 1000}, "disturbed": START});
    let traffic = Vec::from_iter((0..AGENTS).map(|id| [id, seconds * RATE]));
    let clocks =
        Value::from_iter((0..AGENTS).map(|id| (format!("n{id}"), json!({"start": -5, "end": 5}))));
    put("step_started", json!({"step": 0}))?;
    put(
        "checked",
        json!({"check": "staleness", "expect_stale": false, "since": 0, "window": window, "traffic": traffic, "clocks": clocks}),
    )?;
    put("step_ended", json!({}))?;
    Ok(file.flush()?)
}
