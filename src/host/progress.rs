//! What we are waiting for, on stderr: a spinner on a terminal, and plain lines anywhere else.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::text;

/// A wait that is shorter than this is not worth a line in a log.
const QUIET: Duration = Duration::from_secs(3);
const REMINDER: Duration = Duration::from_secs(20);

static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a line of progress.
pub fn say(text: &str) {
    above(|| drop(writeln!(io::stderr(), "{}", text::block(text))));
}

/// Lets `print` write to the terminal without tearing a spinner.
pub fn above<T>(print: impl FnOnce() -> T) -> T {
    SPINNERS.suspend(print)
}

/// Runs `work`, and shows `what` for as long as it takes.
pub async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
    Activity::new(what).show(work).await
}

/// A wait, and the latest word on what it still lacks.
pub struct Activity {
    what: String,
    status: Mutex<String>,
}

impl Activity {
    pub fn new(what: &str) -> Self {
        Self { what: what.into(), status: Mutex::default() }
    }

    /// Says what the wait still lacks.
    pub fn update(&self, status: &str) {
        *self.status.lock().unwrap_or_else(PoisonError::into_inner) = status.into();
    }

    /// Runs `work`, and shows this activity for as long as it takes.
    pub async fn show<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            result = work => result,
            never = self.draw() => match never {},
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
            say(&format!("    [{}s] {}", started.elapsed().as_secs(), self.line()));
            tokio::time::sleep(REMINDER).await;
        }
    }
}
