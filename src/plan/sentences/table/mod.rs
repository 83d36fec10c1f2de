//! The sentences other than checks, and the phrases that name a victim.

mod actions;

pub use actions::FAULTS;

use super::args::{Args, Parsed};
use super::{Pick, Role, Scope, Step};
use crate::cluster::spec::ObjectName;

/// A pattern, in the notation of [`super::pattern`], with its documentation and its parser.
pub struct Phrase<T> {
    pub pattern: &'static str,
    pub example: &'static str,
    pub meaning: &'static str,
    pub build: fn(&Args) -> Parsed<T>,
}

pub type Sentence = Phrase<Step>;
pub type VictimPhrase = Phrase<Pick>;

/// Sentences that the manual shows together.
pub struct Group {
    pub title: &'static str,
    pub intro: &'static str,
    pub sentences: &'static [&'static [Sentence]],
}

pub static ACTIONS: &[Group] = &[actions::SET_UP, actions::TRAFFIC, FAULTS, actions::HOLES];

pub static VICTIMS: &[VictimPhrase] = &[
    VictimPhrase {
        pattern: r#"zone|node|pod "{name}""#,
        example: r#"zone "zone-a""#,
        meaning: "By name. A pod is `namespace/name`.",
        build: |a| match a.scope()? {
            Scope::Pod => Ok(Pick::Named(ObjectName::parse(&a.text("name")?)?.to_string())),
            _ => Ok(Pick::Named(a.text("name")?)),
        },
    },
    VictimPhrase {
        pattern: "this zone|node",
        example: "this zone",
        meaning: "The one whose turn it is under `@each-zone` or `@each-node`.",
        build: |_| Ok(Pick::This),
    },
    VictimPhrase {
        pattern: "a random zone|node",
        example: "a random zone",
        meaning: "Chosen by `--seed`.",
        build: |_| Ok(Pick::Random),
    },
    VictimPhrase {
        pattern: "another zone|node",
        example: "another zone",
        meaning: "One that no earlier fault of the scenario has hit.",
        build: |_| Ok(Pick::Another),
    },
    VictimPhrase {
        pattern: r#"a pod|node|zone of "{workload}""#,
        example: r#"a pod of "api""#,
        meaning: "One of its pods, or a node or zone that holds one.",
        build: |a| Ok(Pick::Of { subject: a.subject()?, count: 1 }),
    },
    VictimPhrase {
        pattern: r#"{count} pods|nodes|zones|pod|node|zone of "{workload}""#,
        example: r#"2 pods of "nats""#,
        meaning: "Several, at the same moment.",
        build: |a| match a.count("count")? {
            0 => Err("a fault needs at least 1 victim".into()),
            count => Ok(Pick::Of { subject: a.subject()?, count }),
        },
    },
    VictimPhrase {
        pattern: r#"every pod of "{workload}""#,
        example: r#"every pod of "api""#,
        meaning: "All its pods that run, ready or not, at the same moment.",
        build: |a| Ok(Pick::Every(a.subject()?)),
    },
    VictimPhrase {
        pattern: r#"the pod|node|zone of a pod labelled|labeled "{label}""#,
        example: r#"the zone of a pod labelled "role=primary""#,
        meaning: "One of the stack's ready pods with this label, or where it runs. It is an error if no pod has it.",
        build: |a| a.label().map(|(key, value)| Pick::PodLabelled { key, value }),
    },
    VictimPhrase {
        pattern: r#"a pod labelled|labeled "{label}""#,
        example: r#"a pod labelled "role=primary""#,
        meaning: "The same as `the pod of` it.",
        build: |a| a.label().map(|(key, value)| Pick::PodLabelled { key, value }),
    },
    VictimPhrase {
        pattern: r#"the zone|node with the most "{workload}" pods"#,
        example: r#"the zone with the most "api" pods"#,
        meaning: "The one whose loss hurts it most.",
        build: |a| Ok(Pick::Fullest(a.subject()?)),
    },
    VictimPhrase {
        pattern: r#"the pod|node|zone of the "{target}" leader"#,
        example: r#"the node of the "nats" leader"#,
        meaning: "The leader or primary of what the probes write to. In NATS that is their own stream.",
        build: |a| a.member(Role::Leader),
    },
    VictimPhrase {
        pattern: r#"the pod|node|zone of a "{target}" follower"#,
        example: r#"the pod of a "nats" follower"#,
        meaning: "Another member that holds what the probe writes.",
        build: |a| a.member(Role::Follower),
    },
    VictimPhrase {
        pattern: r#"the pod|node|zone named by the command "{command}""#,
        example: r#"the zone named by the command "repair""#,
        meaning: "One of the config's commands prints a pod, as `name` or `namespace/name`, on its last line. This gives any system a leader.",
        build: |a| Ok(Pick::ByCommand(a.text("command")?)),
    },
    VictimPhrase {
        pattern: r#"the node|zone of pod "{name}""#,
        example: r#"the zone of pod "cassandra-system/cassandra-0""#,
        meaning: "Where that pod runs.",
        build: |a| Ok(Pick::HostOf(ObjectName::parse(&a.text("name")?)?)),
    },
    VictimPhrase {
        pattern: r#"the nodes labelled|labeled "{label}""#,
        example: r#"the nodes labelled "rack=r1""#,
        meaning: "Every worker with this label, at the same moment.",
        build: |a| a.label().map(|(key, value)| Pick::Labelled { key, value }),
    },
];
