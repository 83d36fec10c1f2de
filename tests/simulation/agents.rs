//! The simulated agents, as the runner calls them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use zonefall::cluster::host::clock;
use zonefall::model::checks::{Alert, AlertState, Replication, Ring, Term};
use zonefall::model::history::{Impact, Keyspace, Member, Notes, Peer, Sample, Schedule, Stream};
use zonefall::plan::targets::Work;
use zonefall::targets::Description;
use zonefall::targets::agents::{Agents, Connection, Process};
use zonefall::targets::prober::protocol::{
    Access, Fetched, Read, Reads, Refusal, Request, Response, Started,
};
use zonefall::targets::prober::store::ranges;

use crate::probes::{AgentState, TIMEOUT, Traffic};
use crate::setup::Flaw::*;
use crate::setup::Store;
use crate::truth::Write;
use crate::world::{API, DB, Pod, Shared, World};

#[async_trait(?Send)]
impl Agents for Shared {
    async fn start(&self, hosts: &[&Node]) -> Result<Vec<Arc<dyn Process>>> {
        sleep(Duration::from_secs(1)).await;
        let mut world = self.now();
        let start = |host: &&Node| {
            let node = world.nodes.iter().position(|node| node.name == host.name_any()).unwrap();
            ensure!(world.nodes[node].silent_since.is_none(), "the agent did not start");
            world.agents.push(AgentState { node, ..AgentState::default() });
            let agent = Remote {
                world: self.clone(),
                index: world.agents.len() - 1,
                past_fault: false,
                has_fetched: false,
            };
            Ok(Arc::new(agent) as Arc<dyn Process>)
        };
        hosts.iter().map(start).collect()
    }

    async fn remove_all(&self, _: bool) -> Result<()> {
        self.answers()?;
        self.change(|world| (0..world.agents.len()).for_each(|index| world.remove_agent(index)));
        Ok(())
    }
}

#[derive(Clone)]
struct Remote {
    world: Shared,
    index: usize,
    past_fault: bool,
    has_fetched: bool,
}

impl Remote {
    fn reach(&self) -> io::Result<()> {
        let world = self.world.now();
        let agent = &world.agents[self.index];
        let mut outages = world
            .harms_on(&world.nodes[agent.node].name)
            .filter(|harm| harm.fault.impact.is_outage());
        let is_open = outages.all(|harm| self.past_fault && harm.fault.impact == Impact::Isolates);
        let has_tunnel = self.past_fault || !world.api_errs.contains(&world.now);
        (agent.ended.is_none() && is_open && has_tunnel)
            .then_some(())
            .ok_or(io::ErrorKind::TimedOut.into())
    }

    /// Waits, as an agent does, until the store serves it.
    async fn with_store<T>(
        &self,
        seconds: u32,
        answer: impl FnOnce(&mut World) -> T,
    ) -> Response<T> {
        for _ in 0..seconds / 2 {
            let serves = |world: &World| {
                world.truth.served[world.agents[self.index].node][DB].last().failing < 0.99
            };
            if serves(&self.world.now()) {
                let mut world = self.world.now();
                let now = world.now;
                world.probe_until(now);
                return Ok(answer(&mut world));
            }
            sleep(Duration::from_secs(2)).await;
        }
        Err(refusal("db: no answer"))
    }
}

#[async_trait]
impl Process for Remote {
    async fn connect(&self, past_fault: bool) -> Result<Box<dyn Connection>> {
        let connection = Self { past_fault, ..self.clone() };
        if let Err(error) = connection.reach() {
            sleep(Duration::from_secs(4)).await;
            return Err(error.into());
        }
        Ok(Box::new(connection))
    }

    async fn is_gone(&self) -> bool {
        let world = self.world.now();
        let agent = &world.agents[self.index];
        agent.is_removed || (agent.ended.is_some() && !world.nodes[agent.node].is_off)
    }

    async fn remove(&self) -> Result<()> {
        self.world.answers()?;
        self.world.change(|world| world.remove_agent(self.index));
        Ok(())
    }
}

#[async_trait]
impl Connection for Remote {
    async fn fetch(&mut self, request: &Request) -> io::Result<Response<Fetched>> {
        let Request::Fetch { have, notes, .. } = request else {
            unreachable!("only a fetch is fetched")
        };
        // The first answer comes at once, which tells the runner that the clocks agree.
        if std::mem::replace(&mut self.has_fetched, true) {
            let wait = Duration::from_millis(self.world.now().setup.handover as u64);
            let _ = timeout(wait, self.world.1.notified()).await;
        }
        self.reach()?;
        let mut world = self.world.now();
        let now = world.now;
        world.probe_until(now);
        let agent = &mut world.agents[self.index];
        let each = agent
            .traffic
            .iter_mut()
            .flat_map(|one| one.fetch(*have.get(one.id).unwrap_or(&0), now));
        let probes = each.collect();
        // An agent either sends all its new notes or none, so the count tells which have come.
        if *notes >= agent.sent.iter().sum() {
            agent.had = agent.sent;
        }
        let (Notes { acks, lookups, lags }, had) = (&agent.notes, agent.had);
        let notes = Notes {
            acks: acks[had[0]..].into(),
            lookups: lookups[had[1]..].into(),
            lags: lags[had[2]..].into(),
        };
        agent.sent = [acks.len(), lookups.len(), lags.len()];
        Ok(Ok(Fetched { probes, notes, now, ..Fetched::default() }))
    }

    async fn ask(&mut self, request: &Request) -> io::Result<Response<Value>> {
        self.reach()?;
        Ok(match request {
            Request::Start { traffic, access, work, part } => {
                let start = |world: &mut World| {
                    let schedule = Schedule { start: world.now, rate: part.rate.unwrap() };
                    let target = if access.name == "api" { API } else { DB };
                    let mut one = Traffic::new(*traffic, target, schedule);
                    one.lag_bounds = part.lag_bounds.clone();
                    (one.writes, one.pairing, one.rates.top) =
                        (matches!(work, Work::Write(_)), part.pairing.clone(), part.top_rate);
                    if *work != Work::Request && part.rejoins.is_none() {
                        world.scratches.insert(access.scratch.clone());
                    }
                    world.truth.probed[target].get_or_insert(world.now);
                    world.agents[self.index].traffic.push(one);
                    json!(Started { schedule, client: String::new() })
                };
                match *work == Work::Request || part.rejoins.is_some() {
                    true => Ok(start(&mut self.world.now())),
                    false => self.with_store(40, start).await,
                }
            }
            Request::SetRate { traffic, rates } => self.world.change(|world| {
                let mut own = world.agents[self.index].traffic.iter_mut();
                let one = own.find(|one| one.id == *traffic);
                one.ok_or_else(|| refusal("the agent has no such traffic"))?.rates = *rates;
                Ok(Value::Null)
            }),
            Request::StopFollowing { .. } => self.world.change(|world| {
                world.agents[self.index].traffic.iter_mut().for_each(|one| one.lag_bounds.clear());
                Ok(Value::Null)
            }),
            Request::Stop { at } => {
                self.world.now().agents[self.index]
                    .traffic
                    .iter_mut()
                    .for_each(|one| one.stop = one.stop.min(*at));
                sleep(clock::until(at + TIMEOUT)).await;
                self.world.1.notify_waiters();
                Ok(Value::Null)
            }
            Request::ReadBack { wanted, .. } => {
                self.with_store(44, |world| {
                    let read =
                        |(id, wanted): (&usize, &Vec<_>)| (*id, world.read_back(*id, wanted));
                    json!(Reads::from_iter(wanted.iter().map(read)))
                })
                .await
            }
            Request::Describe { access } | Request::Roles { access } => {
                self.with_store(20, |world| json!(world.describe(access))).await
            }
            Request::Remove { access, .. } => {
                let remove = |world: &mut World| {
                    // A change of the schema needs every member.
                    if world.pods.iter().any(|pod| world.is_left_out(pod)) {
                        return Err(refusal("db: a member is missing"));
                    }
                    world.scratches.remove(&access.scratch);
                    Ok(Value::Null)
                };
                self.with_store(44, remove).await.flatten()
            }
            Request::Replicas { .. } => self.with_store(20, |world| world.copies()).await,
            Request::Term { .. } => {
                self.with_store(20, |world| {
                    let mark = Some(format!("term {}", world.truth.elections.len()));
                    json!(Term { leader: world.leader_name(), mark })
                })
                .await
            }
            Request::Ask { .. } => {
                self.with_store(20, |world| match world.setup.store {
                    Store::Nats => json!(world.leader_name()),
                    _ => {
                        json!([Sample { keyspace: "orders".into(), rows: 9, ..Sample::default() }])
                    }
                })
                .await
            }
            Request::Alerts { .. } => Ok(json!((["PodDown"], self.world.now().alerts()))),
            Request::SetClock { .. } | Request::Fetch { .. } => {
                unreachable!("the runner does not ask this")
            }
        })
    }
}

fn refusal(message: &str) -> Refusal {
    Refusal { bad_input: false, no_entry: false, not_shown: false, message: message.into() }
}

fn short_name(pod: &Pod) -> String {
    format!("db-{}", pod.ordinal)
}

impl World {
    fn remove_agent(&mut self, index: usize) {
        self.agents[index].ended.get_or_insert(self.now);
        self.agents[index].is_removed = true;
    }

    fn leader_name(&self) -> String {
        self.pods
            .iter()
            .find(|pod| Some(pod.uid) == self.leader)
            .map(short_name)
            .unwrap_or_default()
    }

    fn stored(&self) -> impl Iterator<Item = &Write> {
        self.truth
            .writes
            .iter()
            .filter(|write| !self.truth.is_lost(write.client, write.at, self.now))
    }

    /// The writes of the second before the first fault are delivered again.
    pub fn is_applied_twice(&self, write: &Write) -> bool {
        self.setup.has(AppliesTwice)
            && self.first_fault.is_some_and(|at| (at - 1_000..at).contains(&write.at))
    }

    fn read_back(&self, traffic: usize, wanted: &[u64]) -> Read {
        let is_shown = |write: &&Write| {
            write.id.0 == traffic
                && (self.setup.store != Store::Queue
                    || (write.at + self.setup.store.lag() <= self.now
                        && wanted.contains(&write.id.1)))
        };
        let shown = Vec::from_iter(self.stored().filter(is_shown));
        let twice = shown.iter().filter(|write| self.is_applied_twice(write));
        let repeated = twice.map(|write| (write.id.1, 2)).collect();
        let found = ranges(shown.iter().map(|write| write.id.1).collect());
        Read { found, repeated, key_prefix: format!("{traffic}/"), answer: "none".into() }
    }

    fn copies(&mut self) -> Value {
        let before = self.truth.landed;
        if self.setup.has(WritesLandLate) {
            self.truth.landed = self.truth.failed_writes.len().min(before + 1);
        }
        let copy = |ordinal: usize| {
            let mut held = BTreeMap::<_, Vec<_>>::new();
            let has = |write: &&Write| {
                !(self.setup.has(MemberStaysBehind) && self.truth.was_away(ordinal, write.at))
            };
            let late =
                &self.truth.failed_writes[..if ordinal == 0 { before } else { self.truth.landed }];
            for (traffic, number) in self.stored().filter(has).map(|write| &write.id).chain(late) {
                held.entry(*traffic).or_default().push(*number);
            }
            let held = BTreeMap::from_iter(
                held.into_iter().map(|(traffic, numbers)| (traffic, ranges(numbers))),
            );
            (
                format!("db-{ordinal}"),
                self.away_since[ordinal].map_or(Ok(held), |_| Err("no answer")),
            )
        };
        json!([0, 1, 2].map(copy))
    }

    fn describe(&self, access: &Access) -> Description {
        let leader = self.leader_name();
        let peers = Vec::from_iter((0..3).map(|ordinal| {
            let name = format!("db-{ordinal}");
            Peer {
                leader: name == leader,
                current: self.away_since[ordinal].is_none(),
                name,
                ..Peer::default()
            }
        }));
        let copies = if self.setup.has(FewCopies) { 2 } else { 3 };
        let stream = |name: &str, replicas| Stream {
            name: name.into(),
            replicas,
            storage: "file".into(),
            peers: peers.clone(),
            partition: None,
        };
        match self.setup.store {
            Store::Etcd | Store::Queue => Description::Voters(peers),
            Store::Postgres => {
                let members = peers.into_iter().filter(|peer| peer.current).collect();
                Description::Standbys(Replication {
                    members,
                    synchronous: 1,
                    hidden: None,
                    votes: false,
                })
            }
            Store::Nats => {
                let own =
                    self.scratches.contains(&access.scratch).then(|| stream(&access.scratch, 3));
                Description::Streams { streams: vec![stream("orders", copies)], own }
            }
            Store::Cassandra => {
                let member = |(ordinal, peer): (usize, &Peer)| Member {
                    address: format!("10.0.1.{ordinal}"),
                    datacenter: "dc".into(),
                    rack: format!("r{ordinal}"),
                    tokens: vec![ordinal as i64],
                    up: peer.current,
                    ..Member::default()
                };
                let factors = [("dc".into(), copies as u32)].into();
                let keyspace = Keyspace {
                    name: "orders".into(),
                    strategy: "NetworkTopologyStrategy".into(),
                    factors,
                };
                Description::Ring(Ring {
                    keyspaces: vec![keyspace],
                    members: peers.iter().enumerate().map(member).collect(),
                })
            }
        }
    }

    fn alerts(&self) -> AlertState {
        let those = |firing| {
            let alert = Alert { name: "PodDown".into(), labels: String::new() };
            (self.truth.shape.last().alert == Some(firing)).then_some(alert).into_iter().collect()
        };
        let evaluated = self.now / 5_000 * 5_000;
        AlertState {
            firing: those(true),
            pending: those(false),
            evaluated: Some(evaluated..evaluated),
            ..AlertState::default()
        }
    }
}
