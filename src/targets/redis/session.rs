//! Connections to the primary, found directly or by asking a Sentinel.

use anyhow::{Context, Result, anyhow};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, RedisConnectionInfo, RedisError, cmd,
};
use tokio::task::JoinSet;

use super::Redis;
use crate::plan::config::Login;
use crate::targets::prober::net::{Dialer, Duplex, Pool, resolve, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;

/// A pool with one connection for each command in flight, because `WAIT` blocks its connection.
pub struct Sessions {
    dialer: Dialer,
    login: RedisConnectionInfo,
    database: u16,
    /// The primary's name, and the Sentinels' login.
    sentinel: Option<(String, RedisConnectionInfo)>,
    idle: Pool<Session>,
}

/// Dropping it closes the socket.
pub struct Session {
    connection: MultiplexedConnection,
    /// The primary as a Sentinel named it.
    pub host: Option<String>,
    driver: JoinSet<()>,
}

impl Sessions {
    pub async fn new(access: &Access, redis: &Redis) -> Result<Self> {
        let sentinel_login = login(access, &redis.sentinel_login)?;
        Ok(Self {
            dialer: Dialer::new(access).await?,
            login: login(access, &redis.login)?,
            database: redis.database,
            sentinel: redis.sentinel.clone().map(|name| (name, sentinel_login)),
            idle: Pool::default(),
        })
    }

    /// An idle session, or else a new one. Give it back if all went well.
    pub async fn take(&self) -> Result<Session, ProbeError> {
        while let Some(mut idle) = self.idle.take() {
            if idle.driver.try_join_next().is_none() {
                return Ok(idle);
            }
        }
        let stream = self.dialer.dial().await.map_err(|error| error.map(tls::blame))?;
        let Some((name, login)) = &self.sentinel else {
            return self.open(stream).await.map_err(ProbeError::Failed);
        };
        let named = primary(stream, name, login).await.context("asking a Sentinel");
        let (host, port) = named.map_err(ProbeError::Failed)?;
        self.at(host, port).await
    }

    /// A new session with one member.
    pub async fn at(&self, host: String, port: u16) -> Result<Session, ProbeError> {
        let address = resolve(&host, port).await.map_err(ProbeError::Failed)?[0];
        let stream = self.dialer.dial_at(address).await.map_err(|error| error.map(tls::blame))?;
        let session = self.open(stream).await.map_err(ProbeError::Failed)?;
        Ok(Session { host: Some(host), ..session })
    }

    /// Sends `SELECT` itself, because the redis crate would hide the error code.
    async fn open(&self, stream: Box<dyn Duplex>) -> Result<Session> {
        let mut session = Session::open(stream, &self.login).await?;
        if self.database == 0 {
            return Ok(session);
        }
        match cmd("SELECT").arg(self.database).exec_async(&mut session.connection).await {
            Ok(()) => Ok(session),
            Err(error) if error.code() == Some("ERR") => {
                let said = error.detail().unwrap_or_default();
                Err(bad_input(format!("it has no database {}: {said}", self.database)))
            }
            Err(error) => Err(fate(error).into()),
        }
    }

    pub fn give_back(&self, session: Session) {
        self.idle.put(session);
    }
}

impl Session {
    async fn open(stream: Box<dyn Duplex>, login: &RedisConnectionInfo) -> Result<Self> {
        // The crate's default timeout of 500 ms would look like a failure of the store.
        let config =
            AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let opened = MultiplexedConnection::new_with_config(login, stream, config).await;
        let ((connection, task), mut driver) = (opened.map_err(fate)?, JoinSet::new());
        driver.spawn(task);
        Ok(Self { connection, host: None, driver })
    }

    pub async fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, ProbeError> {
        command.query_async(&mut self.connection).await.map_err(fate)
    }
}

fn login(access: &Access, Login { username, password }: &Login) -> Result<RedisConnectionInfo> {
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if let Some(username) = username {
        // The crate logs in only if it has a password. A `nopass` user accepts any.
        login = login.set_username(access.text(username)?).set_password("none");
    }
    if let Some(password) = password {
        login = login.set_password(access.secret(password)?);
    }
    Ok(login)
}

async fn primary(
    stream: Box<dyn Duplex>,
    name: &str,
    login: &RedisConnectionInfo,
) -> Result<(String, u16)> {
    let mut sentinel = Session::open(stream, login).await?;
    let question = cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).take();
    let known: Option<_> = sentinel.ask(&question).await?;
    known.ok_or_else(|| bad_input(format!("it knows no primary called {name:?} (`sentinel`)")))
}

/// A command that the server has answered with an error has had no effect.
fn fate(error: RedisError) -> ProbeError {
    let said = |code| format!("{code} {}", error.detail().unwrap_or_default());
    ProbeError::Failed(match error.code() {
        _ if error.kind() == ErrorKind::AuthenticationFailed => {
            bad_input("the username or password was refused")
        }
        Some("NOAUTH") => bad_input("it asks for a password"),
        Some("READONLY") => read_only(),
        Some(code @ ("WRONGPASS" | "NOPERM")) => bad_input(said(code)),
        Some(code) => anyhow!("{}", said(code)),
        None => return ProbeError::Unknown(tls::blame(error.into())),
    })
}

pub fn read_only() -> anyhow::Error {
    bad_input("the server is a read-only replica, and not the primary")
}
