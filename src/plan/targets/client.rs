//! A target's `client`: the settings that make its probes behave as the user's own client does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ability, TargetKind};
use crate::plan::config::shape::Need::Optional;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::input::positive_duration;

pub const CLIENT: Key = key(
    "client",
    Shape::Object(KEYS),
    Optional,
    "Makes the probes behave as your own client does.",
);

const KEYS: &[Key] = &[
    key(
        "connections",
        Shape::Integer(1..=256),
        Optional,
        "Each agent keeps so many open, and uses them in turn. A probe waits for its turn's connection.",
    ),
    key(
        "read_timeout",
        Shape::Checked("a duration, or never", |text| read_timeout(text).map(drop)),
        Optional,
        "How long one of the `connections` waits for an answer before it is dropped: by default the target's `timeout`. The probe still fails at `timeout`.",
    ),
    key(
        "retries",
        Shape::Integer(0..=10),
        Optional,
        "A probe that fails is sent again so many times, with the same key. Each attempt has the whole `timeout`.",
    ),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientSettings {
    pub connections: Option<usize>,
    /// `never` is [`Duration::MAX`].
    pub read_timeout: Option<Duration>,
    pub retries: Option<u32>,
}

fn read_timeout(text: &str) -> Result<Duration, String> {
    if text.eq_ignore_ascii_case("never") { Ok(Duration::MAX) } else { positive_duration(text) }
}

impl ClientSettings {
    /// Reads the valid keys, and reports those that the driver of this kind cannot honour.
    pub fn read(node: &Node, kind: &TargetKind, report: &mut Report) -> Self {
        let [connections, timeout] = ["connections", "read_timeout"].map(|key| node.entry(key));
        let timeout = timeout.filter(|_| !kind.can(Ability::Resends));
        if let Some(entry) = connections.or(timeout).filter(|_| !kind.can(Ability::Pools)) {
            let message = format!("the driver of {} cannot honour `{}`", kind.name, entry.key);
            report.add(&entry.span, message, "it manages its own connections; `retries` works");
        } else if let (None, Some(entry)) = (connections, timeout) {
            let help = "add the size of your client's pool, such as `connections: 8`";
            report.add(&entry.span, "`read_timeout` needs `connections`", help);
        }
        Self {
            connections: node.optional("connections").and_then(|text| text.parse().ok()),
            read_timeout: node.optional("read_timeout").and_then(|text| read_timeout(&text).ok()),
            retries: node.optional("retries").and_then(|text| text.parse().ok()),
        }
    }
}
