//! Writing through an application that shows each write only a while after it has acknowledged it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use zonefall::plan::targets::Work;
use zonefall::targets::prober::protocol::{Read, Reads, Request, Started};

use crate::agent::{Agent, access, start};

const LAG: Duration = Duration::from_millis(5500);

/// Every write that came, and the keys that were deleted.
#[derive(Default)]
struct Orders {
    written: Vec<(String, Instant)>,
    deleted: Vec<String>,
}

async fn serve(stream: TcpStream, orders: Arc<Mutex<Orders>>) -> std::io::Result<()> {
    let mut lines = BufReader::new(stream).lines();
    while let Some(first) = lines.next_line().await? {
        while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let [method, key, _] = Vec::from_iter(first.split(' '))[..] else { panic!("{first}") };
        let is_ok = {
            let Orders { written, deleted } = &mut *orders.lock().unwrap();
            written.extend((method == "PUT").then(|| (key.into(), Instant::now())));
            deleted.extend((method == "DELETE").then(|| key.into()));
            method != "GET" || written.iter().any(|(its, at)| its == key && at.elapsed() > LAG)
        };
        let status = if is_ok { 200 } else { 404 };
        let answer = format!("HTTP/1.1 {status} It\r\ncontent-length: 0\r\n\r\n");
        lines.get_mut().write_all(answer.as_bytes()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_slow_application_gets_each_key_once_and_loses_them_all_at_the_end() {
    let (listener, orders) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
    let route = |method| json!({"method": method, "path": "/{key}"});
    let access = access(listener.local_addr().unwrap().port(), |http| {
        http["routes"] =
            json!({"write": route("PUT"), "read": route("GET"), "delete": route("DELETE")});
    });
    let shared = Arc::clone(&orders);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, Arc::clone(&shared)));
        }
    });
    let (agent, begin) = (Agent::spawn(), || start(0, &access, Work::Write(None)));
    let early = agent.call::<Started>(begin()).await.unwrap_err();
    assert!(early.not_shown && !early.bad_input, "{early}");
    let started = agent.call(begin()).await.unwrap();
    assert_eq!(agent.finish(&started, 50).await[0].failures, []);

    let wanted = [(0, vec![48, 49])].into();
    let read_back = Request::ReadBack { access: access.clone(), wanted, level: None };
    let reads: Reads = agent.call(read_back).await.unwrap();
    let Read { found, key_prefix, answer, .. } = &reads[&0];
    assert_eq!((found.len(), &**key_prefix, &**answer), (0, "zonefall_test-0-", "status 404"));

    tokio::time::sleep(LAG).await;
    agent.call::<Option<String>>(Request::Remove { access, all: false }).await.unwrap();
    let Orders { written, deleted } = &*orders.lock().unwrap();
    for (key, _) in written {
        assert_eq!(written.iter().filter(|(its, _)| its == key).count(), 1, "{key} came again");
        assert!(deleted.contains(key), "{key} is left");
    }
}
