//! Resolves a sentence's victim to nodes or pods. Does no I/O, so a seed always picks the same victims.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::cluster::error::{BadInput, NoEvidence, listing};
use crate::cluster::full_name;
use crate::cluster::nodes::Nodes;
use crate::cluster::pods::{self, Lost};
use crate::plan::sentences::{Pick, Scope, Victim};

#[derive(Clone, Debug)]
pub struct Victims {
    /// Such as `zone zone-a`.
    pub label: String,
    /// Empty if the victims are pods.
    pub nodes: Vec<String>,
    pub pods: Vec<Pod>,
}

impl Victims {
    /// The nodes, or the pods as `namespace/name`.
    pub fn names(&self) -> Vec<String> {
        self.nodes.iter().cloned().chain(self.pods.iter().map(full_name)).collect()
    }

    /// The nodes that its pods are on.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        self.pods.iter().filter_map(pods::node).map(String::from)
    }

    /// Whether the two have a node or a pod in common, or one has the node of the other's pod.
    pub fn overlap(&self, other: &Self) -> bool {
        let reach = |one: &Self, other: &Self| {
            one.hosts().chain(one.names()).any(|name| other.names().contains(&name))
        };
        reach(self, other) || reach(other, self)
    }

    /// Where each of the pods runs. Fails if one does not.
    pub fn homes(&self) -> Result<Vec<PodLocation>> {
        let home = |pod: &Pod| {
            let containers: Vec<_> = pods::running(pod).map(String::from).collect();
            match pods::node(pod).filter(|_| !containers.is_empty()) {
                Some(node) => {
                    Ok(PodLocation { pod: full_name(pod), node: node.into(), containers })
                }
                None => bail!(NoEvidence(format!("the pod {} is not running", full_name(pod)))),
            }
        };
        self.pods.iter().map(home).collect()
    }
}

/// A pod as `namespace/name`, its node, and the ids of its running containers.
#[derive(Clone)]
pub struct PodLocation {
    pub pod: String,
    pub node: String,
    pub containers: Vec<String>,
}

/// What a victim is chosen from.
pub struct Candidates<'a> {
    pub nodes: &'a Nodes,
    /// The pods that the sentence speaks of: a subject's, a named pod's neighbours, the leader,
    /// or its followers.
    pub pods: &'a [Pod],
    /// What `this zone` or `this node` means.
    pub this: Option<&'a str>,
    /// The nodes that earlier faults of the scenario have hit.
    pub hit: &'a BTreeSet<String>,
    pub lost: &'a Lost,
}

impl Candidates<'_> {
    pub fn choose(&self, victim: &Victim, rng: &mut Rng) -> Result<Victims> {
        let scope = victim.scope;
        let names = match &victim.pick {
            Pick::Named(name) => vec![self.named(scope, name)?],
            Pick::This => vec![self.named(scope, self.this.unwrap_or_default())?],
            Pick::Random | Pick::Another => {
                let spared = |node: &String| {
                    self.lost.contains(node)
                        || (victim.pick == Pick::Another && self.hit.contains(node))
                };
                let mut all =
                    if scope == Scope::Zone { self.nodes.zones() } else { self.nodes.workers() };
                all.retain(|name| !self.nodes_of(scope, name).iter().any(spared));
                let none = || BadInput(format!("the cluster has no {} left to pick", noun(scope)));
                vec![rng.choice(all).ok_or_else(none)?]
            }
            Pick::Of { subject, count } => {
                let mut places: Vec<_> =
                    self.places(scope).into_iter().map(|(name, _)| name).collect();
                if places.len() < *count {
                    let (noun, found) = (noun(scope), listing(&places));
                    bail!(NoEvidence(format!(
                        "cannot pick {count} from the {noun}s where \"{subject}\" is ready: {found}"
                    )));
                }
                rng.shuffle(&mut places);
                places.truncate(*count);
                places
            }
            Pick::Labelled { key, value } => self.labelled(key, value)?,
            Pick::HostOf(pod) => {
                let name = self.named(Scope::Pod, &pod.to_string())?;
                let pod = self.pods.iter().find(|pod| full_name(*pod) == name);
                let host = pod.and_then(pods::node).and_then(|node| match scope {
                    Scope::Zone => self.nodes.zone_of(node),
                    _ => Some(node.into()),
                });
                vec![host.ok_or_else(|| NoEvidence(format!("{name} is in no {}", noun(scope))))?]
            }
            Pick::Every(subject) => {
                let running = self.pods.iter().filter(|pod| pods::running(pod).next().is_some());
                let names: Vec<_> = running.map(full_name).collect();
                if names.is_empty() {
                    bail!(NoEvidence(format!("\"{subject}\" has no pod that runs")));
                }
                names
            }
            Pick::PodLabelled { key, value } => {
                let pods = self.pods_labelled(key, value)?;
                let places = Candidates { pods: &pods, ..*self }.places(scope);
                let none = || {
                    NoEvidence(format!("no pod with {key}={value} is ready in any {}", noun(scope)))
                };
                vec![rng.choice(places).ok_or_else(none)?.0]
            }
            Pick::Fullest(_) | Pick::Member { .. } | Pick::ByCommand(_) => {
                let places = self.places(scope);
                let most = places.iter().map(|(_, pods)| *pods).max();
                let fullest: Vec<_> =
                    places.into_iter().filter(|(_, pods)| Some(*pods) == most).collect();
                let none = || NoEvidence(format!("no such pod is ready in any {}", noun(scope)));
                vec![rng.choice(fullest).ok_or_else(none)?.0]
            }
        };
        Ok(Victims {
            label: format!(
                "{}{} {}",
                noun(scope),
                if names.len() > 1 { "s" } else { "" },
                names.join(", ")
            ),
            nodes: names.iter().flat_map(|name| self.nodes_of(scope, name)).collect(),
            pods: self
                .pods
                .iter()
                .filter(|pod| scope == Scope::Pod && names.contains(&full_name(*pod)))
                .cloned()
                .collect(),
        })
    }

    /// Picks the far end of a link. If the sentence leaves a choice, the pick avoids `near`.
    pub fn choose_peer(&self, peer: &Victim, near: &Victims, rng: &mut Rng) -> Result<Victims> {
        let mut taken: Lost = self.lost.iter().cloned().chain(near.names()).collect();
        if peer.scope != Scope::Pod {
            for node in near.hosts().chain(near.nodes.clone()) {
                let zone = self.nodes.zone_of(&node).filter(|_| peer.scope == Scope::Zone);
                taken.extend(zone.iter().flat_map(|zone| self.nodes.in_zone(zone)).chain([node]));
            }
        }
        let far = Candidates { lost: &taken, ..*self }.choose(peer, rng)?;
        if far.overlap(near) {
            bail!(BadInput(format!(
                "{} and {} overlap, so no link is between them",
                near.label, far.label
            )));
        }
        Ok(far)
    }

    fn named(&self, scope: Scope, name: &str) -> Result<String, BadInput> {
        let known: Vec<_> = match scope {
            Scope::Zone => self.nodes.zones(),
            Scope::Node => self.nodes.states().into_iter().map(|node| node.name).collect(),
            Scope::Pod => self.pods.iter().map(full_name).collect(),
        };
        if known.iter().any(|known| known == name) {
            return Ok(name.into());
        }
        Err(BadInput(format!(
            "the cluster has no {} `{name}`; it has: {}",
            noun(scope),
            listing(known)
        )))
    }

    fn labelled(&self, key: &str, value: &str) -> Result<Vec<String>, BadInput> {
        let value_on = |node: &String| self.nodes.get(node)?.labels().get(key).cloned();
        let (found, others): (Vec<_>, Vec<_>) = (self.nodes.workers().into_iter())
            .partition(|node| value_on(node).as_deref() == Some(value));
        if found.is_empty() {
            let known = listing(others.iter().filter_map(value_on).collect::<BTreeSet<_>>());
            return Err(BadInput(format!(
                "no worker has the label {key}={value}; its values are: {known}"
            )));
        }
        Ok(found)
    }

    fn pods_labelled(&self, key: &str, value: &str) -> Result<Vec<Pod>, BadInput> {
        let has_it = |pod: &&Pod| pod.labels().get(key).is_some_and(|own| own == value);
        let found: Vec<_> = self.pods.iter().filter(has_it).cloned().collect();
        if found.is_empty() {
            let known = listing(
                self.pods.iter().filter_map(|pod| pod.labels().get(key)).collect::<BTreeSet<_>>(),
            );
            return Err(BadInput(format!(
                "no pod has the label {key}={value}; its values are: {known}"
            )));
        }
        Ok(found)
    }

    fn nodes_of(&self, scope: Scope, name: &str) -> Vec<String> {
        match scope {
            Scope::Zone => self.nodes.in_zone(name),
            Scope::Node => vec![name.into()],
            Scope::Pod => Vec::new(),
        }
    }

    /// Where the ready pods are, and how many in each place. Pods come in order of their node,
    /// because a Deployment's have new names in every run.
    fn places(&self, scope: Scope) -> Vec<(String, usize)> {
        let mut places = BTreeMap::<_, usize>::new();
        for pod in self
            .pods
            .iter()
            .map(|pod| pods::state(pod, self.nodes, self.lost))
            .filter(|pod| pod.ready)
        {
            let place = match scope {
                Scope::Zone => pod.zone.map(|zone| (None, zone)),
                Scope::Node => pod.node.map(|node| (None, node)),
                Scope::Pod => Some((pod.node, pod.name)),
            };
            if let Some(place) = place {
                *places.entry(place).or_default() += 1;
            }
        }
        places.into_iter().map(|((_, name), pods)| (name, pods)).collect()
    }
}

pub fn noun(scope: Scope) -> &'static str {
    match scope {
        Scope::Pod => "pod",
        Scope::Node => "node",
        Scope::Zone => "zone",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::spec::Subject;

    fn choose(scope: Scope, pick: Pick, on: &[&str], hit: &[&str], seed: u64) -> Result<Victims> {
        let nodes = Nodes::example(&[("a1", "a"), ("a2", "a"), ("b1", "b"), ("c1", "c")]);
        let pod = |(index, node)| {
            let container = json!({"containerID": "id", "state": {"running": {}}});
            let ready = json!({"type": "Ready", "status": "True"});
            let status = json!({"conditions": [ready], "containerStatuses": [container]});
            let labels = json!({"role": if index == 1 { "primary" } else { "standby" }});
            let metadata =
                json!({"namespace": "ns", "name": format!("p{index}"), "labels": labels});
            serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": node, "containers": []}, "status": status})).unwrap()
        };
        let pods: Vec<_> = on.iter().enumerate().map(pod).collect();
        let hit = hit.iter().map(|node| node.to_string()).collect();
        let candidates =
            Candidates { nodes: &nodes, pods: &pods, this: None, hit: &hit, lost: &Lost::new() };
        candidates.choose(&Victim { scope, pick }, &mut Rng::with_seed(seed))
    }

    fn api() -> Subject {
        Subject::Target("api".into())
    }

    #[test]
    fn the_fullest_zone_goes_with_all_its_nodes() {
        let victims =
            choose(Scope::Zone, Pick::Fullest(api()), &["b1", "a1", "a1"], &[], 0).unwrap();
        assert_eq!(
            (victims.label.as_str(), victims.nodes),
            ("zone a", vec!["a1".into(), "a2".into()])
        );
    }

    #[test]
    fn a_victim_that_does_not_exist_lists_those_that_do() {
        let error = choose(Scope::Zone, Pick::Named("d".into()), &[], &[], 0).unwrap_err();
        assert_eq!(error.to_string(), "the cluster has no zone `d`; it has: a, b, c");
        assert!(error.is::<BadInput>());
    }

    #[test]
    fn a_label_takes_every_worker_that_has_it_and_a_wrong_one_lists_its_values() {
        let labelled = |value: &str| {
            choose(
                Scope::Node,
                Pick::Labelled { key: "zone".into(), value: value.into() },
                &[],
                &[],
                0,
            )
        };
        assert_eq!(labelled("a").unwrap().nodes, ["a1", "a2"]);
        let error = labelled("d").unwrap_err().to_string();
        assert_eq!(error, "no worker has the label zone=d; its values are: a, b, c");
    }

    #[test]
    fn a_pods_label_gives_its_zone_and_one_that_no_pod_has_is_an_error() {
        let labelled = |value: &str| {
            let pick = Pick::PodLabelled { key: "role".into(), value: value.into() };
            choose(Scope::Zone, pick, &["a1", "b1", "c1"], &[], 0)
        };
        assert_eq!(labelled("primary").unwrap().label, "zone b");
        let error = labelled("master").unwrap_err();
        assert!(error.is::<BadInput>());
        assert_eq!(
            error.to_string(),
            "no pod has the label role=master; its values are: primary, standby"
        );
    }

    #[test]
    fn every_pod_is_never_none() {
        let every = |on| choose(Scope::Pod, Pick::Every(api()), on, &[], 0);
        assert_eq!(every(&["a1", "b1"]).unwrap().names(), ["ns/p0", "ns/p1"]);
        assert!(every(&[]).unwrap_err().is::<NoEvidence>());
    }

    #[test]
    fn a_named_pod_gives_its_zone() {
        let host = |name| {
            let pod = crate::cluster::spec::ObjectName::parse(name).unwrap();
            choose(Scope::Zone, Pick::HostOf(pod), &["a1", "b1"], &[], 0)
        };
        assert_eq!(host("ns/p1").unwrap().label, "zone b");
        assert!(host("ns/p2").unwrap_err().to_string().ends_with("it has: ns/p0, ns/p1"));
    }

    #[test]
    fn another_zone_is_never_one_that_was_hit() {
        for seed in 0..50 {
            assert_eq!(
                choose(Scope::Zone, Pick::Another, &[], &["a2", "c1"], seed).unwrap().label,
                "zone b"
            );
        }
        assert!(choose(Scope::Zone, Pick::Another, &[], &["a2", "b1", "c1"], 0).is_err());
    }

    #[test]
    fn a_seed_picks_the_pod_on_the_same_node_whatever_the_pods_are_called() {
        let node = |on: &[&str], seed| {
            let victims =
                choose(Scope::Pod, Pick::Of { subject: api(), count: 1 }, on, &[], seed).unwrap();
            pods::node(&victims.pods[0]).unwrap().to_owned()
        };
        let picks: Vec<_> = (0..20).map(|seed| node(&["a1", "b1"], seed)).collect();
        assert_eq!(picks, (0..20).map(|seed| node(&["b1", "a1"], seed)).collect::<Vec<_>>());
        assert!(picks.contains(&"a1".into()) && picks.contains(&"b1".into()));
    }

    #[test]
    fn the_far_end_of_a_link_is_never_the_near_one() {
        let nodes = Nodes::example(&[("a1", "a"), ("a2", "a"), ("b1", "b")]);
        let none = &Lost::new();
        let all = Candidates { nodes: &nodes, pods: &[], this: None, hit: none, lost: none };
        let near = Victims { label: "node a1".into(), nodes: vec!["a1".into()], pods: Vec::new() };
        let far = |pick, seed| {
            all.choose_peer(&Victim { scope: Scope::Zone, pick }, &near, &mut Rng::with_seed(seed))
        };
        assert!((0..20).all(|seed| far(Pick::Random, seed).unwrap().label == "zone b"));
        let error = far(Pick::Named("a".into()), 0).unwrap_err().to_string();
        assert_eq!(error, "node a1 and zone a overlap, so no link is between them");
    }

    #[test]
    fn too_few_pods_is_no_milder_fault() {
        let error =
            choose(Scope::Pod, Pick::Of { subject: api(), count: 2 }, &["a1"], &[], 0).unwrap_err();
        assert!(error.is::<NoEvidence>(), "{error}");
    }
}
