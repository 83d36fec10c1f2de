//! What can be probed. Each kind of target has a folder, with its keys, its driver, its sentences,
//! their judges, its audit rules and the way that `init` finds it.

pub mod discovery;
mod driver;
mod kind;
mod store;
mod target;
mod work;

pub mod cassandra;
mod etcd;
mod grpc;
pub mod http;
pub mod nats;
mod openbao;
mod postgres;
mod prometheus;
mod redis;
mod tcp;

pub use driver::{Driver, Pager};
pub use kind::{Ability, Kind, Levels};
pub use store::{Description, Key, LeftBehind, OnLeader, Replica, Store, follow_leader, write_in};
pub use target::Target;
pub use work::Work;

/// Every kind of target.
#[rustfmt::skip]
pub const KINDS: &[&Kind] = &[
    &http::KIND,
    &cassandra::KIND,
    &nats::KIND,
    &openbao::KIND,
    &postgres::KIND,
    &redis::KIND,
    &etcd::KIND,
    &grpc::KIND,
    &tcp::KIND,
    &prometheus::KIND,
];
