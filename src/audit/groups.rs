//! Groups the workloads that form one system, such as the racks of a Cassandra ring.
//!
//! Grouping two unrelated workloads would hide the loss of one. So members must run the same program in the
//! same role, and also show a sign (a `Bond`) that they serve together.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::cluster::{Cluster, Controlled, Workload};
use super::objects::Meta;
use super::query::{Index, Query};
use super::systems::{self, Voter};
use super::{Options, operators};

/// Replicas that stand in for each other. Most groups are a single workload.
pub struct Group<'a> {
    /// The id of the members' owner if they share one, or else of the first member.
    pub id: String,
    /// The first member's metadata.
    pub meta: &'a Meta,
    /// Indices into [`Cluster::workloads`].
    pub members: Vec<usize>,
    pub replicas: usize,
    /// The group has several replicas, and needs a majority of them.
    pub quorum: bool,
    /// The voting container, if it runs a system that the audit knows.
    pub voter: Option<Voter<'a>>,
    /// Each member is confined to nodes of its own.
    pub pinned_apart: bool,
}

impl Group<'_> {
    /// How many members make a majority.
    pub fn majority(&self) -> usize {
        self.replicas / 2 + 1
    }

    /// The fewest replicas whose loss stops it.
    pub fn fatal(&self) -> usize {
        if self.quorum { self.replicas + 1 - self.majority() } else { self.replicas }
    }
}

/// A sign that workloads serve as one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Bond<'a> {
    /// An operator's labels put the workloads in the same ring.
    Ring(Vec<(&'a str, &'a str)>),
    /// A voter with no data, which charts name `<workload>-arbiter`.
    Arbiter(&'a str),
    Owner(&'a str, &'a str),
    Service(usize),
    Budget(usize),
}

/// Puts every workload that is meant to survive into exactly one group.
pub fn find<'a>(cluster: &'a Cluster, options: &Options, templates: &Index<'a>) -> Vec<Group<'a>> {
    let workloads = &cluster.workloads;
    let votes: Vec<_> = workloads.iter().map(|one| votes(cluster, options, one)).collect();
    let mut bonded: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (bond, at) in bonds(cluster, templates, &votes) {
        let (workload, first) = (&workloads[at], workloads[at].pod_spec().containers.first());
        let role = first.filter(|_| !matches!(bond, Bond::Arbiter(_))).map(|one| &one.name);
        let shard = workload.labels.iter().find(|(key, _)| key.contains("shard"));
        // Elastic's operator gives a pod a label for each role, and voters serve together whatever else they do.
        let is_role = |(key, _): &(&str, &str)| {
            !votes[at] && key.starts_with("elasticsearch.k8s.elastic.co/node-")
        };
        let role = (role, Vec::from_iter(workload.labels.iter().filter(is_role)));
        let same =
            (&workload.meta.namespace, first.map(|one| one.program()), role, shard, votes[at]);
        bonded.entry((bond, same)).or_default().push(at);
    }

    let mut joined: HashMap<usize, Vec<usize>> = HashMap::new();
    let mut taken = HashSet::new();
    for ((bond, _), mut members) in bonded.into_iter().filter(|(_, members)| members.len() > 1) {
        members.retain(|at| !taken.contains(at));
        members.sort_unstable();
        let all_single = members.iter().all(|&at| workloads[at].replicas == 1);
        let holds = match bond {
            Bond::Ring(_) | Bond::Arbiter(_) => true,
            Bond::Owner(..) | Bond::Service(_) => all_single || pinned_apart(workloads, &members),
            Bond::Budget(_) => pinned_apart(workloads, &members),
        };
        if holds && members.len() > 1 {
            taken.extend(members.iter().copied());
            joined.insert(members[0], members);
        }
    }
    let groups = cluster.replicated().filter_map(|(at, first)| {
        let members = joined.remove(&at).or_else(|| (!taken.contains(&at)).then(|| vec![at]))?;
        let replicas = members.iter().map(|&at| workloads[at].replicas).sum();
        Some(Group {
            id: id(workloads, &members),
            meta: &first.meta,
            replicas,
            quorum: votes[at] && replicas > 1,
            voter: systems::voter(first),
            pinned_apart: pinned_apart(workloads, &members),
            members,
        })
    });
    groups.collect()
}

fn bonds<'a>(
    cluster: &'a Cluster,
    templates: &Index<'a>,
    votes: &[bool],
) -> Vec<(Bond<'a>, usize)> {
    let mut bonds = Vec::new();
    let mut may_join = vec![false; cluster.workloads.len()];
    for (at, workload) in cluster.scheduled().filter(|(_, one)| one.replicas > 0) {
        may_join[at] = true;
        let (name, owner) = (&workload.meta.name, workload.meta.controller());
        let own = [
            operators::ring(&workload.labels).map(Bond::Ring),
            votes[at].then(|| Bond::Arbiter(name.strip_suffix("-arbiter").unwrap_or(name))),
            owner.map(|owner| Bond::Owner(&owner.kind, &owner.name)),
        ];
        bonds.extend(own.into_iter().flatten().map(|bond| (bond, at)));
    }
    let services = cluster.services.iter().enumerate();
    let services = services.filter(|(_, one)| !one.spec.selector.is_empty()).map(|(at, one)| {
        (Bond::Service(at), Query::labelled(&one.metadata.namespace, &one.spec.selector))
    });
    let budgets = cluster.budgets.iter().enumerate().map(|(at, one)| {
        (Bond::Budget(at), Query::new(&one.metadata.namespace, one.spec.selector.as_ref()))
    });
    let mut seen = HashSet::new();
    for (bond, query) in services.chain(budgets) {
        // A second selector of the same kind that is the same says nothing new.
        if !seen.insert((std::mem::discriminant(&bond), query.clone())) {
            continue;
        }
        let selected: Vec<_> = templates.select(&query).filter(|&at| may_join[at]).collect();
        if selected.len() > 1 {
            bonds.extend(selected.into_iter().map(|at| (bond.clone(), at)));
        }
    }
    bonds
}

fn pinned_apart(workloads: &[Workload], members: &[usize]) -> bool {
    let pins: HashSet<_> = members.iter().map(|&at| workloads[at].pod_spec().pins()).collect();
    pins.len() > 1 && pins.iter().all(|(labels, affinity)| !labels.is_empty() || affinity.is_some())
}

fn id(workloads: &[Workload], members: &[usize]) -> String {
    let owner = |at: usize| workloads[at].meta.controller();
    let first = &workloads[members[0]];
    match owner(members[0]) {
        Some(top) if members.len() > 1 && members.iter().all(|&at| owner(at) == Some(top)) => {
            format!("{}/{}/{}", top.kind, first.meta.namespace, top.name)
        }
        _ => first.id.clone(),
    }
}

/// Whether a workload's pods vote. The user's options and annotations override detection by image.
fn votes(cluster: &Cluster, options: &Options, workload: &Workload) -> bool {
    let is_it =
        |one: &crate::cluster::spec::ObjectName| workload.meta.key() == (&one.namespace, &one.name);
    let has_identity = !matches!(workload.kind, Controlled::Deployment | Controlled::ReplicaSet);
    if options.quorums.iter().any(is_it) {
        return true;
    }
    let annotated = workload.meta.votes().or(workload.spec.template.metadata.votes());
    if let Some(said) = annotated.or_else(|| cluster.pods_of(workload).next()?.votes) {
        return said;
    }
    let mut services =
        options.stores.iter().filter_map(|one| cluster.service(&one.namespace, &one.name));
    let is_store = options.stores.iter().any(is_it)
        || services.any(|service| {
            let behind = Query::labelled(&service.metadata.namespace, &service.spec.selector);
            !service.spec.selector.is_empty()
                && behind.matches(&workload.meta.namespace, &workload.labels)
        });
    let voter = systems::voter(workload);
    (has_identity && is_store) || voter.is_some_and(|voter| has_identity || voter.by_role)
}
