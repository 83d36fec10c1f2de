//! `zonefall doctor`

use std::path::Path;

use anyhow::Result;

use super::place::Place;
use super::{Exit, Outcome, print};
use crate::cluster::error::describe;
use crate::cluster::host::Program;
use crate::cluster::{Cluster, Engine, inotify};
use crate::faults::{Journal, Testbed};
use crate::plan::config::Config;
use crate::run::provision;

pub async fn run(place: Place) -> Outcome {
    let configured = place.config.is_some() || Path::new("zonefall.yaml").exists();
    let config = configured.then(|| place.load()).transpose()?;
    let context = place
        .context
        .as_deref()
        .or(config.as_ref().and_then(|config| config.cluster.context.as_deref()));
    let mut needed = config.as_ref().map_or(["helm"].into(), provision::tools);
    let mut findings = Vec::new();
    if context.is_none() {
        needed.insert("kind");
        findings.push(("engine", true, Engine::find().await.map(|engine| engine.name().into())));
        let low = inotify::shortfalls().into_iter();
        findings.extend(low.map(|said| ("inotify", false, Err(anyhow::Error::msg(said)))));
    }
    for (tool, version) in [
        ("kind", "version"),
        ("helm", "version --short"),
        ("kubectl", "version --client"),
        ("helmfile", "--version"),
    ] {
        if needed.contains(tool) || tool == "kubectl" {
            let said = Program::new(tool).args(version.split(' ')).run().await;
            findings.push((
                tool,
                needed.contains(tool),
                said.map(|said| said.lines().next().unwrap_or_default().into()).map_err(Into::into),
            ));
        }
    }
    let sound = |findings: &[(_, bool, Result<_>)]| {
        findings.iter().all(|(_, needed, found)| !needed || found.is_ok())
    };
    if sound(&findings) && (config.is_some() || context.is_some()) {
        findings.push((
            "cluster",
            true,
            cluster(&config.unwrap_or_default(), place.context.as_deref()).await,
        ));
    }
    for (name, needed, found) in &findings {
        let (mark, text) = match found {
            Ok(text) => ("ok", text.clone()),
            Err(error) => (if *needed { "error" } else { "warning" }, describe(error)),
        };
        print(&format!("{mark:8}{name:9}{}\n", text.replace('\n', &format!("\n{:17}", ""))))?;
    }
    Ok(if sound(&findings) { Exit::Pass } else { Exit::Broken })
}

async fn cluster(config: &Config, context: Option<&str>) -> Result<String> {
    let Some(cluster) = Cluster::find(config, context).await? else {
        return Ok("not up; `zonefall run` or `zonefall up` will create it".into());
    };
    let (version, nodes) = (cluster.backend.version().await?, cluster.nodes().await?);
    Journal::open(&Testbed::real(cluster.clone(), config.clone())).await?.expect_empty()?;
    Ok(format!(
        "{}: Kubernetes {version}, {} workers in {} zones",
        cluster.context,
        nodes.workers().len(),
        nodes.zones().len()
    ))
}
