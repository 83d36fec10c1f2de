//! MySQL and MariaDB: one row a write, in a table of the probes' own.

mod members;
mod session;
mod store;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::discovery::{Discovery, passwords, reference};
use super::prober::protocol::Access;
use super::{Driver, Kind, Store};
use crate::cluster::spec::SecretRef;
use crate::plan::config::keys::{OBJECT, PASSWORD, TLS, port};
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Text};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Replicas, Leader, Standbys, Voters, Pools];
    let named = ("mysql", "MySQL or MariaDB, with replicas, Galera or Group Replication.");
    Kind::of::<MySql>(named, KEYS, read, abilities, DISCOVERY)
};

const KEYS: &[Key] = &[
    key("service", OBJECT, Required, "The Service that takes writes."),
    port("3306"),
    key(
        "database",
        Shape::TextOrSecret,
        Optional,
        "The database for the probes' table: by default one that they create.",
    ),
    key("username", Shape::TextOrSecret, Default("root"), "The user to log in as."),
    PASSWORD,
    TLS,
];

const DISCOVERY: Discovery = Discovery::by(
    |backed| backed.has_port(3306).then(|| json!({})),
    |secrets| {
        let keys = ["mysql-root-password", "mariadb-root-password", "root-password", "password"];
        let logins = passwords(secrets, &keys, "root").map(|(secret, mut login)| {
            if let Some(database) = reference(secret, &["database"]) {
                login["database"] = database;
            }
            login
        });
        logins.chain([json!({})]).collect()
    },
);

#[derive(Serialize, Deserialize)]
struct MySql {
    endpoint: Endpoint,
    database: Option<Text>,
    username: Text,
    password: Option<SecretRef>,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(MySql {
        endpoint: node.endpoint(report),
        database: node.text_or_secret("database"),
        username: node.text_or_secret("username").unwrap_or(Text::Plain(String::new())),
        password: node.secret("password"),
    })
}

impl Settings for MySql {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        let names = self.database.iter().chain([&self.username]);
        names.filter_map(Text::secret).chain(&self.password).collect()
    }
}

#[async_trait]
impl Driver for MySql {
    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
