//! Deployments, StatefulSets and DaemonSets, and the pods that a quoted name stands for.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::api::ListParams;

use super::error::{BadInput, listing};
use super::pods::{self, Lost};
use super::quantity::Count;
use super::selector::{has_all, selects};
use super::spec::{ObjectName, Subject};
use super::{Cluster, full_name};
use crate::model::history::Workload;

/// What the three kinds of workload have in common.
#[derive(Clone, Debug)]
pub struct Controller {
    pub kind: &'static str,
    pub name: ObjectName,
    selector: LabelSelector,
    pub template: PodTemplateSpec,
    pub desired: i32,
    /// The part of its rollout that Kubernetes has yet to finish by itself.
    pub unfinished: Option<String>,
    /// Why it keeps old pods until someone steps in.
    held_back: Option<String>,
    /// A change of its template replaces every pod, with no manual step.
    pub rolls: bool,
    /// Some of its pods are of an older revision.
    pub rolling_out: bool,
    /// `maxSurge` and `maxUnavailable`, in pods.
    rolling: Option<(usize, usize)>,
}

/// A controller's status, in numbers of pods.
struct Progress {
    observed: Option<i64>,
    existing: i32,
    updated: i32,
    ready: i32,
    hold: Option<Hold>,
}

/// A setting that stops a rollout from replacing some pods: a pause, a partition or `OnDelete`.
struct Hold {
    pods: i32,
    why: String,
}

impl Hold {
    fn on_delete(pods: i32) -> Self {
        Self { pods, why: "its update strategy is OnDelete".into() }
    }
}

impl Controller {
    fn new(
        kind: &'static str,
        meta: ObjectMeta,
        selector: LabelSelector,
        template: PodTemplateSpec,
        desired: i32,
        progress: Progress,
    ) -> Self {
        let Progress { observed, existing, updated, ready, hold } = progress;
        let held = hold.as_ref().map_or(0, |hold| hold.pods);
        let lack = if observed < meta.generation {
            Some("has not seen its latest change".into())
        } else if updated.saturating_add(held) < desired {
            Some(format!("has {updated} of {desired} pods up to date"))
        } else if existing > desired.max(held) {
            Some(format!("has {existing} pods, and should have {desired}"))
        } else {
            (ready < desired).then(|| format!("has {ready} of {desired} pods ready"))
        };
        let name = ObjectName {
            namespace: meta.namespace.unwrap_or_default(),
            name: meta.name.unwrap_or_default(),
        };
        let unfinished = lack.map(|lack: String| format!("{name} {lack}"));
        let rolling_out = observed < meta.generation || updated < existing;
        let rolls = hold.is_none();
        let held_back = hold.filter(|_| updated < existing).map(|Hold { why, .. }| {
            format!("{name} has {updated} of {existing} pods up to date, since {why}")
        });
        Self {
            kind,
            name,
            selector,
            template,
            desired,
            unfinished,
            held_back,
            rolls,
            rolling_out,
            rolling: None,
        }
    }

    /// Why its pods are not all updated and ready, even if the rollout needs a manual step.
    pub fn not_rolled_out(&self) -> Option<String> {
        self.held_back.clone().or_else(|| self.unfinished.clone())
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        let owner = if self.kind == "Deployment" { "ReplicaSet" } else { self.kind };
        // Selectors may overlap, but a controller names its pods after itself.
        let prefix: String = self.name.name.chars().take(46).collect();
        pod.namespace().as_ref() == Some(&self.name.namespace)
            && pods::owner_kind(pod) == Some(owner)
            && pod.name_any().starts_with(&prefix)
            && selects(&self.selector, pod.labels())
    }
}

impl From<Deployment> for Controller {
    fn from(object: Deployment) -> Self {
        let (spec, status) = (object.spec.unwrap_or_default(), object.status.unwrap_or_default());
        let existing = status.replicas.unwrap_or(0);
        let paused = || Hold { pods: existing, why: "it is paused".into() };
        let progress = Progress {
            observed: status.observed_generation,
            existing,
            hold: (spec.paused == Some(true)).then(paused),
            updated: status.updated_replicas.unwrap_or(0),
            ready: status.available_replicas.unwrap_or(0),
        };
        let desired = spec.replicas.unwrap_or(1);
        let rolling =
            spec.strategy.and_then(|strategy| strategy.rolling_update).and_then(|rolling| {
                // Kubernetes rounds a surge up, and the unavailable down.
                let total = desired.try_into().ok()?;
                Some((
                    count(rolling.max_surge?)?.at_least(total),
                    count(rolling.max_unavailable?)?.at_most(total),
                ))
            });
        Self {
            rolling,
            ..Self::new(
                "Deployment",
                object.metadata,
                spec.selector,
                spec.template,
                desired,
                progress,
            )
        }
    }
}

impl From<StatefulSet> for Controller {
    fn from(object: StatefulSet) -> Self {
        let (spec, status) = (object.spec.unwrap_or_default(), object.status.unwrap_or_default());
        let desired = spec.replicas.unwrap_or(1);
        let strategy = spec.update_strategy.unwrap_or_default();
        let partition = strategy.rolling_update.and_then(|rolling| rolling.partition);
        let hold = match strategy.type_.as_deref() {
            Some("OnDelete") => Some(Hold::on_delete(status.replicas.min(desired))),
            _ => partition.filter(|&pods| pods > 0).map(|partition| Hold {
                pods: partition.min(desired),
                why: format!("its partition is {partition}"),
            }),
        };
        let progress = Progress {
            observed: status.observed_generation,
            existing: status.replicas,
            updated: status.updated_replicas.unwrap_or(0),
            hold,
            ready: status.ready_replicas.unwrap_or(0),
        };
        Self::new("StatefulSet", object.metadata, spec.selector, spec.template, desired, progress)
    }
}

impl From<DaemonSet> for Controller {
    fn from(object: DaemonSet) -> Self {
        let (spec, status) = (object.spec.unwrap_or_default(), object.status.unwrap_or_default());
        let on_delete = spec.update_strategy.and_then(|s| s.type_).as_deref() == Some("OnDelete");
        let existing = status.current_number_scheduled;
        let progress = Progress {
            observed: status.observed_generation,
            existing,
            updated: status.updated_number_scheduled.unwrap_or(0),
            hold: on_delete.then(|| Hold::on_delete(existing.min(status.desired_number_scheduled))),
            ready: status.number_ready,
        };
        Self::new(
            "DaemonSet",
            object.metadata,
            spec.selector,
            spec.template,
            status.desired_number_scheduled,
            progress,
        )
    }
}

fn count(amount: IntOrString) -> Option<Count> {
    serde_json::from_value(serde_json::json!(amount)).ok()
}

/// The pods that a quoted name stands for, in order of node, and their controllers.
pub struct Group {
    pub pods: Vec<Pod>,
    pub controllers: Vec<Controller>,
}

impl Cluster {
    /// The stack's workloads.
    pub async fn controllers(&self) -> Result<Vec<Controller>> {
        let (a, b, c) = tokio::try_join!(
            self.list::<Deployment>(),
            self.list::<StatefulSet>(),
            self.list::<DaemonSet>()
        )?;
        let all = a.into_iter().map(Controller::from).chain(b.into_iter().map(Controller::from));
        Ok(all.chain(c.into_iter().map(Controller::from)).collect())
    }

    /// The same cluster, seen as if the stack lived in one namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespaces: [namespace.into()].into(), ..self.clone() }
    }

    /// A Service that the config names. If it is missing, the error lists those that exist.
    pub async fn service(&self, name: &ObjectName) -> Result<Service> {
        let mut services = self.within(&name.namespace).list::<Service>().await?;
        match services.iter().position(|service| service.name_any() == name.name) {
            Some(found) => Ok(services.swap_remove(found)),
            None => {
                let known = listing(services.iter().map(full_name));
                Err(BadInput(format!("there is no Service {name}; that namespace has: {known}"))
                    .into())
            }
        }
    }

    /// The pods behind a target's Service, or those of a workload.
    pub async fn group(&self, subject: &Subject) -> Result<Group> {
        let name = match subject {
            Subject::Workload(name) => name,
            Subject::Target(target) => self.spec.services.get(target).and_then(Option::as_ref).ok_or_else(|| {
                BadInput(format!("the target `{target}` has no Service, so its pods are unknown; name its workload as namespace/name"))
            })?,
        };
        let namespace = self.within(&name.namespace);
        let (mut pods, mut controllers) =
            tokio::try_join!(namespace.list::<Pod>(), namespace.controllers())?;
        pods.retain(|pod| !pods::is_finished(pod));
        pods.sort_by_key(|pod| (pods::node(pod).map(String::from), pod.name_any()));
        if let Subject::Target(_) = subject {
            let labels = self
                .service(name)
                .await?
                .spec
                .and_then(|spec| spec.selector)
                .filter(|labels| !labels.is_empty());
            let Some(labels) = labels else {
                let addresses = self.endpoints_of(name).await?;
                pods.retain(|pod| pods::addresses(pod).any(|address| addresses.contains(address)));
                return Ok(Group { pods, controllers: Vec::new() });
            };

            pods.retain(|pod| has_all(pod.labels(), &labels));
            controllers.retain(|c| {
                c.template
                    .metadata
                    .iter()
                    .flat_map(|meta| &meta.labels)
                    .any(|own| has_all(own, &labels))
            });
        } else {
            let known = listing(controllers.iter().map(|controller| &controller.name));
            controllers.retain(|controller| controller.name == *name);
            if controllers.is_empty() {
                return Err(BadInput(format!(
                    "there is no workload {name}; that namespace has: {known}"
                ))
                .into());
            }
            pods.retain(|pod| controllers.iter().any(|controller| controller.owns(pod)));
        }
        Ok(Group { pods, controllers })
    }

    /// A target's pods, or `None` if the scenario did not deploy it. A failed API call is still an error.
    pub async fn deployed_group(&self, target: &str) -> Result<Option<Group>> {
        match self.group(&Subject::Target(target.into())).await {
            Err(error) if error.is::<BadInput>() => Ok(None),
            found => found.map(Some),
        }
    }

    /// The addresses behind a Service that has no selector, as Patroni's has none.
    async fn endpoints_of(&self, service: &ObjectName) -> Result<Vec<String>> {
        let own =
            ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
        let slices = self.select::<EndpointSlice>(Some(&service.namespace), own).await?;
        if slices.is_empty() {
            return Err(BadInput(format!(
                "the Service {service} has no selector and no endpoints"
            ))
            .into());
        }
        Ok(slices.iter().flat_map(pods::endpoints).flat_map(|end| end.addresses.clone()).collect())
    }

    /// The evidence for a claim about a subject's placement.
    pub async fn observe(&self, subject: &Subject, lost: &Lost) -> Result<Workload> {
        let (Group { pods, controllers }, nodes) =
            tokio::try_join!(self.group(subject), self.nodes())?;
        // Match templates too, or "has no disruption budget" would always pass for a workload with no pods.
        let mut covered = pods.clone();
        covered.extend(controllers.iter().map(|controller| {
            let meta = controller.template.metadata.clone().unwrap_or_default();
            Pod {
                metadata: ObjectMeta { namespace: Some(controller.name.namespace.clone()), ..meta },
                ..Pod::default()
            }
        }));
        let mut budgets = Vec::new();
        if let Some(namespace) = covered.first().and_then(Pod::namespace) {
            budgets = self.within(&namespace).list::<PodDisruptionBudget>().await?;
        }
        budgets.retain(|budget| {
            let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
            selector
                .is_some_and(|selector| covered.iter().any(|pod| selects(selector, pod.labels())))
        });
        let mut allowed = Vec::new();
        for budget in &budgets {
            let status = budget
                .status
                .as_ref()
                .filter(|s| s.observed_generation >= budget.metadata.generation);
            let status = status.ok_or_else(|| {
                anyhow::anyhow!("the budget {} has no current status", full_name(budget))
            })?;
            allowed.push((
                full_name(budget),
                usize::try_from(status.disruptions_allowed).unwrap_or(0),
            ));
        }
        let hosts = pods.iter().filter_map(|pod| nodes.get(pods::node(pod)?));
        Ok(Workload {
            pods: pods.iter().map(|pod| pods::state(pod, &nodes, lost)).collect(),
            budgets: allowed.into_iter().collect(),
            rolling: if let [only] = controllers.as_slice() { only.rolling } else { None },
            node_labels: hosts.map(|node| (node.name_any(), node.labels().clone())).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::cluster::spec::Spec;

    #[tokio::test]
    async fn a_store_is_left_out_only_if_the_api_server_says_that_it_is_not_there() {
        let services = [("nats".to_owned(), ObjectName::parse("bus/nats").ok())];
        let spec = Spec { services: services.into(), ..Spec::default() };
        let deployed = async |code| {
            let answer = move |_: &str| (code, json!({"metadata": {}, "items": [], "code": code}));
            let cluster = crate::cluster::fake::serve(spec.clone(), answer);
            cluster.deployed_group("nats").await.map(|group| group.is_some())
        };
        assert!(!deployed(200).await.unwrap());
        assert!(deployed(503).await.is_err() && deployed(403).await.is_err());
    }

    fn deployment(status: Value) -> Controller {
        let strategy = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
        let spec = json!({"replicas": 2, "selector": {}, "template": {}, "strategy": strategy});
        let object = json!({"metadata": {"namespace": "ns", "name": "api", "generation": 2}, "spec": spec, "status": status});
        from_value::<Deployment>(object).unwrap().into()
    }

    #[test]
    fn a_rollout_is_finished_only_when_every_pod_is_new_and_ready() {
        let lack = |observed, replicas, updated, available| {
            let status = json!({"observedGeneration": observed, "replicas": replicas, "updatedReplicas": updated, "availableReplicas": available});
            deployment(status).unfinished
        };
        assert_eq!(lack(2, 2, 2, 2), None);
        assert_eq!(lack(1, 2, 2, 2).unwrap(), "ns/api has not seen its latest change");
        assert_eq!(lack(2, 3, 1, 2).unwrap(), "ns/api has 1 of 2 pods up to date");
        assert_eq!(lack(2, 3, 2, 2).unwrap(), "ns/api has 3 pods, and should have 2");
        assert_eq!(lack(2, 2, 2, 1).unwrap(), "ns/api has 1 of 2 pods ready");
    }

    #[test]
    fn old_pods_that_are_held_back_are_ready_but_have_not_rolled_out() {
        let object = |key: &str, value: Value, existing: i32, updated: i32| {
            let spec = json!({"replicas": 3, "selector": {}, "template": {}, key: value});
            let status = json!({
                "replicas": existing, "readyReplicas": 3, "availableReplicas": 3, "updatedReplicas": updated,
                "currentNumberScheduled": existing, "desiredNumberScheduled": 3, "numberMisscheduled": 0,
                "numberReady": 3, "updatedNumberScheduled": updated,
            });
            json!({"metadata": {"namespace": "ns", "name": "db"}, "spec": spec, "status": status})
        };
        let on_delete = |updated| object("updateStrategy", json!({"type": "OnDelete"}), 3, updated);
        let partition = |updated| {
            object("updateStrategy", json!({"rollingUpdate": {"partition": 2}}), 3, updated)
        };
        let set = |object| Controller::from(from_value::<StatefulSet>(object).unwrap());
        let daemons = |object| Controller::from(from_value::<DaemonSet>(object).unwrap());
        let paused = |existing, updated| {
            let object = object("paused", json!(true), existing, updated);
            Controller::from(from_value::<Deployment>(object).unwrap())
        };
        let held = [
            (set(on_delete(0)), "0 of 3 pods up to date, since its update strategy is OnDelete"),
            (
                daemons(on_delete(2)),
                "2 of 3 pods up to date, since its update strategy is OnDelete",
            ),
            (set(partition(1)), "1 of 3 pods up to date, since its partition is 2"),
            (paused(3, 0), "0 of 3 pods up to date, since it is paused"),
            (paused(4, 1), "1 of 4 pods up to date, since it is paused"),
        ];
        for (controller, lack) in held {
            assert_eq!(controller.not_rolled_out(), Some(format!("ns/db has {lack}")));
            assert_eq!((controller.unfinished, controller.rolling_out), (None, true), "{lack}");
        }
        for done in [set(on_delete(3)), daemons(on_delete(3)), set(partition(3)), paused(3, 3)] {
            assert_eq!(done.not_rolled_out(), None);
        }
        assert!(set(partition(0)).unfinished.is_some());
    }

    #[test]
    fn percentages_round_as_kubernetes_rounds_them() {
        assert_eq!(deployment(json!({})).rolling, Some((1, 0)));
    }
}
