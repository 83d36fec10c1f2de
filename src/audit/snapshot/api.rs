//! Lists a live cluster's objects. It sends nothing but GET requests.

use std::time::Duration;

use anyhow::Context;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Sink, settle};
use crate::audit::objects::{Digest, OBJECT_TYPES, Object, ObjectType};
use crate::cluster::error::is_forbidden;

const PAGE_SIZE: u32 = 500;
/// The client has no read timeout of its own.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// Kinds that are not listed, because a live cluster's pods and autoscalers give the same facts.
const SHOWN_BY_OTHERS: [&str; 4] = ["Job", "PriorityClass", "ScaledObject", "ZonefallDigest"];
/// An RBAC role from the first release cannot list these kinds. They are then reported as unjudged.
const OPTIONAL: [&str; 2] = ["CronJob", "HorizontalPodAutoscaler"];

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct PageMeta {
    r#continue: Option<String>,
}

/// Passes `sink` every object of every kind that the audit reads.
pub async fn list_all(client: &kube::Client, sink: &mut impl Sink) -> anyhow::Result<()> {
    for kind in OBJECT_TYPES.iter().filter(|kind| !SHOWN_BY_OTHERS.contains(&kind.name)) {
        match list(client, kind, sink).await {
            Err(error) if OPTIONAL.contains(&kind.name) && is_forbidden(&error) => {
                let mut digest =
                    Digest { of: kind.name.into(), unlisted: true, ..Digest::default() };
                digest.metadata.name = kind.plural.into();
                sink(Object::ZonefallDigest(Box::new(digest)));
            }
            listed => {
                listed.with_context(|| format!("could not list the cluster's {}", kind.plural))?
            }
        }
    }
    Ok(())
}

async fn list(
    client: &kube::Client,
    kind: &ObjectType,
    sink: &mut impl Sink,
) -> anyhow::Result<()> {
    let root = if kind.api_version.contains('/') { "apis" } else { "api" };
    let collection =
        kube::core::Request::new(format!("/{root}/{}/{}", kind.api_version, kind.plural));
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let answer =
            tokio::time::timeout(PAGE_TIMEOUT, client.request_text(collection.list(&params)?));
        let text = answer.await.context("the API server did not answer in time")??;
        let page: Page = serde_json::from_str(&text)?;
        for item in page.items.into_iter().flatten() {
            sink(settle(
                kind.namespaced.then_some(super::DEFAULT_NAMESPACE),
                (kind.parse)(item.get())?,
                None,
            ));
        }
        params.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
