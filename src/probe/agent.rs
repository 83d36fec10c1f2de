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

use super::cassandra::Cassandra;
use super::nats::Nats;
use super::openbao::OpenBao;
use super::protocol::{
    Access, Description, Fetched, Refusal, Request, Response, SampleRows, Started, send,
};
use super::refusal::{bad_input, excuse};
use super::traffic::{Prober, Traffic};
use super::{http, store};
use crate::config::TargetKind;
use crate::history::{Millis, Operation};
use crate::host::clock::Clock;

/// No call takes longer.
const CALL_LIMIT: Duration = Duration::from_secs(58);
/// No request is longer, in bytes.
const LINE_LIMIT: u64 = 8 << 20;

/// Calls a function of [`store`] for the kind of store that `access` names.
macro_rules! on_store {
    ($function:ident($access:expr $(, $argument:expr)*)) => {
        match &$access.target.kind {
            TargetKind::Http(_) => Err(bad_input("an HTTP target takes requests and stores nothing")),
            TargetKind::Cassandra(config) => {
                Box::pin(store::$function::<Cassandra>($access, config $(, $argument)*)).await
            }
            TargetKind::Nats(config) => {
                Box::pin(store::$function::<Nats>($access, config $(, $argument)*)).await
            }
            TargetKind::OpenBao(config) => {
                Box::pin(store::$function::<OpenBao>($access, config $(, $argument)*)).await
            }
        }
    };
}

/// Serves calls until none has come for `abandoned`, then removes the spaces that it has made.
pub(crate) async fn serve(listener: TcpListener, abandoned: Duration) {
    let state = State {
        clock: Clock::system(),
        traffic: BTreeMap::new(),
        leaders: Vec::new(),
        spaces: Vec::new(),
        accepted: Vec::new(),
    };
    let agent = Agent { state: Arc::new(Mutex::new(state)), called: Arc::default() };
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
    let spaces = agent.state().spaces.clone();
    let removals = spaces.iter().map(|access| answer(access, agent.remove(access, false)));
    for refusal in join_all(removals).await.into_iter().filter_map(Result::err) {
        eprintln!("a space is left behind: {refusal}");
    }
}

async fn sample_rows(SampleRows { access, keyspaces }: SampleRows) -> Response<Box<RawValue>> {
    let sample = async {
        let TargetKind::Cassandra(config) = &access.target.kind else {
            return Err(bad_input("only Cassandra has keyspaces"));
        };
        Box::pin(Cassandra::sample(&access, config, &keyspaces)).await
    };
    answer(&access, sample).await
}

#[derive(Clone)]
struct Agent {
    state: Arc<Mutex<State>>,
    called: Arc<Notify>,
}

struct State {
    clock: Clock,
    /// A cell lets a repeated `Start` wait for the first, instead of starting a twin.
    traffic: BTreeMap<usize, Arc<OnceCell<Traffic>>>,
    leaders: Vec<(Millis, String, String)>,
    /// The spaces that may exist.
    spaces: Vec<Access>,
    /// The stores that have accepted their config.
    accepted: Vec<Access>,
}

impl Agent {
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
            let work = if let Ok(request) = serde_json::from_slice(&line) {
                self.handle(request).left_future()
            } else if let Ok(call) = serde_json::from_slice(&line) {
                sample_rows(call).right_future()
            } else {
                let unread = broken("the agent cannot read the call; is its image this version's?");
                return send(&mut stream, &Response::<()>::Err(unread)).await;
            };
            self.called.notify_one();
            let response = timeout(CALL_LIMIT, work).await;
            let response = response.unwrap_or_else(|_| Err(broken("the call took too long")));
            send(&mut stream, &response).await?;
        }
    }

    async fn handle(&self, request: Request) -> Response<Box<RawValue>> {
        match request {
            Request::SetClock { now } => {
                self.state().clock = Clock::showing(now);
                json(())
            }
            Request::Start { traffic, access, operation } => {
                answer(&access, self.start(traffic, &access, operation)).await
            }
            Request::Fetch { have } => json(self.fetch(&have)),
            Request::Stop { at } => {
                let cells: Vec<_> = self.state().traffic.values().cloned().collect();
                let all = || cells.iter().filter_map(|cell| cell.get());
                all().for_each(|traffic| traffic.stop(at));
                join_all(all().map(Traffic::finished)).await;
                all().find_map(Traffic::flaw).map_or_else(|| json(()), Err)
            }
            Request::ReadBack { traffic, access, level } => {
                answer(&access, async { on_store!(read_back(&access, traffic, level)) }).await
            }
            Request::Describe { access } => answer(&access, self.describe(&access)).await,
            Request::Remove { access, all } => answer(&access, self.remove(&access, all)).await,
        }
    }

    async fn start(&self, id: usize, access: &Access, operation: Operation) -> Result<Started> {
        if !(1..=1000).contains(&access.target.rate) {
            return Err(bad_input("the rate must be from 1 to 1000 probes a second"));
        }
        let cell = {
            let mut state = self.state();
            // Stopped traffic belongs to an earlier scenario, whose numbers this one uses again.
            state.traffic.retain(|_, cell| !cell.get().is_some_and(Traffic::is_stopped));
            if state.traffic.values().all(|cell| !cell.initialized()) {
                state.leaders.clear();
            }
            state.traffic.entry(id).or_default().clone()
        };
        let traffic = cell.get_or_try_init(|| async {
            let prober = self.open(id, access, operation).await?;
            let clock = self.state().clock;
            anyhow::Ok(Traffic::start(prober, access.clone(), operation, clock, u64::MAX))
        });
        Ok(traffic.await?.started.clone())
    }

    async fn open(&self, id: usize, access: &Access, operation: Operation) -> Result<Prober> {
        if let TargetKind::Http(config) = &access.target.kind {
            if operation == Operation::Request {
                return http::open(access, config).await;
            }
        } else if !self.state().spaces.iter().any(|known| same_space(known, access)) {
            self.state().spaces.push(access.clone());
        }
        let (agent, target) = (self.clone(), access.name.clone());
        let on_leader = Box::new(move |leader: &str| {
            let State { leaders, clock, .. } = &mut *agent.state();
            let last = leaders.iter().rfind(|(_, of, _)| *of == target);
            if last.is_none_or(|(_, _, name)| name != leader) {
                leaders.push((clock.now(), target.clone(), leader.to_owned()));
            }
        });
        let prober = on_store!(open(access, id, operation, on_leader))?;
        self.accept(access);
        Ok(prober)
    }

    fn fetch(&self, have: &[u64]) -> Fetched {
        let state = self.state();
        let started = state.traffic.iter().filter_map(|(&id, cell)| Some((id, cell.get()?)));
        let probes = started.flat_map(|(id, one)| one.fetch(id, *have.get(id).unwrap_or(&0)));
        Fetched { probes: probes.collect(), leaders: state.leaders.clone() }
    }

    async fn describe(&self, access: &Access) -> Result<Description> {
        let described = on_store!(describe(access));
        match described {
            Ok(_) => self.accept(access),
            Err(error) if self.has_accepted(access) => return Err(excuse(error)),
            Err(_) => {}
        }
        described
    }

    async fn remove(&self, access: &Access, all: bool) -> Result<()> {
        on_store!(remove(access, all))?;
        self.state().spaces.retain(|known| !same_space(known, access));
        Ok(())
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

fn same_space(a: &Access, b: &Access) -> bool {
    a.space == b.space && a.target == b.target && a.secrets == b.secrets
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
    Refusal { bad_input: false, message: message.into() }
}
