//! Paths, tags and names select scenarios, and selecting none is an error.

use zonefall::plan::sentences::Scope;

use super::{Project, scenario};

const FEATURE: &str = "\
@all
Feature: F
  @smoke @each-zone @known-failure @all
  Scenario: first
    Then the audit finds no errors
  @topology:two-zones @topology-spread
  Scenario: second
    Then the audit finds no errors
";

#[test]
fn a_scenario_carries_its_place_and_what_its_tags_ask_for() {
    let project = Project::new();
    let plan = project.feature(FEATURE).plan();
    let [first, second] = &plan.scenarios[..] else { panic!("{plan:?}") };
    assert_eq!(first.info.tags, ["all", "smoke", "each-zone", "known-failure"]);
    assert_eq!((&*first.info.feature, first.info.line, first.info.round), ("F", 4, 1));
    assert_eq!((&*first.info.steps[0].keyword, first.info.steps[0].line), ("Then", 5));
    assert_eq!((first.each, second.each), (Some(Scope::Zone), None));
    assert_eq!(first.topology, None);
    assert_eq!(second.topology, Some(project.path("kinds/two-zones.yaml")));
}

#[test]
fn tags_and_names_select() {
    let project = Project::new();
    project.feature(FEATURE);
    assert_eq!(project.check(&["--tags", "@smoke"]).names(), ["first"]);
    assert_eq!(project.check(&["--tags", " @all and not (@smoke or @x) "]).names(), ["second"]);
    assert_eq!(project.check(&["--name", "^sec"]).names(), ["second"]);
    project.check(&["--tags", "@smok"]).has_only("no-steps", 0, "@smoke");
    project.check(&["--tags", "@smoke", "--name", "second"]).has_only("no-steps", 0, "selects no");
    for tags in ["smoke", "@a @b", "@a,@b", "(@a", "", &"(".repeat(100), &"(".repeat(100_000)] {
        project.check(&["--tags", tags]).has_only("config", 0, "expression");
    }
    project.check(&["--name", "("]).has_only("config", 0, "unclosed group");
}

#[test]
fn what_is_left_out_may_need_another_config_but_must_make_sense() {
    let project = Project::new();
    project.feature(FEATURE);
    let other = |step| format!("@topology:none\n{}", scenario(step));
    project.write("features/b.feature", other(r#"Then "elsewhere" has 3 voters"#));
    assert!(project.check(&["--tags", "@all"]).problems.is_empty());
    project.write("features/b.feature", other(r#"Then "elsewhere" has 3 votes"#));
    project.check(&["--tags", "@all"]).has_only("undefined-step", 4, "voters");
}

#[test]
fn folders_are_read_in_order_and_each_file_once() {
    let project = Project::new();
    project.write("features/deep/b.feature", FEATURE).write("features/._a.feature", [0xff]);
    std::os::unix::fs::symlink("..", project.path("features/deep/loop")).unwrap();
    let review = project.check(&[".", "features/a.feature"]);
    assert!(review.problems.is_empty(), "{review:?}");
    assert_eq!(review.names(), ["S", "first", "second"]);
    std::os::unix::fs::symlink("gone", project.path("features/c.feature")).unwrap();
    project.check(&[]).has_only("syntax", 0, "cannot be read");
}

#[test]
fn a_path_that_holds_nothing_is_an_error() {
    let project = Project::new();
    project.check(&["kinds"]).has_only("no-steps", 0, "no `.feature` file");
    project.check(&["feature"]).has_only("no-steps", 0, "did you mean `features`");
    let review = Project::empty().check(&[]);
    review.has_only("no-steps", 0, "does not exist");
    assert_eq!(review.problems[0].file, "features");
}

#[test]
fn only_a_config_that_is_named_must_exist() {
    let project = Project::empty();
    project.feature(scenario(r#"Then "shop/api" has 2 ready pods"#));
    assert!(project.check(&[]).problems.is_empty());
    project.feature(scenario(r#"Then "api" has 2 ready pods"#));
    project.check(&[]).has_only("unknown-target", 3, "no zonefall.yaml here");
    project.check(&["--config", "other.yaml"]).has_only("config", 0, "cannot be read");
}
