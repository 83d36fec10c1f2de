//! The probes, and the agent that runs them inside the cluster.

pub mod protocol;
