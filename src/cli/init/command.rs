//! `zonefall init`

use std::path::{Path, PathBuf};

use crate::cli::{Exit, Outcome, init, print};
use crate::cluster::Cluster;
use crate::cluster::host::progress;
use crate::plan::config::Config;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true))]
pub struct Args {
    /// Look at the cluster of this kubeconfig context
    #[arg(long, value_name = "NAME", group = "source")]
    context: Option<String>,
    /// Write the reference stack, its topologies, its config and its features
    #[arg(long, group = "source", conflicts_with = "context")]
    example: bool,
    /// Write a config and features for a real install of this stack; with --context, for what that install promises
    #[arg(long, group = "source", value_parser = ["nvcf"], conflicts_with_all = ["example", "namespace"])]
    profile: Option<String>,
    /// Look only at this namespace; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "example")]
    namespace: Vec<String>,
    /// The agent's image, on a cluster that is not kind
    #[arg(long, value_name = "IMAGE", conflicts_with = "example")]
    agent_image: Option<String>,
    /// Where to write
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

pub async fn run(args: Args) -> Outcome {
    init::expect_free(&args.out, [Path::new(init::CONFIG)].into_iter())?;
    let (files, next) = match &args.context {
        context if args.profile.is_some() => (
            init::nvcf(context.as_deref(), args.agent_image.as_deref()).await?,
            match context {
                Some(_) => "zonefall run --tags @smoke",
                None => "zonefall run --tags @smoke --context NAME",
            },
        ),
        None => (init::example(), "zonefall run --tags @demo"),
        Some(context) => {
            let mut config = Config::default();
            config.spec.agent.image = args.agent_image;
            let cluster = Cluster::existing(context, &config).await?;
            (
                init::starter(&cluster, &config, &args.namespace).await?,
                "zonefall run, or zonefall explore",
            )
        }
    };
    init::write(&args.out, &files)?;
    print(
        &files
            .iter()
            .map(|(path, _)| format!("{}\n", args.out.join(path).display()))
            .collect::<String>(),
    )?;
    progress::say(&format!("next, in that folder: {next}"));
    Ok(Exit::Pass)
}
