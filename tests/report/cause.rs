//! The page of a failure has what a reader needs to name its cause.

use serde_json::json;
use zonefall::model::history::*;

use crate::story::*;
use crate::{assert_says, folder, read, zonefall};

/// The page of a story in which a stream had two replicas.
fn page(story: Story) -> String {
    let leader = json!({"name": "nats-0", "zone": "zone-a", "leader": true, "current": true});
    page_with(story, json!([{"name": "ORDERS", "members": [leader]}]))
}

fn page_with(story: Story, groups: serde_json::Value) -> String {
    page_after(KILL, story, groups)
}

const KILL: &str = r#""action":"kill""#;

fn placed(name: &str, node: &str) -> Event {
    let pod = PodState { name: name.into(), node: Some(node.into()), ..Default::default() };
    Event::Placement { moment: Moment::Before, pods: vec![pod] }
}

/// `fault` takes the place of the story's kill.
fn page_after(fault: &str, story: Story, groups: serde_json::Value) -> String {
    let mut entries = run(&[story.with(FAULT, Event::Overhead { ms: 77, background: None })]);
    let node =
        NodeState { name: "w".into(), zone: Some("zone-empty".into()), control_plane: false };
    let event = Event::Environment(Environment { nodes: vec![node], ..Environment::default() });
    entries.insert(1, Entry { at: T0, event });
    let dir = folder(&entries);
    let finding =
        json!({"is_error": true, "rule": "r", "object": "o", "message": "<two>", "fix": "add one"});
    let background = json!({
        "groups": groups,
        "findings": [finding],
        "values": [["bus", ["cluster.replicas=2"]]],
    });
    let history = read(&dir, FILE).replace(KILL, fault);
    let history = history.replace(r#""ms":77"#, &format!(r#""ms":77,"background":{background}"#));
    std::fs::write(dir.path().join(FILE), history).unwrap();
    let (printed, page) = (zonefall("report", &[&dir], &["-v"]).stdout, read(&dir, "report.html"));
    for account in ["no cause was found", "the fault stood on"] {
        assert_eq!(printed.contains(account), page.contains(account), "{printed}");
    }
    page
}

#[test]
fn a_failure_shows_replicas_findings_and_values_and_a_clean_pass_does_not() {
    let (failed, passed) = (page(Story::down_for(9000)), page(Story::healthy()));
    for words in ["nats-0 in zone-a (leader)", "&lt;two&gt;", "Fix: add one", "cluster.replicas=2"]
    {
        assert_says(&failed, words);
        assert!(!passed.contains(words), "{words}");
    }
}

#[test]
fn an_outage_has_a_cause_or_says_that_none_was_found() {
    assert_says(&page(Story::down_for(9000)), "no cause was found but the fault itself (kill ");
    let election = change(ChangeKind::LeaderElected, "api", "b was elected leader of api");
    let explained = page(Story::down_for(9000).with(FAULT + 8000, election));
    assert!(!explained.contains("no cause was found"));
    assert_says(&explained, "until b was elected leader of api");
}

#[test]
fn an_outage_names_the_members_of_its_store_that_the_fault_stood_on() {
    let said = |store: &str, node: &str| {
        let member =
            json!({"name": "10.0.0.7", "pod": "ns/db-1", "leader": false, "current": true});
        let groups = json!([{"name": format!("\"{store}\""), "members": [member]}]);
        let page = page_with(Story::down_for(9000).with(FAULT, placed("ns/db-1", node)), groups);
        let names = page.contains("members of the store: ns/db-1 [10.0.0.7]");
        assert_ne!(names, page.contains("no cause was found"));
        names
    };
    assert!(said("api", "worker2") && !said("api", "worker3") && !said("other", "worker2"));
}

#[test]
fn an_outage_of_another_target_names_its_pods_at_either_end_of_a_link() {
    let said = |pod: &str, node: &str| {
        let story = Story::down_for(9000).with(FAULT, placed(pod, node));
        let page = page_after(r#""action":"cut-link","peers":["worker3"]"#, story, json!([]));
        let names = page.contains(&format!("name: {pod}"));
        assert_ne!(names, page.contains("no cause was found"));
        names
    };
    assert!(said("ns/api-1", "worker2") && said("ns/api-1", "worker3"));
    assert!(!said("ns/api-1", "worker4") && !said("api/db-1", "worker2"));
}

#[test]
fn an_outage_says_when_its_fault_began_bit_and_was_confirmed() {
    let mut story = Story::zone_kill(|at| (FAULT + 2500..FAULT + 9000).contains(&at));
    let mut entries = story.entries.iter_mut();
    entries.find(|entry| matches!(entry.event, Event::FaultConfirmed { .. })).unwrap().at += 46_000;
    assert_says(
        &page(story.clone()),
        "<dt>+0 s</dt><dd>the fault began: kill zone zone-b; it was confirmed at +46 s</dd>\
         <dt>+2.5 s</dt><dd>the failures began",
    );
    let inside = Traffic { node: "worker2".into(), ..traffic(1, "api", Operation::Request) };
    let ended = story.entries.pop().unwrap();
    story.traffic(inside, END, |at| at >= FAULT + 2700);
    story.entries.push(ended);
    assert_says(&page(story), "zone-b; a client inside it failed from +2.7 s; it was confirmed");
}

#[test]
fn a_killed_pod_is_named_under_the_failures_that_follow_at_once_and_not_under_later_ones() {
    let is_named = |from: Millis| {
        let story = Story::zone_kill(|at| (from..from + 5000).contains(&at)).edit(|event| {
            if let Event::FaultStarted(fault) = event {
                (fault.nodes, fault.pods) = (Vec::new(), vec!["ns/api-1".into()]);
            }
        });
        page_with(story, json!([])).contains("name: ns/api-1")
    };
    assert!(is_named(FAULT + 500) && !is_named(FAULT + 30_000));
}

#[test]
fn a_member_is_called_the_leader_only_under_the_first_fault() {
    let member = json!({"name": "db-1", "pod": "ns/db-1", "leader": true, "current": true});
    let groups = json!([{"name": "\"api\"", "members": [member]}]);
    let kill = |id| {
        let (victim, pods) = ("pod ns/db-1".into(), vec!["ns/db-1".into()]);
        let fault = Fault {
            id,
            action: "kill".parse().unwrap(),
            victim,
            nodes: Vec::new(),
            pods,
            peers: Vec::new(),
        };
        [
            Event::FaultStarted(fault),
            Event::FaultConfirmed { fault: id, landed: true, detail: String::new() },
        ]
    };
    let story = Story::down_for(9000).with(FAULT, placed("ns/db-1", "worker2"));
    assert_says(&page_with(story.clone(), groups.clone()), "store: ns/db-1 (leader)</p>");
    let twice = kill(1).into_iter().fold(story, |story, event| story.with(FAULT + 1000, event));
    assert_says(&page_with(twice, groups), "store: ns/db-1</p>");
}

#[test]
fn the_change_that_ended_an_outage_is_listed_however_many_came_before() {
    let removed = (1..9).fold(Story::down_for(9000), |story, n| {
        story.with(FAULT + n, change(ChangeKind::EndpointRemoved, "ns/api", "one was removed"))
    });
    let story = removed.with(FAULT + 8500, change(ChangeKind::EndpointAdded, "ns/api", "one came"));
    let stretch = &story.judged().targets["api"].clients[0].stretches[0];
    assert_eq!((stretch.changes[5].text.as_str(), stretch.other_changes), ("one came", 3));
}

#[test]
fn an_election_that_was_polled_late_stands_under_the_outage_that_it_ended() {
    let until = |kind, seen: Millis| {
        let story = Story::down_for(7000).with(FAULT + seen, change(kind, "api", "it came"));
        story.judged().targets["api"].clients[0].stretches[0].until.clone()
    };
    assert_eq!(until(ChangeKind::LeaderElected, 10_900).as_deref(), Some("it came"));
    assert_eq!(until(ChangeKind::LeaderElected, 11_100), None);
    assert_eq!(until(ChangeKind::EndpointAdded, 10_900), None);
}

#[test]
fn a_heal_stands_under_an_outage_that_begins_before_it_is_over() {
    let changes = |takes: Millis, undone: &[usize]| {
        let story = Story::zone_kill(|at| (CLOSE + 3000..CLOSE + 9000).contains(&at));
        let mut story = story.edit(|event| {
            if let Event::HealStarted { faults } | Event::Healed { faults } = event {
                *faults = undone.into();
            }
        });
        let mut entries = story.entries.iter_mut();
        entries.find(|entry| matches!(entry.event, Event::Healed { .. })).unwrap().at += takes;
        let stretch = story.judged().targets["api"].clients[0].stretches[0].clone();
        Vec::from_iter(stretch.changes.into_iter().map(|one| one.text))
    };
    assert_eq!(changes(4000, &[0]), ["the heal began"]);
    assert!(changes(2000, &[0]).is_empty() && changes(0, &[]).is_empty());
}

#[test]
fn a_zone_with_no_pod_is_on_the_map() {
    let placed = Event::Placement { moment: Moment::Before, pods: Vec::new() };
    assert_says(&page(Story::healthy().with(FAULT, placed)), "<b>zone-empty</b>");
}

#[test]
fn evidence_is_linked_and_a_link_leads_only_to_a_file() {
    for (name, link) in [("evidence/3-a", "evidence/3-a/"), ("https://h/#", "https%3A/h/%23/")] {
        let story = Story::down_for(9000).edit(|event| {
            if let Event::ScenarioEnded { evidence, .. } = event {
                *evidence = Some(name.into());
            }
        });
        assert_says(&page(story), &format!(r#"href="{link}events.txt""#));
    }
}

#[test]
fn only_the_logs_of_a_target_that_was_hurt_are_linked() {
    let linked = |story: Story, groups: serde_json::Value| {
        let pods = ["ns/api-new", "ns/db-0", "ns/<b>#api"].map(|name| PodState {
            name: name.into(),
            node: Some("worker".into()),
            ..Default::default()
        });
        let last = Event::Placement { moment: Moment::After, pods: pods.into() };
        let story = story.with(FAULT, placed("ns/api-gone", "worker2")).with(FAULT + 9000, last);
        let story = story.edit(|event| {
            if let Event::ScenarioEnded { evidence, .. } = event {
                *evidence = Some("kept".into());
            }
        });
        let page = page_with(story, groups);
        let links = page.split(r#"href="kept/logs/"#).skip(2);
        Vec::from_iter(links.filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())))
    };
    assert_eq!(
        linked(Story::down_for(9000), json!([])),
        ["ns_api-new.log", "ns_%3Cb%3E%23api.log"]
    );
    let member = json!({"name": "10.0.0.7", "pod": "ns/db-0", "leader": true, "current": true});
    let store = json!([{"name": "\"api\"", "members": [member]}]);
    assert_eq!(linked(Story::down_for(9000), store.clone()), ["ns_db-0.log"]);
    assert!(linked(Story::healthy(), store).is_empty());
}
