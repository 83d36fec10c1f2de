//! `zonefall up`

use std::rc::Rc;

use anyhow::Result;

use super::place::{Overrides, Place};
use super::{Exit, Outcome, print};
use crate::cluster::deploy::{READY, Stack, until_healthy};
use crate::cluster::error::BadInput;
use crate::cluster::host::{Interrupt, command_line, progress};
use crate::cluster::{Cluster, Lease, no_cluster};
use crate::faults::{Journal, Testbed};
use crate::run::provision;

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
            (None, Some(topology)) => provision::provision(&config, topology, &interrupt).await?.0,
            (None, None) => return Err(no_cluster().into()),
        };
    let lease = interrupt.or(Lease::take(&cluster)).await?;
    let stack = Stack { cluster: &cluster, overrides: &overrides.values() };
    let deployed = interrupt.or(deploy(stack, &Testbed::real(cluster.clone(), config))).await;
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

async fn deploy(stack: Stack<'_>, bed: &Rc<Testbed>) -> Result<()> {
    Journal::open(bed).await?.expect_empty()?;
    stack.load_images().await?;
    stack.sync().await?;
    until_healthy(stack.cluster, READY).await
}
