//! A power cut of nodes that have disks: each loses what it had not synced, and canaries prove it.

use anyhow::Result;
use futures::future::try_join_all;

use super::{helper, power};
use crate::cluster::disk::{BOTH, MOUNT};
use crate::cluster::{Engine, Observation, nothing_in};
use crate::faults::on_node::{Job, SYNCED, UNSYNCED};
use crate::faults::victims::Victims;
use crate::faults::{Injection, Injector, kill};

/// Prints the path of each canary that holds the text `$1`. `$2` is [`MOUNT`], `$3` and `$4` are the
/// canaries' names, and the rest are the images and their folders.
const CANARIES: &str = r#"
text=$1 mount=$2 synced=$3 unsynced=$4
shift 4
while [ $# -gt 0 ]; do
  sh -euc "$mount" sh "$1" "$2"
  grep -lsF "$text" "$2/$synced" "$2/$unsynced" || true
  shift 2
done
"#;

/// Leaves a synced canary on each of the nodes' disks.
pub async fn prepare(injector: &Injector<'_>, nodes: &[String]) -> Result<()> {
    let engine = power::engine(injector.cluster)?;
    helper::provide(injector, nodes).await?;
    let mark = async |node: &String| {
        helper::run(engine, node, &Job::Canary(text(engine, node).await?)).await
    };
    try_join_all(nodes.iter().map(mark)).await.map(drop)
}

pub async fn inject(injector: &mut Injector<'_>, victims: &Victims) -> Result<Injection> {
    let (engine, nodes) = (power::engine(injector.cluster)?, &victims.nodes);
    let texts = try_join_all(nodes.iter().map(|node| text(engine, node)));
    let (texts, entries) = tokio::try_join!(texts, kill::entries(injector.cluster, nodes))?;
    injector.note(entries).await?;
    let each = || nodes.iter().zip(&texts);
    let cut = async |(node, text): (&String, &String)| {
        helper::run(engine, node, &Job::CutPower(text.clone())).await
    };
    try_join_all(each().map(cut)).await?;
    power::kill(engine, nodes).await?;
    let looks = try_join_all(each().map(|(node, text)| look(engine, node, text))).await?;
    let seen = "link down, power off; an unsynced canary is gone, a synced one is not";
    let mut landing = Injection::gone(seen, victims);
    landing.seen =
        nothing_in(looks.into_iter().filter_map(Result::err).collect()).and(landing.seen);
    Ok(landing)
}

/// A canary's text is its node's boot time, which distinguishes it from the canaries of earlier cuts.
async fn text(engine: Engine, node: &str) -> Result<String> {
    engine.inspect(node, "{{.State.StartedAt}}").await
}

/// Reads the canaries on the disks of a node that is off, from a container that has its volumes.
async fn look(engine: Engine, node: &str, text: &str) -> Result<Observation> {
    let image = engine.inspect(node, "{{.Image}}").await?;
    let run = engine.program().args(["run", "--rm", "--privileged", "--network", "none"]);
    let run = run.args(["--volumes-from", node, "--entrypoint", "sh", &image, "-euc"]);
    let run = run.args([CANARIES, "sh", text, MOUNT, SYNCED, UNSYNCED]);
    let kept = run.args(BOTH.iter().flat_map(|disk| [disk.image, disk.folder])).run().await?;
    Ok(judge(node, &kept))
}

fn judge(node: &str, kept: &str) -> Observation {
    let count = |name| kept.lines().filter(|path| path.ends_with(name)).count();
    match (count(SYNCED) == BOTH.len(), count(UNSYNCED)) {
        (true, 0) => Ok(()),
        (false, _) => Err(format!("a disk of {node} lost a canary that was synced")),
        (true, _) => Err(format!("a disk of {node} kept a canary that was not synced")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_that_keeps_too_much_or_too_little_on_either_disk_has_not_landed() {
        let (one, both) = (format!("/a/{SYNCED}"), format!("/a/{SYNCED}\n/b/{SYNCED}"));
        let more = format!("{both}\n/b/{UNSYNCED}");
        let landed = [&both, &more, &one, ""].map(|kept| judge("n", kept).is_ok());
        assert_eq!(landed, [true, false, false, false]);
    }
}
