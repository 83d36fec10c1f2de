//! The history, the judges and the reports, on made-up histories.

mod applied;
mod availability;
mod cause;
mod command;
mod compare;
mod drains;
mod durability;
mod earned;
mod lasting;
mod later_faults;
mod pages;
mod rates;
mod scenario;
mod search;
mod set_aside;
mod state;
mod story;

use std::path::Path;

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use zonefall::model::history::Entry;

fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A run's folder, with nothing in it but the history.
fn folder(entries: &[Entry]) -> TempDir {
    let dir = TempDir::new().unwrap();
    story::save(entries, dir.path());
    dir
}

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

fn zonefall(command: &str, dirs: &[&TempDir], flags: &[&str]) -> Output {
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_zonefall"));
    program.arg(command).args(dirs.iter().map(|dir| dir.path())).args(flags);
    let output = program.env_remove("CLICOLOR_FORCE").output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|all| String::from_utf8(all).unwrap());
    Output { code: output.status.code().unwrap(), stdout, stderr }
}

fn read(dir: impl AsRef<Path>, name: &str) -> String {
    std::fs::read_to_string(dir.as_ref().join(name)).unwrap()
}

fn json(dir: impl AsRef<Path>, name: &str) -> serde_json::Value {
    serde_json::from_str(&read(dir, name)).unwrap()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
