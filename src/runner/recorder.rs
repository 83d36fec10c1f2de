//! The one way into the history: each event goes to the file, and to the scenario's live record.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use crate::history::{Entry, Event, Millis, Record, ScenarioInfo, Series, Writer};
use crate::host::clock;

/// A handle that any task may record through.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<State>>);

struct State {
    writer: Writer,
    record: Record,
    /// The first write that failed. Nothing is written after it, so the file ends where it is whole.
    broken: Option<io::Error>,
}

impl State {
    fn begin(&mut self, at: Millis, info: ScenarioInfo) {
        let old = std::mem::replace(&mut self.record, Record::new(at, info));
        old.traffic.into_values().for_each(Series::release);
    }
}

impl Recorder {
    pub fn create(path: &Path) -> Result<Self> {
        let writer =
            Writer::create(path).with_context(|| format!("creating {}", path.display()))?;
        let record = Record::new(clock::now(), ScenarioInfo::default());
        Ok(Self(Arc::new(Mutex::new(State { writer, record, broken: None }))))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records an event, and returns its time.
    pub fn record(&self, event: Event) -> Millis {
        let mut state = self.state();
        let entry = Entry { at: clock::now(), event };
        if state.broken.is_none() {
            state.broken = state.writer.append(&entry).err();
        }
        match &entry.event {
            Event::ScenarioStarted(info) => state.begin(entry.at, info.clone()),
            // The reports read the history anew, while aborted tasks may still hold a handle.
            Event::RunEnded { .. } => state.begin(entry.at, ScenarioInfo::default()),
            _ => state.record.apply(&entry),
        }
        entry.at
    }

    /// Reads the record of the latest scenario.
    pub fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.state().record)
    }

    /// Fails if the history could not be written.
    pub fn check(&self) -> Result<()> {
        match &self.state().broken {
            Some(error) => anyhow::bail!("could not write the history: {error}"),
            None => Ok(()),
        }
    }

    /// Runs `work`, and records its time as the harness's own.
    pub async fn overhead<T>(&self, work: impl Future<Output = T>) -> T {
        let started = clock::now();
        let result = work.await;
        self.record(Event::Overhead { ms: clock::now() - started });
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_the_run_frees_the_record_whoever_holds_a_handle() {
        let dir = tempfile::tempdir().unwrap();
        let recorder = Recorder::create(&dir.path().join("history")).unwrap();
        let holder = recorder.clone();
        let name = || holder.read(|record| record.info.name.clone());
        let info = ScenarioInfo { name: "long".into(), ..ScenarioInfo::default() };
        recorder.record(Event::ScenarioStarted(info));
        assert_eq!(name(), "long");
        recorder.record(Event::RunEnded { trouble: None });
        assert_eq!(name(), "");
    }
}
