//! An HTTP/1.1 client that does nothing unasked: no retry, no redirect, no proxy.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::header::{CONNECTION, HOST, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::name::{Name, resolve};
use super::ports::{Lease, Share};
use crate::config::{Endpoint, Target};
use crate::probe::protocol::Access;
use crate::probe::refusal::{bad_input, patiently};
use crate::probe::tls;
use crate::probe::traffic::Miss;

/// A client of one endpoint.
pub(in crate::probe) struct Client {
    name: Name,
    host: HeaderValue,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    keep_alive: bool,
    idle: Mutex<Vec<Connection>>,
}

/// Dropping it closes the socket.
struct Connection {
    sender: SendRequest<Full<Bytes>>,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Client {
    /// Resolves the endpoint's name, so that no probe waits for DNS.
    pub async fn new(access: &Access, keep_alive: bool) -> Result<Self> {
        let endpoint = access.target.endpoint().clone();
        let tls = tls::config(access)?.map(|(config, name)| (Arc::new(config).into(), name));
        let look_up = || resolve(&endpoint.host, endpoint.port);
        let mut addresses = match endpoint.service {
            Some(_) => patiently(Duration::from_secs(10), look_up).await?,
            None => look_up().await.map_err(|error| bad_input(format!("{error:#}")))?,
        };
        keep_one_family(&mut addresses).await;
        let host = authority(&endpoint);
        let usual_port = if tls.is_some() { ":443" } else { ":80" };
        Ok(Self {
            host: host.strip_suffix(usual_port).unwrap_or(&host).try_into()?,
            name: Name::new(endpoint, addresses),
            tls,
            keep_alive,
            idle: Mutex::default(),
        })
    }

    /// Claims the source ports that the target's rate needs.
    pub fn reserve(&self, target: &Target) -> Result<Vec<Share>> {
        let addresses = self.name.addresses();
        let fresh = addresses.iter().filter(|_| !self.keep_alive);
        fresh.map(|&to| Share::reserve(to, target.rate, target.timeout)).collect()
    }

    /// While this runs, no connection is opened to a name that has stopped resolving.
    pub async fn follow_dns(&self) {
        self.name.follow().await;
    }

    /// Sends the request once, and hands the whole body to `sink` piece by piece.
    pub async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        mut sink: impl FnMut(&[u8]),
    ) -> Result<StatusCode, Miss> {
        let headers = request.headers_mut();
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("zonefall"));
        if !self.keep_alive {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let unknown = |error: hyper::Error| Miss::Unknown(error.into());
        let mut connection = self.connection().await?;
        let mut response = connection.sender.send_request(request).await.map_err(unknown)?;
        while let Some(frame) = response.frame().await {
            frame.map_err(unknown)?.data_ref().inspect(|data| sink(data));
        }
        if self.keep_alive {
            self.idle().push(connection);
        }
        Ok(response.status())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn connection(&self) -> Result<Connection, Miss> {
        let last_used = || self.idle().pop();
        while let Some(mut connection) = last_used() {
            if connection.sender.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let to = self.name.next().map_err(Miss::Failed)?;
        let (stream, lease) = connect(to).await?;
        match &self.tls {
            None => handshake(stream, lease).await,
            Some((connector, name)) => {
                let secured = connector.connect(name.clone(), stream).await;
                handshake(secured.map_err(|error| Miss::Failed(error.into()))?, lease).await
            }
        }
    }
}

/// `host:port`, with brackets around an IPv6 address.
pub(in crate::probe) fn authority(Endpoint { host, port, .. }: &Endpoint) -> String {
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

async fn connect(to: SocketAddr) -> Result<(TcpStream, Lease), Miss> {
    let own = |error: std::io::Error| Miss::Skipped(error.into());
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
        // The port may serve towards another address at the same time.
        socket.set_reuseaddr(true).map_err(own)?;
        socket.set_nodelay(true).map_err(own)?;
        if socket.bind(from).is_err() {
            continue;
        }
        match socket.connect(to).await {
            Ok(stream) => return Ok((stream, lease)),
            Err(error) => match error.kind() {
                ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable => {}
                ErrorKind::OutOfMemory | ErrorKind::StorageFull => return Err(own(error)),
                _ => return Err(Miss::Failed(error.into())),
            },
        }
    }
    Err(Miss::Skipped(anyhow!("no source port is free")))
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    lease: Lease,
) -> Result<Connection, Miss> {
    let (sender, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(|error| Miss::Failed(error.into()))?;
    let mut driver = JoinSet::new();
    driver.spawn(async move {
        let _lease = lease;
        connection.await
    });
    Ok(Connection { sender, _driver: driver })
}
