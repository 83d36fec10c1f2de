//! A kind of target, with its driver.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::discovery::Discovery;
use super::{Driver, KINDS};
use crate::audit::StoreRules;
use crate::plan::config::shape::Key;
use crate::plan::targets::{Ability, ClientSettings, Levels, Read, Settings, Target, TargetKind};

pub struct Kind {
    pub plan: TargetKind,
    pub discovery: Discovery,
    /// The audit rules that are specific to this kind.
    pub audit: StoreRules,
    decode: fn(Value) -> serde_json::Result<Arc<dyn Settings>>,
    driver: fn(&dyn Any) -> Option<&dyn Driver>,
}

impl Kind {
    /// A kind whose driver is a `D`. It has no level, victim or audit rule of its own.
    pub const fn of<D: Driver + DeserializeOwned>(
        (name, doc): (&'static str, &'static str),
        keys: &'static [Key],
        read: Read,
        abilities: &'static [Ability],
        discovery: Discovery,
    ) -> Self {
        let levels = Levels { write: &[], read: &[], usual: "" };
        Self {
            plan: TargetKind { name, doc, keys, read, abilities, levels, victims: &[] },
            discovery,
            audit: |_| Vec::new(),
            decode: |settings| Ok(Arc::new(serde_json::from_value::<D>(settings)?)),
            driver: |settings| Some(settings.downcast_ref::<D>()?),
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| kind.plan.name == name)
    }
}

pub fn driver(target: &Target) -> Result<&dyn Driver> {
    KINDS
        .iter()
        .find_map(|kind| (kind.driver)(&*target.settings))
        .context("the target has no driver")
}

/// The wire format in which a target is sent to an agent.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    /// One kind's name, with the settings.
    kind: BTreeMap<String, Value>,
    rate: u32,
    timeout: Duration,
    #[serde(default)]
    client: ClientSettings,
}

impl Sent {
    pub fn write<S: Serializer>(target: &Target, to: S) -> Result<S::Ok, S::Error> {
        let kind = [(target.kind.name.into(), (*target.settings).to_json())].into();
        Self { kind, rate: target.rate, timeout: target.timeout, client: target.client }
            .serialize(to)
    }

    pub fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Target, D::Error> {
        let Self { mut kind, rate, timeout, client } = Self::deserialize(from)?;
        let (name, settings) = kind.pop_first().unwrap_or_default();
        let kind =
            Kind::named(&name).ok_or_else(|| Error::custom("there is no such kind of target"))?;
        let settings = (kind.decode)(settings).map_err(Error::custom)?;
        Ok(Target { kind: &kind.plan, settings, rate, timeout, client })
    }
}
