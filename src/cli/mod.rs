//! The command line: one file a command.

mod agent;
mod audit;
mod check;
mod compare;
mod doctor;
mod down;
mod exit;
mod explore;
mod folder;
mod heal;
mod init;
mod occupied;
mod place;
mod probe;
mod rbac;
mod report;
mod reproduce;
mod run;
mod schema;
mod shard_mark;
mod snapshot;
mod steps;
mod up;

use std::future::Future;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::cluster::error::describe;
use crate::cluster::host::{log, progress};
use crate::faults::on_node;
use crate::report::terminal::Detail;
use exit::{CommandError, Exit, Outcome};

/// Proves whether a Kubernetes stack survives losing a node or a zone.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Explain what passed too, and log each step, fault, wait and program on stderr; -vv adds what each wait lacks
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,
}

const EXIT_CODES: &str = "Exit codes: 0 pass, 1 failed, 2 bad input, 3 inconclusive, \
    4 the harness or its environment broke, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Run features against a cluster, and report what survived
    Run(run::Args),
    /// Search for the smallest fault that breaks a promise, and write it as a feature
    Explore(explore::Args),
    /// Create the cluster and deploy the stack
    Up(up::Args),
    /// Delete the cluster that zonefall created
    Down(place::Place),
    /// Undo whatever an earlier run left behind
    Heal(place::Place),
    /// Write a starting config and features, from a cluster or from the reference stack
    Init(init::Args),
    /// Check that this machine has what a run needs
    Doctor(place::Place),
    /// Validate features and the config, with no cluster
    Check(check::Args),
    /// List every sentence, with an example
    Steps(steps::Args),
    /// Print the JSON Schema of zonefall.yaml
    Schema(schema::Args),
    /// Judge a recorded history again and rewrite its reports, or merge a run's shards
    Report(report::Args),
    /// Probe one URL on a fixed schedule, and list its outages
    Probe(probe::Args),
    /// Print the roles that a run needs on a cluster that zonefall did not create
    Rbac,
    /// Predict what the loss of a zone or a node would take down, with no fault
    Audit(audit::Args),
    /// Save a cluster's shape as a Kubernetes List, with no secret in it
    Snapshot(snapshot::Args),
    /// Write a kind config, stand-in workloads and a feature that replay a snapshot
    Reproduce(reproduce::Args),
    /// Show which verdicts and times changed between two runs; exit 1 on a regression
    Compare(compare::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run probes for a runner, inside the cluster
    #[command(hide = true)]
    Agent(agent::Args),
    /// Hold a fault on a node, from a privileged pod
    #[command(hide = true)]
    Hold,
    /// Do a part of a fault, on a node of a kind cluster
    #[command(hide = true)]
    OnNode { job: String },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    // Fails only if the program that embeds us has chosen a provider already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let Cli { command, verbose } = Cli::parse();
    log::start(verbose, matches!(command, Command::Run(_) | Command::Explore(_)));
    let outcome = match command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Explore(args) => block_on(explore::run(args)),
        Command::Up(args) => block_on(up::run(args)),
        Command::Down(place) => block_on(down::run(place)),
        Command::Heal(place) => block_on(heal::run(place)),
        Command::Doctor(place) => block_on(doctor::run(place)),
        Command::Check(args) => check::run(args),
        Command::Steps(args) => steps::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Report(args) => report::run(args),
        Command::Init(args) => block_on(init::run(args)),
        Command::Rbac => rbac::run(),
        Command::Hold => block_on(async {
            Ok(crate::faults::tools::holder::serve().await.map(|()| Exit::Pass)?)
        }),
        Command::OnNode { job } => on_node(&job),
        Command::Audit(args) => block_on(audit::run(args)),
        Command::Snapshot(args) => block_on(snapshot::run(args)),
        Command::Reproduce(args) => reproduce::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Completions { shell } => completions(shell),
        Command::Probe(args) => block_on(probe::run(args)),
        Command::Agent(args) => block_on(agent::run(args)),
    };
    let exit = outcome.unwrap_or_else(|CommandError { exit, error }| {
        progress::say(&format!("error: {}", describe(&error)));
        exit
    });
    tracing::debug!("exit code {}", exit as u8);
    ExitCode::from(exit as u8)
}

fn on_node(job: &str) -> Outcome {
    let job: on_node::Job = serde_json::from_str(job).map_err(CommandError::bad_input)?;
    on_node::enter()?;
    print(&job.perform()?)?;
    Ok(Exit::Pass)
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut <Cli as clap::CommandFactory>::command(),
        "zonefall",
        &mut script,
    );
    print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Pass)
}

fn detail() -> Detail {
    if log::is_verbose() { Detail::Full } else { Detail::Brief }
}

/// Writes data to stdout. A reader that has had enough, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Runs an async command. Its work is all waiting, so one thread is enough and is the cheapest.
fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
