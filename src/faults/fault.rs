//! The one trait that a fault implements, and a fault as the list and the journal hold it.

use std::fmt::Display;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::victims::Victims;
use super::{FAULTS, Injector, Landing};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::plan::config::Config;
use crate::plan::faults::FaultType;
use crate::plan::sentences::{Dose, Scope};

/// The rights that a fault takes on a cluster that zonefall did not create, or why it cannot be done.
pub type Rights = Result<&'static [Need], &'static str>;

pub const ONLY_ON_KIND: Rights = Err("only a kind cluster that zonefall created can do that");

/// All that one fault is told beside its victims.
pub struct Order {
    /// Numbers it in its scenario.
    pub id: usize,
    pub action: &'static FaultType,
    pub dose: Dose,
    /// For a fault of one link, its far end.
    pub peers: Option<Victims>,
    /// How many entries the journal had before it.
    pub earlier: usize,
}

impl Order {
    /// What follows the action in a report, such as `zone zone-a by 200ms`.
    pub fn words(&self, victims: &Victims) -> String {
        let ends = match &self.peers {
            Some(peers) => format!("between {} and {}", victims.label, peers.label),
            None => victims.label.clone(),
        };
        match self.dose {
            Dose::Whole => ends,
            Dose::Delay(delay) => format!("{ends} by {}", humantime::format_duration(delay)),
            Dose::Loss(percent) => format!("{ends} at {percent}%"),
        }
    }
}

/// `inject`, `confirm` and `undo` have no defaults, so a new fault cannot forget one.
pub(super) trait Fault: 'static {
    const TYPE: FaultType;

    /// What it writes in the journal for a victim, tagged with `do`. It displays as the undo.
    /// Faults that write the same entry must treat it alike.
    type Entry: Serialize + DeserializeOwned + Display;

    fn rights(scope: Scope, config: &Config) -> Rights;

    /// Does what takes time and harms nobody, before the fault counts as begun.
    async fn prepare(_: &mut Injector<'_>, _: &Victims, _: &Order) -> Result<()> {
        Ok(())
    }

    /// Acts on all victims at once, when its entries have been written.
    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &Order,
    ) -> Result<Landing>;

    /// Whether it is in effect, by a look at the effect.
    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation>;

    /// Is safe to repeat, and safe if the fault was never done.
    async fn undo(entry: &Self::Entry, cluster: &Cluster) -> Result<()>;

    fn effect(entry: &Self::Entry) -> Effect;
}

/// What has become of a victim until its entry is undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It goes on working.
    InService,
    /// It works as well as it can. With `held`, it must be confirmed as [`Effect::Held`] must.
    Impaired { held: bool },
    /// It is out of service, whatever Kubernetes believes.
    Out,
    /// The same, but the fault undoes itself unless it is confirmed again and again.
    Held,
    /// It is switched off, and boots anew.
    Off,
}

type Pending<'a, T> = LocalBoxFuture<'a, Result<T>>;
type Phase<T> = for<'a> fn(&'a mut Injector<'_>, &'a Victims, &'a Order) -> Pending<'a, T>;

/// A [`Fault`] without its types.
pub struct Listed {
    pub action: FaultType,
    pub rights: fn(Scope, &Config) -> Rights,
    prepare: Phase<()>,
    inject: Phase<Landing>,
    read: fn(&Value) -> Option<(String, Effect)>,
    confirm: for<'a> fn(&'a Value, &'a Cluster) -> Pending<'a, Observation>,
    undo: for<'a> fn(&'a Value, &'a Cluster) -> Pending<'a, ()>,
}

impl Listed {
    pub(super) const fn of<F: Fault>() -> Self {
        Self {
            action: F::TYPE,
            rights: F::rights,
            prepare: |injector, victims, order| {
                Box::pin(async move { F::prepare(injector, victims, order).await })
            },
            inject: |injector, victims, order| {
                Box::pin(async move { F::inject(injector, victims, order).await })
            },
            read: |entry| {
                let entry = F::Entry::deserialize(entry).ok()?;
                Some((entry.to_string(), F::effect(&entry)))
            },
            confirm: |entry, cluster| {
                Box::pin(async move { F::confirm(&F::Entry::deserialize(entry)?, cluster).await })
            },
            undo: |entry, cluster| {
                Box::pin(async move { F::undo(&F::Entry::deserialize(entry)?, cluster).await })
            },
        }
    }
}

/// An entry of the journal that one of the listed faults can read.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct FaultEntry {
    stored: Value,
    /// The fault's place in the list.
    reader: usize,
    pub words: String,
    pub effect: Effect,
}

impl FaultEntry {
    /// As the type that its fault wrote it in.
    pub fn typed<E: DeserializeOwned>(&self) -> Option<E> {
        E::deserialize(&self.stored).ok()
    }
}

impl TryFrom<Value> for FaultEntry {
    type Error = anyhow::Error;

    fn try_from(stored: Value) -> Result<Self> {
        let mut faults = FAULTS.iter().enumerate();
        match faults.find_map(|(reader, fault)| Some((reader, (fault.read)(&stored)?))) {
            Some((reader, (words, effect))) => Ok(Self { stored, reader, words, effect }),
            None => anyhow::bail!("no fault can read this entry"),
        }
    }
}

impl Serialize for FaultEntry {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stored.serialize(serializer)
    }
}

/// Does faults and undoes them, as a nemesis does in Jepsen. The tests simulate one.
#[async_trait(?Send)]
pub trait Nemesis {
    async fn prepare(
        &self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &Order,
    ) -> Result<()>;
    async fn inject(
        &self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &Order,
    ) -> Result<Landing>;
    async fn confirm(&self, entry: &FaultEntry, cluster: &Cluster) -> Result<Observation>;
    async fn undo(&self, entry: &FaultEntry, cluster: &Cluster) -> Result<()>;
}

/// The nemesis that does each fault as its own file says.
pub struct RealFaults;

#[async_trait(?Send)]
impl Nemesis for RealFaults {
    async fn prepare(
        &self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &Order,
    ) -> Result<()> {
        (listed(order.action)?.prepare)(injector, victims, order).await
    }

    async fn inject(
        &self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &Order,
    ) -> Result<Landing> {
        (listed(order.action)?.inject)(injector, victims, order).await
    }

    async fn confirm(&self, entry: &FaultEntry, cluster: &Cluster) -> Result<Observation> {
        (FAULTS[entry.reader].confirm)(&entry.stored, cluster).await
    }

    async fn undo(&self, entry: &FaultEntry, cluster: &Cluster) -> Result<()> {
        (FAULTS[entry.reader].undo)(&entry.stored, cluster).await
    }
}

fn listed(action: &FaultType) -> Result<&'static Listed> {
    FAULTS
        .iter()
        .find(|fault| fault.action == *action)
        .with_context(|| format!("{action} is no fault"))
}

/// The rights that a fault takes on a cluster that zonefall did not create.
pub fn rights(action: &FaultType, scope: Scope, config: &Config) -> Rights {
    listed(action).map_or(ONLY_ON_KIND, |fault| (fault.rights)(scope, config))
}

/// An observation that `holds`, or else says what was seen.
pub fn expect(holds: bool, otherwise: String) -> Observation {
    if holds { Ok(()) } else { Err(otherwise) }
}
