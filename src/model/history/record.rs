//! One scenario's events, sorted into what the judges look up.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use super::{
    Background, Change, Entry, Event, Explored, Fault, FaultRecord, Millis, Moment, Notes,
    PodState, ScenarioInfo, Series, Trouble,
};
use crate::model::checks::{Check, ReadBack, Window};

/// What is known of one scenario so far.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub info: ScenarioInfo,
    /// From its start to its latest event.
    pub during: Range<Millis>,
    /// One for each of `info.steps`.
    pub steps: Vec<StepRecord>,
    /// By [`Traffic::id`](super::Traffic::id).
    pub traffic: BTreeMap<usize, Series>,
    /// Each baseline, with the step that recorded it.
    pub baselines: Vec<(Option<usize>, Range<Millis>)>,
    pub faults: Vec<FaultRecord>,
    pub heals: Vec<Heal>,
    /// In time order.
    pub changes: Vec<(Millis, Change)>,
    pub placements: Vec<(Moment, Vec<PodState>)>,
    pub ended: Option<Ended>,
    /// Describes the first inconsistent event. A record with a flaw cannot pass.
    pub flaw: Option<String>,
    /// When each fault was first seen to have landed, by its id.
    pub(crate) landings: BTreeMap<usize, Millis>,
    /// The timeout of the wait for every client to be served again, if the runner waited.
    pub(crate) awaited_ms: Option<Millis>,
    pub ended_early: bool,
    pub notes: Notes,
    /// Empty unless the scenario is part of a search.
    pub explored: Vec<Explored>,
    pub(crate) background: Background,
    current: Option<usize>,
    /// By traffic, the times in which its agent was outside every fault. Every check asks, so it is kept until the next event.
    pub(crate) outside: OnceLock<BTreeMap<usize, Vec<Range<Millis>>>>,
}

/// How far a step got.
#[derive(Clone, Debug, Default)]
pub struct StepRecord {
    pub started: Option<Millis>,
    pub ended: Option<Millis>,
    pub trouble: Option<Trouble>,
    /// Each check, with the number of traffics that had started by then.
    pub checks: Vec<(Check, usize)>,
    /// Indexes [`Record::faults`].
    pub faults: Vec<usize>,
}

/// The undoing of some faults.
#[derive(Clone, Debug)]
pub struct Heal {
    pub started: Millis,
    pub faults: Vec<usize>,
}

/// What [`Event::ScenarioEnded`] said.
#[derive(Clone, Debug)]
pub struct Ended {
    pub traffic_until: Millis,
    pub evidence: Option<String>,
    pub trouble: Option<Trouble>,
}

impl Record {
    /// A scenario that started at this time.
    pub fn new(at: Millis, info: ScenarioInfo) -> Self {
        let steps = vec![StepRecord::default(); info.steps.len()];
        Self { info, during: at..at, steps, ..Self::default() }
    }

    /// Takes in the scenario's next event. Events that concern the whole run are passed over.
    pub fn apply(&mut self, entry: &Entry) {
        self.outside.take();
        if self.ended.is_none() {
            self.during.end = self.during.end.max(entry.at);
        }
        if let Err(flaw) = self.file(entry.at, &entry.event) {
            self.flaw.get_or_insert(flaw);
        }
    }

    /// When a heal was over, if it ever was.
    pub(crate) fn healed(&self, heal: &Heal) -> Option<Millis> {
        heal.faults.iter().filter_map(|id| self.faults[self.place_of(*id)?].healed).max()
    }

    /// The faults that began in a step, or outside any.
    pub(crate) fn faults_of(&self, step: Option<usize>) -> Vec<&FaultRecord> {
        match step.and_then(|step| self.steps.get(step)) {
            Some(ran) => ran.faults.iter().map(|index| &self.faults[*index]).collect(),
            None => self.faults.iter().filter(|one| one.step == step).collect(),
        }
    }

    /// The heals that began at this time or later.
    pub(crate) fn heals_from(&self, at: Millis) -> &[Heal] {
        &self.heals[self.heals.partition_point(|heal| heal.started < at)..]
    }

    /// The runner numbers faults in order, so an id is nearly always its own index.
    fn place_of(&self, id: usize) -> Option<usize> {
        [id].into_iter()
            .chain(0..self.faults.len())
            .find(|at| self.faults.get(*at).is_some_and(|one| one.fault.id == id))
    }

    /// The pods that ran on these faults' nodes before the first fault, followed by the victim pods. Both
    /// ends of a link count.
    pub(crate) fn pods_under<'a>(&'a self, faults: &'a [Fault]) -> Vec<&'a String> {
        let victims = faults.iter().flat_map(|one| [&one.nodes, &one.pods, &one.peers]).flatten();
        let (pods, nodes): (Vec<_>, Vec<_>) = victims.partition(|name| name.contains('/'));
        let is_hosted =
            |pod: &&PodState| pod.node.as_ref().is_some_and(|node| nodes.contains(&node));
        self.pods_before().iter().filter(is_hosted).map(|pod| &pod.name).chain(pods).collect()
    }

    /// The stack's pods before the first fault.
    pub(crate) fn pods_before(&self) -> &[PodState] {
        let before = self.placements.iter().find(|(moment, _)| *moment == Moment::Before);
        before.map_or(&[], |(_, all)| all)
    }

    /// The evidence of every step, in order.
    pub(crate) fn checks(&self) -> impl Iterator<Item = &Check> {
        self.steps.iter().flat_map(|step| &step.checks).map(|(check, _)| check)
    }

    /// The window of each check that judged probes, and the traffic that it looked at.
    pub(crate) fn windows(&self) -> impl Iterator<Item = (&[usize], &Window)> {
        self.windows_from(0)
    }

    /// As [`Self::windows`], from this step on.
    pub(crate) fn windows_from(&self, step: usize) -> impl Iterator<Item = (&[usize], &Window)> {
        self.steps[step..].iter().flat_map(|step| &step.checks).filter_map(|(check, _)| match check
        {
            Check::Availability { traffic, window, .. }
            | Check::Latency { traffic, window, .. } => Some((&traffic[..], window)),
            _ => None,
        })
    }

    /// The read-backs of every check of durability.
    pub(crate) fn read_backs(&self) -> impl Iterator<Item = &[ReadBack]> {
        self.checks().filter_map(|check| match check {
            Check::Durability { read_backs, .. }
            | Check::BoundedLoss { read_backs, .. }
            | Check::Duplicates { read_backs, .. } => Some(&read_backs[..]),
            _ => None,
        })
    }

    /// Whether a step has recorded a check of any kind.
    pub(crate) fn is_checked(&self, step: usize) -> bool {
        self.steps.get(step).is_some_and(|ran| !ran.checks.is_empty())
    }

    fn file(&mut self, at: Millis, event: &Event) -> Result<(), String> {
        match event {
            Event::RunStarted(_)
            | Event::Environment(_)
            | Event::ScenarioStarted(_)
            | Event::SetAside
            | Event::RunEnded { .. } => {}
            Event::EndedEarly => self.ended_early = true,
            Event::Overhead { background, .. } => {
                background.iter().for_each(|more| self.background.extend(more.clone()));
            }
            Event::Noted(notes) => self.notes.extend(notes.clone()),
            Event::Explored(note) => self.explored.push(note.clone()),
            Event::StepStarted { step } => {
                self.current = Some(*step);
                if self.step()?.started.replace(at).is_some() {
                    return Err(format!("step {step} starts twice"));
                }
            }
            Event::StepEnded { trouble } => {
                let step = self.step()?;
                step.ended = Some(at);
                step.trouble = trouble.clone().or(step.trouble.take());
                self.current = None;
            }
            Event::Checked(check) => {
                let traffics = self.traffic.len();
                self.step()?.checks.push((check.clone(), traffics));
            }
            Event::TrafficStarted(traffic) => {
                if self.traffic.contains_key(&traffic.id) {
                    return Err(format!("traffic {} starts twice", traffic.id));
                }
                self.traffic.insert(traffic.id, Series::new(traffic.clone()));
            }
            Event::Probes(batch) => {
                let series = self.traffic.get_mut(&batch.traffic);
                let added = series.ok_or("that traffic never started").and_then(|s| s.add(batch));
                added.map_err(|why| format!("a batch of traffic {}: {why}", batch.traffic))?;
            }
            Event::Baseline { during } => self.baselines.push((self.current, during.clone())),
            Event::FaultStarted(fault) => {
                let index = self.faults.len();
                self.step().into_iter().for_each(|step| step.faults.push(index));
                self.faults.push(FaultRecord {
                    fault: fault.clone(),
                    step: self.current,
                    started: at,
                    confirmed: None,
                    was_refused: false,
                    reacted: None,
                    healed: None,
                });
            }
            Event::FaultConfirmed { fault, landed, detail } => {
                let confirmed = &mut self.fault(*fault)?.confirmed;
                // A later confirmation does not override an earlier failed one.
                if !matches!(confirmed, Some((false, _))) {
                    *confirmed = Some((*landed, detail.clone()));
                }
                if *landed {
                    self.landings.entry(*fault).or_insert(at);
                }
            }
            Event::EvictionRefused { fault } => self.fault(*fault)?.was_refused = true,
            Event::Reacted { fault } => self.fault(*fault)?.reacted = Some(at),
            Event::HealStarted { faults } => {
                self.heals.push(Heal { started: at, faults: faults.clone() });
            }
            Event::Healed { faults } => {
                for fault in faults {
                    self.fault(*fault)?.healed = Some(at);
                }
            }
            Event::ServiceAwaited { within_ms } => self.awaited_ms = Some(*within_ms),
            Event::Changed(change) => {
                let place = self.changes.partition_point(|(earlier, _)| *earlier <= at);
                self.changes.insert(place, (at, change.clone()));
            }
            Event::Placement { moment, pods } => self.placements.push((*moment, pods.clone())),
            Event::ScenarioEnded { traffic_until, evidence, trouble } => {
                let (evidence, trouble) = (evidence.clone(), trouble.clone());
                self.ended = Some(Ended { traffic_until: *traffic_until, evidence, trouble });
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Result<&mut StepRecord, &'static str> {
        let step = self.current.and_then(|step| self.steps.get_mut(step));
        step.ok_or("a step's event stands outside the scenario's steps")
    }

    fn fault(&mut self, id: usize) -> Result<&mut FaultRecord, String> {
        let place = self.place_of(id).ok_or_else(|| format!("fault {id} never started"))?;
        Ok(&mut self.faults[place])
    }
}
