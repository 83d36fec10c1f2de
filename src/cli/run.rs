//! `zonefall run`

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::folder::Folder;
use super::place::{Overrides, Place};
use super::{CommandError, Exit, Outcome, detail, print, shard_mark};
use crate::cluster::error::BadInput;
use crate::cluster::host::progress;
use crate::cluster::{Cluster, agent_pod, no_cluster, secrets};
use crate::explore::search::{Limits, Search};
use crate::explore::{AllowedFaults, Promise};
use crate::model::history::{FORMAT, RunInfo};
use crate::model::text;
use crate::plan::sentences::Step;
use crate::plan::{self, Plan};
use crate::report::{self, terminal};
use crate::run::{self, InOrder, Strategy, Update, preflight, preview, vocabulary};

#[derive(clap::Args)]
pub struct Args {
    /// Feature files or folders [default: features/]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    overrides: Overrides,
    /// Run only the scenarios whose tags match, such as '@smoke and not @slow'
    #[arg(long, value_name = "EXPR")]
    tags: Option<String>,
    /// Run only the scenarios whose names match
    #[arg(long, value_name = "REGEX")]
    name: Option<String>,
    /// Leave a kind cluster that this run created
    #[arg(long)]
    keep: bool,
    /// At a step that does not pass, keep the fault and the traffic until Enter or Ctrl-C
    #[arg(long)]
    hold: bool,
    /// Picks the random victims [default: a random one, which the reports give]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run every scenario this many times
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeat: NonZeroUsize,
    /// Play on up to this many kind clusters at once [default: what the machine can carry]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    jobs: Option<u8>,
    /// Take the Ith of N shares: every Nth scenario, or a part of a search's trials
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    /// Where the reports go; a run that is there moves to DIR/earlier/N/ [default: reports/<start time>/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Save pods' logs even on a cluster that zonefall did not create, or whose Secrets it cannot read
    #[arg(long)]
    logs: bool,
    /// Print each victim and each change, and touch nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask before disturbing a cluster that zonefall did not create
    #[arg(long)]
    yes: bool,
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
    numbers
        .filter(|(i, n)| (1..=*n).contains(i))
        .ok_or("expected I/N with I from 1 to N, such as 2/3")
}

pub async fn run(args: Args) -> Outcome {
    let mut plan = load(&args)?;
    if let Some((shard, shards)) = args.shard {
        let all = plan.scenarios.len();
        plan.scenarios = plan.scenarios.into_iter().skip(shard - 1).step_by(shards).collect();
        if plan.scenarios.is_empty() {
            let why = format!("--shard {shard}/{shards} selects none of the {all} scenarios");
            return Err(BadInput(why).into());
        }
    }
    let (seed, cluster) = (args.seed(), connect(&args, &plan).await?);
    if plan.scenarios.iter().any(|scenario| Promise::of(scenario).is_some()) {
        let means = AllowedFaults::on(cluster.as_ref(), &plan.config).await?;
        for scenario in &mut plan.scenarios {
            if let Some(promise) = Promise::of(scenario) {
                *scenario = promise.draw(&plan.config, &means, seed)?;
            }
        }
    }
    if args.dry_run {
        return dry_run(&plan, cluster, seed, args.overrides.deploy).await;
    }
    start(args, plan, cluster, seed, None).await
}

impl Args {
    /// The `--seed` value, or else a new random seed at each call.
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or_else(|| fastrand::u32(..).into())
    }
}

/// Refuses a plan that its cluster cannot run. Returns `None` if zonefall creates the cluster.
pub async fn connect(args: &Args, plan: &Plan) -> Result<Option<Cluster>> {
    let elsewhere = plan.scenarios.iter().find(|scenario| scenario.topology.is_some());
    if let (Some(scenario), Some(_)) = (elsewhere, &args.place.context) {
        let (file, line) = (&scenario.info.file, scenario.info.line);
        bail!(BadInput(format!(
            "{file}:{line}: this scenario needs a topology of its own, and --context names a cluster; leave it out with --tags"
        )));
    }
    let context = args.place.context.as_deref().or(plan.config.cluster.context.as_deref());
    if context.is_none() && plan.config.cluster.kind.is_none() {
        bail!(no_cluster());
    }
    if let Some(jobs @ 2..) = args.jobs {
        let obstacles = [
            (context.is_some(), "there is only the one cluster that the context names"),
            (
                plan.config.stack.is_empty(),
                "the config has no `stack` to deploy on the other clusters",
            ),
            (args.hold, "--hold needs one scenario at a time"),
        ];
        if let Some((_, why)) = obstacles.iter().find(|(is_so, _)| *is_so) {
            bail!(BadInput(format!("--jobs {jobs} cannot be had: {why}")));
        }
    }
    // Check the agent's image now, before time is spent on a cluster and a deployment.
    let mut steps = plan.scenarios.iter().flat_map(|scenario| &scenario.steps);
    if !args.dry_run && steps.any(|step| matches!(step, Step::Traffic { .. })) {
        agent_pod::image::expect_image(&plan.config)?;
    }
    for scenario in &plan.scenarios {
        preflight::expect_possible(
            scenario,
            &plan.config,
            context.is_none(),
            context.is_none() || args.overrides.deploy,
        )?;
    }
    let Some(context) = context else { return Ok(None) };
    let cluster = Cluster::existing(context, &plan.config).await?;
    preflight::expect_rights(&cluster, plan).await?;
    preflight::expect_holders(&cluster, plan).await?;
    Ok(Some(cluster))
}

/// Plays the plan or, given limits, explores it. Then it writes the reports.
pub async fn start(
    args: Args,
    plan: Plan,
    cluster: Option<Cluster>,
    seed: u64,
    search: Option<Limits>,
) -> Outcome {
    match &cluster {
        Some(cluster) if !args.yes => confirm(&plan, cluster, search.is_some())?,
        Some(_) => {}
        // Fail before creating the folder if kind or the container engine does not work.
        None => drop(
            crate::cluster::KindCluster::named(&plan.config.cluster.name).await?.existing().await?,
        ),
    }

    let jobs = match args.jobs {
        Some(jobs) => jobs.into(),
        None if cluster.is_some() || args.keep || args.hold => 1,
        None => run::jobs::usual(&plan.config).await?,
    };
    let folder = Folder::take(args.out).map_err(CommandError::bad_input)?;
    let out = &folder.path;
    let overrides = args.overrides.values();
    if args.shard.is_some() {
        shard_mark::write(out, &overrides)?;
    }
    if args.logs {
        secrets::keep_all_logs();
    }
    let info = RunInfo {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        seed,
        command: repeat_command(args.seed.is_none().then_some(seed)),
        shard: args.shard,
    };
    let options = run::Options {
        info,
        out: out.clone(),
        cluster,
        overrides,
        deploy: args.overrides.deploy,
        keep: args.keep,
        hold: args.hold,
        jobs,
    };
    let strategy: Box<dyn Strategy> = match search {
        Some(limits) => Box::new(Search::new(limits, &plan.scenarios)),
        None => Box::new(InOrder(args.repeat.get())),
    };
    let recorded = run::run(plan, options, &*strategy, show).await;
    let result = report::rewrite(out, vocabulary());
    let result = recorded.and(result)?;
    print(&terminal::summary(&result, detail()))?;
    progress::say(&format!("the reports are in {}", out.display()));
    Ok(result.ending().into())
}

/// The command that repeats this run anywhere. It omits `-v` and `--hold`, which only aid watching.
fn repeat_command(drawn_seed: Option<u64>) -> String {
    let given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut flags: Vec<_> = given.collect();
    let paths = flags.split_off(flags.iter().position(|word| word == "--").unwrap_or(flags.len()));
    flags.retain(|word| {
        let is_v = word.starts_with("-v") && word[1..].bytes().all(|letter| letter == b'v');
        !is_v && word != "--verbose" && word != "--hold"
    });
    flags.extend(drawn_seed.map(|seed| format!("--seed={seed}")));
    text::tool_line(["zonefall".into()].into_iter().chain(flags).chain(paths))
}

pub fn load(args: &Args) -> Result<Plan, CommandError> {
    if args.hold && !io::stdin().is_terminal() {
        let why = "--hold needs a terminal: standard input is not one, so nobody could press \
                   Enter, and the fault would stay in place";
        return Err(BadInput(why.into()).into());
    }
    let request = plan::Request {
        paths: args.paths.clone(),
        config: args.place.config.clone(),
        tags: args.tags.clone(),
        name: args.name.clone(),
        has_context: args.place.context.is_some(),
    };
    Ok(plan::load(&request, vocabulary())?)
}

fn show(update: Update) {
    let text = match update {
        Update::Started(info) => terminal::heading(info),
        Update::Step(info, result) => {
            tracing::info!("the step's verdict: {:?}", result.verdict);
            terminal::step(info, result, detail())
        }
        Update::Ended(result) => terminal::scenario(result, detail()),
        Update::Whole(result) => terminal::whole(result, detail()),
    };
    // The run must go on to its heal even if nobody reads its output any more.
    drop(progress::above(|| print(&text)));
}

fn confirm(plan: &Plan, cluster: &Cluster, explores: bool) -> Result<()> {
    let (verb, noun) = if explores { ("Explore", "promise") } else { ("Run", "scenario") };
    let (context, count) = (&cluster.context, text::count(plan.scenarios.len(), noun));
    if !io::stdin().is_terminal() {
        bail!(BadInput(format!(
            "zonefall did not create the cluster `{context}`; see what the run would do with --dry-run, and allow it with --yes"
        )));
    }
    progress::say(&format!(
        "zonefall did not create the cluster `{context}`. {verb} {count} on it, faults and all? [y/N]"
    ));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!(crate::cluster::error::Interrupted);
    }
    Ok(())
}

/// Prints what a run would do. It can name victims only on a cluster that is up.
async fn dry_run(plan: &Plan, cluster: Option<Cluster>, seed: u64, deploys: bool) -> Outcome {
    let is_foreign = cluster.is_some();
    let cluster = match cluster {
        None => Cluster::find(&plan.config, None).await.ok().flatten(),
        named => named,
    };
    let up = match &cluster {
        Some(cluster) => Some((cluster, cluster.nodes().await?)),
        None => None,
    };
    if let Some((_, nodes)) = up.as_ref().filter(|_| is_foreign) {
        preflight::instances(&plan.scenarios, nodes)?;
    }
    let (mut lines, mut asked) = (vec![format!("With --seed {seed}:")], preview::Asked::new());
    for scenario in &plan.scenarios {
        let up = up.as_ref().filter(|_| scenario.topology.is_none());
        if let Some((cluster, _)) = up.filter(|_| is_foreign && !deploys) {
            preview::expect_targets(cluster, &plan.config, scenario, &mut asked).await?;
        }
        let instances = match up {
            Some((_, nodes)) => preflight::expand(scenario, nodes)?,
            None => vec![(scenario.clone(), None)],
        };
        for instance in &instances {
            let info = &instance.0.info;
            lines.push(format!("{} ({}:{})", info.name, info.file, info.line));
            let notes = match up {
                Some((cluster, nodes)) => {
                    preflight::expect_victims(instance, nodes)?;
                    preview::changes(cluster, &plan.config, instance, seed).await?
                }
                None => {
                    lines.push("  on a new kind cluster, whose victims cannot be named yet".into());
                    vec![None; info.steps.len()]
                }
            };
            for (step, note) in info.steps.iter().zip(notes) {
                lines.push(format!("  {} {}", step.keyword.trim_end(), step.text));
                lines.extend(note.map(|note| format!("    would {note}")));
            }
        }
    }
    if is_foreign {
        lines.extend(preview::footprint(plan, &asked));
    }
    print(&(text::block(&lines.join("\n")) + "\n"))?;
    Ok(Exit::Pass)
}
