//! One Helm release. What was deployed is noted in the release's own description, so the next run
//! knows what has changed even after a crash.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, Secret};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;

use super::{READY, values};
use crate::cluster::host::progress::{self, Activity};
use crate::cluster::host::{Program, ProgramError, WaitLog, fingerprint, secret};
use crate::cluster::spec::Helm;
use crate::cluster::{Cluster, explain, full_name, nothing_in, secrets, unless_gone};
use crate::model::text::without_logins;

/// How long a deployment waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Until its pods are ready and its jobs done.
    Wait,
    /// Until Kubernetes has accepted it.
    Apply,
}

/// A release, and the values that it should have.
pub struct Release<'a> {
    pub cluster: &'a Cluster,
    pub helm: Helm,
}

/// A row of `helm history`.
#[derive(Deserialize)]
pub struct Revision {
    pub revision: u32,
    pub chart: String,
    status: String,
    description: String,
}

impl<'a> Release<'a> {
    /// A release whose chart is unknown. It can only be inspected, rolled back and uninstalled.
    pub fn named(cluster: &'a Cluster, release: &str, namespace: &str) -> Self {
        let (release, namespace) = (release.into(), namespace.into());
        Self { cluster, helm: Helm { release, namespace, timeout: READY * 2, ..Helm::default() } }
    }

    fn helm(&self, command: &[&str]) -> Program {
        let helm = self.cluster.program("helm").args(command).arg(&self.helm.release);
        helm.args(["--namespace", &self.helm.namespace])
    }

    /// A command with the chart and its values.
    fn with_source(&self, command: &[&str]) -> Result<Program> {
        Ok(values::for_helm(self.helm(command).args(self.source()), &self.helm.set)?)
    }

    /// The chart and its values files, as `install`, `upgrade` and `template` take them.
    fn source(&self) -> Vec<String> {
        let helm = &self.helm;
        let mut args = vec![helm.chart.clone()];
        args.extend(helm.repo.iter().map(|repo| format!("--repo={repo}")));
        args.extend(helm.version.iter().map(|version| format!("--version={version}")));
        args.extend(helm.values.iter().map(|file| format!("--values={}", file.display())));
        args
    }

    /// A hash of the chart and its values. `None` for a remote chart with no pinned version.
    fn fingerprint(&self) -> Result<Option<String>> {
        let chart = Path::new(&self.helm.chart);
        if !chart.is_absolute() && self.helm.version.is_none() {
            return Ok(None);
        }
        let set = self.helm.set.iter().map(|(key, value)| values::flag(key, value));
        let mut parts: Vec<_> =
            self.source().into_iter().chain(set).map(String::into_bytes).collect();
        let local = self
            .helm
            .values
            .iter()
            .map(|file| file.as_path())
            .chain(chart.is_absolute().then_some(chart));
        for entry in local
            .flat_map(|root| walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name())
        {
            let path = entry?.into_path();
            if path.is_file() {
                parts.push(
                    std::fs::read(&path).with_context(|| format!("reading {}", path.display()))?,
                );
                parts.push(path.into_os_string().into_encoded_bytes());
            }
        }
        Ok(Some(format!("zonefall {}", fingerprint(parts))))
    }

    /// Its newest revision, if it is installed.
    pub async fn latest(&self) -> Result<Option<Revision>> {
        match self.helm(&["history"]).args(["--max=1", "--output=json"]).run().await {
            Ok(json) => Ok(serde_json::from_str::<Vec<_>>(&json)?.pop()),
            Err(ProgramError::Failed { said, .. }) if said.contains("release: not found") => {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The objects that it last rendered.
    pub async fn manifest(&self) -> Result<String> {
        Ok(self.helm(&["get", "manifest"]).run().await?)
    }

    /// The values that it was given, without the chart's defaults.
    pub async fn values(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.helm(&["get", "values"]).arg("--output=json").run().await?)?)
    }

    /// Installs or upgrades the release, unless it is already deployed with the same chart and values.
    pub async fn deploy(&self, mode: Mode) -> Result<()> {
        let wanted = self.fingerprint()?;
        let latest = self.latest().await?;
        if latest
            .as_ref()
            .is_some_and(|l| l.status == "deployed" && Some(&l.description) == wanted.as_ref())
        {
            return Ok(());
        }
        // On a cluster that zonefall did not create, a pending release may be someone's live deployment.
        if self.cluster.kind.is_some() {
            self.unstick(latest).await?;
        }
        progress::say(&format!("deploying the release `{}`", self.helm.release));
        let upgrade = self.with_source(&["upgrade", "--install"])?;
        // Without `--reset-values`, an upgrade that sets no value would keep the previous scenario's.
        let upgrade = upgrade.args(["--reset-values", "--create-namespace"]);
        self.run(upgrade.args(wanted.map(|wanted| format!("--description={wanted}"))), mode).await
    }

    /// Removes it with its data, and installs it anew.
    pub async fn install_fresh(&self, mode: Mode) -> Result<()> {
        self.uninstall().await?;
        progress::say(&format!("installing the release `{}` afresh", self.helm.release));
        let install = self.with_source(&["install"])?;
        self.run(install.arg("--create-namespace"), mode).await
    }

    /// Goes back to an earlier revision. Needs no chart, so any machine can do it.
    pub async fn roll_back(&self, revision: u32) -> Result<()> {
        // The change may never have been made, or a fresh install may have replaced the release.
        let Some(latest) = self.latest().await?.filter(|latest| latest.revision != revision) else {
            return Ok(());
        };
        self.unstick(Some(latest)).await?;
        self.run(self.helm(&["rollback"]).arg(revision.to_string()), Mode::Wait).await
    }

    /// The error of `helm template`, if the chart rejects these values.
    pub async fn refusal(&self) -> Result<Option<String>> {
        // By default, Helm renders for the Kubernetes version that it was built against.
        let version = self.cluster.backend.version().await?;
        match self.with_source(&["template"])?.args(["--kube-version", &version]).run().await {
            Ok(_) => Ok(None),
            Err(ProgramError::Failed { said, .. }) => {
                Ok(Some(without_logins(&secret::clear(&said))))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Removes it, and the claims of its StatefulSets, which Helm leaves behind.
    pub async fn uninstall(&self) -> Result<()> {
        if self.latest().await?.is_none() {
            return Ok(());
        }
        progress::say(&format!("removing the release `{}` and its data", self.helm.release));
        let cluster = self.cluster;
        let mut sets = cluster.list::<StatefulSet>().await?;
        sets.retain(|set| {
            let says = |key: &str, value| {
                set.annotations().get(&format!("meta.helm.sh/{key}")) == Some(value)
            };
            says("release-name", &self.helm.release)
                && says("release-namespace", &self.helm.namespace)
        });
        let mut claims = cluster.list::<PersistentVolumeClaim>().await?;
        claims.retain(|claim| sets.iter().any(|set| made_for(set, claim)));
        progress::during("helm is uninstalling", self.helm(&["uninstall"]).run()).await?;
        for claim in &claims {
            let api = cluster.api::<PersistentVolumeClaim>(&claim.namespace().unwrap_or_default());
            unless_gone(api.delete(&claim.name_any(), &DeleteParams::default()).await)?;
        }
        let namespaces = Api::<Namespace>::all(cluster.client.clone());
        let gone = || async {
            let mut left = going(namespaces.list(&ListParams::default()).await?.items);
            let pods = cluster.list::<Pod>().await?;
            // On zonefall's own cluster, skip the grace period: the pods have no clients or data to keep.
            let dawdles = |pod: &&Pod| pod.metadata.deletion_grace_period_seconds > Some(1);
            for pod in pods.iter().filter(dawdles).filter(|_| cluster.kind.is_some()) {
                cluster.backend.delete_pod(pod, Some(0)).await?;
            }
            left.extend(going(pods));
            left.extend(going(cluster.list::<PersistentVolumeClaim>().await?));
            Ok(nothing_in(left))
        };
        cluster.until("the release to be gone", READY, gone).await
    }

    /// Deletes a pending revision, which a killed Helm leaves behind and which blocks later commands.
    async fn unstick(&self, latest: Option<Revision>) -> Result<()> {
        let Some(stuck) = latest.filter(|latest| latest.status.starts_with("pending")) else {
            return Ok(());
        };
        let record = format!("sh.helm.release.v1.{}.v{}", self.helm.release, stuck.revision);
        let secrets = self.cluster.api::<Secret>(&self.helm.namespace);
        Ok(unless_gone(secrets.delete(&record, &DeleteParams::default()).await)?)
    }

    async fn run(&self, helm: Program, mode: Mode) -> Result<()> {
        let helm = helm.arg(format!("--timeout={}s", self.helm.timeout.as_secs()));
        let helm = helm.args(if mode == Mode::Wait {
            ["--wait", "--wait-for-jobs"].as_slice()
        } else {
            &[]
        });
        let what = format!("helm is deploying `{}`", self.helm.release);
        let (activity, mut log) = (Activity::new(&what), WaitLog::begin(&what));
        let narrate = async {
            loop {
                tokio::time::sleep(Duration::from_millis(2500)).await;
                let lacking = self.cluster.unfinished().await.unwrap_or_default().join("; ");
                activity.update(&lacking);
                log.lacks(&lacking);
                tokio::time::sleep(Duration::from_millis(2500)).await;
            }
        };
        let result = tokio::select! {
            result = activity.show(helm.run()) => result,
            never = narrate => never,
        };
        log.end(if result.is_ok() { "done" } else { "failed" });
        let Err(error) = result else { return Ok(()) };
        // Helm may quote a Secret that the chart has just made.
        secrets::learn_all(self.cluster).await;
        Err(anyhow!("{error}{}", explain::why_unready(self.cluster).await))
    }
}

fn going(objects: Vec<impl kube::Resource>) -> Vec<String> {
    let going = objects.iter().filter(|object| object.meta().deletion_timestamp.is_some());
    going
        .map(|object| format!("{} is terminating", full_name(object).trim_start_matches('/')))
        .collect()
}

/// A StatefulSet names its claims `<template>-<set>-<ordinal>`.
fn made_for(set: &StatefulSet, claim: &PersistentVolumeClaim) -> bool {
    let name = claim.name_any();
    let stem = name
        .rsplit_once('-')
        .filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok())
        .map(|(stem, _)| stem);
    let mut templates =
        set.spec.iter().flat_map(|spec| spec.volume_claim_templates.iter().flatten());
    set.namespace() == claim.namespace()
        && templates
            .any(|template| stem == Some(&format!("{}-{}", template.name_any(), set.name_any())))
}
