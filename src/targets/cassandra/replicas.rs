//! Each member's own copy of the probes' rows.
//!
//! A read at ONE repairs nothing, and normally stays on the member that gets it if that is a replica.
//! The dynamic snitch may send it elsewhere, so each read is traced to see where it went.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use futures::future::join_all;
use scylla::client::session::Session;
use scylla::cluster::Node;

use super::address;
use super::session::member_statement;
use crate::model::history::WriteId;
use crate::targets::Replica;

pub async fn read(session: &Session, scratch: &str) -> Result<Vec<Replica>> {
    let state = session.get_cluster_state();
    let replica = async |member: &Arc<Node>| Replica {
        member: address::of(member).to_string(),
        writes: view(session, scratch, member).await,
    };
    Ok(join_all(state.get_nodes_info().iter().map(replica)).await)
}

/// Scans through one member: its own rows come from its local copy, the rest from other replicas.
async fn view(session: &Session, scratch: &str, member: &Arc<Node>) -> Result<Vec<WriteId>> {
    let mut scan =
        member_statement(member, format!("SELECT traffic, number FROM {scratch}.probes"));
    scan.set_tracing(true);
    let mut rows = session.query_iter(scan, ()).await?.rows_stream::<(i64, i64)>()?;
    let mut writes = Vec::new();
    while let Some((traffic, number)) = rows.try_next().await? {
        writes.extend(usize::try_from(traffic).ok().map(|traffic| (traffic, number as u64)));
    }
    let (state, address) = (session.get_cluster_state(), address::of(member));
    let holds = |&(traffic, number): &WriteId| {
        let replicas = state.get_endpoints(scratch, "probes", &(traffic as i64, number as i64));
        replicas.is_ok_and(|all| all.iter().any(|(one, _)| one.host_id == member.host_id))
    };
    // A member that owns only some rows must query others, so its trace proves nothing.
    if writes.iter().all(holds) {
        let mut others = BTreeSet::new();
        for page in rows.tracing_ids().to_vec() {
            let events = session.get_tracing_info(&page).await?.events;
            others.extend(
                events.iter().filter_map(|event| event.source).filter(|one| *one != address),
            );
        }
        ensure!(others.is_empty(), "it passed the read on to another member");
    }
    Ok(writes)
}
