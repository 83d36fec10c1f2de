//! What each report says.

use tempfile::TempDir;
use zonefall::model::checks::*;
use zonefall::model::history::*;

use crate::story::*;
use crate::{assert_says, folder, json, read, zonefall};

/// The folder with its reports, and what was printed.
fn reported(entries: &[Entry]) -> (TempDir, String) {
    let dir = folder(entries);
    let printed = zonefall("report", &[&dir], &["-v"]).stdout;
    (dir, printed)
}

#[test]
fn the_terminal_says_what_clients_saw_and_why() {
    use ChangeKind::*;
    let removed = |service| {
        change(
            EndpointRemoved,
            service,
            &format!("the endpoint of {service} on worker2 was removed"),
        )
    };
    let story = Story::zone_kill(|at| (FAULT..57_020).contains(&at) && at % 40 != 20)
        .with(56_990, removed("nats-system/nats"))
        .with(56_500, removed("nvcf/api"))
        .with(56_000, change(NodeUnready, "worker2", "worker2 turned unready"))
        .with(80_000, change(NodeReady, "worker2", "worker2 turned ready"))
        .with(END, Event::Overhead { ms: 2500, background: None });
    insta::assert_snapshot!(reported(&run(&[story])).1);
}

#[test]
fn timers_and_evidence_are_in_every_report() {
    let story = Story::down_for(9000).edit(|event| {
        if let Event::ScenarioEnded { evidence, .. } = event {
            *evidence = Some("evidence/01".into());
        }
    });
    let mut entries = run(&[story]);
    let timers = [("node-monitor-grace-period".into(), "10s".into())].into();
    let event = Event::Environment(Environment { timers, ..Environment::default() });
    entries.insert(1, Entry { at: T0, event });
    let (dir, printed) = reported(&entries);
    let files = ["result.json", "junit.xml", "cucumber.json", "summary.md", "report.html"];
    for text in files.map(|name| read(&dir, name)).iter().chain([&printed]) {
        assert_says(text, "node-monitor-grace-period");
        assert_says(text, "evidence/01");
    }
}

#[test]
fn a_scenario_that_installs_its_own_stack_is_reported_with_that_one() {
    let on = |cluster: &str| {
        Event::Environment(Environment { cluster: cluster.into(), ..Environment::default() })
    };
    let mut entries = run(&[Story::healthy(), Story::healthy().with(END, on("its own"))]);
    entries.insert(1, Entry { at: T0, event: on("the config's") });
    let result = json(reported(&entries).0, "result.json");
    assert_eq!([0, 1].map(|n| result["scenarios"][n]["environment"].clone()), [0, 1]);
    assert_eq!(result["environments"][1]["cluster"], "its own");
}

#[test]
fn repeats_give_the_median_and_the_worst() {
    let rounds = [(1, 2000), (2, 9000), (3, 4000)];
    let rounds = rounds.map(|(round, ms)| Story::down_for(ms).about(|info| info.round = round));
    let (dir, printed) = reported(&run(&rounds));
    for text in [printed, read(&dir, "summary.md"), read(&dir, "report.html")] {
        assert_says(&text, "4 s / 9 s");
    }
    assert_eq!(
        json(&dir, "result.json")["repeats"][0]["targets"]["api"]["down_ms"]["median"],
        4000
    );
}

#[test]
fn only_a_pass_is_green_for_a_ci_server() {
    let holed =
        Story::healthy().without(|event| matches!(event, Event::Probes(p) if p.first == 4400));
    let stories =
        [Story::healthy(), Story::down_for(9000), holed, Story::healthy().known_failure()];
    let (dir, _) = reported(&run(&stories));
    let junit = read(&dir, "junit.xml");
    assert_says(&junit, r#"<testsuites name="zonefall" tests="4" failures="2" errors="1" time="#);
    assert_says(
        &junit,
        r#"<error message="the record of api lacks 10 of 4500 probes in the scenario" type="inconclusive">"#,
    );
    let cucumber = json(&dir, "cucumber.json");
    let red = |n: usize| cucumber[0]["elements"][n].to_string().contains(r#""status":"failed""#);
    assert_eq!([0, 1, 2, 3].map(red), [false, true, true, true]);
}

#[test]
fn markup_and_control_characters_stay_text() {
    const NASTY: &str = "<script>x</script>]]>\"|[a](b)`\x1b[2J\x07\u{9b}\u{202e}\u{ffff}\r\n# h";
    let pod = PodState { name: NASTY.into(), node: Some(NASTY.into()), ..PodState::default() };
    let story = Story::down_for(9000)
        .with(12_000, change(ChangeKind::PodPending, NASTY, NASTY))
        .with(0, Event::Placement { moment: Moment::Before, pods: vec![pod] })
        .about(|info| {
            [info.name, info.feature, info.file, info.steps[2].text] = [NASTY; 4].map(Into::into);
            info.tags.push(NASTY.into());
        })
        .edit(|event| match event {
            Event::TrafficStarted(traffic) => {
                [traffic.target, traffic.client] = [NASTY; 2].map(Into::into)
            }
            Event::Probes(batch) => batch.failures.iter_mut().for_each(|f| f.error = NASTY.into()),
            Event::FaultStarted(fault) => fault.victim = NASTY.into(),
            _ => {}
        });
    let (dir, printed) = reported(&run(&[story]));
    let [junit, markdown, page] =
        ["junit.xml", "summary.md", "report.html"].map(|name| read(&dir, name));
    for text in [&printed, &junit, &markdown, &page, &read(&dir, "cucumber.json")] {
        let steers = |c: char| (c.is_control() && c != '\n') || "\u{202e}\u{ffff}".contains(c);
        assert_eq!(text.chars().find(|c| steers(*c)), None, "{text}");
    }
    for text in [&junit, &markdown, &page] {
        assert!(!text.contains("<script") && text.contains("&lt;script&gt;"), "{text}");
    }
    assert!(!markdown.contains("[a](b)") && !markdown.contains("\n# h"), "{markdown}");
    assert_says(&printed, r"\u{1b}[2J");
    assert_eq!(json(&dir, "result.json")["scenarios"][0]["name"], NASTY);
}

#[test]
fn a_single_failure_in_an_hour_is_drawn() {
    let mut story = Story::new();
    story.traffic(traffic(0, "api", Operation::Request), 3_600_000, |at| at == 900_000);
    story.at(
        3_600_000,
        Event::ScenarioEnded { traffic_until: T0 + 3_600_000, evidence: None, trouble: None },
    );
    let page = read(reported(&run(&[story])).0, "report.html");
    // A quarter of the way along 400 columns, and a quarter of the lane's height.
    assert_says(&page, r#"<path class="failed" d="M100 40V30h1V40z">"#);
    assert!(page.len() < 30_000 && !page.contains("http:") && !page.contains("https:"));
}

#[test]
fn the_summary_stays_short_and_leads_with_what_failed() {
    let mut quick = Story::new();
    quick.step(
        0,
        "the audit finds no errors",
        [Event::Checked(Check::Audit { errors: Ok(vec![]) })],
    );
    quick.at(0, Event::ScenarioEnded { traffic_until: T0, evidence: None, trouble: None });
    let mut stories = vec![quick; 500];
    stories.push(Story::down_for(9000));
    let summary = read(reported(&run(&stories)).0, "summary.md");
    assert_says(&summary, "501 scenarios: 500 passed, 1 failed");
    assert_says(
        &summary,
        "--- |\n| **fail** | A zone is lost | api | 450 of 4500 | 9 s | 0 s | 9 s | - |",
    );
    assert!(summary.len() < 4000);
}

#[test]
fn without_v_only_what_did_not_pass_is_explained() {
    let printed = |story| zonefall("report", &[&folder(&run(&[story]))], &[]).stdout;
    let degraded = Story::zone_kill(|at| (FAULT..57_020).contains(&at) && at % 40 != 20);
    insta::assert_snapshot!(printed(degraded) + &printed(Story::down_for(9000)));
}

#[test]
fn a_runs_history_stands_for_its_folder_and_another_file_does_not() {
    let dir = folder(&run(&[Story::healthy()]));
    std::fs::copy(dir.path().join(FILE), dir.path().join("old.jsonl")).unwrap();
    let code = |name| zonefall("report", &[], &[dir.path().join(name).to_str().unwrap()]).code;
    assert_eq!([FILE, "old.jsonl"].map(code), [0, 2]);
}
