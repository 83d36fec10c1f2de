//! Label selectors, as Kubernetes matches them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

type Labels = BTreeMap<String, String>;

/// How one requirement of a selector compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Operator {
    pub fn accepts(self, values: &[&str], value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| values.contains(&value));
        let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse().ok()?));
        match self {
            Self::In => listed,
            Self::NotIn => !listed,
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Self::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

pub fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

pub fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_labels.iter().all(|wanted| has_all(labels, wanted))
        && selector.match_expressions.iter().flatten().all(|one| {
            let values = Vec::from_iter(one.values.iter().flatten().map(String::as_str));
            let operator = Operator::deserialize(StrDeserializer::<Error>::new(&one.operator));
            operator.is_ok_and(|it| it.accepts(&values, labels.get(&one.key).map(String::as_str)))
        })
}
