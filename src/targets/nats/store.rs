//! The probes' stream, which follows the settings and the servers of `like`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::RawMessageErrorKind;
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, RequestErrorKind, jetstream};
use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use super::mirror::{Mirror, Placed, Step};
use super::{Nats, api, replicas};
use crate::model::checks::Term;
use crate::model::history::{Stream, WriteId};
use crate::plan::targets::Work;
use crate::targets::driver::TUNNEL;
use crate::targets::prober::copy::{Drift, RepairLease, Seen};
use crate::targets::prober::net::{authority, tls};
use crate::targets::prober::protocol::{Access, SCRATCH_PREFIX};
use crate::targets::prober::refusal::{bad_input, with_timeout};
use crate::targets::prober::store::POLL;
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Replica, Store, Wanted};

pub struct Connection {
    config: Nats,
    scratch: String,
    client: Client,
    /// For reading messages by sequence, which only a stream's leader answers.
    reader: jetstream::stream::Stream<()>,
    /// Each seed's sequence.
    seeds: Mutex<BTreeMap<u64, u64>>,
    /// The writes that this client's consumer has been given.
    delivered: Mutex<BTreeSet<WriteId>>,
    mirror: Mutex<Mirror>,
    turn: Mutex<RepairLease<Placed>>,
    /// The server's latest permission error. The denied request itself just gets no answer.
    denied: watch::Sender<Option<String>>,
}

fn options(access: &Access, config: &Nats) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new()
        .name("zonefall")
        // Pod addresses go stale; the Service does not.
        .ignore_discovered_servers()
        .ping_interval(config.ping_interval)
        .connection_timeout(Duration::from_secs(1))
        .reconnect_delay_callback(|tries| Duration::from_millis(if tries > 1 { 100 } else { 0 }))
        .request_timeout(None);
    if let Some((tls, name)) = tls::config(access)? {
        options = options.require_tls(true).tls_client_config(tls).tls_server_name(name.to_str());
    }
    if let Some((user, password)) = access.login(&config.login)? {
        options = options.user_and_password(user.into(), password.into());
    }
    if let Some(token) = &config.token {
        options = options.token(access.secret(token)?.into());
    }
    if let Some(seed) = &config.nkey {
        options = options.nkey(access.secret(seed)?.trim().into());
    }
    if let Some(creds) = &config.creds {
        let parsed = options.credentials(&format!("{}\n", access.secret(creds)?));
        options = parsed.map_err(|_| bad_input("`creds` does not hold a NATS credentials file"))?;
    }
    Ok(options)
}

async fn connect(options: ConnectOptions, address: String) -> Result<Client> {
    options.connect(address).await.map_err(|error| match error.kind() {
        ConnectErrorKind::AuthorizationViolation => bad_input("NATS refused the login"),
        ConnectErrorKind::Authentication => bad_input("the nkey or creds cannot sign"),
        ConnectErrorKind::Tls if error.to_string().contains("does not offer") => {
            bad_input("the server does not speak TLS")
        }
        _ => tls::blame(error.into()),
    })
}

async fn expect_stream(client: &Client, name: &String) -> Result<()> {
    let known = api::names(client).await?;
    if !known.contains(name) {
        let known = known.join(", ");
        return Err(bad_input(format!("there is no stream {name:?} (`like`) among [{known}]")));
    }
    Ok(())
}

pub async fn find_like(access: &Access, config: &Nats, at: SocketAddr) -> Result<()> {
    let options = options(access, config)?.connection_timeout(TUNNEL);
    expect_stream(&connect(options, at.to_string()).await?, &config.like).await
}

/// Matches on text, as the error has no code. Denied reads are left out, because they fail their probes.
fn is_denial_of_upkeep(error: &str) -> bool {
    let error = error.to_lowercase();
    error.contains("permissions violation")
        && error.contains("$js.api.stream.")
        && !error.contains(".msg.get.")
}

fn payload(key: Key) -> Vec<u8> {
    json!([key.traffic, key.number]).to_string().into()
}

impl Connection {
    pub async fn open(access: &Access, config: &Nats) -> Result<Self> {
        let denied = watch::Sender::default();
        let heard = denied.clone();
        let options = options(access, config)?.event_callback(move |event| {
            if let Event::ServerError(error) = event
                && is_denial_of_upkeep(&error.to_string())
            {
                heard.send_replace(Some(error.to_string()));
            }
            std::future::ready(())
        });
        let client = connect(options, authority(&config.endpoint)).await?;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(access.target.timeout.max(Duration::from_secs(3)));
        let reader = context.get_stream_no_info(&access.scratch).await?;
        let (config, scratch) = (config.clone(), access.scratch.clone());
        Ok(Self {
            config,
            scratch,
            client,
            reader,
            seeds: Mutex::default(),
            delivered: Mutex::default(),
            mirror: Mutex::default(),
            turn: Mutex::default(),
            denied,
        })
    }

    async fn placed(&self, name: &str) -> Result<Option<Placed>> {
        let info = api::info(&self.client, name).await?;
        Ok(info.map(|info| Placed {
            is_moving: info.is_moving(),
            peers: info.peers(&self.client),
            config: info.config,
        }))
    }

    async fn own(&self) -> Result<Placed> {
        self.placed(&self.scratch).await?.context("the probes' stream is gone")
    }

    async fn like(&self) -> Result<Placed> {
        let name = &self.config.like;
        expect_stream(&self.client, name).await?;
        self.placed(name).await?.context("the application's stream is gone")
    }

    /// Sends a JetStream API request for the probes' stream.
    async fn order(&self, verb: &str, body: Value) -> Result<()> {
        let what = format!("{verb}.{}", self.scratch);
        api::ask::<IgnoredAny>(&self.client, &what, body).await.map(drop)
    }

    async fn configure(&self, verb: &str, config: &api::Config) -> Result<()> {
        let mut body = json!(config);
        body["name"] = json!(self.scratch);
        body["subjects"] = json!([format!("{}.probes", self.scratch)]);
        self.order(verb, body).await.map_err(|error| match api::code(&error) {
            Some(api::SUBJECTS_OVERLAP) => {
                bad_input(format!("another stream takes the subject {}.probes", self.scratch))
            }
            _ => error,
        })
    }

    /// Moves the probes' stream one step towards `like`. Returns false if no step was needed.
    async fn approach(&self, like: &Placed, own: &Placed) -> Result<bool> {
        let (mut mirror, mut turn) = (self.mirror.lock().await, self.turn.lock().await);
        // Plan on a clone, so that a step that is not taken does not count as tried.
        let needed = mirror.clone().next(like, own);
        if !matches!(needed, Ok(Some(_))) {
            // A traffic that took over keeps its turn until the move has finished.
            if !own.is_moving {
                turn.rest();
            }
            return needed.map(|_| false);
        }
        if !turn.is_ours(own.clone(), Instant::now()) {
            return Ok(true);
        }
        let Some(step) = mirror.next(like, own)? else { return Ok(false) };
        match step {
            Step::Recreate => {
                self.remove(&self.scratch).await?;
                self.configure("CREATE", &like.config).await?;
            }
            Step::Update(config) => self.configure("UPDATE", &config).await?,
            Step::Abdicate => self.order("LEADER.STEPDOWN", Value::Null).await?,
            Step::Replace(peer) => match self.order("PEER.REMOVE", json!({"peer": peer})).await {
                Err(error) if api::code(&error) == Some(api::NO_REPLACEMENT) => {
                    mirror.servers = Some(own.peers.len());
                }
                other => other?,
            },
        }
        Ok(true)
    }

    /// Compares the stream with `like`, and takes a step if it is this traffic's turn.
    async fn follow(&self, on_leader: &OnLeader) -> Result<Seen> {
        let name = &self.config.like;
        let look = async {
            // If the probes' stream is gone the probes fail, so this error cannot cause a false pass.
            let own = self.own().await?;
            own.peers.iter().filter(|peer| peer.leader).for_each(|peer| on_leader(&peer.name));
            anyhow::Ok((self.placed(name).await?, own))
        };
        let (Some(like), own) = timeout(2 * POLL, look).await?? else {
            return Ok(Seen::Drifted(anyhow!("the stream {name:?} is gone")));
        };
        let stepped = timeout(2 * POLL, self.approach(&like, &own)).await;
        let why = match stepped.unwrap_or_else(|_| Err(anyhow!("JetStream does not answer"))) {
            Ok(false) => return Ok(Seen::InSync),
            Ok(true) => anyhow!("the copy has not followed"),
            Err(error) if like.differs_from(&own) => error,
            Err(error) => return Err(error),
        };
        Ok(Seen::Drifted(why.context(format!("the stream {name:?} has changed"))))
    }

    /// Gives the sequence that the stream has acknowledged.
    async fn publish(&self, payload: Vec<u8>) -> Result<u64, ProbeError> {
        #[derive(Deserialize)]
        struct Ack {
            seq: u64,
        }
        match self.client.request(format!("{}.probes", self.scratch), payload.into()).await {
            Ok(answer) => {
                api::parse(&answer.payload).map(|Ack { seq }| seq).map_err(ProbeError::Unknown)
            }
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                Err(ProbeError::Failed(anyhow!(
                    "no stream takes the subject: it has no leader, or it is gone"
                )))
            }
            Err(error) => Err(ProbeError::Unknown(error.into())),
        }
    }

    async fn message(&self, sequence: u64) -> Result<Option<Bytes>> {
        match self.reader.get_raw_message(sequence).await {
            Ok(message) => Ok(Some(message.payload)),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Store for Connection {
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        let like = self.like().await?;
        if self.placed(&self.scratch).await?.is_none() {
            self.turn.lock().await.made_it();
            self.configure("CREATE", &like.config).await?;
        }
        let own = self.own().await?;
        let elsewhere = || format!("cannot put the probes' stream beside {}", like.config.name);
        ensure!(!self.approach(&like, &own).await.with_context(elsewhere)?, elsewhere());
        let current = |stream: &Placed| stream.peers.iter().filter(|peer| peer.current).count();
        ensure!(current(&own) >= current(&like), "a replica of the probes' stream is not current");
        Ok(())
    }

    async fn seed(&self, key: Key) -> Result<()> {
        let sequence = with_timeout(3, self.publish(payload(key))).await?;
        self.seeds.lock().await.insert(key.number, sequence);
        Ok(())
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        self.publish(payload(key)).await.map(drop)
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        let Some(sequence) = self.seeds.lock().await.get(&key.number).copied() else {
            return Err(ProbeError::Skipped(anyhow!("not seeded")));
        };
        let found = self.message(sequence).await.map_err(ProbeError::Failed)?;
        Ok(found.is_some_and(|found| found == payload(key)))
    }

    /// The consumer is durable and has the server's defaults, as an application's usually does.
    async fn consume(&self, traffic: usize) -> Result<()> {
        let name = format!("lag_{traffic}");
        let config = pull::Config { durable_name: Some(name.clone()), ..Default::default() };
        let consumer = self.reader.get_or_create_consumer(&name, config).await?;
        // A pull that a dead leader held is noticed by its heartbeats.
        let pulls = consumer.stream().expires(3 * POLL).heartbeat(POLL);
        let mut messages = with_timeout(3, pulls.messages()).await?;
        while let Some(message) = messages.try_next().await? {
            if let Ok(write @ (of, _)) = serde_json::from_slice::<WriteId>(&message.payload)
                && of == traffic
            {
                self.delivered.lock().await.insert(write);
            }
            message.ack().await.map_err(|error| anyhow!(error))?;
        }
        Ok(())
    }

    async fn is_applied(&self, key: Key) -> Result<bool, ProbeError> {
        Ok(self.delivered.lock().await.contains(&(key.traffic.unwrap_or(usize::MAX), key.number)))
    }

    async fn upkeep(&self, on_leader: OnLeader, drift: &Drift, pace: Duration) {
        loop {
            let seen = match (self.follow(&on_leader).await, self.denied.send_replace(None)) {
                (Ok(Seen::InSync), _) => Seen::InSync,
                (_, Some(error)) => Seen::Drifted(anyhow!(error)),
                // Under a fault the comparison fails or hangs. The probes record the outage.
                (seen, None) => seen.unwrap_or(Seen::Nothing),
            };
            drift.note(seen, Instant::now());
            sleep(pace).await;
        }
    }

    async fn written(&self, _: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let Some(before) = api::info(&self.client, &self.scratch).await? else { return Ok(vec![]) };
        // Publish a barrier. Only a leader with a quorum acknowledges it, after all earlier writes, so its
        // sequence is the true end of the stream and exposes a stale replica.
        let mark = json!(["mark", fastrand::u64(..)]).to_string().into_bytes();
        let last = with_timeout(3, self.publish(mark.clone())).await?;
        let info = api::info(&self.client, &self.scratch).await?.context("the stream has gone")?;
        let api::State { first_seq, last_seq, messages, num_deleted } = info.state;
        let is_whole = info.created == before.created && messages > 0 && last_seq >= last;
        ensure!(is_whole, "a replica that is behind has answered");

        let mut read = stream::iter(first_seq..last).map(|seq| self.message(seq)).buffered(64);
        let (mut writes, mut holes) = (Vec::new(), 0);
        while let Some(message) = read.try_next().await? {
            match message.map(|payload| serde_json::from_slice::<WriteId>(&payload)) {
                Some(write) => writes.extend(write.ok()),
                None => holes += 1,
            }
        }
        let has_mark = self.message(last).await?.is_some_and(|found| found == mark);
        ensure!(has_mark && holes <= num_deleted, "the stream changed while it was read");
        Ok(writes)
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        match api::info(&self.client, &self.scratch).await? {
            Some(info) => replicas::read(&self.reader, info.stream(&self.client)).await,
            None => {
                Ok(vec![Replica { member: "the whole cluster".into(), writes: Ok(Vec::new()) }])
            }
        }
    }

    /// The term of the probes' stream, or of `like` if there is no traffic.
    async fn term(&self) -> Result<Term> {
        let info = match api::info(&self.client, &self.scratch).await? {
            None => api::info(&self.client, &self.config.like).await?,
            own => own,
        };
        info.and_then(|info| info.term(&self.client)).context("the stream has no leader")
    }

    async fn describe(&self) -> Result<Description> {
        let one = |name: String| async move {
            match api::info(&self.client, &name).await {
                Ok(info) => info.map(|info| info.stream(&self.client)),
                // To leave out a stream that is offline would let `every stream` pass.
                Err(_) => Some(Stream { name, storage: "unknown".into(), ..Stream::default() }),
            }
        };
        let mut names = api::names(&self.client).await?;
        names.retain(|name| *name == self.scratch || !name.starts_with(SCRATCH_PREFIX));
        let all: Vec<_> = stream::iter(names).map(one).buffered(64).collect().await;
        // Fail if the agent's own connection is broken, so that the streams are not reported as offline.
        api::names(&self.client).await?;
        let (mut own, streams): (Vec<_>, _) =
            all.into_iter().flatten().partition(|stream| stream.name == self.scratch);
        Ok(Description::Streams { streams, own: own.pop() })
    }

    async fn names(&self) -> Result<Option<Vec<String>>> {
        api::names(&self.client).await.map(Some)
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        api::ask::<IgnoredAny>(&self.client, &format!("DELETE.{scratch}"), Value::Null)
            .await
            .map(drop)
    }

    fn client(&self) -> String {
        format!("ping every {}, no retries", humantime::format_duration(self.config.ping_interval))
    }
}
