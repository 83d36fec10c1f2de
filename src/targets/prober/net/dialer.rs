//! Opens connections to one endpoint, from source ports of its own choice.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::name::{Name, resolve};
use super::ports::{Lease, Share};
use super::{SLOT, tls};
use crate::plan::config::Endpoint;
use crate::plan::targets::Target;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, is_bad_input, retry_for};
use crate::targets::prober::traffic::ProbeError;

/// Connects to one endpoint. It refuses to connect once the name has stopped resolving.
pub struct Dialer {
    pub endpoint: Endpoint,
    name: Arc<Name>,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    _follower: JoinSet<()>,
}

/// A connection, with or without TLS.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

impl Dialer {
    /// Resolves the endpoint's name, so that no probe waits for DNS.
    pub async fn new(access: &Access) -> Result<Self> {
        let endpoint = access.target.endpoint();
        let look_up = || resolve(&endpoint.host, endpoint.port);
        let mut addresses = match endpoint.service {
            Some(_) => retry_for(Duration::from_secs(10), look_up).await?,
            None => look_up().await.map_err(|error| bad_input(format!("{error:#}")))?,
        };
        keep_one_family(&mut addresses).await;
        Self::to(access, addresses)
    }

    /// Starts with these addresses for the endpoint.
    pub fn to(access: &Access, addresses: Vec<SocketAddr>) -> Result<Self> {
        let endpoint = access.target.endpoint().clone();
        let tls = tls::config(access)?.map(|(config, name)| (Arc::new(config), name));
        let name = Arc::new(Name::new(endpoint.clone(), addresses));
        let (followed, mut follower) = (name.clone(), JoinSet::new());
        follower.spawn(async move { followed.follow().await });
        Ok(Self { endpoint, name, tls, _follower: follower })
    }

    /// Asks for this protocol in the TLS handshake.
    pub fn speaking(mut self, protocol: &[u8]) -> Self {
        if let Some((config, _)) = &mut self.tls {
            Arc::make_mut(config).alpn_protocols = vec![protocol.into()];
        }
        self
    }

    /// The TLS config for a library that does its own handshake. Without TLS, it has no trusted roots.
    pub fn tls_config(&self) -> Result<ClientConfig> {
        self.tls.as_ref().map_or_else(tls::trusting_nobody, |(config, _)| Ok((**config).clone()))
    }

    /// Claims the source ports that a new connection for each of the target's probes needs.
    pub fn reserve(&self, target: &Target) -> Result<Vec<Share>> {
        let addresses = self.name.addresses().into_iter();
        addresses.map(|to| Share::reserve(to, target.rate, target.timeout)).collect()
    }

    /// Where the next connection goes.
    pub fn next(&self) -> Result<SocketAddr, ProbeError> {
        self.name.next().map_err(ProbeError::Failed)
    }

    pub async fn dial(&self) -> Result<Box<dyn Duplex>, ProbeError> {
        self.dial_at(self.next()?).await
    }

    /// Connects to one member, with the endpoint's TLS.
    pub async fn dial_at(&self, to: SocketAddr) -> Result<Box<dyn Duplex>, ProbeError> {
        let stream = connect(to).await?;
        let Some((config, name)) = &self.tls else { return Ok(Box::new(stream)) };
        let secured = TlsConnector::from(config.clone()).connect(name.clone(), stream).await;
        Ok(Box::new(secured.map_err(|error| ProbeError::Failed(error.into()))?))
    }

    /// Fails if the TLS settings do not work with the server. A server that is down is not an error.
    pub async fn try_tls(&self) -> Result<()> {
        if self.tls.is_none() {
            return Ok(());
        }
        let attempt = async {
            let mut stream = self.dial().await?;
            // TLS 1.3 refuses a client's certificate only after the handshake has ended.
            timeout(Duration::from_millis(300), stream.read_u8()).await.unwrap_or(Ok(0))?;
            anyhow::Ok(())
        };
        match timeout(Duration::from_secs(3), attempt).await.map(|end| end.map_err(tls::blame)) {
            Ok(Err(error)) if is_bad_input(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// `host:port`, with brackets around an IPv6 address.
pub fn authority(Endpoint { host, port, .. }: &Endpoint) -> String {
    match host.parse::<Ipv6Addr>() {
        Ok(_) => format!("[{host}]:{port}"),
        Err(_) => format!("{host}:{port}"),
    }
}

/// Of a name with both IPv4 and IPv6 addresses, keeps IPv4 unless only IPv6 answers.
async fn keep_one_family(sorted: &mut Vec<SocketAddr>) {
    let answers =
        async |to| matches!(timeout(Duration::from_secs(1), connect(to)).await, Ok(Ok(_)));
    let (first, last) = (sorted[0], sorted[sorted.len() - 1]);
    if first.is_ipv4() != last.is_ipv4() {
        let ipv4 = answers(first).await || !answers(last).await;
        sorted.retain(|address| address.is_ipv4() == ipv4);
    }
}

/// Opens a TCP connection from a source port that conntrack has forgotten.
pub async fn connect(to: SocketAddr) -> Result<Leased, ProbeError> {
    let own = |error: std::io::Error| ProbeError::Skipped(error.into());
    for _ in 0..100 {
        let Some(lease) = Lease::take(to) else { break };
        if lease.port == to.port() {
            // On loopback the socket would connect to itself.
            continue;
        }
        let (socket, from): (_, SocketAddr) = match to {
            SocketAddr::V4(_) => (TcpSocket::new_v4(), (Ipv4Addr::UNSPECIFIED, lease.port).into()),
            SocketAddr::V6(_) => (TcpSocket::new_v6(), (Ipv6Addr::UNSPECIFIED, lease.port).into()),
        };
        let socket = socket.map_err(own)?;
        // The same port may be in use for a connection to another address.
        socket.set_reuseaddr(true).map_err(own)?;
        socket.set_nodelay(true).map_err(own)?;
        if socket.bind(from).is_err() {
            continue;
        }
        // A held connection may have no read timeout, but it gives up on connecting.
        let limit = SLOT.try_get().map_or(Duration::MAX, |slot| slot.connect_timeout);
        match timeout(limit, socket.connect(to)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return Ok(Leased { stream, _lease: lease }),
            Err(error) => match error.kind() {
                ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable => {}
                ErrorKind::OutOfMemory | ErrorKind::StorageFull => return Err(own(error)),
                _ => return Err(ProbeError::Failed(error.into())),
            },
        }
    }
    Err(ProbeError::Skipped(anyhow!("no source port is free")))
}

/// A connection whose source port starts its cooldown on drop.
pub struct Leased {
    stream: TcpStream,
    _lease: Lease,
}

impl AsyncRead for Leased {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, into)
    }
}

impl AsyncWrite for Leased {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
