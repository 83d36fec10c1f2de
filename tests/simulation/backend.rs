//! The world as Kubernetes' API shows it.

use std::any::Any;
use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointSlice};
use k8s_openapi::api::policy::v1 as policy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, ObjectMeta, OwnerReference, Time,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use zonefall::cluster::backend::{Backend, Objects, Query};
use zonefall::cluster::host::{Program, ProgramError};
use zonefall::cluster::spec::ObjectName;

use crate::world::{API, DB, NAMES, Node, Pod, Shared, World};

fn refusal(code: u16, message: &str) -> kube::Error {
    kube::Error::Api(serde_json::from_value(json!({"code": code, "message": message})).unwrap())
}

impl Shared {
    /// Fails while the API server errs.
    pub fn answers(&self) -> kube::Result<()> {
        let world = self.now();
        if world.api_errs.contains(&world.now) {
            Err(refusal(503, "the API server is away"))
        } else {
            Ok(())
        }
    }
}

pub fn uid(pod: &core::Pod) -> u32 {
    pod.uid().unwrap().parse().unwrap()
}

#[async_trait]
impl Backend for Shared {
    async fn read(&self, query: Query<'_>, into: &mut dyn Objects) -> kube::Result<()> {
        self.answers()?;
        let (world, into) = (self.now(), into as &mut dyn Any);
        if let Some(into) = into.downcast_mut::<Vec<core::Node>>() {
            into.extend(
                world
                    .nodes
                    .iter()
                    .filter(|node| query.name.is_none_or(|name| node.name == name))
                    .map(node),
            );
        } else if let Some(into) = into.downcast_mut::<Vec<Lease>>() {
            let node = world.nodes.iter().find(|node| Some(&*node.name) == query.name).unwrap();
            let is_heard = node.silent_since.is_none() && node.back_at.is_none();
            let beat =
                format!("{} {}", node.returns, if is_heard { world.now / 10_000 } else { 0 });
            into.push(Lease {
                metadata: ObjectMeta { resource_version: Some(beat), ..ObjectMeta::default() },
                spec: None,
            });
        } else if let Some(into) = into.downcast_mut::<Vec<core::Secret>>() {
            into.extend(query.name.and(world.journal.clone()));
        } else if query.namespace.is_none_or(|namespace| namespace == "shop") {
            world.list(&query, into);
        }
        Ok(())
    }

    async fn version(&self) -> kube::Result<String> {
        Ok("simulated".into())
    }

    async fn set_cordon(&self, name: &str, cordoned: bool) -> kube::Result<()> {
        self.answers()?;
        self.change(|world| {
            world
                .nodes
                .iter_mut()
                .filter(|node| node.name == name)
                .for_each(|node| node.is_cordoned = cordoned)
        });
        Ok(())
    }

    async fn delete_pod(&self, pod: &core::Pod, _: Option<u32>) -> kube::Result<()> {
        self.answers()?;
        self.change(|world| world.delete_pod(uid(pod)));
        Ok(())
    }

    async fn evict(&self, pod: &core::Pod) -> kube::Result<()> {
        self.answers()?;
        let mut world = self.now();
        let Some(own) = world.pods.iter().find(|own| own.uid == uid(pod)).cloned() else {
            return Ok(());
        };
        if world.throttles > 0 {
            world.throttles -= 1;
            return Err(refusal(429, "too many requests"));
        }
        let (now, is_refused) =
            (world.now, own.ready_since.is_some() && world.evictions_allowed(own.workload) == 0);
        world.truth.evictions.insert(own.uid, (now, is_refused));
        drop(world);
        if is_refused {
            return Err(refusal(429, "it would violate the pod's disruption budget"));
        }
        self.change(|world| world.delete_pod(own.uid));
        Ok(())
    }

    async fn annotate_pods(
        &self,
        _: &str,
        name: &ObjectName,
        (_, value): (&str, Option<&str>),
    ) -> kube::Result<()> {
        self.answers()?;
        let workload = if name.name == "api" { API } else { DB };
        self.change(|world| {
            world.revisions[workload] =
                if value.is_some() { world.revisions[workload] + 1 } else { 0 };
            if value.is_some() {
                world.truth.restarts.push((world.now, workload));
                world.disturbed(None);
            }
        });
        Ok(())
    }

    async fn put_secret(&self, _: &str, secret: Option<core::Secret>) -> kube::Result<()> {
        // A crash can come between a write of the journal and what follows it.
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.answers()?;
        self.now().journal = secret;
        Ok(())
    }

    async fn run(&self, command: Program) -> Result<Output, ProgramError> {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let mut world = self.now();
        let line = command.to_string();
        let name = line.rsplit(' ').next().unwrap();
        let succeeds = match name {
            "leader" => true,
            "quorum" => world.truth.shape.last().members == 3,
            _ => world.truth.served[0][API].last().failing == 0.0,
        };
        let now = world.now;
        world.truth.commands.push((now, succeeds));
        Ok(Output {
            status: ExitStatus::from_raw(i32::from(!succeeds) << 8),
            stdout: if name == "leader" { b"db-1\n".to_vec() } else { Vec::new() },
            stderr: Vec::new(),
        })
    }
}

fn labels(workload: usize) -> Option<BTreeMap<String, String>> {
    Some([("app".into(), NAMES[workload].into())].into())
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), namespace: Some("shop".into()), ..ObjectMeta::default() }
}

fn selector(workload: usize) -> LabelSelector {
    LabelSelector { match_labels: labels(workload), match_expressions: None }
}

fn node(node: &Node) -> core::Node {
    let labels = match &node.zone {
        Some(zone) => {
            [("topology.kubernetes.io/zone".into(), zone.clone()), ("pool".into(), zone.clone())]
                .into()
        }
        None => [("node-role.kubernetes.io/control-plane".into(), String::new())].into(),
    };
    let status = if node.is_ready { "True" } else { "Unknown" }.into();
    let ready = core::NodeCondition { type_: "Ready".into(), status, ..Default::default() };
    core::Node {
        metadata: ObjectMeta {
            name: Some(node.name.clone()),
            labels: Some(labels),
            ..ObjectMeta::default()
        },
        spec: node
            .is_cordoned
            .then(|| core::NodeSpec { unschedulable: Some(true), ..Default::default() }),
        status: Some(core::NodeStatus { conditions: Some(vec![ready]), ..Default::default() }),
    }
}

impl World {
    fn list(&self, query: &Query, into: &mut dyn Any) {
        if let Some(into) = into.downcast_mut::<Vec<core::Pod>>() {
            let host = query
                .params
                .field_selector
                .as_ref()
                .and_then(|fields| fields.split([',', '=']).nth(1));
            let is_wanted = |pod: &&Pod| {
                query.name.is_none_or(|name| pod.name[5..] == *name)
                    && host.is_none_or(|host| {
                        pod.node.is_some_and(|node| self.nodes[node].name == host)
                    })
            };
            into.extend(self.pods.iter().filter(is_wanted).map(|pod| self.pod(pod)));
        } else if let Some(into) = into.downcast_mut::<Vec<EndpointSlice>>() {
            into.push(self.endpoints());
        } else if let Some(into) = into.downcast_mut::<Vec<apps::Deployment>>() {
            into.push(self.deployment());
        } else if let Some(into) = into.downcast_mut::<Vec<apps::StatefulSet>>() {
            into.push(self.stateful_set());
        } else if let Some(into) = into.downcast_mut::<Vec<core::Service>>() {
            into.extend(["api", "db", "prom"].map(|name| {
                let spec = core::ServiceSpec {
                    selector: Some([("app".into(), name.into())].into()),
                    ..Default::default()
                };
                core::Service { metadata: named(name), spec: Some(spec), status: None }
            }));
        } else if let Some(into) = into.downcast_mut::<Vec<policy::PodDisruptionBudget>>() {
            into.extend([API, DB].map(|workload| policy::PodDisruptionBudget {
                metadata: named(NAMES[workload]),
                spec: Some(policy::PodDisruptionBudgetSpec {
                    selector: Some(selector(workload)),
                    ..Default::default()
                }),
                status: Some(policy::PodDisruptionBudgetStatus {
                    disruptions_allowed: self.evictions_allowed(workload) as i32,
                    ..Default::default()
                }),
            }));
        }
    }

    fn pod(&self, pod: &Pod) -> core::Pod {
        let time = |at| Time(Timestamp::from_millisecond(at).unwrap());
        let kind = ["ReplicaSet", "StatefulSet"][pod.workload].into();
        let owner = OwnerReference { kind, controller: Some(true), ..Default::default() };
        let condition = match (pod.node, pod.ready_since) {
            (None, _) => core::PodCondition {
                type_: "PodScheduled".into(),
                status: "False".into(),
                message: Some("no node fits".into()),
                ..Default::default()
            },
            (_, since) => core::PodCondition {
                type_: "Ready".into(),
                status: if since.is_some() { "True" } else { "False" }.into(),
                last_transition_time: since.map(time),
                ..Default::default()
            },
        };
        let running = core::ContainerStatus {
            container_id: Some(format!("{}.{}", pod.uid, pod.restarts)),
            restart_count: pod.restarts,
            state: Some(core::ContainerState {
                running: Some(Default::default()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let probe = core::Probe { http_get: Some(Default::default()), ..Default::default() };
        core::Pod {
            metadata: ObjectMeta {
                uid: Some(pod.uid.to_string()),
                labels: labels(pod.workload),
                owner_references: Some(vec![owner]),
                deletion_timestamp: pod.is_terminating.then(|| time(0)),
                ..named(&pod.name[5..])
            },
            spec: Some(core::PodSpec {
                node_name: pod.node.map(|node| self.nodes[node].name.clone()),
                containers: vec![core::Container {
                    readiness_probe: Some(probe),
                    ..Default::default()
                }],
                ..Default::default()
            }),
            status: Some(core::PodStatus {
                phase: pod.node.map(|_| "Running".into()),
                conditions: Some(vec![condition]),
                container_statuses: pod.node.map(|_| vec![running]),
                pod_ips: pod
                    .node
                    .filter(|_| pod.workload == DB)
                    .map(|_| vec![core::PodIP { ip: format!("10.0.1.{}", pod.ordinal) }]),
                ..Default::default()
            }),
        }
    }

    fn endpoints(&self) -> EndpointSlice {
        let endpoint = |pod: &Pod| Endpoint {
            conditions: Some(EndpointConditions {
                serving: Some(pod.ready_since.is_some()),
                ..Default::default()
            }),
            node_name: pod.node.map(|node| self.nodes[node].name.clone()),
            target_ref: Some(core::ObjectReference {
                uid: Some(pod.uid.to_string()),
                ..Default::default()
            }),
            ..Default::default()
        };
        EndpointSlice { endpoints: self.pods.iter().map(endpoint).collect(), ..Default::default() }
    }

    /// How many pods it has, how many of them are up to date, and how many are ready.
    fn progress(&self, workload: usize) -> [i32; 3] {
        let count = |chosen: &dyn Fn(&Pod) -> bool| {
            self.pods_of(workload).filter(|pod| !pod.is_terminating && chosen(pod)).count() as i32
        };
        [
            count(&|_| true),
            count(&|pod| pod.revision == self.revisions[workload]),
            count(&|pod| pod.ready_since.is_some()),
        ]
    }

    fn template(workload: usize) -> core::PodTemplateSpec {
        core::PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: labels(workload), ..ObjectMeta::default() }),
            spec: None,
        }
    }

    fn deployment(&self) -> apps::Deployment {
        let [replicas, updated_replicas, available_replicas] = self.progress(API).map(Some);
        let [max_surge, max_unavailable] = [1, 0].map(|pods| Some(IntOrString::Int(pods)));
        let rolling_update = Some(apps::RollingUpdateDeployment { max_surge, max_unavailable });
        apps::Deployment {
            metadata: named("api"),
            spec: Some(apps::DeploymentSpec {
                replicas: Some(self.desired(API) as i32),
                selector: selector(API),
                template: Self::template(API),
                strategy: Some(apps::DeploymentStrategy { rolling_update, type_: None }),
                ..Default::default()
            }),
            status: Some(apps::DeploymentStatus {
                replicas,
                updated_replicas,
                available_replicas,
                ..Default::default()
            }),
        }
    }

    fn stateful_set(&self) -> apps::StatefulSet {
        let [replicas, updated, ready] = self.progress(DB);
        apps::StatefulSet {
            metadata: named("db"),
            spec: Some(apps::StatefulSetSpec {
                replicas: Some(3),
                selector: selector(DB),
                template: Self::template(DB),
                ..Default::default()
            }),
            status: Some(apps::StatefulSetStatus {
                replicas,
                updated_replicas: Some(updated),
                ready_replicas: Some(ready),
                ..Default::default()
            }),
        }
    }
}
