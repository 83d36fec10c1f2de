//! Copying images to the nodes of a kind cluster.

use std::path::Path;

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::error::BadInput;
use super::host::{fingerprint, progress};
use super::{Engine, KindCluster};

/// `kind load` imports every platform that an archive lists. Docker's containerd image store lists
/// those that it never pulled, and then that fails. This takes the node's own platform alone.
const IMPORT: &str = r#"
snapshotter=$(containerd config dump | sed -n "s/^ *snapshotter = ['\"]\(..*\)['\"]$/\1/p" | head -n 1)
ctr --namespace k8s.io images import --digests --snapshotter "$snapshotter" -
"#;

impl KindCluster {
    /// Copies an image from the engine to every node. Returns whether that replaced an older build.
    pub async fn load_image(&self, image: &str) -> Result<bool> {
        let inspect = |template| {
            self.engine.program().args(["image", "inspect", "--format", template, image]).run()
        };
        let id = inspect("{{.Id}}").await.map_err(|_| {
            let engine = self.engine.name();
            BadInput(format!("`cluster.load_images` names `{image}`, which {engine} does not have"))
        })?;
        let note = format!("image-{}", fingerprint([image]));
        let loaded = self.note(&note).await?;
        if loaded.as_ref() == Some(&id) {
            return Ok(false);
        }
        let dir = tempfile::tempdir()?;
        let archive = dir.path().join("image.tar");
        let load = async {
            self.engine.program().args(["save", "--output"]).arg(&archive).arg(image).run().await?;
            self.load_archive(&archive, &[]).await
        };
        progress::during(&format!("loading {image}"), load).await?;
        let tags = inspect("{{range .RepoTags}}{{println .}}{{end}}").await?;
        if let Some(local) = local_name(self.engine, image, &tags) {
            let tag = r#"ctr --namespace k8s.io images tag --force "$1" "$2""#;
            for node in self.nodes().await? {
                self.engine.script(&node, tag, &[&local, &full_image_name(image)]).await?;
            }
        }
        self.set_note(&note, &id).await?;
        Ok(loaded.is_some())
    }

    /// Copies an image archive to these nodes or, given none, to all.
    pub async fn load_archive(&self, archive: &Path, nodes: &[String]) -> Result<()> {
        let nodes = if nodes.is_empty() { &self.nodes().await? } else { nodes };
        let import = async |node: &String| {
            let file = std::fs::File::open(archive)
                .with_context(|| format!("reading {}", archive.display()))?;
            let exec = self.engine.program().args(["exec", "--interactive", "--privileged", node]);
            anyhow::Ok(exec.args(["sh", "-euc", IMPORT]).reading(file).run().await?)
        };
        try_join_all(nodes.iter().map(import)).await.map(drop)
    }

    /// A cluster with several control-plane nodes has a load balancer too, which runs no pod.
    async fn nodes(&self) -> Result<Vec<String>> {
        let all = self.containers().await?;
        Ok(all.into_iter().filter(|node| !node.ends_with("-load-balancer")).collect())
    }
}

/// Podman saves what it has built as `localhost/shop:dev`, which is not what a pod means by `shop:dev`.
/// Docker saves the name that it was asked for, whatever other `tags` the image has.
fn local_name(engine: Engine, image: &str, tags: &str) -> Option<String> {
    let local = format!("localhost/{}", tagged(image));
    (engine == Engine::Podman && tags.lines().any(|tag| tag == local)).then_some(local)
}

fn tagged(image: &str) -> String {
    let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    if has_tag { image.into() } else { format!("{image}:latest") }
}

/// What the kubelet takes an image's name to mean.
pub(crate) fn full_image_name(image: &str) -> String {
    let image = tagged(image.strip_prefix("docker.io/").unwrap_or(image));
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image,
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_podman_built_arrives_under_a_local_name() {
        let built = "localhost/shop:latest\nquay.io/a/shop:1\n";
        assert_eq!(local_name(Engine::Podman, "shop", built).unwrap(), "localhost/shop:latest");
        assert_eq!(local_name(Engine::Podman, "quay.io/a/shop:1", built), None);
        assert_eq!(local_name(Engine::Podman, "shop", "docker.io/library/shop:latest\n"), None);
        assert_eq!(
            local_name(Engine::Docker, "shop", "shop:latest\nlocalhost/shop:latest\n"),
            None
        );
    }

    #[test]
    fn an_images_name_is_completed_as_the_kubelet_does() {
        for (short, full) in [
            ("shop", "docker.io/library/shop:latest"),
            ("docker.io/shop:dev", "docker.io/library/shop:dev"),
            ("valkey/valkey:8.1", "docker.io/valkey/valkey:8.1"),
            ("localhost/shop:dev", "localhost/shop:dev"),
            ("registry:5000/shop", "registry:5000/shop:latest"),
            ("quay.io/a/b@sha256:00", "quay.io/a/b@sha256:00"),
        ] {
            assert_eq!([full_image_name(short), full_image_name(full)], [full, full]);
        }
    }
}
