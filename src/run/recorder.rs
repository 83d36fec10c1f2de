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
    file: Arc<Mutex<File>>,
    record: Record,
    /// Set for one of several jobs, which take turns at the file.
    job: Option<Job>,
}

struct File {
    writer: Writer,
    /// The first write that failed. Nothing is written after it, so the file ends where it is whole.
    broken: Option<io::Error>,
}

#[derive(Default)]
struct Job {
    /// It is written before each scenario, since another job's may have been written meanwhile.
    environment: Option<Entry>,
    is_playing: bool,
    /// What is kept back while other jobs play too, so that each scenario's lines stay together.
    held: Option<Vec<Entry>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl File {
    fn append(&mut self, entry: &Entry) {
        if self.broken.is_none() {
            self.broken = self.writer.append(entry).err();
        }
    }
}

impl State {
    fn write(&mut self, entry: &Entry) {
        let Some(job) = &mut self.job else { return lock(&self.file).append(entry) };
        let mut environment = None;
        match entry.event {
            Event::Environment(_) => job.environment = Some(entry.clone()),
            Event::ScenarioStarted(_) => {
                (job.is_playing, environment) = (true, job.environment.as_ref())
            }
            _ => {}
        }
        // Between a job's scenarios, what its cluster does would end up in another job's scenario.
        if job.is_playing || matches!(entry.event, Event::Explored(_)) {
            let entries = environment.into_iter().chain([entry]);
            match &mut job.held {
                Some(held) => held.extend(entries.cloned()),
                None => entries.for_each(|entry| lock(&self.file).append(entry)),
            }
        }
        job.is_playing &= !matches!(entry.event, Event::ScenarioEnded { .. });
    }

    fn begin(&mut self, at: Millis, info: ScenarioInfo) {
        let old = std::mem::replace(&mut self.record, Record::new(at, info));
        old.traffic.into_values().for_each(Series::release);
    }
}

impl Recorder {
    pub fn new(writer: Writer) -> Self {
        Self::to(Arc::new(Mutex::new(File { writer, broken: None })), None)
    }

    /// A recorder for one of several jobs, which shares this one's history.
    pub fn for_a_job(&self) -> Self {
        Self::to(self.state().file.clone(), Some(Job::default()))
    }

    fn to(file: Arc<Mutex<File>>, job: Option<Job>) -> Self {
        let record = Record::new(clock::now(), ScenarioInfo::default());
        Self(Arc::new(Mutex::new(State { file, record, job })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Keeps a job's next scenario out of the history until it is handed in.
    pub fn hold(&self) {
        self.state().job.iter_mut().for_each(|job| job.held = Some(Vec::new()));
    }

    pub fn is_holding(&self) -> bool {
        self.state().job.as_ref().is_some_and(|job| job.held.is_some())
    }

    /// Writes the scenario that was held, if one was played. Unless it `counts`, it is set aside.
    pub fn hand_in(&self, counts: bool) {
        let mut state = self.state();
        let mut held = state.job.as_mut().and_then(|job| job.held.take()).unwrap_or_default();
        if !counts && held.iter().any(|entry| matches!(entry.event, Event::ScenarioStarted(_))) {
            held.push(Entry { at: clock::now(), event: Event::SetAside });
        }
        let mut file = lock(&state.file);
        held.iter().for_each(|entry| file.append(entry));
    }

    /// Records an event, and returns its time.
    pub fn record(&self, event: Event) -> Millis {
        let mut state = self.state();
        let entry = Entry { at: clock::now(), event };
        log(&entry.event, &state.record);
        state.write(&entry);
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
        let file = self.state().file.clone();
        match &lock(&file).broken {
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

    #[test]
    fn the_scenarios_of_jobs_stay_apart_each_with_its_own_cluster() {
        use crate::model::history::{
            Change, ChangeKind, Environment, FORMAT, Run, RunInfo, StepKind,
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let root = Recorder::new(Writer::create(file.path()).unwrap());
        root.record(Event::RunStarted(RunInfo { format: FORMAT, ..RunInfo::default() }));
        let [a, b] = ["a", "b"].map(|name| {
            let job = root.for_a_job();
            job.record(Event::Environment(Environment {
                cluster: name.into(),
                ..Environment::default()
            }));
            (name, job)
        });
        let start = |(name, job): &(&str, Recorder)| {
            job.record(Event::ScenarioStarted(ScenarioInfo {
                name: (*name).into(),
                ..ScenarioInfo::default()
            }))
        };
        let change = |(name, job): &(&str, Recorder)| {
            job.record(Event::Changed(Change {
                kind: ChangeKind::NodeReady,
                object: (*name).into(),
                text: String::new(),
            }))
        };
        let end = |(_, job): &(&str, Recorder)| {
            job.record(Event::ScenarioEnded { traffic_until: 0, evidence: None, trouble: None })
        };
        a.1.hold();
        b.1.hold();
        let _ = [start(&a), start(&b), change(&a), change(&b), end(&b), end(&a)];
        b.1.hand_in(true);
        a.1.hand_in(false);
        let _ = [start(&a), change(&b), change(&a), end(&a)];

        let run = Run::read(file.path(), |_| StepKind::Unknown).unwrap();
        let told = run.scenarios.iter().map(|(record, place)| {
            let changed = String::from_iter(record.changes.iter().map(|(_, one)| &*one.object));
            format!("{} {} {changed}", record.info.name, run.environments[place.unwrap()].cluster)
        });
        assert_eq!(Vec::from_iter(told), ["b b b", "a a a"]);
        assert_eq!(Vec::from_iter(run.set_aside.iter().map(|one| &one.info.name)), ["a"]);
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
