//! SARIF 2.1.0, which code scanning shows beside the manifest's line.

use std::path::Path;

use serde_json::{Value, json};

use crate::audit::{Finding, Report, Rule, some_of};
use crate::model::text::uri_path;

impl Report {
    /// Makes paths relative to the repository's `root`, which code scanning needs to find a file.
    pub fn make_paths_relative(&mut self, root: &Path) {
        let all =
            self.findings.iter_mut().chain(self.waived.iter_mut().map(|one| &mut one.finding));
        for origin in all.filter_map(|finding| finding.origin.as_mut()) {
            if let Ok(within) = Path::new(&*origin.file).strip_prefix(root) {
                origin.file = within.to_string_lossy().into();
            }
        }
    }

    /// The findings as a SARIF log. A waived one is a suppressed result.
    pub fn sarif(&self) -> serde_json::Result<String> {
        let rules = Rule::ALL.iter().map(|rule| {
            json!({
                "id": rule.name(),
                "shortDescription": {"text": rule.description()},
                "help": {"text": rule.fix()},
                "defaultConfiguration": {"level": rule.severity()},
            })
        });
        let waived = self.waived.iter().map(|waived| {
            let mut result = result(&waived.finding);
            result["suppressions"] = json!([{"kind": "inSource", "justification": waived.reason}]);
            result
        });
        let skipped =
            self.skipped.iter().map(|one| format!("skipped {}: {}", one.rule.name(), one.reason));
        let unjudged =
            self.unjudged.iter().map(|one| format!("unjudged {}: {}", one.object, one.reason));
        let notes = skipped.chain(unjudged).chain(self.notes.iter().cloned());
        let notes: Vec<_> =
            notes.map(|text| json!({"level": "note", "message": {"text": text}})).collect();
        let log = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": "zonefall",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": rules.collect::<Vec<_>>(),
                }},
                "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notes}],
                "results": self.findings.iter().map(result).chain(waived).collect::<Vec<_>>(),
            }],
        });
        Ok(serde_json::to_string_pretty(&log)? + "\n")
    }
}

fn result(finding: &Finding) -> Value {
    let objects = || [&finding.object].into_iter().chain(finding.objects.iter().skip(1));
    let named = objects().map(|name| json!({"fullyQualifiedName": name, "kind": "resource"}));
    let mut location = json!({"logicalLocations": named.collect::<Vec<_>>()});
    if let Some(origin) = &finding.origin {
        location["physicalLocation"] = json!({
            "artifactLocation": {"uri": uri_path(origin.file.trim_start_matches("./"))},
            "region": {"startLine": origin.line},
        });
    }
    // SARIF reads square brackets in a message as a link.
    let text = format!("{}: {}. {}.", some_of(objects()), finding.message, finding.fix);
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": text.replace('[', "\\[").replace(']', "\\]")},
        "locations": [location],
    })
}
