//! Keyspaces and members, as Cassandra's own tables have them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use scylla::client::session::Session;
use scylla::cluster::Node;
use scylla::statement::Statement;
use tokio::time::timeout;

use super::address;
use super::session::{member_statement, statement};
use crate::model::checks::Ring;
use crate::model::history::{Keyspace, Member};
use crate::targets::prober::protocol::SCRATCH_PREFIX;

const KEYSPACES: &str =
    "SELECT keyspace_name, replication, durable_writes FROM system_schema.keyspaces";

/// The options of `CREATE KEYSPACE`.
#[derive(Clone, PartialEq)]
pub struct Settings {
    replication: BTreeMap<String, String>,
    durable_writes: bool,
}

impl Settings {
    /// Renders the CQL that follows `WITH`.
    pub fn cql(&self) -> String {
        let quote = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let pairs = self.replication.iter().map(|(k, v)| format!("{}: {}", quote(k), quote(v)));
        let pairs = pairs.collect::<Vec<_>>().join(", ");
        format!("replication = {{{pairs}}} AND durable_writes = {}", self.durable_writes)
    }

    /// The replication factors without transient replicas, which keep no data: `3/1` counts as 2.
    pub fn factors(&self) -> BTreeMap<String, u32> {
        let full = |text: &str| {
            let (all, transient) = text.split_once('/').unwrap_or((text, "0"));
            all.parse::<u32>().ok()?.checked_sub(transient.parse().ok()?)
        };
        self.replication.iter().filter_map(|(k, v)| Some((k.clone(), full(v)?))).collect()
    }
}

pub async fn keyspaces(session: &Session) -> Result<BTreeMap<String, Settings>> {
    ask(session, statement(KEYSPACES)).await
}

async fn ask(session: &Session, statement: Statement) -> Result<BTreeMap<String, Settings>> {
    let rows = session.query_unpaged(statement, ()).await?.into_rows_result()?;
    let named =
        |(name, replication, durable_writes)| (name, Settings { replication, durable_writes });
    Ok(rows.rows()?.map(|row| row.map(named)).collect::<Result<_, _>>()?)
}

/// Whether every member answers, and says that it has no such keyspace.
pub async fn is_gone(session: &Session, name: &str) -> bool {
    let state = session.get_cluster_state();
    let asked =
        state.get_nodes_info().iter().map(|one| ask(session, member_statement(one, KEYSPACES)));
    try_join_all(asked).await.is_ok_and(|all| all.iter().all(|has| !has.contains_key(name)))
}

/// Runs a schema change. All agents use the same coordinator, because two members that create the same table
/// at once each make a separate one.
pub async fn change(session: &Session, text: String) -> Result<()> {
    let state = session.get_cluster_state();
    let connected = state.get_nodes_info().iter().filter(|member| member.is_connected());
    let first = connected.min_by_key(|member| member.host_id).context("no member is connected")?;
    session.query_unpaged(member_statement(first, text), ()).await?;
    Ok(())
}

pub async fn answers(session: &Session, member: &Arc<Node>) -> bool {
    let query = session.query_unpaged(member_statement(member, "SELECT key FROM system.local"), ());
    matches!(timeout(Duration::from_secs(3), query).await, Ok(Ok(_)))
}

pub async fn ring(session: &Session) -> Result<Ring> {
    let mut all = keyspaces(session).await?;
    all.retain(|name, _| !name.starts_with(SCRATCH_PREFIX));
    let keyspaces = all.into_iter().map(|(name, settings)| {
        let class = settings.replication.get("class").and_then(|class| class.rsplit('.').next());
        Keyspace { name, strategy: class.unwrap_or_default().into(), factors: settings.factors() }
    });

    let state = session.get_cluster_state();
    let member = async |node: &Arc<Node>| {
        let ring = state.replica_locator().ring().iter();
        let owned = ring.filter(|(_, owner)| owner.host_id == node.host_id);
        let tokens = owned.map(|(token, _)| token.value()).collect();
        Member {
            address: address::of(node).to_string(),
            datacenter: node.datacenter.clone().unwrap_or_default(),
            rack: node.rack.clone().unwrap_or_default(),
            tokens,
            up: answers(session, node).await,
            pod: None,
            zone: None,
        }
    };
    let mut members = join_all(state.get_nodes_info().iter().map(member)).await;
    members.sort_by(|a, b| a.address.cmp(&b.address));
    Ok(Ring { keyspaces: keyspaces.collect(), members })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datacenter_name_stays_text_and_transient_copies_do_not_count() {
        let pairs = [("class", "NetworkTopologyStrategy"), ("o'hare", "3/1")];
        let replication = pairs.map(|(key, value)| (key.into(), value.into())).into();
        let settings = Settings { replication, durable_writes: false };
        assert_eq!(
            settings.cql(),
            "replication = {'class': 'NetworkTopologyStrategy', 'o''hare': '3/1'} \
             AND durable_writes = false"
        );
        assert_eq!(settings.factors(), [("o'hare".into(), 2)].into());
    }
}
