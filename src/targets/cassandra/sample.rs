//! Whether the replicas hold the rows that their tokens give them.
//!
//! A read at ONE goes to the nearest replica, which for a member that is one is normally itself, and
//! it repairs nothing. So the same stretches of each table are read through every member, and a row
//! that one view lacks is missing from a replica. Only tokens are read, never a row's contents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use futures::future::try_join_all;
use scylla::client::session::Session;
use scylla::cluster::Node;

use super::session::{member_statement, statement};
use super::{address, schema};
use crate::model::checks::Which;
use crate::model::checks::keyspaces::is_system_keyspace;
use crate::model::history::Sample;
use crate::targets::prober::protocol::SCRATCH_PREFIX;

/// The ring is read in this many stretches, so that the sample is not all of one token range.
const STRETCHES: i128 = 4;
/// The most partitions that are read of one stretch of one table.
const LIMIT: usize = 50;

/// The tokens that one read found, ascending.
type View = Vec<i64>;

/// Samples each existing keyspace that `which` selects.
pub async fn keyspaces(session: &Session, which: &Which) -> Result<Vec<Sample>> {
    let is_chosen = |name: &String| match which {
        Which::Named(named) => name == named,
        Which::Every => !is_system_keyspace(name) && !name.starts_with(SCRATCH_PREFIX),
    };
    let mut samples = Vec::new();
    for keyspace in schema::keyspaces(session).await?.into_keys().filter(is_chosen) {
        samples.push(sample(session, keyspace).await?);
    }
    Ok(samples)
}

async fn sample(session: &Session, keyspace: String) -> Result<Sample> {
    let state = session.get_cluster_state();
    let members = state.get_nodes_info();
    let mut sample = Sample { keyspace, ..Sample::default() };
    for (table, key) in partition_keys(session, &sample.keyspace).await? {
        let reads = (0..STRETCHES).map(async |stretch| {
            let text = query(&sample.keyspace, &table, &key, stretch);
            let round = || try_join_all(members.iter().map(|member| view(session, member, &text)));
            anyhow::Ok(compare(&round().await?, &round().await?))
        });
        for (rows, lacking) in try_join_all(reads).await? {
            sample.rows += rows;
            for (member, lacks) in members.iter().zip(lacking).filter(|(_, lacks)| *lacks > 0) {
                *sample.lacking.entry(address::of(member).to_string()).or_default() += lacks;
            }
        }
    }
    Ok(sample)
}

/// Each table's partition key, by the columns' positions.
async fn partition_keys(
    session: &Session,
    keyspace: &str,
) -> Result<BTreeMap<String, BTreeMap<i32, String>>> {
    let columns = statement(
        "SELECT table_name, column_name, kind, position FROM system_schema.columns \
         WHERE keyspace_name = ?",
    );
    let rows = session.query_iter(columns, (keyspace,)).await?;
    let mut rows = rows.rows_stream::<(String, String, String, i32)>()?;
    let mut keys = BTreeMap::<_, BTreeMap<_, _>>::new();
    while let Some((table, column, kind, position)) = rows.try_next().await? {
        if kind == "partition_key" {
            keys.entry(table).or_default().insert(position, column);
        }
    }
    Ok(keys)
}

fn query(keyspace: &str, table: &str, key: &BTreeMap<i32, String>, stretch: i128) -> String {
    let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let token = format!("token({})", Vec::from_iter(key.values().map(|c| quote(c))).join(", "));
    let edge = |stretch: i128| i128::from(i64::MIN) + (stretch << 64) / STRETCHES;
    format!(
        "SELECT DISTINCT {token} FROM {}.{} WHERE {token} >= {} AND {token} <= {} LIMIT {LIMIT}",
        quote(keyspace),
        quote(table),
        edge(stretch),
        edge(stretch + 1) - 1,
    )
}

async fn view(session: &Session, member: &Arc<Node>, text: &str) -> Result<View> {
    let read = async {
        let rows = session.query_iter(member_statement(member, text), ()).await?;
        anyhow::Ok(rows.rows_stream::<(i64,)>()?.map_ok(|(token,)| token).try_collect().await?)
    };
    read.await.with_context(|| format!("reading rows through {}", address::of(member)))
}

/// Counts the rows, and the rows missing on each member. The application may be writing and deleting, so a
/// row counts only if some member had it in both rounds, and is missing only if absent in both.
fn compare(first: &[View], second: &[View]) -> (u64, Vec<u64>) {
    let members = || first.iter().zip(second);
    let steady = members().flat_map(|(one, two)| one.iter().filter(|token| two.contains(token)));
    let rows: BTreeSet<_> = steady.collect();
    let lacks = |view: &View, token: &i64| {
        !view.contains(token) && (view.len() < LIMIT || view.last() > Some(token))
    };
    let lacking = members().map(|(one, two)| {
        rows.iter().filter(|token| lacks(one, token) && lacks(two, token)).count() as u64
    });
    (rows.len() as u64, lacking.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_lacking_unless_it_is_on_its_way_or_past_the_end_of_a_view() {
        let steady = [vec![1, 2, 3], vec![1, 3], vec![]];
        assert_eq!(compare(&steady, &steady), (3, vec![0, 1, 3]));
        let (first, second) = ([vec![1, 2], vec![]], [vec![2], vec![2]]);
        assert_eq!(compare(&first, &second), (1, vec![0, 0]));
        let full = [Vec::from_iter(0..50), Vec::from_iter(1..51)];
        assert_eq!(compare(&full, &full), (51, vec![0, 1]));
    }

    #[test]
    fn names_stay_text_and_the_stretches_span_the_ring() {
        let key = [(1, "b\"".into()), (0, "A".into())].into();
        let (first, last) = (query("k", "t", &key, 0), query("k", "t", &key, STRETCHES - 1));
        assert!(first.starts_with(r#"SELECT DISTINCT token("A", "b""") FROM "k"."t" "#), "{first}");
        assert!(first.contains(&format!(">= {} ", i64::MIN)), "{first}");
        assert!(last.contains(&format!("<= {} ", i64::MAX)), "{last}");
    }
}
