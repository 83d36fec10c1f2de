//! A promise is a scenario with a hole: a step that stands for any fault. Each trial fills the hole.

use std::time::Duration;

use fastrand::Rng;

use super::{AllowedFaults, Map, Move, aims, moves, odds};
use crate::cluster::error::BadInput;
use crate::cluster::host::fingerprint;
use crate::cluster::spec::Subject;
use crate::model::history::{Millis, StepInfo};
use crate::model::judge::StepResult;
use crate::plan::config::Config;
use crate::plan::faults::{FaultType, named};
use crate::plan::sentences::{self, Claim, Hole, Scope, Step};
use crate::plan::{Scenario, fault_names};
use crate::run::vocabulary;

/// How long a fault lasts if no check would wait for its effect.
const UNWATCHED: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Promise {
    pub scenario: Scenario,
    /// The hole's index among the steps.
    pub at: usize,
    /// The largest victim scope that the hole accepts. `most` is its limit on the number of faults.
    pub largest: Scope,
    pub most: usize,
    /// The workload whose pods alone may be victims.
    pub only: Option<Subject>,
    /// The hole names a zone, so the promise cannot be tested on a cluster without zones.
    needs_zones: bool,
    /// How long the last fault lasts before the steps after the hole begin.
    wait: Option<Duration>,
}

impl Promise {
    /// `None` if the scenario has no hole.
    pub fn of(scenario: &Scenario) -> Option<Self> {
        let hole = |(at, step): (usize, &Step)| match step {
            Step::Hole(hole) => Some((at, hole.clone())),
            _ => None,
        };
        let (at, hole) = scenario.steps.iter().enumerate().find_map(hole)?;
        let needs_zones = hole == Hole::Anything(Scope::Zone);
        let (largest, most, only) = match hole {
            Hole::Anything(scope) => (scope, 1, None),
            Hole::PodOf(subject) => (Scope::Pod, 1, Some(subject)),
            Hole::UpTo(most) => (Scope::Zone, most, None),
        };
        let wait = (!is_watched(&scenario.steps[at + 1..])).then_some(UNWATCHED);
        Some(Self { scenario: scenario.clone(), at, largest, most, only, needs_zones, wait })
    }

    /// A copy of the promise that holds the fault longer, if the trial with these results ended too soon to
    /// decide a limit on an outage.
    pub fn held_longer(&self, results: &[StepResult]) -> Option<Self> {
        let after = &self.scenario.steps[self.at + 1..];
        let (faults, checks) =
            results.get(self.at..)?.split_at(results.len().checked_sub(self.at + after.len())?);
        let took = |step: &StepResult| step.duration_ms.unwrap_or(0);
        let (mut watched, mut needed): (Millis, _) = (faults.last().map_or(0, took), None);
        for (_, result) in under_the_fault(after).zip(checks) {
            watched += took(result);
            if let Some(limit) = result.undecided_bound {
                // The outage may have begun only as the window closed.
                needed = needed.max(Some(watched.saturating_add(limit)));
            }
        }
        let wait = Some(Duration::from_secs(needed?.unsigned_abs().div_ceil(5000) * 5));
        Some(Self { wait, ..self.clone() })
    }

    /// The name, file and line, which identify the promise.
    pub fn title(&self) -> String {
        let info = &self.scenario.info;
        format!("{} ({}:{})", info.name, info.file, info.line)
    }

    /// Whether a step names this target or workload.
    pub fn names(&self, name: &str) -> bool {
        let quoted = format!("\"{name}\"");
        self.scenario.info.steps.iter().any(|step| sentences::words(&step.text).contains(&quoted))
    }

    /// The fault names in the promise's `@faults` tags. An empty list allows every fault.
    fn fault_names(&self) -> Vec<&str> {
        self.scenario.info.tags.iter().flat_map(|tag| fault_names(tag)).collect()
    }

    /// Whether this fault may fill the hole.
    pub fn takes(&self, action: &'static FaultType) -> bool {
        let names = self.fault_names();
        names.is_empty()
            || names
                .into_iter()
                .flat_map(|name| named(&vocabulary().fillers(), name))
                .flatten()
                .any(|one| one == action)
    }

    /// Fails if the promise's tags name a fault that is unavailable, rather than skip it silently.
    pub fn expect_means(&self, means: &AllowedFaults) -> Result<(), BadInput> {
        let kept = means.clone().only(&self.fault_names());
        kept.map(drop).map_err(|why| self.problem(&format!("@faults: {why}")))
    }

    /// The checks after the hole.
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.scenario.steps[self.at..].iter().filter_map(Step::claim)
    }

    /// A generator seeded for this promise alone, so other promises do not change its choices.
    pub fn rng(&self, seed: u64) -> Rng {
        let info = &self.scenario.info;
        let hash = fingerprint([&seed.to_string(), &info.feature, &info.name]);
        Rng::with_seed(u64::from_str_radix(&hash, 16).unwrap_or(seed))
    }

    pub fn expect_zones(&self, map: &Map) -> Result<(), BadInput> {
        match self.needs_zones && map.nodes.is_some() && map.places(Scope::Zone).is_empty() {
            true => Err(self.problem("no worker of the cluster is in a zone; write `one node`")),
            false => Ok(()),
        }
    }

    pub fn problem(&self, what: &str) -> BadInput {
        let info = &self.scenario.info;
        BadInput(format!("{}:{}: {what}", info.file, info.steps[self.at].line))
    }

    pub fn nothing_fits(&self) -> BadInput {
        self.problem("none of the faults that may be done fits this hole")
    }

    /// The control scenario, which has no fault in the hole.
    pub fn control(&self) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.info.name += " [no fault]";
        scenario.info.steps[self.at].text = sentences::NOTHING_HAPPENS.into();
        scenario.info.steps[self.at].kind = vocabulary().kind_of(sentences::NOTHING_HAPPENS);
        scenario
    }

    /// The scenario with these faults in the hole. Its name gives them, after `label`.
    pub fn fill(&self, trial: &[Move], label: &str) -> Result<Scenario, BadInput> {
        let (mut scenario, mut texts) = (self.scenario.clone(), moves::sentences(trial));
        scenario.info.name += &format!(" [{label}{}]", texts.join(", "));
        texts.extend(self.wait.map(|wait| format!("{}s pass", wait.as_secs())));
        let meaning = |text: &String| {
            let unsayable = || self.problem(&format!("no sentence can say `{text}`"));
            vocabulary().meaning(text).ok_or_else(unsayable)
        };
        let steps: Vec<_> = texts.iter().map(meaning).collect::<Result<_, _>>()?;
        let StepInfo { keyword, line, .. } = scenario.info.steps[self.at].clone();
        let keywords = [keyword].into_iter().chain(std::iter::repeat("And ".into()));
        let written = texts.into_iter().zip(keywords).zip(&steps);
        let written = written.map(|((text, keyword), step)| StepInfo {
            keyword,
            text,
            line,
            kind: step.kind(),
        });
        scenario.info.steps.splice(self.at..=self.at, written);
        scenario.steps.splice(self.at..=self.at, steps);
        Ok(scenario)
    }

    /// Fills the hole at random, for `zonefall run`. No cluster is up yet, so the victim may be a zone only
    /// if the hole itself names a zone.
    pub fn draw(
        &self,
        config: &Config,
        means: &AllowedFaults,
        seed: u64,
    ) -> Result<Scenario, BadInput> {
        self.expect_means(means)?;
        let (mut rng, map) = (self.rng(seed), Map::of_config(config, self));
        let mut all = Vec::new();
        for aim in aims::all(&map, self, &mut rng).0 {
            let fits = aim.victim.scope < Scope::Zone || self.needs_zones;
            for &(action, scope) in &means.faults {
                let suits = self.takes(action) && aim.suits(action, &map, self, means);
                if !(fits && scope == aim.victim.scope && suits) {
                    continue;
                }
                let one = Move {
                    timing: moves::Timing::AfterHeal,
                    ..Move::new(action, aim.victim.clone())
                };
                // Weighted sampling: a move draws the smallest key with a chance proportional to its odds.
                all.push((-rng.f64().ln() / odds::of(action, self), one));
            }
        }
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let drawn = all.into_iter().take(rng.usize(1..=self.most));
        let trial: Vec<_> = drawn.map(|(_, one)| one).collect();
        if trial.is_empty() { Err(self.nothing_fits()) } else { self.fill(&trial, "") }
    }
}

/// The steps after a hole, up to the next fault or heal.
fn under_the_fault(after: &[Step]) -> impl Iterator<Item = &Step> {
    after.iter().take_while(|step| !matches!(step, Step::Disturb(_)))
}

/// Whether the steps after a hole let time pass before they heal.
fn is_watched(after: &[Step]) -> bool {
    under_the_fault(after).any(|step| matches!(step, Step::Wait(_)) || step.window().is_some())
}
