//! The checks of keyspaces.

use crate::history::KeyspaceClaim;
use crate::sentences::{Args, Parsed, Sentence, StateClaim, Step};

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
];

fn keyspace_factor(args: &Args) -> Parsed<Step> {
    let (factor, datacenter) = (args.count("factor")? as u32, args.text("datacenter")?);
    let claim = KeyspaceClaim::Factor { factor, datacenter };
    args.state(StateClaim::Keyspaces(args.which("keyspace")?, claim))
}

fn keyspace_zones(args: &Args) -> Parsed<Step> {
    let claim = KeyspaceClaim::Zones(args.count("zones")?);
    args.state(StateClaim::Keyspaces(args.which("keyspace")?, claim))
}
