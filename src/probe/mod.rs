//! The probes, and the agent that runs them inside the cluster.

pub(crate) mod agent;
mod cassandra;
mod copy;
pub(crate) mod http;
pub mod image;
mod nats;
mod openbao;
pub mod protocol;
mod refusal;
mod store;
mod tls;
pub(crate) mod traffic;
