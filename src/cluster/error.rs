//! Error types that assign blame. Any other error counts as a failure of the harness.

use crate::model::history::{Trouble, TroubleKind};

/// The feature, the config or the arguments ask for something that cannot be done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// A precondition does not hold, or evidence is missing, so there can be no verdict.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoEvidence(pub String);

/// The stack did not recover from a fault. That is the stack's failure, not the harness's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StaysBroken(pub String);

/// The user asked us to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// How the history records an error.
pub fn trouble(error: &anyhow::Error) -> Trouble {
    // An API server that is away for a moment says nothing about the harness or the stack.
    let unreachable = match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.code >= 500,
        other => other.is_some(),
    };
    let kind = if error.is::<Interrupted>() {
        TroubleKind::Interrupted
    } else if error.is::<BadInput>() {
        TroubleKind::Input
    } else if error.is::<StaysBroken>() {
        TroubleKind::Stack
    } else if error.is::<NoEvidence>() || unreachable {
        TroubleKind::Evidence
    } else {
        TroubleKind::Harness
    };
    Trouble { kind, message: describe(error) }
}

/// The error and its causes, each said once: kube's errors repeat their source.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if !parts.last().is_some_and(|last| last.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}

/// Names for a message that lists what exists.
pub fn listing(names: impl IntoIterator<Item = impl ToString>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Whether the API server refused a call for want of a right.
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_forbidden())
}
