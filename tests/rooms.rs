//! Imports point down the list of rooms in `docs/architecture.md`, so there is no circle.

use std::fs;
use std::path::Path;

use regex::Regex;

const ROOMS: [&str; 10] =
    ["cli", "explore", "run", "report", "faults", "targets", "audit", "plan", "cluster", "model"];

/// What is wrong with the imports of a file that is `depth` modules below the crate's root.
fn upward(room: &str, depth: usize, source: &str) -> Vec<String> {
    let lower = &ROOMS[ROOMS.iter().position(|one| *one == room).unwrap()..];
    let code =
        String::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//")));
    let paths =
        Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(\{{[^;]*\}}|\w+)")).unwrap();
    let names = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let mut found = Vec::new();
    for path in paths.captures_iter(&code) {
        let rooms = names.captures_iter(&path[1]).map(|name| name[1].to_owned());
        found.extend(rooms.filter(|name| ROOMS.contains(&&**name) && !lower.contains(&&**name)));
    }
    found
}

#[test]
fn every_file_is_in_a_room_and_imports_only_from_lower_ones() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut names = Vec::from_iter(fs::read_dir(&src).unwrap().map(|one| one.unwrap().file_name()));
    names.retain(|name| !ROOMS.iter().any(|room| name == room));
    names.sort();
    assert_eq!(names, ["lib.rs", "main.rs"]);
    for room in ROOMS {
        for file in walkdir::WalkDir::new(src.join(room)).into_iter().map(Result::unwrap) {
            if file.path().extension().is_some_and(|end| end == "rs") {
                let depth = file.depth() + usize::from(file.file_name() != "mod.rs");
                let found = upward(room, depth, &fs::read_to_string(file.path()).unwrap());
                assert!(found.is_empty(), "{} imports {found:?}", file.path().display());
            }
        }
    }
}

#[test]
fn an_import_from_above_is_found_however_it_is_spelt() {
    for source in
        ["use crate::run::Harness;", "use crate::{model, run};", "super::super::run::heal()"]
    {
        assert_eq!(upward("plan", 2, source), ["run"], "{source}");
    }
    assert!(upward("plan", 2, "use crate::model::judge::run;\n// crate::run").is_empty());
}
