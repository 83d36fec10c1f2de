//! Sets of nodes, and the domains that they fall into. Workloads mostly ask for the same few
//! sets, so each is worked out once.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::audit::cluster::find;
use crate::audit::objects::{Labels, Node, NodeSelector, NodeTerm, Operator, PodSpec, Toleration};
use crate::audit::query::{Index, Query};

/// A set of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool(usize);

/// A topology key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(usize);

/// One value of a topology key.
pub type Domain = u32;

/// What a node must be to belong to a pool.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Filter<'a> {
    pub labels: Option<&'a Labels>,
    pub selectors: Vec<&'a NodeSelector>,
    pub name: Option<&'a str>,
    /// If set, every taint must be tolerated.
    pub tolerations: Option<&'a [Toleration]>,
    /// Labels that it must have, with any value.
    pub keys: Vec<&'a str>,
    pub ready: bool,
}

impl<'a> Filter<'a> {
    /// The nodes that a pod's node selector and node affinity leave.
    pub fn chosen_by(spec: &'a PodSpec) -> Self {
        Self {
            labels: Some(&spec.node_selector).filter(|labels| !labels.is_empty()),
            selectors: spec.affinity.node_affinity.required.iter().collect(),
            name: Some(spec.node_name.as_str()).filter(|name| !name.is_empty()),
            ..Self::default()
        }
    }

    /// Like `chosen_by`, without the nodes whose taints the pod does not tolerate.
    pub fn open_to(spec: &'a PodSpec) -> Self {
        Self { tolerations: Some(&spec.tolerations), ..Self::chosen_by(spec) }
    }

    pub fn admits(&self, node: &Node) -> bool {
        let repelled = |given| node.spec.taints.iter().any(|taint| taint.repels(given));
        self.labels.is_none_or(|labels| node.metadata.labels.include(labels))
            && self.selectors.iter().all(|selector| selector.admits(node))
            && self.name.is_none_or(|name| name == node.metadata.name)
            && !self.tolerations.is_some_and(repelled)
            && self.keys.iter().all(|key| node.label(key).is_some())
            && (!self.ready || node.is_ready())
    }
}

/// A pool, split by a key.
pub struct Split {
    /// In order of domain. Nodes that lack the label come first, as `None`.
    pub groups: Vec<Group>,
    /// Where the next search starts.
    pub cursor: Cell<usize>,
}

/// The nodes of one pool in one domain.
pub struct Group {
    pub domain: Option<Domain>,
    pub nodes: Vec<usize>,
    pub cursor: Cell<usize>,
}

impl Split {
    /// How many domains it has.
    pub fn domains(&self) -> usize {
        self.groups.len() - usize::from(self.size(None) > 0)
    }

    /// How many nodes it has in a domain.
    pub fn size(&self, domain: Option<Domain>) -> usize {
        let at = self.groups.binary_search_by_key(&domain, |group| group.domain);
        at.map_or(0, |at| self.groups[at].nodes.len())
    }
}

/// The nodes, with every pool and key asked for so far.
pub struct Topology<'a> {
    nodes: &'a [Node],
    index: Index<'a>,
    keys: HashMap<&'a str, Key>,
    /// By key, then by node.
    domains: Vec<Vec<Option<Domain>>>,
    filters: HashMap<Filter<'a>, Pool>,
    pools: Vec<Vec<usize>>,
    splits: HashMap<(Pool, Key), Rc<Split>>,
}

impl<'a> Topology<'a> {
    /// The key under which each node is a domain of its own, whatever its labels.
    pub const NODE: Key = Key(0);

    /// The topology of these nodes, which are sorted by name.
    pub fn new(nodes: &'a [Node]) -> Self {
        Self {
            nodes,
            index: Index::new(nodes.iter().map(|node| ("", &node.metadata.labels))),
            keys: HashMap::new(),
            domains: vec![(0..).take(nodes.len()).map(Some).collect()],
            filters: HashMap::new(),
            pools: Vec::new(),
            splits: HashMap::new(),
        }
    }

    /// The key for a node label.
    pub fn key(&mut self, label: &'a str) -> Key {
        *self.keys.entry(label).or_insert_with(|| {
            let mut seen = HashMap::new();
            let domains = self.nodes.iter().map(|node| {
                let next = seen.len() as Domain;
                Some(*seen.entry(node.label(label)?).or_insert(next))
            });
            self.domains.push(domains.collect());
            Key(self.domains.len() - 1)
        })
    }

    /// A node's domain, if it has the label.
    pub fn domain(&self, key: Key, node: usize) -> Option<Domain> {
        self.domains[key.0][node]
    }

    /// The nodes that pass a filter.
    pub fn pool(&mut self, filter: Filter<'a>) -> Pool {
        if let Some(pool) = self.filters.get(&filter) {
            return *pool;
        }
        let mut nodes = self.shortlist(&filter).unwrap_or_else(|| (0..self.nodes.len()).collect());
        nodes.sort_unstable();
        nodes.dedup();
        nodes.retain(|&node| filter.admits(&self.nodes[node]));
        nodes.shrink_to_fit();
        let pool = Pool(self.pools.len());
        self.pools.push(nodes);
        self.filters.insert(filter, pool);
        pool
    }

    /// The nodes of a pool that pass a test.
    pub fn part_of(&mut self, pool: Pool, test: impl Fn(&Self, usize) -> bool) -> Pool {
        let nodes = self.members(pool).iter().copied().filter(|&node| test(self, node)).collect();
        self.pools.push(nodes);
        Pool(self.pools.len() - 1)
    }

    /// A superset of the nodes that pass the filter, found by index. Each local volume has its own filter, so
    /// scanning all nodes for each would be quadratic.
    fn shortlist(&self, filter: &Filter<'a>) -> Option<Vec<usize>> {
        let by_selector = filter.selectors.iter().find_map(|selector| {
            let terms = selector.node_selector_terms.iter().map(|term| self.named_by(term));
            Some(terms.collect::<Option<Vec<_>>>()?.concat())
        });
        by_selector
            .or_else(|| Some(self.index.select(&Query::labelled("", filter.labels?)).collect()))
    }

    fn named_by(&self, term: &'a NodeTerm) -> Option<Vec<usize>> {
        let listing = |one: &&crate::audit::objects::Expression| one.operator == Some(Operator::In);
        if let Some(names) = term.match_fields.iter().find(listing) {
            let at = |name| find(self.nodes, |node| &node.metadata, ("", name));
            return Some(names.values.iter().filter_map(|name| at(&name.0)).collect());
        }
        let lists = term.match_expressions.iter().filter(listing).map(|one| {
            one.values.iter().map(|value| self.index.having("", &one.key, &value.0)).collect()
        });
        let length = |lists: &Vec<&[usize]>| lists.iter().map(|list| list.len()).sum::<usize>();
        Some(lists.min_by_key(length)?.concat())
    }

    /// A pool's nodes, in order.
    pub fn members(&self, pool: Pool) -> &[usize] {
        &self.pools[pool.0]
    }

    pub fn contains(&self, pool: Pool, node: usize) -> bool {
        self.members(pool).binary_search(&node).is_ok()
    }

    /// A pool's nodes by domain.
    pub fn split(&mut self, pool: Pool, key: Key) -> Rc<Split> {
        let split = self.splits.entry((pool, key)).or_insert_with(|| {
            let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for &node in &self.pools[pool.0] {
                groups.entry(self.domains[key.0][node]).or_default().push(node);
            }
            let group = |(domain, nodes)| Group { domain, nodes, cursor: Cell::new(0) };
            Rc::new(Split { groups: groups.into_iter().map(group).collect(), cursor: Cell::new(0) })
        });
        split.clone()
    }
}
