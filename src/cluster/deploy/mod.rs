//! Putting the stack on the cluster: Helm releases, helmfiles, manifests and commands.

mod command;
mod health;
pub mod helm;
mod helmfile;
pub mod manifests;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use super::error::BadInput;
use super::spec::{Layer, Values};
use super::{Cluster, full_image_name};
use helm::{Mode, Release};

pub use health::until_healthy;

/// How long pods that Helm does not wait for may take.
pub const READY: Duration = Duration::from_secs(300);

/// The config's stack, on one cluster.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub cluster: &'a Cluster,
    /// Values from the command line, which go to every release.
    pub overrides: &'a Values,
}

impl<'a> Stack<'a> {
    /// Its Helm releases, with these values on top of the config's and the command line's.
    pub fn releases(self, values: &Values) -> Vec<Release<'a>> {
        let release = |layer: &Layer| {
            let Layer::Helm(helm) = layer else { return None };
            let mut helm = helm.clone();
            helm.set.extend(self.overrides.clone().into_iter().chain(values.clone()));
            Some(Release { cluster: self.cluster, helm })
        };
        self.cluster.spec.stack.iter().filter_map(release).collect()
    }

    /// Every release that a deployment may change, a helmfile's too.
    pub async fn every_release(self) -> Result<Vec<Release<'a>>> {
        let mut all = self.releases(&Values::new());
        for layer in &self.cluster.spec.stack {
            if let Layer::Helmfile(file) = layer {
                all.extend(helmfile::releases(self.cluster, file).await?);
            }
        }
        Ok(all)
    }

    /// Copies `cluster.load_images` to the nodes, and restarts the pods of any that has changed.
    pub async fn load_images(self) -> Result<()> {
        let Some(kind) = &self.cluster.kind else { return Ok(()) };
        for image in &self.cluster.spec.cluster.load_images {
            // The tag is the same, so no rollout would ever bring the new build in.
            if kind.load_image(image).await? {
                for pod in self.cluster.list::<Pod>().await?.iter().filter(|pod| runs(pod, image)) {
                    self.cluster.backend.delete_pod(pod, None).await?;
                }
            }
        }
        Ok(())
    }

    /// Makes the cluster match the config, layer by layer. A release that already does is left alone.
    pub async fn sync(self) -> Result<()> {
        self.deploy(&Values::new(), Mode::Wait).await?;
        self.cluster.until_ready(READY).await
    }

    /// Deploys every layer with these values on top.
    pub async fn deploy(self, values: &Values, mode: Mode) -> Result<()> {
        if !values.is_empty() && !self.cluster.spec.stack.iter().any(Layer::takes_values) {
            return Err(BadInput(
                "the config's `stack` has no Helm release to take these values".into(),
            )
            .into());
        }
        let mut releases = self.releases(values).into_iter();
        for layer in &self.cluster.spec.stack {
            match layer {
                Layer::Helm(_) => {
                    if let Some(release) = releases.next() {
                        release.deploy(mode).await?;
                    }
                }
                Layer::Manifests(files) => {
                    manifests::sync(self.cluster, files).await?;
                    if let (Some(limit), Mode::Wait) = (files.timeout, mode) {
                        self.cluster.until_ready(limit).await?;
                    }
                }
                // `Mode::Apply` is for a rollout that is a fault or leaves pods pending, so skip commands.
                Layer::Command(..) if !matches!(mode, Mode::Wait) => {}
                Layer::Command(words, limit) => command::run(self, words, *limit).await?,
                Layer::Helmfile(file) => {
                    let all = self.overrides.clone().into_iter().chain(values.clone()).collect();
                    helmfile::sync(self.cluster, file, &all, mode).await?;
                }
            }
        }
        Ok(())
    }

    /// Each deployed release's chart and version.
    pub async fn charts(self) -> BTreeMap<String, String> {
        let mut charts = BTreeMap::new();
        // A run that deploys nothing may lack helm or helmfile.
        for release in self.every_release().await.unwrap_or_else(|_| self.releases(&Values::new()))
        {
            if let Ok(Some(revision)) = release.latest().await {
                charts.insert(release.helm.release, revision.chart);
            }
        }
        charts
    }
}

fn runs(pod: &Pod, image: &str) -> bool {
    let mut named =
        pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|c| c.image.as_deref());
    named.any(|named| full_image_name(named) == full_image_name(image))
}
