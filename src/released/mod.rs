//! The parts of the released Rust API that the inside has outgrown. Their types never change, and
//! are converted at the edge. What they cannot hold is an error, or stays in a private field.

pub mod audit;
pub mod config;
pub mod plan;
pub mod probe;
pub mod steps;

/// Something of a later release, which the released types have no room for.
struct NoRoom(String);
