//! `zonefall up`

use anyhow::Result;

use super::place::{Overrides, Place};
use super::{Exit, Outcome, print};
use crate::cluster::{Cluster, Lease, no_cluster};
use crate::deploy::{READY, Stack, until_healthy};
use crate::error::BadInput;
use crate::faults::Journal;
use crate::host::{Interrupt, command_line, progress};
use crate::runner::site;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    overrides: Overrides,
}

pub async fn run(Args { place, overrides }: Args) -> Outcome {
    let config = place.load()?;
    let interrupt = Interrupt::listen()?;
    let cluster =
        match (place.context.as_ref().or(config.cluster.context.as_ref()), &config.cluster.kind) {
            (Some(context), _) if overrides.deploy => Cluster::existing(context, &config).await?,
            (Some(context), _) => {
                return Err(BadInput(format!(
                "zonefall did not create the cluster `{context}`; deploying to it takes --deploy"
            ))
            .into());
            }
            (None, Some(topology)) => site::provision(&config, topology, &interrupt).await?.0,
            (None, None) => return Err(no_cluster().into()),
        };
    let lease = interrupt.or(Lease::take(&cluster)).await?;
    let stack = Stack { cluster: &cluster, config: &config, overrides: &overrides.values() };
    let deployed = interrupt.or(deploy(stack)).await;
    deployed.and(lease.release(false).await)?;
    progress::say("the stack is ready");
    if let Some(kind) = &cluster.kind {
        print(&format!(
            "export KUBECONFIG={}\n",
            command_line([kind.kubeconfig()?.display().to_string()])
        ))?;
    }
    Ok(Exit::Pass)
}

async fn deploy(stack: Stack<'_>) -> Result<()> {
    Journal::open(stack.cluster).await?.expect_empty()?;
    stack.load_images().await?;
    stack.sync().await?;
    until_healthy(stack.cluster, stack.config, READY).await
}
