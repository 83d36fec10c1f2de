//! Reads each server's local copy of a stream.
//!
//! A request cannot choose a server. But a consumer with one replica lands on a random server of the stream,
//! reports which, and reads from that server's own files.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::stream;
use futures::StreamExt;

use crate::model::history::{Stream, WriteId};
use crate::targets::Replica;

/// With this many tries, the odds of missing one of five servers are below 1 in 100,000.
const TRIES: usize = 60;

pub async fn read(reader: &stream::Stream<()>, stream: Stream) -> Result<Vec<Replica>> {
    ensure!(stream.peers.len() >= stream.replicas, "the stream does not list all its servers");
    let mut copies = BTreeMap::new();
    for _ in 0..TRIES {
        if stream.peers.iter().all(|peer| copies.contains_key(&peer.name)) {
            break;
        }
        let config = pull::Config {
            num_replicas: 1,
            memory_storage: true,
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(30),
            ..pull::Config::default()
        };
        let consumer: PullConsumer = reader.create_consumer(config).await?;
        let info = consumer.cached_info();
        let server = match &info.cluster {
            Some(cluster) => cluster.leader.clone(),
            None => stream.peers.first().map(|only| only.name.clone()),
        };
        let server = server.context("a consumer does not name its server")?;
        if let std::collections::btree_map::Entry::Vacant(place) = copies.entry(server) {
            place.insert(writes(&consumer).await);
        }
        // If the delete fails, the consumer expires after `inactive_threshold`.
        let _ = reader.delete_consumer(&info.name).await;
    }
    let replica = |member: String| {
        let writes = copies.remove(&member).unwrap_or_else(|| Err(anyhow!("it got no consumer")));
        Replica { member, writes }
    };
    Ok(stream.peers.into_iter().map(|peer| peer.name).map(replica).collect())
}

async fn writes(consumer: &PullConsumer) -> Result<Vec<WriteId>> {
    let (mut writes, mut left) = (Vec::new(), consumer.cached_info().num_pending);
    while left > 0 {
        let before = left;
        let mut batch = consumer.fetch().max_messages(left.min(1000) as usize).messages().await?;
        while let Some(message) = batch.next().await {
            let message = message.map_err(|error| anyhow!(error))?;
            writes.extend(serde_json::from_slice::<WriteId>(&message.payload).ok());
            left = left.saturating_sub(1);
        }
        ensure!(left < before, "it counts {left} messages that it does not deliver");
    }
    Ok(writes)
}
