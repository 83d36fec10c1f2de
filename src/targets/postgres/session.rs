//! Sends each statement once, and tells a definite failure from an unknown outcome.

use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use futures::future::poll_fn;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{
    AsyncMessage, Client, Config, Connection, SimpleQueryMessage, SimpleQueryRow,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Postgres;
use crate::cluster::agent_pod::Duplex;
use crate::targets::prober::net::{Dialer, Leased, Pool, connect, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;

type Tls = <MakeRustlsConnect as MakeTlsConnect<Leased>>::TlsConnect;

/// A pool with one connection for each statement in flight.
pub struct Sessions {
    dialer: Dialer,
    config: Config,
    tls: MakeRustlsConnect,
    idle: Pool<Session>,
}

/// Dropping it closes the socket.
struct Session {
    client: Client,
    address: SocketAddr,
    /// The server has sent a warning since the last statement began.
    warned: Arc<AtomicBool>,
    _driver: JoinSet<()>,
}

impl Session {
    fn new<S: Duplex + 'static, T: Duplex + 'static>(
        (client, mut connection): (Client, Connection<S, T>),
        address: SocketAddr,
    ) -> Self {
        // The login's notices, such as of a collation mismatch, say nothing of any statement.
        while let Some(Some(Ok(_))) = poll_fn(|task| connection.poll_message(task)).now_or_never() {
        }
        let (warned, mut driver) = (Arc::<AtomicBool>::default(), JoinSet::new());
        let flag = warned.clone();
        driver.spawn(async move {
            // A notice arrives before its statement completes, so the flag is set in time.
            while let Some(Ok(message)) = poll_fn(|task| connection.poll_message(task)).await {
                if matches!(message, AsyncMessage::Notice(notice) if *notice.code() == SqlState::WARNING) {
                    flag.store(true, SeqCst);
                }
            }
        });
        Self { client, address, warned, _driver: driver }
    }
}

impl Sessions {
    pub async fn new(access: &Access, postgres: &Postgres) -> Result<Self> {
        let (dialer, mut config) = (Dialer::new(access).await?, Config::new());
        config.application_name("zonefall").user(access.text(&postgres.username)?);
        config.ssl_mode(if postgres.endpoint.tls.is_some() {
            SslMode::Require
        } else {
            SslMode::Disable
        });
        if let Some(database) = &postgres.database {
            config.dbname(access.text(database)?);
        }
        if let Some(password) = &postgres.password {
            config.password(access.secret(password)?);
        }
        Ok(Self {
            tls: MakeRustlsConnect::new(dialer.tls_config()?),
            dialer,
            config,
            idle: Pool::default(),
        })
    }

    fn tls(&self) -> Tls {
        let name = self.dialer.endpoint.server_name();
        let Ok(tls) = MakeTlsConnect::<Leased>::make_tls_connect(&mut self.tls.clone(), name);
        tls
    }

    async fn session(&self) -> Result<Session, ProbeError> {
        if let Some(idle) =
            std::iter::from_fn(|| self.idle.take()).find(|one| !one.client.is_closed())
        {
            return Ok(idle);
        }
        self.open(self.dialer.next()?).await
    }

    async fn open(&self, address: SocketAddr) -> Result<Session, ProbeError> {
        let opened = self.config.connect_raw(connect(address).await?, self.tls()).await;
        Ok(Session::new(opened.map_err(|error| ProbeError::Failed(not_let_in(error)))?, address))
    }

    /// Runs statements as one transaction. They are not prepared, so that any pooler can pass them on.
    pub async fn run(&self, sql: &str) -> Result<Vec<SimpleQueryRow>, ProbeError> {
        let session = self.session().await?;
        session.warned.store(false, SeqCst);
        let mut abandoned = Abandoned(Some((self, &session)));
        let answer = session.client.simple_query(sql).await;
        abandoned.0 = None;
        drop(abandoned);
        let messages = answer.map_err(fate)?;
        if session.warned.load(SeqCst) {
            // A commit succeeds with a warning if its wait for a synchronous standby was cancelled.
            return Err(ProbeError::Unknown(anyhow!(
                "it committed with a warning, so a standby may lack it"
            )));
        }
        self.idle.put(session);
        Ok(rows(messages))
    }

    /// Reads from one member, over a connection that no probe will use.
    pub async fn read_at(
        &self,
        member: SocketAddr,
        sql: &str,
    ) -> Result<Vec<SimpleQueryRow>, ProbeError> {
        self.open(member).await?.client.simple_query(sql).await.map(rows).map_err(fate)
    }
}

fn rows(messages: Vec<SimpleQueryMessage>) -> Vec<SimpleQueryRow> {
    let row = |message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None };
    messages.into_iter().filter_map(row).collect()
}

/// Cancels the statement on drop. A commit that waits for a standby does not notice that its client has gone,
/// so timed-out probes would soon hold every connection that the server allows.
struct Abandoned<'a>(Option<(&'a Sessions, &'a Session)>);

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        let Some((sessions, session)) = self.0 else { return };
        let (token, address, tls) =
            (session.client.cancel_token(), session.address, sessions.tls());
        tokio::spawn(timeout(Duration::from_secs(2), async move {
            anyhow::Ok(token.cancel_query_raw(connect(address).await?, tls).await?)
        }));
    }
}

fn not_let_in(error: tokio_postgres::Error) -> anyhow::Error {
    let is_ours =
        !error.is_closed() && error.source().is_some_and(|cause| !cause.is::<std::io::Error>());
    match error.as_db_error() {
        Some(said) if is_refusal(said) => bad_input(said.message()),
        Some(said) => anyhow!("{}", said.message()),
        // The driver itself gave up, as when a password is asked for and there is none.
        None if is_ours => bad_input(format!("{:#}", anyhow::Error::from(error))),
        None => tls::blame(error.into()),
    }
}

fn is_refusal(said: &DbError) -> bool {
    let refusals = [
        SqlState::INVALID_PASSWORD,
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION,
        SqlState::INVALID_CATALOG_NAME,
        SqlState::INSUFFICIENT_PRIVILEGE,
    ];
    // PgBouncer gives this one code to all its errors.
    let by_a_pooler = *said.code() == SqlState::PROTOCOL_VIOLATION
        && ["authentication failed", "no such user", "no such database"]
            .iter()
            .any(|words| said.message().contains(words));
    by_a_pooler || refusals.contains(said.code())
}

/// Classifies an error. One that leaves the session alive has rolled back, so the failure is definite.
fn fate(error: tokio_postgres::Error) -> ProbeError {
    let Some(said) = error.as_db_error() else { return ProbeError::Unknown(error.into()) };
    // A pooler reports in class 08 that it has lost the server.
    if said.parsed_severity() != Some(Severity::Error) || said.code().code().starts_with("08") {
        return ProbeError::Unknown(anyhow!("{}", said.message()));
    }
    ProbeError::Failed(match said.code() {
        &SqlState::READ_ONLY_SQL_TRANSACTION => read_only(),
        _ if is_refusal(said) => bad_input(said.message()),
        _ => anyhow!("{}", said.message()),
    })
}

pub fn read_only() -> anyhow::Error {
    bad_input("the Service leads to a read-only replica, and not to the primary")
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
    use tokio_postgres::NoTls;

    use super::*;
    use crate::targets::prober::refusal::is_bad_input;

    const WARNING: (u8, &[u8]) = (b'N', b"SWARNING\0C01000\0Mtake care\0\0");
    const READY: (u8, &[u8]) = (b'Z', b"I");

    /// A server that gives each of these answers to one request.
    fn server(answers: Vec<Vec<(u8, &[u8])>>) -> DuplexStream {
        let frame = |(tag, body): (u8, &[u8])| {
            [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
        };
        let answers = Vec::from_iter(
            answers.into_iter().map(|all| Vec::from_iter(all.into_iter().flat_map(frame))),
        );
        let (ours, mut theirs) = tokio::io::duplex(4096);
        tokio::spawn(async move {
            for answer in answers {
                assert!(theirs.read(&mut [0; 4096]).await.unwrap() > 0);
                theirs.write_all(&answer).await.unwrap();
            }
            std::future::pending::<()>().await;
        });
        ours
    }

    #[tokio::test]
    async fn a_warning_counts_against_its_statement_and_one_at_the_login_against_none() {
        let server =
            server(vec![vec![(b'R', &[0; 4]), WARNING, READY], vec![READY], vec![WARNING, READY]]);
        let opened = Config::new().user("u").connect_raw(server, NoTls).await.unwrap();
        let session = Session::new(opened, ([127, 0, 0, 1], 1).into());
        for expected in [false, true] {
            session.client.simple_query("").await.unwrap();
            assert_eq!(session.warned.load(SeqCst), expected);
        }
    }

    #[tokio::test]
    async fn a_poolers_refusal_of_the_login_is_bad_input_and_its_other_errors_are_not() {
        for (message, expected) in
            [("SASL authentication failed", true), ("query_wait_timeout", false)]
        {
            let error = format!("SFATAL\0C08P01\0M{message}\0\0");
            let server = server(vec![vec![(b'E', error.as_bytes())]]);
            let error = Config::new().user("u").connect_raw(server, NoTls).await.err().unwrap();
            assert_eq!(is_bad_input(&not_let_in(error)), expected, "{message}");
        }
    }
}
