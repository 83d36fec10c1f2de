//! Predicts what the loss of a zone or a node would take down, with no fault and no I/O.
//!
//! [`Rule`] has the rules of the first release. What later rules find is not in a [`Report`]'s
//! fields, but is in its errors, text, JSON and SARIF.

use serde::{Serialize, Serializer};

use crate::auditor;
pub use crate::auditor::{Cluster, Departure, Domain, Loss, Options, Severity, Stores};

macro_rules! rules {
    ($($rule:ident)*) => {
        /// Something that the audit looks for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $($rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Rule] = &[$(Self::$rule,)*];

            fn inner(self) -> auditor::Rule {
                match self { $(Self::$rule => auditor::Rule::$rule,)* }
            }
        }
    };
}

rules! {
    SingleReplica SharedNode SharedZone NoSpread SoftSpread SpreadSelectorMisses
    SpreadSelectorTooWide SpreadUnsatisfiable RolloutBlocked Pinned Drift QuorumInOneZone EvenQuorum
    NoRoom ImmediateBinding SharedVolume PdbMissing PdbOverlap PdbBreaksQuorum PdbSelectsNothing
    PdbBlocksDrain ZoneLabelMissing WebhookSinglePoint KeyspaceReplication RackNotZone
    StreamReplication StreamSharesZone RaftVoters
}

impl Rule {
    /// Those that ask the stores themselves.
    pub const OF_STORES: &[Rule] = {
        use Rule::*;
        &[KeyspaceReplication, RackNotZone, StreamReplication, StreamSharesZone, RaftVoters]
    };

    /// The rule that has this name in reports and waivers.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }

    /// Its name in reports and waivers.
    pub fn name(self) -> &'static str {
        self.inner().name()
    }

    /// The severity of its findings, unless the harm is only likely.
    pub fn severity(self) -> Severity {
        self.inner().severity()
    }

    /// When it fires.
    pub fn description(self) -> &'static str {
        self.inner().description()
    }

    /// What to do about it.
    pub fn fix(self) -> &'static str {
        self.inner().fix()
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.inner().serialize(to)
    }
}

/// Findings and predicted losses.
#[derive(Debug, Default)]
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
    /// What the fields above have no room for.
    rest: auditor::Report,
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
    inner: auditor::Finding,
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

impl Finding {
    fn of(inner: &auditor::Finding) -> Option<Self> {
        let auditor::Finding { rule, severity, object, message, fix, .. } = inner.clone();
        let rule = Rule::named(rule.name())?;
        Some(Self { rule, severity, object, message, fix, inner: inner.clone() })
    }

    fn inner(&self) -> auditor::Finding {
        let mut inner = self.inner.clone();
        (inner.rule, inner.severity) = (self.rule.inner(), self.severity);
        inner.object.clone_from(&self.object);
        inner.message.clone_from(&self.message);
        inner.fix.clone_from(&self.fix);
        inner
    }
}

/// Takes out of a list what a released type can hold.
fn take<T, U>(all: &mut Vec<T>, convert: impl Fn(&T) -> Option<U>) -> Vec<U> {
    let mut taken = Vec::new();
    all.retain(|one| convert(one).map(|one| taken.push(one)).is_none());
    taken
}

/// Applies every rule that the input allows, and predicts every loss.
pub fn run(cluster: &Cluster, options: &Options, stores: Option<&Stores>) -> Report {
    let mut rest = auditor::run(cluster, options, stores);
    Report {
        findings: take(&mut rest.findings, Finding::of),
        losses: std::mem::take(&mut rest.losses),
        waived: take(&mut rest.waived, |one| {
            Some(Waived { finding: Finding::of(&one.finding)?, reason: one.reason.clone() })
        }),
        skipped: take(&mut rest.skipped, |one| {
            Some(Skipped { rule: Rule::named(one.rule.name())?, reason: one.reason })
        }),
        notes: std::mem::take(&mut rest.notes),
        rest,
    }
}

impl Report {
    /// The whole report again, with whatever a caller has changed in the fields.
    fn whole(&self) -> auditor::Report {
        let mut whole = self.rest.clone();
        whole.findings.extend(self.findings.iter().map(Finding::inner));
        whole.waived.extend(self.waived.iter().map(|Waived { finding, reason }| auditor::Waived {
            finding: finding.inner(),
            reason: reason.clone(),
        }));
        let skipped =
            |one: &Skipped| auditor::Skipped { rule: one.rule.inner(), reason: one.reason };
        whole.skipped.extend(self.skipped.iter().map(skipped));
        (whole.losses, whole.notes) = (self.losses.clone(), self.notes.clone());
        whole.sort();
        whole
    }

    /// One line for each error finding.
    pub fn errors(&self) -> Vec<String> {
        self.whole().errors()
    }

    /// The report as plain text.
    pub fn text(&self) -> String {
        self.whole().text()
    }

    /// The JSON that other programs read.
    pub fn json(&self) -> serde_json::Result<String> {
        self.whole().json()
    }

    /// The findings as a SARIF log. A waived one is a suppressed result.
    pub fn sarif(&self) -> serde_json::Result<String> {
        self.whole().sarif()
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.whole().serialize(to)
    }
}
