//! `history.jsonl`: one [`Entry`] a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::old_values::OldValues;
use super::{
    Entry, Environment, Event, FORMAT, MAX_RATE, Millis, Record, RunInfo, StepKind, Trouble,
    TroubleKind,
};

/// The history's name in a run's folder.
pub const FILE: &str = "history.jsonl";

const LONGEST_LINE: u64 = 64 << 20;
/// 1970 to 9999: what a report can print, and far from where sums of times overflow.
const TIMES: Range<Millis> = 0..253_402_300_800_000;

/// An [`Entry`] as it is stored. The sequence number `n` counts from 1 and reveals missing lines. The first
/// release did not write it.
#[derive(Serialize, Deserialize)]
struct Line<E> {
    at: Millis,
    n: Option<u64>,
    #[serde(flatten)]
    event: E,
}

/// Appends to a history.
pub struct Writer {
    file: Box<dyn Write + Send>,
    line: Vec<u8>,
    written: u64,
}

impl Writer {
    /// Starts an empty history, in place of any that is there.
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self::to(File::create(path)?))
    }

    pub fn to(file: impl Write + Send + 'static) -> Self {
        Self { file: Box::new(file), line: Vec::new(), written: 0 }
    }

    /// Writes the whole line at once, unbuffered, so a crash loses at most that line.
    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.line.clear();
        self.written += 1;
        let line = Line { at: entry.at, event: &entry.event, n: Some(self.written) };
        serde_json::to_writer(&mut self.line, &line)?;
        self.line.push(b'\n');
        self.file.write_all(&self.line)
    }
}

/// A history that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", .path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{}:{line}: {cause}", .path.display())]
    Line { path: PathBuf, line: usize, cause: String },
}

/// A whole history.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub info: RunInfo,
    /// From its first event to its latest.
    pub during: Range<Millis>,
    pub environments: Vec<Environment>,
    /// Each with the index of the environment that it ran in.
    pub scenarios: Vec<(Record, Option<usize>)>,
    /// The scenarios that did not pass beside others.
    pub set_aside: Vec<Record>,
    pub overhead_ms: Millis,
    /// The run's last event was recorded.
    pub ended: bool,
    pub trouble: Option<Trouble>,
    /// The number of the last line, if that line is truncated.
    pub cut: Option<usize>,
}

impl Run {
    /// Reads a history, up to a truncated last line if there is one.
    ///
    /// `kind_of` classifies a step by its text, because earlier versions recorded only the text.
    pub fn read(path: &Path, kind_of: impl Fn(&str) -> StepKind) -> Result<Self, ReadError> {
        let file =
            File::open(path).map_err(|source| ReadError::Io { path: path.into(), source })?;
        Self::parse(BufReader::with_capacity(1 << 16, file), path, kind_of)
    }

    /// As [`Self::read`]. `path` is only for the errors.
    pub fn parse(
        mut file: impl BufRead,
        path: &Path,
        kind_of: impl Fn(&str) -> StepKind,
    ) -> Result<Self, ReadError> {
        let io = |source| ReadError::Io { path: path.to_owned(), source };
        let bad = |line, cause| ReadError::Line { path: path.to_owned(), line, cause };

        let (mut run, mut begun, mut bytes) = (Self::default(), false, Vec::new());
        let (mut latest, mut lacks) = (None, None);
        let mut old_values = OldValues::default();
        for line in 1.. {
            bytes.clear();
            match file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).map_err(io)? {
                0 => break,
                length if length as u64 == LONGEST_LINE => {
                    return Err(bad(line, "the line is longer than 64 MiB".into()));
                }
                _ => {}
            }
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
            if text.is_empty() {
                continue;
            }
            if !begun {
                check_format(text).map_err(|cause| bad(line, cause))?;
            }
            match serde_json::from_slice(&old_values.clear(text)) {
                Ok(Line { at, event, n }) => {
                    if let Event::RunStarted(info) = &event {
                        old_values = OldValues::of(&info.command);
                    }
                    if n.zip(latest)
                        .is_some_and(|(n, latest): (u64, u64)| n.saturating_sub(latest) > 1)
                    {
                        let flaw = format!("an event is missing before line {line}");
                        match run.scenarios.last_mut().filter(|(record, _)| record.ended.is_none())
                        {
                            Some((record, _)) => record.flaw.get_or_insert(flaw),
                            None => lacks.get_or_insert(flaw),
                        };
                    }
                    latest = latest.max(n);
                    run.take(Entry { at, event }, begun)
                        .map_err(|cause| bad(line, cause.into()))?;
                }
                Err(error) => {
                    // A power cut can also leave zeros where the end of the line should be.
                    let unfinished = error.is_eof() || (begun && text.ends_with(b"\0"));
                    if !unfinished || !file.fill_buf().map_err(io)?.is_empty() {
                        return Err(bad(line, describe(&error)));
                    }
                    run.cut = Some(line);
                }
            }
            begun = true;
        }
        for step in run.scenarios.iter_mut().flat_map(|(record, _)| &mut record.info.steps) {
            let meant = kind_of(&step.text);
            if step.kind == StepKind::Unknown || meant == StepKind::Unknown {
                step.kind = meant;
            }
        }
        run.trouble = run.trouble.or(lacks.map(|flaw| Trouble {
            kind: TroubleKind::Evidence,
            message: format!("the history is damaged: {flaw}"),
        }));
        if begun { Ok(run) } else { Err(bad(1, "the history is empty".into())) }
    }

    fn take(&mut self, entry: Entry, begun: bool) -> Result<(), &'static str> {
        if !TIMES.contains(&entry.at) {
            return Err("`at` is not a time in Unix milliseconds");
        }
        match (&entry.event, begun) {
            (Event::RunStarted(_), false) => self.during.start = entry.at,
            (Event::RunStarted(_), true) => {
                return Err("a second run starts here; to merge runs, name each one's folder");
            }
            (_, false) => return Err("a history begins with a `run_started` event"),
            _ if self.ended => return Err("an event follows the end of the run"),
            (Event::TrafficStarted(traffic), _) if !TIMES.contains(&traffic.schedule.start) => {
                return Err("the schedule's `start` is not a time in Unix milliseconds");
            }
            (Event::TrafficStarted(traffic), _)
                if !(1..=MAX_RATE).contains(&traffic.schedule.rate) =>
            {
                return Err("the schedule's `rate` is not from 1 to 10000");
            }
            _ => {}
        }
        self.during.end = self.during.end.max(entry.at);
        if let Event::Overhead { ms, .. } = entry.event {
            self.overhead_ms = self.overhead_ms.saturating_add(ms);
        }
        match entry.event {
            Event::RunStarted(info) => self.info = info,
            Event::Environment(environment) => {
                // A scenario that installs its own stack records the environment after the install.
                if let Some((Record { ended: None, .. }, index)) = self.scenarios.last_mut() {
                    *index = Some(self.environments.len());
                }
                self.environments.push(environment);
            }
            Event::ScenarioStarted(info) => {
                let environment = self.environments.len().checked_sub(1);
                self.scenarios.push((Record::new(entry.at, info), environment));
            }
            Event::SetAside => {
                self.set_aside.extend(self.scenarios.pop().map(|(record, _)| record))
            }
            Event::RunEnded { trouble } => (self.ended, self.trouble) = (true, trouble),
            _ => match self.scenarios.last_mut() {
                Some((record, _)) if record.ended.is_none() => record.apply(&entry),
                // A search notes what a scenario showed once it has ended.
                Some((record, _)) if matches!(entry.event, Event::Explored(_)) => {
                    record.apply(&entry)
                }
                // Ignoring these events would hide a whole scenario whose first line is missing.
                _ if matches!(
                    entry.event,
                    Event::StepStarted { .. } | Event::Checked(_) | Event::Explored(_)
                ) =>
                {
                    return Err("a step stands outside any scenario");
                }
                _ => {}
            },
        }
        Ok(())
    }
}

/// Parses only the format number, since a later format may change every other field.
fn check_format(first_line: &[u8]) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Head {
        format: u64,
    }
    match serde_json::from_slice(first_line) {
        Ok(Head { format }) if format > FORMAT.into() => Err(format!(
            "the history has format {format}, from a later zonefall; this one reads format {FORMAT}"
        )),
        Ok(Head { format: 0 }) => Err("there is no history format 0".into()),
        _ => Ok(()),
    }
}

/// Drops serde's position, which counts within the single line that it parsed and would mislead.
fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    format!("not a history event: {cause}")
}
