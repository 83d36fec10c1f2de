//! Judges the replication of streams, queues and topics.

use serde::{Deserialize, Serialize};

use super::Which;
use super::state::{distinct, each, if_all_placed, is_led, naming, peer};
use crate::model::history::Stream;
use crate::model::judge::Judgement;
use crate::model::text::count;

/// What a stream's replication should be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamClaim {
    Replicas(usize),
    Current { replicas: usize, zones: usize },
}

pub fn streams(which: &Which, claim: &StreamClaim, streams: &[Stream]) -> Judgement {
    let named: Vec<_> = streams.iter().map(|stream| (&stream.name, stream)).collect();
    each(which, "stream", &named, |stream| {
        let (Stream { replicas, storage, peers, .. }, name) = (stream, stream.title());
        match claim {
            // A stream that does not answer is reported with 0 replicas.
            StreamClaim::Replicas(0) if *replicas == 0 => {
                Judgement::inconclusive(format!("{name} does not answer"))
            }
            StreamClaim::Replicas(expected) => Judgement::of(
                replicas == expected,
                format!("{name} has {} with {storage} storage", count(replicas, "replica")),
            ),
            StreamClaim::Current { replicas, zones } => {
                let current = || peers.iter().filter(|peer| peer.current);
                let seen = (current().count(), distinct(current().map(|peer| &peer.zone)));
                let led = is_led(peers);
                let has = format!(
                    "{name} has {}{} in {}",
                    if led { "" } else { "no leader, and " },
                    count(seen.0, "current replica"),
                    count(seen.1, "zone"),
                );
                let holds = led && seen == (*replicas, *zones);
                let judged = Judgement::of(holds, naming(has, peers.iter().map(peer)));
                if_all_placed(judged, current().map(|peer| &peer.zone))
            }
        }
    })
}
