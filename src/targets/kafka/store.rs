//! The probes' topic. Its consumers are assigned every partition, and never commit an offset.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::FutureRecord;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};

use super::Kafka;
use super::client::{self, Handle, Producer, classify};
use super::topic::{Admin, Partition, find_like};
use super::window::{Answer, Failure, Window};
use crate::model::checks::Term;
use crate::model::history::WriteId;
use crate::plan::targets::Work;
use crate::targets::prober::copy::{Drift, Seen};
use crate::targets::prober::protocol::{Access, SCRATCH_PREFIX};
use crate::targets::prober::refusal::{bad_input, with_timeout};
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Store, Wanted};

pub struct Connection {
    config: ClientConfig,
    producer: Producer,
    window: Option<Window>,
    described: String,
    admin: Admin,
    scratch: String,
    like: String,
    /// How many partitions the probes' topic has. Writes take them in turn.
    width: AtomicU64,
    /// This traffic's consumer, if it has one, and the numbers that it has been given.
    consumer: OnceCell<Handle<StreamConsumer>>,
    delivered: Mutex<BTreeSet<u64>>,
}

/// A consumer reports each broker that it loses, and goes on by itself.
async fn next(consumer: &StreamConsumer) -> Result<BorrowedMessage<'_>> {
    loop {
        match consumer.recv().await.map_err(|error| error.rdkafka_error_code()) {
            Ok(message) => return Ok(message),
            Err(Some(code @ Code::TopicAuthorizationFailed)) => return Err(classify(code)),
            Err(_) => tokio::task::yield_now().await,
        }
    }
}

/// Each line of a record is a write or a mark.
fn lines<'a>(message: &'a BorrowedMessage) -> impl Iterator<Item = &'a [u8]> {
    message.payload().unwrap_or_default().split(|byte| *byte == b'\n')
}

fn writes_in(message: &BorrowedMessage) -> Vec<WriteId> {
    lines(message).filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

fn produce(
    producer: Option<Producer>,
    topic: &str,
    partition: i32,
    payload: String,
) -> impl Future<Output = Answer> + use<> {
    let code = |error: KafkaError| error.rdkafka_error_code().unwrap_or(Code::Unknown);
    let record = FutureRecord::<(), _>::to(topic).partition(partition).payload(&payload);
    let queued = match producer {
        Some(producer) => producer.send_result(record).map_err(|(error, _)| code(error)),
        None => Err(Code::BrokerDestroy),
    };
    async move {
        match queued.map_err(Failure::Unsent)?.await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err((error, _))) => Err(Failure::Unanswered(code(error))),
            Err(_) => Err(Failure::Unanswered(Code::BrokerDestroy)),
        }
    }
}

impl Connection {
    pub async fn open(access: &Access, kafka: &Kafka) -> Result<Self> {
        let config = client::config(access, kafka)?;
        let (own, described) = client::for_producer(config.clone(), access, kafka)?;
        Ok(Self {
            producer: client::log_in(&own, Some(kafka.like.clone())).await?.0,
            window: (own.get("enable.idempotence") == Some("true")).then(Window::default),
            admin: Admin::new(config.clone()).await?,
            config,
            described,
            scratch: access.scratch.clone(),
            like: kafka.like.clone(),
            width: AtomicU64::new(1),
            consumer: OnceCell::new(),
            delivered: Mutex::default(),
        })
    }

    async fn own(&self) -> Result<Vec<Partition>> {
        self.admin.partitions(Some(&self.scratch)).await
    }

    async fn like(&self) -> Result<Vec<Partition>> {
        let partitions = self.admin.partitions(Some(&self.like)).await?;
        if partitions.is_empty() {
            find_like(&self.admin.partitions(None).await?, &self.like)?;
        }
        Ok(partitions)
    }

    async fn send(&self, partition: i32, line: String) -> Result<(), ProbeError> {
        let (producer, topic) = (self.producer.weak(), self.scratch.clone());
        let produce = move |payload| produce(producer(), &topic, partition, payload);
        let answer = match &self.window {
            Some(window) => window.send(partition, line, produce).await,
            None => produce(line).await,
        };
        answer.map_err(|failure| match failure {
            Failure::Unsent(code) => ProbeError::Failed(classify(code)),
            Failure::Unanswered(code) => ProbeError::Unknown(classify(code)),
        })
    }

    async fn consumer(&self, partitions: &[Partition]) -> Result<Handle<StreamConsumer>> {
        let mut config = self.config.clone();
        config.set("group.id", &self.scratch).set("enable.auto.commit", "false");
        config.set("auto.offset.reset", "earliest");
        let mut all = TopicPartitionList::new();
        for partition in partitions {
            all.add_partition_offset(&self.scratch, partition.id, Offset::Beginning)?;
        }
        let open = move || {
            let consumer: StreamConsumer = config.create()?;
            consumer.assign(&all).map(|()| consumer)
        };
        Handle::open(open).await
    }

    async fn compare(&self, on_leader: &OnLeader) -> Result<Seen> {
        let own = self.own().await?;
        on_leader(own.first().context("the probes' topic is gone")?.leader()?);
        let like = self.admin.partitions(Some(&self.like)).await?;
        Ok(match self.admin.layout(&own).await? == self.admin.layout(&like).await? {
            true => Seen::InSync,
            false => Seen::Drifted(anyhow!("the topic {:?} has changed or gone", self.like)),
        })
    }
}

#[async_trait]
impl Store for Connection {
    async fn prepare(&self, traffic: usize, work: &Work) -> Result<()> {
        if self.own().await?.is_empty() {
            let like = self.like().await?;
            let layout = self.admin.layout(&like).await?.context("`like` has no partition")?;
            self.admin.create(&self.scratch, &layout, &like[0]).await?;
        }
        self.attach(traffic, work).await
    }

    async fn attach(&self, _: usize, _: &Work) -> Result<()> {
        let own = self.own().await?;
        ensure!(!own.is_empty(), "the probes' topic is not there");
        self.width.store(own.len() as u64, Relaxed);
        Ok(())
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        let partition = key.number % self.width.load(Relaxed);
        self.send(partition as i32, json!([key.traffic, key.number]).to_string()).await
    }

    async fn read(&self, _: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        Err(ProbeError::Failed(bad_input("a topic cannot be read by key")))
    }

    async fn subscribe(&self, _: usize) -> Result<()> {
        self.consumer
            .get_or_try_init(|| async { self.consumer(&self.own().await?).await })
            .await
            .map(drop)
    }

    async fn consume(&self, traffic: usize) -> Result<()> {
        let consumer = self.consumer.get().context("it has not subscribed")?;
        loop {
            let writes = writes_in(&next(consumer).await?).into_iter();
            let numbers = writes.filter(|(of, _)| *of == traffic).map(|(_, number)| number);
            self.delivered.lock().await.extend(numbers);
        }
    }

    async fn is_applied(&self, key: Key) -> Result<bool, ProbeError> {
        Ok(self.delivered.lock().await.contains(&key.number))
    }

    async fn upkeep(&self, on_leader: OnLeader, drift: &Drift, pace: Duration) {
        loop {
            // This fails under a fault. The probes record the outage.
            drift.note(self.compare(&on_leader).await.unwrap_or(Seen::Nothing), Instant::now());
            tokio::time::sleep(pace).await;
        }
    }

    /// A consumer gets only what is below the high watermark, which a record sent with `acks: 1` may not
    /// be yet. So each partition is read up to a new mark, which is behind every acknowledged record.
    async fn written(&self, _: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let own = self.own().await?;
        if own.is_empty() {
            return Ok(Vec::new());
        }
        let mark = json!(["mark", fastrand::u64(..)]).to_string();
        with_timeout(5, try_join_all(own.iter().map(|one| self.send(one.id, mark.clone()))))
            .await?;
        let consumer = self.consumer(&own).await?;
        // By place, so that a consumer which starts again does not make a record look doubled.
        let (mut writes, mut marked) = (BTreeMap::new(), BTreeSet::new());
        while marked.len() < own.len() {
            let message = with_timeout(8, next(&consumer)).await?;
            if lines(&message).any(|line| line == mark.as_bytes()) {
                marked.insert(message.partition());
            }
            writes.insert((message.partition(), message.offset()), writes_in(&message));
        }
        Ok(writes.into_values().flatten().collect())
    }

    async fn term(&self) -> Result<Term> {
        let mut partitions = self.own().await?;
        if partitions.is_empty() {
            partitions = self.like().await?;
        }
        let leader = partitions.first().context("`like` has no partition")?.leader()?;
        Ok(Term { leader: leader.into(), mark: None })
    }

    async fn describe(&self) -> Result<Description> {
        let mut all = self.admin.partitions(None).await?;
        all.retain(|one| one.topic == self.scratch || !one.topic.starts_with(SCRATCH_PREFIX));
        let mut streams = self.admin.streams(all).await?;
        let own = Vec::from_iter(streams.extract_if(.., |one| one.name == self.scratch));
        Ok(Description::Streams { streams, own: own.into_iter().next() })
    }

    async fn names(&self) -> Result<Option<Vec<String>>> {
        let all = self.admin.partitions(None).await?.into_iter();
        Ok(Some(all.filter(|one| one.id == 0).map(|one| one.topic).collect()))
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        self.admin.delete(scratch).await
    }

    fn client(&self) -> String {
        self.described.clone()
    }
}
