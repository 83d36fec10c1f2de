//! etcd: one key a write, under a prefix of the probes' own.

mod gateway;
mod store;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, passwords};
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{PASSWORD, SERVICE, TLS, USERNAME, port};
use crate::plan::config::shape::Key;
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Levels, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Replicas, Leader, Quorum, Voters];
    let mut kind = Kind::of::<Etcd>(("etcd", "An etcd cluster."), KEYS, read, abilities, DISCOVERY);
    kind.plan.levels =
        Levels { write: &[], read: &[LINEARIZABLE, SERIALIZABLE], usual: LINEARIZABLE };
    kind
};

/// A read that a majority confirms.
const LINEARIZABLE: &str = "linearizable";
/// A read that one member answers by itself.
const SERIALIZABLE: &str = "serializable";

const KEYS: &[Key] = &[SERVICE, port("2379"), USERNAME, PASSWORD, TLS];

const DISCOVERY: Discovery = Discovery::by(
    |backed| backed.has_port(2379).then(|| json!({})),
    |secrets| {
        let logins = passwords(secrets, &["etcd-root-password", "password"], "root");
        logins.map(|(_, login)| login).chain([json!({})]).collect()
    },
);

#[derive(Serialize, Deserialize)]
struct Etcd {
    endpoint: Endpoint,
    login: Login,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(Etcd { endpoint: node.endpoint(report), login: node.login(report) })
}

impl Settings for Etcd {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.login.secrets().collect()
    }
}

#[async_trait]
impl Driver for Etcd {
    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
