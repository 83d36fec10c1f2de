//! What we are waiting for, on stderr: a spinner on a terminal, and plain lines anywhere else.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::WaitLog;
use crate::model::text::{self, without_logins};

/// A wait that is shorter than this is not worth a line in a log.
const QUIET: Duration = Duration::from_secs(30);
const REMINDER: Duration = Duration::from_secs(60);
/// The most characters in a plain line, and the most things that it names.
const WIDTH: usize = 120;
const NAMED: usize = 3;

static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The simulation sets this, since it plays thousands of scenarios.
pub static SILENT: AtomicBool = AtomicBool::new(false);

pub fn say(text: &str) {
    if SILENT.load(Ordering::Relaxed) {
        return;
    }
    above(|| drop(writeln!(io::stderr(), "{}", text::block(text))));
}

/// Lets `print` write to the terminal without tearing a spinner.
pub fn above<T>(print: impl FnOnce() -> T) -> T {
    SPINNERS.suspend(print)
}

/// Runs `work`, and shows `what` for as long as it takes.
pub async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
    let log = WaitLog::begin(what);
    let result = Activity::new(what).show(work).await;
    log.end("over");
    result
}

/// A wait in progress, and its latest status.
pub struct Activity {
    what: String,
    status: Mutex<String>,
}

impl Activity {
    pub fn new(what: &str) -> Self {
        Self { what: what.into(), status: Mutex::default() }
    }

    /// Says what the wait still lacks, with `; ` between one thing and the next.
    pub fn update(&self, status: &str) {
        *self.status.lock().unwrap_or_else(PoisonError::into_inner) = status.into();
    }

    /// Runs `work`, and shows this activity for as long as it takes.
    pub async fn show<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            result = work => result,
            never = self.draw(), if !SILENT.load(Ordering::Relaxed) => match never {},
        }
    }

    fn line(&self) -> String {
        let status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        match status.lines().next() {
            Some(status) => format!("{}: {status}", self.what),
            None => self.what.clone(),
        }
    }

    async fn draw(&self) -> std::convert::Infallible {
        let started = Instant::now();
        if io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("  {spinner} {elapsed:>3} {wide_msg}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
            let spinner = SPINNERS.add(ProgressBar::new_spinner().with_style(style));
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                spinner.set_message(text::line(&self.line()));
                spinner.tick();
            }
        }
        tokio::time::sleep(QUIET).await;
        loop {
            say(&self.short_line(started.elapsed()));
            tokio::time::sleep(REMINDER).await;
        }
    }

    /// The whole status if it fits on a line, or else the names of the first few pending objects.
    fn short_line(&self, elapsed: Duration) -> String {
        let safe = |part: &str| text::untabbed(&without_logins(part));
        let head = format!("    [{}s] {}", elapsed.as_secs(), safe(&self.what));
        let status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(status) = status.lines().next().map(safe) else { return cut(&head, WIDTH) };
        let fits = |line: &String| line.chars().count() <= WIDTH;
        let whole = format!("{head}: {status}");
        if fits(&whole) || !status.contains("; ") {
            return cut(&whole, WIDTH);
        }
        let names: Vec<_> =
            status.split("; ").map(subject).collect::<IndexSet<_>>().into_iter().collect();
        let naming = |count: usize| format!("{head}: {}", names[..count].join(", "));
        let rest = |count: usize| match names.len() - count {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let mut lines =
            (1..=NAMED.min(names.len())).rev().map(|count| naming(count) + &rest(count));
        lines.find(fits).unwrap_or_else(|| cut(&naming(1), WIDTH - rest(1).len()) + &rest(1))
    }
}

/// What a clause such as `ns/api has 1 of 2 pods ready` or `pod ns/api-0: not ready` is about.
fn subject(clause: &str) -> &str {
    let end = [": ", " has ", " is "].iter().filter_map(|verb| clause.find(verb)).min();
    &clause[..end.unwrap_or(clause.len())]
}

fn cut(line: &str, width: usize) -> String {
    if line.chars().count() <= width {
        return line.into();
    }
    line.chars().take(width - 1).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(what: &str, status: &str) -> String {
        let activity = Activity::new(what);
        activity.update(status);
        activity.short_line(Duration::from_secs(23))
    }

    #[test]
    fn a_long_list_names_its_first_things_and_counts_the_rest() {
        let pods = (0..10).map(|n| format!("; pod ns/db-{n}: ContainerCreating"));
        let status = format!(
            "node w1 is not ready; ns/db has 0 of 10 pods ready{}",
            pods.collect::<String>()
        );
        assert_eq!(
            shown("waiting", &status),
            "    [23s] waiting: node w1, ns/db, pod ns/db-0 and 9 more"
        );
    }

    #[test]
    fn what_fits_is_said_whole() {
        let status = "a is not ready; b is not ready";
        assert_eq!(shown("waiting", status), format!("    [23s] waiting: {status}"));
        assert_eq!(shown("waiting", ""), "    [23s] waiting");
    }

    #[test]
    fn no_text_makes_it_long_or_more_than_one_line() {
        let texts = ["é".repeat(500), "\u{1b}".repeat(100), "x\ny".into(), "; ".repeat(200)];
        for what in &texts {
            for status in texts.iter().flat_map(|text| [text.clone(), format!("{text}; b; c")]) {
                let line = shown(what, &status);
                assert!(line.chars().count() <= WIDTH && !line.contains('\n'), "{line}");
            }
        }
        assert!(shown("waiting", &format!("{}; b; c", texts[0])).ends_with("é… and 2 more"));
    }
}
