//! The log: on stderr with `-v` or `RUST_LOG`, and always in a run's folder.
//!
//! No secret may reach it. So it takes nothing from libraries, which log headers and payloads, and
//! callers give it no input or output of a program and no error's text, which may quote anything.

use std::env::{self, VarError};
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing::Subscriber;
use tracing_subscriber::filter::{FilterExt, LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::{progress, secret};
use crate::model::text;

/// The debug log's name in a run's folder.
pub const FILE: &str = "debug.log";

const OURS: &str = env!("CARGO_CRATE_NAME");

static KEPT: Mutex<Kept> = Mutex::new(Kept::Early(String::new()));

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);

/// Whether `-v` was given.
pub fn is_verbose() -> bool {
    IS_VERBOSE.load(Ordering::Relaxed)
}

enum Kept {
    /// Lines are buffered, because a run has no folder until it is sure to start.
    Early(String),
    In(File),
}

/// Starts the log, with the number of `-v`s. With `keep`, the debug log is gathered for [`keep_in`].
pub fn start(verbosity: u8, keep: bool) {
    IS_VERBOSE.store(verbosity > 0, Ordering::Relaxed);
    let asked = match env::var("RUST_LOG") {
        Ok(text) => directives(&text),
        Err(VarError::NotPresent) => Ok(Targets::new()),
        Err(VarError::NotUnicode(_)) => Err("it is not text".into()),
    };
    let asked = asked.unwrap_or_else(|why| {
        progress::say(&format!(
            "warning: RUST_LOG is ignored: {why}; try `info`, `debug` or `{OURS}::host=debug`"
        ));
        Targets::new()
    });
    let flagged = match verbosity {
        0 => LevelFilter::OFF,
        1 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    let shown = layer(progress::say).with_filter(asked.or(flagged));
    let kept = keep.then(|| layer(keep_line).with_filter(LevelFilter::DEBUG));
    // Fails only if the program that embeds us has a log of its own.
    let _ = tracing_subscriber::registry().with(only_ours()).with(shown).with(kept).try_init();
}

/// Writes the debug log to this file, from the program's start on.
pub fn keep_in(mut file: File) -> io::Result<()> {
    let mut kept = lock(&KEPT);
    if let Kept::Early(lines) = &*kept {
        file.write_all(lines.as_bytes())?;
    }
    *kept = Kept::In(file);
    Ok(())
}

/// Parses `RUST_LOG`. Warns of unknown targets, since a misspelt level parses as one and logs nothing.
fn directives(text: &str) -> Result<Targets, String> {
    let parts: Vec<_> = text.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        return Ok(Targets::new());
    }
    let targets: Targets = parts.join(",").parse().map_err(|error| format!("{error}"))?;
    for (target, _) in targets.iter().filter(|(target, _)| target.split("::").next() != Some(OURS))
    {
        progress::say(&format!(
            "warning: RUST_LOG names `{target}`, which is neither a level nor a part of {OURS}; \
             libraries' logs are never shown, since they hold secrets"
        ));
    }
    Ok(targets)
}

fn only_ours() -> Targets {
    Targets::new().with_target(OURS, LevelFilter::TRACE)
}

fn layer<S>(write: fn(&str)) -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fmt::layer().with_writer(move || Lines(write))
}

fn keep_line(line: &str) {
    let line = format!("{line}\n");
    match &mut *lock(&KEPT) {
        Kept::Early(lines) => lines.push_str(&line),
        // A full disk must not stop a heal, and the history will report it.
        Kept::In(file) => drop(file.write_all(line.as_bytes())),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A writer that receives each event whole, and passes it on as one redacted line.
struct Lines(fn(&str));

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A store's answer may repeat a password.
        let line = secret::clear(&text::without_logins(String::from_utf8_lossy(event).trim_end()));
        self.0(&text::line(&line));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What this thread logs while `work` runs, at every level.
#[cfg(test)]
pub async fn captured(work: impl Future) -> String {
    thread_local!(static LINES: std::cell::RefCell<String> = Default::default());
    // One subscriber for all tests: tracing caches, across threads, whether anybody listens.
    let gather = |line: &str| LINES.with_borrow_mut(|lines| *lines += &format!("{line}\n"));
    static STARTED: std::sync::Once = std::sync::Once::new();
    STARTED
        .call_once(|| tracing_subscriber::registry().with(only_ours()).with(layer(gather)).init());
    LINES.take();
    work.await;
    LINES.take()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_line_has_no_login_no_known_secret_and_no_line_break() {
        super::super::secret::known().hide(b"correct-horse");
        let log = captured(async {
            tracing::info!("nats://me:hunter2@nats refused\ncorrect-horse");
            tracing::error!(target: "async_nats::connector", "CONNECT hunter2");
        });
        let log = log.await;
        assert!(log.ends_with(": nats://…@nats refused\\n[secret]\n"), "{log}");
        assert_eq!(log.lines().count(), 1);
    }
}
