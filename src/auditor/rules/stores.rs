//! Rules about the stores' own replication, which Kubernetes can't see.

use std::collections::BTreeMap;

use super::Rule;
use crate::auditor::Stores;
use crate::auditor::objects::Meta;
use crate::auditor::report::Report;
use crate::history::Peer;
use crate::targets::KINDS;
use crate::text::count;

/// A rule that fires, the object, and the message.
pub type StoreFinding = (Rule, String, String);

/// Applies each kind's own rules, and the one for any store with voters.
pub fn apply(stores: &Stores, report: &mut Report) {
    let voters = stores.voters.iter().filter_map(|(target, voters)| {
        let loss = fatal_loss(current_zones(voters), voters.len())?;
        let message = format!("{loss} of its {}", count(voters.len(), "voter"));
        Some((Rule::RaftVoters, format!("Store/{target}"), message))
    });
    for (rule, object, message) in KINDS.iter().flat_map(|kind| (kind.audit)(stores)).chain(voters)
    {
        report.add(rule, &object, &Meta::default(), message);
    }
}

/// The zones of the members that have caught up.
pub fn current_zones(peers: &[Peer]) -> impl Iterator<Item = Option<&str>> {
    peers.iter().filter(|peer| peer.current).map(|peer| peer.zone.as_deref())
}

/// The zone whose loss leaves no majority of `size`. Members whose zone is not known might share
/// one, so they count as if they did.
pub fn fatal_loss<'a>(zones: impl Iterator<Item = Option<&'a str>>, size: usize) -> Option<String> {
    let mut counts = BTreeMap::new();
    zones.for_each(|zone| *counts.entry(zone).or_insert(0) += 1);
    let all: usize = counts.values().sum();
    let (zone, most) = counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default();
    let zone = zone.unwrap_or("the members with no known zone");
    (all - most <= size / 2).then(|| format!("losing {zone} leaves {}", all - most))
}
