//! Label selectors, and an index that answers them without a scan.

use std::collections::HashMap;

use super::objects::{
    Expression, Labels, Namespace, Node, NodeSelector, NodeTerm, Operator, PodTerm, Selector,
    Spread,
};

/// A selector with its namespaces, and with `matchLabelKeys` filled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query<'a> {
    /// `None` is every namespace.
    namespaces: Option<Vec<&'a str>>,
    requirements: Vec<Requirement<'a>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Requirement<'a> {
    key: &'a str,
    operator: Operator,
    values: Vec<&'a str>,
}

impl<'a> Requirement<'a> {
    fn of(expression: &'a Expression) -> Self {
        let values = expression.values.iter().map(|value| value.0.as_str()).collect();
        Self { key: &expression.key, operator: expression.operator.unwrap_or(Operator::In), values }
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        self.operator.accepts(&self.values, value)
    }
}

impl<'a> Query<'a> {
    /// Matches the objects that have all these labels.
    pub fn labelled(namespace: &'a str, labels: &'a Labels) -> Self {
        let equal = |(key, value)| Requirement { key, operator: Operator::In, values: vec![value] };
        Self { namespaces: Some(vec![namespace]), requirements: labels.iter().map(equal).collect() }
    }

    /// Matches what the selector does. A missing selector matches nothing, and an empty one everything.
    pub fn new(namespace: &'a str, selector: Option<&'a Selector>) -> Self {
        let Some(selector) = selector else { return Self::nothing() };
        let mut query = Self::labelled(namespace, &selector.match_labels);
        query.requirements.extend(selector.match_expressions.iter().map(Requirement::of));
        query
    }

    fn nothing() -> Self {
        Self { namespaces: Some(Vec::new()), requirements: Vec::new() }
    }

    /// The pods that a spread constraint counts, for a pod with these labels.
    pub fn spread(spread: &'a Spread, namespace: &'a str, labels: &'a Labels) -> Self {
        let mut query = Self::new(namespace, spread.label_selector.as_ref());
        query.narrow(&spread.match_label_keys, Operator::In, labels);
        // In a spread constraint, unlike elsewhere, an empty selector matches nothing.
        if query.requirements.is_empty() { Self::nothing() } else { query }
    }

    /// The pods that an affinity term means, for a pod with these labels.
    pub fn term(
        term: &'a PodTerm,
        namespace: &'a str,
        labels: &'a Labels,
        namespaces: &'a [Namespace],
    ) -> Self {
        let Some(selector) = &term.label_selector else { return Self::nothing() };
        let mut query = Self::new(namespace, Some(selector));
        query.narrow(&term.match_label_keys, Operator::In, labels);
        query.narrow(&term.mismatch_label_keys, Operator::NotIn, labels);
        let mut named: Vec<_> = term.namespaces.iter().map(String::as_str).collect();
        match &term.namespace_selector {
            None if named.is_empty() => {}
            Some(selector) if *selector == Selector::default() => query.namespaces = None,
            selector => {
                let wanted = Self::new("", selector.as_ref());
                let all = namespaces.iter().map(|namespace| &namespace.metadata);
                let chosen = all.filter(|meta| wanted.matches("", &meta.labels));
                named.extend(chosen.map(|meta| meta.name.as_str()));
                named.sort_unstable();
                named.dedup();
                query.namespaces = Some(named);
            }
        }
        query
    }

    fn narrow(&mut self, keys: &'a [String], operator: Operator, labels: &'a Labels) {
        for key in keys {
            let own =
                labels.get(key).map(|value| Requirement { key, operator, values: vec![value] });
            // The API server has merged these into a live pod's selector already.
            if let Some(own) = own.filter(|own| !self.requirements.contains(own)) {
                self.requirements.push(own);
            }
        }
    }

    /// Whether it matches something with this namespace and these labels.
    pub fn matches(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(&namespace))
            && self.requirements.iter().all(|wanted| wanted.accepts(labels.get(wanted.key)))
    }
}

impl NodeSelector {
    /// Whether the node matches one of its terms.
    pub fn admits(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| {
            let label = |one: &Expression| Requirement::of(one).accepts(node.label(&one.key));
            let field = |one| Requirement::of(one).accepts(Some(&node.metadata.name));
            *term != NodeTerm::default()
                && term.match_expressions.iter().all(label)
                && term.match_fields.iter().all(field)
        })
    }
}

/// An index of objects by namespace and label. Objects are numbered in the order given.
#[derive(Default)]
pub struct Index<'a> {
    items: Vec<(&'a str, &'a Labels)>,
    namespaces: HashMap<&'a str, Shelf<'a>>,
}

#[derive(Default)]
struct Shelf<'a> {
    all: Vec<usize>,
    by_label: HashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn new(items: impl Iterator<Item = (&'a str, &'a Labels)>) -> Self {
        let mut index = Self { items: items.collect(), ..Self::default() };
        for (at, (namespace, labels)) in index.items.iter().enumerate() {
            let shelf = index.namespaces.entry(namespace).or_default();
            shelf.all.push(at);
            labels.iter().for_each(|label| shelf.by_label.entry(label).or_default().push(at));
        }
        index
    }

    /// The numbers of the objects that have this label.
    pub fn having(&self, namespace: &str, key: &'a str, value: &'a str) -> &[usize] {
        let shelf = self.namespaces.get(namespace);
        shelf.and_then(|shelf| shelf.by_label.get(&(key, value))).map_or(&[], Vec::as_slice)
    }

    /// The numbers of the objects that the query matches, without duplicates.
    pub fn select(&self, query: &Query<'a>) -> impl Iterator<Item = usize> {
        let mut namespaces = match &query.namespaces {
            Some(named) => named.clone(),
            None => self.namespaces.keys().copied().collect(),
        };
        namespaces.sort_unstable();
        let candidates = namespaces.into_iter().flat_map(|name| self.shortest(name, query));
        candidates
            .flatten()
            .copied()
            .filter(|&at| query.matches(self.items[at].0, self.items[at].1))
    }

    /// The shortest lists that hold every match in one namespace.
    fn shortest(&self, namespace: &str, query: &Query<'a>) -> Vec<&[usize]> {
        let listing = query.requirements.iter().filter(|wanted| wanted.operator == Operator::In);
        let lists = listing.map(|wanted| {
            let mut values = wanted.values.clone();
            values.sort_unstable();
            values.dedup();
            values.iter().map(|value| self.having(namespace, wanted.key, value)).collect::<Vec<_>>()
        });
        let whole = || self.namespaces.get(namespace).map(|shelf| vec![shelf.all.as_slice()]);
        let length = |lists: &Vec<&[usize]>| lists.iter().map(|list| list.len()).sum::<usize>();
        lists.min_by_key(length).or_else(whole).unwrap_or_default()
    }
}
