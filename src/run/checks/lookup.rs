//! Asks the agent which writes the targets hold, in as few calls as can be.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;

use crate::cluster::error::describe;
use crate::run::stores::StoreClient;
use crate::targets::prober::protocol::{Read, Reads, Request};

/// How many keys an application is asked for in one call, which has less than a minute.
pub const AT_ONCE: usize = 100;

const LEFT_OUT: &str = "the agent's answer leaves out a traffic";

pub struct Lookup {
    pub traffic: usize,
    pub target: String,
    pub level: Option<String>,
    /// The writes to ask an application for. A store lists all of its writes instead.
    pub wanted: Option<Vec<u64>>,
}

pub type Answer = Result<Read, String>;

/// The lookups that share a call. A store gets one for all its traffic at a level: a login and a scan for
/// each traffic, all at once, are load enough to fail the probes of a store that has just been healed.
fn groups(lookups: &[Lookup]) -> Vec<Vec<&Lookup>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for one in lookups {
        let alone = one.wanted.as_ref().map(|_| one.traffic);
        groups.entry((&one.target, &one.level, alone)).or_default().push(one);
    }
    groups.into_values().collect()
}

/// The answer to each lookup, by its traffic. With `may_stop`, an application is asked only as far as its
/// queue has got, since the next look will go on from there.
pub async fn all(
    stores: &StoreClient,
    lookups: &[Lookup],
    may_stop: bool,
) -> BTreeMap<usize, Answer> {
    let calls = groups(lookups).into_iter().map(|group| async move {
        let mut reads = ask(stores, &group, may_stop).await;
        Vec::from_iter(group.iter().map(|one| match &mut reads {
            Ok(reads) => (one.traffic, reads.remove(&one.traffic).ok_or_else(|| LEFT_OUT.into())),
            Err(error) => (one.traffic, Err(describe(error))),
        }))
    });
    join_all(calls).await.into_iter().flatten().collect()
}

async fn ask(stores: &StoreClient, group: &[&Lookup], may_stop: bool) -> Result<Reads> {
    let Lookup { traffic, target, level, wanted } = group[0];
    let access = stores.access(target).await?;
    let request =
        |wanted| Request::ReadBack { access: access.clone(), wanted, level: level.clone() };
    let Some(wanted) = wanted else {
        let everything = group.iter().map(|one| (one.traffic, Vec::new()));
        return stores.agent.call(&request(everything.collect())).await;
    };
    let mut all = Read::default();
    for some in wanted.chunks(AT_ONCE) {
        let mut reads: Reads =
            stores.agent.call(&request([(*traffic, some.to_vec())].into())).await?;
        let read = reads.remove(traffic).context(LEFT_OUT)?;
        let is_past_the_queue = read.found.is_empty() && !all.found.is_empty();
        all.found.extend(read.found);
        all.repeated.extend(read.repeated);
        if all.answer.is_empty() {
            (all.key_prefix, all.answer) = (read.key_prefix, read.answer);
        }
        if may_stop && is_past_the_queue {
            break;
        }
    }
    Ok(Reads::from([(*traffic, all)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_traffic_of_one_store_at_one_level_shares_a_call() {
        let asked =
            [("db", "ONE"), ("bus", "ONE"), ("db", "ALL"), ("db", "ONE"), ("app", ""), ("app", "")];
        let lookup = |(traffic, (target, level)): (usize, (&str, &str))| Lookup {
            traffic,
            target: target.into(),
            level: Some(level.into()),
            wanted: (target == "app").then(Vec::new),
        };
        let lookups = Vec::from_iter(asked.into_iter().enumerate().map(lookup));
        let numbers = |group: Vec<&Lookup>| Vec::from_iter(group.iter().map(|one| one.traffic));
        let calls = Vec::from_iter(groups(&lookups).into_iter().map(numbers));
        assert_eq!(calls, [vec![4], vec![5], vec![1], vec![2], vec![0, 3]]);
    }
}
