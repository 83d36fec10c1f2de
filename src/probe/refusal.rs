//! Secrets on their way in, and errors on their way out.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

use super::protocol::{Access, Refusal};
use crate::config::{SecretRef, Text};
use crate::error::BadInput;

/// An error that the config causes, so that trying again is of no use.
pub(super) fn bad_input(message: impl Into<String>) -> anyhow::Error {
    BadInput(message.into()).into()
}

pub(super) fn is_bad_input(error: &anyhow::Error) -> bool {
    error.is::<BadInput>()
}

/// For a config that has worked before: a login that is refused now tells of a fault.
pub(super) fn excuse(error: anyhow::Error) -> anyhow::Error {
    if is_bad_input(&error) { anyhow!("{error}") } else { error }
}

impl Access {
    /// A secret's value, without the line end that `echo` and editors leave on it.
    pub(super) fn secret(&self, reference: &SecretRef) -> Result<&str> {
        let found = self.secrets.iter().find(|(known, _)| known == reference);
        let (_, value) = found.ok_or_else(|| anyhow!("no value was sent for {reference:?}"))?;
        Ok(value.trim_end_matches(['\r', '\n']))
    }

    pub(super) fn text<'a>(&'a self, text: &'a Text) -> Result<&'a str> {
        match text {
            Text::Plain(text) => Ok(text),
            Text::Secret(reference) => self.secret(reference),
        }
    }

    /// An error as one short line. Servers quote what they were sent, so secrets are struck out.
    pub(super) fn tell(&self, error: &anyhow::Error, limit: usize) -> String {
        let mut text = String::new();
        for cause in error.chain().map(ToString::to_string) {
            // Drivers tend to repeat their cause in their own text.
            if !text.contains(&cause) {
                text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
            }
        }
        for (_, secret) in self.secrets.iter().filter(|(_, secret)| !secret.trim().is_empty()) {
            text = text.replace(secret.trim(), "***");
        }
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(limit).collect()
    }

    pub(crate) fn refusal(&self, error: &anyhow::Error) -> Refusal {
        let message = format!("{}: {}", self.name, self.tell(error, 400));
        Refusal { bad_input: is_bad_input(error), message }
    }
}

/// Repeats `attempt` until it succeeds, blames the config, or `limit` is over. Never for probes.
pub(super) async fn patiently<T, F>(limit: Duration, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    let mut last = anyhow!("no answer");
    while Instant::now() < deadline {
        match timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if is_bad_input(&error) => return Err(error),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(Duration::from_millis(250)).await;
    }
    Err(last.context(format!("gave up after {} s", limit.as_secs())))
}
