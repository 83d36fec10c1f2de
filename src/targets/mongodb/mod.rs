//! MongoDB: one document a write, in a collection of the probes' own.

mod client;
mod members;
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
use crate::plan::config::shape::Need::*;
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};
use crate::plan::config::{Endpoint, Login};
use crate::plan::targets::{Ability, Settings};

pub const KIND: Kind = {
    use Ability::*;
    let abilities = &[Writes, Reads, Members, Replicas, Leader, Quorum, Voters];
    Kind::of::<MongoDb>(("mongodb", "A MongoDB replica set."), KEYS, read, abilities, DISCOVERY)
};

const KEYS: &[Key] = &[
    SERVICE,
    port("27017"),
    key("database", Shape::Text, Default("zonefall"), "The database for the probes' collection."),
    USERNAME,
    PASSWORD,
    key("auth_source", Shape::Text, Default("admin"), "The database that holds the user."),
    key(
        "write_concern",
        Shape::Checked("`majority`, a number from 1, or a tag set's name", |text| {
            let is_acknowledged = text.parse::<i64>().ok().is_none_or(|number| number > 0);
            crate::plan::config::keys::ensure(is_acknowledged, "the driver takes no `w` below 1")
        }),
        Optional,
        "The `w` of each write: by default the server's.",
    ),
    key("journal", Shape::Bool, Optional, "The `j` of each write: by default the server's."),
    key(
        "read_concern",
        Shape::Choice(&["local", "available", "majority", "linearizable"]),
        Optional,
        "The level of each read: by default the server's.",
    ),
    key(
        "read_preference",
        Shape::Choice(&[
            "primary",
            "primaryPreferred",
            "secondary",
            "secondaryPreferred",
            "nearest",
        ]),
        Default("primary"),
        "The member that gets a read.",
    ),
    TLS,
];

const DISCOVERY: Discovery = Discovery::by(
    |backed| backed.has_port(27017).then(|| json!({})),
    |secrets| {
        let logins = passwords(secrets, &["mongodb-root-password", "password"], "root");
        logins.map(|(_, login)| login).chain([json!({})]).collect()
    },
);

#[derive(Serialize, Deserialize)]
struct MongoDb {
    endpoint: Endpoint,
    database: String,
    login: Login,
    auth_source: String,
    write_concern: Option<String>,
    journal: Option<bool>,
    read_concern: Option<String>,
    read_preference: String,
}

fn read(node: &Node, report: &mut Report) -> Arc<dyn Settings> {
    let mongo = MongoDb {
        endpoint: node.endpoint_of_members(report),
        database: node.get("database"),
        login: node.login(report),
        auth_source: node.get("auth_source"),
        write_concern: node.optional("write_concern"),
        journal: node.optional("journal").map(|_| node.get("journal")),
        read_concern: node.optional("read_concern"),
        read_preference: node.get("read_preference"),
    };
    if let Some(entry) = node.entry("read_concern")
        && mongo.read_concern.as_deref() == Some("linearizable")
        && mongo.read_preference != "primary"
    {
        let help = "remove `read_preference`";
        report.add(&entry.span, "only the primary answers a linearizable read", help);
    }
    Arc::new(mongo)
}

impl Settings for MongoDb {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn secrets(&self) -> Vec<&SecretRef> {
        self.login.secrets().collect()
    }
}

#[async_trait]
impl Driver for MongoDb {
    async fn connect(&self, access: &Access) -> Result<Box<dyn Store>> {
        Ok(Box::new(store::Connection::open(access, self).await?))
    }
}
