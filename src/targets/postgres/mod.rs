//! PostgreSQL: one row a write, in a schema of the probes' own.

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
    let abilities = &[Writes, Reads, Members, Replicas, Leader, Standbys, Pools];
    Kind::of::<Postgres>(
        ("postgres", "A PostgreSQL primary and its standbys."),
        KEYS,
        read,
        abilities,
        DISCOVERY,
    )
};

const KEYS: &[Key] = &[
    key("service", OBJECT, Required, "The Service that leads to the primary."),
    port("5432"),
    key(
        "database",
        Shape::TextOrSecret,
        Optional,
        "The database: by default the one with the user's name.",
    ),
    key("username", Shape::TextOrSecret, Default("postgres"), "The user to log in as."),
    PASSWORD,
    TLS,
];

const DISCOVERY: Discovery = Discovery::by(
    |backed| backed.has_port(5432).then(|| json!({})),
    |secrets| {
        let mut logins = Vec::new();
        for (secret, login) in passwords(secrets, &["postgres-password", "password"], "postgres") {
            let named = reference(secret, &["dbname", "database"]);
            // An application's user may have no database of its name.
            for database in named.into_iter().chain([login["username"].clone(), "postgres".into()])
            {
                logins.push(json!({"database": database, "username": login["username"], "password": login["password"]}));
            }
        }
        logins.push(json!({}));
        logins
    },
);

#[derive(Serialize, Deserialize)]
struct Postgres {
    endpoint: Endpoint,
    database: Option<Text>,
    username: Text,
    password: Option<SecretRef>,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    Arc::new(Postgres {
        endpoint: node.endpoint(report),
        database: node.text_or_secret("database"),
        username: node.text_or_secret("username").unwrap_or(Text::Plain(String::new())),
        password: node.secret("password"),
    })
}

impl Settings for Postgres {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        let names = self.database.iter().chain([&self.username]);
        names.filter_map(Text::secret).chain(&self.password).collect()
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
