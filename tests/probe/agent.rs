use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zonefall::cluster::spec::SecretRef;
use zonefall::model::history::Probes;
use zonefall::plan::config::{Endpoint, Text};
use zonefall::plan::targets::Work;
use zonefall::targets::prober::protocol::{
    Access, Fetched, Part, Reads, Request, Response, Started, ask,
};

use crate::server::{HANG, OK, Server, UNAVAILABLE};
use crate::{Process, zonefall};

pub struct Agent {
    process: Process,
    address: String,
}

impl Agent {
    pub fn spawn() -> Self {
        Self::from(zonefall().args(["agent", "--port", "0"]))
    }

    fn from(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let address = process.first_line().strip_prefix("listening on ").unwrap().into();
        Self { process, address }
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Response<T> {
        ask(TcpStream::connect(&self.address).await.unwrap(), &request).await.unwrap()
    }

    pub async fn start(&self, access: &Access) -> Response<Started> {
        self.call(start(0, access, Work::Request)).await
    }

    pub async fn finish(&self, started: &Started, probes: u64) -> Vec<Probes> {
        self.call::<()>(Request::Stop { at: started.schedule.due(probes) }).await.unwrap();
        self.call::<Fetched>(fetch(vec![])).await.unwrap().probes
    }

    /// The numbers and errors of those among the first probes that fail.
    pub async fn failures(&self, access: &Access, probes: u64) -> Vec<(u64, String)> {
        let batches = self.finish(&self.start(access).await.unwrap(), probes).await;
        assert_eq!((batches.len(), batches[0].first), (1, 0), "a gap");
        assert!(batches[0].latency_us.len() as u64 >= probes);
        let failures = batches[0].failures.iter().filter(|failure| failure.number < probes);
        failures.map(|failure| (failure.number, failure.error.clone())).collect()
    }
}

pub fn start(traffic: usize, access: &Access, work: Work) -> Request {
    Request::Start { traffic, access: access.clone(), work, part: Part::default() }
}

fn fetch(have: Vec<u64>) -> Request {
    Request::Fetch { have, notes: 0, writers: Vec::new() }
}

/// A target of this kind on loopback, with these settings beside its endpoint.
pub fn access_to(
    kind: &str,
    port: u16,
    mut settings: Value,
    change: impl FnOnce(&mut Value),
) -> Access {
    settings["endpoint"] =
        json!(Endpoint { service: None, host: "127.0.0.1".into(), port, tls: None });
    change(&mut settings);
    let target = json!({"kind": {kind: settings}, "rate": 20, "timeout": Duration::from_secs(1)});
    let access =
        json!({"name": "api", "target": target, "secrets": [], "scratch": "zonefall_test"});
    serde_json::from_value(access).unwrap()
}

pub fn access(port: u16, change: impl FnOnce(&mut Value)) -> Access {
    let http = json!({
        "path": "/healthz?deep", "method": "GET", "headers": {}, "status": [], "keep_alive": false,
    });
    access_to("http", port, http, change)
}

pub fn secret(name: &str) -> SecretRef {
    SecretRef::Env(name.into())
}

#[tokio::test]
async fn an_error_a_redirect_half_a_body_and_a_hang_each_fail_once() {
    let server = Server::start(|number| match number {
        1 => UNAVAILABLE,
        2 => "HTTP/1.1 302 Found\r\nlocation: /\r\ncontent-length: 0\r\n\r\n",
        3 => "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf",
        4 => HANG,
        _ => OK,
    })
    .await;
    let failures = Agent::spawn().failures(&access(server.port, |_| ()), 10).await;
    let mut errors: Vec<_> = failures.into_iter().map(|(_, error)| error).collect();
    errors.sort();
    assert_eq!(errors, ["status 302", "status 503", "timed out", "timed out"]);
    assert_eq!(server.seen().len(), 10);
}

#[tokio::test]
async fn a_hang_does_not_slow_the_schedule() {
    let (server, agent) = (Server::start(|_| HANG).await, Agent::spawn());
    let mut access = access(server.port, |_| ());
    access.target.timeout = Duration::from_secs(50);
    agent.start(&access).await.unwrap();
    server.has_seen(10).await;
    let fetched: Fetched = agent.call(fetch(vec![])).await.unwrap();
    assert_eq!(fetched.probes, [], "none has ended");
}

#[tokio::test]
async fn it_speeds_up_while_probes_fail_or_hang_and_says_so() {
    let fails: fn(usize) -> &'static str = |number| if number == 2 { UNAVAILABLE } else { OK };
    for answer in [fails, |number| if number == 2 { HANG } else { OK }] {
        let server = Server::start(answer).await;
        let (agent, mut access) = (Agent::spawn(), access(server.port, |_| ()));
        access.target.rate = 4;
        let part = Part { top_rate: 20, ..Part::default() };
        let start = Request::Start { traffic: 0, access, work: Work::Request, part };
        let started = agent.call(start).await.unwrap();
        let batches = agent.finish(&started, 32).await;
        let rates = Vec::from_iter(batches.iter().flat_map(|batch| &batch.rates));
        assert_eq!(Vec::from_iter(rates.iter().map(|change| change.schedule.rate)), [20, 4]);
        assert_eq!(rates[0].schedule.start, started.schedule.due(rates[0].from));
        assert!(server.seen().len() > 100, "{}", server.seen().len());
    }
}

#[tokio::test]
async fn a_client_that_cannot_rejoin_records_failures_and_is_not_refused() {
    let server = Server::start(|_| OK).await;
    let access = access(server.port, |http| http["method"] = json!("no method"));
    let part = Part { rejoins: Some(0), ..Part::default() };
    let agent = Agent::spawn();
    let started =
        agent.call(Request::Start { traffic: 1, access, work: Work::Request, part }).await.unwrap();
    let failures = &agent.finish(&started, 5).await[0].failures;
    assert!(
        failures.len() == 5 && failures[0].error.starts_with("cannot connect: "),
        "{failures:?}"
    );
}

#[tokio::test]
async fn no_source_port_comes_twice_unless_connections_are_kept_alive() {
    let ports = |server: &Server| server.seen().iter().map(|seen| seen.0).collect::<BTreeSet<_>>();
    let (fresh, kept, agent) =
        (Server::start(|_| OK).await, Server::start(|_| OK).await, Agent::spawn());
    for _ in 0..2 {
        assert_eq!(agent.failures(&access(fresh.port, |_| ()), 10).await, []);
    }
    assert_eq!(ports(&fresh).len(), 20);
    assert_eq!(
        agent.failures(&access(kept.port, |http| http["keep_alive"] = json!(true)), 20).await,
        []
    );
    assert!(ports(&kept).len() < 10);
}

#[tokio::test]
async fn calls_may_be_repeated_and_a_fetch_forgets_only_what_the_runner_has() {
    let (server, agent) = (Server::start(|_| OK).await, Agent::spawn());
    agent.call::<()>(Request::SetClock { now: 5_000_000 }).await.unwrap();
    let access = access(server.port, |_| ());
    let started = agent.start(&access).await.unwrap();
    assert!((5_000_000..5_060_000).contains(&started.schedule.start));
    assert_eq!(agent.start(&access).await.unwrap(), started);
    let all = agent.finish(&started, 20).await;
    assert_eq!(all, agent.finish(&started, 20).await);

    let mut stream = TcpStream::connect(&agent.address).await.unwrap();
    for have in [15, 0] {
        let request = fetch(vec![have]);
        let fetched: Fetched = ask::<Response<_>>(&mut stream, &request).await.unwrap().unwrap();
        assert_eq!(fetched.probes[0].first, 15);
        assert_eq!(fetched.probes[0].latency_us, all[0].latency_us[15..]);
    }
}

#[tokio::test]
async fn a_frozen_agent_leaves_a_gap_and_no_failure() {
    let server = Server::start(|number| if number == 4 { HANG } else { OK }).await;
    let agent = Agent::spawn();
    let started = agent.start(&access(server.port, |_| ())).await.unwrap();
    server.has_seen(5).await;
    agent.process.signal("STOP");
    tokio::time::sleep(Duration::from_millis(1500)).await;
    agent.process.signal("CONT");
    let batches = agent.finish(&started, 50).await;
    assert!(batches.len() > 1, "no gap");
    assert!(batches.iter().all(|batch| batch.failures.is_empty()), "{batches:?}");
}

#[tokio::test]
async fn running_out_of_file_descriptors_is_a_gap_and_no_outage() {
    let server = Server::start(|_| HANG).await;
    let script = r#"ulimit -n 24 && exec "$0" agent --port 0"#;
    let agent = Agent::from(Command::new("sh").args(["-c", script]).arg(zonefall().get_program()));
    let mut access = access(server.port, |_| ());
    access.target.rate = 100;
    let batches = agent.finish(&agent.start(&access).await.unwrap(), 80).await;
    let failures: Vec<_> = batches.iter().flat_map(|batch| &batch.failures).collect();
    assert!(failures.iter().all(|failure| failure.error == "timed out"), "{failures:?}");
    assert!((1..60).contains(&failures.len()));
}

#[tokio::test]
async fn headers_and_expected_statuses_are_used() {
    let server = Server::start(|number| if number == 3 { OK } else { UNAVAILABLE }).await;
    let mut access = access(server.port, |http| {
        http["status"] = json!([503]);
        http["headers"]["X-Key"] = json!(Text::Secret(secret("KEY")));
    });
    access.secrets.push((secret("KEY"), "marker\n".into()));
    let failures = Agent::spawn().failures(&access, 5).await;
    assert_eq!(failures.iter().map(|(_, error)| error).collect::<Vec<_>>(), ["status 200"]);
    let head = &server.seen()[1].1;
    assert!(head.starts_with("GET /healthz?deep HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("x-key: marker\r\n"), "{head}");
}

#[tokio::test]
async fn a_refused_login_and_too_high_a_rate_are_bad_input() {
    let server = Server::start(|_| "HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n").await;
    let mut access = access(server.port, |http| {
        http["headers"]["X-Key"] = json!(Text::Secret(secret("KEY")));
    });
    access.secrets.push((secret("KEY"), "marker".into()));
    let agent = Agent::spawn();
    for (rate, words) in [(20, "status 401"), (600, "room for 495"), (0, "from 1 to 1000")] {
        access.target.rate = rate;
        let refusal = agent.start(&access).await.unwrap_err();
        assert!(refusal.bad_input && refusal.message.contains(words), "{refusal:?}");
    }
}

fn openbao(port: u16) -> Access {
    let mut access = access_to("openbao", port, json!({"token": secret("TOKEN")}), |_| ());
    access.secrets.push((secret("TOKEN"), "marker".into()));
    access
}

#[tokio::test]
async fn a_secret_that_a_server_quotes_is_struck_out() {
    const MOUNTS: &str =
        "HTTP/1.1 200 OK\r\ncontent-length: 30\r\n\r\n{\"data\":{\"zonefall_test/\":{}}}";
    const NO_ROUTE: &str = "HTTP/1.1 404 No\r\ncontent-length: 0\r\n\r\n";
    const NO_MOUNTS: &str = "HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\n{\"data\":{}}";
    const QUOTE: &str =
        "HTTP/1.1 500 No\r\ncontent-length: 25\r\n\r\n{\"errors\":[\"bad marker\"]}";
    let server = Server::start(|number| match number {
        0..=8 => MOUNTS,
        9 => NO_ROUTE,
        10 => NO_MOUNTS,
        _ => QUOTE,
    })
    .await;
    let agent = Agent::spawn();
    let started = agent.call(start(0, &openbao(server.port), Work::Write(None))).await.unwrap();
    let failure = &agent.finish(&started, 5).await[0].failures[0];
    assert_eq!((failure.unknown, &*failure.error), (true, "status 500: bad [secret]"));
}

#[tokio::test]
async fn a_refusal_tells_whether_the_store_may_have_been_asked_for_a_space() {
    const NO_MOUNTS: &str = "HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\n{\"data\":{}}";
    const DENIED: &str = "HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n";
    let shut = Server::start(|_| DENIED).await;
    let ajar = Server::start(|number| if number == 0 { NO_MOUNTS } else { DENIED }).await;
    for (server, kept_out) in [(shut, true), (ajar, false)] {
        let start = start(0, &openbao(server.port), Work::Write(None));
        let refusal = Agent::spawn().call::<Started>(start).await.unwrap_err();
        assert!(refusal.bad_input, "{refusal}");
        assert_eq!(refusal.message.contains(": cannot get in"), kept_out, "{refusal}");
    }
}

#[tokio::test]
async fn a_read_back_does_not_believe_a_listing_that_lacks_its_own_mark() {
    const STALE: &str =
        "HTTP/1.1 200 OK\r\ncontent-length: 23\r\n\r\n{\"data\":{\"keys\":[\"0\"]}}";
    let (server, agent) = (Server::start(|_| STALE).await, Agent::spawn());
    let wanted = [(0, Vec::new())].into();
    let request = Request::ReadBack { access: openbao(server.port), wanted, level: None };
    tokio::select! {
        found = agent.call::<Reads>(request) => panic!("believed {found:?}"),
        () = server.has_seen(6) => {}
    }
}

#[tokio::test]
async fn nothing_is_removed_that_is_not_a_scratch_area() {
    let (server, agent) = (Server::start(|_| OK).await, Agent::spawn());
    let access = Access { scratch: "secret".into(), ..openbao(server.port) };
    let refusal = agent.call::<()>(Request::Remove { access, all: false }).await.unwrap_err();
    assert!(refusal.message.contains("not a name for the probes' scratch area"), "{refusal}");
    assert_eq!(server.seen(), []);
}

#[tokio::test]
async fn a_call_that_cannot_be_read_is_refused_without_a_quote() {
    let agent = Agent::spawn();
    let mut stream = TcpStream::connect(&agent.address).await.unwrap();
    stream.write_all(b"{\"marker\": 1}\n").await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("cannot read the call") && !answer.contains("marker"), "{answer}");
}

#[test]
fn it_ends_on_sigterm_and_when_abandoned() {
    let mut agent = Agent::spawn();
    agent.process.signal("TERM");
    assert_eq!(agent.process.0.wait().unwrap().code(), Some(0));
    let mut agent = Agent::from(zonefall().args(["agent", "--port=0", "--abandoned-after=100ms"]));
    assert_eq!(agent.process.0.wait().unwrap().code(), Some(0));
}
