//! Turns every hard placement rule into a bound on a tally: a count of some pods by domain.
//!
//! Tallies are kept up to date as pods come and go, so trying a node never looks at a pod.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;

use super::topology::{Domain, Filter, Key, Pool, Topology};
use crate::audit::cluster::{Cluster, Workload};
use crate::audit::objects::{Labels, PodSpec, Policy, Spread};
use crate::audit::query::{Index, Query};

/// Some pods, counted by domain.
pub struct Tally {
    pub key: Key,
    /// For a spread constraint, the nodes whose pods are counted.
    pub scope: Option<Pool>,
    /// Its spread constraint leaves a cordoned node out, with the pods that are still on it.
    pub skips_cordoned: bool,
    counts: BTreeMap<Domain, u32>,
    /// How many domains have each nonzero count.
    levels: BTreeMap<u32, usize>,
    /// The counts before any loss.
    start: BTreeMap<Domain, u32>,
}

impl Tally {
    /// The pods in a domain.
    pub fn count(&self, domain: Option<Domain>) -> u32 {
        domain.and_then(|domain| self.counts.get(&domain)).copied().unwrap_or(0)
    }

    pub fn mark_start(&mut self) {
        self.start = self.counts.clone();
    }

    pub fn domains_at_start(&self) -> usize {
        self.start.len()
    }

    pub fn count_at_start(&self, domain: Option<Domain>) -> u32 {
        domain.and_then(|domain| self.start.get(&domain)).copied().unwrap_or(0)
    }

    /// Whether it counts no pod at all.
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// The lowest count, given how many domains there are.
    pub fn least(&self, domains: usize) -> u32 {
        let lowest = self.levels.keys().next().filter(|_| self.counts.len() >= domains);
        lowest.copied().unwrap_or(0)
    }

    /// Counts one pod more, or one less.
    pub fn shift(&mut self, domain: Domain, by: i32) {
        let before = self.counts.remove(&domain).unwrap_or(0);
        if let Some(others @ 1..) = self.levels.remove(&before).map(|domains| domains - 1) {
            self.levels.insert(before, others);
        }
        if let after @ 1.. = before.saturating_add_signed(by) {
            self.counts.insert(domain, after);
            *self.levels.entry(after).or_default() += 1;
        }
    }
}

/// What a rule asks of a tally in the candidate's domain.
#[derive(Clone, Copy)]
pub enum Bound<'a> {
    /// No matching pod: for anti-affinity (the pod's own or another pod's) and for host ports.
    Apart,
    /// At least one pod: for pod affinity. The first pod of a group with self-affinity may go anywhere.
    Near { first: bool },
    /// At most `maxSkew` more than the emptiest domain: for a spread constraint.
    Even { spread: &'a Spread, counts_itself: bool },
}

/// How to place one revision of a workload's pod.
pub struct Plan<'a> {
    pub spec: &'a PodSpec,
    /// The nodes that it could use if no other pod existed.
    pub pool: Pool,
    pub bounds: Vec<(usize, Bound<'a>)>,
    /// The tallies that count the pod once it is placed.
    pub feeds: Vec<usize>,
}

/// The plans of all workloads, and the tallies that they share.
pub struct Plans<'a> {
    pub plans: Vec<Plan<'a>>,
    /// The empty tallies.
    pub tallies: Vec<Tally>,
    /// For each existing pod, the tallies that count it.
    pub feeds: Vec<Vec<usize>>,
}

/// Which pods a tally counts.
#[derive(PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// The pods that match every query.
    Matching(Vec<Query<'a>>),
    /// The pods that have an anti-affinity term with this query.
    Repelling(Query<'a>),
    Listening(u16, &'a str),
}

struct Compiler<'a, 't> {
    cluster: &'a Cluster,
    topology: &'t mut Topology<'a>,
    tallies: IndexSet<(Counted<'a>, Key, Option<Pool>)>,
}

/// Makes a plan for each of `revisions`: a workload, and the labels of its pod.
pub fn compile<'a>(
    cluster: &'a Cluster,
    pods: &Index<'a>,
    revisions: &[(&'a Workload, &'a Labels)],
    topology: &mut Topology<'a>,
) -> Plans<'a> {
    let mut compiler = Compiler { cluster, topology, tallies: IndexSet::new() };
    let mut plans: Vec<_> =
        revisions.iter().map(|(one, labels)| compiler.plan(one, labels)).collect();
    let mut known = HashMap::new();
    let mut feeds = Vec::with_capacity(cluster.pods.len());
    for pod in &cluster.pods {
        let same =
            (&pod.namespace, std::ptr::from_ref(&*pod.labels), std::ptr::from_ref(&*pod.spec));
        let held = || compiler.held(&pod.spec, &pod.namespace, &pod.labels);
        feeds.push(known.entry(same).or_insert_with(held).clone());
    }

    let subjects: Vec<_> =
        revisions.iter().map(|(one, labels)| (&*one.meta.namespace, *labels)).collect();
    let templates = Index::new(subjects.iter().copied());
    let mut tallies = Vec::new();
    for (tally, (counted, key, scope)) in compiler.tallies.into_iter().enumerate() {
        let (counts, levels, start) = Default::default();
        tallies.push(Tally { key, scope, skips_cordoned: false, counts, levels, start });
        match counted {
            Counted::Matching(queries) => {
                let rest =
                    |namespace, labels| queries[1..].iter().all(|q| q.matches(namespace, labels));
                for pod in pods.select(&queries[0]) {
                    if rest(&cluster.pods[pod].namespace, &cluster.pods[pod].labels) {
                        feeds[pod].push(tally);
                    }
                }
                for plan in templates.select(&queries[0]) {
                    if rest(subjects[plan].0, subjects[plan].1) {
                        plans[plan].feeds.push(tally);
                    }
                }
            }
            Counted::Repelling(query) => {
                templates
                    .select(&query)
                    .for_each(|plan| plans[plan].bounds.push((tally, Bound::Apart)));
            }
            Counted::Listening(..) => {}
        }
    }
    for Plan { spec, bounds, .. } in &plans {
        for (tally, bound) in bounds {
            if let Bound::Even { spread, .. } = bound {
                tallies[*tally].skips_cordoned = spread.skips("unschedulable", spec);
            }
        }
    }
    Plans { plans, tallies, feeds }
}

impl<'a> Compiler<'a, '_> {
    fn tally(&mut self, counted: Counted<'a>, label: &'a str, scope: Option<Pool>) -> usize {
        self.tallies.insert_full((counted, self.topology.key(label), scope)).0
    }

    fn ports(&mut self, spec: &'a PodSpec) -> Vec<usize> {
        let taken = spec.host_ports().map(|(port, protocol)| Counted::Listening(port, protocol));
        taken.map(|counted| self.tallies.insert_full((counted, Topology::NODE, None)).0).collect()
    }

    /// The tallies that a pod counts in because of its own spec.
    fn held(&mut self, spec: &'a PodSpec, namespace: &'a str, labels: &'a Labels) -> Vec<usize> {
        let mut held = self.ports(spec);
        for term in &spec.affinity.pod_anti_affinity.required {
            let query = Query::term(term, namespace, labels, &self.cluster.namespaces);
            held.push(self.tally(Counted::Repelling(query), &term.topology_key, None));
        }
        held
    }

    fn plan(&mut self, workload: &'a Workload, labels: &'a Labels) -> Plan<'a> {
        let (spec, namespace) = (workload.pod_spec(), workload.meta.namespace.as_str());
        let namespaces = &self.cluster.namespaces;
        let query = |term| Query::term(term, namespace, labels, namespaces);
        let mut bounds: Vec<_> =
            self.ports(spec).into_iter().map(|port| (port, Bound::Apart)).collect();
        for term in &spec.affinity.pod_anti_affinity.required {
            let counted = Counted::Matching(vec![query(term)]);
            bounds.push((self.tally(counted, &term.topology_key, None), Bound::Apart));
        }

        let hard = || spec.topology_spread_constraints.iter().filter(|spread| spread.is_hard());
        let mut keys: Vec<_> = hard().map(|spread| spread.topology_key.as_str()).collect();
        for spread in hard() {
            let mut filter = match spread.node_affinity_policy {
                Some(Policy::Ignore) => Filter::default(),
                _ => Filter::chosen_by(spec),
            };
            if spread.node_taints_policy == Some(Policy::Honor) {
                filter.tolerations = Some(&spec.tolerations);
            }
            // A node that lacks the label of any hard constraint counts for none of them.
            let scope = self.topology.pool(Filter { keys: keys.clone(), ..filter });
            let query = Query::spread(spread, namespace, labels);
            let bound = Bound::Even { spread, counts_itself: query.matches(namespace, labels) };
            let counted = Counted::Matching(vec![query]);
            bounds.push((self.tally(counted, &spread.topology_key, Some(scope)), bound));
        }

        // Only a pod that matches all of the affinity terms satisfies any of them.
        let attracted = &spec.affinity.pod_affinity.required;
        let queries: Vec<_> = attracted.iter().map(query).collect();
        let first = queries.iter().all(|query| query.matches(namespace, labels));
        for term in attracted {
            let counted = Counted::Matching(queries.clone());
            bounds.push((self.tally(counted, &term.topology_key, None), Bound::Near { first }));
            keys.push(&term.topology_key);
        }
        let pool = self.topology.pool(Filter { keys, ready: true, ..Filter::open_to(spec) });
        Plan { spec, pool, bounds, feeds: self.held(spec, namespace, labels) }
    }
}
