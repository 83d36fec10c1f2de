//! What the primary says of the replica set.

use anyhow::{Context, Result};
use mongodb::Client;
use mongodb::bson::{DateTime, Document, deserialize_from_document, doc};
use serde::Deserialize;

use super::client::{UNAUTHORIZED, code, fate};
use crate::model::history::Peer;
use crate::targets::prober::refusal::bad_input;

/// The code of a server that belongs to no replica set.
const STANDALONE: i32 = 76;
/// How far a secondary may be behind, in milliseconds. An idle primary writes once in 10 s.
const LAG: i64 = 15_000;

#[derive(Deserialize)]
pub struct Status {
    pub term: i64,
    pub members: Vec<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// Its host and port.
    pub name: String,
    state_str: String,
    optime_date: Option<DateTime>,
}

#[derive(Deserialize)]
pub struct Configured {
    pub host: String,
    votes: i64,
    #[serde(rename = "arbiterOnly")]
    pub is_arbiter: bool,
}

impl Member {
    /// The first label of its host, which is its pod's name, or else its address.
    pub fn short_name(&self) -> &str {
        let host = self.name.rsplit_once(':').map_or(&*self.name, |(host, _)| host);
        let is_address = host.parse::<std::net::Ipv4Addr>().is_ok();
        if is_address { host } else { host.split('.').next().unwrap_or(host) }
    }
}

async fn ask(client: &Client, command: &str) -> Result<Document> {
    let answer = client.database("admin").run_command(doc! {command: 1}).await;
    answer.map_err(|error| match code(&error) {
        Some(UNAUTHORIZED) => bad_input("a login with the role clusterMonitor is needed"),
        Some(STANDALONE) => bad_input("the server belongs to no replica set"),
        _ => fate(error).into(),
    })
}

pub async fn configured(client: &Client) -> Result<Vec<Configured>> {
    let answer = ask(client, "replSetGetConfig").await?;
    let members = answer.get_document("config")?.get("members").context("it lists no member")?;
    Ok(mongodb::bson::deserialize_from_bson(members.clone())?)
}

impl Status {
    pub async fn of(client: &Client) -> Result<Self> {
        Ok(deserialize_from_document(ask(client, "replSetGetStatus").await?)?)
    }

    pub fn primary(&self) -> Result<&Member> {
        self.members.iter().find(|one| one.state_str == "PRIMARY").context("there is no primary")
    }

    pub fn voters(&self, configured: &[Configured]) -> Result<Vec<Peer>> {
        let primary = self.primary()?;
        let applied = |member: &Member| member.optime_date.map_or(0, DateTime::timestamp_millis);
        let votes = |member: &&Member| {
            configured.iter().any(|one| one.host == member.name && one.votes > 0)
        };
        let peer = |member: &Member| Peer {
            name: member.short_name().into(),
            address: Some(member.name.clone()),
            leader: member.name == primary.name,
            current: match &*member.state_str {
                "PRIMARY" | "ARBITER" => true,
                "SECONDARY" => applied(primary) - applied(member) < LAG,
                _ => false,
            },
            ..Peer::default()
        };
        Ok(self.members.iter().filter(votes).map(peer).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_counts_only_if_it_votes_and_has_caught_up() {
        let all = [
            ("a.peers:1", "PRIMARY", 60, 1),
            ("b.peers:1", "SECONDARY", 50, 1),
            ("c.peers:1", "SECONDARY", 30, 1),
            ("10.0.0.4:1", "ROLLBACK", 60, 1),
            ("e.peers:1", "SECONDARY", 60, 0),
        ];
        let members = all.map(|(name, state, second, _)| Member {
            name: name.into(),
            state_str: state.into(),
            optime_date: Some(DateTime::from_millis(second * 1000)),
        });
        let configured = all.map(|(host, _, _, votes)| Configured {
            host: host.into(),
            votes,
            is_arbiter: false,
        });
        let voters = Status { term: 1, members: members.into() }.voters(&configured).unwrap();
        assert_eq!(
            Vec::from_iter(voters.iter().map(|peer| (&*peer.name, peer.current))),
            [("a", true), ("b", true), ("c", false), ("10.0.0.4", false)]
        );
    }
}
