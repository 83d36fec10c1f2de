//! The few requests that the comparison makes, many at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::case::MARK;

/// A method, a path and a body.
pub type Call = (&'static str, String, Value);

pub struct Api(kube::Client);

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn path(kind: &str) -> String {
    let scope = match kind {
        "Namespace" | "Node" | "PersistentVolume" => String::new(),
        _ => format!("namespaces/{MARK}/"),
    };
    format!("/api/v1/{scope}{}s", kind.to_lowercase())
}

pub fn create(object: &Value) -> Call {
    ("POST", path(object["kind"].as_str().unwrap()), object.clone())
}

pub fn delete(kind: &str, name: &str, grace: u32) -> Call {
    ("DELETE", format!("{}/{name}", path(kind)), json!({"gracePeriodSeconds": grace}))
}

pub fn patch_node(name: &str, patch: Value) -> Call {
    let part = if patch["status"].is_null() { "" } else { "/status" };
    ("PATCH", format!("{}/{name}{part}", path("Node")), patch)
}

/// The scheduler learns of nodes and of pods by separate watches, so give it a moment.
async fn pause() {
    tokio::time::sleep(Duration::from_millis(500)).await;
}

impl Api {
    pub async fn connect(kubeconfig: &str) -> Result<Self> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let options =
            KubeConfigOptions { context: Some("kind-zonefall".into()), ..Default::default() };
        let config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &options)
                .await?;
        Ok(Self(config.try_into()?))
    }

    async fn call(&self, (method, path, body): Call) -> Result<String> {
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", kind);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        Ok(self.0.request_text(request.body(body)?).await?)
    }

    pub async fn all(&self, calls: impl IntoIterator<Item = Call>) -> Result<()> {
        let answers = stream::iter(calls).map(|call| self.call(call)).buffer_unordered(16);
        answers.try_collect::<Vec<_>>().await.map(drop)
    }

    /// The API server's list of the test's objects of a kind.
    pub async fn text(&self, kind: &str) -> Result<String> {
        self.call(("GET", format!("{}?labelSelector={MARK}", path(kind)), Value::Null)).await
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let mut list: Value = serde_json::from_str(&self.text(kind).await?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Waits until none of the test's objects of a kind fails a test.
    pub async fn until(&self, kind: &str, done: fn(&Value) -> bool) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !self.list(kind).await?.iter().all(done) {
            ensure!(Instant::now() < deadline, "timed out waiting for a {kind}");
            pause().await;
        }
        Ok(())
    }

    /// Deletes the test's objects of a kind, and waits until they are gone.
    pub async fn clear(&self, kind: &str) -> Result<()> {
        let objects = self.list(kind).await?;
        self.all(objects.iter().map(|object| delete(kind, name(object), 0))).await?;
        self.until(kind, |_| false).await
    }

    /// Offers pods to the scheduler. Returns those that it refuses, deleted again, with its reason.
    ///
    /// One pod's arrival may let in another, after a back-off. Offering the refused ones afresh,
    /// until a round places none of their workload, gets there with no guess at how long to wait.
    pub async fn schedule(&self, mut pods: Vec<Value>) -> Result<BTreeMap<String, String>> {
        let mut refused = BTreeMap::new();
        while !pods.is_empty() {
            pause().await;
            self.all(pods.iter().map(create)).await?;
            let answers = self.answers(&pods).await?;
            let (failed, placed): (Vec<_>, Vec<_>) =
                pods.into_iter().partition(|pod| answers[name(pod)].is_some());
            self.all(failed.iter().map(|pod| delete("Pod", name(pod), 0))).await?;
            let app = |pod: &Value| pod["metadata"]["labels"]["app"].clone();
            let last: Vec<_>;
            (pods, last) = failed
                .into_iter()
                .partition(|pod| placed.iter().any(|other| app(other) == app(pod)));
            refused.extend(
                last.iter().map(|pod| (name(pod).to_owned(), answers[name(pod)].clone().unwrap())),
            );
        }
        Ok(refused)
    }

    /// By pod, nothing if it got a node, or else why not.
    async fn answers(&self, pods: &[Value]) -> Result<BTreeMap<String, Option<String>>> {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            pause().await;
            let mut answers = BTreeMap::new();
            for pod in self.list("Pod").await? {
                let condition = &pod["status"]["conditions"][0];
                if pod["spec"]["nodeName"].is_string() {
                    answers.insert(name(&pod).to_owned(), None);
                } else if condition["reason"] == "Unschedulable" {
                    answers.insert(name(&pod).to_owned(), Some(condition["message"].to_string()));
                }
            }
            if pods.iter().all(|pod| answers.contains_key(name(pod))) {
                return Ok(answers);
            }
            ensure!(Instant::now() < deadline, "the scheduler did not answer for every pod");
        }
    }
}
