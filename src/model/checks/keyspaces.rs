//! Judges the replication of Cassandra keyspaces.

use serde::{Deserialize, Serialize};

use super::Which;
use super::ring::{BY_TOPOLOGY, worst_placed};
use super::state::{distinct, each, if_all_placed, naming, placed};
use crate::model::history::{Keyspace, Member, Samples};
use crate::model::judge::Judgement;
use crate::model::judge::words::list;
use crate::model::text::count;

/// Cassandra's keyspaces, without the probes' own, and the members that hold them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ring {
    pub keyspaces: Vec<Keyspace>,
    pub members: Vec<Member>,
}

/// What a keyspace's replication should be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyspaceClaim {
    Factor {
        factor: u32,
        datacenter: String,
    },
    /// The worst-placed row has replicas in exactly this many zones.
    Zones(usize),
}

/// These are listed in full, because a prefix would also match an application's `system_of_record`.
const SYSTEM_KEYSPACES: [&str; 10] = [
    "system",
    "system_accord",
    "system_auth",
    "system_cluster_metadata",
    "system_distributed",
    "system_metrics",
    "system_schema",
    "system_traces",
    "system_views",
    "system_virtual_schema",
];

/// Whether a keyspace is Cassandra's own, and no application's.
pub fn is_system_keyspace(name: &str) -> bool {
    SYSTEM_KEYSPACES.contains(&name)
}

pub fn keyspaces(which: &Which, claim: &KeyspaceClaim, ring: &Ring) -> Judgement {
    let system = |keyspace: &Keyspace| is_system_keyspace(&keyspace.name);
    let (all, kind) = match which {
        Which::Named(_) => (ring.keyspaces.iter().collect::<Vec<_>>(), "keyspace"),
        Which::Every => {
            (ring.keyspaces.iter().filter(|k| !system(k)).collect(), "application keyspace")
        }
    };
    let named: Vec<_> = all.into_iter().map(|keyspace| (&keyspace.name, keyspace)).collect();
    each(which, kind, &named, |whole @ Keyspace { name, strategy, factors }| match claim {
        KeyspaceClaim::Factor { factor, datacenter } => {
            let has =
                list(factors.iter().map(|(place, factor)| format!("{place}: {factor}")), ", ");
            let holds = strategy == BY_TOPOLOGY && factors.get(datacenter) == Some(factor);
            let has = format!("{name} has {strategy} {{{has}}}");
            let elsewhere = ring.members.iter().all(|member| member.datacenter != *datacenter);
            if holds && elsewhere && !ring.members.is_empty() {
                return Judgement::of(false, format!("{has}, but no member is in {datacenter}"));
            }
            Judgement::of(holds, has)
        }
        KeyspaceClaim::Zones(expected) => match worst_placed(whole, &ring.members) {
            Err(why) => Judgement::inconclusive(format!("{name}: {why}")),
            Ok(replicas) => {
                let zones = distinct(replicas.iter().map(|member| &member.zone));
                let holders = replicas.iter().map(|member| {
                    let state = if member.up { "" } else { " (down)" };
                    placed(member.pod.as_ref().unwrap_or(&member.address), &member.zone) + state
                });
                let has = format!(
                    "by tokens and racks, {name} has its worst-placed rows in {}",
                    count(zones, "zone")
                );
                let judged = Judgement::of(zones == *expected, naming(has, holders));
                if_all_placed(judged, replicas.iter().map(|member| &member.zone))
            }
        },
    })
}

/// Judges whether every sampled row could be read through every member.
pub fn rows(samples: &Samples) -> Judgement {
    let samples = match samples {
        Ok(samples) => samples,
        Err(error) => return Judgement::inconclusive(format!("no row could be read: {error}")),
    };
    Judgement::worst(samples.iter().map(|sample| {
        let (name, all) = (&sample.keyspace, count(sample.rows, "sampled row"));
        let lacking =
            sample.lacking.iter().map(|(member, lacks)| format!("{lacks} through {member}"));
        match list(lacking, ", ") {
            _ if sample.rows == 0 => Judgement::of(true, format!("{name} has no row to read")),
            none if none.is_empty() => {
                Judgement::of(true, format!("every member gave all of {name}'s {all}"))
            }
            some => Judgement::of(false, format!("of {name}'s {all}, reads at ONE miss {some}")),
        }
    }))
}
