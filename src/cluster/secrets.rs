//! Reading the stack's secrets, so that they can be taken out of its logs.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ListParams;

use super::error::{describe, listing};
use super::host::{progress, secret};
use super::spec::{Layer, SecretRef, Spec};
use super::{Cluster, NAMESPACE};

/// Helm keeps each revision of a release in such a Secret. It is large and compressed, and no pod
/// reads it.
const HELM_RELEASE: &str = "helm.sh/release.v1";
const PATIENCE: Duration = Duration::from_secs(10);

static LOGS_ARE_WANTED: AtomicBool = AtomicBool::new(false);

/// Keeps pods' logs from now on even where they may hold a secret, as `--logs` asks.
pub fn keep_all_logs() {
    LOGS_ARE_WANTED.store(true, Ordering::Relaxed);
}

/// Why some secrets are not known.
#[derive(Default)]
pub struct Unknown {
    /// The API server refused, or did not answer.
    unread: Option<String>,
    /// A target's secret is not where the config says.
    missing: Option<String>,
}

/// A secret's value, or what is missing.
pub async fn look_up(cluster: &Cluster, reference: &SecretRef) -> Result<Result<String, String>> {
    let (name, key) = match reference {
        SecretRef::Env(variable) => {
            return Ok(std::env::var(variable)
                .map_err(|_| format!("the environment variable {variable}, which is not set")));
        }
        SecretRef::Secret { secret, key } => (secret, key),
    };
    let Some(secret) = cluster.get::<Secret>(Some(&name.namespace), &name.name).await? else {
        return Ok(Err(format!("the Secret {name}, which does not exist")));
    };
    let data = secret.data.unwrap_or_default();
    Ok(match data.get(key) {
        Some(bytes) => String::from_utf8(bytes.0.clone())
            .map_err(|_| format!("text in the key `{key}` of the Secret {name}")),
        None => Err(format!(
            "the key `{key}` of the Secret {name}, which has: {}",
            listing(data.keys())
        )),
    })
}

/// Adds the targets' secrets, and every Secret in the stack's namespaces, to the known ones.
pub async fn learn_all(cluster: &Cluster) -> Unknown {
    let Spec { services, stack, secrets, .. } = &*cluster.spec;
    // Every report shows these names, so they are not redacted even if a Secret holds the same word.
    let mut names = cluster.spec.namespaces();
    names.extend(services.keys().chain(services.values().flatten().map(|one| &one.name)).cloned());
    for layer in stack {
        if let Layer::Helm(helm) = layer {
            names.insert(helm.release.clone());
            // A run that deploys nothing never passes these values to Helm, but the stack may hold them.
            helm.set.values().for_each(|value| secret::known().hide_helm_value(value));
        }
    }
    names.iter().for_each(|name| secret::known().spare(name));
    let of_targets = secrets.iter().map(async |reference| {
        let value = look_up(cluster, reference).await?;
        Ok(value.map(|value| secret::known().hide(value.as_bytes())).err())
    });
    let of_namespaces = cluster.scopes().into_iter().map(async |namespace| {
        let others = ListParams::default().fields(&format!("type!={HELM_RELEASE}"));
        cluster.select(namespace, others).await?.into_iter().for_each(learn);
        Ok(None)
    });
    let (of_targets, of_namespaces) = tokio::join!(
        futures::future::join_all(of_targets.map(in_time)),
        futures::future::join_all(of_namespaces.map(in_time))
    );
    let mut unknown = Unknown::default();
    for answer in of_targets.into_iter().chain(of_namespaces) {
        match answer {
            Ok(missing) => unknown.missing = unknown.missing.or(missing),
            Err(error) => unknown.unread = unknown.unread.or(Some(describe(&error))),
        }
    }
    unknown
}

/// Takes every secret of the stack out of text from the cluster, such as a command's output.
pub async fn redact(cluster: &Cluster, text: &str) -> String {
    learn_all(cluster).await;
    secret::clear(text)
}

/// Learns the secrets, and says whether pods' logs may be saved.
pub async fn may_save_logs(cluster: &Cluster) -> bool {
    allows(objection_to_logs(cluster, learn_all(cluster).await))
}

/// Learns the secrets, and says whether an error may quote the log of a pod that is not ready.
/// A stack that has not come up may not have made a target's Secret yet, so that is no bar.
pub async fn may_quote_logs(cluster: &Cluster) -> bool {
    allows(objection_to_logs(cluster, Unknown { missing: None, ..learn_all(cluster).await }))
}

fn objection_to_logs(cluster: &Cluster, unknown: Unknown) -> Option<String> {
    if cluster.is_own {
        unknown.objection()
    } else {
        Some("zonefall did not create this cluster".into())
    }
}

impl Unknown {
    fn objection(self) -> Option<String> {
        let unread = self.unread.map(|why| format!("the stack's Secrets cannot be read ({why})"));
        unread.or(self.missing.map(|what| format!("a target needs {what}")))
    }
}

fn allows(objection: Option<String>) -> bool {
    static TOLD: Once = Once::new();
    let Some(why) = objection.filter(|_| !LOGS_ARE_WANTED.load(Ordering::Relaxed)) else {
        return true;
    };
    TOLD.call_once(|| {
        progress::say(&format!(
            "note: pods' logs are left out, because they may hold secrets and {why}; \
             `run` and `explore` keep them with --logs"
        ))
    });
    false
}

async fn in_time(work: impl Future<Output = Result<Option<String>>>) -> Result<Option<String>> {
    tokio::time::timeout(PATIENCE, work).await?
}

fn learn(one: Secret) {
    let namespace = one.namespace().unwrap_or_default();
    // The undo journal is a Secret too, and is full of the names of nodes.
    if namespace == NAMESPACE || one.type_.as_deref() == Some(HELM_RELEASE) {
        return;
    }
    let mut known = secret::known();
    known.spare(&namespace);
    one.data.iter().flatten().for_each(|(_, value)| known.hide(&value.0));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::fake;
    use crate::cluster::spec::ObjectName;

    /// What would keep logs from being saved on a cluster of ours, if the API server gave these
    /// statuses for a list of Secrets and for a target's Secret.
    async fn objection(list: u16, get: u16) -> Option<String> {
        let secret = ObjectName::parse("elsewhere/login").unwrap();
        let spec = Spec {
            secrets: vec![SecretRef::Secret { secret, key: "word".into() }],
            ..Spec::default()
        };
        let cluster = fake::serve(spec, move |head| {
            let code = if head.contains("/secrets/login") { get } else { list };
            let reason = if code == 404 { "NotFound" } else { "Forbidden" };
            let body = match code {
                200 => json!({"metadata": {}, "items": [], "data": {"word": "c2VzYW1lLTE="}}),
                _ => {
                    json!({"status": "Failure", "code": code, "reason": reason, "message": reason})
                }
            };
            (code, body)
        });
        learn_all(&cluster).await.objection()
    }

    #[tokio::test]
    async fn any_secret_that_cannot_be_read_keeps_logs_from_being_saved() {
        assert_eq!(objection(200, 200).await, None);
        assert_eq!(secret::clear("open sesame-1"), "open [secret]");
        for (list, get, why) in [
            (403, 200, "cannot be read (Forbidden)"),
            (200, 403, "cannot be read (Forbidden)"),
            (200, 404, "elsewhere/login, which does not exist"),
        ] {
            assert!(objection(list, get).await.unwrap().contains(why), "{list} {get}");
        }
    }
}
