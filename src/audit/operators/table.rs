//! The keys of `table.yaml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::audit::objects::Labels;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("table.yaml")).expect("every audit test reads it")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub operators: Vec<Operator>,
    pub on_each_node: Vec<Labels>,
    pub budget_is_lifted: Vec<String>,
    pub inert: Vec<String>,
}

/// One sort of pod that a resource asks for. The first entry of a kind has its `marks` and its `budget`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Operator {
    pub group: String,
    pub kind: String,
    /// A pointer to each set of pods, through any lists. Without one, the resource has one set.
    pub parts: String,
    /// Whether a part has pods at all.
    pub when: Option<Test>,
    /// What a part is called, if not by its place.
    pub name: Option<String>,
    /// A pointer to the replica count. A resource-wide count is split among the parts.
    pub replicas: Option<String>,
    /// The count if the resource gives none, where that is not 1.
    pub usual_replicas: Option<u64>,
    /// The system that its pods run, if that has voters.
    pub image: Option<String>,
    /// Whether a part's pods vote, if not all do.
    pub votes: Option<Test>,
    /// Parts stand in for each other only if the first of these that is set is the same.
    pub role: Vec<String>,
    /// Labels that all of the resource's pods have, and no other pods.
    pub marks: BTreeMap<String, String>,
    /// Further labels of its pods.
    pub labels: BTreeMap<String, String>,
    /// Label keys whose values are equal for the sets of pods that form one ring.
    pub ring: Vec<String>,
    /// A field of the pod template, and what is merged into it.
    pub copy: Vec<(String, String)>,
    /// A pointer to the zone that a part is pinned to.
    pub zone: Option<String>,
    pub claim: Option<Claim>,
    /// The anti-affinities that it adds.
    pub apart: Vec<Apart>,
    /// The selectors that it adds have the `labels` too, and not only the `marks`.
    pub selects_part: bool,
    /// It gives its selector to a spread constraint that has none.
    pub fills_selectors: bool,
    /// Whether it makes a disruption budget.
    pub budget: Test,
    /// The operator moves the primary off a cordoned node, so the primary's budget only delays a drain.
    pub switches_over: bool,
}

/// The claim that each pod gets.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Claim {
    pub when: Option<Test>,
    /// Pointers to its StorageClass. If none is set, that is the default class.
    pub class: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Apart {
    pub when: Test,
    pub hard: Test,
    /// The default is the host name.
    pub key: Option<String>,
}

/// A condition: the first field in `at` that is set must equal, or contain, a value in `is`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Test {
    pub at: Vec<String>,
    pub is: Vec<Value>,
    /// The result if no field in `at` is set.
    pub absent: bool,
    /// It fails if any of these passes.
    pub unless: Vec<Test>,
    /// It passes just if it would otherwise fail.
    pub not: bool,
}
