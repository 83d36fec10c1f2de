//! The audit's rules on keyspaces and racks. Pure.

use std::collections::{BTreeMap, BTreeSet};

use crate::audit::{Rule, StoreFinding, Stores, fatal_loss, some_of};
use crate::model::checks::keyspaces::is_system_keyspace;
use crate::model::checks::ring::replicas_by_range;
use crate::model::history::{Keyspace, Member};

pub fn rules(stores: &Stores) -> Vec<StoreFinding> {
    let mut found = Vec::new();
    for (target, ring) in &stores.rings {
        // No client can log in, or have its permissions checked, without system_auth.
        let matters = |one: &&Keyspace| one.name == "system_auth" || !is_system_keyspace(&one.name);
        for keyspace in ring.keyspaces.iter().filter(matters) {
            if let Some((message, crowded)) = keyspace_weakness(keyspace, &ring.members) {
                let object = format!("Keyspace/{}", keyspace.name);
                found.push(StoreFinding {
                    rule: Rule::KeyspaceReplication,
                    object,
                    message,
                    crowded,
                });
            }
        }
        if let Some(message) = rack_weakness(&ring.members) {
            let object = format!("Store/{target}");
            found.push(StoreFinding { rule: Rule::RackNotZone, object, message, crowded: None });
        }
    }
    found
}

/// Explains how the keyspace can lose its quorum, and names the zone with too many replicas, if any.
fn keyspace_weakness(keyspace: &Keyspace, members: &[Member]) -> Option<(String, Option<String>)> {
    let ranges = match replicas_by_range(keyspace, members) {
        Ok(ranges) => ranges,
        Err(why) => return Some((format!("its rows can't be shown to survive: {why}"), None)),
    };
    let mut factors = keyspace.factors.iter().filter(|(_, factor)| **factor > 0).peekable();
    if factors.peek().is_none() {
        return Some(("it has no replica in any datacenter".into(), None));
    }
    // LOCAL_QUORUM needs a majority in the client's own datacenter.
    factors.find_map(|(datacenter, &factor)| {
        let local =
            |one: &&&Member| keyspace.strategy == "SimpleStrategy" || one.datacenter == *datacenter;
        let loss = ranges.iter().find_map(|replicas| {
            fatal_loss(
                replicas.iter().filter(local).map(|one| one.zone.as_deref()),
                factor as usize,
            )
        })?;
        let message = format!(
            "with {datacenter} at {factor}, {loss} of some rows' copies, and a quorum is {}",
            factor / 2 + 1
        );
        Some((message, loss.crowded()))
    })
}

/// Cassandra puts a row's copies in different racks, which keeps them in different zones only if
/// racks and zones are the same thing.
fn rack_weakness(members: &[Member]) -> Option<String> {
    let mut datacenters: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for member in members {
        datacenters
            .entry(&member.datacenter)
            .or_default()
            .extend(member.zone.as_ref().map(|zone| (&member.rack, zone)));
    }
    datacenters.into_values().find_map(|places| {
        let (mut zones, mut racks) = (BTreeMap::new(), BTreeMap::new());
        for (rack, zone) in &places {
            zones.entry(rack).or_insert_with(BTreeSet::new).insert(zone);
            racks.entry(zone).or_insert_with(BTreeSet::new).insert(rack);
        }
        // With one member in each zone, no choice of racks can put two copies in one.
        if racks.len() == places.len() {
            return None;
        }
        let wide = zones.iter().find(|(_, zones)| zones.len() > 1);
        let crowded = racks.iter().find(|(_, racks)| racks.len() > 1);
        wide.map(|(rack, zones)| format!("rack {rack} spans {}", some_of(zones))).or_else(|| {
            crowded.map(|(zone, racks)| format!("zone {zone} holds racks {}", some_of(racks)))
        })
    })
}
