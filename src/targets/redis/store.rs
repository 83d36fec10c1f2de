//! The probes' hash, and what the primary says of its replicas.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use redis::{Cmd, FromRedisValue, cmd};

use super::Redis;
use super::session::{Session, Sessions, read_only};
use crate::model::checks::{Replication, Term};
use crate::model::history::{Peer, WriteId};
use crate::plan::targets::Work;
use crate::targets::prober::copy::Drift;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, with_timeout};
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{Description, Key, OnLeader, Replica, Store, Wanted, follow_leader, write_in};

pub struct Connection {
    sessions: Sessions,
    scratch: String,
    wait: usize,
    timeout: Duration,
    has_sentinel: bool,
}

impl Connection {
    pub async fn open(access: &Access, redis: &Redis) -> Result<Self> {
        let connection = Self {
            sessions: Sessions::new(access, redis).await?,
            scratch: access.scratch.clone(),
            wait: redis.wait,
            timeout: access.target.timeout,
            has_sentinel: redis.sentinel.is_some(),
        };
        let info: String = with_timeout(3, connection.ask(cmd("INFO").arg("server"))).await?;
        match field(&info, "server_mode").or(field(&info, "redis_mode")) {
            Some("sentinel") => {
                Err(bad_input("the server is a Sentinel; name the primary in `sentinel`"))
            }
            Some("cluster") => {
                Err(bad_input("the server is in cluster mode, which is not supported"))
            }
            _ => Ok(connection),
        }
    }

    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, ProbeError> {
        let mut session = self.sessions.take().await?;
        let answer = session.ask(command).await?;
        self.sessions.give_back(session);
        Ok(answer)
    }

    /// A session with a server that calls itself the primary, and what it says of replication.
    async fn primary(&self) -> Result<(Session, String)> {
        let mut session = with_timeout(3, self.sessions.take()).await?;
        let info: String = with_timeout(2, session.ask(cmd("INFO").arg("replication"))).await?;
        match field(&info, "role") {
            Some("master") => Ok((session, info)),
            _ if self.has_sentinel => Err(anyhow!("a Sentinel names a replica as the primary")),
            _ => Err(read_only()),
        }
    }

    /// The primary first.
    async fn members(&self) -> Result<Vec<Peer>> {
        let (mut session, info) = self.primary().await?;
        let own = match session.host.clone() {
            Some(host) => host,
            None => {
                let client: String =
                    with_timeout(2, session.ask(cmd("CLIENT").arg("INFO"))).await?;
                let local = client.split(' ').find_map(|pair| pair.strip_prefix("laddr="));
                local
                    .context("the server does not tell its address")?
                    .parse::<SocketAddr>()?
                    .ip()
                    .to_string()
            }
        };
        self.sessions.give_back(session);
        Ok([peer(&own, true, true)].into_iter().chain(replicas(&info)).collect())
    }

    async fn writes_in(&self, session: &mut Session) -> Result<Vec<WriteId>> {
        let fields: Vec<String> =
            with_timeout(20, session.ask(cmd("HKEYS").arg(&self.scratch))).await?;
        Ok(fields.iter().filter_map(|field| write_in(field, ':')).collect())
    }

    /// Reads one replica's writes. Fails if the server is not a replica, as when the address is a proxy's.
    async fn writes_on(&self, replica: &str) -> Result<Vec<WriteId>> {
        let (host, port) = (value(replica, "ip=").into(), value(replica, "port=").parse()?);
        let mut session = with_timeout(3, self.sessions.at(host, port)).await?;
        let info: String = with_timeout(2, session.ask(cmd("INFO").arg("replication"))).await?;
        ensure!(field(&info, "role") == Some("slave"), "another member has answered");
        self.writes_in(&mut session).await
    }

    async fn leader(&self) -> Result<String> {
        Ok(self.members().await?.swap_remove(0).name)
    }
}

fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

fn peer(host: &str, leader: bool, current: bool) -> Peer {
    Peer { name: host.into(), address: Some(host.into()), leader, current, ..Peer::default() }
}

/// Each is like `ip=10.0.0.1,port=6379,state=online,offset=42,lag=0`.
fn replica_lines(info: &str) -> impl Iterator<Item = &str> {
    (0..).map_while(|index| field(info, &format!("slave{index}")))
}

fn value<'a>(line: &'a str, name: &str) -> &'a str {
    line.split(',').find_map(|pair| pair.strip_prefix(name)).unwrap_or_default()
}

fn replicas(info: &str) -> impl Iterator<Item = Peer> {
    replica_lines(info).map(|line| {
        // A replica reports each second, and is listed for a minute after its last report.
        let is_heard = value(line, "lag=").parse::<u32>().is_ok_and(|lag| lag <= 3);
        peer(value(line, "ip="), false, is_heard && value(line, "state=") == "online")
    })
}

fn name(key: Key) -> String {
    format!("{}:{}", key.folder(), key.number)
}

#[async_trait]
impl Store for Connection {
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        // Require the primary: a writable replica would accept writes and never replicate them.
        self.sessions.give_back(self.primary().await?.0);
        Ok(())
    }

    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        let mut session = self.sessions.take().await?;
        session.ask::<()>(cmd("HSET").arg(&self.scratch).arg(name(key)).arg(1)).await?;
        if self.wait > 0 {
            // The primary already has the write, so a failed `WAIT` leaves the outcome unknown.
            let wait = cmd("WAIT").arg(self.wait).arg(self.timeout.as_millis() as u64).take();
            let copies: usize =
                session.ask(&wait).await.map_err(|error| ProbeError::Unknown(error.into()))?;
            if copies < self.wait {
                return Err(ProbeError::Unknown(anyhow!(
                    "{copies} of {} replicas have it",
                    self.wait
                )));
            }
        }
        self.sessions.give_back(session);
        Ok(())
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        self.ask(cmd("HEXISTS").arg(&self.scratch).arg(name(key))).await
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        follow_leader(on_leader, pace, || self.leader()).await;
    }

    async fn written(&self, _: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let (mut session, _) = self.primary().await?;
        let writes = self.writes_in(&mut session).await?;
        self.sessions.give_back(session);
        Ok(writes)
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        let (member, (mut session, info)) = (self.leader().await?, self.primary().await?);
        let mut all = vec![Replica { member, writes: self.writes_in(&mut session).await }];
        for line in Vec::from_iter(replica_lines(&info)) {
            all.push(Replica {
                member: value(line, "ip=").into(),
                writes: self.writes_on(line).await,
            });
        }
        Ok(all)
    }

    /// Uses the replication id as the term, because a promoted replica takes a new id.
    async fn term(&self) -> Result<Term> {
        let (_, info) = self.primary().await?;
        let mark = field(&info, "master_replid").map(|id| format!("replication id {id:.8}"));
        Ok(Term { leader: self.leader().await?, mark })
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        with_timeout(5, self.primary().await?.0.ask(cmd("UNLINK").arg(scratch))).await
    }

    fn client(&self) -> String {
        let through = if self.has_sentinel { " through Sentinel" } else { "" };
        let wait = if self.wait > 0 { format!(", WAIT {}", self.wait) } else { String::new() };
        format!("pooled connections{through}{wait}, no retries")
    }

    async fn describe(&self) -> Result<Description> {
        // Redis itself never waits for a replica. Only a client that sends `WAIT` does.
        let (members, synchronous) = (self.members().await?, self.wait);
        Ok(Description::Standbys(Replication { members, synchronous, hidden: None, votes: false }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_is_loading_or_silent_is_not_current() {
        let info = "role:master\r\nslave0:ip=a,port=1,state=online,offset=9,lag=1\r\n\
            slave1:ip=b,port=1,state=wait_bgsave,offset=0,lag=0\r\n\
            slave2:ip=c,port=1,state=online,offset=3,lag=20\r\n";
        let seen: Vec<_> = replicas(info).map(|peer| (peer.name, peer.current)).collect();
        assert_eq!(seen, [("a".into(), true), ("b".into(), false), ("c".into(), false)]);
    }
}
