//! Judges replication and placement. Counts must match exactly.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::history::{Peer, Workload};
use crate::model::judge::words::list;
use crate::model::judge::{Judgement, Verdict};
use crate::model::text::count;

/// One keyspace or stream, or all of the application's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    Named(String),
    Every,
}

/// What a workload should look like. Nodes and zones are those of its ready pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadClaim {
    ReadyPods(usize),
    PendingPods(usize),
    Nodes(usize),
    Zones(usize),
    /// Exactly one disruption budget covers the workload, and allows this many evictions now.
    MayLose(usize),
    NoBudget,
    /// A Deployment's `maxSurge` and `maxUnavailable`, in pods.
    RollsOut {
        surge: usize,
        unavailable: usize,
    },
    /// The workload has ready pods, and all of them are on nodes with this label.
    OnNodesLabelled {
        key: String,
        value: String,
    },
}

/// A primary and its standbys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replication {
    pub members: Vec<Peer>,
    /// How many standbys must have a write before it is acknowledged.
    pub synchronous: usize,
    /// Why the standbys' states are not known.
    pub hidden: Option<String>,
    /// The members are voters too, as in Galera.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub votes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandbyClaim {
    All(usize),
    Synchronous(usize),
}

pub(crate) fn voters(expected: usize, peers: &[Peer]) -> Judgement {
    if peers.is_empty() {
        return Judgement::inconclusive("the store names no member");
    }
    let voters = peers.iter().filter(|peer| peer.current).count();
    // Peer health comes from the leader, so it is stale once the leader is gone.
    let led = voters == 0 || is_led(peers);
    let has =
        format!("{}{}", if led { "" } else { "no leader, and " }, count(voters, "healthy voter"));
    Judgement::of(led && voters == expected, naming(has, peers.iter().map(peer)))
}

pub(crate) fn standbys(claim: StandbyClaim, seen: &Replication) -> Judgement {
    let Replication { members, synchronous, hidden, .. } = seen;
    if let Some(why) = hidden {
        return Judgement::inconclusive(why);
    }
    let standbys = members.iter().filter(|member| member.current && !member.leader).count();
    // For a while, the primary still counts a standby that a fault has taken down.
    let synchronous = standbys.min(*synchronous);
    let holds = match claim {
        StandbyClaim::All(expected) => standbys == expected,
        StandbyClaim::Synchronous(expected) => synchronous == expected,
    };
    let led = is_led(members);
    let has = format!(
        "{}{}, {synchronous} synchronous",
        if led { "" } else { "no leader, and " },
        count(standbys, "standby")
    );
    Judgement::of(led && holds, naming(has, members.iter().map(peer)))
}

/// Whether the group has a working leader. A leader whose pod is under a fault is not `current`.
pub(crate) fn is_led(peers: &[Peer]) -> bool {
    peers.iter().any(|peer| peer.leader && peer.current)
}

pub(crate) fn workload(claim: &WorkloadClaim, workload: &Workload) -> Judgement {
    let Workload { pods, budgets, rolling, node_labels } = workload;
    let ready = || pods.iter().filter(|pod| pod.ready);
    let places = || {
        pods.iter().map(|pod| match (&pod.pending, &pod.node) {
            (Some(why), _) => format!("{} pending ({why})", pod.name),
            (None, Some(node)) if pod.ready => {
                placed(&format!("{} on {node}", pod.name), &pod.zone)
            }
            (None, _) => format!("{} not ready", pod.name),
        })
    };
    let counted = |seen: usize, expected: &usize, noun| {
        Judgement::of(seen == *expected, naming(count(seen, noun), places()))
    };
    let covered = || {
        let each =
            budgets.iter().map(|(name, n)| format!("{name} allows {}", count(n, "eviction")));
        naming(count(budgets.len(), "disruption budget"), each)
    };
    match claim {
        WorkloadClaim::ReadyPods(expected) => counted(ready().count(), expected, "ready pod"),
        WorkloadClaim::PendingPods(0) if pods.is_empty() => {
            Judgement::inconclusive("it has no pod that could be pending")
        }
        WorkloadClaim::PendingPods(expected) => counted(
            pods.iter().filter(|pod| pod.pending.is_some()).count(),
            expected,
            "pending pod",
        ),
        WorkloadClaim::Nodes(n) => counted(distinct(ready().map(|pod| &pod.node)), n, "node"),
        WorkloadClaim::Zones(n) => {
            let zones = || ready().map(|pod| &pod.zone);
            if_all_placed(counted(distinct(zones()), n, "zone"), zones())
        }
        WorkloadClaim::MayLose(allowed) => Judgement::of(budgets.values().eq([allowed]), covered()),
        WorkloadClaim::NoBudget if pods.is_empty() && budgets.is_empty() => {
            Judgement::inconclusive("it has no pod that a budget could cover")
        }
        WorkloadClaim::NoBudget => Judgement::of(budgets.is_empty(), covered()),
        WorkloadClaim::RollsOut { surge, unavailable } => match rolling {
            None => Judgement::of(false, "it is not a Deployment with a rolling update"),
            Some(has) => Judgement::of(
                *has == (*surge, *unavailable),
                format!("maxSurge {}, maxUnavailable {}", has.0, has.1),
            ),
        },
        WorkloadClaim::OnNodesLabelled { key, value } => {
            let label = |node: &Option<String>| node_labels.get(node.as_ref()?)?.get(key);
            let on = ready().filter(|pod| label(&pod.node) == Some(value)).count();
            let all = ready().count();
            let has = format!("{on} of {} on nodes with {key}={value}", count(all, "ready pod"));
            Judgement::of(all > 0 && on == all, naming(has, places()))
        }
    }
}

/// Judges the item that `which` names, or all of them. Finding none is a failure.
pub(crate) fn each<T>(
    which: &Which,
    kind: &str,
    all: &[(&String, &T)],
    judge: impl Fn(&T) -> Judgement,
) -> Judgement {
    let wanted = |name: &String| !matches!(which, Which::Named(wanted) if wanted != name);
    let judged: Vec<_> =
        all.iter().filter(|(name, _)| wanted(name)).map(|(_, it)| judge(it)).collect();
    match which {
        _ if !judged.is_empty() => Judgement::worst(judged),
        Which::Named(name) if !all.is_empty() => {
            let there = list(all.iter().map(|(name, _)| name), ", ");
            Judgement::of(false, format!("there is no {kind} {name}, only {there}"))
        }
        _ => Judgement::of(false, format!("there is no {kind} at all")),
    }
}

/// Counts distinct places, and ignores unknown ones.
pub(crate) fn distinct<'a>(places: impl Iterator<Item = &'a Option<String>>) -> usize {
    places.flatten().collect::<BTreeSet<_>>().len()
}

/// Turns a pass into inconclusive if any zone is unknown, because the true count could be higher.
pub(crate) fn if_all_placed<'a>(
    judged: Judgement,
    mut zones: impl Iterator<Item = &'a Option<String>>,
) -> Judgement {
    if judged.verdict == Verdict::Pass && zones.any(Option::is_none) {
        return Judgement::inconclusive(format!("a zone is not known: {}", judged.detail));
    }
    judged
}

pub(crate) fn placed(name: &str, zone: &Option<String>) -> String {
    format!("{name} in {}", zone.as_deref().unwrap_or("no known zone"))
}

pub(crate) fn peer(peer: &Peer) -> String {
    let role = match (peer.leader, peer.current) {
        (_, false) => " (not current)",
        (true, true) => " (leader)",
        (false, true) => "",
    };
    placed(&peer.name, &peer.zone) + role
}

pub(crate) fn naming(figure: String, items: impl Iterator<Item = String>) -> String {
    match list(items, ", ") {
        items if items.is_empty() => figure,
        items => format!("{figure}: {items}"),
    }
}
