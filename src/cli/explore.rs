//! `zonefall explore`

use std::num::NonZeroUsize;
use std::time::Duration;

use super::{Exit, Outcome, print, run};
use crate::cluster::Cluster;
use crate::cluster::error::BadInput;
use crate::cluster::host::progress;
use crate::explore::search::{Limits, survey};
use crate::explore::{self, AllowedFaults, Map, Order, Promise, QUICKEST};
use crate::model::judge::Verdict;
use crate::model::text::{self, count};
use crate::plan::Plan;

const USUAL_TIME: Duration = Duration::from_secs(30 * 60);
/// How many trials a dry run lists for a promise, unless `--trials` says.
const LISTED: usize = 200;

#[derive(clap::Args)]
#[group(id = "search")]
pub struct Args {
    /// Stop after this long, shrinking included; a trial that has begun is finished [default: 30m, or no limit with --trials]
    #[arg(long = "for", value_name = "DURATION", value_parser = crate::plan::input::duration)]
    time: Option<Duration>,
    /// Stop after this many trials of each promise
    #[arg(long, value_name = "N")]
    trials: Option<NonZeroUsize>,
    /// Try only these faults, such as killed,partitioned,cut-power
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    faults: Vec<String>,
    /// Go on after a finding
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    run: run::Args,
}

pub async fn run(args: Args) -> Outcome {
    let mut plan = run::load(&args.run)?;
    keep_promises(&mut plan)?;
    let asked = |means: AllowedFaults| {
        means.only(&args.faults).map_err(|why| BadInput(format!("--faults: {why}")))
    };
    // This catches a misspelt fault name before any cluster is contacted.
    keep_those_of(&mut plan, &asked(AllowedFaults::every(true, usize::MAX))?)?;
    let time = args.time.unwrap_or(if args.trials.is_some() { Duration::MAX } else { USUAL_TIME });
    expect_time(time, plan.scenarios.len())?;
    let (seed, cluster) = (args.run.seed(), run::connect(&args.run, &plan).await?);
    let possible = AllowedFaults::on(cluster.as_ref(), &plan.config).await?;
    let means = asked(possible.clone())?;
    for promise in plan.scenarios.iter().filter_map(Promise::of) {
        promise.expect_means(&possible)?;
        if !means.faults.iter().any(|&(one, scope)| promise.takes(one) && scope <= promise.largest)
        {
            return Err(promise.nothing_fits().into());
        }
    }
    let unlimited = if args.run.dry_run { LISTED } else { usize::MAX };
    let trials = args.trials.map_or(unlimited, NonZeroUsize::get);
    let limits = Limits {
        means,
        time,
        trials,
        repeat: args.run.repeat.get(),
        all: args.all,
        shard: args.run.shard,
    };
    match args.run.dry_run {
        true => dry_run(&plan, cluster, seed, &limits).await,
        false => run::start(args.run, plan, cluster, seed, Some(limits)).await,
    }
}

/// Drops the scenarios that have no hole, which are for `zonefall run`.
fn keep_promises(plan: &mut Plan) -> Result<(), BadInput> {
    let all = count(plan.scenarios.len(), "scenario");
    plan.scenarios.retain(|scenario| Promise::of(scenario).is_some());
    for scenario in &mut plan.scenarios {
        scenario.info.tags.retain(|tag| tag != "known-failure");
    }
    match plan.scenarios.is_empty() {
        true => Err(BadInput(format!(
            "there is no promise among the {all}; put a hole in the place of a scenario's fault, \
             such as `When anything happens to one zone`"
        ))),
        false => Ok(()),
    }
}

/// Leaves out the promises whose tags name none of these faults.
fn keep_those_of(plan: &mut Plan, asked: &AllowedFaults) -> Result<(), BadInput> {
    let promises = plan.scenarios.iter().filter_map(Promise::of);
    let (kept, others): (Vec<_>, Vec<_>) =
        promises.partition(|promise| asked.faults.iter().any(|(one, _)| promise.takes(one)));
    for promise in others {
        if kept.is_empty() {
            return Err(promise.nothing_fits());
        }
        progress::say(&format!("leaving out {}, which is about other faults", promise.title()));
    }
    plan.scenarios = kept.into_iter().map(|promise| promise.scenario).collect();
    Ok(())
}

fn expect_time(time: Duration, promises: usize) -> Result<(), BadInput> {
    let least = QUICKEST.saturating_mul(u32::try_from(2 * promises).unwrap_or(u32::MAX));
    if time >= least {
        return Ok(());
    }
    let [time, least] = [time, least].map(humantime::format_duration);
    Err(BadInput(format!(
        "--for {time} is too short for one trial; {} will take at least {least}, since each is \
         played with no fault first",
        count(promises, "promise")
    )))
}

/// Prints the order that the trials would have if each passed with ease.
async fn dry_run(plan: &Plan, cluster: Option<Cluster>, seed: u64, limits: &Limits) -> Outcome {
    let cluster = match cluster {
        None => Cluster::find(&plan.config, None).await.ok().flatten(),
        named => named,
    };
    let mut lists = Vec::new();
    for promise in plan.scenarios.iter().filter_map(Promise::of) {
        let mut lines = vec![promise.title()];
        let map = match cluster.as_ref().filter(|_| promise.scenario.topology.is_none()) {
            Some(cluster) => survey::map(cluster, &plan.config, &promise, None).await?,
            None => {
                lines.push(
                    "  on a new kind cluster, whose pods and audit will change this order".into(),
                );
                Map::of_config(&plan.config, &promise)
            }
        };
        let mut order = Order::new(&promise, &map, &limits.means, seed, limits.shard)?;
        for number in 1..=limits.trials {
            let Some(trial) = order.next(Duration::MAX) else { break };
            lines.push(format!("  {number}. {}", explore::sentences(&trial).join(", ")));
            order.learn(
                &trial,
                explore::Outcome { verdict: Verdict::Pass, closeness: 0.0, took: None },
            );
        }
        lines.extend((!order.is_exhausted()).then(|| "  and more".into()));
        lists.push((order.has_a_lead(), lines));
    }
    lists.sort_by_key(|(has_a_lead, _)| !has_a_lead);
    let mut lines = vec![format!("With --seed {seed}, and if every trial passes:")];
    lines.extend(lists.into_iter().flat_map(|(_, lines)| lines));
    print(&(text::block(&lines.join("\n")) + "\n"))?;
    Ok(Exit::Pass)
}
