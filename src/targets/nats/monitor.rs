//! Queries the servers' HTTP monitoring port, because over NATS only the system account may ask.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::Value;

use crate::targets::prober::net::{Api, tls};
use crate::targets::prober::refusal::with_timeout;

/// The server that calls itself the leader of the meta group. What a follower says may be stale.
pub async fn meta_leader(pods: &[IpAddr], port: u16) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let client = client.tls_backend_preconfigured(tls::trusting_nobody()?).build()?;
    let answers = join_all(pods.iter().map(|&pod| ask(&client, SocketAddr::new(pod, port)))).await;
    let answers: Vec<_> = answers.into_iter().flatten().collect();
    ensure!(!answers.is_empty(), "no pod answers on the port {port}; see `monitor_port`");
    let own =
        |(name, leader): (Value, Value)| name.as_str().filter(|_| name == leader).map(String::from);
    answers.into_iter().find_map(own).context("the meta group has no leader")
}

/// A server's own name, and that of its leader.
async fn ask(client: &reqwest::Client, server: SocketAddr) -> Result<(Value, Value)> {
    let url = format!("http://{server}/varz");
    let (_, body) = with_timeout(2, Api::send(client.get(url))).await?;
    let state: Value = serde_json::from_slice(&body)?;
    Ok((state["server_name"].clone(), state["jetstream"]["meta"]["leader"].clone()))
}
