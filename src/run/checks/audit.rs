//! What `zonefall audit` finds in the cluster.

use anyhow::Result;
use async_trait::async_trait;

use super::{Checker, evidence};
use crate::audit::{self, snapshot};
use crate::cluster::error::{NoEvidence, listing};
use crate::model::checks::Check;
use crate::plan::sentences::{Nature, Requirement, Sentence, Topic};
use crate::run::play::Play;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: "the audit finds no errors",
        example: "the audit finds no errors",
        meaning: "`zonefall audit` has no error finding. Warnings pass.",
        build: |_| Audit::NoErrors.step(),
    },
    Sentence {
        pattern: r#"the audit finds "{rule}" in "{object}""#,
        example: r#"the audit finds "shared-node" in "Deployment/nvcf/api""#,
        meaning: "This rule fires for this object, as an error or a warning.",
        build: |a| Audit::Finds { rule: a.text("rule")?, object: a.text("object")? }.step(),
    },
];

#[derive(Debug)]
pub enum Audit {
    NoErrors,
    Finds { rule: String, object: String },
}

#[async_trait(?Send)]
impl Checker for Audit {
    fn nature(&self) -> Nature {
        let rules = audit::Rule::ALL.iter().map(|rule| rule.name()).collect();
        let needs = match self {
            Self::NoErrors => Vec::new(),
            Self::Finds { rule, .. } => {
                vec![Requirement::Known("the audit has no rule", rule.clone(), rules)]
            }
        };
        Nature { topic: Topic::Cluster, needs, window: None, expects_harm: false }
    }

    async fn gather(&self, play: &mut Play, _: usize) -> Result<Vec<Check>> {
        Ok(vec![match self {
            Self::NoErrors => Check::Audit { errors: evidence(audit_errors(play).await)? },
            Self::Finds { rule, object } => finding(play, rule, object).await?,
        }])
    }
}

async fn finding(play: &mut Play, rule: &str, object: &str) -> Result<Check> {
    // Ask the stores only if the rule needs them: the flaw may keep a store from starting.
    let of_stores = audit::Rule::OF_STORES.iter().any(|one| one.name() == rule);
    let findings = evidence(audit(play, of_stores).await)?.map(|report| {
        let all = report.findings.into_iter();
        let meant = all.filter(|found| {
            found.rule.name() == rule && found.objects.iter().any(|one| one == object)
        });
        meant.map(|found| found.message).collect()
    });
    Ok(Check::AuditFinds { findings })
}

/// Returns the audit's errors. If there are none but a store was skipped, the check is inconclusive.
async fn audit_errors(play: &mut Play) -> Result<Vec<String>> {
    let skipped = play.harness.members().out_of_reach().await?;
    let errors = audit(play, true).await?.errors();
    anyhow::ensure!(skipped.is_empty() || !errors.is_empty(), NoEvidence(listing(skipped)));
    Ok(errors)
}

async fn audit(play: &mut Play, ask_stores: bool) -> Result<audit::Report> {
    let mut stores = None;
    if !play.windows.is_undisturbed() {
        play.disturbances.reacted_to_faults().await?;
    }
    if ask_stores && !play.harness.members().stores().await?.is_empty() {
        stores = Some(play.stores().await?.for_audit().await?);
    }
    let cluster = snapshot::live(&play.harness.cluster().client).await?;
    anyhow::ensure!(cluster.has_workloads(), "the cluster has no workload to audit");
    Ok(audit::run(&cluster, &audit::Options::of(play.harness.config()), stores.as_ref()))
}
