//! A target's `client`, and a rate that changes.

use std::collections::BTreeSet;
use std::time::Duration;

use zonefall::plan::targets::{ClientSettings, Work};
use zonefall::targets::prober::protocol::{Part, Rates, Request, Started};

use crate::agent::{Agent, access};
use crate::server::{HANG, OK, Server, UNAVAILABLE};

/// The numbers of the probes that fail among the first 100, and how many connections they took.
async fn outcome(answer: fn(usize) -> &'static str, client: ClientSettings) -> (Vec<u64>, usize) {
    let server = Server::start(answer).await;
    let mut access = access(server.port, |_| ());
    access.target.client = client;
    let failed = Agent::spawn().failures(&access, 100).await.into_iter().map(|(number, _)| number);
    (failed.collect(), BTreeSet::from_iter(server.seen().iter().map(|(port, _)| port)).len())
}

#[tokio::test]
async fn a_connection_that_hangs_fails_its_turns_until_its_read_timeout() {
    let answer = |number| if number == 10 { HANG } else { OK };
    let held =
        |read_timeout| ClientSettings { connections: Some(4), read_timeout, retries: Some(0) };
    let (never, short) = tokio::join!(
        outcome(answer, held(Some(Duration::MAX))),
        outcome(answer, held(Some(Duration::from_millis(600)))),
    );
    assert_eq!((Vec::from_iter((never.0[0]..100).step_by(4)), 4), never);
    assert_eq!((short.0.len(), short.1), (1, 5));
}

#[tokio::test]
async fn a_probe_with_retries_fails_only_if_every_attempt_does() {
    let retries = ClientSettings { retries: Some(2), ..ClientSettings::default() };
    let (once, always) = tokio::join!(
        outcome(|number| [HANG, UNAVAILABLE].get(number).unwrap_or(&OK), retries),
        outcome(|_| UNAVAILABLE, retries),
    );
    assert_eq!((once, always), ((vec![], 102), (Vec::from_iter(0..100), 300)));
}

#[tokio::test]
async fn a_new_rate_is_kept_and_recorded() {
    let (server, agent) = (Server::start(|_| OK).await, Agent::spawn());
    let (access, part) = (access(server.port, |_| ()), Part { rate: Some(5), ..Part::default() });
    let start = Request::Start { traffic: 0, access, work: Work::Request, part };
    let started: Started = agent.call(start).await.unwrap();
    server.has_seen(2).await;
    agent
        .call::<()>(Request::SetRate { traffic: 0, rates: Rates { usual: 20, top: 0 } })
        .await
        .unwrap();
    let [batch] = &agent.finish(&started, 20).await[..] else { panic!("a gap") };
    let [change] = batch.rates[..] else { panic!("{:?}", batch.rates) };
    assert_eq!((started.schedule.rate, change.schedule.rate), (5, 20));
    let due = change.from + change.schedule.count_before(started.schedule.due(20));
    assert_eq!(server.seen().len() as u64, due);
}
