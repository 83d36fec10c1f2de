//! Writes objects as a Kubernetes `List`.
//!
//! Nothing is removed here to keep secrets out: the audit's types have no field to hold one.

use serde::Serialize;

use crate::audit::objects::{Object, PodSpec, Status};

const HEAD: &str = r#"{"apiVersion":"v1","kind":"List","metadata":{},"items":["#;
/// The first line of the snapshots that had no startup probes, hooks or `emptyDir`s.
pub const THIN: &str = "{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[";

/// A snapshot in the making: JSON, an object a line, so that `grep` and `diff` work on it.
#[derive(Default)]
pub struct Snapshot {
    items: Vec<serde_json::Result<String>>,
    /// A snapshot that is made from a thin one is thin too.
    is_thin: bool,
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
        let only_data = |spec: &mut PodSpec| {
            spec.volumes.retain(|one| {
                one.persistent_volume_claim.is_some()
                    || one.empty_dir.is_some()
                    || one.host_path.is_some()
            })
        };
        let only_ready =
            |status: &mut Status| status.conditions.retain(|one| one.r#type == "Ready");
        match &mut object {
            Object::Node(node) => only_ready(&mut node.status),
            Object::Pod(pod) => {
                only_ready(&mut pod.status);
                only_data(&mut pod.spec);
            }
            Object::Deployment(one)
            | Object::StatefulSet(one)
            | Object::DaemonSet(one)
            | Object::ReplicaSet(one) => {
                only_data(&mut one.spec.template.spec);
            }
            Object::ZonefallDigest(digest) if digest.thin => {
                self.is_thin = true;
                return;
            }
            Object::ZonefallDigest(digest) => {
                digest.parts.iter_mut().for_each(|part| only_data(&mut part.spec.template.spec));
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
        let head = if self.is_thin { THIN } else { HEAD };
        Ok(format!("{head}\n{items}\n]}}\n"))
    }
}
