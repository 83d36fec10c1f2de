//! The probes' keyspace, which follows the replication of `like`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use futures::join;
use humantime::format_duration;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::response::query_result::QueryResult;
use scylla::response::{PagingState, PagingStateResponse};
use scylla::statement::prepared::PreparedStatement;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

use super::session::{self, consistency, statement};
use super::{Cassandra, LEVELS, address, schema};
use crate::model::history::{Level, WriteId};
use crate::plan::targets::Work;
use crate::targets::prober::copy::{Drift, RepairLease, Seen};
use crate::targets::prober::net::Dialer;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Replica, Store, Wanted};

/// How long traffic waits for all members to answer before it starts anyway.
const STRAGGLER: Duration = Duration::from_secs(15);

pub struct Connection {
    config: Cassandra,
    scratch: String,
    builder: SessionBuilder,
    session: watch::Sender<Arc<Session>>,
    connected_at: Instant,
    /// The replication settings that the driver routes by.
    routed_by: watch::Sender<Option<schema::Settings>>,
    turn: Mutex<RepairLease<schema::Settings>>,
    insert: OnceLock<PreparedStatement>,
    select: OnceLock<PreparedStatement>,
}

fn take_like(all: &mut BTreeMap<String, schema::Settings>, name: &str) -> Result<schema::Settings> {
    all.remove(name).ok_or_else(|| {
        let known = Vec::from_iter(all.keys().map(String::as_str)).join(", ");
        bad_input(format!("there is no keyspace {name:?} (`like`), only {known}"))
    })
}

pub async fn find_like(access: &Access, config: &Cassandra, at: SocketAddr) -> Result<()> {
    let session = session::connect(&session::through(access, config, at)?).await?;
    take_like(&mut schema::keyspaces(&session).await?, &config.like).map(drop)
}

impl Connection {
    pub async fn open(access: &Access, config: &Cassandra) -> Result<Self> {
        let builder = session::builder(access, config)?;
        let session = session::connect(&builder).await;
        if session.is_err() && config.endpoint.tls.is_some() {
            // The driver's errors hide their TLS cause, so try a handshake to find it.
            Dialer::new(access).await?.try_tls().await?;
        }
        Ok(Self {
            config: config.clone(),
            scratch: access.scratch.clone(),
            session: watch::Sender::new(session?.into()),
            builder,
            connected_at: Instant::now(),
            routed_by: watch::Sender::default(),
            turn: Mutex::default(),
            insert: OnceLock::new(),
            select: OnceLock::new(),
        })
    }

    pub fn session(&self) -> Arc<Session> {
        self.session.borrow().clone()
    }

    /// The settings of `like`, and of the scratch if it exists.
    async fn settings(&self) -> Result<(schema::Settings, Option<schema::Settings>)> {
        let mut all = schema::keyspaces(&self.session()).await?;
        let like = take_like(&mut all, &self.config.like)?;
        Ok((like, all.remove(&self.scratch)))
    }

    /// Sets the local datacenter to the reachable one with the most replicas of `like`.
    fn choose_datacenter(&self, like: &schema::Settings) {
        let (session, factors) = (self.session(), like.factors());
        let state = session.get_cluster_state();
        let connected = state.get_nodes_info().iter().filter(|member| member.is_connected());
        let datacenters = connected.filter_map(|member| member.datacenter.as_deref());
        let local = datacenters.max_by_key(|&name| (factors.get(name), std::cmp::Reverse(name)));
        let mut handle = session.get_default_execution_profile_handle().clone();
        handle.map_to_another_profile(session::profile(local));
    }

    /// Compares the scratch keyspace with `like`, and alters it if it is this traffic's turn.
    async fn follow(&self) -> Result<Seen> {
        let mut all = schema::keyspaces(&self.session()).await?;
        // If the scratch keyspace is gone the probes fail, so this error cannot cause a false pass.
        let own = all.remove(&self.scratch).context("the probes' keyspace is gone")?;
        let name = &self.config.like;
        let Some(like) = all.remove(name) else {
            return Ok(Seen::Drifted(anyhow!("the keyspace {name:?} is gone")));
        };
        let followed = timeout(Duration::from_secs(20), self.copy(&like, own)).await;
        Ok(match followed.unwrap_or_else(|_| Err(anyhow!("no answer"))) {
            Ok(()) => Seen::InSync,
            Err(why) => Seen::Drifted(why.context(format!("{name} has {}", like.cql()))),
        })
    }

    /// Applies the settings of `like` to the scratch keyspace, then refreshes the driver's routing.
    async fn copy(&self, like: &schema::Settings, own: schema::Settings) -> Result<()> {
        let mut turn = self.turn.lock().await;
        if own != *like {
            ensure!(turn.is_ours(own, Instant::now().into()), "the copy has not followed");
            let alter = format!("ALTER KEYSPACE {} WITH {}", self.scratch, like.cql());
            schema::change(&self.session(), alter).await?;
        }
        turn.rest();
        // Refresh even if another traffic made the change: a driver that routed only to the old replicas
        // would never reach a new replica that lacks the old rows.
        if self.routed_by.borrow().as_ref() != Some(like) {
            self.session().refresh_metadata().await?;
            self.routed_by.send_replace(Some(like.clone()));
        }
        Ok(())
    }

    async fn reconnect(&self) -> Result<()> {
        let session = self.session();
        let state = session.get_cluster_state();
        let members = state.get_nodes_info();
        match members.iter().filter(|member| member.is_connected()).count() {
            // Reconnect now: the driver would back off for up to 10 s, which would look like downtime.
            0 => drop(self.session.send_replace(session::connect(&self.builder).await?.into())),
            // A member may be back at another address.
            count if count < members.len() => {
                session.refresh_metadata().await?;
                if members.iter().any(|member| address::is_hidden(member)) {
                    address::learn(&session).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn execute(
        &self,
        statement: &OnceLock<PreparedStatement>,
        key: Key,
        level: Option<Level>,
    ) -> Result<QueryResult, ProbeError> {
        let mut statement =
            statement.get().context("unprepared").map_err(ProbeError::Skipped)?.clone();
        statement.set_consistency(consistency(level));
        let row = (key.traffic.map_or(-1, |traffic| traffic as i64), key.number as i64);
        self.session().execute_unpaged(&statement, row).await.map_err(miss)
    }
}

/// The size of the read-back's next page. A member that has just returned is sent a repair for every row of
/// a page that it lacks, all at once, and the probes wait behind them. So a page is a small share of the table,
/// and reaches the driver's default only where the scan would otherwise take too long.
fn page_size(rows_read: usize) -> i32 {
    (rows_read / 10).clamp(250, 5000) as i32
}

fn miss(error: ExecutionError) -> ProbeError {
    match error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(
            DbError::Unavailable { consistency, required, alive },
            _,
        )) => ProbeError::Failed(anyhow::anyhow!(
            "{consistency} needs {required} replicas, {alive} alive"
        )),
        ExecutionError::EmptyPlan | ExecutionError::ConnectionPoolError(_) => {
            ProbeError::Failed(anyhow::anyhow!("no member is connected"))
        }
        other => ProbeError::Unknown(other.into()),
    }
}

#[async_trait]
impl Store for Connection {
    /// Enough rows to fall in every member's token ranges.
    fn seeds(&self) -> u64 {
        256
    }

    async fn prepare(&self, traffic: usize, work: &Work) -> Result<()> {
        let allowed = if matches!(work, Work::Write(_)) { LEVELS.write } else { LEVELS.read };
        if let Some(level) = work.level().filter(|level| !allowed.contains(level)) {
            return Err(bad_input(format!("Cassandra does not allow {level} for this traffic")));
        }
        let (session, scratch) = (self.session(), &self.scratch);
        let (like, own) = self.settings().await?;
        if own.is_none() {
            self.turn.lock().await.made_it();
        }
        self.choose_datacenter(&like);

        let state = session.get_cluster_state();
        let asked = state.get_nodes_info().iter().map(|member| schema::answers(&session, member));
        let all_answer = !join_all(asked).await.contains(&false);
        ensure!(all_answer || self.connected_at.elapsed() > STRAGGLER, "a member does not answer");

        let keyspace = format!("CREATE KEYSPACE IF NOT EXISTS {scratch} WITH {}", like.cql());
        schema::change(&session, keyspace).await?;
        if let Seen::Drifted(why) = self.follow().await? {
            return Err(why);
        }
        let table = format!(
            "CREATE TABLE IF NOT EXISTS {scratch}.probes \
             (traffic bigint, number bigint, PRIMARY KEY ((traffic, number)))"
        );
        schema::change(&session, table).await?;
        // Another agent may have made the table a moment ago.
        session.await_schema_agreement().await?;
        session.refresh_metadata().await?;
        self.attach(traffic, work).await
    }

    async fn attach(&self, _: usize, _: &Work) -> Result<()> {
        let (session, scratch) = (self.session(), &self.scratch);
        self.choose_datacenter(&self.settings().await?.0);
        let insert = format!("INSERT INTO {scratch}.probes (traffic, number) VALUES (?, ?)");
        let select =
            format!("SELECT number FROM {scratch}.probes WHERE traffic = ? AND number = ?");
        let _ = self.insert.set(session.prepare(insert).await?);
        let _ = self.select.set(session.prepare(select).await?);
        Ok(())
    }

    async fn seed(&self, key: Key) -> Result<()> {
        match self.write(key, Some("ALL")).await {
            // A replica is down. Those that are up get the row at any level.
            Err(ProbeError::Failed(_)) => Ok(self.write(key, Some("ONE")).await?),
            other => Ok(other?),
        }
    }

    async fn write(&self, key: Key, level: Option<&str>) -> Result<(), ProbeError> {
        self.execute(&self.insert, key, level.and_then(Level::named)).await.map(drop)
    }

    async fn read(&self, key: Key, level: Option<&str>) -> Result<bool, ProbeError> {
        let rows =
            self.execute(&self.select, key, level.and_then(Level::named)).await?.into_rows_result();
        Ok(rows.map_err(|error| ProbeError::Failed(error.into()))?.rows_num() > 0)
    }

    async fn upkeep(&self, _: OnLeader, drift: &Drift, pace: Duration) {
        // Either loop may time out under a fault. The probes record that, and the next round retries.
        let follow = async {
            loop {
                sleep(pace).await;
                drift.note(self.follow().await.unwrap_or(Seen::Nothing), Instant::now().into());
            }
        };
        let reconnect = async {
            loop {
                sleep(pace / 2).await;
                let _ = timeout(Duration::from_secs(10), self.reconnect()).await;
            }
        };
        join!(follow, reconnect);
    }

    async fn written(&self, _: &Wanted, level: Option<&str>) -> Result<Vec<WriteId>> {
        let session = self.session();
        if schema::is_gone(&session, &self.scratch).await {
            return Ok(Vec::new());
        }
        let all = schema::keyspaces(&session).await?;
        self.choose_datacenter(all.get(&self.scratch).context("a member lacks the keyspace")?);
        let mut select = statement(format!("SELECT traffic, number FROM {}.probes", self.scratch));
        // A scan cannot have these levels.
        select.set_consistency(consistency(level.and_then(Level::named).map(
            |level| match level {
                Level::Any => Level::All,
                Level::Serial => Level::Quorum,
                Level::LocalSerial => Level::LocalQuorum,
                other => other,
            },
        )));
        let (mut writes, mut place) = (Vec::new(), PagingState::start());
        loop {
            select.set_page_size(page_size(writes.len()));
            let (page, rest) = session.query_single_page(select.clone(), (), place).await?;
            for row in page.into_rows_result()?.rows::<(i64, i64)>()? {
                writes.push(row.map(|(of, number)| (of as usize, number as u64))?);
            }
            match rest {
                PagingStateResponse::HasMorePages { state } => place = state,
                PagingStateResponse::NoMorePages => return Ok(writes),
            }
        }
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        super::replicas::read(&self.session(), &self.scratch).await
    }

    async fn describe(&self) -> Result<Description> {
        schema::ring(&self.session()).await.map(Description::Ring)
    }

    async fn names(&self) -> Result<Option<Vec<String>>> {
        Ok(Some(schema::keyspaces(&self.session()).await?.into_keys().collect()))
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        schema::change(&self.session(), format!("DROP KEYSPACE IF EXISTS {scratch}")).await
    }

    fn client(&self) -> String {
        format!(
            "keepalive {}, its timeout {}, no retries",
            format_duration(self.config.keepalive_interval),
            format_duration(self.config.keepalive_timeout)
        )
    }
}
