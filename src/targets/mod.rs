//! What can be probed. Each kind of target has a folder, with its keys, its driver,
//! its audit rules and the way that `init` finds it. `prober` is the agent that runs the drivers.

pub mod agents;
pub mod discovery;
mod driver;
mod kind;
pub mod prober;
mod store;

pub mod cassandra;
mod etcd;
mod grpc;
pub mod http;
mod kafka;
mod mongodb;
mod mysql;
pub mod nats;
mod openbao;
mod postgres;
mod prometheus;
mod rabbitmq;
mod redis;
mod tcp;

use crate::audit;

pub use driver::{AlertSource, Driver};
pub use kind::{Kind, driver};
pub use store::{
    Description, Key, LeftBehind, OnLeader, Replica, Store, Wanted, follow_leader, traffics,
    write_in,
};

/// Every kind of target.
#[rustfmt::skip]
pub const KINDS: &[&Kind] = &[
    &http::KIND,
    &cassandra::KIND,
    &nats::KIND,
    &kafka::KIND,
    &rabbitmq::KIND,
    &openbao::KIND,
    &postgres::KIND,
    &mysql::KIND,
    &mongodb::KIND,
    &redis::KIND,
    &etcd::KIND,
    &grpc::KIND,
    &tcp::KIND,
    &prometheus::KIND,
];

/// An audit's input that has every kind's rules, and no store yet.
pub fn no_stores() -> audit::Stores {
    let (rings, streams, voters, standbys) = Default::default();
    audit::Stores {
        rings,
        streams,
        voters,
        standbys,
        rules: KINDS.iter().map(|kind| kind.audit).collect(),
    }
}
