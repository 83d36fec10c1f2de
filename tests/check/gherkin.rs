//! Features as people save them, and the lines that Gherkin would silently skip.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::{CONFIG, Listed, Project, scenario};

const CLEAN: &str = r#"@nightly
Feature: Zone loss
  Scenarios here need three zones.
  When a zone goes, the API must keep serving.

  Background:
    Given "api" takes requests

  Rule: Any zone
    Background:
      Given the stack is deployed with:
        | mode | enforced |

    Scenario Outline: A zone is <fault>
      The zone is taken away, and then
      and only then is it judged.
      When zone "a" is <fault>
      Then "api" keeps serving

      Examples:
        | fault  |
        | killed |
        | frozen |

  Rule: Another
    Scenario: No fault
      Then "api" never fails
"#;

#[test]
fn backgrounds_come_first_and_outlines_are_expanded() {
    let review = Project::new().feature(CLEAN).check(&[]);
    assert!(review.problems.is_empty(), "{review:?}");
    assert_eq!(review.names(), ["A zone is killed", "A zone is frozen", "No fault"]);
    let traffic = r#""api" takes requests"#;
    let deploy = "the stack is deployed with:";
    assert_eq!(
        review.scenarios[1].steps,
        [traffic, deploy, r#"zone "a" is frozen"#, r#""api" keeps serving"#]
    );
    assert_eq!(review.scenarios[2].steps, [traffic, r#""api" never fails"#]);
}

#[test]
fn however_it_is_saved_it_means_the_same() {
    let project = Project::new();
    let meaning = |text: &str| {
        let scenarios = project.feature(text).plan().scenarios.into_iter();
        scenarios
            .map(|scenario| (scenario.info.tags, format!("{:?}", scenario.steps)))
            .collect::<Vec<_>>()
    };
    let french = [
        ("Feature:", "Fonctionnalité:"),
        ("Background:", "Contexte:"),
        ("Rule:", "Règle:"),
        ("Scenario Outline:", "Plan du scénario:"),
        ("Scenario:", "Scénario:"),
        ("Examples:", "Exemples:"),
        ("Given", "Étant donné que"),
        ("When", "Quand"),
        ("Then", "Alors"),
    ];
    let french = french.iter().fold(CLEAN.to_string(), |text, (en, fr)| text.replace(en, fr));
    for text in [
        format!("\u{feff}{CLEAN}"),
        format!("\u{feff}# language: fr\n{french}").replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \n\n"),
        CLEAN.replace("  ", "\t").replace("Given ", "Given\t"),
        CLEAN.replace("  ", "\u{a0}").replace("Then ", "Then\u{a0}"),
        CLEAN.replace("\" ", "”  ").replace(" \"", "  “"),
        CLEAN.trim_end().into(),
    ] {
        assert_eq!(meaning(&text), meaning(CLEAN), "{text}");
    }
    let review = project.feature(french).check(&[]);
    review.has_only("syntax", 2, "`# language: fr`");
}

#[test]
fn another_encoding_is_named() {
    let project = Project::new();
    let utf16: Vec<_> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.feature(utf16).check(&[]).has_only("syntax", 1, "UTF-8");
    project.feature(b"Feature: F\n# caf\xe9\n").check(&[]).has_only("syntax", 2, "UTF-8");
}

#[test]
fn a_misspelt_step_keyword_is_never_description() {
    let project = Project::new();
    let check = "Then the audit finds no errors";
    for (line, words) in [
        ("Gven the stack is ready", "`Given"),
        ("given the stack is ready", "`Given"),
        ("GIVEN the stack is ready", "`Given"),
        ("Given: the stack is ready", "`Given"),
        ("Givn the stack is redy", "`Given"),
        (r#"Thn "api" keep servng"#, "`Then"),
        ("Wehn a random zone is killed", "`When"),
        (r#"Than "api" has 2 ready pods"#, "`Then"),
        (r#"The "api" has 2 ready pods"#, "`Then"),
        (r#"Adn "api" has 2 ready pods"#, "`And"),
        (r#"Then"api" has 2 ready pods"#, ""),
        ("Giventhe stack is ready", ""),
        (r#""api" has 2 ready pods"#, "keyword"),
        (r#"- "api" has 2 ready pods"#, "keyword"),
        (r#"Alors "api" has 2 ready pods"#, "keyword"),
        (r#"Make sure "api" has 2 ready pods"#, "keyword"),
    ] {
        project
            .feature(scenario(&format!("{line}\n{check}")))
            .check(&[])
            .has_only("syntax", 3, words);
        project
            .feature(scenario(&format!("{check}\n{line}")))
            .check(&[])
            .has_only("syntax", 4, words);
    }
}

#[test]
fn a_misspelt_heading_is_never_description() {
    let project = Project::new();
    for (right, wrong, line) in [
        ("Feature:", "Feautre:", 2),
        ("Feature:", "feature:", 2),
        ("Background:", "Backgroud:", 6),
        ("Background:", "Background", 6),
        ("Scenario Outline:", "Scenario outline:", 14),
        ("Scenario Outline:", "Scenario Outline", 14),
        ("Examples:", "Exmples:", 20),
        ("Examples:", "Examples", 20),
        ("Scenario:", "Senario:", 26),
        ("Scenario:", "scenario:", 26),
        ("Scenario:", "Scenario", 26),
        ("Scenario:", "Scenario :", 26),
    ] {
        let review = project.feature(CLEAN.replacen(right, wrong, 1)).check(&[]);
        let first = review.problems.iter().find(|problem| problem.kind == "syntax").expect(wrong);
        assert_eq!(first.line, line, "{wrong}: {review:?}");
        assert!(first.message.contains(&format!("`{right}`")), "{wrong}: {review:?}");
    }
}

#[test]
fn a_step_outside_any_scenario_is_never_description() {
    let project = Project::new();
    let check = "Then the audit finds no errors";
    for (text, line) in [
        (format!("Feature: F\n{check}\nScenario: S\n{check}"), 2),
        (scenario(&format!("{check}\nExamples:\n{check}\n| a |\n| 1 |")), 5),
    ] {
        project.feature(text).check(&[]).has_only("syntax", line, "under a `Scenario:`");
    }
}

#[test]
fn what_is_not_gherkin_is_refused_on_its_line() {
    let project = Project::new();
    for (text, line, words) in [
        ("# language: frr\nFeature: F".into(), 1, "`fr`"),
        ("Scenario: S\nGiven x".into(), 1, "`Feature:`"),
        ("@a b\nFeature: F".into(), 1, "space"),
        ("Feature: F\n@a\nBackground:".into(), 2, "belongs to nothing"),
        (scenario("Given x\n@a"), 4, "belongs to nothing"),
        (scenario("Given x\n\"\"\"\nThen y"), 4, "never closed"),
        (scenario("Given x\n| a |\n| b | c |"), 5, "differ in cells"),
        (scenario("Given x\nFeature: G"), 4, "one feature"),
        (scenario("Given x\nBackground:"), 4, "before the scenarios"),
        (
            scenario("Then the audit finds no errors\nExamples:\n| a | a |\n| 1 | 2 |"),
            5,
            "two columns",
        ),
    ] {
        project.feature(text).check(&[]).has_only("syntax", line, words);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let project = Project::new();
    let outline =
        |steps: String, rows: String| scenario(&format!("{steps}Examples:\n| a |\n{rows}"));
    let wide = format!("| {} |\n", "x".repeat(9000));
    for (text, line, words) in [
        ("#\n".repeat(600_000), 1, "1 MiB"),
        (
            format!(
                "Feature: F\n{}{}",
                "x\n".repeat(2001),
                "Scenario:\n* the audit finds no errors"
            ),
            2002,
            "2,000 lines",
        ),
        (scenario(&"x".repeat(10_001)), 3, "10,000 bytes"),
        (outline("* x\n".into(), "| 1 |\n".repeat(10_001)), 2, "10,000 scenarios"),
        (outline("* x\n".repeat(1000), "| 1 |\n".repeat(1000)), 2, "200,000 steps"),
        (outline(format!("* {}\n", "<a>".repeat(3000)), wide), 2, "16 MiB"),
    ] {
        project.feature(text).check(&[]).has_only("syntax", line, words);
    }
}

/// Cucumber's own test files in `../shared/gherkin`, which a checkout may not have beside it.
fn cucumbers(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/gherkin").join(folder);
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let features =
        Vec::from_iter(files.filter(|path| path.extension().is_some_and(|end| end == "feature")));
    assert!(!features.is_empty(), "the folder has no feature");
    features
}

#[test]
#[ignore = "it takes ../shared/gherkin; scripts/test runs it where that is present"]
fn cucumbers_good_files_are_read_as_cucumber_reads_them() {
    for path in cucumbers("good") {
        let pickles = fs::read_to_string(path.with_extension("feature.pickles.ndjson")).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_string();
        let pickles = pickles.lines().map(|line| {
            let pickle = &serde_json::from_str::<Value>(line).unwrap()["pickle"];
            let steps = pickle["steps"].as_array().unwrap().iter().map(|step| text(&step["text"]));
            Listed { name: text(&pickle["name"]), steps: steps.collect() }
        });
        let review = Project::empty().check(&[path.to_str().unwrap()]);
        assert_eq!(review.scenarios, pickles.collect::<Vec<_>>(), "{path:?}");
        assert!(review.problems.iter().all(|problem| problem.kind != "syntax"), "{review:?}");
    }
}

#[test]
#[ignore = "it takes ../shared/gherkin; scripts/test runs it where that is present"]
fn cucumbers_bad_files_are_refused() {
    for path in cucumbers("bad") {
        let review = Project::empty().check(&[path.to_str().unwrap()]);
        assert!(review.scenarios.is_empty(), "{review:?}");
        assert_eq!(review.problems[0].kind, "syntax", "{review:?}");
    }
}

/// Puts `insert` in place of a few characters.
fn edit(text: &str, (at, cut, insert): &(prop::sample::Index, usize, String)) -> String {
    let mut chars: Vec<_> = text.chars().collect();
    let at = at.index(chars.len());
    chars.splice(at..chars.len().min(at + cut), insert.chars());
    chars.into_iter().collect()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_edit_panics_or_reaches_the_terminal_raw(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, "[-|@#:<>{}&*,\"'\n\t\u{1b}\u{a0}é日 a0]{0,3}"), 1..6),
    ) {
        let project = Project::new();
        let edited = |text: &str| edits.iter().fold(text.to_string(), |text, one| edit(&text, one));
        project.feature(edited(CLEAN)).write("zonefall.yaml", edited(CONFIG));
        match zonefall::plan::load(&project.request(), zonefall::run::vocabulary()) {
            Ok(plan) => prop_assert!(plan.scenarios.iter().all(|s| s.steps.len() == s.info.steps.len())),
            Err(problems) => prop_assert!(!problems.to_string().contains('\x1b')),
        }
    }

    #[test]
    fn no_slip_in_a_step_or_its_keyword_drops_the_step(
        step in prop::sample::select(vec![r#"Then "api" runs in 2 zones"#, "And every stream has 3 replicas", "Given the stack is ready"]),
        slip in (any::<prop::sample::Index>(), 0..2_usize, "[a-zA-Z:. ]?"),
    ) {
        let project = Project::new();
        project.feature(scenario(&format!("{}\nThen the audit finds no errors", edit(step, &slip))));
        if let Ok(plan) = zonefall::plan::load(&project.request(), zonefall::run::vocabulary()) {
            prop_assert_eq!(plan.scenarios[0].steps.len(), 2);
        }
    }
}
