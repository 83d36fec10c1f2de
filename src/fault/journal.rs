//! The undo journal. It is written before each change and lives in the cluster, so that it survives
//! `kill -9` and another machine can heal. It is a Secret, since it may hold a copy of one.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde::{Deserialize, Serialize};

use super::Undo;
use crate::cluster::{Cluster, NAMESPACE, unless_gone};
use crate::config::Config;
use crate::error::{BadInput, describe};
use crate::host::progress;

const NAME: &str = "zonefall-journal";
const KEY: &str = "journal.json";
const FORMAT: u32 = 1;

/// An undo outlasts a restart of the API server.
const PERSISTENCE: Duration = Duration::from_secs(60);

/// What is still to be undone on one cluster, oldest first.
pub struct Journal {
    cluster: Cluster,
    entries: Vec<Entry>,
}

/// One change, and how to undo it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The node, or the pod as `namespace/name`, whose heal undoes it. A set-up has none.
    pub victim: Option<String>,
    pub undo: Undo,
}

impl Entry {
    /// Whether it stands for the probes' keyspace, stream or mount.
    pub fn is_space(&self) -> bool {
        matches!(self.undo, Undo::RemoveSpace { .. })
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    entries: T,
}

impl Journal {
    /// Reads what earlier runs have left in it.
    pub async fn open(cluster: &Cluster) -> Result<Self> {
        let secret = cluster.api::<Secret>(NAMESPACE).get_opt(NAME).await?;
        let bytes = secret.and_then(|secret| secret.data?.remove(KEY));
        let entries = bytes.map(|bytes| parse(&bytes.0)).transpose();
        let entries = entries.with_context(|| format!("reading the Secret {NAMESPACE}/{NAME}"))?;
        Ok(Self { cluster: cluster.clone(), entries: entries.unwrap_or_default() })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Fails if an earlier run has left something to undo.
    pub fn expect_empty(&self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let left: Vec<_> = self.entries.iter().map(|entry| format!("\n  {}", entry.undo)).collect();
        bail!("an earlier run did not clean up; run `zonefall heal`, which will:{}", left.concat())
    }

    /// Writes down how to undo changes that are about to be made.
    pub async fn note(&mut self, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        for entry in entries {
            if !self.entries.contains(&entry) {
                self.entries.push(entry);
            }
        }
        self.save().await.context("writing the undo journal")
    }

    /// Writes down how to undo a set-up.
    pub async fn note_set_up(&mut self, undo: Undo) -> Result<()> {
        self.note([Entry { victim: None, undo }]).await
    }

    /// Undoes the chosen entries, newest first, and strikes them. One that cannot be undone stays,
    /// does not hold up the others, and is named in the error.
    pub async fn undo(&mut self, config: &Config, chosen: impl Fn(&Entry) -> bool) -> Result<()> {
        let mut left = String::new();
        for index in (0..self.entries.len()).rev() {
            let entry = self.entries[index].clone();
            if !chosen(&entry) {
                continue;
            }
            let attempt = || async { entry.undo.apply(&self.cluster, config).await.map(Ok) };
            let what = entry.undo.to_string();
            match progress::during(
                &what,
                self.cluster.poll("it to work", PERSISTENCE, attempt, |_| ()),
            )
            .await
            {
                Ok(()) => self.strike(|other| *other == entry).await?,
                Err(error) => left += &format!("\n  {what}: {}", describe(&error)),
            }
        }
        if !left.is_empty() {
            bail!("the heal failed; mend the cause and run `zonefall heal`. Still to do:{left}");
        }
        Ok(())
    }

    /// Strikes entries that have been undone.
    pub async fn strike(&mut self, done: impl Fn(&Entry) -> bool) -> Result<()> {
        self.entries.retain(|entry| !done(entry));
        let save = || async { self.save().await.map(Ok) };
        self.cluster.until("the undo journal to be written", PERSISTENCE, save).await
    }

    async fn save(&self) -> Result<()> {
        let api = self.cluster.api::<Secret>(NAMESPACE);
        if self.entries.is_empty() {
            return Ok(unless_gone(api.delete(NAME, &DeleteParams::default()).await)?);
        }
        let stored = serde_json::to_vec(&Stored { format: FORMAT, entries: &self.entries })?;
        let mut secret = Secret {
            data: Some([(KEY.into(), k8s_openapi::ByteString(stored))].into()),
            ..Secret::default()
        };
        secret.metadata.name = Some(NAME.into());
        api.patch(NAME, &PatchParams::apply("zonefall").force(), &Patch::Apply(secret)).await?;
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Entry>> {
    let Stored { format, entries } = serde_json::from_slice::<Stored<serde_json::Value>>(bytes)?;
    if format > FORMAT {
        bail!(BadInput(format!(
            "it has format {format}, from a later zonefall; heal with that one"
        )));
    }
    Ok(serde_json::from_value(entries)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_of_format_1_opens_whole() {
        let stored = include_str!("../../tests/fixtures/journal-1.json");
        let entries = parse(stored.as_bytes()).unwrap();
        let written = serde_json::to_value(Stored { format: 1, entries: &entries }).unwrap();
        assert_eq!(written, serde_json::from_str::<serde_json::Value>(stored).unwrap());
        assert_eq!(entries[0].undo.to_string(), "uncordon the node w1");
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = parse(br#"{"format": 2, "entries": {"new": "shape"}}"#).unwrap_err();
        assert!(error.to_string().contains("format 2"), "{error}");
    }
}
