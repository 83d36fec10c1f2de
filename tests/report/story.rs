//! Made-up histories, told event by event.

use std::ops::Range;
use std::path::Path;

use zonefall::model::checks::*;
use zonefall::model::history::*;
use zonefall::model::judge::{self, ScenarioResult};
use zonefall::run::vocabulary;

/// The times that the tests name count from here.
pub const T0: Millis = 1_790_000_000_000;
/// When the zone is killed in a [`Story::zone_kill`].
pub const FAULT: Millis = 10_000;
/// When its window closes, and the heal begins.
pub const CLOSE: Millis = 70_000;
/// When its traffic stops.
pub const END: Millis = 90_000;

/// One scenario.
#[derive(Clone, Default)]
pub struct Story {
    pub info: ScenarioInfo,
    pub entries: Vec<Entry>,
}

impl Story {
    pub fn new() -> Self {
        let info = ScenarioInfo {
            name: "A zone is lost".into(),
            feature: "Zone loss".into(),
            file: "features/zone.feature".into(),
            line: 3,
            round: 1,
            ..ScenarioInfo::default()
        };
        Self { info, entries: Vec::new() }
    }

    /// Requests on `api`, a kill, `keeps serving` and a heal. Probes fail when `fails` says.
    pub fn zone_kill(fails: impl Fn(Millis) -> bool) -> Self {
        let mut story = Self::new();
        story.traffic(traffic(0, "api", Operation::Request), END, fails);
        story.step(FAULT, r#"zone "zone-b" is killed"#, kill());
        story.step(
            CLOSE,
            r#""api" keeps serving"#,
            [Event::Checked(claim(Availability::KeepsServing))],
        );
        let heal = [Event::HealStarted { faults: vec![0] }, Event::Healed { faults: vec![0] }];
        story.step(CLOSE, "everything is healed", heal);
        story.at(
            END,
            Event::ScenarioEnded { traffic_until: T0 + END, evidence: None, trouble: None },
        );
        story
    }

    pub fn healthy() -> Self {
        Self::zone_kill(|_| false)
    }

    pub fn down_for(ms: Millis) -> Self {
        Self::zone_kill(|at| (FAULT..FAULT + ms).contains(&at))
    }

    pub fn at(&mut self, at: Millis, event: Event) {
        self.entries.push(Entry { at: T0 + at, event });
    }

    pub fn step(&mut self, at: Millis, text: &str, events: impl IntoIterator<Item = Event>) {
        self.at(at, Event::StepStarted { step: self.info.steps.len() });
        let line = self.info.steps.len() + 4;
        self.info.steps.push(StepInfo {
            keyword: "And ".into(),
            text: text.into(),
            line,
            kind: vocabulary().kind_of(text),
        });
        events.into_iter().for_each(|event| self.at(at, event));
        self.at(at, Event::StepEnded { trouble: None });
    }

    /// Starts a traffic, and records its probes up to `until` in batches of ten.
    pub fn traffic(&mut self, traffic: Traffic, until: Millis, fails: impl Fn(Millis) -> bool) {
        let (id, schedule) = (traffic.id, traffic.schedule);
        let text = format!("{:?} takes requests", traffic.target);
        self.step(0, &text, [Event::TrafficStarted(traffic)]);
        let all = schedule.count_before(T0 + until);
        for first in (0..all).step_by(10) {
            let batch = batch(id, first..all.min(first + 10), |n| fails(schedule.due(n) - T0));
            self.at(schedule.due(first) - T0, batch);
        }
    }

    /// Adds an event that no step owns.
    pub fn with(mut self, at: Millis, event: Event) -> Self {
        self.entries.insert(self.entries.len() - 1, Entry { at: T0 + at, event });
        self
    }

    pub fn without(mut self, unwanted: impl Fn(&Event) -> bool) -> Self {
        let before = self.entries.len();
        self.entries.retain(|entry| !unwanted(&entry.event));
        assert!(self.entries.len() < before, "there was no such event");
        self
    }

    pub fn edit(mut self, edit: impl Fn(&mut Event)) -> Self {
        self.entries.iter_mut().for_each(|entry| edit(&mut entry.event));
        self
    }

    pub fn about(mut self, edit: impl FnOnce(&mut ScenarioInfo)) -> Self {
        edit(&mut self.info);
        self.info.steps.iter_mut().for_each(|step| step.kind = vocabulary().kind_of(&step.text));
        self
    }

    pub fn known_failure(self) -> Self {
        self.about(|info| info.tags.push("known-failure".into()))
    }

    pub fn record(&self) -> Record {
        let mut record = Record::new(T0, self.info.clone());
        self.entries.iter().for_each(|entry| record.apply(entry));
        record
    }

    pub fn judged(&self) -> ScenarioResult {
        judge::scenario(&self.record())
    }
}

/// Fifty probes a second from an agent in zone-a.
pub fn traffic(id: usize, target: &str, operation: Operation) -> Traffic {
    Traffic {
        id,
        target: target.into(),
        operation,
        level: None,
        node: "worker".into(),
        zone: Some("zone-a".into()),
        schedule: Schedule { start: T0, rate: 50 },
        timeout_ms: 2000,
        client: "fresh connections".into(),
        rejoined: false,
        health_check: false,
    }
}

pub fn batch(traffic: usize, numbers: Range<u64>, fails: impl Fn(u64) -> bool) -> Event {
    let failure = |number| Failure { number, unknown: false, error: "timed out".into() };
    Event::Probes(Probes {
        traffic,
        first: numbers.start,
        rates: Vec::new(),
        latency_us: numbers.clone().map(|number| 900 + (number % 7) as u32 * 100).collect(),
        failures: numbers.filter(|number| fails(*number)).map(failure).collect(),
    })
}

/// The events of a step that kills zone-b.
pub fn kill() -> [Event; 3] {
    let (victim, nodes) = ("zone zone-b".into(), vec!["worker2".into()]);
    [
        Event::Baseline { during: T0..T0 + FAULT },
        Event::FaultStarted(Fault {
            id: 0,
            action: "kill".parse().unwrap(),
            victim,
            nodes,
            pods: vec![],
            peers: vec![],
        }),
        Event::FaultConfirmed { fault: 0, landed: true, detail: "worker2 is off".into() },
    ]
}

pub fn window() -> Window {
    Window { during: T0 + FAULT..T0 + CLOSE, disturbed: T0 + FAULT }
}

pub fn claim(claim: Availability) -> Check {
    Check::Availability { claim, traffic: vec![0], window: window() }
}

pub fn change(kind: ChangeKind, object: &str, text: &str) -> Event {
    Event::Changed(Change { kind, object: object.into(), text: text.into() })
}

/// A whole run of these scenarios.
pub fn run(stories: &[Story]) -> Vec<Entry> {
    let command = "zonefall run --seed 7".into();
    let info = RunInfo { format: FORMAT, version: "1.2.3".into(), seed: 7, command, shard: None };
    let mut entries = vec![Entry { at: T0, event: Event::RunStarted(info) }];
    for story in stories {
        entries.push(Entry { at: T0, event: Event::ScenarioStarted(story.info.clone()) });
        entries.extend(story.entries.iter().cloned());
    }
    entries.push(Entry { at: T0 + 100_000, event: Event::RunEnded { trouble: None } });
    entries
}

pub fn save(entries: &[Entry], dir: &Path) {
    let mut writer = Writer::create(&dir.join(FILE)).unwrap();
    entries.iter().for_each(|entry| writer.append(entry).unwrap());
}
