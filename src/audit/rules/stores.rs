//! Rules about the stores' own replication, which Kubernetes can't see.

use std::collections::BTreeMap;

use super::Rule;
use crate::audit::Stores;
use crate::audit::objects::Meta;
use crate::audit::report::Report;
use crate::model::history::{Peer, Stream};
use crate::model::text::count;

/// A rule that fires on a store.
pub struct StoreFinding {
    pub rule: Rule,
    pub object: String,
    pub message: String,
    /// The zone that holds too many replicas, if the fault is their placement and not their number.
    pub crowded: Option<String>,
}

/// A loss that leaves no majority.
pub struct FatalLoss {
    zone: Option<String>,
    left: usize,
    /// The loss of one member would have left a majority.
    takes_several: bool,
}

impl FatalLoss {
    pub fn crowded(self) -> Option<String> {
        self.zone.filter(|_| self.takes_several)
    }
}

impl std::fmt::Display for FatalLoss {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let zone = self.zone.as_deref().unwrap_or("the members with no known zone");
        write!(f, "losing {zone} leaves {}", self.left)
    }
}

pub fn apply(stores: &Stores, report: &mut Report) {
    for StoreFinding { rule, object, message, .. } in store_findings(stores) {
        report.add(rule, &object, &Meta::default(), message);
    }
}

/// Applies each kind's own rules, and those for any store with streams, voters or standbys.
pub fn store_findings(stores: &Stores) -> Vec<StoreFinding> {
    let voters = stores.voters.iter().filter_map(|(target, voters)| {
        let loss = fatal_loss(current_zones(voters), voters.len())?;
        Some(StoreFinding {
            rule: Rule::RaftVoters,
            object: format!("Store/{target}"),
            message: format!("{loss} of its {}", count(voters.len(), "voter")),
            crowded: loss.crowded(),
        })
    });
    let standbys =
        stores.standbys.iter().filter_map(|(target, members)| of_standbys(target, members));
    let mut streams = Vec::from_iter(stores.streams.iter().filter_map(of_stream));
    // A topic's partitions often share their flaw.
    streams.dedup_by(|a, b| (a.rule, &a.object, &a.crowded) == (b.rule, &b.object, &b.crowded));
    let own = stores.rules.iter().flat_map(|rules| rules(stores));
    own.chain(streams).chain(voters).chain(standbys).collect()
}

fn of_stream(Stream { name, replicas, peers, partition, .. }: &Stream) -> Option<StoreFinding> {
    let finding = |rule, message, crowded| {
        Some(StoreFinding { rule, object: format!("Stream/{name}"), message, crowded })
    };
    let needed = partition.map_or(replicas / 2 + 1, |partition| partition.min_in_sync.max(1));
    if *replicas <= needed {
        let all =
            if partition.is_some() && *replicas > 1 { " and needs them all in sync" } else { "" };
        let message = format!("it has {}{all}, so one loss stops it", count(replicas, "replica"));
        return finding(Rule::StreamReplication, message, None);
    }
    // A partition stops where a group with `needed` for a majority would.
    if let Some(loss) = fatal_loss(current_zones(peers), 2 * needed - 1) {
        let message = format!("{loss} of its {replicas} replicas");
        return finding(Rule::StreamSharesZone, message, loss.crowded());
    }
    let message = format!("one of its {replicas} replicas may acknowledge a write alone");
    finding(Rule::MinInSync, message, None).filter(|_| needed == 1)
}

fn of_standbys(target: &str, members: &[Peer]) -> Option<StoreFinding> {
    let zone = members.iter().find(|member| member.leader)?.zone.as_deref()?;
    let copies = current_zones(members).count();
    current_zones(members).all(|other| other == Some(zone)).then(|| StoreFinding {
        rule: Rule::StandbyZones,
        object: format!("Store/{target}"),
        message: match copies {
            0 | 1 => "its primary has no standby that is current".into(),
            _ => format!("its primary and every current standby are in {zone}"),
        },
        crowded: (copies > 1).then(|| zone.into()),
    })
}

/// The zones of the members that have caught up.
pub fn current_zones(peers: &[Peer]) -> impl Iterator<Item = Option<&str>> {
    peers.iter().filter(|peer| peer.current).map(|peer| peer.zone.as_deref())
}

/// The zone whose loss leaves no majority of `size`. Members whose zone is not known might share
/// one, so they count as if they did.
pub fn fatal_loss<'a>(
    zones: impl Iterator<Item = Option<&'a str>>,
    size: usize,
) -> Option<FatalLoss> {
    let mut counts = BTreeMap::new();
    zones.for_each(|zone| *counts.entry(zone).or_insert(0) += 1);
    let all: usize = counts.values().sum();
    let (zone, most) = counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default();
    (all - most <= size / 2).then(|| FatalLoss {
        zone: zone.map(String::from),
        left: all - most,
        takes_several: all > size / 2 + 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_crowded_only_where_one_member_could_be_spared() {
        let crowded = |zones: &[&str], size| {
            fatal_loss(zones.iter().copied().map(Some), size).map(FatalLoss::crowded)
        };
        assert_eq!(crowded(&["a", "b", "c"], 3), None);
        assert_eq!(crowded(&["a", "a", "b"], 3), Some(Some("a".into())));
        for (zones, size) in [(&["a"][..], 1), (&["a", "a"], 2), (&["a", "a"], 3)] {
            assert_eq!(crowded(zones, size), Some(None), "{zones:?} of {size}");
        }
    }
}
