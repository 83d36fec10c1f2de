//! The sentences that do something.

use super::{Args, Group, Parsed, Sentence};
use crate::plan::faults::RESTART;
use crate::plan::sentences::{Disturbance, Hole, SetUp, Step};
use crate::plan::targets::Work;

pub const SET_UP: Group = Group {
    title: "Set-up",
    intro: "Each is undone after the scenario, and what it leaves is the baseline. All but the \
        first must come before the first fault. A table of values has two columns, a Helm \
        key and its value, and needs no header.",
    sentences: &[&[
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
    ]],
};

pub const TRAFFIC: Group = Group {
    title: "Traffic",
    intro: "Traffic runs until the scenario ends. Cassandra has levels, and its default is \
        LOCAL_QUORUM. etcd's reads are `linearizable`, which is the default, or `serializable`.",
    sentences: &[&[
        Sentence {
            pattern: r#""{target}" takes requests"#,
            example: r#""api" takes requests"#,
            meaning: "Probes an HTTP, gRPC or TCP target.",
            build: |a| traffic(a, Work::Request),
        },
        Sentence {
            pattern: r#""{target}" takes writes [at {level}]"#,
            example: r#""cassandra" takes writes at LOCAL_QUORUM"#,
            meaning: "Writes to a store, or through an HTTP target that has `write` and `read`.",
            build: |a| traffic(a, Work::Write(a.level("write", |levels| levels.write)?)),
        },
        Sentence {
            pattern: r#""{target}" takes reads [at {level}]"#,
            example: r#""cassandra" takes reads at LOCAL_ONE"#,
            meaning: "Reads from any of those but NATS, RabbitMQ and Kafka.",
            build: |a| traffic(a, Work::Read(a.level("read", |levels| levels.read)?)),
        },
        Sentence {
            pattern: r#""{target}" takes writes and reads [at {level}]"#,
            example: r#""kv" takes writes and reads at serializable"#,
            meaning: "Each agent writes, and reads what it and the others wrote. The level is that of the reads, and of the writes where they can have it.",
            build: |a| {
                let work = Work::Read(a.level("read", |levels| levels.read)?);
                Ok(Step::Traffic {
                    target: a.text("target")?,
                    work,
                    writes: Some(Work::Write(None)),
                    rate: None,
                })
            },
        },
        Sentence {
            pattern: r#""{target}" takes {rate} requests|request a|per second"#,
            example: r#""api" takes 400 requests a second"#,
            meaning: "Starts requests at this rate, which the agents share. Said again, it changes the rate.",
            build: |a| traffic(a, Work::Request),
        },
        Sentence {
            pattern: r#""{target}" takes {rate} writes|write a|per second [at {level}]"#,
            example: r#""nats" takes 150 writes a second"#,
            meaning: "The same for writes.",
            build: |a| traffic(a, Work::Write(a.level("write", |levels| levels.write)?)),
        },
        Sentence {
            pattern: r#""{target}" takes {rate} reads|read a|per second [at {level}]"#,
            example: r#""cassandra" takes 100 reads a second"#,
            meaning: "The same for reads.",
            build: |a| traffic(a, Work::Read(a.level("read", |levels| levels.read)?)),
        },
    ]],
};

pub const FAULTS: Group = Group {
    title: "Faults",
    intro: "Any victim goes with any fault, except that a pod can only be killed, stopped, \
        frozen, partitioned or healed, or have a fault of its network, its CPU or its memory. `{peer}` is a second victim.",
    sentences: &[&[
        RESTART.sentence,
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
            pattern: "the link between {victim} and {peer} is healed",
            example: r#"the link between zone "zone-a" and zone "zone-b" is healed"#,
            meaning: "Undoes the faults of this link alone. To heal either end undoes them too.",
            build: |a| Ok(Step::Disturb(Disturbance::HealLink(a.ends()?))),
        },
        Sentence {
            pattern: "everything is healed",
            example: "everything is healed",
            meaning: "Undoes every fault, and waits for nodes and store members to return. A fault that no wait or window has followed first lasts 30 s.",
            build: |_| Ok(Step::Disturb(Disturbance::HealEverything)),
        },
        Sentence {
            pattern: "everything begins to heal",
            example: "everything begins to heal",
            meaning: "The same, but it waits only for the nodes. So the next fault falls while members start, vote or catch up.",
            build: |_| Ok(Step::Disturb(Disturbance::BeginToHeal)),
        },
        Sentence {
            pattern: "{duration} pass|passes",
            example: "30s pass",
            meaning: "Waits, while the traffic goes on.",
            build: |a| Ok(Step::Wait(a.duration()?)),
        },
    ]],
};

/// The number of trials grows exponentially with this, and longer scenarios are better written by hand.
const MOST_FAULTS: usize = 5;

pub const HOLES: Group = Group {
    title: "Holes",
    intro: "A scenario with one of these in it is a promise. `zonefall explore` searches for faults \
        that fit the hole and break the promise. `zonefall run` fills the hole once, by the seed.",
    sentences: &[&[
        Sentence {
            pattern: "anything happens to one pod|node|zone",
            example: "anything happens to one zone",
            meaning: "Any one fault on it, or on something within it.",
            build: |a| Ok(Step::Hole(Hole::Anything(a.scope()?))),
        },
        Sentence {
            pattern: r#"anything happens to one pod of "{workload}""#,
            example: r#"anything happens to one pod of "api""#,
            meaning: "Any one fault on one of its pods, or its rolling restart.",
            build: |a| Ok(Step::Hole(Hole::PodOf(a.subject()?))),
        },
        Sentence {
            pattern: "up to {count} faults|fault happen|happens",
            example: "up to 2 faults happen",
            meaning: "From 1 to 5 faults on any victims, together or with heals between them.",
            build: |a| match a.count("count")? {
                count @ 1..=MOST_FAULTS => Ok(Step::Hole(Hole::UpTo(count))),
                _ => Err(format!("a hole takes from 1 to {MOST_FAULTS} faults")),
            },
        },
    ]],
};

fn traffic(args: &Args, work: Work) -> Parsed<Step> {
    let rate = match args.optional("rate")?.map(|_| args.count("rate")).transpose()? {
        Some(0) => return Err("a rate must be at least 1 a second".into()),
        rate => rate.map(|rate| rate as u32),
    };
    Ok(Step::Traffic { target: args.text("target")?, work, writes: None, rate })
}
