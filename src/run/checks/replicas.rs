//! Whether each member of a store holds every acknowledged write by itself.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use checks::{ReadBack, ReplicaContents};
use tokio::time::{Instant, sleep};

use super::{Checker, evidence, window};
use crate::cluster::full_name;
use crate::cluster::host::progress;
use crate::cluster::pods::Lost;
use crate::model::checks::{self, Check};
use crate::model::history::Traffic;
use crate::model::judge::Verdict;
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::plan::targets::Ability;
use crate::run::play::Play;
use crate::run::stores::{StoreClient, find};
use crate::targets::prober::protocol::{Copies, Request};

pub const SENTENCES: &[Sentence] = &[Sentence {
    pattern: r#"every member of "{target}" holds every acknowledged write [within {duration}]"#,
    example: r#"every member of "cassandra" holds every acknowledged write within 2m"#,
    meaning: "Each member, asked on its own, has them all, and no two differ. It waits up to 60 s, or as long as `within` says.",
    build: |a| Replicas { target: a.text("target")?, within: a.within()? }.step(),
}];

#[derive(Debug)]
pub struct Replicas {
    pub target: String,
    pub within: Duration,
}

#[async_trait(?Send)]
impl Checker for Replicas {
    fn nature(&self) -> Nature {
        let able =
            Requirement::Able(self.target.clone(), "questions to one member", Ability::Replicas);
        Nature {
            topic: Topic::Data,
            needs: vec![able, Requirement::Writes(Some(self.target.clone()))],
            window: None,
            expects_harm: false,
        }
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        window::before_read_back(play, index).await?;
        let (stores, target) = (play.stores().await?, &self.target);
        // Later writes are left out, since they may still be on their way to a member.
        let mut owed = play.clients.fleet()?.owed_writes(&play.damage()).await;
        owed.retain(|(traffic, _)| traffic.target == *target);
        let deadline = Instant::now() + self.within;
        let ask = async {
            // A look that some member missed does not replace one that showed something.
            let (mut telling, mut before) = (None, None);
            loop {
                let seen = evidence(holdings(&stores, target, &owed).await)?;
                let members = seen.as_deref().unwrap_or_default();
                let has_all = seen.is_ok() && members.iter().all(ReplicaContents::has_answered);
                let earlier = before.replace(members.to_vec());
                // It takes two looks to tell members that differ from writes that are still arriving.
                let is_enough = earlier.is_some()
                    || play.harness.read(|record| members.iter().any(|one| one.lost(record) > 0));
                let check = Check::Replicas { seen, earlier: earlier.unwrap_or_default() };
                let verdict = play.harness.read(|record| checks::judge(record, &check)).verdict;
                let is_telling = verdict != Verdict::Inconclusive || has_all;
                if verdict == Verdict::Pass || (Instant::now() >= deadline && is_enough) {
                    return anyhow::Ok(telling.filter(|_| !is_telling).unwrap_or(check));
                }
                if is_telling {
                    telling = Some(check);
                }
                sleep(Duration::from_secs(2)).await;
            }
        };
        Ok(vec![progress::during(&format!("asking each member of \"{target}\""), ask).await?])
    }
}

async fn holdings(
    stores: &StoreClient,
    target: &str,
    owed: &[(Traffic, u64)],
) -> Result<Vec<ReplicaContents>> {
    let access = stores.access(target).await?;
    // A primary does not list disconnected standbys, so count the pods too, even those under a fault.
    let unaware = StoreClient { lost: Lost::new(), ..stores.clone() };
    let standbys = match access.target.can(Ability::Standbys) {
        true => unaware.describe(target).await?.standbys(),
        false => None,
    };
    let mut copies: Copies = stores.agent.call(&Request::Replicas { access }).await?;
    let expected = standbys.map_or(0, |seen| seen.members.len()).max(copies.len());
    copies.resize(expected, ("a standby".into(), Err("it is not connected".into())));
    let pods = stores.members().neighbours(target).await?;
    let holding = |(name, copy): (String, Result<BTreeMap<_, _>, String>)| {
        let read_back = |(traffic, writes): &(Traffic, u64)| {
            let found =
                copy.as_ref().map(|copy| copy.get(&traffic.id).cloned().unwrap_or_default());
            let found = found.map_err(String::clone);
            ReadBack {
                traffic: traffic.id,
                writes: *writes,
                found,
                missing: None,
                has_failed_writes: false,
                repeats: None,
            }
        };
        let member = find(&pods, &name, Some(&name)).map_or(name.clone(), full_name);
        ReplicaContents { member, read_backs: owed.iter().map(read_back).collect() }
    };
    Ok(copies.into_iter().map(holding).collect())
}
