//! Turns a snapshot into a folder in which `zonefall run` replays its worst loss on kind.

mod choice;
mod command;
mod feature;
mod nodes;
mod stand_in;

pub use command::{Args, run};

use anyhow::Result;
use serde_json::{Value, json};

use crate::audit::{self, Cluster, Options};
use crate::cluster::spec::ObjectName;
use choice::Choice;
use nodes::Nodes;
use stand_in::StandIn;

/// Not the default name, so that a replay never reuses a cluster of another shape.
const CLUSTER: &str = "zonefall-replay";

/// Which part of a snapshot to replay.
pub struct Scope {
    /// Workloads that the replay must include. If this and `namespaces` are empty, any may be chosen.
    pub workloads: Vec<ObjectName>,
    pub namespaces: Vec<String>,
    /// How many nodes may hold pods.
    pub max_nodes: usize,
    /// An image that has Python 3.
    pub image: String,
}

/// A replay's files, and what to tell the user.
pub struct Replay {
    /// Paths within the folder, and their text.
    pub files: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
}

/// Plans a replay. Every error is caused by bad input.
pub fn plan(cluster: &Cluster, options: &Options, scope: &Scope) -> Result<Replay> {
    let report = audit::run(cluster, options, None);
    let choice = Choice::new(cluster, &report, scope)?;
    let nodes = Nodes::new(cluster, &choice.workloads, &options.zone_label);
    let stand_ins = StandIn::all(cluster, &choice.workloads, &nodes, &scope.image);

    let targets = stand_ins.iter().map(|one| (one.name.clone(), one.target()));
    let config = json!({
        "cluster": {"kind": "kind.yaml", "name": CLUSTER, "zone_label": nodes::key(&options.zone_label)},
        "stack": [{"manifests": ["placement.yaml", "workloads.yaml"]}],
        "targets": targets.collect::<serde_json::Map<_, _>>(),
    });
    let mut placement = stand_in::namespaces(cluster, &choice.workloads);
    placement.extend(stand_ins.iter().flat_map(StandIn::placement));
    let mut workloads: Vec<_> = stand_ins.iter().flat_map(StandIn::workload).collect();
    workloads.extend(stand_in::budgets(cluster, &choice.workloads));
    let files = vec![
        ("zonefall.yaml", yaml("Run `zonefall run` in this folder.", &[config])?),
        (
            "kind.yaml",
            yaml("The snapshot's nodes that matter to the replay.", &[nodes.kind_config()?])?,
        ),
        ("placement.yaml", yaml(PLACEMENT, &placement)?),
        (
            "workloads.yaml",
            yaml("Stand-ins with the snapshot's rules. Try a fix here.", &workloads)?,
        ),
        ("features/replay.feature", feature::write(&choice, &stand_ins, &nodes)),
    ];

    let mut notes = vec![choice.prediction()];
    notes.extend(nodes.renamed().map(|(old, new)| format!("{new} stands for {old}")));
    notes.extend(stand_ins.iter().filter_map(StandIn::shortfall));
    if choice.left_out > 0 {
        notes.push(format!(
            "workloads left out to keep it small: {}; --workload adds one",
            choice.left_out
        ));
    }
    Ok(Replay { files, notes })
}

const PLACEMENT: &str = "The pods, each on the node that it had. The controllers in workloads.yaml \
    adopt them.";

fn yaml(comment: &str, documents: &[Value]) -> Result<String> {
    let texts = documents.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
    Ok(format!("# {comment}\n{}", texts.join("---\n")))
}
