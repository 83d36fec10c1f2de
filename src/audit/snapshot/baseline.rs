//! Reads the file of findings that a team has accepted.

use std::path::Path;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{ReadError, files, yaml};
use crate::audit::{Accepted, Rule};
use crate::plan::input::hint;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule, an object and a reason")]
struct Entry {
    rule: Spanned<String>,
    object: Spanned<String>,
    reason: Option<String>,
}

/// Reads a baseline's entries. An empty file has none.
pub fn baseline(path: &Path) -> Result<Vec<Accepted>, ReadError> {
    let file = files::name(path);
    let bytes = files::bytes(path).map_err(|error| ReadError::new(&file, None, error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let entries: Vec<Vec<Entry>> =
        serde_saphyr::from_multiple(&text).map_err(|error| yaml::failure(&file, &error))?;
    let accepted = entries.into_iter().flatten().map(|Entry { rule, object, reason }| {
        let refuse = |at: &Spanned<String>, message: String| {
            ReadError::new(&file, Some(at.referenced.line() as usize), message)
        };
        let known = Rule::named(rule.value.trim()).ok_or_else(|| {
            let help = hint(&rule.value, Rule::ALL.iter().map(|one| one.name()));
            refuse(&rule, format!("the audit has no rule `{}`; {help}", rule.value))
        })?;
        if !object.value.contains('/') {
            let message = "write the object as the report does, such as Deployment/shop/api";
            return Err(refuse(&object, message.into()));
        }
        let reason = reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
        let reason = reason.ok_or_else(|| refuse(&rule, "this entry gives no reason".into()))?;
        Ok(Accepted { rule: known, object: object.value.trim().into(), reason: reason.into() })
    });
    accepted.collect()
}
