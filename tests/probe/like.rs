//! Keeping the probes' stream in step with `like`, against a NATS server that a test steers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use zonefall::plan::targets::Work;
use zonefall::targets::prober::protocol::{Request, Response, Started};

use crate::agent::{Agent, access_to, start};

#[derive(Default)]
struct JetStream {
    /// Each stream's storage and placement.
    streams: BTreeMap<String, Value>,
    messages: Vec<Vec<u8>>,
    /// Subjects that hold this are not permitted.
    forbidden: Option<&'static str>,
    is_leaderless: bool,
    /// Updates are acknowledged, and have no effect.
    is_stuck: bool,
    /// The connection that each update came over.
    updates: Vec<u16>,
}

impl JetStream {
    fn answer(&mut self, from: u16, subject: &str, body: Vec<u8>) -> Value {
        let Some(call) = subject.strip_prefix("$JS.API.STREAM.") else {
            self.messages.push(body);
            return json!({"seq": self.messages.len()});
        };
        let (verb, name) = call.rsplit_once('.').unwrap_or((call, ""));
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (last, time) = (self.messages.len(), "2026-01-01T00:00:00Z");
        match verb {
            _ if self.is_leaderless => json!({"error": {"err_code": 10008}}),
            "NAMES" => json!({"total": 0, "streams": Vec::from_iter(self.streams.keys())}),
            "INFO" if !self.streams.contains_key(name) => json!({"error": {"err_code": 10059}}),
            "INFO" => {
                let state = json!({"messages": last, "first_seq": 1, "last_seq": last});
                json!({"config": self.streams[name], "created": time, "state": state})
            }
            "MSG.GET" => {
                let seq = body["seq"].as_u64().unwrap();
                let data = BASE64_STANDARD.encode(&self.messages[seq as usize - 1]);
                json!({"message": {"subject": "s", "seq": seq, "data": data, "time": time}})
            }
            _ => {
                self.updates.extend((verb == "UPDATE").then_some(from));
                if !self.is_stuck {
                    self.streams.insert(name.into(), body);
                }
                json!({})
            }
        }
    }

    fn pin_like(&mut self) {
        self.streams.get_mut("ORDERS").unwrap()["placement"] = json!({"tags": ["ssd"]});
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<JetStream>>) -> std::io::Result<()> {
    let from = stream.peer_addr()?.port();
    stream.set_nodelay(true)?;
    let (mut stream, mut inbox) = (BufReader::new(stream), String::new());
    stream.write_all(b"INFO {\"server_name\":\"n\",\"max_payload\":65536}\r\n").await?;
    loop {
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        let said = match Vec::from_iter(line.split_whitespace())[..] {
            [] => return Ok(()),
            ["PING"] => "PONG".into(),
            ["SUB", _, id] => {
                inbox = id.into();
                continue;
            }
            ["PUB", subject, reply, size] => {
                let mut body = vec![0; size.parse().unwrap()];
                stream.read_exact(&mut body).await?;
                stream.read_exact(&mut [0; 2]).await?;
                let mut state = state.lock().unwrap();
                if state.forbidden.is_some_and(|part| subject.contains(part)) {
                    format!("-ERR 'Permissions Violation for Publish to \"{subject}\"'")
                } else {
                    let answer = state.answer(from, subject, body).to_string();
                    format!("MSG {reply} {inbox} {}\r\n{answer}", answer.len())
                }
            }
            _ => continue,
        };
        stream.write_all(format!("{said}\r\n").as_bytes()).await?;
    }
}

/// Starts three traffics on one stream, makes a change, and stops them some seconds later.
async fn after(change: fn(&mut JetStream)) -> (Response<()>, Vec<u16>) {
    let like = json!({"name": "ORDERS", "num_replicas": 1, "storage": "file"});
    let state = JetStream { streams: [("ORDERS".into(), like)].into(), ..JetStream::default() };
    let (state, listener) =
        (Arc::new(Mutex::new(state)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let nats = json!({"like": "ORDERS", "ping_interval": Duration::from_secs(60)});
    let access = access_to("nats", listener.local_addr().unwrap().port(), nats, |_| ());
    let shared = state.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, shared.clone()));
        }
    });
    let agent = Agent::spawn();
    for traffic in 0..3 {
        agent.call::<Started>(start(traffic, &access, Work::Write(None))).await.unwrap();
    }
    change(&mut state.lock().unwrap());
    // Long enough for three rounds that hang. One that is refused at once needs less.
    let hangs = state.lock().unwrap().forbidden.is_some();
    sleep(Duration::from_secs(if hangs { 12 } else { 8 })).await;
    let stopped = agent.call(Request::Stop { at: 0 }).await;
    (stopped, state.lock().unwrap().updates.clone())
}

#[tokio::test]
async fn traffic_whose_copy_cannot_follow_is_refused_its_stop() {
    let (gone, unchangeable, hidden, stuck) = tokio::join!(
        after(|server| drop(server.streams.remove("ORDERS"))),
        after(|server| {
            server.pin_like();
            server.forbidden = Some("UPDATE");
        }),
        after(|server| server.forbidden = Some("INFO.ORDERS")),
        after(|server| {
            server.pin_like();
            server.is_stuck = true;
        }),
    );
    let mut movers = stuck.1.clone();
    movers.dedup();
    assert_eq!(movers.len(), 1, "only the stream's maker changes it");
    let cases = [(gone, "is gone"), (unchangeable, "UPDATE"), (hidden, "INFO"), (stuck, "changed")];
    for ((stopped, _), why) in cases {
        let message = stopped.expect_err(why).message;
        assert!(
            message.contains("could not be kept in step") && message.contains(why),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_change_that_is_followed_and_a_store_under_a_fault_spoil_nothing() {
    let (followed, leaderless, wiped) = tokio::join!(
        after(JetStream::pin_like),
        after(|server| server.is_leaderless = true),
        after(|server| server.streams.clear()),
    );
    assert_eq!(followed.1.len(), 1);
    assert_eq!([followed.0, leaderless.0, wiped.0], [Ok(()), Ok(()), Ok(())]);
}
