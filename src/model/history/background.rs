//! Context that helps a reader find the cause of a failure. It never affects a verdict.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Peer;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Background {
    /// How the stores that take traffic were replicated before the first fault.
    pub groups: Vec<Group>,
    /// What the audit found in the stack's namespaces at that time.
    pub findings: Vec<Weakness>,
    /// Each release, and its values as `path=value`.
    pub values: Vec<(String, Vec<String>)>,
    /// What could not be looked at, and why.
    pub gaps: Vec<String>,
    /// The evidence has no logs of pods, since they might hold a secret.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_logs: bool,
}

impl Background {
    pub fn extend(&mut self, more: Self) {
        self.groups.extend(more.groups);
        self.findings.extend(more.findings);
        self.values.extend(more.values);
        self.gaps.extend(more.gaps);
        self.lacks_logs |= more.lacks_logs;
    }

    /// The members of a target's store, by pod. A store with several streams lists a member once per stream,
    /// and the first entry wins.
    pub fn members_of(&self, target: &str) -> BTreeMap<&String, &Peer> {
        let groups = self.groups.iter().filter(|group| group.is_of(target));
        let members = groups.flat_map(|group| &group.members).rev();
        members.filter_map(|peer| Some((peer.pod.as_ref()?, peer))).collect()
    }
}

/// The name under which a pod's log is kept among the evidence.
pub fn log_file(pod: &str) -> String {
    pod.replace('/', "_") + ".log"
}

/// The members that hold the same data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub members: Vec<Peer>,
}

impl Group {
    pub fn of(target: &str, about: &str, members: Vec<Peer>) -> Self {
        Self { name: format!("\"{target}\"{about}"), members }
    }

    fn is_of(&self, target: &str) -> bool {
        self.name.starts_with(&format!("\"{target}\""))
    }
}

/// An audit finding, stored as text so that old histories stay readable when rules change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weakness {
    pub is_error: bool,
    pub rule: String,
    pub object: String,
    pub message: String,
    pub fix: String,
}
