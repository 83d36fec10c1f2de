//! Names, labels, annotations and selectors.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::cluster::selector::Operator;

/// The prefix of a waiver annotation. The rule's name follows it, and the value is the reason.
pub const WAIVER: &str = "waive.zonefall/";
/// The annotation that says whether a workload needs a majority, whatever its image.
pub const QUORUM: &str = "zonefall/quorum";
/// The annotation that marks a short-lived Helm hook, such as a test.
pub const HELM_HOOK: &str = "helm.sh/hook";
/// The annotation that Helm puts on what it installs.
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
/// The annotation that makes a StorageClass the default.
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
/// The node label that holds a node's own name.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The usual node label for a zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The label that had a node's zone before Kubernetes 1.17.
pub const OLDER_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// The label and the taint of a control-plane node.
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

shapes! {
    struct Meta {
        name: String,
        namespace: String,
        labels: Labels,
        annotations: Annotations,
        owner_references: Vec<Owner>,
        deletion_timestamp: Option<String>,
        managed_fields: Vec<Manager>,
        #[serde(skip)]
        origin: Option<Origin>,
    }

    struct Owner {
        kind: String,
        name: String,
        controller: Option<bool>,
    }

    /// An entry of `managedFields`.
    struct Manager {
        manager: String,
        fields_v1: ManagedObject,
    }

    /// The top of a manager's fields.
    struct ManagedObject {
        #[serde(rename = "f:spec")]
        spec: ManagedSpec,
    }

    /// A workload's managed spec.
    struct ManagedSpec {
        #[serde(rename = "f:template")]
        template: ManagedTemplate,
    }

    /// A workload's managed pod template.
    struct ManagedTemplate {
        #[serde(rename = "f:spec")]
        spec: ManagedPlacement,
    }

    /// The placement fields that a manager set.
    struct ManagedPlacement {
        #[serde(rename = "f:affinity")]
        affinity: Option<Present>,
        #[serde(rename = "f:nodeName")]
        node_name: Option<Present>,
        #[serde(rename = "f:nodeSelector")]
        node_selector: Option<Present>,
        #[serde(rename = "f:tolerations")]
        tolerations: Option<Present>,
        #[serde(rename = "f:topologySpreadConstraints")]
        spread: Option<Present>,
    }

    /// A mapping whose content doesn't matter.
    struct Present {}

    /// A label selector.
    struct Selector {
        match_labels: Labels,
        match_expressions: Vec<Expression>,
    }

    /// One requirement of a label or node selector.
    struct Expression {
        key: String,
        operator: Option<Operator>,
        values: Vec<Text>,
    }
}

/// Where an object was read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: usize,
}

impl Meta {
    /// The owner that manages it.
    pub fn controller(&self) -> Option<&Owner> {
        let owners = &self.owner_references;
        let unmarked = || owners.iter().find(|owner| owner.controller.is_none());
        owners.iter().find(|owner| owner.controller == Some(true)).or_else(unmarked)
    }

    /// What its [`QUORUM`] annotation says.
    pub fn votes(&self) -> Option<bool> {
        self.annotations.0.get(QUORUM)?.parse().ok()
    }

    /// `Kind/namespace/name`, or `Kind/name`.
    pub fn id(&self, kind: &str) -> String {
        match self.namespace.as_str() {
            "" => format!("{kind}/{}", self.name),
            namespace => format!("{kind}/{namespace}/{}", self.name),
        }
    }

    /// The namespace and name.
    pub fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }
}

/// A label's value. An unquoted `1` or `true` is accepted; `1.10` is refused, as it would read as `1.1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        use serde_json::Value;
        match Value::deserialize(from)? {
            Value::String(text) => Ok(Self(text)),
            Value::Null => Ok(Self::default()),
            Value::Bool(flag) => Ok(Self(flag.to_string())),
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err(de::Error::custom("this value must be text; put it in quotes")),
        }
    }
}

/// Labels, sorted by key. A `Vec` is far smaller than a map, which matters at 150,000 pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(String, String)>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    /// Adds a label, or changes it.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        let key = key.into();
        match self.0.binary_search_by(|(own, _)| own.cmp(&key)) {
            Ok(at) => self.0[at].1 = value.into(),
            Err(at) => self.0.insert(at, (key, value.into())),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every one of `wanted` is among them.
    pub fn include(&self, wanted: &Labels) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted: BTreeMap<_, _> = pairs.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        Self(sorted.into_iter().collect())
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Keep(|_| true))
    }
}

/// The few annotations that the audit reads. Any other may hold a secret, and is dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Annotations(pub Labels);

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let known = |key: &str| {
            key.starts_with(WAIVER)
                || [QUORUM, HELM_HOOK, HELM_RELEASE, DEFAULT_CLASS].contains(&key)
        };
        let kept = from.deserialize_map(Keep(known))?;
        if kept.get(QUORUM).is_some_and(|value| value.parse::<bool>().is_err()) {
            let message = format!("the annotation {QUORUM} must be \"true\" or \"false\"");
            return Err(de::Error::custom(message));
        }
        Ok(Self(kept))
    }
}

/// Reads the entries of a mapping whose keys pass a test.
struct Keep(fn(&str) -> bool);

impl<'de> Visitor<'de> for Keep {
    type Value = Labels;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping of names to text")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
        let mut kept = BTreeMap::new();
        while let Some(key) = map.next_key::<String>()? {
            if self.0(&key) {
                kept.insert(key, map.next_value::<Text>()?.0);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        let mut pairs: Vec<_> = kept.into_iter().collect();
        pairs.shrink_to_fit();
        Ok(Labels(pairs))
    }
}
