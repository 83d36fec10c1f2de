//! The sentences about where pods are. [`super::state`] gathers their evidence.

use super::Parsed;
use super::state::StateClaim;
use crate::model::checks::WorkloadClaim;
use crate::plan::sentences::{Args, Sentence, Step};

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#""{workload}" has {pods} ready pods|pod [within {duration}]"#,
        example: r#""api" has 2 ready pods"#,
        meaning: "Counts the pods that are Ready.",
        build: |a| workload(a, WorkloadClaim::ReadyPods(a.count("pods")?)),
    },
    Sentence {
        pattern: r#""{workload}" has {pods} pending pods|pod [within {duration}]"#,
        example: r#""api" has 1 pending pod"#,
        meaning: "Counts the pods that are Pending.",
        build: |a| workload(a, WorkloadClaim::PendingPods(a.count("pods")?)),
    },
    Sentence {
        pattern: r#""{workload}" runs on {nodes} nodes|node [within {duration}]"#,
        example: r#""api" runs on 2 nodes"#,
        meaning: "Counts the nodes of its ready pods.",
        build: |a| workload(a, WorkloadClaim::Nodes(a.count("nodes")?)),
    },
    Sentence {
        pattern: r#""{workload}" runs in {zones} zones|zone [within {duration}]"#,
        example: r#""api" runs in 2 zones within 2m"#,
        meaning: "Counts the zones of its ready pods.",
        build: |a| workload(a, WorkloadClaim::Zones(a.count("zones")?)),
    },
    Sentence {
        pattern: r#""{workload}" runs on nodes labelled|labeled "{label}" [within {duration}]"#,
        example: r#""api" runs on nodes labelled "pool=control-plane""#,
        meaning: "It has ready pods, and all are on such nodes.",
        build: |a| {
            let (key, value) = a.label()?;
            workload(a, WorkloadClaim::OnNodesLabelled { key, value })
        },
    },
    Sentence {
        pattern: r#""{workload}" may lose {pods} pods|pod by its disruption budget [within {duration}]"#,
        example: r#""api" may lose 1 pod by its disruption budget"#,
        meaning: "One budget covers it, and allows this many evictions now.",
        build: |a| workload(a, WorkloadClaim::MayLose(a.count("pods")?)),
    },
    Sentence {
        pattern: r#""{workload}" has no disruption budget [within {duration}]"#,
        example: r#""api" has no disruption budget"#,
        meaning: "No budget covers it.",
        build: |a| workload(a, WorkloadClaim::NoBudget),
    },
    Sentence {
        pattern: r#""{workload}" rolls out with {surge} surge pods|pod and {unavailable} unavailable [within {duration}]"#,
        example: r#""api" rolls out with 1 surge pod and 0 unavailable"#,
        meaning: "A Deployment's maxSurge and maxUnavailable, in pods.",
        build: |a| {
            let (surge, unavailable) = (a.count("surge")?, a.count("unavailable")?);
            workload(a, WorkloadClaim::RollsOut { surge, unavailable })
        },
    },
];

fn workload(args: &Args, claim: WorkloadClaim) -> Parsed<Step> {
    StateClaim::Workload(args.subject()?, claim).step(args)
}
