//! The one way into the history: each event goes to the file, and to the scenario's live record.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tracing::{debug, info};

use crate::cluster::host::clock;
use crate::model::history::{Entry, Event, Millis, Record, ScenarioInfo, Series, Trouble, Writer};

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
    pub fn new(writer: Writer) -> Self {
        let record = Record::new(clock::now(), ScenarioInfo::default());
        Self(Arc::new(Mutex::new(State { writer, record, broken: None })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records an event, and returns its time.
    pub fn record(&self, event: Event) -> Millis {
        let mut state = self.state();
        let entry = Entry { at: clock::now(), event };
        log(&entry.event, &state.record);
        if state.broken.is_none() {
            state.broken = state.writer.append(&entry).err();
        }
        match &entry.event {
            Event::ScenarioStarted(info) => state.begin(entry.at, info.clone()),
            // Free the record now: reports reread the history, and aborted tasks may still hold a handle.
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
        self.record(Event::Overhead { ms: clock::now() - started, background: None });
        result
    }
}

/// Leaves out a trouble's message and a fault's detail, which may quote a program or a pod's log.
fn log(event: &Event, record: &Record) {
    let end = |trouble: &Option<Trouble>| match trouble {
        Some(trouble) => format!("ended in trouble ({:?})", trouble.kind).to_lowercase(),
        None => "ended".into(),
    };
    let named = |ids: &[usize]| {
        let faults = record.faults.iter().map(|one| &one.fault);
        let chosen = faults.filter(|fault| ids.contains(&fault.id));
        crate::cluster::error::listing(
            chosen.map(|fault| format!("{} {}", fault.action, fault.victim)),
        )
    };
    match event {
        Event::RunStarted(run) => info!("run started: zonefall {}, seed {}", run.version, run.seed),
        Event::RunEnded { trouble } => info!("run {}", end(trouble)),
        Event::ScenarioStarted(one) => info!("scenario: {} ({}:{})", one.name, one.file, one.line),
        Event::ScenarioEnded { trouble, .. } => info!("scenario {}", end(trouble)),
        Event::StepStarted { step } => {
            if let Some(step) = record.info.steps.get(*step) {
                info!("step: {} {}", step.keyword.trim_end(), step.text);
            }
        }
        Event::StepEnded { trouble } => info!("step {}", end(trouble)),
        Event::TrafficStarted(one) => info!("traffic: \"{}\" from {}", one.target, one.node),
        Event::FaultStarted(fault) => info!("fault: {} {}", fault.action, fault.victim),
        Event::FaultConfirmed { fault, landed, .. } => {
            let how = if *landed { "landed" } else { "did not land" };
            info!("fault {how}: {}", named(&[*fault]));
        }
        Event::Reacted { fault } => info!("Kubernetes has reacted to: {}", named(&[*fault])),
        Event::HealStarted { faults } => info!("healing: {}", named(faults)),
        Event::Healed { faults } => info!("healed: {}", named(faults)),
        Event::Changed(change) => debug!("{}", change.text),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_the_run_frees_the_record_whoever_holds_a_handle() {
        let recorder = Recorder::new(Writer::to(io::sink()));
        let holder = recorder.clone();
        let name = || holder.read(|record| record.info.name.clone());
        let info = ScenarioInfo { name: "long".into(), ..ScenarioInfo::default() };
        recorder.record(Event::ScenarioStarted(info));
        assert_eq!(name(), "long");
        recorder.record(Event::RunEnded { trouble: None });
        assert_eq!(name(), "");
    }

    #[tokio::test]
    async fn steps_faults_and_heals_are_logged_without_what_they_quote() {
        use crate::model::history::{Fault, StepInfo, TroubleKind};
        let recorder = Recorder::new(Writer::to(io::sink()));
        let step = StepInfo {
            keyword: "When ".into(),
            text: "it is killed".into(),
            ..StepInfo::default()
        };
        let (victim, quote) = ("zone a".into(), || "log: hunter2".to_owned());
        let (nodes, pods, peers) = Default::default();
        let fault = Fault { id: 0, action: "kill".parse().unwrap(), victim, nodes, pods, peers };
        let before = [
            Event::ScenarioStarted(ScenarioInfo { steps: vec![step], ..ScenarioInfo::default() }),
            Event::StepStarted { step: 0 },
        ];
        let after = [
            Event::FaultConfirmed { fault: 0, landed: false, detail: quote() },
            Event::StepEnded {
                trouble: Some(Trouble { kind: TroubleKind::Evidence, message: quote() }),
            },
            Event::Healed { faults: vec![0] },
        ];
        let all = async {
            let _ = before.map(|event| recorder.record(event));
            recorder.record(Event::FaultStarted(fault));
            after.map(|event| recorder.record(event))
        };
        let log = crate::cluster::host::log::captured(all).await;
        for line in [
            "step: When it is killed",
            "fault: kill zone a",
            "fault did not land: kill zone a",
            "step ended in trouble (evidence)",
            "healed: kill zone a",
        ] {
            assert!(log.contains(line), "{line}: {log}");
        }
        assert!(!log.contains("hunter2"), "{log}");
    }
}
