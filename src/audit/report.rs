//! What an audit found. It serialises as `audit --format json`.

use serde::Serialize;

use super::objects::{Meta, Origin, WAIVER};
use super::rules::{Rule, Severity};

/// Findings and predicted losses.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// Zones, then nodes. Empty if the input lacks pods or nodes.
    pub losses: Vec<Loss>,
    /// Findings that an annotation waives.
    pub waived: Vec<Waived>,
    /// Rules that the input gave too little to apply.
    pub skipped: Vec<Skipped>,
    /// What else limits the result.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) rows: Vec<Row>,
}

/// A rule that fired.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// `Kind/namespace/name`, or `Kind/name`.
    pub object: String,
    pub message: String,
    pub fix: String,
    #[serde(skip)]
    pub(super) origin: Option<Origin>,
}

/// A finding, and why its owner accepts it.
#[derive(Debug, Serialize)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

/// A rule that was not applied, or not to everything.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub rule: Rule,
    pub reason: &'static str,
}

/// What can be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Domain {
    Zone,
    Node,
}

/// What happens to the workloads that have a pod in one zone, or on one node, when it is lost.
#[derive(Debug, Serialize)]
pub struct Loss {
    pub domain: Domain,
    pub name: String,
    /// They lose their last ready pod.
    pub down: Vec<String>,
    /// They lose a ready member, and are left without a majority.
    pub no_quorum: Vec<String>,
    /// They can't get back to full strength elsewhere.
    pub stuck: Vec<String>,
}

/// A line of the table of zones against workloads.
#[derive(Debug)]
pub(super) struct Row {
    pub workload: String,
    pub ready: usize,
    pub replicas: usize,
    /// In the order of the zones' losses.
    pub ready_by_zone: Vec<usize>,
}

impl Report {
    /// One line for each error finding.
    pub fn errors(&self) -> Vec<String> {
        let errors = self.findings.iter().filter(|finding| finding.severity == Severity::Error);
        errors.map(|one| format!("{}: {}: {}", one.rule.name(), one.object, one.message)).collect()
    }

    /// Records a finding with its rule's usual severity.
    pub(super) fn add(&mut self, rule: Rule, object: &str, meta: &Meta, message: String) {
        self.add_as(rule.severity(), rule, object, meta, message);
    }

    pub(super) fn add_as(
        &mut self,
        severity: Severity,
        rule: Rule,
        object: &str,
        meta: &Meta,
        message: String,
    ) {
        let (object, fix, origin) = (object.to_owned(), rule.fix().to_owned(), meta.origin.clone());
        let mut finding = Finding { rule, severity, object, message, fix, origin };
        match meta.annotations.0.get(&format!("{WAIVER}{}", rule.name())).map(str::trim) {
            None => self.findings.push(finding),
            Some("") => {
                finding.message.push_str(" (its waiver gives no reason, so it does not count)");
                self.findings.push(finding);
            }
            Some(reason) => self.waived.push(Waived { finding, reason: reason.into() }),
        }
    }

    /// Records that rules were left out. A rule's first reason stands.
    pub(super) fn skip(&mut self, rules: &[Rule], reason: &'static str) {
        for &rule in rules {
            if self.skipped.iter().all(|skipped| skipped.rule != rule) {
                self.skipped.push(Skipped { rule, reason });
            }
        }
    }

    pub(super) fn sort(&mut self) {
        self.findings
            .sort_by(|a, b| (a.severity, &a.object, a.rule).cmp(&(b.severity, &b.object, b.rule)));
        self.findings
            .dedup_by(|a, b| (a.rule, &a.object, &a.message) == (b.rule, &b.object, &b.message));
        self.skipped.sort_by_key(|skipped| skipped.rule);
    }
}

/// Up to three names, and a word if there are more.
pub(crate) fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(3).map(|name| name.as_ref().to_owned()).collect();
    first.join(", ") + if names.next().is_some() { " and more" } else { "" }
}
