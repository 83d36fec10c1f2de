//! Who the members are: of a Galera cluster, of a replication group, or of a primary with its replicas.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use mysql_async::Row;

use super::session::{Session, Sessions};
use crate::model::checks::Replication;
use crate::model::history::Peer;
use crate::targets::prober::net::resolve;
use crate::targets::prober::refusal::{is_bad_input, with_timeout};

const STATE: [&str; 2] = [
    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('hostname', 'port', 'wsrep_on', 'group_replication_group_name', \
     'rpl_semi_sync_source_wait_for_replica_count', 'rpl_semi_sync_master_wait_for_slave_count')",
    "SHOW GLOBAL STATUS WHERE Variable_name IN ('wsrep_incoming_addresses', 'wsrep_cluster_status', \
     'wsrep_local_state_comment', 'Rpl_semi_sync_source_status', 'Rpl_semi_sync_master_status')",
];

const GROUP: &str = "SELECT MEMBER_HOST, MEMBER_STATE = 'ONLINE', MEMBER_ROLE = 'PRIMARY' \
    FROM performance_schema.replication_group_members ORDER BY MEMBER_HOST";

const READERS: &str =
    "SELECT HOST FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%'";

/// What a server says of itself, by the names in [`STATE`].
pub struct State(BTreeMap<String, String>);

/// An address without its port.
fn host(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

fn peer(host: &str, leader: bool, current: bool) -> Peer {
    Peer { name: host.into(), address: Some(host.into()), leader, current, ..Peer::default() }
}

impl State {
    pub async fn of(session: &mut Session) -> Result<Self> {
        let mut all = BTreeMap::new();
        for sql in STATE {
            let rows = session.query::<(String, Option<String>)>(sql).await?;
            all.extend(rows.into_iter().filter_map(|(name, value)| Some((name, value?))));
        }
        Ok(Self(all))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn is_galera(&self) -> bool {
        self.get("wsrep_on") == "ON"
    }

    pub fn hostname(&self) -> &str {
        self.get("hostname")
    }

    /// An arbitrator has no address, and holds no data.
    fn galera_hosts(&self) -> Result<Vec<&str>> {
        let status = self.get("wsrep_cluster_status");
        ensure!(status == "Primary", "the member's Galera component is {status}");
        let all = self.get("wsrep_incoming_addresses").split(',');
        Ok(all.filter(|address| !address.is_empty()).map(host).collect())
    }

    /// Galera has no leader. Its first member stands for one, since proxies send the writes there.
    pub fn leader(&self) -> Result<&str> {
        if self.is_galera() {
            return self.galera_hosts()?.first().copied().context("Galera lists no member");
        }
        Ok(self.hostname())
    }

    /// Every member is taken to listen on the same port as this one.
    pub async fn open(&self, sessions: &Sessions, host: &str) -> Result<Session> {
        let address = resolve(host, self.get("port").parse()?).await?[0];
        Ok(sessions.open_at(address).await?)
    }

    /// How many replicas a commit waits for now. Semi-synchronous replication switches itself off after a timeout.
    fn awaited(&self) -> usize {
        let names = [("source", "replica"), ("master", "slave")].into_iter();
        let mut on =
            names.filter(|(it, _)| self.get(&format!("Rpl_semi_sync_{it}_status")) == "ON");
        let count = |(it, other)| self.get(&format!("rpl_semi_sync_{it}_wait_for_{other}_count"));
        on.next().map_or(0, |names| count(names).parse().unwrap_or(1))
    }
}

pub async fn describe(
    sessions: &Sessions,
    session: &mut Session,
    own: &State,
) -> Result<Replication> {
    let described = if own.is_galera() {
        galera(sessions, own).await
    } else if !own.get("group_replication_group_name").is_empty() {
        group(session).await
    } else {
        replicas(sessions, session, own).await
    };
    match described {
        Err(error) if is_bad_input(&error) => Ok(Replication {
            members: vec![peer(own.hostname(), true, true)],
            hidden: Some(format!("the user may not see the members: {error}")),
            ..Replication::default()
        }),
        described => described,
    }
}

/// A commit returns once every member of the group has received it.
fn voters(members: Vec<Peer>) -> Replication {
    let synchronous = members.len().saturating_sub(1);
    Replication { members, synchronous, hidden: None, votes: true }
}

async fn galera(sessions: &Sessions, own: &State) -> Result<Replication> {
    let hosts = own.galera_hosts()?;
    if hosts.contains(&"AUTO") {
        let hidden = Some("a member hides its address; set wsrep_node_incoming_address".into());
        return Ok(Replication {
            hidden,
            members: vec![peer(own.hostname(), true, true)],
            ..Replication::default()
        });
    }
    let leader = own.leader()?;
    let member = async |host: &str| {
        let state =
            with_timeout(2, async { State::of(&mut own.open(sessions, host).await?).await });
        // A member is listed as soon as it starts to catch up.
        let is_synced = |state: State| state.get("wsrep_local_state_comment") == "Synced";
        peer(host, host == leader, state.await.is_ok_and(is_synced))
    };
    Ok(voters(join_all(Vec::from_iter(hosts.iter().map(|host| member(host)))).await))
}

async fn group(session: &mut Session) -> Result<Replication> {
    let rows = session.query::<(String, bool, bool)>(GROUP).await?;
    let first = rows.iter().position(|(_, _, is_primary)| *is_primary);
    let member = |(index, (host, is_online, _)): (_, &(String, _, _))| {
        peer(host, Some(index) == first, *is_online)
    };
    Ok(voters(rows.iter().enumerate().map(member).collect()))
}

async fn replicas(sessions: &Sessions, session: &mut Session, own: &State) -> Result<Replication> {
    // Without PROCESS the list below would silently be empty. This statement fails instead.
    session.query::<Row>("SHOW ENGINE INNODB MUTEX").await?;
    let readers = session.query::<String>(READERS).await?;
    let mut members = vec![peer(own.hostname(), true, true)];
    for host in BTreeSet::from_iter(readers.iter().map(|reader| host(reader))) {
        let status = with_timeout(2, async {
            anyhow::Ok(own.open(sessions, host).await?.query::<Row>("SHOW REPLICA STATUS").await?)
        });
        let applies = |row: &Row| {
            let columns = ["Replica_SQL_Running", "Slave_SQL_Running"];
            columns.iter().any(|name| row.get_opt(*name) == Some(Ok("Yes".to_owned())))
        };
        match status.await {
            Ok(channels) => members.push(peer(host, false, channels.iter().any(applies))),
            Err(error) if is_bad_input(&error) => return Err(error),
            // Backups and change data capture read the binary log too, and are no servers.
            Err(_) => {}
        }
    }
    Ok(Replication { members, synchronous: own.awaited(), hidden: None, votes: false })
}
