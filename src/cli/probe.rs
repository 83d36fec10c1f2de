//! `zonefall probe`: the HTTP prober alone.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::{CommandError, Exit, Format, Outcome, print};
use crate::cluster::error::describe;
use crate::cluster::host::clock::Clock;
use crate::cluster::spec::SecretRef;
use crate::model::history::{MAX_RATE, Millis, Operation, Schedule};
use crate::model::judge::{outages, words};
use crate::model::text::count;
use crate::plan::input::{ProblemKind, Source, positive_duration};
use crate::plan::targets::Target;
use crate::targets::http;
use crate::targets::prober::protocol::{Access, Rates};
use crate::targets::prober::traffic::Traffic;

#[derive(clap::Args)]
pub struct Args {
    /// Such as http://localhost:8080/healthz; any 2xx status is a success
    url: String,
    /// How long to probe
    #[arg(long = "for", default_value = "30s", value_parser = positive_duration)]
    duration: Duration,
    /// Probes a second
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_RATE)))]
    rate: u32,
    /// When a probe has failed
    #[arg(long, default_value = "2s", value_parser = positive_duration)]
    timeout: Duration,
    /// Reuse connections, as a pooling client does
    #[arg(long)]
    keep_alive: bool,
    /// The PEM certificates to trust, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub async fn run(args: Args) -> Outcome {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut stopped = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let mut secrets = Vec::new();
    if let Some(path) = &args.ca {
        let pem = Source::read(path, ProblemKind::Config)
            .map_err(|problem| CommandError::bad_input(anyhow!("{problem}")))?;
        secrets.push((SecretRef::Env("--ca".into()), pem.text));
    }
    let ca = secrets.first().map(|(name, _)| name.clone());
    let driver = http::of_url(&args.url, args.keep_alive, ca).map_err(CommandError::bad_input)?;
    let access = Access {
        name: driver.endpoint().host.clone(),
        target: Target {
            kind: &http::KIND.plan,
            settings: driver.clone(),
            rate: args.rate,
            timeout: args.timeout,
            client: Default::default(),
        },
        secrets,
        scratch: String::new(),
    };
    let prober = tokio::select! {
        opened = driver.requests(&access) => opened.map_err(|error| {
            // This command has no config, so the error names the flag instead of the config key.
            CommandError::bad_input(anyhow!(describe(&error).replace("`tls.ca`", "--ca")))
        })?,
        () = stopped() => return Ok(Exit::Interrupted),
    };
    let span = args.duration.as_millis().max(1) as Millis;
    let due = Schedule { start: 0, rate: args.rate }.count_before(span);
    let clock = Clock::system();
    let traffic = Traffic::start(
        prober,
        access,
        Operation::Request,
        clock,
        (Rates { usual: args.rate, top: 0 }, span),
    );

    let mut seen = Seen::default();
    let interrupted = loop {
        tokio::select! {
            () = tokio::time::sleep(Duration::from_secs(1)) => seen.collect(&traffic),
            () = traffic.finished() => break false,
            () = stopped() => break true,
        }
    };
    // The probes in flight may be the start of an outage. A second signal gives up on them.
    traffic.stop(clock.now());
    let again = async {
        // `timeout` and other wrappers deliver one signal twice.
        let echoes = async {
            loop {
                stopped().await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), echoes).await;
        stopped().await;
    };
    tokio::select! {
        () = traffic.finished() => {}
        () = again => {}
    }
    seen.collect(&traffic);
    seen.skipped = if interrupted { seen.next } else { due } - seen.probes;
    print(&match args.format {
        Format::Text => seen.text(traffic.started.schedule.start),
        Format::Json => serde_json::to_string(&seen)? + "\n",
    })?;
    Ok(match seen {
        _ if interrupted => Exit::Interrupted,
        Seen { skipped: 1.., .. } => Exit::Inconclusive,
        Seen { failed: 1.., .. } => Exit::Failed,
        _ => Exit::Pass,
    })
}

/// Totals and outages. No single probe is kept.
#[derive(Default, Serialize)]
struct Seen {
    probes: u64,
    failed: u64,
    /// Probes that were due, but that the prober could not make.
    skipped: u64,
    outages: Vec<Outage>,
    #[serde(skip)]
    next: u64,
}

#[derive(Serialize)]
struct Outage {
    start_ms: Millis,
    end_ms: Millis,
    /// The error of the outage's first failed probe.
    error: String,
}

impl Seen {
    fn collect(&mut self, traffic: &Traffic) {
        for batch in traffic.fetch(0, self.next) {
            self.next = batch.first + batch.latency_us.len() as u64;
            self.probes += batch.latency_us.len() as u64;
            self.failed += batch.failures.len() as u64;
            let failed = batch.failures.iter().map(|failure| failure.number);
            for found in outages(&traffic.started.schedule.into(), failed) {
                let (start_ms, end_ms) = (found.during.start, found.during.end);
                match self.outages.last_mut() {
                    Some(open) if open.end_ms == start_ms => open.end_ms = end_ms,
                    _ => {
                        let at = batch.failures.partition_point(|f| f.number < found.probes.start);
                        let error = batch.failures[at].error.clone();
                        self.outages.push(Outage { start_ms, end_ms, error });
                    }
                }
            }
        }
    }

    fn text(&self, start: Millis) -> String {
        let mut text = String::new();
        for Outage { start_ms, end_ms, error } in &self.outages {
            let (after, length) = ((start_ms - start) as f64 / 1e3, words::span(end_ms - start_ms));
            text += &format!("at {after:.2} s, for {length}: {error}\n");
        }
        let probes = count(self.probes, "probe");
        let outages = count(self.outages.len(), "outage");
        text += &format!("{probes}, {} failed, {outages}\n", self.failed);
        if self.skipped > 0 {
            let skipped = count(self.skipped, "probe");
            text += &format!(
                "inconclusive: {skipped} skipped, as the prober stalled or ran out of sockets\n"
            );
        }
        text
    }
}
