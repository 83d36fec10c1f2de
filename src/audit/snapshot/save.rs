//! Writes objects as a Kubernetes `List`.
//!
//! Nothing is removed here to keep secrets out: the audit's types have no field to hold one.

use serde::Serialize;

use crate::audit::objects::{Object, PodSpec, Status};

/// A snapshot in the making: JSON, an object a line, so that `grep` and `diff` work on it.
#[derive(Default)]
pub struct Snapshot {
    items: Vec<serde_json::Result<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    api_version: &'static str,
    #[serde(flatten)]
    object: Object,
}

impl Snapshot {
    /// Adds an object, less what has no bearing on placement.
    pub fn add(&mut self, mut object: Object) {
        let only_claims =
            |spec: &mut PodSpec| spec.volumes.retain(|one| one.persistent_volume_claim.is_some());
        let only_ready =
            |status: &mut Status| status.conditions.retain(|one| one.r#type == "Ready");
        match &mut object {
            Object::Node(node) => only_ready(&mut node.status),
            Object::Pod(pod) => {
                only_ready(&mut pod.status);
                only_claims(&mut pod.spec);
            }
            Object::Deployment(one)
            | Object::StatefulSet(one)
            | Object::DaemonSet(one)
            | Object::ReplicaSet(one) => {
                only_claims(&mut one.spec.template.spec);
            }
            Object::ZonefallDigest(digest) => {
                digest.parts.iter_mut().for_each(|part| only_claims(&mut part.spec.template.spec));
            }
            _ => {}
        }
        self.items.push(serde_json::to_string(&Item { api_version: object.api_version(), object }));
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The whole file.
    pub fn finish(self) -> serde_json::Result<String> {
        let items = self.items.into_iter().collect::<Result<Vec<_>, _>>()?.join(",\n");
        Ok(format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{items}\n]}}\n"))
    }
}
