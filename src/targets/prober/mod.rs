//! The agent that runs inside the cluster: its calls, its schedule, and what the drivers share.

pub mod adaptive_rate;
pub mod agent;
mod aside;
mod client;
pub mod copy;
mod lag;
pub mod net;
pub mod pairing;
pub mod protocol;
pub mod refusal;
mod rejoin;
pub mod store;
pub mod traffic;
