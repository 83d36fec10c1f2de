//! What the brokers say of topics, and the making of the probes' own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::{Context, Result};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;

use super::client::{Handle, PATIENCE, classify};
use crate::model::history::{Peer, Stream, TopicPartition};
use crate::targets::prober::refusal::bad_input;

const MIN_IN_SYNC: &str = "min.insync.replicas";
/// The settings that decide what a topic survives.
const COPIED: [&str; 4] =
    [MIN_IN_SYNC, "unclean.leader.election.enable", "flush.messages", "flush.ms"];
/// With these, no record is ever dropped or recompressed, whatever the brokers' defaults are.
const FIXED: [(&str, &str); 4] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("compression.type", "producer"),
];

pub struct Partition {
    pub topic: String,
    pub id: i32,
    /// The brokers' ids, with the preferred leader first.
    replicas: Vec<i32>,
    peers: Vec<Peer>,
}

impl Partition {
    pub fn leader(&self) -> Result<&str> {
        let leader = self.peers.iter().find(|peer| peer.leader);
        Ok(&leader.context("the partition has no leader")?.name)
    }
}

/// What the probes' topic copies of the application's.
#[derive(PartialEq)]
pub struct Layout {
    /// Each list of replicas that some partition has. Partitions with the same list share their fate.
    placements: BTreeSet<Vec<i32>>,
    settings: BTreeMap<String, String>,
}

/// The partitions of the topics that exist, in order.
pub fn partitions(metadata: &Metadata) -> Result<Vec<Partition>> {
    let mut all = Vec::new();
    for topic in metadata.topics() {
        match topic.error().map(Code::from) {
            None | Some(Code::UnknownTopicOrPartition | Code::InvalidTopic) => {}
            Some(code) => return Err(classify(code)),
        }
        all.extend(topic.partitions().iter().map(|partition| {
            let peer = |id: &i32| {
                // A broker that is down is not listed.
                let host =
                    metadata.brokers().iter().find(|one| one.id() == *id).map(|it| it.host());
                let name = match host {
                    Some(address) if address.parse::<IpAddr>().is_ok() => address.into(),
                    Some(name) => name.split('.').next().unwrap_or(name).into(),
                    None => format!("broker {id}"),
                };
                Peer {
                    name,
                    address: host.map(String::from),
                    leader: partition.leader() == *id,
                    current: host.is_some() && partition.isr().contains(id),
                    ..Peer::default()
                }
            };
            let replicas = partition.replicas().to_vec();
            let peers = replicas.iter().map(peer).collect();
            Partition { topic: topic.name().into(), id: partition.id(), replicas, peers }
        }));
    }
    all.sort_by(|a, b| (&a.topic, a.id).cmp(&(&b.topic, b.id)));
    Ok(all)
}

pub fn find_like(all: &[Partition], like: &str) -> Result<()> {
    let topics = BTreeSet::from_iter(all.iter().map(|partition| &*partition.topic));
    if topics.contains(like) {
        return Ok(());
    }
    let known = Vec::from_iter(topics).join(", ");
    Err(bad_input(format!("there is no topic {like:?} (`like`) among [{known}]")))
}

/// It has connections of its own, so that its questions do not tell the producer of a new leader.
pub struct Admin(Handle<AdminClient<DefaultClientContext>>);

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(3 * PATIENCE)).operation_timeout(Some(2 * PATIENCE))
}

impl Admin {
    pub async fn new(mut config: ClientConfig) -> Result<Self> {
        config.set("socket.timeout.ms", PATIENCE.as_millis().to_string());
        Ok(Self(Handle::open(move || config.create()).await?))
    }

    /// The partitions of one topic, or of all.
    pub async fn partitions(&self, topic: Option<&str>) -> Result<Vec<Partition>> {
        let topic = topic.map(String::from);
        let ask = self.0.blocking(move |it| it.inner().fetch_metadata(topic.as_deref(), PATIENCE));
        partitions(&ask.await??)
    }

    /// The values of [`COPIED`] for each topic, whether they are its own or the brokers' defaults.
    async fn settings(&self, topics: &[&str]) -> Result<Vec<BTreeMap<String, String>>> {
        let resources = Vec::from_iter(topics.iter().map(|name| ResourceSpecifier::Topic(name)));
        let mut all = Vec::new();
        for (topic, answer) in
            topics.iter().zip(self.0.describe_configs(&resources, &options()).await?)
        {
            let entries = answer.map_err(classify)?.entries.into_iter();
            let copied = entries.filter(|entry| COPIED.contains(&&*entry.name));
            let settings = BTreeMap::from_iter(copied.filter_map(|it| Some((it.name, it.value?))));
            let hidden = || format!("the settings of {topic:?} are hidden; allow DescribeConfigs");
            settings.get(MIN_IN_SYNC).with_context(hidden)?;
            all.push(settings);
        }
        Ok(all)
    }

    /// Returns `None` if there are no partitions, as for a topic that does not exist.
    pub async fn layout(&self, partitions: &[Partition]) -> Result<Option<Layout>> {
        let Some(first) = partitions.first() else { return Ok(None) };
        let settings = self.settings(&[&first.topic]).await?.pop().unwrap_or_default();
        let placements = partitions.iter().map(|one| one.replicas.clone()).collect();
        Ok(Some(Layout { placements, settings }))
    }

    /// Makes a topic with a partition for each placement. Its first lies where `first` does.
    pub async fn create(&self, name: &str, layout: &Layout, first: &Partition) -> Result<()> {
        let mut placements = Vec::from_iter(layout.placements.iter().map(Vec::as_slice));
        placements.sort_by_key(|replicas| *replicas != first.replicas);
        let copied = layout.settings.iter().map(|(key, value)| (&**key, &**value));
        let topic = NewTopic {
            name,
            num_partitions: placements.len().try_into()?,
            replication: TopicReplication::Variable(&placements),
            config: copied.chain(FIXED).collect(),
        };
        match self.0.create_topics([&topic], &options()).await?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(classify(code)),
            _ => Ok(()),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.0.delete_topics(&[name], &options()).await?.pop() {
            Some(Err((_, code))) if code != Code::UnknownTopicOrPartition => Err(classify(code)),
            _ => Ok(()),
        }
    }

    /// Describes each partition that differs from the earlier ones of its topic.
    pub async fn streams(&self, mut partitions: Vec<Partition>) -> Result<Vec<Stream>> {
        let mut seen = BTreeSet::new();
        partitions.retain(|one| {
            let peers = one.peers.iter().map(|peer| (peer.name.clone(), peer.current));
            seen.insert((one.topic.clone(), one.leader().is_ok(), BTreeSet::from_iter(peers)))
        });
        let topics = BTreeSet::from_iter(partitions.iter().map(|one| one.topic.clone()));
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let names = Vec::from_iter(topics.iter().map(String::as_str));
        let settings = BTreeMap::from_iter(names.iter().copied().zip(self.settings(&names).await?));
        let stream = |Partition { topic, id, replicas, peers }| {
            let min_in_sync = settings[&*topic][MIN_IN_SYNC].parse()?;
            let (storage, partition) = ("file".into(), Some(TopicPartition { id, min_in_sync }));
            Ok(Stream { name: topic, replicas: replicas.len(), storage, peers, partition })
        };
        partitions.into_iter().map(stream).collect()
    }
}
