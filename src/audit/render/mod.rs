//! A report as text, JSON or SARIF.

mod sarif;
mod text;

use serde::Serialize;

use super::Report;

impl Report {
    /// The JSON that other programs read.
    pub fn json(&self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            format: u32,
            #[serde(flatten)]
            report: &'a Report,
        }
        Ok(serde_json::to_string_pretty(&Versioned { format: 1, report: self })? + "\n")
    }
}
