//! The sentences about how a store is replicated. [`super::state`] gathers their evidence.

use super::Parsed;
use super::state::StateClaim;
use crate::model::checks::{KeyspaceClaim, StandbyClaim, StreamClaim};
use crate::plan::sentences::{Args, Sentence, Step};

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#"keyspace "{keyspace}" has replication factor {factor} in datacenter "{datacenter}" [within {duration}]"#,
        example: r#"keyspace "nvcf_api" has replication factor 3 in datacenter "ncp""#,
        meaning: "As Cassandra reports it. The datacenter must have a member.",
        build: keyspace_factor,
    },
    Sentence {
        pattern: r#"every application keyspace has replication factor {factor} in datacenter "{datacenter}" [within {duration}]"#,
        example: r#"every application keyspace has replication factor 3 in datacenter "ncp""#,
        meaning: "The same for all but Cassandra's and the probes' own.",
        build: keyspace_factor,
    },
    Sentence {
        pattern: r#"keyspace "{keyspace}" has a replica of every row in {zones} zones|zone [within {duration}]"#,
        example: r#"keyspace "nvcf_api" has a replica of every row in 3 zones"#,
        meaning: "Tokens and racks assign the worst-placed row to members in this many zones, \
                and a sample of each table's rows can be read through every member.",
        build: keyspace_zones,
    },
    Sentence {
        pattern: "every application keyspace has a replica of every row in {zones} zones|zone [within {duration}]",
        example: "every application keyspace has a replica of every row in 3 zones",
        meaning: "The same for all but Cassandra's and the probes' own.",
        build: keyspace_zones,
    },
    Sentence {
        pattern: r#"stream|queue|topic "{stream}" has {replicas} replicas|replica [within {duration}]"#,
        example: r#"stream "orders" has 3 replicas"#,
        meaning: "As the stream is configured.",
        build: stream_replicas,
    },
    Sentence {
        pattern: "every stream|queue|topic has {replicas} replicas|replica [within {duration}]",
        example: "every stream has 3 replicas",
        meaning: "The same for all but the probes' own.",
        build: stream_replicas,
    },
    Sentence {
        pattern: r#"stream|queue|topic "{stream}" has {replicas} current replicas|replica in {zones} zones|zone [within {duration}]"#,
        example: r#"stream "orders" has 3 current replicas in 3 zones within 2m"#,
        meaning: "Counts the replicas that have caught up. One must lead.",
        build: stream_current,
    },
    Sentence {
        pattern: "every stream|queue|topic has {replicas} current replicas|replica in {zones} zones|zone [within {duration}]",
        example: "every stream has 3 current replicas in 3 zones",
        meaning: "The same for all but the probes' own.",
        build: stream_current,
    },
    Sentence {
        pattern: r#""{target}" has {voters} voters|voter [within {duration}]"#,
        example: r#""openbao" has 3 voters"#,
        meaning: "Counts the healthy voters of OpenBao, etcd, MongoDB, Galera or Group Replication. One must lead.",
        build: |a| {
            StateClaim::Voters { target: a.text("target")?, voters: a.count("voters")? }.step(a)
        },
    },
    Sentence {
        pattern: r#""{target}" has {standbys} standbys|standby [within {duration}]"#,
        example: r#""db" has 2 standbys"#,
        meaning: "Counts the standbys or replicas that stream from the primary of PostgreSQL, MySQL or Redis.",
        build: |a| standbys(a, StandbyClaim::All(a.count("standbys")?)),
    },
    Sentence {
        pattern: r#""{target}" has {standbys} synchronous standbys|standby [within {duration}]"#,
        example: r#""db" has 1 synchronous standby"#,
        meaning: "Counts the standbys that must have a write before it is acknowledged.",
        build: |a| standbys(a, StandbyClaim::Synchronous(a.count("standbys")?)),
    },
];

fn keyspace_factor(args: &Args) -> Parsed<Step> {
    let (factor, datacenter) = (args.count("factor")? as u32, args.text("datacenter")?);
    let claim = KeyspaceClaim::Factor { factor, datacenter };
    StateClaim::Keyspaces(args.which("keyspace")?, claim).step(args)
}

fn keyspace_zones(args: &Args) -> Parsed<Step> {
    let claim = KeyspaceClaim::Zones(args.count("zones")?);
    StateClaim::Keyspaces(args.which("keyspace")?, claim).step(args)
}

fn stream_replicas(args: &Args) -> Parsed<Step> {
    let claim = StreamClaim::Replicas(args.count("replicas")?);
    StateClaim::Streams(args.which("stream")?, claim).step(args)
}

fn stream_current(args: &Args) -> Parsed<Step> {
    let claim =
        StreamClaim::Current { replicas: args.count("replicas")?, zones: args.count("zones")? };
    StateClaim::Streams(args.which("stream")?, claim).step(args)
}

fn standbys(args: &Args, claim: StandbyClaim) -> Parsed<Step> {
    StateClaim::Standbys { target: args.text("target")?, claim }.step(args)
}
