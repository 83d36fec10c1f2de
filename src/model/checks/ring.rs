//! Which Cassandra members hold a row, by the rules of the two replication strategies.

use std::collections::BTreeSet;

use crate::model::history::{Keyspace, Member};

pub const BY_TOPOLOGY: &str = "NetworkTopologyStrategy";

/// The replicas of the token range that spans the fewest zones. A tie goes to a range whose zones are all
/// known, because its count is certain.
pub fn worst_placed<'a>(
    keyspace: &Keyspace,
    members: &'a [Member],
) -> Result<Vec<&'a Member>, String> {
    let zones = |replicas: &Vec<&Member>| {
        let known: BTreeSet<_> =
            replicas.iter().filter_map(|member| member.zone.as_ref()).collect();
        (known.len(), replicas.iter().any(|member| member.zone.is_none()))
    };
    Ok(replicas_by_range(keyspace, members)?.into_iter().min_by_key(zones).unwrap_or_default())
}

/// The replicas of each token range. The list of ranges is never empty.
pub fn replicas_by_range<'a>(
    keyspace: &Keyspace,
    members: &'a [Member],
) -> Result<Vec<Vec<&'a Member>>, String> {
    let mut ring: Vec<_> =
        members.iter().flat_map(|member| member.tokens.iter().map(move |t| (*t, member))).collect();
    ring.sort_by_key(|(token, _)| *token);
    let owners = || members.iter().filter(|member| !member.tokens.is_empty());
    let quotas: Vec<_> = match keyspace.strategy.as_str() {
        BY_TOPOLOGY => (keyspace.factors.iter())
            .map(|(datacenter, &factor)| {
                let local = || owners().filter(|member| member.datacenter == *datacenter);
                let racks = local().map(|member| &member.rack).collect::<BTreeSet<_>>().len();
                Quota {
                    datacenter: Some(datacenter),
                    replicas: local().count().min(factor as usize),
                    rack_repeats: (factor as usize).saturating_sub(racks),
                }
            })
            .collect(),
        "SimpleStrategy" => {
            let factor = keyspace.factors.get("replication_factor").copied().unwrap_or(0);
            let replicas = owners().count().min(factor as usize);
            vec![Quota { datacenter: None, replicas, rack_repeats: usize::MAX }]
        }
        other => return Err(format!("the placement rule of {other} is not known")),
    };
    let ranges = (0..ring.len()).map(|start| {
        let clockwise = || ring[start..].iter().chain(&ring[..start]).map(|(_, member)| *member);
        quotas.iter().flat_map(|quota| quota.fill(clockwise())).collect::<Vec<_>>()
    });
    if ring.is_empty() { Err("no member reported its tokens".into()) } else { Ok(ranges.collect()) }
}

/// The replicas that one datacenter, or the whole ring, must supply.
struct Quota<'a> {
    datacenter: Option<&'a String>,
    replicas: usize,
    /// Cassandra reuses a rack only as many times as the replication factor exceeds the number of racks.
    rack_repeats: usize,
}

impl Quota<'_> {
    fn fill<'a>(&self, clockwise: impl Iterator<Item = &'a Member>) -> Vec<&'a Member> {
        let mut chosen: Vec<&Member> = Vec::new();
        let mut repeats = 0;
        for member in clockwise {
            if chosen.len() == self.replicas {
                break;
            }
            let foreign = self.datacenter.is_some_and(|name| *name != member.datacenter);
            if foreign || chosen.iter().any(|other| std::ptr::eq(*other, member)) {
                continue;
            }
            let repeat = chosen.iter().any(|other| other.rack == member.rack);
            if !repeat || repeats < self.rack_repeats {
                repeats += usize::from(repeat);
                chosen.push(member);
            }
        }
        chosen
    }
}
