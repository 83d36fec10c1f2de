//! The sentences that pass or fail, other than those about the probes' data.

use super::{Args, Group, Parsed, Sentence};
use crate::history::{AlertClaim, Availability, PodsClaim, StandbyClaim, WorkloadClaim};
use crate::host::clock;
use crate::sentences::{Claim, StateClaim, Step};
use crate::targets::KINDS;

pub const AVAILABILITY: Group = Group {
    title: "Availability",
    intro: "The target must have traffic. An outage is a run of failed probes. Down time is the \
        time in which a retry would not get through, such as an outage longer than 1 s, and \
        degraded time is the rest of the time between failures less than 5 s apart. A target's \
        window opens at the first fault or heal since that target's last check, and closes 15 s \
        after Kubernetes has reacted to the last. A check that the target stays well then goes on \
        holding through later waits and heals, until the next fault or that target's next check.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: r#""{target}" never fails"#,
            example: r#""api" never fails"#,
            meaning: "No probe failed.",
            build: |a| availability(a, Availability::NeverFails),
        },
        Sentence {
            pattern: r#""{target}" keeps serving"#,
            example: r#""api" keeps serving"#,
            meaning: "No down time, and no failure in the window's last 10 s.",
            build: |a| availability(a, Availability::KeepsServing),
        },
        Sentence {
            pattern: r#""{target}" is down for at most {duration}"#,
            example: r#""api" is down for at most 10s"#,
            meaning: "Bounds the down time.",
            build: |a| availability(a, Availability::DownAtMost(a.millis()?)),
        },
        Sentence {
            pattern: r#""{target}" is degraded for at most {duration}"#,
            example: r#""api" is degraded for at most 55s"#,
            meaning: "Bounds the degraded time. Down time counts too, unless the same row bounds it.",
            build: |a| availability(a, Availability::DegradedAtMost(a.millis()?)),
        },
        Sentence {
            pattern: r#""{target}" recovers within {duration}"#,
            example: r#""api" recovers within 60s"#,
            meaning: "No probe failed later than this after the last fault or heal.",
            build: |a| availability(a, Availability::RecoversWithin(a.millis()?)),
        },
        Sentence {
            pattern: r#""{target}" is at least {percent} available"#,
            example: r#""api" is at least 99.9% available"#,
            meaning: "This share of the probes succeeded.",
            build: |a| availability(a, Availability::AtLeast(a.percent()?)),
        },
        Sentence {
            pattern: r#""{target}" answers {percent} of probes within {duration}"#,
            example: r#""api" answers 99% of probes within 250ms"#,
            meaning: "This share of each agent's probes succeeded that fast. A failure counts as slow.",
            build: |a| {
                let (percent, within_ms) = (a.percent()?, clock::millis(a.duration()?));
                Ok(Step::Check(Claim::Latency { target: a.text("target")?, percent, within_ms }))
            },
        },
        Sentence {
            pattern: r#""{target}" goes down"#,
            example: r#""api" goes down"#,
            meaning: "There was down time.",
            build: |a| availability(a, Availability::GoesDown),
        },
        Sentence {
            pattern: r#""{target}" is degraded"#,
            example: r#""api" is degraded"#,
            meaning: "There was degraded time.",
            build: |a| availability(a, Availability::IsDegraded),
        },
        Sentence {
            pattern: r#""{target}" does not recover within {duration}"#,
            example: r#""api" does not recover within 30s"#,
            meaning: "Some probe failed later than this after the last fault or heal.",
            build: |a| availability(a, Availability::DoesNotRecoverWithin(a.millis()?)),
        },
    ],
};

pub const REPLICATION: Group = Group {
    title: "Replication",
    intro: "Counts are exact. A check waits up to 60 s, or as long as `within` says, to come \
        true. After a fault it counts once Kubernetes has reacted, and must then stay true for 5 s. \
        `every` fails if there is none. A count of zones does not pass while the zone of \
        something that it counts is unknown.",
    elsewhere: || KINDS.iter().flat_map(|kind| kind.sentences).collect(),
    sentences: &[
        Sentence {
            pattern: r#""{target}" has {voters} voters|voter [within {duration}]"#,
            example: r#""openbao" has 3 voters"#,
            meaning: "Counts the healthy Raft voters of OpenBao or etcd. One must lead.",
            build: |a| {
                a.state(StateClaim::Voters {
                    target: a.text("target")?,
                    voters: a.count("voters")?,
                })
            },
        },
        Sentence {
            pattern: r#""{target}" has {standbys} standbys|standby [within {duration}]"#,
            example: r#""db" has 2 standbys"#,
            meaning: "Counts the standbys or replicas that stream from the primary of PostgreSQL or Redis.",
            build: |a| standbys(a, StandbyClaim::All(a.count("standbys")?)),
        },
        Sentence {
            pattern: r#""{target}" has {standbys} synchronous standbys|standby [within {duration}]"#,
            example: r#""db" has 1 synchronous standby"#,
            meaning: "Counts the standbys that must have a write before it is acknowledged.",
            build: |a| standbys(a, StandbyClaim::Synchronous(a.count("standbys")?)),
        },
    ],
};

pub const PLACEMENT: Group = Group {
    title: "Placement",
    intro: "These count and wait as the checks of replication do.",
    elsewhere: Vec::new,
    sentences: &[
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
    ],
};

pub const PODS: Group = Group {
    title: "Pods throughout a window",
    intro: "Each of these has windows of its own, which open and close as those of availability \
        do. The pods are looked at every second, and at every change.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: r#""{workload}" has at least {pods} ready pods|pod"#,
            example: r#""api" has at least 1 ready pod"#,
            meaning: "There were never fewer. A pod under a fault is not ready, whatever Kubernetes says.",
            build: |a| match a.count("pods")? {
                0 => Err("a floor of 0 could never fail".into()),
                least => Ok(Step::Check(Claim::Pods(a.subject()?, PodsClaim::ReadyAtLeast(least)))),
            },
        },
        Sentence {
            pattern: r#"no pod of "{workload}" restarts"#,
            example: r#"no pod of "api" restarts"#,
            meaning: "No container restarted, and no pod was replaced or removed. The victims do not count, but the successor of a deleted pod does.",
            build: |a| Ok(Step::Check(Claim::Pods(a.subject()?, PodsClaim::NoRestart))),
        },
    ],
};

pub const ALERTS: Group = Group {
    title: "Alerts",
    intro: "These ask a Prometheus target every second whether anybody would have been paged.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: r#""{target}" raises the alert "{alert}" [within {duration}]"#,
            example: r#""prom" raises the alert "ZoneDown" within 2m"#,
            meaning: "It was neither firing nor pending before the fault, and is firing now. It began within 60 s of the last fault or heal, or as long as `within` says.",
            build: |a| {
                let within_ms = clock::millis(a.within()?);
                alerts(a, AlertClaim::Raises { alert: a.text("alert")?, within_ms })
            },
        },
        Sentence {
            pattern: r#""{target}" raises no alert"#,
            example: r#""prom" raises no alert"#,
            meaning: "None began to fire in the window, and every rule was evaluated in it. It waits for a pending alert to fire or clear.",
            build: |a| alerts(a, AlertClaim::Quiet),
        },
    ],
};

pub const COMMANDS: Group = Group {
    title: "Commands",
    intro: "One of the config's commands is run as soon as any rollout has ended, and its output is kept as evidence. A run \
        may take 10 minutes. The exit codes 126 and 127, which say that a program could not be \
        run, are inconclusive.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: r#"the command "{command}" succeeds [within {duration}]"#,
            example: r#"the command "repair" succeeds within 2m"#,
            meaning: "Its exit code is 0. With `within`, it is run again until then, and ended when the time is up.",
            build: |a| command(a, true),
        },
        Sentence {
            pattern: r#"the command "{command}" fails"#,
            example: r#"the command "repair" fails"#,
            meaning: "Its exit code is not 0.",
            build: |a| command(a, false),
        },
    ],
};

pub const OPERATIONS: Group = Group {
    title: "Operations",
    intro: "How a drain, a rollout, a render or an audit ends.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: "the drain is refused",
            example: "the drain is refused",
            meaning: "A budget still refused an eviction of the last drain after 60 s.",
            build: |_| Ok(Step::Check(Claim::Drain { expect_refusal: true })),
        },
        Sentence {
            pattern: "the drain finishes",
            example: "the drain finishes",
            meaning: "The last drain evicted every pod.",
            build: |_| Ok(Step::Check(Claim::Drain { expect_refusal: false })),
        },
        Sentence {
            pattern: "the rollout finishes within {duration}",
            example: "the rollout finishes within 2m",
            meaning: "Every pod of every workload is new and ready by then. Old pods that \
                `OnDelete`, a `partition` or a pause holds back fail it.",
            build: |a| {
                Ok(Step::Check(Claim::Rollout { expect_finish: true, within: a.duration()? }))
            },
        },
        Sentence {
            pattern: "the rollout is stuck for {duration}",
            example: "the rollout is stuck for 30s",
            meaning: "Some workload has not rolled out by then.",
            build: |a| {
                Ok(Step::Check(Claim::Rollout { expect_finish: false, within: a.duration()? }))
            },
        },
        Sentence {
            pattern: "the stack refuses the values:",
            example: "the stack refuses the values:",
            meaning: "The chart does not render with these Helm values.",
            build: |a| Ok(Step::Check(Claim::ValuesRefused(a.values.clone()))),
        },
        Sentence {
            pattern: "the audit finds no errors",
            example: "the audit finds no errors",
            meaning: "`zonefall audit` has no error finding. Warnings pass.",
            build: |_| Ok(Step::Check(Claim::Audit)),
        },
        Sentence {
            pattern: r#"the audit finds "{rule}" in "{object}""#,
            example: r#"the audit finds "shared-node" in "Deployment/nvcf/api""#,
            meaning: "This rule fires for this object, as an error or a warning.",
            build: |a| {
                Ok(Step::Check(Claim::AuditFinds {
                    rule: a.text("rule")?,
                    object: a.text("object")?,
                }))
            },
        },
    ],
};

fn availability(args: &Args, claim: Availability) -> Parsed<Step> {
    Ok(Step::Check(Claim::Availability { target: args.text("target")?, claim }))
}

fn workload(args: &Args, claim: WorkloadClaim) -> Parsed<Step> {
    args.state(StateClaim::Workload(args.subject()?, claim))
}

fn standbys(args: &Args, claim: StandbyClaim) -> Parsed<Step> {
    args.state(StateClaim::Standbys { target: args.text("target")?, claim })
}

fn alerts(args: &Args, claim: AlertClaim) -> Parsed<Step> {
    Ok(Step::Check(Claim::Alerts { target: args.text("target")?, claim }))
}

fn command(args: &Args, expect_success: bool) -> Parsed<Step> {
    let within = args.optional("duration")?.map(|_| args.duration()).transpose()?;
    Ok(Step::Check(Claim::Command { name: args.text("command")?, expect_success, within }))
}
