//! The probes' table.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;

use super::MySql;
use super::members::{self, State};
use super::session::{Session, Sessions};
use crate::model::checks::Term;
use crate::model::history::WriteId;
use crate::plan::targets::Work;
use crate::targets::prober::copy::Drift;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::with_timeout;
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Replica, Store, Wanted, follow_leader, traffics};

/// Statements interpolate only numbers and the scratch area's name, so nothing needs quoting.
pub struct Connection {
    sessions: Sessions,
    scratch: String,
    /// Without a `database`, the scratch area is a database with one table.
    is_database: bool,
    table: String,
}

fn columns(key: Key) -> (i64, u64) {
    (key.traffic.map_or(-1, |traffic| traffic as i64), key.number)
}

impl Connection {
    pub async fn open(access: &Access, mysql: &MySql) -> Result<Self> {
        let sessions = Sessions::new(access, mysql).await?;
        sessions.put(with_timeout(3, sessions.open()).await?);
        let (scratch, is_database) = (access.scratch.clone(), mysql.database.is_none());
        let table = if is_database { format!("{scratch}.{scratch}") } else { scratch.clone() };
        Ok(Self { sessions, scratch, is_database, table })
    }

    async fn leader(&self) -> Result<String> {
        let mut session = self.sessions.take().await?;
        let state = State::of(&mut session).await?;
        self.sessions.put(session);
        Ok(state.leader()?.into())
    }

    async fn writes(&self, session: &mut Session, condition: &str) -> Result<Vec<WriteId>> {
        let (scratch, table) = (&self.scratch, &self.table);
        let database = if self.is_database { format!("'{scratch}'") } else { "DATABASE()".into() };
        let exists = format!(
            "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = '{scratch}'"
        );
        if with_timeout(3, session.query::<u8>(&exists)).await?.is_empty() {
            return Ok(Vec::new());
        }
        let select = format!("SELECT traffic, number FROM {table} WHERE traffic {condition}");
        with_timeout(20, session.query(&select)).await
    }
}

#[async_trait]
impl Store for Connection {
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        let Self { scratch, table, .. } = self;
        let run =
            async |sql: String| with_timeout(5, self.sessions.run::<u8>(&sql)).await.map(drop);
        if self.is_database {
            run(format!("CREATE DATABASE IF NOT EXISTS {scratch}")).await?;
        }
        run(format!(
            "CREATE TABLE IF NOT EXISTS {table} (traffic BIGINT, number BIGINT, sent INT DEFAULT 1, \
             PRIMARY KEY (traffic, number)) ENGINE = InnoDB"
        ))
        .await
    }

    /// A retry changes the row, so that its commit waits for the replicas as the first one did.
    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        let (table, (traffic, number)) = (&self.table, columns(key));
        let insert = format!(
            "INSERT INTO {table} VALUES ({traffic}, {number}, 1) ON DUPLICATE KEY UPDATE sent = sent + 1"
        );
        self.sessions.run::<u8>(&insert).await.map(drop)
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        let (table, (traffic, number)) = (&self.table, columns(key));
        let select =
            format!("SELECT 1 FROM {table} WHERE traffic = {traffic} AND number = {number}");
        Ok(!self.sessions.run::<u8>(&select).await?.is_empty())
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        follow_leader(on_leader, pace, || with_timeout(2, self.leader())).await;
    }

    async fn written(&self, wanted: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let mut session = with_timeout(3, self.sessions.open()).await?;
        let state = with_timeout(3, State::of(&mut session)).await?;
        if state.is_galera() {
            // This fails outside the primary component. Inside it, a member may not have applied a commit yet.
            state.leader()?;
            with_timeout(3, session.query::<u8>("SET wsrep_sync_wait = 1")).await?;
        }
        self.writes(&mut session, &format!("IN ({})", traffics(wanted, ", "))).await
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        let mut session = with_timeout(3, self.sessions.open()).await?;
        let own = with_timeout(3, State::of(&mut session)).await?;
        let seen = with_timeout(15, members::describe(&self.sessions, &mut session, &own)).await?;
        if let Some(why) = seen.hidden {
            bail!(why);
        }
        let mut all = Vec::new();
        for member in seen.members.into_iter().map(|peer| peer.name) {
            let writes = async {
                if member == own.hostname() {
                    return self.writes(&mut session, ">= 0").await;
                }
                self.writes(&mut with_timeout(3, own.open(&self.sessions, &member)).await?, ">= 0")
                    .await
            };
            all.push(Replica { writes: writes.await, member });
        }
        Ok(all)
    }

    async fn term(&self) -> Result<Term> {
        Ok(Term { leader: with_timeout(3, self.leader()).await?, mark: None })
    }

    async fn describe(&self) -> Result<Description> {
        let described = with_timeout(10, async {
            let mut session = self.sessions.take().await?;
            let own = State::of(&mut session).await?;
            members::describe(&self.sessions, &mut session, &own).await
        });
        Ok(Description::Standbys(described.await.context("listing the members")?))
    }

    async fn names(&self) -> Result<Option<Vec<String>>> {
        let list = if self.is_database { "SHOW DATABASES" } else { "SHOW TABLES" };
        with_timeout(5, self.sessions.run(list)).await.map(Some)
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        let what = if self.is_database { "DATABASE" } else { "TABLE" };
        let sql = format!("DROP {what} IF EXISTS {scratch}");
        with_timeout(10, self.sessions.run::<u8>(&sql)).await.map(drop)
    }

    fn client(&self) -> String {
        "pooled connections, no retries".into()
    }
}
