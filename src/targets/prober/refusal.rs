//! Resolves a target's secrets, redacts them from errors, and retries or times out calls.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::protocol::{Access, Refusal};
use crate::cluster::error::BadInput;
use crate::cluster::host::secret;
use crate::cluster::spec::SecretRef;
use crate::plan::config::{Headers, Login, Text};

/// A store that is out of reach, or refuses the login.
#[derive(Debug, thiserror::Error)]
#[error("cannot get in")]
pub struct ConnectFailed;

/// An application needs more time, so the same call may succeed later.
#[derive(Debug, thiserror::Error)]
#[error("it is not done yet")]
pub struct NotYet;

/// An error that the config causes, so that trying again is of no use.
pub fn bad_input(message: impl Into<String>) -> anyhow::Error {
    BadInput(message.into()).into()
}

pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.is::<BadInput>()
}

/// Turns bad input into an ordinary error. If the config worked before, a refused login means a fault.
pub fn demote_bad_input(error: anyhow::Error) -> anyhow::Error {
    if is_bad_input(&error) { anyhow!("{error}") } else { error }
}

impl Access {
    /// A secret's value, without the line end that `echo` and editors leave on it.
    pub fn secret(&self, reference: &SecretRef) -> Result<&str> {
        let found = self.secrets.iter().find(|(known, _)| known == reference);
        let (_, value) = found.ok_or_else(|| anyhow!("no value was sent for {reference:?}"))?;
        Ok(value.trim_end_matches(['\r', '\n']))
    }

    pub fn text<'a>(&'a self, text: &'a Text) -> Result<&'a str> {
        match text {
            Text::Plain(text) => Ok(text),
            Text::Secret(reference) => self.secret(reference),
        }
    }

    /// The user and the password, if there are any.
    pub fn login<'a>(&'a self, login: &'a Login) -> Result<Option<(&'a str, &'a str)>> {
        match (&login.username, &login.password) {
            (Some(user), Some(password)) => Ok(Some((self.text(user)?, self.secret(password)?))),
            (None, None) => Ok(None),
            _ => Err(bad_input("`username` and `password` go together")),
        }
    }

    pub fn headers(&self, headers: &Headers) -> Result<HeaderMap> {
        let header = |(name, value): (&String, _)| {
            let invalid = || bad_input(format!("the header {name:?} has an invalid name or value"));
            Ok((
                HeaderName::try_from(name).map_err(|_| invalid())?,
                HeaderValue::try_from(self.text(value)?).map_err(|_| invalid())?,
            ))
        };
        headers.0.iter().map(header).collect()
    }

    /// Formats an error as one short line. Secrets are redacted, because servers quote what they were sent.
    pub fn tell(&self, error: &anyhow::Error, limit: usize) -> String {
        let mut text = String::new();
        for cause in error.chain().map(ToString::to_string) {
            // Drivers tend to repeat their cause in their own text.
            if !text.contains(&cause) {
                text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
            }
        }
        self.secrets.iter().for_each(|(_, value)| secret::known().hide_password(value));
        secret::clear(&text)
            .chars()
            .map(|c| if c.is_control() { ' ' } else { c })
            .take(limit)
            .collect()
    }

    pub(crate) fn refusal(&self, error: &anyhow::Error) -> Refusal {
        let message = format!("{}: {}", self.name, self.tell(error, 400));
        let (no_entry, not_shown) = (error.is::<ConnectFailed>(), error.is::<NotYet>());
        Refusal { bad_input: is_bad_input(error), no_entry, not_shown, message }
    }
}

/// Retries `attempt` until success, bad input, `NotYet` or `limit`. Never use it for probes.
pub async fn retry_for<T, F>(limit: Duration, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    let mut last = anyhow!("no answer");
    while Instant::now() < deadline {
        match timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if is_bad_input(&error) || error.is::<NotYet>() => {
                return Err(error);
            }
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(Duration::from_millis(250)).await;
    }
    Err(last.context(format!("gave up after {} s", limit.as_secs())))
}

/// Puts a timeout on a call other than a probe.
pub async fn with_timeout<T, E: Into<anyhow::Error>>(
    seconds: u64,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    timeout(Duration::from_secs(seconds), call).await.context("no answer")?.map_err(Into::into)
}
