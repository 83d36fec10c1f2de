//! The healthy stack passes, and two broken ones do not.

use crate::support::{Run, kubectl, up};

#[test]
#[ignore = "needs a cluster"]
fn a_healthy_stack_passes_the_smoke_tier_and_survives_losing_a_zone() {
    let report = Run::start(&["--tags", "@smoke"]).expect(0);
    assert_eq!(report.result["verdict"], "pass");
    assert_eq!(report.result["scenarios"].as_array().unwrap().len(), 4);
    let fault = &report.scenario()["faults"][0];
    assert_eq!((&fault["action"], &fault["landed"]), (&"kill".into(), &true.into()));
    // Only a silent death keeps clients failing until Kubernetes notices, 40 s or more later.
    assert!(report.figure("api", "degraded_ms") > 30_000);
    assert_eq!(report.figure("api", "down_ms"), 0);
    for store in ["cassandra", "nats"] {
        assert!(report.figure(store, "acknowledged") > 500);
        assert_eq!(report.figure(store, "lost"), 0);
    }
    // The killed zone's server runs again, and what it said before the kill is kept too.
    let logs = report.out.join(report.scenario()["evidence"].as_str().unwrap()).join("logs");
    let log = |n| std::fs::read_to_string(logs.join(format!("nats-system_nats-{n}.log"))).unwrap();
    assert!((0..3).any(|n| log(n).contains("[nats, before its restart] [")));
    assert!(!report.junit.contains("<failure") && !report.junit.contains("<error"));
}

#[test]
#[ignore = "needs a cluster"]
fn the_injector_tells_a_labelled_pod_where_openbao_is() {
    let pod = "run p --image p --labels openbao-inject=true --dry-run=server --output yaml";
    assert!(kubectl(&up(), pod).contains("BAO_ADDR"));
}

#[test]
#[ignore = "needs a cluster"]
fn an_api_with_both_replicas_in_the_killed_zone_is_down() {
    let report = Run::tagged("@api-in-one-zone").expect(1);
    let (step, detail) = report.first("fail");
    assert_eq!(step, r#""api" keeps serving"#);
    assert!(detail.starts_with("api down "), "{detail}");
    assert!(report.figure("api", "down_ms") > 50_000);
    assert!(report.junit.contains("<failure"));
    let evidence = report.out.join(report.scenario()["evidence"].as_str().unwrap());
    assert!(std::fs::read_to_string(evidence.join("events.txt")).unwrap().contains("NodeNotReady"));
    let read = |file| std::fs::read_to_string(report.out.join(file)).unwrap();
    let page = read("report.html");
    assert!(page.contains("Audit error"), "the page does not name the cause");
    let links = page.split("href=\"").filter_map(|rest| rest.split('"').next());
    let logs = Vec::from_iter(links.filter(|link| link.ends_with(".log")));
    let is_kept = |log: &&str| log.contains("-api-") && report.out.join(log).is_file();
    assert!(!logs.is_empty() && logs.iter().all(is_kept), "{logs:?}");
    for line in read("history.jsonl").lines() {
        serde_json::from_str::<zonefall::model::history::Entry>(line).expect(line);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_memory_stream_with_one_replica_loses_acknowledged_writes() {
    let report = Run::tagged("@memory-stream").expect(1);
    let (step, detail) = report.first("fail");
    assert_eq!(step, "no acknowledged write is lost");
    let lost = report.figure("nats", "lost");
    assert!(lost >= 30, "the baseline alone is 30 writes");
    assert!(detail.contains(&format!("nats lost {lost} of ")), "{detail}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_streams_consumers_get_each_write_once_after_its_leader_is_killed() {
    let report = Run::tagged("@consumed").expect(0);
    assert_eq!(report.figure("nats", "applied_twice"), 0);
    assert!(report.scenario()["targets"]["nats"]["lag_ms"]["max"].is_number());
    assert!(std::fs::read_to_string(report.out.join("report.html")).unwrap().contains("<h3>Lag"));
}
