//! A model of kube-scheduler's filters. It says whether a pod has somewhere to go, and leaves out
//! the scoring that picks among the nodes that would do.

mod plan;
mod room;
mod topology;

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::Departure;
use super::cluster::Cluster;
use super::objects::{Labels, NodeSelector};
use super::query::Index;
use plan::{Bound, Plan, Plans, Tally};
use room::Room;
use topology::{Domain, Key};

pub use topology::{Filter, Pool, Topology};

/// Pods of one workload that need a node.
#[derive(Clone)]
pub struct Want<'a> {
    pub workload: usize,
    pub count: usize,
    /// Where their volumes can be mounted.
    pub ties: Vec<&'a NodeSelector>,
}

/// Why a pod has nowhere to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoNode,
    Volume,
    Rules,
    Room,
}

impl Obstacle {
    /// The cause, as a clause.
    pub fn cause(self) -> &'static str {
        match self {
            Self::NoNode => {
                "no ready node has the labels that it asks for and only taints that it tolerates"
            }
            Self::Volume => "its volume is bound to nodes that it can't use",
            Self::Rules => "pod affinity, spread constraints or host ports rule out every node",
            Self::Room => "no node that its rules allow has room for its requests",
        }
    }
}

/// Whether a search respects resource requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requests {
    Respect,
    Ignore,
}

enum Change {
    Counted { tally: usize, domain: Domain, by: i32 },
    Took { workload: usize, node: usize },
}

/// The cluster's pod placement, with changes that can be undone.
pub struct Scheduler<'a> {
    pub topology: Topology<'a>,
    cluster: &'a Cluster,
    /// One for each workload, then one for each entry of `next`.
    plans: Vec<Plan<'a>>,
    /// By workload, the plan of its next revision, where that differs.
    next: HashMap<usize, usize>,
    tallies: Vec<Tally>,
    feeds: Vec<Vec<usize>>,
    room: Room,
    zone: Key,
    everywhere: Pool,
    journal: Vec<Change>,
    departure: Departure,
    lost: Vec<usize>,
    /// The domains in which a pool has only lost nodes.
    emptied: HashMap<(Pool, Key), Rc<HashSet<Option<Domain>>>>,
    /// The workloads that fit on no node of a domain. Larger workloads can then skip that domain.
    full: HashMap<(Pool, Key, Option<Domain>), Vec<usize>>,
    /// For a tally by node, the nodes of a pool that began with at most so many pods.
    vacant: HashMap<(Pool, usize, u32), Pool>,
}

/// The labels of the next revision's pods, for the workloads whose rules can tell revisions apart.
pub fn next_revisions(cluster: &Cluster) -> Vec<(usize, Labels)> {
    let changed = cluster.scheduled().filter_map(|(at, workload)| {
        let spec = workload.pod_spec();
        let affinities = [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity];
        let terms = affinities.into_iter().flat_map(|affinity| &affinity.required);
        let of_terms = terms.flat_map(|term| [&term.match_label_keys, &term.mismatch_label_keys]);
        let of_spreads = spec.topology_spread_constraints.iter().map(|one| &one.match_label_keys);
        of_terms.chain(of_spreads).flatten().next()?;
        let mut labels = workload.labels.clone();
        labels.set(workload.revision_label(), format!("after {}", workload.id));
        Some((at, labels))
    });
    changed.collect()
}

impl<'a> Scheduler<'a> {
    /// Starts from where the pods are now. `next` comes from [`next_revisions`].
    pub fn new(
        cluster: &'a Cluster,
        pods: &Index<'a>,
        next: &'a [(usize, Labels)],
        zone_label: &'a str,
    ) -> Self {
        let mut topology = Topology::new(&cluster.nodes);
        let present = cluster.workloads.iter().map(|workload| (workload, &workload.labels));
        let later = next.iter().map(|(workload, labels)| (&cluster.workloads[*workload], labels));
        let revisions: Vec<_> = present.chain(later).collect();
        let Plans { plans, tallies, feeds } =
            plan::compile(cluster, pods, &revisions, &mut topology);
        let mut scheduler = Self {
            zone: topology.key(zone_label),
            everywhere: topology.pool(Filter::default()),
            topology,
            cluster,
            plans,
            next: next
                .iter()
                .map(|(workload, _)| *workload)
                .zip(cluster.workloads.len()..)
                .collect(),
            tallies,
            feeds,
            room: Room::new(cluster),
            journal: Vec::new(),
            departure: Departure::default(),
            lost: Vec::new(),
            emptied: HashMap::new(),
            full: HashMap::new(),
            vacant: HashMap::new(),
        };
        for pod in 0..cluster.pods.len() {
            scheduler.count_pod(pod, 1, |_| true);
            scheduler.journal.clear();
        }
        scheduler.tallies.iter_mut().for_each(Tally::mark_start);
        scheduler
    }

    /// Adds `by` for an existing pod to each of its tallies that `which` selects.
    fn count_pod(&mut self, at: usize, by: i32, which: impl Fn(&Tally) -> bool) {
        let pod = &self.cluster.pods[at];
        let Some(node) = pod.node else { return };
        // A terminating pod is soon gone, unless its kubelet is down. In that case affinity rules still count
        // the pod, but spread constraints do not.
        let lingers = !self.cluster.nodes[node].is_ready();
        for feed in 0..self.feeds[at].len() {
            let tally = self.feeds[at][feed];
            let seen = !pod.terminating || (lingers && self.tallies[tally].scope.is_none());
            if seen && which(&self.tallies[tally]) {
                self.count(tally, node, by);
            }
        }
    }

    fn count(&mut self, tally: usize, node: usize, by: i32) {
        let Tally { key, scope, .. } = self.tallies[tally];
        let in_scope = scope.is_none_or(|scope| self.topology.contains(scope, node));
        if let Some(domain) = self.topology.domain(key, node).filter(|_| in_scope) {
            self.tallies[tally].shift(domain, by);
            self.journal.push(Change::Counted { tally, domain, by });
        }
    }

    /// Removes nodes and the pods on them. `nodes` must be sorted.
    pub fn lose(&mut self, nodes: &[usize], pods: &[usize], departure: Departure) {
        self.lost = nodes.to_vec();
        self.departure = departure;
        for &pod in pods {
            self.count_pod(pod, -1, |tally| {
                departure != Departure::Killed || tally.scope.is_some()
            });
        }
    }

    /// Closes a node to new pods, and leaves its own where they are.
    pub fn cordon(&mut self, node: usize, residents: &[usize]) {
        self.lose(&[node], &[], Departure::Drained);
        residents.iter().for_each(|&pod| self.count_pod(pod, -1, |tally| tally.skips_cordoned));
    }

    /// Takes a pod off the cordoned node.
    pub fn evict(&mut self, pod: usize) {
        self.count_pod(pod, -1, |tally| !tally.skips_cordoned);
    }

    /// Takes back every loss and placement.
    pub fn reset(&mut self) {
        while let Some(change) = self.journal.pop() {
            match change {
                Change::Counted { tally, domain, by } => self.tallies[tally].shift(domain, -by),
                Change::Took { workload, node } => self.room.take(workload, node, -1),
            }
        }
        self.lost.clear();
        // `clear` would keep the capacity from a zone's loss, and sweep it again for every node.
        self.emptied = HashMap::new();
        self.full = HashMap::new();
    }

    /// Places what it can. Returns, by workload, how many pods are left over and why.
    pub fn settle(
        &mut self,
        mut wants: Vec<Want<'a>>,
        requests: Requests,
    ) -> BTreeMap<usize, (usize, Obstacle)> {
        match requests {
            Requests::Respect => wants.sort_by_key(|want| {
                let size = |resource| {
                    let all = self.room.requests(want.workload).iter();
                    all.copied().find(|one| one.0 == resource)
                };
                (want.ties.is_empty(), Reverse((size(0), size(1))))
            }),
            // If two workloads exclude each other, the one with the anti-affinity rule is left unplaced.
            Requests::Ignore => wants.sort_by_key(|want| {
                let spec = self.plans[want.workload].spec;
                (want.ties.is_empty(), spec.affinity.pod_anti_affinity.required.len())
            }),
        }
        // One pod's arrival can open a domain to another, so go round until nothing moves.
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for want in &mut wants {
                while want.count > 0
                    && let Some(node) = self.search(want.workload, want, requests)
                {
                    self.place(want.workload, node);
                    want.count -= 1;
                    moved = true;
                }
            }
            wants.retain(|want| want.count > 0);
        }
        let mut left = BTreeMap::new();
        for want in wants {
            let obstacle = self.obstacle(want.workload, &want);
            left.entry(want.workload).or_insert((0, obstacle)).0 += want.count;
        }
        left
    }

    /// What stops the first pod of a workload's next revision, if anything does.
    pub fn surge(&mut self, workload: usize) -> Option<Obstacle> {
        let plan = self.next.get(&workload).copied().unwrap_or(workload);
        let ties = self.cluster.ties(&self.cluster.workloads[workload], "");
        let want = Want { workload, count: 1, ties };
        self.search(plan, &want, Requests::Respect).is_none().then(|| self.obstacle(plan, &want))
    }

    fn place(&mut self, workload: usize, node: usize) {
        for feed in 0..self.plans[workload].feeds.len() {
            self.count(self.plans[workload].feeds[feed], node, 1);
        }
        self.room.take(workload, node, 1);
        self.journal.push(Change::Took { workload, node });
    }

    fn obstacle(&mut self, plan: usize, want: &Want<'a>) -> Obstacle {
        let untied = Want { ties: Vec::new(), ..*want };
        let pool = self.plans[plan].pool;
        if self.search(plan, want, Requests::Ignore).is_some() {
            Obstacle::Room
        } else if !want.ties.is_empty() && self.search(plan, &untied, Requests::Ignore).is_some() {
            Obstacle::Volume
        } else if self.topology.split(pool, self.zone).groups.len()
            == self.emptied(pool, self.zone).len()
        {
            Obstacle::NoNode
        } else {
            Obstacle::Rules
        }
    }

    fn emptied(&mut self, pool: Pool, key: Key) -> Rc<HashSet<Option<Domain>>> {
        if let Some(known) = self.emptied.get(&(pool, key)) {
            return known.clone();
        }
        let split = self.topology.split(pool, key);
        let (mut few, mut many) = (self.topology.members(pool), self.lost.as_slice());
        if few.len() > many.len() {
            (few, many) = (many, few);
        }
        let mut lost = HashMap::new();
        for &node in few.iter().filter(|node| many.binary_search(node).is_ok()) {
            *lost.entry(self.topology.domain(key, node)).or_insert(0) += 1;
        }
        lost.retain(|domain, nodes| *nodes == split.size(*domain));
        let emptied = Rc::new(lost.into_keys().collect::<HashSet<_>>());
        self.emptied.insert((pool, key), emptied.clone());
        emptied
    }

    /// The pod counts that a bound currently allows in a candidate node's domain.
    fn allowed(&mut self, plan: usize, tally: usize, bound: Bound) -> RangeInclusive<u32> {
        match bound {
            Bound::Apart => 0..=0,
            Bound::Near { first } => {
                u32::from(!(first && self.tallies[tally].is_empty()))..=u32::MAX
            }
            Bound::Even { spread, counts_itself } => {
                let Tally { key, scope, .. } = self.tallies[tally];
                let scope = scope.unwrap_or(self.everywhere);
                let mut domains = self.topology.split(scope, key).domains();
                let honours = |state| spread.skips(state, self.plans[plan].spec);
                let forgotten = match self.departure {
                    Departure::Drained => honours("unschedulable"),
                    Departure::Killed => honours("unreachable"),
                    Departure::Removed => true,
                };
                if forgotten {
                    domains -= self.emptied(scope, key).len();
                }
                let enough = domains >= spread.min_domains.unwrap_or(1) as usize;
                let least = if enough { self.tallies[tally].least(domains) } else { 0 };
                0..=least.saturating_add(spread.max_skew.max(1)) - u32::from(counts_itself)
            }
        }
    }

    /// Leaves out the nodes that began with more pods than `most`, if that is most of them. Only a lost node's count
    /// ever falls, so a workload with a pod on every node is not searched node by node at each loss.
    fn vacancies(&mut self, pool: Pool, tally: usize, most: u32) -> Pool {
        let (counts, nodes) = (&self.tallies[tally], self.topology.members(pool).len());
        if most == u32::MAX
            || 2 * counts.domains_at_start() < nodes
            || self.topology.split(self.everywhere, counts.key).groups.len()
                < self.cluster.nodes.len()
        {
            return pool;
        }
        *self.vacant.entry((pool, tally, most)).or_insert_with(|| {
            self.topology.part_of(pool, |topology, node| {
                counts.count_at_start(topology.domain(counts.key, node)) <= most
            })
        })
    }

    /// Finds a node for one pod.
    fn search(&mut self, plan: usize, want: &Want<'a>, requests: Requests) -> Option<usize> {
        let own = self.plans[plan].pool;
        let mut pool = match want.ties.as_slice() {
            [] => own,
            ties => self.topology.pool(Filter { selectors: ties.to_vec(), ..Filter::default() }),
        };
        // Nodes are tried by the coarsest key of any rule, so one test can rule out a whole zone.
        let (mut key, mut fewest) = (self.zone, self.cluster.nodes.len() / 2);
        let mut limits = Vec::new();
        for at in 0..self.plans[plan].bounds.len() {
            let (tally, bound) = self.plans[plan].bounds[at];
            let allowed = self.allowed(plan, tally, bound);
            pool = self.vacancies(pool, tally, *allowed.end());
            limits.push((tally, allowed));
            let groups = self.topology.split(self.everywhere, self.tallies[tally].key).groups.len();
            if groups < fewest {
                (key, fewest) = (self.tallies[tally].key, groups);
            }
        }
        let (split, emptied) = (self.topology.split(pool, key), self.emptied(pool, key));
        let within = |node, coarse: bool| {
            limits.iter().all(|(tally, allowed)| {
                let tally = &self.tallies[*tally];
                (tally.key == key) != coarse
                    || allowed.contains(&tally.count(self.topology.domain(tally.key, node)))
            })
        };
        in_turn(&split.groups, &split.cursor, |group| {
            if emptied.contains(&group.domain) || !within(group.nodes[0], true) {
                return None;
            }
            let minds = requests == Requests::Respect;
            let mut too_large = self.full.get(&(pool, key, group.domain)).into_iter().flatten();
            if minds && too_large.any(|&other| self.room.outweighs(want.workload, other)) {
                return None;
            }
            let mut any_room = false;
            let found = in_turn(&group.nodes, &group.cursor, |&node| {
                let fits = (!minds || self.room.fits(want.workload, node))
                    && self.lost.binary_search(&node).is_err();
                any_room |= fits;
                let open = fits && (pool == own || self.topology.contains(own, node));
                (open && within(node, false)).then_some(node)
            });
            if !any_room {
                self.full.entry((pool, key, group.domain)).or_default().push(want.workload);
            }
            found
        })
    }
}

/// Tries each item once, starting after the last that was chosen. That spreads pods much as the
/// scheduler's scoring does, and keeps a search from going over the same full nodes again.
fn in_turn<T>(
    items: &[T],
    cursor: &Cell<usize>,
    mut attempt: impl FnMut(&T) -> Option<usize>,
) -> Option<usize> {
    let start = cursor.get();
    (start..items.len())
        .chain(0..start)
        .find_map(|at| attempt(&items[at]).inspect(|_| cursor.set(at + 1)))
}
