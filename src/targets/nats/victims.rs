//! The victims that lead a stream or the meta group.

use crate::plan::sentences::{Role, VictimPhrase};

pub const VICTIMS: &[VictimPhrase] = &[
    VictimPhrase {
        pattern: r#"the pod|node|zone of the "{target}" leader of "{stream}""#,
        example: r#"the zone of the "nats" leader of "ORDERS""#,
        meaning: "The leader of one of the application's streams or queues, or of a topic's first partition.",
        build: |a| a.member(Role::LeaderOf(a.text("stream")?)),
    },
    VictimPhrase {
        pattern: r#"the pod|node|zone of the "{target}" meta leader"#,
        example: r#"the pod of the "nats" meta leader"#,
        meaning: "The leader of JetStream's meta group, which places the streams.",
        build: |a| a.member(Role::MetaLeader),
    },
];
