//! The search for the smallest fault that breaks a promise. All of it is pure: the runner plays
//! the trials that it asks for, and tells it how they went.

mod aims;
mod blame;
mod found;
mod map;
mod means;
mod moves;
mod odds;
mod order;
mod places;
mod promise;
mod shrink;
#[cfg(test)]
mod tables;
#[cfg(test)]
mod tests;

pub use blame::{cause, explains, suspects};
pub use found::{feature, file_name};
pub use map::{Hit, Map, Node, Pod, Workload};
pub use means::Means;
pub use moves::{Move, cell, sentences};
pub use odds::{QUICKEST, closeness};
pub use order::{Order, Outcome};
pub use promise::Promise;
pub use shrink::{Shrinker, on_each_member};
