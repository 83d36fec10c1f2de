//! The least rights that a run needs on somebody's cluster, by what it is going to do. The one table
//! gives both the roles that we ship and the list of what is missing before a run.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::spec::SecretRef;
use super::{Cluster, NAMESPACE, PRIVILEGED_NAMESPACE};

/// Something that a run does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Observe,
    Agents,
    DeletePods,
    Cordon,
    Evict,
    Restart,
    Privileged,
}

/// An API group, its resources, and the verbs on them.
type Rule = (&'static str, &'static str, &'static str);

impl Need {
    const ALL: [Self; 7] = [
        Self::Observe,
        Self::Agents,
        Self::DeletePods,
        Self::Cordon,
        Self::Evict,
        Self::Restart,
        Self::Privileged,
    ];

    /// The name of its role, the namespace if it is one of ours, and its rules.
    fn role(self) -> (&'static str, Option<&'static str>, &'static [Rule]) {
        match self {
            Self::Observe => (
                "zonefall-observe",
                None,
                &[
                    ("", "nodes pods services events", "get list watch"),
                    ("", "namespaces pods/log", "get"),
                    ("apps", "deployments statefulsets daemonsets", "list"),
                    ("batch", "jobs", "list"),
                    ("policy", "poddisruptionbudgets", "list"),
                    ("discovery.k8s.io", "endpointslices", "list watch"),
                    ("coordination.k8s.io", "leases", "get"),
                ],
            ),
            Self::Agents => (
                "zonefall-agents",
                Some(NAMESPACE),
                &[
                    ("", "pods", "create deletecollection"),
                    ("", "pods/portforward", "get create"),
                    ("", "serviceaccounts", "get"),
                    ("", "secrets", "get create patch delete"),
                    ("coordination.k8s.io", "leases", "create update delete"),
                ],
            ),
            Self::DeletePods => ("zonefall-delete-pods", None, &[("", "pods", "delete")]),
            Self::Cordon => ("zonefall-cordon", None, &[("", "nodes", "patch")]),
            Self::Evict => ("zonefall-evict", None, &[("", "pods/eviction", "create")]),
            Self::Restart => (
                "zonefall-restart",
                None,
                &[("apps", "deployments statefulsets daemonsets", "patch")],
            ),
            Self::Privileged => (
                "zonefall-privileged",
                Some(PRIVILEGED_NAMESPACE),
                &[("", "pods", "create delete"), ("", "pods/proxy serviceaccounts", "get")],
            ),
        }
    }
}

/// Our namespaces and every role, for an administrator to apply and bind.
pub fn manifests() -> Vec<Value> {
    let namespace = |name, level| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}});
    let mut all =
        vec![namespace(NAMESPACE, "restricted"), namespace(PRIVILEGED_NAMESPACE, "privileged")];
    for (name, namespace, rules) in Need::ALL.map(Need::role) {
        let words = |text: &'static str| text.split(' ').collect::<Vec<_>>();
        let rules: Vec<_> = rules.iter().map(|(group, resources, verbs)| json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})).collect();
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        all.push(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata, "rules": rules}));
    }
    all
}

/// Asks the API server which of the rights for these needs, and for the config's Secrets, we lack.
pub async fn missing_rights(cluster: &Cluster, needs: &BTreeSet<Need>) -> Result<Vec<String>> {
    let mut questions = Vec::new();
    for need in needs {
        let (role, home, rules) = need.role();
        // These two roles may be bound in the stack's namespaces only.
        let places: Vec<_> = match need {
            Need::DeletePods | Need::Restart if !cluster.namespaces.is_empty() => {
                cluster.namespaces.iter().map(|name| Some(name.as_str())).collect()
            }
            _ => vec![home],
        };
        for (place, (group, resources, verbs)) in
            places.iter().flat_map(|place| rules.iter().map(move |rule| (place, rule)))
        {
            for (path, verb) in
                resources.split(' ').flat_map(|path| verbs.split(' ').map(move |verb| (path, verb)))
            {
                let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
                let what = format!(
                    "{verb} {path}{} (the role {role})",
                    place.map(|place| format!(" in {place}")).unwrap_or_default()
                );
                questions.push((what, json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb, "namespace": place})));
            }
        }
    }
    for reference in &cluster.spec.secrets {
        if let SecretRef::Secret { secret, .. } = reference {
            questions.push((format!("get the Secret {secret}"), json!({"resource": "secrets", "verb": "get", "namespace": secret.namespace, "name": secret.name})));
        }
    }
    let api = Api::<SelfSubjectAccessReview>::all(cluster.client.clone());
    let ask = async |(what, attributes)| {
        let review = serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}}))?;
        let answer = api.create(&PostParams::default(), &review).await?.status;
        anyhow::Ok((!answer.is_some_and(|status| status.allowed)).then_some(what))
    };
    let answers: Vec<_> = stream::iter(questions).map(ask).buffered(8).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}
