//! What an audit found. It serialises as `audit --format json`.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::objects::{Meta, Origin, WAIVER};
use super::rules::{Rule, Severity};

/// Findings and predicted losses.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// Zones, then nodes. Empty if the input lacks pods or nodes.
    pub losses: Vec<Loss>,
    /// Findings that an annotation or the baseline accepts.
    pub waived: Vec<Waived>,
    /// Rules that the input gave too little to apply.
    pub skipped: Vec<Skipped>,
    /// Objects that may run pods, but that no rule was applied to.
    pub unjudged: Vec<Unjudged>,
    /// Other caveats about the result.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub rows: Vec<Row>,
    /// Why each workload is stuck, keyed by the lost zone or node and then by workload.
    #[serde(skip)]
    pub obstacles: HashMap<String, BTreeMap<String, &'static str>>,
}

/// A rule that fired.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// `Kind/namespace/name`, or `Kind/name`.
    pub object: String,
    /// Every object that the finding affects, `object` first.
    pub objects: Vec<String>,
    pub message: String,
    pub fix: String,
    #[serde(skip)]
    pub origin: Option<Origin>,
    /// The reason given for waiving the finding.
    #[serde(skip)]
    pub(super) waiver: Option<String>,
    /// Merge this finding with others that have the same rule, severity and cause.
    #[serde(skip)]
    cause: Option<String>,
}

/// A finding, and why its owner accepts it.
#[derive(Clone, Debug, Serialize)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

/// A rule that was not applied, or not to everything.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub rule: Rule,
    pub reason: &'static str,
}

/// Something that no rule was applied to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unjudged {
    pub object: String,
    pub reason: &'static str,
}

/// A failure domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Domain {
    Zone,
    Node,
}

/// What happens to the workloads that have a pod in one zone, or on one node, when it is lost.
#[derive(Clone, Debug, Serialize)]
pub struct Loss {
    pub domain: Domain,
    pub name: String,
    /// The workloads that lose their last ready pod.
    pub down: Vec<String>,
    /// The workloads that lose a ready member, and are left without a majority.
    pub no_quorum: Vec<String>,
    /// The workloads that cannot replace all of their lost pods elsewhere.
    pub stuck: Vec<String>,
}

/// A line of the table of zones against workloads.
#[derive(Clone, Debug)]
pub struct Row {
    pub workload: String,
    pub ready: usize,
    pub replicas: usize,
    /// In the order of the zones' losses.
    pub ready_by_zone: Vec<usize>,
}

impl Unjudged {
    pub(super) fn new(object: String, reason: &'static str) -> Self {
        Self { object, reason }
    }
}

impl Finding {
    /// Downgrades the finding to a warning, for harm that is likely but not certain.
    pub(super) fn warning_if(&mut self, condition: bool) -> &mut Self {
        if condition {
            self.severity = Severity::Warning;
        }
        self
    }

    /// Lets the finding be merged with others that have the same message.
    pub(super) fn folding(&mut self) -> &mut Self {
        self.caused_by(self.message.clone())
    }

    /// Lets the finding be merged with others that have this cause. The first one's message stands.
    pub(super) fn caused_by(&mut self, cause: String) -> &mut Self {
        self.cause = Some(cause);
        self
    }

    pub(super) fn touching<'a>(
        &mut self,
        others: impl IntoIterator<Item = &'a String>,
    ) -> &mut Self {
        self.objects.extend(others.into_iter().filter(|other| **other != self.object).cloned());
        self
    }
}

impl Report {
    /// One line for each error finding.
    pub fn errors(&self) -> Vec<String> {
        let errors = self.findings.iter().filter(|finding| finding.severity == Severity::Error);
        let line = |one: &Finding| {
            let others = one.objects.iter().skip(1);
            let objects = some_of([&one.object].into_iter().chain(others));
            format!("{}: {objects}: {}", one.rule.name(), one.message)
        };
        errors.map(line).collect()
    }

    /// Records a finding with its rule's severity.
    pub(super) fn add(
        &mut self,
        rule: Rule,
        object: &str,
        meta: &Meta,
        mut message: String,
    ) -> &mut Finding {
        let waiver = meta.annotations.0.get(&format!("{WAIVER}{}", rule.name())).map(str::trim);
        if waiver == Some("") {
            message.push_str(" (its waiver gives no reason, so it does not count)");
        }
        self.findings.push_mut(Finding {
            rule,
            severity: rule.severity(),
            object: object.into(),
            objects: vec![object.into()],
            message,
            fix: rule.fix().into(),
            origin: meta.origin.clone(),
            waiver: waiver.filter(|reason| !reason.is_empty()).map(str::to_owned),
            cause: None,
        })
    }

    /// Records that rules were left out. A rule's first reason stands.
    pub(super) fn skip(&mut self, rules: &[Rule], reason: &'static str) {
        for &rule in rules {
            if self.skipped.iter().all(|skipped| skipped.rule != rule) {
                self.skipped.push(Skipped { rule, reason });
            }
        }
    }

    /// Puts errors first, and findings about one object together.
    pub fn sort(&mut self) {
        self.findings
            .sort_by(|a, b| (a.severity, &a.object, a.rule).cmp(&(b.severity, &b.object, b.rule)));
        self.skipped.sort_by_key(|skipped| skipped.rule);
    }

    /// Sets waived findings aside and then folds the rest, so a waiver covers only its own object.
    pub(super) fn finish(&mut self) {
        self.sort();
        self.findings
            .dedup_by(|a, b| (a.rule, &a.object, &a.message) == (b.rule, &b.object, &b.message));
        let mut causes = BTreeMap::new();
        for mut finding in std::mem::take(&mut self.findings) {
            if let Some(reason) = finding.waiver.take() {
                self.waived.push(Waived { finding, reason });
                continue;
            }
            let (next, cause) = (self.findings.len(), finding.cause.take());
            match cause.map_or(next, |cause| {
                *causes.entry((finding.severity, finding.rule, cause)).or_insert(next)
            }) {
                at if at == next => self.findings.push(finding),
                at => self.findings[at].objects.append(&mut finding.objects),
            }
        }
        for finding in &mut self.findings {
            finding.objects[1..].sort_unstable();
            finding.objects.dedup();
        }
    }
}

/// Up to three names, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    up_to(3, names)
}

/// The same, given only the first few of `all` names.
pub(super) fn some_of_all<T: AsRef<str>>(first: impl IntoIterator<Item = T>, all: usize) -> String {
    let first = up_to(usize::MAX, first.into_iter().take(3));
    if all > 3 { format!("{first} and {} more", all - 3) } else { first }
}

/// Up to `most` names, and how many more there are.
pub(super) fn up_to<T: AsRef<str>>(most: usize, names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(most).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
