//! The report for a terminal: what can't be lost, zones against workloads, then the findings.

use std::collections::BTreeMap;

use crate::audit::report::up_to;
use crate::audit::{Domain, Loss, Report, Severity};
use crate::model::text::{count, line};

/// The text lists at most this many harmful node losses. The JSON has them all.
const NODES_SHOWN: usize = 20;
/// The text shows at most this many names in one list.
const NAMES_SHOWN: usize = 20;

impl Report {
    pub fn text(&self) -> String {
        let mut sections = vec![vec![self.answer()], self.harm(), self.table()];
        for one in &self.findings {
            let title = format!("{}[{}] {}", one.severity.name(), one.rule.name(), one.object);
            let others = up_to(NAMES_SHOWN, one.objects.iter().skip(1));
            let lines = [
                Some(title),
                one.origin.as_ref().map(|origin| format!("  at {}:{}", origin.file, origin.line)),
                Some(format!("  {}", one.message)),
                (!others.is_empty()).then(|| format!("  also: {others}")),
                Some(format!("  fix: {}", one.fix)),
            ];
            sections.push(lines.into_iter().flatten().collect());
        }
        sections.push(self.caveats());
        let errors = self.findings.iter().filter(|one| one.severity == Severity::Error).count();
        let warnings = self.findings.len() - errors;
        let mut totals = format!("{}, {}", count(errors, "error"), count(warnings, "warning"));
        if !self.unjudged.is_empty() {
            totals += &format!(", {} unjudged", count(self.unjudged.len(), "object"));
        }
        sections.push(vec![totals]);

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

    fn answer(&self) -> String {
        if self.losses.is_empty() {
            return "The input lacks pods or nodes, so it does not show what can be lost.".into();
        }
        let domains = [(Domain::Zone, "zone"), (Domain::Node, "node")].map(|(domain, noun)| {
            let all = || self.losses.iter().filter(move |loss| loss.domain == domain);
            let fatal: Vec<_> =
                all().filter(|loss| is_fatal(loss)).map(|loss| &loss.name).collect();
            match (fatal.len(), all().count()) {
                (_, 0) => format!("No node is in a {noun}."),
                (0, _) => format!("No {noun}'s loss takes a workload down."),
                (some, all) => {
                    format!("{some} of {} can't be lost: {}.", count(all, noun), up_to(5, fatal))
                }
            }
        });
        let unjudged = count(self.unjudged.len(), "unjudged object");
        let caveat = (!self.unjudged.is_empty()).then(|| format!("That leaves out {unjudged}."));
        domains.into_iter().chain(caveat).collect::<Vec<_>>().join(" ")
    }

    /// What each loss takes down, and what it leaves stuck.
    fn harm(&self) -> Vec<String> {
        let harmful = self.losses.iter().filter(|loss| harms(loss).next().is_some());
        let (zones, mut nodes): (Vec<_>, Vec<_>) =
            harmful.partition(|loss| loss.domain == Domain::Zone);
        nodes.sort_by_key(|loss| !is_fatal(loss));
        let mut lines = Vec::new();
        for loss in zones.iter().chain(nodes.iter().take(NODES_SHOWN)) {
            let noun = if loss.domain == Domain::Zone { "zone" } else { "node" };
            lines.push(format!("Losing {noun} {}:", loss.name));
            let fatal = harms(loss).filter(|(harm, _)| *harm != STUCK);
            lines.extend(fatal.map(|(harm, all)| format!("  {harm}: {}", up_to(NAMES_SHOWN, all))));
            let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for workload in &loss.stuck {
                let cause = self.obstacles.get(&loss.name).and_then(|all| all.get(workload));
                by_cause.entry(cause).or_default().push(workload);
            }
            for (cause, all) in by_cause {
                let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
                lines.push(format!("  {STUCK}: {}{cause}", up_to(NAMES_SHOWN, all)));
            }
        }
        if let Some(more @ 1..) = nodes.len().checked_sub(NODES_SHOWN) {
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
        let mut unjudged: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for one in &self.unjudged {
            unjudged.entry(one.reason).or_default().push(&one.object);
        }
        let unjudged = unjudged
            .iter()
            .map(|(reason, all)| format!("unjudged {}: {reason}", up_to(NAMES_SHOWN, all)));
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        waived.chain(unjudged).chain(skipped).chain(notes).collect()
    }
}

const STUCK: &str = "stuck";

/// Whether a workload goes down or loses quorum. A stuck workload still serves, with fewer replicas.
fn is_fatal(loss: &Loss) -> bool {
    !loss.down.is_empty() || !loss.no_quorum.is_empty()
}

/// The kinds of harm that a loss does, each with the workloads that suffer it, sorted.
fn harms(loss: &Loss) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
    let all = [("DOWN", &loss.down), ("NO QUORUM", &loss.no_quorum), (STUCK, &loss.stuck)];
    all.into_iter().filter(|(_, workloads)| !workloads.is_empty())
}
