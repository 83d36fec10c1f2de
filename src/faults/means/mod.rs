//! What several faults are done with.

pub mod eviction;
pub mod holder;
pub mod node;
pub mod power;
