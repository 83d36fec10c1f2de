//! The probes' queue. Only a read-back consumes from it, and that gives every message back. A check of lag
//! gets a second queue for each traffic, to which the same publishes are routed.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use futures::stream::SelectAll;
use futures::{StreamExt, TryStreamExt, stream};
use lapin::Consumer;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::json;
use tokio::sync::Mutex;

use super::RabbitMq;
use super::management::{Management, Queue, raft_leader};
use super::session::{Connector, Session, classify};
use crate::model::checks::Term;
use crate::model::history::{Stream, WriteId};
use crate::plan::targets::Work;
use crate::targets::prober::copy::{Drift, Seen};
use crate::targets::prober::net::{Dialer, Pool};
use crate::targets::prober::protocol::{Access, SCRATCH_PREFIX};
use crate::targets::prober::refusal::{bad_input, with_timeout};
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Store, Wanted};

pub struct Connection {
    connector: Connector,
    idle: Pool<Session>,
    management: Management,
    scratch: String,
    like: String,
    /// The queue of this traffic's consumer, if it has one, and what that consumer has been given.
    consumed: OnceLock<Queue>,
    delivered: Mutex<BTreeSet<WriteId>>,
}

async fn consumer(session: &Session, queue: &Queue, prefetch: u16) -> Result<Consumer> {
    let mut arguments = FieldTable::default();
    if queue.kind == "stream" {
        arguments.insert("x-stream-offset".into(), AMQPValue::LongString("first".into()));
    }
    let (channel, name) = (&session.channel, queue.name.as_str().into());
    channel.basic_qos(prefetch, Default::default()).await?;
    channel.basic_consume(name, "".into(), Default::default(), arguments).await.map_err(classify)
}

impl Connection {
    pub async fn open(access: &Access, config: &RabbitMq) -> Result<Self> {
        let dialer = Arc::new(Dialer::new(access).await?);
        let connection = Self {
            connector: Connector::new(dialer.clone(), access, config)?,
            idle: Pool::default(),
            management: Management::new(dialer, access, config)?,
            scratch: access.scratch.clone(),
            like: config.like.clone(),
            consumed: OnceLock::new(),
            delivered: Mutex::default(),
        };
        connection.idle.put(with_timeout(3, connection.connector.open()).await?);
        Ok(connection)
    }

    async fn like(&self) -> Result<Queue> {
        let Some(like) = self.management.queue(&self.like).await? else {
            let known =
                Vec::from_iter(self.management.queues().await?.into_iter().map(|one| one.name));
            let (name, known) = (&self.like, known.join(", "));
            return Err(bad_input(format!("there is no queue {name:?} (`like`) among [{known}]")));
        };
        Ok(like)
    }

    /// Makes a queue on the nodes of `like`, unless it exists.
    async fn copy(&self, name: &str) -> Result<Queue> {
        let (like, management) = (self.like().await?, &self.management);
        match management.queue(name).await? {
            Some(own) if own.is_mirrored() == like.is_mirrored() => return Ok(own),
            Some(_) => {}
            None => management.declare(name, &like).await?,
        }
        if like.is_mirrored() {
            management.mirror(name, &like).await?;
            // The mirrors start after the policy has been accepted.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let own = management.queue(name).await?.context("the new queue is not there")?;
        // RabbitMQ chooses the followers, so another try may give the right ones.
        if !own.is_copy_of(&like) {
            management.delete(name, like.is_mirrored()).await?;
            bail!("cannot put the probes' queue on the nodes of {}", like.name);
        }
        Ok(own)
    }

    /// The probes' queue or, without traffic, the application's.
    async fn own_or_like(&self) -> Result<Queue> {
        match self.management.queue(&self.scratch).await? {
            Some(own) => Ok(own),
            None => self.like().await,
        }
    }

    async fn compare(&self, on_leader: &OnLeader) -> Result<Seen> {
        let own =
            self.management.queue(&self.scratch).await?.context("the probes' queue is gone")?;
        on_leader(&own.node);
        Ok(match self.management.queue(&self.like).await? {
            Some(like) if own.is_copy_of(&like) => Seen::InSync,
            _ => Seen::Drifted(anyhow!("the queue {:?} has changed or gone", self.like)),
        })
    }

    /// The lasting queues and the probes' own, each as `describe` tells it.
    async fn streams<F>(&self, describe: impl Fn(Queue) -> F) -> Result<Description>
    where
        F: Future<Output = Result<Stream>>,
    {
        let mut queues = self.management.queues().await?;
        queues.retain(|queue| {
            let is_lasting = !queue.exclusive && !queue.auto_delete;
            queue.name == self.scratch || (is_lasting && !queue.name.starts_with(SCRATCH_PREFIX))
        });
        let mut streams: Vec<_> =
            stream::iter(queues).map(describe).buffered(16).try_collect().await?;
        let own = streams.extract_if(.., |stream| stream.name == self.scratch).next();
        Ok(Description::Streams { streams, own })
    }
}

#[async_trait]
impl Store for Connection {
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        let own = self.management.stream(self.copy(&self.scratch).await?).await?;
        let like = self.management.stream(self.like().await?).await?;
        let [own, like] =
            [own, like].map(|one| one.peers.iter().filter(|peer| peer.current).count());
        ensure!(own >= like, "a member of the probes' queue is not online");
        Ok(())
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        let mut idle = std::iter::from_fn(|| self.idle.take());
        let session = match idle.find(|session| session.channel.status().connected()) {
            Some(session) => session,
            None => self.connector.open().await?,
        };
        let payload = json!([key.traffic, key.number]).to_string();
        let copy = self.consumed.get().map(|queue| &queue.name);
        session.publish(&self.scratch, copy, payload.as_bytes()).await?;
        self.idle.put(session);
        Ok(())
    }

    async fn read(&self, _: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        Err(ProbeError::Failed(bad_input("a queue cannot be read by key")))
    }

    async fn subscribe(&self, traffic: usize) -> Result<()> {
        let _ = self.consumed.set(self.copy(&format!("{}_lag_{traffic}", self.scratch)).await?);
        Ok(())
    }

    async fn consume(&self, _: usize) -> Result<()> {
        let session = with_timeout(3, self.connector.open()).await?;
        let queue = self.consumed.get().context("it has not subscribed")?;
        let mut deliveries = with_timeout(3, consumer(&session, queue, 100)).await?;
        while let Some(delivery) = deliveries.try_next().await? {
            self.delivered.lock().await.extend(serde_json::from_slice::<WriteId>(&delivery.data));
            delivery.ack(Default::default()).await?;
        }
        Ok(())
    }

    async fn is_applied(&self, key: Key) -> Result<bool, ProbeError> {
        Ok(self.delivered.lock().await.contains(&(key.traffic.unwrap_or(usize::MAX), key.number)))
    }

    async fn upkeep(&self, on_leader: OnLeader, drift: &Drift, pace: Duration) {
        loop {
            // This fails under a fault. The probes record the outage.
            drift.note(self.compare(&on_leader).await.unwrap_or(Seen::Nothing), Instant::now());
            tokio::time::sleep(pace).await;
        }
    }

    async fn written(&self, _: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        // Two readers at once would each get only some of the messages.
        static READING: Mutex<()> = Mutex::const_new(());
        let _turn = READING.lock().await;
        let Some(queue) = self.management.queue(&self.scratch).await? else {
            return Ok(Vec::new());
        };
        let (session, is_stream) =
            (with_timeout(3, self.connector.open()).await?, queue.kind == "stream");
        // An earlier reader holds its messages until the server has seen it go.
        for tries in 0.. {
            match with_timeout(3, session.consumers(&queue.name))
                .await?
                .context("the queue is down")?
            {
                readers if readers == 0 || is_stream => break,
                _ => ensure!(tries < 40, "another client consumes from the probes' queue"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        // The mark is queued behind every confirmed write, so the read ends when the mark comes.
        let mark = json!(["mark", fastrand::u64(..)]).to_string().into_bytes();
        with_timeout(3, session.publish(&queue.name, None, &mark)).await?;
        let (mut consumers, mut writes) = (SelectAll::new(), Vec::new());
        for held in 0_u64.. {
            // One consumer can hold only so many unacknowledged messages.
            if held == 0 || (!is_stream && held % u64::from(u16::MAX) == 0) {
                consumers.push(with_timeout(3, consumer(&session, &queue, u16::MAX)).await?);
                // Agents that start together would each hold the other's mark. The later one leaves, or both do.
                let readers = with_timeout(3, session.consumers(&queue.name)).await?;
                if !is_stream && readers > u32::try_from(consumers.len()).ok() {
                    drop(session);
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..500))).await;
                    bail!("another client consumes from the probes' queue");
                }
            }
            let delivery = with_timeout(5, consumers.try_next())
                .await?
                .context("the consumer was cancelled")?;
            match serde_json::from_slice::<WriteId>(&delivery.data) {
                Ok(write) => writes.push(write),
                _ if delivery.data == mark => break,
                _ => {}
            }
            // A stream keeps a message that is acknowledged, and sends no more until some are.
            if is_stream {
                delivery.ack(Default::default()).await?;
            }
        }
        drop(session);
        Ok(writes)
    }

    async fn term(&self) -> Result<Term> {
        let queue = self.own_or_like().await?;
        let Some(members) = self.management.raft(&queue).await? else {
            return Ok(Term { leader: queue.node, mark: None });
        };
        let (leader, term) = raft_leader(&members).context("the queue has no leader")?;
        Ok(Term { leader: leader.clone(), mark: Some(format!("term {term}")) })
    }

    async fn describe(&self) -> Result<Description> {
        let joined = &self.management.joined_nodes().await?;
        self.streams(|queue| async move {
            let mut stream = self.management.stream(queue).await?;
            stream.peers.iter_mut().for_each(|peer| peer.current &= joined.contains(&peer.name));
            Ok(stream)
        })
        .await
    }

    /// RabbitMQ 4.2 answers with 500 if it is asked for a queue's members while one of them is down.
    async fn roles(&self) -> Result<Description> {
        self.streams(|queue| async move {
            let raft = self.management.raft(&queue).await.unwrap_or_default();
            Ok(queue.stream(raft))
        })
        .await
    }

    /// The consumers' queues are listed as the scratch area that they belong to.
    async fn names(&self) -> Result<Option<Vec<String>>> {
        let queues = self.management.queues().await?;
        let names = queues.iter().filter_map(|queue| queue.name.split("_lag_").next());
        Ok(Some(BTreeSet::from_iter(names).into_iter().map(String::from).collect()))
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        for Queue { name, policy, .. } in self.management.queues().await? {
            let traffic = name.strip_prefix(scratch).and_then(|rest| rest.strip_prefix("_lag_"));
            if name == scratch || traffic.is_some_and(|number| number.parse::<usize>().is_ok()) {
                self.management.delete(&name, policy.as_ref() == Some(&name)).await?;
            }
        }
        Ok(())
    }

    fn client(&self) -> String {
        "pooled connections, publisher confirms, no retries".into()
    }
}
