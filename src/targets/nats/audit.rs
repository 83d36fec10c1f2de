//! The audit's rules on streams. Pure.

use crate::audit::{Rule, StoreFinding, Stores, current_zones, fatal_loss};
use crate::model::history::Stream;
use crate::model::text::count;

pub fn rules(stores: &Stores) -> Vec<StoreFinding> {
    let judge = |Stream { name, replicas, peers, .. }: &Stream| {
        let object = format!("Stream/{name}");
        if *replicas < 3 {
            let message = format!("it has {}, so one loss stops it", count(replicas, "replica"));
            return Some(StoreFinding {
                rule: Rule::StreamReplication,
                object,
                message,
                crowded: None,
            });
        }
        let loss = fatal_loss(current_zones(peers), *replicas)?;
        let message = format!("{loss} of its {replicas} replicas");
        Some(StoreFinding {
            rule: Rule::StreamSharesZone,
            object,
            message,
            crowded: loss.crowded(),
        })
    };
    stores.streams.iter().filter_map(judge).collect()
}
