//! A made-up API server on loopback, for unit tests.

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::Cluster;

/// A cluster whose stack lives in `shop`. `answer` gives the status and body for a request's head.
pub async fn serve(answer: impl Fn(&str) -> (u16, Value) + Send + 'static) -> Cluster {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap_or(0) > 0
            {
            }
            let (code, body) = answer(&head);
            let answer = format!("HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n{body}");
            let _ = stream.write_all(answer.as_bytes()).await;
        }
    });
    let mut config = kube::Config::new(url.parse().unwrap());
    config.default_retry = false;
    Cluster {
        client: config.try_into().unwrap(),
        context: "test".into(),
        kind: None,
        zone_label: "zone".into(),
        namespaces: ["shop".into()].into(),
        secrets: Default::default(),
        kubeconfig: Default::default(),
        _chooser: None,
        changes: Default::default(),
    }
}
