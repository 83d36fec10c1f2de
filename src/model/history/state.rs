//! The cluster and the stores, as they described themselves at one moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A node, and the zone that the config's label gives it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeState {
    pub name: String,
    pub zone: Option<String>,
    pub control_plane: bool,
}

/// A pod and its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodState {
    /// As `namespace/name`.
    pub name: String,
    pub node: Option<String>,
    pub zone: Option<String>,
    /// Ready, not terminating, and on a node that is itself ready and under no power fault.
    pub ready: bool,
    /// Why it is pending, if it is.
    pub pending: Option<String>,
}

/// The pods behind a target or of a workload, with what governs them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub pods: Vec<PodState>,
    /// The budgets that cover its pods, and how many evictions each allows now.
    pub budgets: BTreeMap<String, usize>,
    /// `maxSurge` and `maxUnavailable` in pods, where it is a Deployment that rolls.
    pub rolling: Option<(usize, usize)>,
    /// The labels of the nodes that its pods are on.
    pub node_labels: BTreeMap<String, BTreeMap<String, String>>,
}

/// A row of `system_schema.keyspaces`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keyspace {
    pub name: String,
    /// The class without its package, such as `NetworkTopologyStrategy`.
    pub strategy: String,
    /// By datacenter, or under `replication_factor` for `SimpleStrategy`.
    pub factors: BTreeMap<String, u32>,
}

/// A Cassandra member. The runner fills in `pod` and `zone` from the address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub address: String,
    pub datacenter: String,
    pub rack: String,
    pub tokens: Vec<i64>,
    /// The member answered a direct query just now.
    pub up: bool,
    pub pod: Option<String>,
    pub zone: Option<String>,
}

/// What `nats stream info` shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub name: String,
    pub replicas: usize,
    /// `file` or `memory`.
    pub storage: String,
    /// Includes the leader.
    pub peers: Vec<Peer>,
    /// Set for a Kafka topic, which is listed once for each partition that differs from the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<TopicPartition>,
}

impl Stream {
    /// Its name, with its partition if it is one.
    pub fn title(&self) -> String {
        match self.partition {
            Some(TopicPartition { id, .. }) => format!("{} (partition {id})", self.name),
            None => self.name.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicPartition {
    pub id: i32,
    /// How many replicas a write with `acks=all` needs.
    pub min_in_sync: usize,
}

/// A member of a Raft group. The runner fills in `pod` and `zone` from the name or address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub address: Option<String>,
    pub leader: bool,
    /// Online and caught up; for OpenBao, a healthy voter.
    pub current: bool,
    pub pod: Option<String>,
    pub zone: Option<String>,
}

impl Peer {
    /// `ns/db-0 in zone-a (leader)`
    pub fn title(&self) -> String {
        let zone = self.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
        let state = match (self.leader, self.current) {
            (true, _) => " (leader)",
            (_, true) => "",
            _ => " (not current)",
        };
        // A store may know a member only by an address or an id.
        match &self.pod {
            Some(pod) if pod.ends_with(&self.name) => format!("{pod}{zone}{state}"),
            Some(pod) => format!("{pod} [{}]{zone}{state}", self.name),
            None => format!("{}{zone}{state}", self.name),
        }
    }
}

/// Some rows of a keyspace, read through each member in turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub keyspace: String,
    /// How many partitions any member gave.
    pub rows: u64,
    /// By address, the members that gave fewer, and how many they lacked.
    pub lacking: BTreeMap<String, u64>,
}

/// The samples for a check of keyspaces, or why none could be had.
pub type Samples = Result<Vec<Sample>, String>;
