//! The nodes that a kind config would make.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::{ReadError, files, yaml};
use crate::audit::objects::{CONTROL_PLANE, HOSTNAME, Labels, Node, Object, Origin, Taint};

#[derive(Deserialize)]
struct KindConfig {
    #[serde(default)]
    nodes: Vec<KindNode>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KindNode {
    role: Option<String>,
    labels: BTreeMap<String, String>,
    kubeadm_config_patches: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Patch {
    node_registration: Registration,
}

#[derive(Default, Deserialize)]
struct Registration {
    taints: Option<Vec<Taint>>,
}

/// Reads a kind config's nodes. They have no status, so they count as ready, with unlimited capacity.
pub fn nodes(path: &Path) -> Result<Vec<Object>, ReadError> {
    let file = files::name(path);
    let bytes = files::bytes(path).map_err(|error| ReadError::new(&file, None, error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let KindConfig { mut nodes } =
        serde_saphyr::from_str(&text).map_err(|error| yaml::failure(&file, &error))?;
    nodes.resize_with(nodes.len().max(1), KindNode::default);
    let alone = nodes.len() == 1;
    let mut seen = BTreeMap::new();
    let nodes = nodes.into_iter().map(|given| {
        let role = given.role.unwrap_or_else(|| "control-plane".into());
        let name = match *seen.entry(role.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => role.clone(),
            count => format!("{role}{count}"),
        };
        let mut node = Node::default();
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let own = [(HOSTNAME, &*name), ("kubernetes.io/os", "linux"), ("kubernetes.io/arch", arch)];
        let labels = given.labels.iter().map(|(key, value)| (&**key, &**value));
        node.metadata.labels = own.into_iter().chain(labels).collect::<Labels>();
        if role == "control-plane" {
            node.metadata.labels.set(CONTROL_PLANE, "");
            let taint = Taint {
                key: CONTROL_PLANE.into(),
                effect: "NoSchedule".into(),
                ..Taint::default()
            };
            node.spec.taints.extend((!alone).then_some(taint));
        }
        for patch in &given.kubeadm_config_patches {
            let in_patch =
                |error| ReadError::new(&file, None, format!("in a patch of {name}: {error}"));
            let patch: Patch = serde_saphyr::from_str(patch).map_err(in_patch)?;
            node.spec.taints = patch.node_registration.taints.unwrap_or(node.spec.taints);
        }
        node.metadata.name = name;
        node.metadata.origin = Some(Origin { file: file.as_str().into(), line: 1 });
        Ok(Object::Node(Box::new(node)))
    });
    nodes.collect()
}
