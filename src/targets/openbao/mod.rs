//! OpenBao and Vault: one secret a write, in a KV mount of the probes' own.

mod store;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, reference};
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::Endpoint;
use crate::plan::config::keys::{SERVICE, TLS, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Leader, Quorum, Voters];
    Kind::of::<OpenBao>(
        ("openbao", "An OpenBao or Vault cluster."),
        KEYS,
        read,
        abilities,
        DISCOVERY,
    )
};

const KEYS: &[Key] =
    &[SERVICE, port("8200"), key("token", Shape::Secret, Required, "A token to log in with."), TLS];

const DISCOVERY: Discovery = Discovery::by(
    |backed| backed.has_port(8200).then(|| json!({})),
    |secrets| {
        let tokens = secrets.iter().filter_map(|one| reference(one, &["root_token", "root-token"]));
        tokens.map(|token| json!({"token": token})).collect()
    },
);

#[derive(Serialize, Deserialize)]
struct OpenBao {
    endpoint: Endpoint,
    token: SecretRef,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    let token = node.secret("token").unwrap_or(SecretRef::Env(String::new()));
    Arc::new(OpenBao { endpoint: node.endpoint(report), token })
}

impl Settings for OpenBao {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        vec![&self.token]
    }
}

#[async_trait]
impl Driver for OpenBao {
    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
