//! Connections that do nothing unasked: no retry, no redirect, no proxy.

mod api;
mod dialer;
mod http;
mod name;
mod pool;
mod ports;
mod relay;
pub mod tls;

pub use api::Api;
pub use dialer::{Dialer, Duplex, Leased, authority, connect};
pub use http::Client;
pub use name::resolve;
pub use pool::{Pool, SLOT, Slot};
pub use ports::Share;
pub use relay::Relay;
