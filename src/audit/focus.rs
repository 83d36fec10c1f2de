//! Narrows a report to one team's namespaces, and waives the findings in its baseline.

use std::collections::HashMap;

use super::{Report, Rule};
use crate::model::text::count;

/// Which findings count.
#[derive(Default)]
pub struct Focus {
    /// Empty means all.
    pub namespaces: Vec<String>,
    /// Namespaces that are left out, unless `namespaces` has them.
    pub except: &'static [&'static str],
    pub baseline: Vec<Accepted>,
}

/// A finding that the baseline accepts.
pub struct Accepted {
    pub rule: Rule,
    pub object: String,
    pub reason: String,
}

/// The namespace in `Kind/namespace/name`.
fn namespace(object: &str) -> Option<&str> {
    Some(object.split_once('/')?.1.split_once('/')?.0)
}

impl Focus {
    /// Whether an object is in one of the namespaces, or is cluster-scoped.
    pub fn has(&self, object: &str) -> bool {
        namespace(object).is_none_or(|own| match &self.namespaces[..] {
            [] => !self.except.contains(&own),
            wanted => wanted.iter().any(|one| one == own),
        })
    }

    pub(super) fn apply(&self, report: &mut Report) {
        self.narrow(report);
        let entries = self.baseline.iter().enumerate();
        let accepted: HashMap<_, _> =
            entries.map(|(at, one)| ((one.rule, &*one.object), at)).collect();
        let mut used = vec![false; self.baseline.len()];
        for finding in &mut report.findings {
            for &at in finding.objects.iter().filter_map(|one| accepted.get(&(finding.rule, one))) {
                finding.waiver = Some(self.baseline[at].reason.clone());
                used[at] = true;
            }
        }
        for (one, _) in
            self.baseline.iter().zip(used).filter(|(one, used)| !used && self.has(&one.object))
        {
            let (rule, object) = (one.rule.name(), &one.object);
            report
                .notes
                .push(format!("the baseline accepts {rule} in {object}, which was not found"));
        }
    }

    fn narrow(&self, report: &mut Report) {
        let before = report.findings.len();
        report.findings.retain(|finding| {
            // A webhook's configuration belongs with the Service that it calls.
            let mut placed =
                finding.objects.iter().filter(|one| namespace(one).is_some()).peekable();
            placed.peek().is_none() || placed.any(|one| self.has(one))
        });
        if let left_out @ 1.. = before - report.findings.len() {
            let findings = count(left_out, "finding");
            report.notes.push(match self.namespaces.is_empty() {
                true => {
                    format!("kind's own pods have {findings}, which --namespace kube-system shows")
                }
                false => format!("--namespace leaves out {findings}"),
            });
        }
        report.unjudged.retain(|one| self.has(&one.object));
        report.rows.retain(|row| self.has(&row.workload));
        for loss in &mut report.losses {
            for harmed in [&mut loss.down, &mut loss.no_quorum, &mut loss.stuck] {
                harmed.retain(|workload| self.has(workload));
            }
        }
    }
}
