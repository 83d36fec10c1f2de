//! The checks of streams, and the victims that lead them.

use crate::history::StreamClaim;
use crate::sentences::{Args, Parsed, Role, Sentence, StateClaim, Step, VictimPhrase};

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#"stream "{stream}" has {replicas} replicas|replica [within {duration}]"#,
        example: r#"stream "orders" has 3 replicas"#,
        meaning: "As the stream is configured.",
        build: stream_replicas,
    },
    Sentence {
        pattern: "every stream has {replicas} replicas|replica [within {duration}]",
        example: "every stream has 3 replicas",
        meaning: "The same for all but the probes' own.",
        build: stream_replicas,
    },
    Sentence {
        pattern: r#"stream "{stream}" has {replicas} current replicas|replica in {zones} zones|zone [within {duration}]"#,
        example: r#"stream "orders" has 3 current replicas in 3 zones within 2m"#,
        meaning: "Counts the replicas that have caught up. One must lead.",
        build: stream_current,
    },
    Sentence {
        pattern: "every stream has {replicas} current replicas|replica in {zones} zones|zone [within {duration}]",
        example: "every stream has 3 current replicas in 3 zones",
        meaning: "The same for all but the probes' own.",
        build: stream_current,
    },
];

pub const VICTIMS: &[VictimPhrase] = &[
    VictimPhrase {
        pattern: r#"the pod|node|zone of the "{target}" leader of "{stream}""#,
        example: r#"the zone of the "nats" leader of "ORDERS""#,
        meaning: "The leader of one of the application's streams.",
        build: |a| a.member(Role::LeaderOf(a.text("stream")?)),
    },
    VictimPhrase {
        pattern: r#"the pod|node|zone of the "{target}" meta leader"#,
        example: r#"the pod of the "nats" meta leader"#,
        meaning: "The leader of JetStream's meta group, which places the streams.",
        build: |a| a.member(Role::MetaLeader),
    },
];

fn stream_replicas(args: &Args) -> Parsed<Step> {
    let claim = StreamClaim::Replicas(args.count("replicas")?);
    args.state(StateClaim::Streams(args.which("stream")?, claim))
}

fn stream_current(args: &Args) -> Parsed<Step> {
    let claim =
        StreamClaim::Current { replicas: args.count("replicas")?, zones: args.count("zones")? };
    args.state(StateClaim::Streams(args.which("stream")?, claim))
}
