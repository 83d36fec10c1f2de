//! The undo journal. It is written before each change and lives in the cluster, so that it survives
//! `kill -9` and another machine can heal. It is a Secret, since it may hold a copy of one.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Testbed, Undo};
use crate::cluster::error::{BadInput, describe};
use crate::cluster::host::progress;
use crate::cluster::{Cluster, NAMESPACE};

const NAME: &str = "zonefall-journal";
const KEY: &str = "journal.json";
const FORMAT: u32 = 1;

/// How long an undo is retried: long enough to outlast a restart of the API server.
const PERSISTENCE: Duration = Duration::from_secs(60);

/// What is still to be undone on one cluster, oldest first.
pub struct Journal {
    pub bed: Rc<Testbed>,
    entries: Vec<JournalEntry>,
    unreadable: Vec<Unreadable>,
}

/// One change, and how to undo it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// The node, or the pod as `namespace/name`, whose heal undoes this entry. `None` for a set-up step.
    pub victim: Option<String>,
    pub undo: Undo,
}

impl JournalEntry {
    /// Whether it stands for the probes' scratch area in a store.
    pub fn is_scratch(&self) -> bool {
        matches!(self.undo, Undo::RemoveScratch { .. })
    }
}

/// An entry that is garbled, or of a kind that this version does not know. It is kept as it is.
#[derive(Debug)]
struct Unreadable {
    text: Box<RawValue>,
    /// How many readable entries are older.
    place: usize,
}

impl Unreadable {
    /// The name at a JSON pointer. Text that does not look like a name is withheld, since it may be a secret.
    fn name(&self, pointer: &str) -> Option<String> {
        let entry: serde_json::Value = serde_json::from_str(self.text.get()).ok()?;
        let name = entry.pointer(pointer)?.as_str()?;
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-./".contains(c);
        (name.len() <= 317 && name.chars().all(plain)).then(|| name.into())
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    entries: T,
}

impl Journal {
    /// Reads what earlier runs have left in it. Fails unless every entry can be read.
    pub async fn open(bed: &Rc<Testbed>) -> Result<Self> {
        let journal = Self::open_lenient(bed).await?;
        journal
            .expect_readable()
            .context("an earlier run did not clean up; run `zonefall heal`")?;
        Ok(journal)
    }

    /// Reads the entries that this version understands. Later saves preserve the unreadable entries.
    pub async fn open_lenient(bed: &Rc<Testbed>) -> Result<Self> {
        let cluster = &bed.cluster;
        let secret = cluster.get::<Secret>(Some(NAMESPACE), NAME).await?;
        let bytes = secret.and_then(|secret| secret.data?.remove(KEY));
        let parsed = bytes.map(|bytes| parse(&bytes.0)).transpose().map_err(|error| {
            if error.is::<BadInput>() { error } else { anyhow!("{error}\n{}", way_out(cluster)) }
        });
        let parsed = parsed.with_context(|| format!("reading the Secret {NAMESPACE}/{NAME}"))?;
        let (entries, unreadable) = parsed.unwrap_or_default();
        Ok(Self { bed: bed.clone(), entries, unreadable })
    }

    /// When its oldest change was noted, by the API server's clock.
    pub async fn began(&self) -> Option<Time> {
        self.bed
            .cluster
            .get::<Secret>(Some(NAMESPACE), NAME)
            .await
            .ok()??
            .metadata
            .creation_timestamp
    }

    /// The entries that can be read.
    pub fn entries(&self) -> &[JournalEntry] {
        &self.entries
    }

    /// The nodes and pods under a fault whose undo is of the chosen kind.
    pub fn victims_of(&self, chosen: fn(&Undo) -> bool) -> BTreeSet<String> {
        let entries = self.entries.iter().filter(|entry| chosen(&entry.undo));
        entries.filter_map(|entry| entry.victim.clone()).collect()
    }

    /// The nodes and pods that a fault has put out of service.
    pub fn lost(&self) -> BTreeSet<String> {
        self.victims_of(Undo::is_outage)
    }

    /// Whether anything is still to be undone on this node or pod.
    pub fn holds(&self, victim: &str) -> bool {
        self.entries.iter().any(|entry| entry.victim.as_deref() == Some(victim))
            || self.unreadable.iter().any(|entry| entry.name("/victim").as_deref() == Some(victim))
    }

    /// Fails if an entry cannot be read, and tells which and what to do.
    pub fn expect_readable(&self) -> Result<()> {
        if self.unreadable.is_empty() {
            return Ok(());
        }
        let line = |(older, entry): (usize, &Unreadable)| {
            let kind = entry.name("/undo/do").map_or("garbled".into(), |kind| format!("`{kind}`"));
            let victim =
                entry.name("/victim").map(|name| format!(" on {name}")).unwrap_or_default();
            format!("\n  entry {}: {kind}{victim}", entry.place + older + 1)
        };
        let lines: String = self.unreadable.iter().enumerate().map(line).collect();
        bail!(
            "the undo journal has entries that this zonefall cannot read, and so cannot undo:{lines}\n{}",
            way_out(&self.bed.cluster)
        )
    }

    /// Fails if an earlier run has left something to undo.
    pub fn expect_empty(&self) -> Result<()> {
        self.expect_readable()?;
        if self.entries.is_empty() {
            return Ok(());
        }
        let left: Vec<_> = self.entries.iter().map(|entry| format!("\n  {}", entry.undo)).collect();
        bail!("an earlier run did not clean up; run `zonefall heal`, which will:{}", left.concat())
    }

    /// Writes down how to undo changes that are about to be made.
    pub async fn note(&mut self, entries: impl IntoIterator<Item = JournalEntry>) -> Result<()> {
        for entry in entries {
            if !self.entries.contains(&entry) {
                self.entries.push(entry);
            }
        }
        self.save().await.context("writing the undo journal")
    }

    /// Writes down how to undo a set-up.
    pub async fn note_set_up(&mut self, undo: Undo) -> Result<()> {
        self.note([JournalEntry { victim: None, undo }]).await
    }

    /// Undoes the chosen entries, newest first, and removes them. An entry whose undo fails stays in the
    /// journal, does not block the others, and is named in the error.
    pub async fn undo(&mut self, chosen: impl Fn(&JournalEntry) -> bool) -> Result<()> {
        let (mut left, mut unsaved) = (String::new(), false);
        let chosen: Vec<_> = self.entries.iter().filter(|entry| chosen(entry)).cloned().collect();
        for entry in chosen.into_iter().rev() {
            let attempt = || async { entry.undo.apply(&self.bed).await.map(Ok) };
            let what = entry.undo.to_string();
            match progress::during(
                &what,
                self.bed.cluster.poll("it to work", PERSISTENCE, attempt, |_| ()),
            )
            .await
            {
                Ok(()) => {
                    self.forget(|other| *other == entry);
                    // A journal that cannot be written is no reason to leave a fault in place.
                    unsaved = self.save().await.is_err();
                }
                Err(error) => left += &format!("\n  {what}: {}", describe(&error)),
            }
        }
        if unsaved && let Err(error) = self.save_patiently().await {
            left += &format!("\n  strike what is done from the journal: {}", describe(&error));
        }
        if !left.is_empty() {
            bail!("the heal failed; mend the cause and run `zonefall heal`. Still to do:{left}");
        }
        Ok(())
    }

    /// Removes entries that have been undone, and saves the journal.
    pub async fn strike(&mut self, done: impl Fn(&JournalEntry) -> bool) -> Result<()> {
        self.forget(done);
        self.save_patiently().await
    }

    fn forget(&mut self, done: impl Fn(&JournalEntry) -> bool) {
        for Unreadable { place, .. } in &mut self.unreadable {
            *place = self.entries.iter().take(*place).filter(|entry| !done(entry)).count();
        }
        self.entries.retain(|entry| !done(entry));
    }

    async fn save_patiently(&self) -> Result<()> {
        let save = || async { self.save().await.map(Ok) };
        self.bed.cluster.until("the undo journal to be written", PERSISTENCE, save).await
    }

    async fn save(&self) -> Result<()> {
        let backend = &self.bed.cluster.backend;
        if self.entries.is_empty() && self.unreadable.is_empty() {
            return Ok(backend.put_secret(NAME, None).await?);
        }
        let entries = self.entries.iter().map(serde_json::value::to_raw_value);
        let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
        for Unreadable { text, place } in self.unreadable.iter().rev() {
            entries.insert(*place, text.clone());
        }
        let stored = serde_json::to_vec(&Stored { format: FORMAT, entries })?;
        let mut secret = Secret {
            data: Some([(KEY.into(), k8s_openapi::ByteString(stored))].into()),
            ..Secret::default()
        };
        secret.metadata.name = Some(NAME.into());
        Ok(backend.put_secret(NAME, Some(secret)).await?)
    }
}

fn parse(bytes: &[u8]) -> Result<(Vec<JournalEntry>, Vec<Unreadable>)> {
    // The parser's own message may quote the journal.
    let garbled = |_| anyhow!("it is garbled as a whole, so no entry of it can be undone");
    let Stored { format, entries } =
        serde_json::from_slice::<Stored<&RawValue>>(bytes).map_err(garbled)?;
    if format > FORMAT {
        bail!(BadInput(format!(
            "it has format {format}, from a later zonefall; heal with that one"
        )));
    }
    let (mut readable, mut unreadable) = (Vec::new(), Vec::new());
    for text in serde_json::from_str::<Vec<Box<RawValue>>>(entries.get()).map_err(garbled)? {
        match serde_json::from_str(text.get()) {
            Ok(entry) => readable.push(entry),
            Err(_) => unreadable.push(Unreadable { text, place: readable.len() }),
        }
    }
    Ok((readable, unreadable))
}

/// What to do about a journal that cannot be read.
fn way_out(cluster: &Cluster) -> String {
    if cluster.is_own {
        return "Heal with the zonefall that wrote it, or delete the cluster with `zonefall down`."
            .into();
    }
    let context = shlex::try_quote(&cluster.context).unwrap_or_default();
    let kubectl = format!("kubectl --context {context} --namespace {NAMESPACE}");
    format!(
        "Heal with the zonefall that wrote it. Or read it, minding that it may hold secrets:\n  \
         {kubectl} get secret {NAME} -o go-template='{{{{index .data \"{KEY}\" | base64decode}}}}'\n\
         then undo what is left by hand, and delete it:\n  \
         {kubectl} delete secret {NAME}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_of_format_1_opens_whole() {
        let stored = include_str!("../../tests/fixtures/released/journal.json");
        let (entries, _) = parse(stored.as_bytes()).unwrap();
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
