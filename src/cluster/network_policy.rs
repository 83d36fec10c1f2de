//! Explains probes that get no answer because a NetworkPolicy keeps the agents out.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicySpec};
use kube::ResourceExt;
use kube::api::ListParams;

use super::selector::selects;
use super::spec::Subject;
use super::{Cluster, NAMESPACE, agent_pod, full_name};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// What to change, if the policies of a target's pods do not admit the agents. The roles do not include
/// reading policies, so without that right there is no advice.
pub async fn advice(cluster: &Cluster, target: &str) -> Option<String> {
    let pods = cluster.group(&Subject::Target(target.into())).await.ok()?.pods;
    let policies = cluster.api::<NetworkPolicy>(&pods.first()?.namespace()?);
    let policies = policies.list(&ListParams::default()).await.ok()?.items;
    let policy = pods.iter().find_map(|pod| in_the_way(cluster, &policies, pod))?;
    Some(format!(
        "the NetworkPolicy {} keeps the agents from \"{target}\"; add this to its `ingress`: \
         {{from: [{{namespaceSelector: {{matchLabels: {{{NAME_LABEL}: {NAMESPACE}}}}}}}]}}",
        full_name(policy)
    ))
}

/// Policies add up, so a pod that any of them selects is closed unless one of those admits the agents.
fn in_the_way<'a>(
    cluster: &Cluster,
    policies: &'a [NetworkPolicy],
    pod: &Pod,
) -> Option<&'a NetworkPolicy> {
    let namespace = [(NAME_LABEL.into(), NAMESPACE.into())].into();
    let agent = agent_pod::labels(&cluster.spec.agent);
    let is_agent = |peer: &NetworkPolicyPeer| {
        peer.namespace_selector.as_ref().is_some_and(|them| selects(them, &namespace))
            && peer.pod_selector.as_ref().is_none_or(|them| selects(them, &agent))
    };
    let guards = |spec: &NetworkPolicySpec| {
        spec.policy_types.as_ref().is_none_or(|types| types.iter().any(|one| one == "Ingress"))
            && spec.pod_selector.as_ref().is_none_or(|them| selects(them, pod.labels()))
    };
    let mut own = policies.iter().filter(|policy| policy.spec.as_ref().is_some_and(guards));
    let mut rules =
        own.clone().flat_map(|policy| &policy.spec).flat_map(|spec| spec.ingress.iter().flatten());
    let is_open = rules.any(|rule| {
        rule.from.as_ref().is_none_or(|from| from.is_empty() || from.iter().any(is_agent))
    });
    own.next().filter(|_| !is_open)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[tokio::test]
    async fn a_policy_is_in_the_way_only_if_it_selects_the_pod_and_none_admits_the_agents() {
        let cluster =
            crate::cluster::fake::serve(Default::default(), |_| unreachable!("nothing is read"));
        let pod = from_value(json!({"metadata": {"labels": {"app": "web"}}})).unwrap();
        let from = |peer| json!({"podSelector": {}, "ingress": [{"from": [peer]}]});
        let deny = json!({"podSelector": {}, "policyTypes": ["Ingress"]});
        for (specs, expected) in [
            (vec![deny.clone()], true),
            (vec![from(json!({"podSelector": {}}))], true),
            (
                vec![
                    deny.clone(),
                    from(json!({"namespaceSelector": {"matchLabels": {NAME_LABEL: NAMESPACE}}})),
                ],
                false,
            ),
            (vec![deny, json!({"podSelector": {}, "ingress": [{}]})], false),
            (vec![json!({"podSelector": {}, "policyTypes": ["Egress"]})], false),
            (vec![json!({"podSelector": {"matchLabels": {"app": "db"}}})], false),
        ] {
            let policies =
                Vec::from_iter(specs.iter().map(|spec| from_value(json!({"spec": spec})).unwrap()));
            assert_eq!(in_the_way(&cluster, &policies, &pod).is_some(), expected, "{specs:?}");
        }
    }
}
