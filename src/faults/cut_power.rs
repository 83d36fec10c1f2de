//! A node loses power, and with it all that was not synced to its disk.

use anyhow::Result;
use futures::future::try_join_all;

use super::fault::{Effect, Fault, ONLY_ON_KIND, Order, Rights};
use super::kill::{self, Kill};
use super::means::{disk, power, tool};
use super::on_node::{Job, SYNCED, UNSYNCED};
use super::victims::Victims;
use super::{Injector, Landing};
use crate::cluster::disk::{FOLDER, IMAGE, MOUNT};
use crate::cluster::{Cluster, Engine, Observation, nothing_in};
use crate::configuration::Config;
use crate::history::Action;
use crate::sentences::{Scope, Sentence};

/// Follows [`MOUNT`]. Prints those of the files `$4` and `$5` that hold the text `$3`.
const CANARIES: &str =
    r#"for name in "$4" "$5"; do ! grep -qsF "$3" "$2/$name" || echo "$name"; done"#;

pub struct CutPower;

impl Fault for CutPower {
    const ACTION: Action = Action::CutPower;
    const SENTENCE: Sentence = Sentence {
        pattern: "{victim} loses|lose power",
        example: r#"3 nodes of "nats" lose power"#,
        meaning: "As killed, and what was not synced to its volumes is gone. It takes `cluster.disk`.",
        build: |a| a.fault(Action::CutPower),
    };
    const HITS_PODS: bool = false;

    type Entry = kill::Entry;

    fn rights(_: Scope, _: &Config) -> Rights {
        ONLY_ON_KIND
    }

    async fn prepare(injector: &mut Injector<'_>, victims: &Victims, _: &Order) -> Result<()> {
        disk::prepare(injector, victims).await
    }

    async fn inject(injector: &mut Injector<'_>, victims: &Victims, _: &Order) -> Result<Landing> {
        let (engine, nodes) = (power::engine(injector.cluster)?, &victims.nodes);
        let text = format!("{:016x}", fastrand::u64(..));
        let on_all =
            async |job| try_join_all(nodes.iter().map(|node| tool::run(engine, node, &job))).await;
        on_all(Job::Canary(text.clone())).await?;
        injector.note(kill::entries(injector.cluster, nodes).await?).await?;
        on_all(Job::CutPower(text.clone())).await?;
        power::kill(engine, nodes).await?;
        let looks = try_join_all(nodes.iter().map(|node| look(engine, node, &text))).await?;
        let mut landing = Landing::gone(
            "link down, power off; an unsynced canary is gone, a synced one is not",
            victims,
        );
        landing.seen =
            nothing_in(looks.into_iter().filter_map(Result::err).collect()).and(landing.seen);
        Ok(landing)
    }

    async fn confirm(entry: &Self::Entry, cluster: &Cluster) -> Result<Observation> {
        Kill::confirm(entry, cluster).await
    }

    async fn undo(entry: &Self::Entry, cluster: &Cluster, config: &Config) -> Result<()> {
        Kill::undo(entry, cluster, config).await
    }

    fn effect(entry: &Self::Entry) -> Effect {
        Kill::effect(entry)
    }
}

/// Reads the canaries on the disk of a node that is off, from a container that has its volumes.
async fn look(engine: Engine, node: &str, text: &str) -> Result<Observation> {
    let image = engine.inspect(node, "{{.Image}}").await?;
    let run = engine.program().args(["run", "--rm", "--privileged", "--network", "none"]);
    let run = run.args(["--volumes-from", node, "--entrypoint", "sh", &image, "-euc"]);
    let script = format!("{MOUNT}{CANARIES}");
    let kept = run.args([&script, "sh", IMAGE, FOLDER, text, SYNCED, UNSYNCED]).run().await?;
    Ok(judge(node, &kept))
}

fn judge(node: &str, kept: &str) -> Observation {
    match [SYNCED, UNSYNCED].map(|name| kept.lines().any(|line| line == name)) {
        [true, false] => Ok(()),
        [false, _] => Err(format!("the disk of {node} lost a canary that was synced")),
        [_, true] => Err(format!("the disk of {node} kept a canary that was not synced")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_that_keeps_too_much_or_too_little_has_not_landed() {
        let both = format!("{SYNCED}\n{UNSYNCED}");
        assert_eq!([SYNCED, &both, ""].map(|kept| judge("n", kept).is_ok()), [true, false, false]);
    }
}
