//! The probes' table, and what the primary says of its standbys.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio_postgres::SimpleQueryRow;

use super::Postgres;
use super::session::{Sessions, read_only};
use crate::model::checks::{Replication, Term};
use crate::model::history::{Peer, WriteId};
use crate::plan::targets::Work;
use crate::targets::prober::copy::Drift;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::with_timeout;
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Replica, Store, Wanted, follow_leader, traffics};

/// Precedes each query that only the primary may answer, to verify the server's role.
const SELF: &str = "SELECT pg_is_in_recovery(), coalesce(host(inet_server_addr()), ''), \
    current_setting('synchronous_commit'), current_setting('synchronous_standby_names'), \
    inet_server_port()";

/// Gets the WAL timeline, which changes at each promotion.
const TIMELINE: &str = "SELECT ltrim(left(pg_walfile_name(pg_current_wal_lsn()), 8), '0')";

/// Lists the standbys, without backups, archivers and logical subscribers, which could not be promoted.
const STANDBYS: &str = "SELECT application_name, host(client_addr), state, sync_state \
    FROM pg_stat_replication \
    WHERE (state IS NULL OR replay_lsn IS NOT NULL) AND NOT EXISTS \
    (SELECT FROM pg_replication_slots WHERE active_pid = pid AND slot_type = 'logical')";

/// Statements interpolate only numbers and the scratch area's name, so nothing needs quoting.
pub struct Connection {
    sessions: Sessions,
    scratch: String,
}

impl Connection {
    pub async fn open(access: &Access, postgres: &Postgres) -> Result<Self> {
        let sessions = Sessions::new(access, postgres).await?;
        with_timeout(3, sessions.run("SELECT 1")).await?;
        Ok(Self { sessions, scratch: access.scratch.clone() })
    }

    /// The row of [`SELF`] and those of `sql`, from one server that is no standby.
    async fn ask_primary(
        &self,
        seconds: u64,
        sql: &str,
    ) -> Result<(SimpleQueryRow, Vec<SimpleQueryRow>)> {
        let mut rows =
            with_timeout(seconds, self.sessions.run(&format!("{SELF}; {sql}"))).await?.into_iter();
        let own = rows.next().context("the server does not describe itself")?;
        if text(&own, 0) != "f" {
            return Err(read_only());
        }
        Ok((own, rows.collect()))
    }

    /// Reads one member's writes. Fails if the server has the wrong role, as when the address is a proxy's.
    async fn writes_on(&self, address: &str, port: &str, is_standby: bool) -> Result<Vec<WriteId>> {
        let address = address.parse().context("its address is hidden; grant pg_monitor")?;
        let (member, table) =
            (SocketAddr::new(address, port.parse()?), format!("{}.probes", self.scratch));
        let state = format!("SELECT pg_is_in_recovery(), to_regclass('{table}')");
        let state = with_timeout(3, self.sessions.read_at(member, &state)).await?;
        let state = state.first().context("the server does not describe itself")?;
        ensure!((text(state, 0) == "t") == is_standby, "another member has answered");
        if text(state, 1).is_empty() {
            return Ok(Vec::new());
        }
        let select = format!("SELECT traffic, number FROM {table} WHERE traffic >= 0");
        write_ids(&with_timeout(20, self.sessions.read_at(member, &select)).await?)
    }

    async fn leader(&self) -> Result<String> {
        Ok(text(&self.ask_primary(2, "").await?.0, 1).into())
    }
}

fn write_ids(rows: &[SimpleQueryRow]) -> Result<Vec<WriteId>> {
    rows.iter().map(|row| Ok((text(row, 0).parse()?, text(row, 1).parse()?))).collect()
}

fn text(row: &SimpleQueryRow, column: usize) -> &str {
    row.try_get(column).ok().flatten().unwrap_or_default()
}

fn columns(key: Key) -> String {
    format!("({}, {})", key.traffic.map_or(-1, |traffic| traffic as i64), key.number)
}

/// How many standbys a commit waits for, by `synchronous_commit` and `synchronous_standby_names`.
fn awaited(commit: &str, names: &str) -> usize {
    if matches!(commit, "off" | "local") || names.trim().is_empty() {
        return 0;
    }
    let before_list =
        names.split_once('(').and_then(|(before, _)| before.split_whitespace().last());
    before_list.and_then(|number| number.parse().ok()).unwrap_or(1)
}

#[async_trait]
impl Store for Connection {
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        let scratch = &self.scratch;
        let create = format!(
            "CREATE SCHEMA IF NOT EXISTS {scratch}; CREATE TABLE IF NOT EXISTS {scratch}.probes \
             (traffic bigint, number bigint, PRIMARY KEY (traffic, number))"
        );
        with_timeout(5, self.sessions.run(&create)).await.map(drop)
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        let insert = format!(
            "INSERT INTO {}.probes VALUES {} ON CONFLICT DO NOTHING",
            self.scratch,
            columns(key)
        );
        self.sessions.run(&insert).await.map(drop)
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        let select = format!(
            "SELECT 1 FROM {}.probes WHERE (traffic, number) = {}",
            self.scratch,
            columns(key)
        );
        Ok(!self.sessions.run(&select).await?.is_empty())
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        follow_leader(on_leader, pace, || self.leader()).await;
    }

    async fn written(&self, wanted: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let table = format!("{}.probes", self.scratch);
        let exists = format!("SELECT 1 WHERE to_regclass('{table}') IS NOT NULL");
        if self.ask_primary(3, &exists).await?.1.is_empty() {
            return Ok(Vec::new());
        }
        let among = traffics(wanted, ", ");
        let select = format!("SELECT traffic, number FROM {table} WHERE traffic IN ({among})");
        write_ids(&self.ask_primary(20, &select).await?.1)
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        let (own, standbys) = self.ask_primary(3, STANDBYS).await?;
        let standbys = standbys.iter().map(|row| (text(row, 1), true));
        let replica = async |(address, is_standby): (&str, bool)| Replica {
            member: address.into(),
            writes: self.writes_on(address, text(&own, 4), is_standby).await,
        };
        let mut all = Vec::new();
        for member in Vec::from_iter([(text(&own, 1), false)].into_iter().chain(standbys)) {
            all.push(replica(member).await);
        }
        Ok(all)
    }

    async fn term(&self) -> Result<Term> {
        let (own, rows) = self.ask_primary(3, TIMELINE).await?;
        let mark = rows.first().map(|row| format!("timeline {}", text(row, 0)));
        Ok(Term { leader: text(&own, 1).into(), mark })
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        with_timeout(10, self.sessions.run(&format!("DROP SCHEMA IF EXISTS {scratch} CASCADE")))
            .await
            .map(drop)
    }

    fn client(&self) -> String {
        "pooled connections, no retries".into()
    }

    async fn describe(&self) -> Result<Description> {
        let (own, standbys) = self.ask_primary(3, STANDBYS).await?;
        let peer = |name: &str, address: &str, leader, current| Peer {
            name: name.into(),
            address: Some(address.into()),
            leader,
            current,
            ..Peer::default()
        };
        let mut members = vec![peer(text(&own, 1), text(&own, 1), true, true)];
        for row in &standbys {
            members.push(peer(
                text(row, 0),
                text(row, 1),
                false,
                matches!(text(row, 2), "streaming" | ""),
            ));
        }
        let chosen = standbys.iter().filter(|row| matches!(text(row, 3), "sync" | "quorum"));
        let is_hidden = standbys.iter().any(|row| text(row, 2).is_empty());
        Ok(Description::Standbys(Replication {
            members,
            synchronous: chosen.count().min(awaited(text(&own, 2), text(&own, 3))),
            votes: false,
            hidden: is_hidden
                .then(|| "the user may not see the standbys; grant it pg_monitor".into()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_standbys_that_a_commit_waits_for_are_synchronous() {
        let names =
            ["", "a, b", "*", "2 (a, b, c)", "ANY 2(a, b, c)", "first 3 (*)", "\"a (old)\""];
        assert_eq!(names.map(|names| awaited("on", names)), [0, 1, 1, 2, 2, 3, 1]);
        assert_eq!(["off", "local", "remote_write"].map(|commit| awaited(commit, "*")), [0, 0, 1]);
    }
}
