//! `zonefall agent`: what runs in the probe pods.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, Outcome, print};
use crate::cluster::agent_pod;
use crate::targets::prober::agent;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = agent_pod::PORT)]
    port: u16,
    /// Clean up and exit when no call has come for this long
    #[arg(long, default_value = "15m", value_parser = crate::plan::input::positive_duration)]
    abandoned_after: Duration,
}

pub async fn run(args: Args) -> Outcome {
    // Process 1 ignores every signal that it has no handler for.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .await
        .with_context(|| format!("cannot listen on port {}", args.port))?;
    print(&format!("listening on {}\n", listener.local_addr()?))?;
    tokio::select! {
        () = agent::serve(listener, args.abandoned_after) => Ok(Exit::Pass),
        _ = terminate.recv() => Ok(Exit::Pass),
        _ = interrupt.recv() => Ok(Exit::Interrupted),
    }
}
