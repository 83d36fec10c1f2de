//! The generated files say what the code does. `UPDATE_DOCS=1` rewrites them.

use std::fs;
use std::path::Path;

use super::Project;

const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --test check manual -->\n\n";

fn output(arguments: &[&str]) -> String {
    let output = Project::empty().run(arguments);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn assert_current(file: &str, arguments: &[&str]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let text = fs::read_to_string(&path).unwrap();
    let by_hand = text.find(MARK).map_or("", |at| &text[..at + MARK.len()]);
    let current = format!("{by_hand}{}", output(arguments));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, current).unwrap();
    } else {
        assert!(text == current, "{file} is stale: UPDATE_DOCS=1 cargo test --test check manual");
    }
}

#[test]
fn the_sentences_are_current() {
    assert_current("docs/sentences.md", &["steps", "--markdown"]);
}

#[test]
fn the_keys_are_current() {
    assert_current("docs/config.md", &["schema", "--markdown"]);
}

#[test]
fn the_schema_is_current() {
    assert_current("docs/zonefall.schema.json", &["schema"]);
}

/// The first block of this language in a page.
fn example(page: &'static str, language: &str) -> &'static str {
    page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    let project = Project::new();
    project.write("zonefall.yaml", example(include_str!("../../docs/config.md"), "yaml"));
    project.feature(example(include_str!("../../docs/sentences.md"), "gherkin"));
    for file in ["kind-configs/three-zones.yaml", "stack/Chart.yaml", "scripts/repair"] {
        project.write(file, "");
    }
    assert_eq!(project.plan().scenarios.len(), 1);
}

#[test]
fn every_example_that_steps_lists_can_run() {
    let listing = output(&["steps"]);
    let mut examples = Vec::new();
    for entry in listing.split("\n\n").filter(|entry| entry.starts_with("  ")) {
        let pattern = entry.lines().next().unwrap();
        examples.push(entry.split_once("Example: ").map_or(pattern, |(_, example)| example).trim());
    }
    assert!(examples.len() > 60, "{listing}");
    let mut feature = String::from("Feature: F\n");
    let first_traffic = examples.iter().position(|example| example.contains("takes")).unwrap();
    let first_victim = examples.iter().position(|example| example.starts_with("zone")).unwrap();
    let first_fault = examples.iter().position(|example| example.ends_with("cordoned")).unwrap();
    for (index, example) in examples.iter().enumerate() {
        let each = if example.contains("this zone") { "zone" } else { "node" };
        let tag = if example.contains(" happen") { "hole".into() } else { format!("each-{each}") };
        feature += &format!("@{tag}\nScenario: {example}\n");
        feature += "* \"api\" takes requests\n* \"cassandra\" takes writes and reads\n";
        feature += "* \"nats\" takes writes\n";
        if index >= first_traffic {
            feature += "* a random node is drained\n";
            feature += "* the link between a random zone and another zone is cut\n";
        }
        let verb = if (first_victim..first_fault).contains(&index) { " is killed" } else { "" };
        let table = if example.ends_with(':') { "| a | 1 |\n" } else { "" };
        feature += &format!("* {example}{verb}\n{table}* the audit finds no errors\n");
    }
    let review = Project::with_later_targets().feature(feature).check(&[]);
    assert!(review.problems.is_empty(), "{:#?}", review.problems);
    assert_eq!(review.scenarios.len(), examples.len());
}
