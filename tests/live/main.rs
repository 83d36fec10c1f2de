//! Tests on a real kind cluster with the reference stack. They are ignored by plain `cargo test`;
//! `scripts/test` runs `core`, and `scripts/test --full` runs all.

mod core;
mod crash;
mod foreign;
mod guards;
mod leaders;
mod lifecycle;
mod logins;
mod replay;
mod scratch;
mod support;
mod surroundings;
mod unearned;
mod variants;
mod verdicts;
