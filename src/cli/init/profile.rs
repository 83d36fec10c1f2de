//! A config and features for a real install of NVCF, cut to what its mode promises.

use std::path::Path;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::json;

use super::{CONFIG, Files};
use crate::cluster::error::{describe, listing};
use crate::cluster::host::progress;
use crate::cluster::spec::Spec;
use crate::cluster::{Cluster, full_name};

static FEATURES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples/nvcf/features");

/// The Helm releases whose Deployments NVCF's guide to high availability replicates.
const REPLICATED: [(&str, &str); 13] = [
    API,
    ("nvcf", "invocation-service"),
    ("nvcf", "grpc-proxy"),
    ("nvcf", "nvct-api"),
    ("nvcf", "notary-service"),
    ("nvcf", "ratelimiter"),
    ("nvcf", "reval"),
    ("nvcf", "llm-api-gateway"),
    ("api-keys", "api-keys"),
    ("api-keys", "admin-issuer-proxy"),
    ("ess", "ess-api"),
    ("sis", "sis"),
    ("nats-system", "nats-auth-callout-service"),
];
const API: (&str, &str) = ("nvcf", "api");
/// The head of each table of Deployments in the features.
const TABLE: &str = "      | deployment |\n";

/// What a look at the cluster has shown.
struct Install {
    deployments: Vec<String>,
    is_enforced: bool,
    zones: usize,
}

pub async fn nvcf(context: Option<&str>, agent_image: Option<&str>) -> Result<Files> {
    let mut config = include_str!("../../../examples/nvcf/zonefall.yaml").to_owned();
    for (section, key, value) in [("cluster", "context", context), ("agent", "image", agent_image)]
    {
        if let Some(value) = value {
            config += &serde_saphyr::to_string(&json!({section: {key: value}}))?;
        }
    }
    let look = async {
        let mut spec = Spec::default();
        spec.cluster.zone_label = crate::audit::objects::ZONE.into();
        Install::on(&Cluster::existing(context.context("there is no --context")?, &spec).await?)
            .await
    };
    let install = look.await.inspect_err(|error| {
        progress::say(&format!(
            "warning: the install was not looked at: {}\nSo the features name only five of its Deployments, \
             and ask what only `enforced` on three zones promises.",
            describe(error)
        ));
    });
    Ok(features(install.ok().as_ref())
        .into_iter()
        .chain([(CONFIG.into(), config.into())])
        .collect())
}

impl Install {
    /// Deployments are picked by their release and not by their size, so that one with a single pod fails.
    async fn on(cluster: &Cluster) -> Result<Self> {
        let all = cluster.list::<Deployment>().await?;
        let of = |(namespace, release): (&'static str, &'static str)| {
            all.iter().filter(move |one| {
                one.namespace().as_deref() == Some(namespace)
                    && one
                        .annotations()
                        .get("meta.helm.sh/release-name")
                        .is_some_and(|its| its == release)
            })
        };
        let api =
            of(API).next().context("the namespace nvcf has no Deployment of the release `api`")?;
        let rules = api.spec.as_ref().and_then(|spec| {
            spec.template.spec.as_ref()?.affinity.as_ref()?.pod_anti_affinity.as_ref()
        });
        let required = rules
            .and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
        let (is_enforced, zones) =
            (required.is_some_and(|all| !all.is_empty()), cluster.nodes().await?.zones().len());
        let absent = REPLICATED.into_iter().filter(|release| of(*release).next().is_none());
        progress::say(&format!(
            "releases that are not installed, and so not checked: {}",
            listing(absent.map(|(_, release)| release))
        ));
        progress::say(match (is_enforced, zones) {
            (false, _) => {
                "its mode is not `enforced`, so it promises to survive the loss of a pod, and no more"
            }
            (true, ..3) => {
                "its mode is `enforced`, on fewer than three zones, so it promises to survive the loss of a node"
            }
            (true, _) => {
                "its mode is `enforced`, on three zones or more, so it promises to survive the loss of a zone"
            }
        });
        Ok(Self {
            deployments: REPLICATED.into_iter().flat_map(of).map(full_name).collect(),
            is_enforced,
            zones,
        })
    }

    fn promises(&self, feature: &Path) -> bool {
        match feature.to_str() {
            Some("node-loss.feature") => self.is_enforced,
            Some("zone-loss.feature") => self.is_enforced && self.zones >= 3,
            _ => true,
        }
    }

    /// Puts its Deployments in the place of each table's rows.
    fn fill(&self, feature: &str) -> String {
        let rows =
            String::from_iter(self.deployments.iter().map(|name| format!("      | {name} |\n")));
        let mut parts = feature.split(TABLE);
        let head = parts.next().unwrap_or_default().to_owned();
        parts.fold(head, |text, part| {
            let rest =
                part.split_inclusive('\n').skip_while(|line| line.trim_start().starts_with('|'));
            text + TABLE + &rows + &String::from_iter(rest)
        })
    }
}

fn features(install: Option<&Install>) -> Files {
    let promised =
        FEATURES.files().filter(|file| install.is_none_or(|install| install.promises(file.path())));
    let write = |file: &include_dir::File| {
        let text = String::from_utf8_lossy(file.contents());
        let text = install.map_or_else(|| text.to_string(), |install| install.fill(&text));
        (Path::new("features").join(file.path()), text.into())
    };
    promised.map(write).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn written(rule: &'static str, zones: usize) -> Files {
        let mut spec = Spec::default();
        spec.cluster.zone_label = "zone".into();
        let cluster = crate::cluster::fake::serve(spec, move |request| {
            let deployment = |(name, release, replicas)| {
                let pod = json!({"containers": [], "affinity": {"podAntiAffinity": {rule: [{"topologyKey": "k"}]}}});
                let metadata = json!({"namespace": "nvcf", "name": name, "annotations": {"meta.helm.sh/release-name": release}});
                json!({"metadata": metadata, "spec": {"replicas": replicas, "template": {"spec": pod}}})
            };
            let items = match request.contains("/nodes") {
                true => Vec::from_iter((0..zones).map(|zone| json!({"metadata": {"name": zone.to_string(), "labels": {"zone": zone.to_string()}}}))),
                false => [("the-api", "api", 2), ("lonely", "reval", 1), ("other", "ui", 2)].map(deployment).into(),
            };
            (200, json!({"metadata": {}, "items": items}))
        });
        features(Some(&Install::on(&cluster).await.unwrap()))
    }

    #[tokio::test]
    async fn the_features_ask_what_the_mode_promises_of_every_deployment_that_should_be_replicated()
    {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        for (rule, zones, expected) in [
            ("preferredDuringSchedulingIgnoredDuringExecution", 3, "pod-loss shape"),
            (REQUIRED, 2, "node-loss pod-loss shape"),
            (REQUIRED, 3, "node-loss pod-loss shape zone-loss"),
        ] {
            let files = written(rule, zones).await;
            let mut names = Vec::from_iter(
                files.iter().map(|(path, _)| path.file_stem().unwrap().to_str().unwrap()),
            );
            names.sort_unstable();
            assert_eq!(names.join(" "), expected);
            for (_, bytes) in files {
                let text = String::from_utf8(bytes).unwrap();
                assert!(
                    text.contains(&format!(
                        "{TABLE}      | nvcf/the-api |\n      | nvcf/lonely |\n\n"
                    )),
                    "{text}"
                );
            }
        }
    }
}
