//! A container. Its command and environment may hold secrets, so the audit keeps only whether they make it a
//! voter, and how long it sleeps before it stops.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Port, Present, Requirements, is_default};
use crate::audit::systems::{Settings, System};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Requirements,
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<Port>,
    #[serde(skip_serializing_if = "is_default")]
    pub restart_policy: String,
    #[serde(skip_serializing_if = "is_default")]
    pub readiness_probe: Option<Probe>,
    #[serde(skip_serializing_if = "is_default")]
    pub startup_probe: Option<Present>,
    /// The seconds that its preStop hook sleeps.
    #[serde(skip_serializing_if = "is_default")]
    pub zonefall_sleeps: Option<u64>,
    /// Whether its command and environment make it a voter, if they say.
    #[serde(skip_serializing_if = "is_default")]
    pub zonefall_votes: Option<bool>,
}

shapes! {
    /// A probe, without its path, headers or command.
    struct Probe {
        tcp_socket: Option<Present>,
    }
}

/// A container as written. `command`, `args` and `env` stay unparsed, as few images need them read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a mapping")]
struct Given<'a> {
    name: Option<String>,
    image: Option<String>,
    resources: Option<Requirements>,
    ports: Option<Vec<Option<Port>>>,
    restart_policy: Option<String>,
    readiness_probe: Option<Probe>,
    startup_probe: Option<Present>,
    lifecycle: Option<Value>,
    zonefall_sleeps: Option<u64>,
    zonefall_votes: Option<bool>,
    #[serde(borrow)]
    command: Option<&'a RawValue>,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
    #[serde(borrow)]
    env: Option<&'a RawValue>,
}

impl Given<'_> {
    fn sleeps(&self) -> Option<u64> {
        let hook = &self.lifecycle.as_ref()?["preStop"];
        let in_command = || {
            let line = hook["exec"]["command"].as_array()?.iter().filter_map(Value::as_str);
            let mut words =
                line.flat_map(|part| part.split([' ', ';', '\n'])).filter(|word| !word.is_empty());
            words.find(|word| program(word) == "sleep")?;
            words.next()?.trim_end_matches('s').parse().ok()
        };
        hook["sleep"]["seconds"].as_u64().or_else(in_command)
    }
    fn votes(&self) -> Option<bool> {
        let system = System::of(self.image.as_deref()?)?;
        let list = |raw: Option<&RawValue>| -> Vec<Value> {
            raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
        };
        let (line, env) = ([list(self.command), list(self.args)].concat(), list(self.env));
        let env =
            env.iter().filter_map(|one| Some((one["name"].as_str()?, one["value"].as_str()?)));
        let words = line.iter().filter_map(Value::as_str).flat_map(str::split_whitespace);
        system.votes_by_settings(&Settings { words: words.collect(), env: env.collect() })
    }
}

impl<'de> Deserialize<'de> for Container {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let given = Given::deserialize(from)?;
        Ok(Self {
            zonefall_votes: given.zonefall_votes.or_else(|| given.votes()),
            zonefall_sleeps: given.zonefall_sleeps.or_else(|| given.sleeps()),
            startup_probe: given.startup_probe,
            name: given.name.unwrap_or_default(),
            image: given.image.unwrap_or_default(),
            resources: given.resources.unwrap_or_default(),
            ports: given.ports.into_iter().flatten().flatten().collect(),
            restart_policy: given.restart_policy.unwrap_or_default(),
            readiness_probe: given.readiness_probe,
        })
    }
}

impl Container {
    /// Its image's name, with no registry, folder, tag or digest.
    pub fn program(&self) -> &str {
        program(&self.image)
    }
}

/// An image's name, with no registry, folder, tag or digest.
pub fn program(image: &str) -> &str {
    image.rsplit('/').next().and_then(|last| last.split([':', '@']).next()).unwrap_or_default()
}
