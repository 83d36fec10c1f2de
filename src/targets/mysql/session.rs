//! Sends each statement once, and tells a definite failure from an unknown outcome.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{ClientIdentity, Conn, DriverError, Error, OptsBuilder, SslOpts};
use tokio::time::timeout;

use super::MySql;
use crate::targets::prober::net::{Dialer, Pool, Relay, connect, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;

/// The errors for a wrong login, a missing database, a missing right, and a server that insists on TLS.
const REFUSALS: [u16; 8] = [1044, 1045, 1049, 1130, 1142, 1227, 1698, 3159];
const READ_ONLY: [u16; 2] = [1290, 1836];
/// The other errors that come before a commit: a Galera member that is not ready, a full or missing table, and a
/// wait for a lock. A deadlock is not one, since Galera reports one when it loses its quorum during a commit.
const ROLLED_BACK: [u16; 4] = [1047, 1114, 1146, 1205];

/// A pool with one connection for each statement in flight.
pub struct Sessions {
    dialer: Dialer,
    options: OptsBuilder,
    idle: Pool<Session>,
}

/// Dropping it closes the socket.
pub struct Session {
    relay: Relay,
    pub conn: Conn,
    address: SocketAddr,
}

impl Session {
    async fn open(options: OptsBuilder, address: SocketAddr) -> Result<Self, ProbeError> {
        let relay = Relay::to(connect(address).await?).await?;
        let options =
            options.ip_or_hostname(relay.address.ip().to_string()).tcp_port(relay.address.port());
        let conn =
            Conn::new(options).await.map_err(|error| ProbeError::Failed(not_let_in(error)))?;
        Ok(Self { relay, conn, address })
    }

    /// The statements are not prepared, so that any proxy can pass them on.
    pub async fn query<T: FromRow + Send + 'static>(
        &mut self,
        sql: &str,
    ) -> Result<Vec<T>, ProbeError> {
        let rows: Vec<mysql_async::Row> = self.conn.query(sql).await.map_err(fate)?;
        let typed = rows.into_iter().map(|row| T::from_row_opt(row).ok());
        Option::from_iter(typed).ok_or_else(|| ProbeError::Unknown(anyhow!("an unexpected answer")))
    }
}

impl Sessions {
    pub async fn new(access: &Access, mysql: &MySql) -> Result<Self> {
        let bytes = |pem: &str| pem.as_bytes().to_vec().into();
        let tls = tls::pems(access)?.map(|tls::Pems { roots, identity }| {
            let identity = identity.map(|(cert, key)| ClientIdentity::new(bytes(cert), bytes(key)));
            SslOpts::default()
                .with_disable_built_in_roots(true)
                .with_root_certs(vec![bytes(&roots)])
                .with_client_identity(identity)
                .with_danger_tls_hostname_override(Some(mysql.endpoint.server_name().to_owned()))
        });
        let options = OptsBuilder::default()
            .user(Some(access.text(&mysql.username)?))
            .pass(mysql.password.as_ref().map(|password| access.secret(password)).transpose()?)
            .db_name(mysql.database.as_ref().map(|name| access.text(name)).transpose()?)
            .ssl_opts(tls)
            .prefer_socket(false)
            // With `autocommit` off by default, a statement would succeed and never commit.
            .init(vec!["SET autocommit = 1"]);
        Ok(Self { dialer: Dialer::new(access).await?, options, idle: Pool::default() })
    }

    /// A new connection to one member.
    pub async fn open_at(&self, member: SocketAddr) -> Result<Session, ProbeError> {
        Session::open(self.options.clone(), member).await
    }

    /// A new connection through the Service. A user with SUPER could write to a replica, and so corrupt it.
    pub async fn open(&self) -> Result<Session, ProbeError> {
        let mut session = self.open_at(self.dialer.next()?).await?;
        let is_read_only = session.query::<String>("SELECT @@global.read_only").await;
        match is_read_only
            .map_err(|error| ProbeError::Failed(error.into()))?
            .first()
            .map(String::as_str)
        {
            Some("0" | "OFF") => Ok(session),
            _ => Err(ProbeError::Failed(read_only())),
        }
    }

    /// Runs a statement on a connection from the pool. `sql` must hold no quote.
    pub async fn run<T: FromRow + Send + 'static>(&self, sql: &str) -> Result<Vec<T>, ProbeError> {
        let mut session = self.take().await?;
        let (id, address) = (session.conn.id(), session.address);
        let mut abandoned = Abandoned { options: Some(&self.options), id, address, sql };
        let answer = session.query(sql).await;
        abandoned.options = None;
        answer.inspect(|_| self.put(session))
    }

    pub async fn take(&self) -> Result<Session, ProbeError> {
        match std::iter::from_fn(|| self.idle.take()).find(|one| !one.relay.is_closed()) {
            Some(idle) => Ok(idle),
            None => self.open().await,
        }
    }

    pub fn put(&self, session: Session) {
        self.idle.put(session);
    }
}

/// Kills the statement on drop. A commit that waits for a replica does not notice that its client has gone,
/// so timed-out probes would soon hold every connection that the server allows.
struct Abandoned<'a> {
    options: Option<&'a OptsBuilder>,
    id: u32,
    address: SocketAddr,
    sql: &'a str,
}

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        let Self { options: Some(options), id, address, sql } = *self else { return };
        // The address may lead to another server by now, where this id is somebody else's.
        let find = format!(
            "SELECT ID FROM information_schema.PROCESSLIST WHERE ID = {id} AND INFO = '{sql}'"
        );
        let options = options.clone();
        tokio::spawn(timeout(Duration::from_secs(2), async move {
            let mut session = Session::open(options, address).await?;
            if !session.query::<u64>(&find).await?.is_empty() {
                session.query::<u64>(&format!("KILL {id}")).await?;
            }
            anyhow::Ok(())
        }));
    }
}

fn not_let_in(error: Error) -> anyhow::Error {
    match error {
        Error::Server(_) => fate(error).into(),
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            bad_input("the server does not speak TLS")
        }
        Error::Driver(
            DriverError::UnknownAuthPlugin { .. } | DriverError::CleartextPluginDisabled,
        ) => bad_input(error.to_string()),
        _ => tls::blame(error.into()),
    }
}

fn fate(error: Error) -> ProbeError {
    match error {
        Error::Server(said) if REFUSALS.contains(&said.code) => {
            ProbeError::Failed(bad_input(said.message))
        }
        Error::Server(said) if READ_ONLY.contains(&said.code) => ProbeError::Failed(read_only()),
        Error::Server(said) if ROLLED_BACK.contains(&said.code) => {
            ProbeError::Failed(anyhow!(said.message))
        }
        Error::Server(said) => ProbeError::Unknown(anyhow!(said.message)),
        _ => ProbeError::Unknown(anyhow!("the connection was lost")),
    }
}

fn read_only() -> anyhow::Error {
    bad_input("the Service leads to a read-only replica, and not to the primary")
}
