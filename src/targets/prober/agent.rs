//! The agent: answers the runner's calls, and keeps the record between them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::join_all;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OnceCell};
use tokio::time::{sleep, timeout};

use super::aside::aside;
use super::pairing::{Paired, ReadLog};
use super::protocol::{Access, Fetched, Part, Rates, Refusal, Request, Response, Started, send};
use super::refusal::{bad_input, demote_bad_input, with_timeout};
use super::traffic::{Prober, Traffic};
use super::{rejoin, store};
use crate::cluster::host::clock::Clock;
use crate::model::checks::AlertState;
use crate::model::history::{MAX_RATE, Millis};
use crate::plan::targets::{Ability, Work};
use crate::targets::{AlertSource, Description, driver};

/// The timeout of a call.
const CALL_LIMIT: Duration = Duration::from_secs(58);
/// The maximum size of a request, in bytes.
const LINE_LIMIT: u64 = 8 << 20;

/// Serves calls until none has come for `abandoned`, then removes the scratch areas that it has made.
pub(crate) async fn serve(listener: TcpListener, abandoned: Duration) {
    let state = State {
        clock: Clock::system(),
        traffic: BTreeMap::new(),
        leaders: Vec::new(),
        last_led: Vec::new(),
        scratches: Vec::new(),
        accepted: Vec::new(),
        pagers: Vec::new(),
    };
    let agent = Server {
        state: Arc::new(Mutex::new(state)),
        called: Arc::default(),
        notebook: ReadLog::default(),
    };
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(agent.clone().converse(stream))),
                // Out of file descriptors, most likely: the probes will give some back.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    let idle = async { while timeout(abandoned, agent.called.notified()).await.is_ok() {} };
    tokio::select! {
        () = accept => {}
        () = idle => {}
    }
    agent.state().traffic.clear();
    let scratches = agent.state().scratches.clone();
    if !scratches.is_empty() {
        // Wait for the other agents: they were last called a moment later, and write until they time out too.
        sleep(Duration::from_secs(2)).await;
    }
    let removals = scratches.iter().map(|access| answer(access, agent.remove(access, false)));
    for refusal in join_all(removals).await.into_iter().filter_map(Result::err) {
        eprintln!("a scratch area is left behind: {refusal}");
    }
}

#[derive(Clone)]
struct Server {
    state: Arc<Mutex<State>>,
    called: Arc<Notify>,
    notebook: ReadLog,
}

struct State {
    clock: Clock,
    /// The cell makes a repeated `Start` wait for the first, instead of starting a duplicate.
    traffic: BTreeMap<usize, Arc<OnceCell<Traffic>>>,
    leaders: Vec<(Millis, String, String)>,
    last_led: Vec<Millis>,
    /// The scratch areas that may exist.
    scratches: Vec<Access>,
    /// The stores that have accepted their config.
    accepted: Vec<Access>,
    pagers: Vec<(Access, Arc<dyn AlertSource>)>,
}

impl Server {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn converse(self, stream: TcpStream) -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        let mut stream = BufReader::new(stream);
        loop {
            let mut line = Vec::new();
            if (&mut stream).take(LINE_LIMIT).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            // serde's own message could quote a secret.
            let Ok(request) = serde_json::from_slice(&line) else {
                let unread = broken("the agent cannot read the call; is its image this version's?");
                return send(&mut stream, &Response::<()>::Err(unread)).await;
            };
            self.called.notify_one();
            let response = timeout(CALL_LIMIT, self.clone().route(request)).await;
            let response = response.unwrap_or_else(|_| Err(broken("the call took too long")));
            send(&mut stream, &response).await?;
        }
    }

    /// Only the calls that steer the probes run on their thread.
    async fn route(self, request: Request) -> Response<Box<RawValue>> {
        if request.steers_probes() {
            return self.handle(request).await;
        }
        let answered = aside(async move { self.handle(request).await }).await;
        answered.map_err(|error| broken(&error.to_string()))?
    }

    async fn handle(&self, request: Request) -> Response<Box<RawValue>> {
        match request {
            Request::SetClock { now } => {
                self.state().clock = Clock::showing(now);
                json(())
            }
            Request::Start { traffic, access, work, part } => {
                answer(&access, self.start(traffic, &access, &work, part)).await
            }
            Request::Fetch { have, notes, writers } => {
                self.notebook.learn(writers);
                json(self.fetch(&have, notes))
            }
            Request::Stop { at } => {
                let cells: Vec<_> = self.state().traffic.values().cloned().collect();
                let all = || cells.iter().filter_map(|cell| cell.get());
                all().for_each(|traffic| traffic.stop(at));
                join_all(all().map(Traffic::finished)).await;
                all().find_map(Traffic::flaw).map_or_else(|| json(()), Err)
            }
            Request::StopFollowing { target } => {
                self.notebook.stop_following(target);
                json(())
            }
            Request::SetRate { traffic, rates } => {
                let cell = self.state().traffic.get(&traffic).cloned().unwrap_or_default();
                cell.get().ok_or_else(|| broken("the agent has no such traffic"))?.set_rates(rates);
                json(())
            }
            Request::ReadBack { access, wanted, level } => {
                answer(&access, store::read_back(&access, &wanted, level.as_deref())).await
            }
            Request::Ask { access, question } => {
                answer(&access, async { driver(&access.target)?.answer(&access, question).await })
                    .await
            }
            Request::Replicas { access } => answer(&access, store::copies(&access)).await,
            Request::Term { access } => {
                let term = store::ask(&access, |store| async move { store.term().await }.boxed());
                answer(&access, term).await
            }
            Request::Alerts { access } => answer(&access, self.alerts(&access)).await,
            Request::Describe { access } => answer(&access, self.describe(&access)).await,
            Request::Roles { access } => {
                let roles = store::ask(&access, |store| async move { store.roles().await }.boxed());
                answer(&access, self.judge_login(&access, roles)).await
            }
            Request::Remove { access, all } => answer(&access, self.remove(&access, all)).await,
        }
    }

    async fn start(&self, id: usize, access: &Access, work: &Work, part: Part) -> Result<Started> {
        if !(1..=MAX_RATE).contains(&access.target.rate) {
            return Err(bad_input("the rate must be from 1 to 10000 probes a second"));
        }
        let cell = {
            let mut state = self.state();
            // Stopped traffic belongs to an earlier scenario, and this scenario reuses its ids.
            state.traffic.retain(|_, cell| !cell.get().is_some_and(Traffic::is_stopped));
            if state.traffic.values().all(|cell| !cell.initialized()) {
                state.leaders.clear();
                state.last_led.clear();
            }
            state.traffic.entry(id).or_default().clone()
        };
        let traffic = cell.get_or_try_init(|| async {
            let usual = part.rate.unwrap_or(access.target.rate);
            let pace = (Rates { usual, top: part.top_rate }, Millis::MAX);
            let prober = if part.rejoins.is_some() {
                let all = (self.clone(), access.clone(), work.clone(), part);
                rejoin::open(move || {
                    let (agent, access, work, part) = all.clone();
                    async move { agent.open(id, &access, &work, part).await }
                })
                .await
            } else {
                self.open(id, access, work, part).await?
            };
            let clock = self.state().clock;
            anyhow::Ok(Traffic::start(prober, access.clone(), work.operation(), clock, pace))
        });
        Ok(traffic.await?.started.clone())
    }

    async fn open(&self, id: usize, access: &Access, work: &Work, part: Part) -> Result<Prober> {
        if *work == Work::Request {
            return driver(&access.target)?.requests(access).await;
        }
        let is_known = self.state().scratches.iter().any(|known| same_scratch(known, access));
        if !is_known && access.target.can(Ability::Writes) {
            self.state().scratches.push(access.clone());
        }
        let (agent, target) = (self.clone(), access.name.clone());
        let on_leader = Box::new(move |leader: &str| {
            let State { leaders, last_led, clock, .. } = &mut *agent.state();
            match leaders.iter().rposition(|(_, of, _)| *of == target) {
                Some(last) if leaders[last].2 == leader => last_led[last] = clock.now(),
                _ => {
                    leaders.push((clock.now(), target.clone(), leader.to_owned()));
                    last_led.push(clock.now());
                }
            }
        });
        let (notebook, clock) = (self.notebook.clone(), self.state().clock);
        let timeout = access.target.timeout;
        let paired = part.pairing.clone().map(|pairing| Paired {
            traffic: id,
            pairing,
            notebook,
            clock,
            timeout,
        });
        let prober =
            store::open(access, id, work, (&part, paired, self.notebook.clone()), on_leader)
                .await?;
        self.accept(access);
        Ok(prober)
    }

    fn fetch(&self, have: &[u64], notes: usize) -> Fetched {
        let state = self.state();
        let started = state.traffic.iter().filter_map(|(&id, cell)| Some((id, cell.get()?)));
        let probes = started.flat_map(|(id, one)| one.fetch(id, *have.get(id).unwrap_or(&0)));
        Fetched {
            probes: probes.collect(),
            leaders: state.leaders.clone(),
            notes: self.notebook.fetch(notes),
            last_led: state.last_led.clone(),
            now: state.clock.now(),
        }
    }

    async fn describe(&self, access: &Access) -> Result<Description> {
        let asked = store::ask(access, |store| async move { store.describe().await }.boxed());
        self.judge_login(access, asked).await
    }

    /// A store that has accepted this login before is not refusing bad input now.
    async fn judge_login(
        &self,
        access: &Access,
        asked: impl Future<Output = Result<Description>>,
    ) -> Result<Description> {
        let described = asked.await;
        match described {
            Ok(_) => self.accept(access),
            Err(error) if self.has_accepted(access) => return Err(demote_bad_input(error)),
            Err(_) => {}
        }
        described
    }

    async fn remove(&self, access: &Access, all: bool) -> Result<Option<String>> {
        let warning = store::remove(access, all).await?;
        self.state().scratches.retain(|known| !same_scratch(known, access));
        Ok(warning)
    }

    /// Polls the alerts. The connection is cached, so that later polls do not wait for DNS under a fault.
    async fn alerts(&self, access: &Access) -> Result<(Vec<String>, AlertState)> {
        let same = |(known, _): &&(Access, _)| same_scratch(known, access);
        let known = self.state().pagers.iter().find(same).map(|(_, pager)| Arc::clone(pager));
        let pager = match known {
            Some(pager) => pager,
            None => {
                let pager =
                    Arc::<dyn AlertSource>::from(driver(&access.target)?.pager(access).await?);
                self.state().pagers.push((access.clone(), pager.clone()));
                pager
            }
        };
        with_timeout(3, pager.alerts()).await
    }

    fn has_accepted(&self, access: &Access) -> bool {
        let same =
            |known: &Access| known.target == access.target && known.secrets == access.secrets;
        self.state().accepted.iter().any(same)
    }

    fn accept(&self, access: &Access) {
        if !self.has_accepted(access) {
            self.state().accepted.push(access.clone());
        }
    }
}

fn same_scratch(a: &Access, b: &Access) -> bool {
    a.scratch == b.scratch && a.target == b.target && a.secrets == b.secrets
}

async fn answer<T: Serialize>(
    access: &Access,
    work: impl Future<Output = Result<T>>,
) -> Response<Box<RawValue>> {
    json(work.await.map_err(|error| access.refusal(&error))?)
}

fn json(value: impl Serialize) -> Response<Box<RawValue>> {
    to_raw_value(&value).map_err(|error| broken(&error.to_string()))
}

fn broken(message: &str) -> Refusal {
    Refusal { bad_input: false, no_entry: false, not_shown: false, message: message.into() }
}
