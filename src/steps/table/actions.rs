//! The sentences that do something.

use super::{Args, Group, Parsed, Sentence};
use crate::history::{Action, Operation};
use crate::steps::{Disturbance, Scope, SetUp, Step};

pub const SET_UP: Group = Group {
    title: "Set-up",
    intro: "Each is undone after the scenario, and what it leaves is the baseline. All but the \
        first must come before the first fault. A table of values has two columns, a Helm \
        key and its value, and needs no header.",
    sentences: &[
        Sentence {
            pattern: "the stack is ready",
            example: "the stack is ready",
            meaning: "Waits until the stack is healthy.",
            build: |_| Ok(Step::SetUp(SetUp::Ready)),
        },
        Sentence {
            pattern: "the stack is deployed with:",
            example: "the stack is deployed with:",
            meaning: "Deploys with these Helm values, and waits until it is ready.",
            build: |a| Ok(Step::SetUp(SetUp::Deployed { values: a.values.clone(), wait: true })),
        },
        Sentence {
            pattern: "the stack is applied with:",
            example: "the stack is applied with:",
            meaning: "Deploys with these Helm values, and lets pods stay pending.",
            build: |a| Ok(Step::SetUp(SetUp::Deployed { values: a.values.clone(), wait: false })),
        },
        Sentence {
            pattern: r#"the manifests in "{path}" are applied"#,
            example: r#"the manifests in "extra.yaml" are applied"#,
            meaning: "Applies manifests. The path is relative to the feature.",
            build: |a| Ok(Step::SetUp(SetUp::Manifests(a.path()?))),
        },
        Sentence {
            pattern: r#"release "{release}" is freshly installed [at version "{version}"] [with:]"#,
            example: r#"release "ref" is freshly installed at version "1.4" with:"#,
            meaning: "Installs one of the config's Helm releases anew.",
            build: |a| {
                let (release, version) = (a.text("release")?, a.optional("version")?);
                Ok(Step::SetUp(SetUp::FreshInstall { release, version, values: a.values.clone() }))
            },
        },
        Sentence {
            pattern: r#"all "{workload}" pods share a node"#,
            example: r#"all "api" pods share a node"#,
            meaning: "Moves the pods onto one node.",
            build: |a| Ok(Step::SetUp(SetUp::ShareNode(a.subject()?))),
        },
    ],
};

pub const TRAFFIC: Group = Group {
    title: "Traffic",
    intro: "Traffic runs until the scenario ends. Only Cassandra has levels, and its default is \
        LOCAL_QUORUM.",
    sentences: &[
        Sentence {
            pattern: r#""{target}" takes requests"#,
            example: r#""api" takes requests"#,
            meaning: "Probes an HTTP target.",
            build: |a| traffic(a, Operation::Request),
        },
        Sentence {
            pattern: r#""{target}" takes writes [at {level}]"#,
            example: r#""cassandra" takes writes at LOCAL_QUORUM"#,
            meaning: "Writes to Cassandra, NATS or OpenBao.",
            build: |a| traffic(a, Operation::Write(a.write_level()?)),
        },
        Sentence {
            pattern: r#""{target}" takes reads [at {level}]"#,
            example: r#""cassandra" takes reads at LOCAL_ONE"#,
            meaning: "Reads from Cassandra or OpenBao.",
            build: |a| traffic(a, Operation::Read(a.read_level()?)),
        },
    ],
};

pub const FAULTS: Group = Group {
    title: "Faults",
    intro: "Any victim goes with any fault, except that a pod can only be killed, stopped, \
        frozen, partitioned or healed.",
    sentences: &[
        Sentence {
            pattern: "{victim} is|are cordoned",
            example: r#"a node of "api" is cordoned"#,
            meaning: "No new pod is scheduled there.",
            build: |a| fault(a, Action::Cordon),
        },
        Sentence {
            pattern: "{victim} is|are drained",
            example: "this node is drained",
            meaning: "Evicts its pods, as far as their budgets allow.",
            build: |a| fault(a, Action::Drain),
        },
        Sentence {
            pattern: "{victim} is|are killed",
            example: r#"zone "zone-a" is killed"#,
            meaning: "A node loses power. A pod gets no chance to clean up.",
            build: |a| fault(a, Action::Kill),
        },
        Sentence {
            pattern: "{victim} is|are stopped",
            example: r#"2 pods of "nats" are stopped"#,
            meaning: "A node shuts down in order. A pod is deleted gracefully.",
            build: |a| fault(a, Action::Stop),
        },
        Sentence {
            pattern: "{victim} is|are frozen",
            example: "a random zone is frozen",
            meaning: "It hangs, and resumes when it is healed.",
            build: |a| fault(a, Action::Freeze),
        },
        Sentence {
            pattern: "{victim} is|are partitioned",
            example: r#"the zone of the "nats" leader is partitioned"#,
            meaning: "It keeps running, and reaches only its fellow victims.",
            build: |a| fault(a, Action::Partition),
        },
        Sentence {
            pattern: "{victim} is|are removed",
            example: "a random node is removed",
            meaning: "It is gone with its disk, and heals as a new node.",
            build: |a| fault(a, Action::Remove),
        },
        Sentence {
            pattern: "the kubelet|kubelets of {victim} stops|stop",
            example: r#"the kubelet of a node of "api" stops"#,
            meaning: "Its pods keep running while Kubernetes loses the node.",
            build: |a| fault(a, Action::StopKubelet),
        },
        Sentence {
            pattern: r#""{workload}" is restarted"#,
            example: r#""api" is restarted"#,
            meaning: "Starts a rolling restart.",
            build: |a| Ok(Step::Disturb(Disturbance::Restart(a.subject()?))),
        },
        Sentence {
            pattern: "the stack is upgraded [with:]",
            example: "the stack is upgraded with:",
            meaning: "Upgrades to the config's stack, with these Helm values on top.",
            build: |a| Ok(Step::Disturb(Disturbance::Upgrade(a.values.clone()))),
        },
        Sentence {
            pattern: r#"the command "{command}" is run"#,
            example: r#"the command "repair" is run"#,
            meaning: "Runs one of the config's commands.",
            build: |a| Ok(Step::Disturb(Disturbance::Command(a.text("command")?))),
        },
        Sentence {
            pattern: "{victim} is|are healed",
            example: r#"zone "zone-a" is healed"#,
            meaning: "Undoes the faults on this victim.",
            build: |a| Ok(Step::Disturb(Disturbance::Heal(a.victim()?))),
        },
        Sentence {
            pattern: "everything is healed",
            example: "everything is healed",
            meaning: "Undoes every fault, and waits for nodes and store members to return.",
            build: |_| Ok(Step::Disturb(Disturbance::HealEverything)),
        },
        Sentence {
            pattern: "{duration} pass|passes",
            example: "30s pass",
            meaning: "Waits, while the traffic goes on.",
            build: |a| Ok(Step::Wait(a.duration()?)),
        },
    ],
};

fn traffic(args: &Args, operation: Operation) -> Parsed<Step> {
    Ok(Step::Traffic { target: args.text("target")?, operation })
}

fn fault(args: &Args, action: Action) -> Parsed<Step> {
    let victim = args.victim()?;
    let for_pods =
        matches!(action, Action::Kill | Action::Stop | Action::Freeze | Action::Partition);
    if victim.scope == Scope::Pod && !for_pods {
        return Err("a pod can only be killed, stopped, frozen, partitioned or healed".into());
    }
    Ok(Step::Disturb(Disturbance::Fault { victim, action }))
}
