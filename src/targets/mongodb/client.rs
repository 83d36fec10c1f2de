//! The driver's settings, and the meaning of its errors.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, anyhow};
use mongodb::Client;
use mongodb::error::{Error, ErrorKind, WriteFailure};
use mongodb::options::{ClientOptions, Credential, ServerAddress, Tls, TlsOptions};
use tempfile::NamedTempFile;

use super::MongoDb;
use crate::targets::prober::net::{authority, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;

pub const UNAUTHORIZED: i32 = 13;
/// The codes for an invalid database name, and for a write concern that is unknown or can never be met.
const MISCONFIGURED: [i32; 3] = [73, 79, 100];
/// The codes with which a member that is no primary turns a command down.
const NOT_PRIMARY: [i32; 2] = [10107, 13435];

pub struct Connector {
    options: ClientOptions,
    /// The driver takes certificates only as files.
    _files: Vec<NamedTempFile>,
}

impl Connector {
    pub fn new(access: &Access, mongo: &MongoDb) -> Result<Self> {
        let (mut options, mut files) = (ClientOptions::default(), Vec::new());
        options.hosts = vec![ServerAddress::parse(authority(&mongo.endpoint))?];
        options.app_name = Some("zonefall".into());
        (options.retry_reads, options.retry_writes) = (Some(false), Some(false));
        options.max_adaptive_retries = Some(0);
        // Most drivers have this size, and this one has 10.
        options.max_pool_size = Some(100);
        // It ends just before the probe does, so that a write which was never sent counts as failed.
        options.server_selection_timeout = Some(access.target.timeout.mul_f64(0.95));
        options.credential = access.login(&mongo.login)?.map(|(username, password)| {
            let credential = Credential::builder().source(mongo.auth_source.clone());
            credential.username(username.to_owned()).password(password.to_owned()).build()
        });
        if let Some(tls::Pems { roots, identity }) = tls::pems(access)? {
            let mut keep = |pem: &str| {
                // This is the only folder of an agent's pod that can be written, and it is in memory.
                let mut file = NamedTempFile::new_in("/dev/shm")?;
                file.write_all(pem.as_bytes())?;
                let path = file.path().to_owned();
                files.push(file);
                std::io::Result::Ok(path)
            };
            let mut paths = TlsOptions::default();
            paths.ca_file_path = Some(keep(&roots)?);
            paths.cert_key_file_path =
                identity.map(|(cert, key)| keep(&format!("{cert}\n{key}\n"))).transpose()?;
            options.tls = Some(Tls::Enabled(paths));
        }
        Ok(Self { options, _files: files })
    }

    /// A client that finds the members and follows the primary.
    pub fn of_the_set(&self) -> Result<Client> {
        Ok(Client::with_options(self.options.clone())?)
    }

    /// A client that talks to this member alone.
    pub fn of_member(&self, address: &str) -> Result<Client> {
        let mut options = self.options.clone();
        (options.hosts, options.direct_connection) =
            (vec![ServerAddress::parse(address)?], Some(true));
        options.server_selection_timeout = Some(Duration::from_secs(3));
        Ok(Client::with_options(options)?)
    }
}

pub fn code(error: &Error) -> Option<i32> {
    if let ErrorKind::Command(said) = &*error.kind { Some(said.code) } else { None }
}

/// Classifies an error, in fewer words than the driver's, which quote the whole topology.
pub fn fate(error: Error) -> ProbeError {
    let (code, message) = match *error.kind {
        ErrorKind::ServerSelection { .. } => {
            return ProbeError::Failed(anyhow!("no suitable member is within reach"));
        }
        ErrorKind::ConnectionPoolCleared { .. } => {
            return ProbeError::Failed(anyhow!("the driver has lost the member"));
        }
        ErrorKind::Authentication { message, .. }
        | ErrorKind::InvalidTlsConfig { message, .. }
        | ErrorKind::IncompatibleServer { message, .. } => {
            return ProbeError::Failed(bad_input(message));
        }
        ErrorKind::Command(said) if NOT_PRIMARY.contains(&said.code) => {
            return ProbeError::Failed(anyhow!(said.message));
        }
        ErrorKind::Command(said) if said.code == UNAUTHORIZED => {
            // The rest of the message quotes the command.
            let reason = said.message.split(" {").next().unwrap_or_default();
            return ProbeError::Failed(bad_input(reason));
        }
        ErrorKind::Command(said) => (said.code, said.message),
        ErrorKind::Write(WriteFailure::WriteConcernError(said)) => (said.code, said.message),
        ErrorKind::Write(WriteFailure::WriteError(said)) => (said.code, said.message),
        other => (0, other.to_string()),
    };
    ProbeError::Unknown(if MISCONFIGURED.contains(&code) {
        bad_input(message)
    } else {
        anyhow!(message)
    })
}
