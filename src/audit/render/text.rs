//! The report for a terminal: zones against workloads, then findings, each with its fix.

use std::collections::BTreeMap;

use crate::audit::report::some_of;
use crate::audit::{Domain, Loss, Report, Severity};
use crate::text::{count, line};

/// Harmful node losses beyond this many are left to the JSON.
const NODES_SHOWN: usize = 20;

impl Report {
    /// The report as plain text.
    pub fn text(&self) -> String {
        let mut sections = vec![self.table(), self.nodes()];
        for one in &self.findings {
            let title = format!("{}[{}] {}", one.severity.name(), one.rule.name(), one.object);
            sections.push(vec![title, format!("  {}", one.message), format!("  fix: {}", one.fix)]);
        }
        sections.push(self.caveats());
        let errors = self.findings.iter().filter(|one| one.severity == Severity::Error).count();
        let warnings = self.findings.len() - errors;
        sections.push(vec![format!("{}, {}", count(errors, "error"), count(warnings, "warning"))]);

        let mut text = String::new();
        for section in sections.iter().filter(|section| !section.is_empty()) {
            text.extend((!text.is_empty()).then_some('\n'));
            for one in section {
                text += &line(one.trim_end());
                text.push('\n');
            }
        }
        text
    }

    fn table(&self) -> Vec<String> {
        let zones: Vec<_> = self.losses.iter().filter(|loss| loss.domain == Domain::Zone).collect();
        if zones.is_empty() || self.rows.is_empty() {
            return Vec::new();
        }
        let names = zones.iter().map(|zone| zone.name.clone());
        let mut cells =
            vec![["WORKLOAD".into(), "READY".into()].into_iter().chain(names).collect::<Vec<_>>()];
        for row in &self.rows {
            let by_zone = zones.iter().zip(&row.ready_by_zone).map(|(zone, ready)| {
                let suffered =
                    harms(zone).filter(|(_, all)| all.binary_search(&row.workload).is_ok());
                match (ready, suffered.map(|(harm, _)| harm).collect::<Vec<_>>().join(", ")) {
                    (0, harm) if harm.is_empty() => "-".into(),
                    (_, harm) => format!("{ready} {harm}").trim_end().to_owned(),
                }
            });
            let start = [row.workload.clone(), format!("{}/{}", row.ready, row.replicas)];
            cells.push(start.into_iter().chain(by_zone).collect());
        }
        let width = |column: usize| cells.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..cells[0].len()).filter_map(width).collect();
        let lines = cells.iter().map(|row| {
            let padded = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
            padded.collect::<String>()
        });
        let title = "Ready pods by zone, and what losing that zone does:".to_owned();
        [title].into_iter().chain(lines).collect()
    }

    fn nodes(&self) -> Vec<String> {
        let nodes = self.losses.iter().filter(|loss| loss.domain == Domain::Node);
        let harmful: Vec<_> = nodes.filter(|loss| harms(loss).next().is_some()).collect();
        let mut lines = Vec::new();
        for loss in harmful.iter().take(NODES_SHOWN) {
            lines.push(format!("Losing node {}:", loss.name));
            lines.extend(harms(loss).map(|(harm, all)| format!("  {harm}: {}", some_of(all))));
        }
        if let Some(more @ 1..) = harmful.len().checked_sub(NODES_SHOWN) {
            lines.push(format!(
                "Losing any of {more} more nodes does harm too; --format json has them all."
            ));
        }
        lines
    }

    fn caveats(&self) -> Vec<String> {
        let mut skipped: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for one in &self.skipped {
            skipped.entry(one.reason).or_default().push(one.rule.name());
        }
        let waived = self.waived.iter().map(|one| {
            format!("waived[{}] {}: {}", one.finding.rule.name(), one.finding.object, one.reason)
        });
        let skipped =
            skipped.iter().map(|(reason, rules)| format!("skipped {}: {reason}", rules.join(", ")));
        waived.chain(skipped).chain(self.notes.iter().map(|note| format!("note: {note}"))).collect()
    }
}

/// The kinds of harm that a loss does, each with the workloads that suffer it, sorted.
fn harms(loss: &Loss) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
    let all = [("DOWN", &loss.down), ("NO QUORUM", &loss.no_quorum), ("stuck", &loss.stuck)];
    all.into_iter().filter(|(_, workloads)| !workloads.is_empty())
}
