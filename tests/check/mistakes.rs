//! Each mistake in a feature gives one problem, on its line, that says what to do.

use super::{Project, scenario};

const CHECK: &str = "Then the audit finds no errors";

/// Each case is steps from line 3 on, of which the last is wrong, and words of the message.
#[track_caller]
fn assert_last_line_is(kind: &str, cases: &[(&str, &str)]) {
    let project = Project::new();
    for (steps, words) in cases {
        project.feature(scenario(&format!("* {steps}\n{CHECK}")));
        project.check(&[]).has_only(kind, 2 + steps.lines().count(), words);
    }
}

#[test]
fn an_undefined_step_gets_the_nearest_sentence_with_its_own_values() {
    assert_last_line_is(
        "undefined-step",
        &[
            (r#"zone "zone-b" is kiled"#, r#"`zone "zone-b" is killed`"#),
            (r#""nats" recovers in 45s"#, r#"`"nats" recovers within 45s`"#),
            (r#""nats" keep serving."#, r#"`"nats" keeps serving`"#),
            ("nats keeps serving", r#"`"nats" keeps serving`"#),
            ("'nats' keeps serving", r#"`"nats" keeps serving`"#),
            (r#""api" has two ready pods"#, "ready pods`"),
            (r#""cassandra" takes write at QUORUM"#, r#"`"cassandra" takes writes at QUORUM`"#),
            ("The Stack Is Ready", "`the stack is ready`"),
            ("the stack is deployed with", "`the stack is deployed with:`"),
            (r#""api keeps serving"#, "a quote is not closed"),
            ("the stack is ready # at last", "a comment needs a line of its own"),
            ("no writes are lost", "`no acknowledged write is lost`"),
            (r#""api" has 2 pods"#, r#"`"api" has 2 ready pods`"#),
            (r#""api" is restarted within 3s"#, r#"`"api" is restarted`"#),
            (r#"zone "zone-b" is slowed by lots"#, r#"`zone "zone-a" is slowed by 200ms`"#),
            (r#""nats" takes 150 writes each second"#, r#"`"nats" takes 150 writes "#),
            ("pigs fly", "`zonefall steps`"),
        ],
    );
}

#[test]
fn a_bad_value_is_named() {
    assert_last_line_is(
        "undefined-step",
        &[
            ("5M pass", "for minutes write `5m`"),
            (r#"the audit finds "shared-nodes" in "Node/n""#, "did you mean `shared-node`"),
            ("30 pass", "a number and a unit"),
            ("1,5s pass", "not a duration"),
            ("0s pass", "at least 1ms"),
            ("25h pass", "limit of 24h"),
            ("99999999999999999999999h pass", "not a duration"),
            (r#""api" is at least 99,9% available"#, "like 99.9%"),
            (r#""api" is at least 101% available"#, "up to 100"),
            (r#""api" is at least 0.999 available"#, "not a percentage"),
            (r#""api" has -1 ready pods"#, "not a whole number"),
            (r#"0 pods of "api" are killed"#, "at least 1"),
            (r#""cassandra" takes writes at SERIAL"#, "cannot write at `SERIAL`"),
            (r#""cassandra" takes reads at ANY"#, "cannot read at `ANY`"),
            (r#""cassandra" takes writes at LOCAL_QORUM"#, "`LOCAL_QUORUM`"),
            (r#"zone "" is killed"#, "is empty"),
            (r#"pod "p" is killed"#, "`namespace/name`"),
            (r#""a/b/c" is restarted"#, "`namespace/name`"),
            (r#""api" runs on nodes labelled "pool""#, "key=value"),
            (r#"a pod of "api" is drained"#, "a pod can only be"),
            (r#"the kubelet of pod "a/b" stops"#, "a pod can only be"),
            (r#"the manifests in "extra.yml" are applied"#, "did you mean `extra.yaml`"),
            (r#"zone "<zone>" is killed"#, "`<zone>` is not filled in"),
        ],
    );
}

#[test]
fn a_table_must_be_two_columns_of_values_under_a_sentence_that_takes_one() {
    assert_last_line_is(
        "undefined-step",
        &[
            ("the stack is deployed with:", "a table of values must follow"),
            ("the stack is deployed with:\n| a | 1 | 2 |", "two columns"),
            ("the stack is deployed with:\n| a | 1 | 2", "must end with `|`"),
            ("the stack is deployed with:\n| key | value |", "no values"),
            ("the stack is deployed with:\n| a | 1 |\n| a | 2 |", "`a` is set twice"),
            ("the stack is deployed with:\n| | 1 |", "not a Helm key"),
            ("the stack is deployed with:\n| a | <b> |", "`<b>` is not filled in"),
        ],
    );
    let project = Project::new();
    project.feature(scenario(&format!("{CHECK}\n| a | 1 |")));
    project.check(&[]).has_only("undefined-step", 3, "takes no table");
    project.feature(scenario(&format!("{CHECK}\n```\n{CHECK}\n```")));
    project.check(&[]).has_only("undefined-step", 4, "doc string");
}

#[test]
fn a_name_must_be_in_the_config_and_of_the_right_kind() {
    assert_last_line_is(
        "unknown-target",
        &[
            (r#""apj" takes requests"#, "did you mean `api`"),
            (r#""web" has 2 ready pods"#, "`namespace/name`"),
            (r#"a pod of "outside" is killed"#, "is a URL"),
            (r#""api" takes writes"#, "of kind http"),
            (r#""nats" takes requests"#, "of kind nats"),
            (r#""nats" takes reads"#, "`nats` is of kind nats"),
            (r#""nats" takes writes at ONE"#, "levels are for"),
            (r#""nats" has 3 voters"#, "openbao"),
            (r#"the pod of the "cassandra" leader is killed"#, "`cassandra` is of kind cassandra"),
            (r#"the command "repiar" is run"#, "did you mean `repair`"),
            (r#"release "other" is freshly installed"#, "use one of: ref"),
        ],
    );
}

#[test]
fn a_sentence_needs_its_part_of_the_config() {
    let project = Project::new();
    project.write("zonefall.yaml", "");
    for (step, words) in [
        ("every stream has 3 replicas", "no target of kind nats"),
        (r#"keyspace "k" has a replica of every row in 3 zones"#, "no target of kind cassandra"),
        ("the stack refuses the values:\n| a | 1 |", "no `helm` or `helmfile`"),
        ("the stack is upgraded", "no `stack`"),
    ] {
        project.feature(scenario(&format!("* {step}\n{CHECK}")));
        project.check(&[]).has_only("unknown-target", 3, words);
    }
}

#[test]
fn a_step_needs_what_comes_before_it() {
    assert_last_line_is(
        "unknown-target",
        &[
            (r#""api" keeps serving"#, "no traffic"),
            ("\"nats\" takes writes\n* \"api\" goes down", "no traffic"),
            ("\"cassandra\" takes reads\n* no acknowledged write is lost", "traffic that writes"),
            (
                "\"nats\" takes writes\n* acknowledged writes are lost at ONE",
                "a level is for Cassandra",
            ),
            ("this zone is killed", "`@each-zone`"),
            ("this node is killed", "`@each-node`"),
        ],
    );
    assert_last_line_is(
        "undefined-step",
        &[
            ("everything is healed", "no earlier fault"),
            (r#"zone "a" is healed"#, "no earlier fault"),
            ("a random node is cordoned\n* the drain finishes", "drains"),
            (
                "a random node is killed\n* the stack is ready\n* all \"api\" pods share a node",
                "set-up must come before",
            ),
        ],
    );
    let project = Project::new();
    project.feature(scenario("Then \"api\" never fails\nGiven \"api\" takes requests"));
    project.check(&[]).has_only("unknown-target", 3, "no traffic");
}

#[test]
fn what_would_prove_nothing_is_refused() {
    let project = Project::new();
    let outline = format!("Feature: F\nScenario Outline: S\n{CHECK}\nExamples:\n");
    for (feature, line, words) in [
        (String::new(), 1, "no scenario"),
        ("Feature: F\n".into(), 1, "no scenario"),
        (format!("Feature: F\nBackground:\n{CHECK}\nScenario: S\n"), 4, "no steps"),
        (scenario("Given \"api\" takes requests\nThen a random zone is killed"), 2, "no check"),
        (outline.clone(), 4, "no rows"),
        (format!("{outline}| a |\n"), 4, "no rows"),
        (format!("{outline}| a |\n| 1 |\nExamples:\n| a |\n"), 7, "no rows"),
    ] {
        project.feature(feature).check(&[]).has_only("no-steps", line, words);
    }
}

#[test]
fn a_tag_that_would_silently_do_nothing_is_refused() {
    let project = Project::new();
    for (tags, kind, words) in [
        ("@each_zone", "syntax", "`@each-zone`"),
        ("@Each-Nodes", "syntax", "`@each-node`"),
        ("@known-failur", "syntax", "`@known-failure`"),
        ("@topolgy:two-zones", "syntax", "`@topology:two-zones`"),
        ("@topology=two-zones", "syntax", "`@topology:two-zones`"),
        ("@topology-two-zones", "syntax", "`@topology:two-zones`"),
        ("@each-zone @each-node", "syntax", "both"),
        ("@topology:two-zones @topology:three-zones", "syntax", "already"),
        ("@topology:two-zone", "config", "did you mean `two-zones`"),
    ] {
        project.feature(format!("{tags}\n{}", scenario(CHECK))).check(&[]).has_only(kind, 1, words);
    }
}

#[test]
fn an_outline_names_the_row_at_fault() {
    let steps = "Then \"<name>\" has 1 ready pod\nExamples:\n| name |\n| api |\n| apj |";
    let review = Project::new().feature(scenario(steps)).check(&[]);
    review.has_only("unknown-target", 3, "the example on line 7");
}

#[test]
fn all_problems_are_shown_at_once_each_under_its_own_line() {
    let project = Project::new();
    project.write("zonefall.yaml", "targets:\n  api:\n    http: {service: a/b, prot: 80}\n");
    project.feature("Feature: F\n  Scenario: S\n\tGiven \"apj\" takes requests\n");
    project.write("features/b.feature", scenario("    When zone \"日本\u{1b}[2J\" is kiled"));
    let expected = r#"error: `http` has no key `prot`
 --> zonefall.yaml:3
  |
3 |     http: {service: …, prot: …
  |                        ^^^^ did you mean `port`?

error: the scenario has no check, so it would prove nothing
 --> features/a.feature:2
  |
2 |   Scenario: S
  |   ^^^^^^^^^^^ add a check, such as `"api" keeps serving`

error: the config has no target `apj`
 --> features/a.feature:3
  |
3 |     Given "apj" takes requests
  |           ^^^^^ did you mean `api`?

error: no sentence matches `zone "日本\u{1b}[2J" is kiled`
 --> features/b.feature:3
  |
3 |     When zone "日本\u{1b}[2J" is kiled
  |          ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ did you mean `zone "日本\u{1b}[2J" is killed`?

4 problems
"#;
    assert_eq!(project.complaint(), expected);
}

#[test]
fn a_fault_needs_a_check_after_it() {
    let project = Project::new();
    let refused = "Then the stack refuses the values:\n| a | b |";
    for fault in [r#"a pod of "api" is frozen"#, r#""api" is restarted"#, "the stack is upgraded"] {
        for tail in ["And 5s pass", "And everything is healed", refused] {
            project.feature(scenario(&format!("{CHECK}\nWhen {fault}\n{tail}")));
            project.check(&[]).has_only("no-steps", 4, "no check follows this fault");
        }
    }
}

#[test]
fn traffic_that_no_step_judges_gets_a_warning() {
    let steps = [
        r#""api" takes requests"#,
        r#""nats" takes writes"#,
        r#""cassandra" takes reads"#,
        "a random zone is killed",
        r#""api" keeps serving"#,
        "no acknowledged write is lost",
    ];
    let project = Project::new();
    let output = project.feature(scenario(&format!("* {}", steps.join("\n* ")))).run(&["check"]);
    let warning =
        r#"warning: features/a.feature:5: no step of "S" judges `"cassandra" takes reads`"#;
    assert_eq!(
        (output.status.code(), String::from_utf8_lossy(&output.stderr).trim()),
        (Some(0), warning)
    );
}
