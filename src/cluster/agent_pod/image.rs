//! Getting the agent's image to a node.

use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::archive::{self, Image};
use crate::cluster::error::BadInput;
use crate::cluster::host::progress;
use crate::cluster::spec::Spec;
use crate::cluster::{Cluster, KindCluster, nodes};

/// Cached, because hashing the program is slow and a run starts agents for every scenario.
static OWN: OnceLock<Image> = OnceLock::new();
/// The uids of the nodes that have the image. Cached, because asking a node is slow too.
static LOADED: Mutex<Vec<Option<String>>> = Mutex::new(Vec::new());

/// The name of an image that these nodes can run: the config's, or else this very program.
pub async fn provide(cluster: &Cluster, hosts: &[&Node]) -> Result<String> {
    if let Some(image) = &cluster.spec.agent.image {
        return Ok(image.clone());
    }
    expect_image(&cluster.spec)?;
    // A kind node's provider id is `kind://<engine>/<cluster>/<node>`.
    let name = hosts
        .first()
        .and_then(|node| nodes::provider_id(node).strip_prefix("kind://")?.split('/').nth(1));
    let kind = match (&cluster.kind, name) {
        (Some(kind), _) => kind.clone(),
        (None, Some(name)) => KindCluster::named(name).await?,
        (None, None) => {
            bail!(no_image("only a kind cluster can be given an image without a registry"))
        }
    };
    let image = match OWN.get() {
        Some(image) => image,
        None => {
            let image = archive::of_running_program()?;
            OWN.get_or_init(|| image)
        }
    };
    let loaded = || LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let unsure: Vec<_> = hosts.iter().filter(|node| !loaded().contains(&node.uid())).collect();
    let lacks = async |node: String| {
        let list = r#"ctr -n k8s.io images ls -q "name==$1""#;
        anyhow::Ok(
            kind.engine.script(&node, list, &[image.name()]).await?.is_empty().then_some(node),
        )
    };
    let lacking = try_join_all(unsure.iter().map(|node| lacks(node.name_any()))).await?;
    let lacking: Vec<_> = lacking.into_iter().flatten().collect();
    if !lacking.is_empty() {
        let dir = tempfile::tempdir()?;
        let archive = dir.path().join("agent.tar");
        image.write_archive(&archive)?;
        progress::during("loading the agent's image", kind.load_archive(&archive, &lacking))
            .await?;
    }
    loaded().extend(unsure.iter().map(|node| node.uid()));
    Ok(image.name().into())
}

/// Fails if the config names no agent image and this build cannot make one.
pub fn expect_image(config: &Spec) -> Result<()> {
    if config.agent.image.is_none() && !cfg!(target_os = "linux") {
        bail!(no_image("this program is not built for Linux"));
    }
    Ok(())
}

fn no_image(why: &str) -> BadInput {
    BadInput(format!(
        "the agent has no image: {why}; build zonefall's Dockerfile and name the image in `agent.image`, \
         as with `docker build --tag zonefall-agent:dev .` in its clone; for kind, name it in `cluster.load_images` too"
    ))
}
