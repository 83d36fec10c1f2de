//! Rules about the stores' own replication, which Kubernetes can't see.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::audit::Stores;
use crate::audit::objects::Meta;
use crate::audit::report::{Report, some_of};
use crate::history::{Keyspace, Member, Peer};
use crate::judge::{is_system_keyspace, replicas_by_range};
use crate::text::count;

pub fn apply(stores: &Stores, report: &mut Report) {
    let mut add =
        |rule, object: String, message| report.add(rule, &object, &Meta::default(), message);
    for (target, ring) in &stores.rings {
        // No client can log in, or have its permissions checked, without system_auth.
        let matters = |one: &&Keyspace| one.name == "system_auth" || !is_system_keyspace(&one.name);
        for keyspace in ring.keyspaces.iter().filter(matters) {
            if let Some(message) = keyspace_flaw(keyspace, &ring.members) {
                add(Rule::KeyspaceReplication, format!("Keyspace/{}", keyspace.name), message);
            }
        }
        if let Some(message) = rack_flaw(&ring.members) {
            add(Rule::RackNotZone, format!("Store/{target}"), message);
        }
    }
    for stream in &stores.streams {
        let object = format!("Stream/{}", stream.name);
        if stream.replicas < 3 {
            let replicas = count(stream.replicas, "replica");
            add(
                Rule::StreamReplication,
                object,
                format!("it has {replicas}, so one loss stops it"),
            );
        } else if let Some(loss) = fatal_loss(current(&stream.peers), stream.replicas) {
            add(
                Rule::StreamSharesZone,
                object,
                format!("{loss} of its {} replicas", stream.replicas),
            );
        }
    }
    for (target, voters) in &stores.voters {
        if let Some(loss) = fatal_loss(current(voters), voters.len()) {
            let all = count(voters.len(), "voter");
            add(Rule::RaftVoters, format!("Store/{target}"), format!("{loss} of its {all}"));
        }
    }
}

fn current(peers: &[Peer]) -> impl Iterator<Item = Option<&str>> {
    peers.iter().filter(|peer| peer.current).map(|peer| peer.zone.as_deref())
}

/// The zone whose loss leaves no majority of `size`. Members whose zone is not known might share
/// one, so they count as if they did.
fn fatal_loss<'a>(zones: impl Iterator<Item = Option<&'a str>>, size: usize) -> Option<String> {
    let mut counts = BTreeMap::new();
    zones.for_each(|zone| *counts.entry(zone).or_insert(0) += 1);
    let all: usize = counts.values().sum();
    let (zone, most) = counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default();
    let zone = zone.unwrap_or("the members with no known zone");
    (all - most <= size / 2).then(|| format!("losing {zone} leaves {}", all - most))
}

fn keyspace_flaw(keyspace: &Keyspace, members: &[Member]) -> Option<String> {
    let ranges = match replicas_by_range(keyspace, members) {
        Ok(ranges) => ranges,
        Err(why) => return Some(format!("its rows can't be shown to survive: {why}")),
    };
    let mut factors = keyspace.factors.iter().filter(|(_, factor)| **factor > 0).peekable();
    if factors.peek().is_none() {
        return Some("it has no replica in any datacenter".into());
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
        Some(format!(
            "with {datacenter} at {factor}, {loss} of some rows' copies, and a quorum is {}",
            factor / 2 + 1
        ))
    })
}

/// Cassandra puts a row's copies in different racks, which keeps them in different zones only if
/// racks and zones are the same thing.
fn rack_flaw(members: &[Member]) -> Option<String> {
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
