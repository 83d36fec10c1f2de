//! Finds each pod's owner, whatever its kind, and makes a workload of each owner.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{Cluster, Controlled, Pod, Unread, Workload};
use super::objects::{Claim, Controller, Digest, Labels, Meta, PodSpec};
use super::operators;
use super::query::{Index, Query};
use super::report::Unjudged;

/// A kind, a namespace and a name.
pub type Key = (String, String, String);
pub type Controllers = BTreeMap<Key, Declared>;

/// A controller that the input has, or that a custom resource asks for.
pub struct Declared {
    pub kind: Controlled,
    pub controller: Controller,
    pub budgeted: bool,
}

pub const BARE: &str = "it has no controller, so nothing replaces it";
const RUNS_ONCE: &str = "its pods run once, and are not restarted";
const UNKNOWN: &str = "the audit can't tell which pods it makes, and the input has none of them";
const UNLISTED: &str = "the cluster would not list this kind";

/// The pods of each owner, and how it runs them.
type Members = BTreeMap<Key, (Controlled, Vec<usize>)>;

pub fn key(kind: &str, meta: &Meta) -> Key {
    (kind.into(), meta.namespace.clone(), meta.name.clone())
}

fn id((kind, namespace, name): &Key) -> String {
    format!("{kind}/{namespace}/{name}")
}

/// The key of an object's owner.
fn above(meta: &Meta) -> Option<Key> {
    let owner = meta.controller()?;
    Some((owner.kind.clone(), meta.namespace.clone(), owner.name.clone()))
}

/// Gives a cluster its workloads, and lists what is part of none.
pub fn assign(cluster: &mut Cluster, mut controllers: Controllers, digests: Vec<Digest>) {
    let Cluster { pods, unjudged, unread, workloads, .. } = cluster;
    let described = declare(digests, &mut controllers, pods, (unjudged, unread));
    let mut members = members(&mut controllers, pods, unjudged);
    for (key, declared) in controllers {
        let own = members.remove(&key).map(|(_, own)| own).unwrap_or_default();
        workloads.push(workload(&key, declared, own, pods));
    }
    for (key, (kind, own)) in members {
        let digest = described.get(&key);
        let roles =
            if kind == Controlled::Operator { by_role(own, pods) } else { [("", own)].into() };
        let several = roles.len() > 1;
        for (role, own) in roles {
            let mut inferred = infer(&key, kind, &own, pods);
            if let Some(digest) = digest {
                inferred.controller.metadata = digest.metadata.clone();
                if let ([part], false) = (&digest.parts[..], several) {
                    inferred.controller.spec.replicas = part.spec.replicas;
                }
            }
            let name = if several { format!("{}-{role}", key.2) } else { key.2.clone() };
            inferred.controller.metadata.name = name.clone();
            let placed_singly = !pinned_alike(&own, pods);
            let made = workload(&(key.0.clone(), key.1.clone(), name), inferred, own, pods);
            workloads.push(Workload { inferred: true, placed_singly, ..made });
        }
    }
    workloads.sort_by(|a, b| a.id.cmp(&b.id));
    for (at, workload) in workloads.iter().enumerate() {
        workload.pods.iter().for_each(|&pod| pods[pod].workload = Some(at));
    }
}

/// Adds the controllers that custom resources ask for. If an operator has already created its objects, they
/// are more accurate than a prediction, so its resource is returned instead.
fn declare(
    digests: Vec<Digest>,
    controllers: &mut Controllers,
    pods: &[Pod],
    (unjudged, unread): (&mut Vec<Unjudged>, &mut Vec<Unread>),
) -> BTreeMap<Key, Digest> {
    let mut described = BTreeMap::new();
    if digests.is_empty() {
        return described;
    }
    let sets = || controllers.values().filter(|one| one.kind != Controlled::ReplicaSet);
    let of_sets: BTreeSet<_> = sets().filter_map(|one| above(&one.controller.metadata)).collect();
    let of_pods = pods.iter().filter_map(|pod| Some((&pod.namespace, pod.owner.as_ref()?)));
    let of_pods = of_pods.map(|(at, owner)| (owner.kind.clone(), at.clone(), owner.name.clone()));
    let of_others = controllers.values().map(|one| &one.controller.metadata);
    let of_others = of_others.chain(digests.iter().map(|one| &one.metadata)).filter_map(above);
    let owners: BTreeSet<_> = of_pods.chain(of_others).collect();
    let running = Index::new(pods.iter().map(|pod| (&*pod.namespace, &*pod.labels)));
    let parts = digests.iter().flat_map(|one| one.parts.iter().map(move |part| (one, part)));
    let foreseen = Index::new(
        parts.map(|(one, part)| (&*one.metadata.namespace, &part.spec.template.metadata.labels)),
    );

    for digest in &digests {
        let (meta, own) = (&digest.metadata, key(&digest.of, &digest.metadata));
        let marked = |index: &Index| {
            let query = Query::labelled(&meta.namespace, &digest.marks);
            !digest.marks.is_empty() && index.select(&query).next().is_some()
        };
        let is_whole = digest.parts.iter().any(|part| part.spec.selector.is_some());
        if digest.unlisted {
            unjudged.push(Unjudged::new(format!("{}/*", digest.of), UNLISTED));
        } else if of_sets.contains(&own)
            || (!is_whole && (owners.contains(&own) || marked(&running)))
        {
            described.insert(own, digest.clone());
        } else if digest.parts.is_empty() && !marked(&foreseen) {
            unjudged.push(Unjudged::new(id(&own), UNKNOWN));
            let why =
                "it asks for pods that the audit can't foresee; audit the running cluster".into();
            unread.extend(digest.asks_for_pods.then(|| Unread {
                id: id(&own),
                meta: meta.clone(),
                why,
            }));
        } else {
            controllers.extend(digest.parts.iter().map(|part| part_of(digest, part)));
        }
    }
    described
}

fn part_of(digest: &Digest, part: &Controller) -> (Key, Declared) {
    let mut metadata = digest.metadata.clone();
    if digest.parts.len() > 1 {
        let (kind, name) = (digest.of.clone(), metadata.name.clone());
        metadata.name = format!("{name}-{}", part.metadata.name);
        metadata.owner_references = vec![super::objects::Owner { kind, name, controller: None }];
    }
    let kind =
        if part.spec.selector.is_some() { Controlled::ReplicaSet } else { Controlled::Operator };
    let (key, controller) =
        (key(&digest.of, &metadata), Controller { metadata, spec: part.spec.clone() });
    (key, Declared { kind, controller, budgeted: digest.budgeted })
}

/// The owner that a pod is a replica of, whether or not it is in the input.
fn owner(pod: &Pod, controllers: &Controllers) -> Option<(Key, Controlled)> {
    let owner = pod.owner.as_ref()?;
    let named = |kind: &str, name: &str| (kind.to_owned(), pod.namespace.clone(), name.to_owned());
    let key = named(&owner.kind, &owner.name);
    Some(match owner.kind.as_str() {
        "Deployment" => (key, Controlled::Deployment),
        "StatefulSet" => (key, Controlled::StatefulSet),
        "DaemonSet" => (key, Controlled::DaemonSet),
        "ReplicaSet" | "ReplicationController" => {
            let set = named("ReplicaSet", &owner.name);
            let by_hash = |(kind, label)| {
                let name = owner.name.strip_suffix(pod.labels.get(label)?)?.strip_suffix('-')?;
                Some(named(kind, name))
            };
            let hashes =
                [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];
            let top = match controllers.get(&set) {
                Some(listed) => above(&listed.controller.metadata),
                None => hashes.into_iter().find_map(by_hash),
            };
            match top.unwrap_or(set) {
                top if top.0 == "Deployment" => (top, Controlled::Deployment),
                top => (top, Controlled::ReplicaSet),
            }
        }
        // The kubelet names a static pod after its manifest and its node.
        "Node" => {
            let stem = pod.name.strip_suffix(&owner.name).and_then(|stem| stem.strip_suffix('-'));
            (named("StaticPod", stem.unwrap_or(&pod.name)), Controlled::Kubelet)
        }
        kind if kind == "Job" || pod.spec.runs_once() => return None,
        _ if operators::runs_on_each_node(&pod.labels) => (key, Controlled::DaemonSet),
        _ => (key, Controlled::Operator),
    })
}

/// Assigns pods to owners, and drops the ReplicaSets that are only revisions of another controller.
fn members(controllers: &mut Controllers, pods: &[Pod], unjudged: &mut Vec<Unjudged>) -> Members {
    let mut members = Members::new();
    let mut join = |key, kind, pod| members.entry(key).or_insert((kind, Vec::new())).1.push(pod);
    let mut strays = Vec::new();
    for (at, pod) in pods.iter().enumerate().filter(|(_, pod)| !pod.terminating) {
        match (owner(pod, controllers), &pod.owner) {
            (Some((key, kind)), _) if controllers.contains_key(&key) => join(key, kind, at),
            (None, Some(job)) if job.kind == "Job" => {}
            (None, Some(other)) => {
                let object = format!("{}/{}/{}", other.kind, pod.namespace, other.name);
                unjudged.push(Unjudged::new(object, RUNS_ONCE));
            }
            (absent, _) => strays.push((at, absent)),
        }
    }
    let absent = strays.iter().filter_map(|(_, absent)| Some(&absent.as_ref()?.0));
    let tops: BTreeSet<_> = controllers.keys().chain(absent).cloned().collect();
    controllers.retain(|(kind, ..), Declared { controller: set, .. }| {
        let is_revision = |top: Key| tops.contains(&top) || set.spec.replicas == Some(0);
        kind != "ReplicaSet" || !above(&set.metadata).is_some_and(is_revision)
    });

    // A controller adopts the pods that its selector matches and nobody else owns.
    let index =
        Index::new(strays.iter().map(|(at, _)| (&*pods[*at].namespace, &*pods[*at].labels)));
    let mut adopted = vec![false; strays.len()];
    for (key, Declared { kind, controller, .. }) in &*controllers {
        for stray in index.select(&Query::new(&key.1, controller.spec.selector.as_ref())) {
            let (pod, absent) = &strays[stray];
            let free = absent.as_ref().is_none_or(|(owner, _)| owner.0 == "ReplicaSet");
            if free && !std::mem::replace(&mut adopted[stray], true) {
                join(key.clone(), *kind, *pod);
            }
        }
    }
    for ((at, absent), _) in strays.into_iter().zip(adopted).filter(|(_, adopted)| !adopted) {
        let Pod { namespace, name, .. } = &pods[at];
        match absent {
            Some((key, kind)) => join(key, kind, at),
            None => unjudged.push(Unjudged::new(format!("Pod/{namespace}/{name}"), BARE)),
        }
    }
    members
}

/// Splits pods by their first container's name: one resource may own both a database and its proxies.
fn by_role(members: Vec<usize>, pods: &[Pod]) -> BTreeMap<&str, Vec<usize>> {
    let mut roles: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in members {
        let role = pods[pod].spec.containers.first().map_or("", |first| &first.name);
        roles.entry(role).or_default().push(pod);
    }
    roles
}

fn pinned_alike(members: &[usize], pods: &[Pod]) -> bool {
    members.iter().all(|&pod| pods[pod].spec.pins() == pods[members[0]].spec.pins())
}

/// A controller that would have made these pods.
fn infer(key: &Key, kind: Controlled, members: &[usize], pods: &[Pod]) -> Declared {
    let first = &pods[members[0]];
    let everywhere = |(key, value): &(&str, &str)| {
        members.iter().all(|&pod| pods[pod].labels.get(key) == Some(value))
    };
    let (namespace, name, origin) = (key.1.clone(), key.2.clone(), first.origin.clone());
    let metadata = Meta { namespace, name, origin, ..Meta::default() };
    let mut controller = Controller { metadata, ..Controller::default() };
    let spec = &mut controller.spec;
    spec.replicas = u32::try_from(members.len()).ok();
    spec.template.metadata.labels = first.labels.iter().filter(everywhere).collect();
    spec.template.spec = PodSpec::clone(&first.spec);
    if !pinned_alike(members, pods) {
        spec.template.spec.node_selector = Labels::default();
        spec.template.spec.affinity.node_affinity.required = None;
    }
    spec.template.spec.volumes.retain(|volume| {
        let Some(claim) = volume.persistent_volume_claim.as_ref().map(|one| &one.claim_name) else {
            return false;
        };
        // A claim that ends in the pod's name came from a claim template.
        if let Some(stem) = claim.strip_suffix(&format!("-{}", first.name)) {
            let metadata = Meta { name: stem.into(), ..Meta::default() };
            spec.volume_claim_templates.push(Claim { metadata, ..Claim::default() });
            return false;
        }
        members.iter().all(|&pod| pods[pod].spec.claims().any(|own| own == claim))
    });
    Declared { kind, controller, budgeted: false }
}

fn workload(key: &Key, declared: Declared, members: Vec<usize>, pods: &[Pod]) -> Workload {
    let Declared { kind, controller: Controller { metadata: meta, spec }, budgeted } = declared;
    let mut workload = Workload {
        kind,
        id: id(key),
        meta,
        replicas: match kind {
            Controlled::DaemonSet => members.len(),
            _ => spec.replicas.unwrap_or(1) as usize,
        },
        labels: spec.template.metadata.labels.clone(),
        spec,
        pods: members,
        inferred: false,
        placed_singly: false,
        budgeted,
        floor: None,
        preempts_below: 0,
        priority: 0,
        placeholder: false,
    };
    let key = workload.revision_label();
    // Mid-rollout there are two revisions, and the commoner one stands for both.
    let mut revisions = BTreeMap::new();
    for revision in workload.pods.iter().filter_map(|&pod| pods[pod].labels.get(key)) {
        *revisions.entry(revision).or_insert(0) += 1;
    }
    match revisions.into_iter().max_by_key(|(_, count)| *count) {
        Some((revision, _)) => workload.labels.set(key, revision),
        None if workload.pods.is_empty() => workload.labels.set(key, workload.id.clone()),
        None => {}
    }
    workload
}
