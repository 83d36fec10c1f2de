//! A port on loopback that leads to one of our connections. It gives our addresses and source ports to a
//! driver that takes no stream.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{copy, split};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Duplex;
use crate::targets::prober::traffic::ProbeError;

/// It takes one connection. Dropping it closes both sides at once.
pub struct Relay {
    pub address: SocketAddr,
    task: AbortOnDropHandle<std::io::Result<u64>>,
}

impl Relay {
    pub async fn to(server: impl Duplex + 'static) -> Result<Self, ProbeError> {
        let own = |error: std::io::Error| ProbeError::Skipped(error.into());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(own)?;
        let address = listener.local_addr().map_err(own)?;
        let task = tokio::spawn(async move {
            let (mut client, _) = listener.accept().await?;
            drop(listener);
            client.set_nodelay(true)?;
            let ((mut asked, mut reply), (mut answers, mut ask)) = (client.split(), split(server));
            tokio::select! {
                end = copy(&mut asked, &mut ask) => end,
                end = copy(&mut answers, &mut reply) => end,
            }
        });
        Ok(Self { address, task: AbortOnDropHandle::new(task) })
    }

    /// Whether either side has hung up.
    pub fn is_closed(&self) -> bool {
        self.task.is_finished()
    }
}
