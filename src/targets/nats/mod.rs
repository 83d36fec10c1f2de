//! NATS: JetStream publishes that count once they are acknowledged.

mod api;
mod mirror;
mod monitor;
mod replicas;
mod store;
mod victims;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::discovery::{Discovery, passwords, reference};
use super::prober::protocol::Access;
use super::prober::refusal::retry_for;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{PASSWORD, PORT, SERVICE, TLS, USERNAME, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Members, Replicas, Leader, Quorum, Streams, Counts, Lags];
    let named = ("nats", "A NATS cluster with JetStream.");
    let mut kind = Kind::of::<Nats>(named, KEYS, read, abilities, DISCOVERY);
    kind.plan.victims = victims::VICTIMS;
    kind
};

const KEYS: &[Key] = &[
    SERVICE,
    port("4222"),
    key(
        "like",
        Shape::Text,
        Required,
        "The stream whose replicas, storage and placement the probes' own stream copies.",
    ),
    USERNAME,
    PASSWORD,
    key("token", Shape::Secret, Optional, "A token to log in with."),
    key("nkey", Shape::Secret, Optional, "An nkey seed to log in with."),
    key("creds", Shape::Secret, Optional, "The text of a `.creds` file to log in with."),
    key("ping_interval", Shape::Duration, Default("1s"), "How often the client pings the server."),
    key(
        "monitor_port",
        PORT,
        Optional,
        "The pods' plain HTTP monitoring port, which names the meta leader: by default 8222.",
    ),
    TLS,
];

const DISCOVERY: Discovery = Discovery {
    offer: |backed| backed.has_port(4222).then(|| json!({"like": "unknown"})),
    logins: |secrets| {
        let mut logins = Vec::new();
        for secret in secrets {
            logins.extend(reference(secret, &["user.key"]).map(|nkey| json!({"nkey": nkey})));
            let files = secret.data.iter().flatten().filter(|(key, _)| key.ends_with(".creds"));
            logins.extend(files.map(|(key, _)| json!({"creds": reference(secret, &[key])})));
        }
        // A server that asks for no login accepts any password, such as another store's.
        logins.push(json!({}));
        let users = passwords(secrets, &["password", "nats-password", "client-password"], "nats");
        logins.extend(users.map(|(_, login)| login));
        let tokens = secrets.iter().filter_map(|secret| {
            // In any other Secret, `token` is for something else, such as the API server.
            let is_ours = secret.metadata.name.as_ref().is_some_and(|name| name.contains("nats"));
            reference(secret, if is_ours { &["nats-token", "token"] } else { &["nats-token"] })
        });
        logins.extend(tokens.map(|token| json!({"token": token})));
        logins
    },
    weakest: |description| {
        let streams = description.streams()?;
        Some(streams.into_iter().min_by_key(|one| (one.replicas, one.storage != "memory"))?.name)
    },
};

#[derive(Clone, Serialize, Deserialize)]
struct Nats {
    endpoint: Endpoint,
    like: String,
    #[serde(flatten)]
    login: Login,
    token: Option<SecretRef>,
    nkey: Option<SecretRef>,
    creds: Option<SecretRef>,
    ping_interval: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    monitor_port: Option<u16>,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    node.excludes("username", &["token", "nkey", "creds"], report);
    node.excludes("token", &["nkey", "creds"], report);
    node.excludes("nkey", &["creds"], report);
    Arc::new(Nats {
        endpoint: node.endpoint(report),
        like: node.get("like"),
        login: node.login(report),
        token: node.secret("token"),
        nkey: node.secret("nkey"),
        creds: node.secret("creds"),
        ping_interval: node.duration("ping_interval"),
        monitor_port: node.optional("monitor_port").and_then(|port| port.parse().ok()),
    })
}

impl Settings for Nats {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        let others = [&self.token, &self.nkey, &self.creds];
        self.login.secrets().chain(others.into_iter().flatten()).collect()
    }

    fn like(&self) -> Option<&str> {
        Some(&self.like)
    }
}

#[async_trait]
impl Driver for Nats {
    async fn find_like(&self, access: &Access, at: SocketAddr) -> Result<()> {
        store::find_like(access, self, at).await
    }

    /// Names the leader of the meta group. The question lists the servers' addresses.
    async fn answer(&self, _: &Access, question: Value) -> Result<Value> {
        let pods: Vec<IpAddr> = serde_json::from_value(question)?;
        let ask = || monitor::meta_leader(&pods, self.monitor_port.unwrap_or(8222));
        Ok(retry_for(Duration::from_secs(20), ask).await?.into())
    }

    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_and_a_token_are_among_the_logins_to_try() {
        let secret = |name: &str, data| {
            let metadata = json!({"namespace": "bus", "name": name});
            serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap()
        };
        let secrets = [
            secret("app", json!({"user": "YQ==", "password": "YQ=="})),
            secret("nats-auth", json!({"token": "YQ=="})),
            secret("deployer", json!({"token": "YQ=="})),
        ];
        let at = |name, key| json!({"secret": format!("bus/{name}"), "key": key});
        let user = json!({"username": at("app", "user"), "password": at("app", "password")});
        let token = json!({"token": at("nats-auth", "token")});
        assert_eq!((DISCOVERY.logins)(&secrets), [json!({}), user, token]);
    }
}
