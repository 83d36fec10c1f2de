//! The checks of what became of the probes' writes.

use super::{Args, Group, Parsed, Sentence};
use crate::sentences::{Claim, Step};

pub const DURABILITY: Group = Group {
    title: "Durability",
    intro: "A write is lost if it was acknowledged and stays missing, though newer writes can be \
        read and no more turn up. These checks wait for Kubernetes to react, and for a rollout to end. \
        The level is that of the read-back from Cassandra, by default the level of the write.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: "no acknowledged write is lost [at {level}] [within {duration}]",
            example: "no acknowledged write is lost",
            meaning: "Every acknowledged write is read back. With `within`, a missing one has that long to show.",
            build: |a| durability(a, false),
        },
        Sentence {
            pattern: "acknowledged writes are lost [at {level}]",
            example: "acknowledged writes are lost at LOCAL_ONE",
            meaning: "At least one is not.",
            build: |a| durability(a, true),
        },
        Sentence {
            pattern: "at most {duration} of acknowledged writes are|is lost",
            example: "at most 15s of acknowledged writes are lost",
            meaning: "A target's lost writes were all acknowledged within so long a span: a recovery point objective.",
            build: |a| Ok(Step::Check(Claim::BoundedLoss(a.millis()?))),
        },
    ],
};

pub const CONSISTENCY: Group = Group {
    title: "Consistency",
    intro: "Whether a store's members and clients agree. The checks of stale reads and of elections \
        wait for a window to close, as those of availability do.",
    elsewhere: Vec::new,
    sentences: &[
        Sentence {
            pattern: "no read is stale",
            example: "no read is stale",
            meaning: "After `takes writes and reads`: no read missed a write that any agent had had acknowledged before it began.",
            build: |_| Ok(Step::Check(Claim::Staleness { expect_stale: false })),
        },
        Sentence {
            pattern: "reads are stale",
            example: "reads are stale",
            meaning: "At least one did.",
            build: |_| Ok(Step::Check(Claim::Staleness { expect_stale: true })),
        },
        Sentence {
            pattern: r#"every member of "{target}" holds every acknowledged write [within {duration}]"#,
            example: r#"every member of "cassandra" holds every acknowledged write within 2m"#,
            meaning: "Each member, asked on its own, has them all, and no two differ. It waits up to 60 s, or as long as `within` says.",
            build: |a| {
                Ok(Step::Check(Claim::Replicas { target: a.text("target")?, within: a.within()? }))
            },
        },
        Sentence {
            pattern: r#""{target}" holds no election"#,
            example: r#""kv" holds no election"#,
            meaning: "Its leader and term at the window's end are those of its start.",
            build: |a| Ok(Step::Check(Claim::NoElection(a.text("target")?))),
        },
    ],
};

fn durability(args: &Args, expect_loss: bool) -> Parsed<Step> {
    // It replaces the level of a write, so it is only for stores whose writes have one.
    let level =
        args.level("read", |levels| if levels.write.is_empty() { &[] } else { levels.read })?;
    let within = args.optional("duration")?.map(|_| args.duration()).transpose()?;
    Ok(Step::Check(Claim::Durability { expect_loss, level, within }))
}
