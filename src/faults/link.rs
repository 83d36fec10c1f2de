//! The faults of a link: it is cut, slow or lossy, between a victim and everyone else, one peer or a dependency.

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::Result;

use super::fault::{Effect, Fault, FaultParams, Rights};
use super::tools::link::dependency::Dependency;
use super::tools::link::{self, Entry};
use super::victims::Victims;
use super::{Injection, Injector};
use crate::cluster::rights::Need;
use crate::cluster::{Cluster, Observation};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::{Data, FaultType, Reach};
use crate::plan::sentences::{Args, Dose, Parsed, Scope, Sentence};

const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A smaller share would take too many round trips to confirm.
const LEAST_LOSS: f64 = 0.1;

/// A link fault's description. Link faults differ only in their sentence and their dose.
pub trait Wording: 'static {
    const TYPE: FaultType;
    const DEPENDENCY: Option<Dependency> = None;
}

pub struct Slow;

impl Wording for Slow {
    const TYPE: FaultType = FaultType {
        name: "slow",
        sentence: Sentence {
            pattern: "{victim} is|are slowed by {duration}",
            example: r#"zone "zone-a" is slowed by 200ms"#,
            meaning: "Its round trips to everyone else take that much longer: from 1ms to 5s.",
            build: |a| a.fault(delay(a)?),
        },
        impact: Impact::Hampers,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [0.15, 0.1, 1.2],
    };
}

pub struct DropPackets;

impl Wording for DropPackets {
    const TYPE: FaultType = FaultType {
        name: "drop-packets",
        sentence: Sentence {
            pattern: "{victim} loses|lose {percent} of its|their packets",
            example: r#"a pod of "api" loses 20% of its packets"#,
            meaning: "That share of what it sends to everyone else is dropped, at random.",
            build: |a| a.fault(loss(a, "is partitioned")?),
        },
        impact: Impact::Hampers,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [0.3, 0.1, 0.9],
    };
}

pub struct CutLink;

impl Wording for CutLink {
    const TYPE: FaultType = FaultType {
        name: "cut-link",
        sentence: Sentence {
            pattern: "the link between {victim} and {peer} is cut",
            example: r#"the link between zone "zone-a" and zone "zone-b" is cut"#,
            meaning: "Both still reach everyone else, Kubernetes included.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Impairs,
        reach: Reach::Link,
        data: Data::Kept,
        odds: [0.35, 0.35, 0.35],
    };
}

pub struct SlowLink;

impl Wording for SlowLink {
    const TYPE: FaultType = FaultType {
        name: "slow-link",
        sentence: Sentence {
            pattern: "the link between {victim} and {peer} is slowed by {duration}",
            example: "the link between a random zone and another zone is slowed by 50ms",
            meaning: "Round trips between the two take that much longer.",
            build: |a| a.fault(delay(a)?),
        },
        impact: Impact::Impairs,
        reach: Reach::Link,
        data: Data::Kept,
        odds: [0.08, 0.05, 0.5],
    };
}

pub struct DropLinkPackets;

impl Wording for DropLinkPackets {
    const TYPE: FaultType = FaultType {
        name: "drop-link-packets",
        sentence: Sentence {
            pattern: "the link between {victim} and {peer} loses {percent} of its packets",
            example: r#"the link between a pod of "api" and every pod of "nats" loses 5% of its packets"#,
            meaning: "That share of what the first sends to the second is dropped, at random.",
            build: |a| a.fault(loss(a, "is cut")?),
        },
        impact: Impact::Impairs,
        reach: Reach::Link,
        data: Data::Kept,
        odds: [0.08, 0.05, 0.5],
    };
}

pub struct LoseApi;

impl Wording for LoseApi {
    const TYPE: FaultType = FaultType {
        name: "lose-api",
        sentence: Sentence {
            pattern: "{victim} loses|lose the Kubernetes API",
            example: r#"every pod of "db" loses the Kubernetes API"#,
            meaning: "Its pods get no answer from the API server, while their kubelets still do.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Impairs,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [0.15, 0.1, 0.05],
    };
    const DEPENDENCY: Option<Dependency> = Some(Dependency::Api);
}

pub struct LoseDns;

impl Wording for LoseDns {
    const TYPE: FaultType = FaultType {
        name: "lose-dns",
        sentence: Sentence {
            pattern: "{victim} loses|lose DNS",
            example: r#"a pod of "api" loses DNS"#,
            meaning: "Its pods' lookups get no answer.",
            build: |a| a.fault(Dose::Whole),
        },
        impact: Impact::Hampers,
        reach: Reach::NodesOrPods,
        data: Data::Kept,
        odds: [0.2, 0.05, 0.3],
    };
    const DEPENDENCY: Option<Dependency> = Some(Dependency::Dns);
}

fn delay(args: &Args) -> Parsed<Dose> {
    match args.duration()? {
        delay if delay <= LONGEST_DELAY => Ok(Dose::Delay(delay)),
        _ => {
            Err(format!("`{}` is longer than the limit of 5s for a delay", args.text("duration")?))
        }
    }
}

/// `total` is the phrase to suggest instead of a loss of 100%.
fn loss(args: &Args, total: &str) -> Parsed<Dose> {
    match args.percent() {
        Ok(100.0) => Err(format!("to lose every packet, write `{total}`")),
        Ok(percent) if percent >= LEAST_LOSS => Ok(Dose::Loss(percent)),
        _ => Err(format!(
            "`{}` is no share of packets; write one from 0.1% to below 100%, such as 20%",
            args.text("percent")?
        )),
    }
}

pub struct Link<W>(PhantomData<W>);

impl<W: Wording> Fault for Link<W> {
    const TYPE: FaultType = W::TYPE;

    type Entry = Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        Ok(&[Need::Privileged])
    }

    async fn prepare(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<()> {
        match W::DEPENDENCY {
            Some(dependency) => dependency.prepare(injector, victims, order).await,
            None => link::prepare(injector, victims, order).await,
        }
    }

    async fn inject(
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<Injection> {
        match W::DEPENDENCY {
            Some(dependency) => dependency.inject(injector, victims, order).await,
            None => link::inject(injector, victims, order).await,
        }
    }

    async fn confirm(entry: &Entry, cluster: &Cluster) -> Result<Observation> {
        entry.confirm(cluster).await
    }

    async fn undo(entry: &Entry, cluster: &Cluster) -> Result<()> {
        entry.undo(cluster).await
    }

    fn effect(entry: &Entry) -> Effect {
        entry.effect()
    }
}
