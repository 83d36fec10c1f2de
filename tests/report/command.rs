//! `zonefall report`: exit codes, damaged files and shards.

use serde_json::json;
use tempfile::TempDir;
use zonefall::model::checks::*;
use zonefall::model::history::*;

use crate::story::*;
use crate::{Output, assert_says, folder, json, read, zonefall};

/// The exit code and the run's verdict.
fn outcome(entries: &[Entry]) -> (i32, String) {
    let dir = folder(entries);
    let code = zonefall("report", &[&dir], &[]).code;
    (code, json(&dir, "result.json")["verdict"].as_str().unwrap().into())
}

fn troubled(kind: TroubleKind) -> Story {
    Story::healthy().edit(|event| {
        if let Event::StepEnded { trouble } = event {
            *trouble = Some(Trouble { kind, message: "it went wrong".into() });
        }
    })
}

#[test]
fn the_exit_code_is_the_gravest_ending() {
    use TroubleKind::*;
    let (good, bad) = (Story::healthy, || Story::down_for(9000));
    let cases = [
        (vec![good()], 0, "pass"),
        (vec![], 3, "inconclusive"),
        (vec![good(), troubled(Evidence)], 3, "inconclusive"),
        (vec![troubled(Stack)], 1, "fail"),
        (vec![bad(), troubled(Evidence)], 1, "fail"),
        (vec![bad(), troubled(Input)], 2, "fail"),
        (vec![troubled(Harness), troubled(Input)], 4, "inconclusive"),
        (vec![troubled(Harness), troubled(Interrupted)], 130, "inconclusive"),
        (vec![bad().known_failure()], 0, "pass"),
        (vec![good().known_failure()], 1, "fail"),
        (vec![troubled(Evidence).known_failure()], 3, "inconclusive"),
    ];
    for (index, (stories, code, verdict)) in cases.into_iter().enumerate() {
        assert_eq!(outcome(&run(&stories)), (code, verdict.into()), "case {index}");
    }
    let mut entries = run(&[good()]);
    let trouble = Some(Trouble { kind: Harness, message: "worker2 is still off".into() });
    entries.last_mut().unwrap().event = Event::RunEnded { trouble };
    assert_eq!(outcome(&entries), (4, "inconclusive".into()));
    entries.pop();
    assert_eq!(outcome(&entries), (3, "inconclusive".into()));
}

#[test]
fn the_result_has_the_documented_fields() {
    let dir = folder(&run(&[Story::down_for(4300).known_failure()]));
    zonefall("report", &[&dir], &[]);
    let result = json(&dir, "result.json");
    let expected = [
        ("/format", json!(1)),
        ("/seed", json!(7)),
        ("/scenarios/0/name", json!("A zone is lost")),
        ("/scenarios/0/verdict", json!("fail")),
        ("/scenarios/0/steps/2/text", json!("\"api\" keeps serving")),
        ("/scenarios/0/steps/2/verdict", json!("fail")),
        ("/scenarios/0/faults/0/action", json!("kill")),
        ("/scenarios/0/faults/0/nodes", json!(["worker2"])),
        ("/scenarios/0/faults/0/landed", json!(true)),
        ("/scenarios/0/targets/api/probes", json!(4500)),
        ("/scenarios/0/targets/api/failed", json!(215)),
        ("/scenarios/0/targets/api/down_ms", json!(4300)),
        ("/scenarios/0/targets/api/degraded_ms", json!(0)),
    ];
    for (field, value) in expected {
        assert_eq!(result.pointer(field), Some(&value), "{field}");
    }
    assert_eq!(result.pointer("/scenarios/0/targets/api/lost"), None);
}

/// Reports on a passing history after changing its text.
fn report_on(change: impl FnOnce(String) -> String) -> (Output, TempDir) {
    let dir = folder(&run(&[Story::healthy(), Story::healthy()]));
    std::fs::write(dir.path().join(FILE), change(read(&dir, FILE))).unwrap();
    (zonefall("report", &[&dir], &[]), dir)
}

#[test]
fn a_history_cut_mid_line_is_reported_up_to_the_cut() {
    for tail in ["", "\n", "\0\0\0\0"] {
        let (output, dir) =
            report_on(|text| format!("{}{tail}", &text[..text.rfind("1500").unwrap()]));
        assert_eq!(output.code, 3, "{}", output.stderr);
        assert_says(&output.stdout, "the history is cut off in line");
        let result = json(&dir, "result.json");
        assert_eq!([0, 1].map(|n| &result["scenarios"][n]["verdict"]), ["pass", "inconclusive"]);
    }
}

#[test]
fn no_cut_at_any_byte_is_an_error_or_a_pass() {
    let mut story = Story::new().about(|info| info.name = "Zone ü".into());
    story.traffic(traffic(0, "api", Operation::Write(None)), 40, |at| at == 0);
    story.step(0, "check", [Event::Checked(claim(Availability::AtLeast(99.9)))]);
    let dir = folder(&run(&[story]));
    let (path, text) = (dir.path().join(FILE), read(&dir, FILE));
    for length in 1..text.trim_end().len() {
        std::fs::write(&path, &text.as_bytes()[..length]).unwrap();
        let run = Run::read(&path, |text| zonefall::run::vocabulary().kind_of(text))
            .unwrap_or_else(|error| panic!("cut at {length}: {error}"));
        assert!(!run.ended, "cut at {length}");
    }
}

#[test]
fn a_history_saved_by_an_editor_reads_the_same() {
    let (output, _) =
        report_on(|text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n\r\n")));
    assert_eq!((output.code, output.stdout), (0, report_on(|text| text).0.stdout));
}

#[test]
fn an_unusable_history_is_named_with_line_and_cause() {
    type Change = fn(String) -> String;
    let cases: [(Change, &str); 9] = [
        (|_| String::new(), "history.jsonl:1: the history is empty"),
        (
            |_| "{\"format\": 2, \"when\": []}\n".into(),
            ":1: the history has format 2, from a later",
        ),
        (|_| "hello".into(), ":1: not a history event"),
        (
            |text| text.replacen("step_started", "\\u001b[2J", 1),
            ":3: not a history event: unknown variant `\\u{1b}[2J`",
        ),
        (|text| text.replacen("\"step\":0}", "\"step\":", 1), ":3: not a history event"),
        (|text| text.replacen("\"rate\":50", "\"rate\":0", 1), ":4: the schedule's `rate`"),
        (|text| text.replacen(&T0.to_string(), "-1", 1), ":1: `at` is not a time"),
        (|text| text.split_once('\n').unwrap().1.into(), ":1: a history begins with"),
        (|text| text.repeat(2), "a second run starts here"),
    ];
    for (change, message) in cases {
        let (output, dir) = report_on(change);
        assert_says(&output.stderr, message);
        assert_eq!((output.code, dir.path().read_dir().unwrap().count()), (2, 1));
    }
    let missing = zonefall("report", &[&TempDir::new().unwrap()], &[]);
    assert_eq!(missing.code, 2);
    assert_says(&missing.stderr, "history.jsonl: No such file");
}

#[test]
fn absurd_numbers_are_no_pass_and_no_panic() {
    let fields = ["\"traffic_until\":", "\"disturbed\":", "\"first\":", "\"end\":", "\"ms\":"];
    for (field, number) in fields.into_iter().flat_map(|f| [(f, i64::MAX), (f, i64::MIN)]) {
        let dir = folder(&run(&[
            Story::down_for(9000).with(0, Event::Overhead { ms: 1, background: None })
        ]));
        let pattern = regex::Regex::new(&format!("{field}\\d+")).unwrap();
        let text = pattern.replace_all(&read(&dir, FILE), format!("{field}{number}")).into_owned();
        std::fs::write(dir.path().join(FILE), text).unwrap();
        let output = zonefall("report", &[&dir], &[]);
        assert!((1..=3).contains(&output.code), "{field}{number}: {}", output.stderr);
    }
}

fn shard(i: usize, n: usize, stories: &[Story]) -> TempDir {
    let mut entries = run(stories);
    if let Event::RunStarted(info) = &mut entries[0].event {
        info.shard = Some((i, n));
    }
    folder(&entries)
}

fn merge(dirs: &[&TempDir]) -> (Output, TempDir) {
    let out = TempDir::new().unwrap();
    (zonefall("report", dirs, &["--out", out.path().to_str().unwrap()]), out)
}

#[test]
fn shards_pass_only_when_all_are_there_and_pass() {
    let named = |name: &str| [Story::healthy().about(|info| info.name = name.into())];
    let (one, two, three) =
        (shard(1, 3, &named("one")), shard(2, 3, &named("two")), shard(3, 3, &[]));
    assert_eq!(zonefall("report", &[&one], &[]).code, 0);
    let (output, out) = merge(&[&three, &two, &one]);
    assert_eq!(output.code, 0);
    let result = json(&out, "result.json");
    assert_eq!([0, 1].map(|n| &result["scenarios"][n]["name"]), ["one", "two"]);

    for some in [&[&one, &three][..], &[&one]] {
        let (output, out) = merge(some);
        assert_eq!(output.code, 3);
        for report in ["result.json", "junit.xml", "cucumber.json", "summary.md", "report.html"] {
            assert_says(&read(&out, report), "shard 2/3 is missing");
        }
    }
    assert_eq!(merge(&[&one, &two, &shard(3, 3, &[Story::down_for(9000)])]).0.code, 1);
}

#[test]
fn folders_that_are_not_the_shards_of_one_run_are_refused() {
    let one = shard(1, 2, &[Story::healthy()]);
    let others = [
        (shard(1, 2, &[]), "shard 1/2 is given twice"),
        (shard(2, 3, &[]), "it is shard 2/3, not one of 2"),
        (folder(&run(&[])), "it was not run with --shard"),
    ];
    for (other, message) in others {
        let (output, _) = merge(&[&one, &other]);
        assert_eq!(output.code, 2);
        assert_says(&output.stderr, &format!("{}: {message}", other.path().display()));
    }
    assert_says(&zonefall("report", &[&one, &one], &[]).stderr, "needs --out");
}

#[test]
fn shards_share_their_seed_version_and_command_and_no_scenario() {
    let started = |i, command: &str, edit: fn(&mut RunInfo)| {
        let mut entries = run(&[Story::healthy().about(|info| info.line = i)]);
        if let Event::RunStarted(info) = &mut entries[0].event {
            (info.shard, info.command) = (Some((i, 2)), format!("zonefall run {command}"));
            edit(info);
        }
        folder(&entries)
    };
    let one = started(1, "--tags=@a --shard 1/2 --out 'a b' --seed 7", |_| ());
    let two = started(2, "--shard=2/2 --tags @a --out=c --keep --seed=7", |_| ());
    assert_eq!(merge(&[&one, &two]).0.code, 0);
    let others = [
        (
            started(2, "--tags @a", |info| info.seed = 8),
            "its seed is 8, and that of shard 1/2 is 7",
        ),
        (started(2, "--tags @a", |info| info.version = "2".into()), "its version of zonefall is 2"),
        (started(2, "--tags @b", |_| ()), "its command is `zonefall run --tags @b`"),
        (started(1, "--tags @a", |info| info.shard = Some((2, 2))), "also ran in shard 1/2"),
    ];
    for (other, message) in others {
        let (output, _) = merge(&[&one, &other]);
        assert_eq!(output.code, 2);
        assert_says(&output.stderr, message);
    }
}
