//! The probes' collection.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::TryStreamExt;
use mongodb::bson::{Document, doc};
use mongodb::options::{
    Acknowledgment, CollectionOptions, ReadConcern, ReadPreference, WriteConcern,
};
use mongodb::{Client, Collection};

use super::MongoDb;
use super::client::{Connector, fate};
use super::members::{Status, configured};
use crate::model::checks::Term;
use crate::model::history::WriteId;
use crate::plan::targets::Work;
use crate::targets::prober::copy::Drift;
use crate::targets::prober::net::Dialer;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, is_bad_input, with_timeout};
use crate::targets::prober::traffic::ProbeError;
use crate::targets::{
    Description, Key, OnLeader, Replica, Store, Wanted, follow_leader, traffics, write_in,
};

pub struct Connection {
    connector: Connector,
    client: Client,
    /// It has the user's concerns and preference, so only the probes use it.
    probes: Collection<Document>,
    described: String,
}

fn id(key: Key) -> Document {
    doc! {"_id": format!("{}/{}", key.folder(), key.number)}
}

fn options(mongo: &MongoDb) -> Result<CollectionOptions> {
    let w = mongo.write_concern.as_deref();
    let w = w.map(|w| w.parse::<u32>().map_or_else(|_| Acknowledgment::from(w), Into::into));
    let write = WriteConcern::builder().w(w).journal(mongo.journal).build();
    let preference: ReadPreference =
        mongodb::bson::deserialize_from_document(doc! {"mode": &mongo.read_preference})?;
    Ok(CollectionOptions::builder()
        .write_concern((write != WriteConcern::default()).then_some(write))
        .read_concern(mongo.read_concern.as_ref().map(ReadConcern::custom))
        .selection_criteria(Some(preference.into()))
        .build())
}

impl Connection {
    pub async fn open(access: &Access, mongo: &MongoDb) -> Result<Self> {
        let connector = Connector::new(access, mongo)?;
        let client = connector.of_the_set()?;
        let (admin, hello) = (client.database("admin"), doc! {"hello": 1});
        match with_timeout(3, async { admin.run_command(hello).await.map_err(fate) }).await {
            Ok(hello) if hello.get_str("msg").is_ok_and(|it| it == "isdbgrid") => {
                return Err(bad_input("it is a sharded cluster; name one shard's replica set"));
            }
            Ok(_) => {}
            Err(error) if is_bad_input(&error) => return Err(error),
            // The driver takes a member whose certificate it rejects for one that is down.
            Err(error) => return Dialer::new(access).await?.try_tls().await.and(Err(error)),
        }
        let probes = client
            .database(&mongo.database)
            .collection_with_options(&access.scratch, options(mongo)?);
        let settings = [
            mongo.write_concern.as_ref().map(|w| format!("w {w}")),
            mongo.journal.map(|j| format!("j {j}")),
            mongo.read_concern.as_ref().map(|level| format!("{level} reads")),
            Some(format!("reads from {}, no retries", mongo.read_preference)),
        ];
        let described = Vec::from_iter(settings.into_iter().flatten()).join(", ");
        Ok(Self { connector, client, probes, described })
    }

    fn database(&self, client: &Client) -> mongodb::Database {
        client.database(&self.probes.namespace().db)
    }

    /// Reads what one server has now: the primary, or the member that `client` is bound to.
    async fn writes(&self, client: &Client, filter: Document) -> Result<Vec<WriteId>> {
        let collection = self.database(client).collection::<Document>(self.probes.name());
        let found = collection.find(filter).read_concern(ReadConcern::local());
        let all = async { found.await?.try_collect::<Vec<_>>().await };
        let all = with_timeout(20, async { all.await.map_err(fate) }).await?;
        Ok(all.iter().filter_map(|one| write_in(one.get_str("_id").ok()?, '/')).collect())
    }
}

#[async_trait]
impl Store for Connection {
    /// The first write makes the collection. This finds a missing role before any fault.
    async fn prepare(&self, _: usize, _: &Work) -> Result<()> {
        with_timeout(5, Status::of(&self.client)).await.map(drop)
    }

    /// An upsert that changes nothing still waits for its write concern, so a retry is as safe as the first attempt.
    async fn write(&self, key: Key, _: Option<&str>) -> Result<(), ProbeError> {
        self.probes.replace_one(id(key), id(key)).upsert(true).await.map(drop).map_err(fate)
    }

    async fn read(&self, key: Key, _: Option<&str>) -> Result<bool, ProbeError> {
        Ok(self.probes.find_one(id(key)).await.map_err(fate)?.is_some())
    }

    async fn upkeep(&self, on_leader: OnLeader, _: &Drift, pace: Duration) {
        follow_leader(on_leader, pace, || async { Ok(self.term().await?.leader) }).await;
    }

    async fn written(&self, wanted: &Wanted, _: Option<&str>) -> Result<Vec<WriteId>> {
        let filter = doc! {"_id": {"$regex": format!("^({})/", traffics(wanted, "|"))}};
        self.writes(&self.client, filter).await
    }

    async fn replicas(&self) -> Result<Vec<Replica>> {
        let mut all = Vec::new();
        for member in with_timeout(3, configured(&self.client)).await? {
            if !member.is_arbiter {
                let writes = self.writes(&self.connector.of_member(&member.host)?, doc! {}).await;
                all.push(Replica { member: member.host, writes });
            }
        }
        Ok(all)
    }

    async fn term(&self) -> Result<Term> {
        let status = with_timeout(2, Status::of(&self.client)).await?;
        let mark = Some(format!("term {}", status.term));
        Ok(Term { leader: status.primary()?.short_name().into(), mark })
    }

    async fn describe(&self) -> Result<Description> {
        let both = async { tokio::try_join!(Status::of(&self.client), configured(&self.client)) };
        let (status, configured) = with_timeout(5, both).await.context("listing the members")?;
        Ok(Description::Voters(status.voters(&configured)?))
    }

    async fn names(&self) -> Result<Option<Vec<String>>> {
        let database = self.database(&self.client);
        with_timeout(5, async { database.list_collection_names().await.map_err(fate) })
            .await
            .map(Some)
    }

    async fn remove(&self, scratch: &str) -> Result<()> {
        let collection = self.database(&self.client).collection::<Document>(scratch);
        with_timeout(10, async { collection.drop().await.map_err(fate) }).await
    }

    fn client(&self) -> String {
        self.described.clone()
    }
}
