//! Scenarios from the table of sentences, so that a new sentence joins by itself.

use std::any::Any;
use std::sync::LazyLock;

use fastrand::Rng;
use zonefall::model::history::{ScenarioInfo, StepInfo, StepKind};
use zonefall::plan::sentences::{Disturbance, Scope, Sentence, SetUp, Step, Topic};
use zonefall::plan::{EarlierSteps, Names, Scenario};
use zonefall::run::checks::{audit::Audit, checker};
use zonefall::run::vocabulary;

use crate::setup::Flaw;

/// Where a sentence can stand in a scenario.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    SetUp,
    Traffic,
    Fault,
    Heal,
    Wait,
    Check,
}

/// The sentences that the world can play. It has no Helm, no kubectl and no audit, and a search fills
/// a hole with sentences that are here.
static SENTENCES: LazyLock<Vec<(&Sentence, Place)>> = LazyLock::new(|| {
    let place = |sentence: &Sentence| {
        Some(match vocabulary().meaning(sentence.example)? {
            Step::SetUp(SetUp::Ready | SetUp::ShareNode(_)) => Place::SetUp,
            Step::SetUp(_) | Step::Hole(_) | Step::Disturb(Disturbance::Upgrade(_)) => return None,
            Step::Check(claim) if claim.nature.topic == Topic::Chart => return None,
            Step::Check(claim) if (checker(&claim).unwrap() as &dyn Any).is::<Audit>() => {
                return None;
            }
            Step::Check(_) => Place::Check,
            Step::Traffic { .. } => Place::Traffic,
            Step::Wait(_) => Place::Wait,
            step @ Step::Disturb(_) if step.kind() == StepKind::Heal => Place::Heal,
            Step::Disturb(_) => Place::Fault,
        })
    };
    let all = vocabulary().groups().flat_map(|(_, sentences)| sentences);
    all.filter_map(|sentence| Some((sentence, place(sentence)?))).collect()
});

pub fn patterns() -> impl Iterator<Item = &'static str> {
    SENTENCES.iter().map(|(sentence, _)| sentence.pattern)
}

/// The values for a slot, given the pattern and the words before it.
fn values(slot: &str, pattern: &str, before: &str) -> Option<&'static [&'static str]> {
    Some(match slot {
        "target" if pattern.contains("alert") => &["prom"],
        "target" if pattern.contains("requests") => &["api"],
        "target"
            if pattern.contains("takes")
                || pattern.contains("leader")
                || pattern.contains("follower") =>
        {
            &["db"]
        }
        "target" if pattern.contains("applies") => &["db"],
        "target" => &["api", "db"],
        "workload" if pattern.contains("share") => &["api"],
        "workload" => &["api", "db", "shop/api"],
        "name" if before.ends_with("zone ") => &["zone-a", "zone-b"],
        "name" if before.ends_with("node ") => &["w1", "w2"],
        "name" => &["shop/db-0", "shop/db-1"],
        "label" if pattern.contains("pod") => &["app=db"],
        "label" => &["pool=zone-a"],
        "duration" if pattern.contains("slowed") || pattern.contains("answers") => {
            &["50ms", "400ms", "1s"]
        }
        "duration" if pattern.contains("pass") => &["5s", "30s", "70s"],
        "duration" => &["1s", "10s", "30s", "70s"],
        "percent" if pattern.contains("packets") => &["20%", "90%"],
        "percent" => &["50%", "90%", "99.9%"],
        "level" => &["serializable", "LOCAL_QUORUM"],
        "count" => &["1", "2"],
        "standbys" | "surge" => &["1", "2"],
        "unavailable" => &["0"],
        "pods" if pattern.contains("pending") || pattern.contains("budget") => &["0", "1"],
        "pods" | "nodes" | "zones" | "voters" | "replicas" | "factor" => &["2", "3"],
        "keyspace" | "stream" => &["orders"],
        "datacenter" => &["dc"],
        "command" if pattern.contains("named") => &["leader"],
        "command" => &["smoke"],
        "rate" => &["5", "24"],
        "alert" => &["PodDown"],
        _ => return None,
    })
}

/// Makes every choice in a pattern. It is `None` if a slot has no values here.
fn spell(pattern: &str, rng: &mut Rng) -> Option<String> {
    let mut text = String::new();
    for (index, part) in pattern.split(['[', ']']).enumerate() {
        if index % 2 == 1 && rng.u8(..3) > 0 {
            continue;
        }
        for word in part.split_whitespace() {
            let said = match word
                .trim_matches('"')
                .strip_prefix('{')
                .and_then(|slot| slot.strip_suffix('}'))
            {
                Some("victim" | "peer") => {
                    let victim = rng.choice(Vec::from_iter(vocabulary().victims()))?;
                    spell(victim.pattern, rng).unwrap_or(victim.example.into())
                }
                Some(slot) => {
                    word.replace(&format!("{{{slot}}}"), rng.choice(values(slot, pattern, &text)?)?)
                }
                None => rng.choice(Vec::from_iter(word.split('|')))?.into(),
            };
            text += &(said + " ");
        }
    }
    Some(text.trim_end().into())
}

/// A scenario that the planner has accepted step by step.
pub struct Draft<'a> {
    names: &'a Names,
    earlier: EarlierSteps,
    /// Sentences with any of these words are drawn more often.
    hints: Vec<&'static str>,
    pub scenario: Scenario,
    /// The pattern of each step that was drawn.
    pub patterns: Vec<&'static str>,
    /// All traffic starts before the first fault, and each fault is healed before the next.
    pub is_tidy: bool,
}

impl<'a> Draft<'a> {
    pub fn new(names: &'a Names, each: Option<Scope>) -> Self {
        let info = ScenarioInfo { name: "simulated".into(), round: 1, ..ScenarioInfo::default() };
        let scenario = Scenario { info, steps: Vec::new(), each, topology: None, only: None };
        Self {
            names,
            earlier: EarlierSteps::new(each, Some(&names.config)),
            scenario,
            patterns: Vec::new(),
            hints: Vec::new(),
            is_tidy: true,
        }
    }

    /// Adds a step, and returns whether it can stand there.
    pub fn say(&mut self, text: &str) -> bool {
        let (Some(mut step), mut earlier) = (vocabulary().meaning(text), self.earlier.clone())
        else {
            return false;
        };
        if self.names.resolve(&mut step).and_then(|()| earlier.admit(&step)).is_err() {
            return false;
        }
        let line = self.scenario.steps.len() + 1;
        self.scenario.info.steps.push(StepInfo {
            keyword: "* ".into(),
            text: text.into(),
            line,
            kind: step.kind(),
        });
        self.scenario.steps.push(step);
        self.earlier = earlier;
        true
    }

    fn add(&mut self, place: Place, rng: &mut Rng) {
        let fitting =
            Vec::from_iter(SENTENCES.iter().filter(|(_, its)| *its == place).map(|(one, _)| *one));
        let is_hinted = |one: &&Sentence| self.hints.iter().any(|hint| one.pattern.contains(hint));
        let hinted = Vec::from_iter(fitting.iter().copied().filter(is_hinted));
        for _ in 0..20 {
            // Checks of the clients' traffic come first in the table. They have the most rules, so they get half of the draws.
            let is_early = place == Place::Check && rng.bool();
            let sentence =
                fitting[rng.usize(..if is_early { fitting.len() * 2 / 5 } else { fitting.len() })];
            let sentence =
                rng.choice(&hinted).filter(|_| rng.u8(..4) > 0).map_or(sentence, |one| *one);
            if self.say(&spell(sentence.pattern, rng).unwrap_or(sentence.example.into())) {
                return self.patterns.push(sentence.pattern);
            }
        }
    }

    fn maybe(&mut self, place: Place, one_in: u8, rng: &mut Rng) {
        if rng.u8(..one_in) == 0 {
            self.add(place, rng);
        }
    }

    pub fn draw(names: &'a Names, flaws: &[Flaw], rng: &mut Rng) -> Self {
        let mut draft = Self::new(names, [Scope::Zone, Scope::Node].get(rng.usize(..8)).copied());
        draft.is_tidy = rng.u8(..4) > 0;
        draft.hints.extend(flaws.iter().filter(|_| rng.u8(..4) > 0).flat_map(|flaw| flaw.hints()));
        draft.maybe(Place::SetUp, 8, rng);
        draft.add(Place::Traffic, rng);
        draft.maybe(Place::Traffic, 4, rng);
        draft.maybe(Place::Check, 12, rng);
        if draft.is_tidy {
            draft.add(Place::Fault, rng);
            draft.maybe(Place::Wait, 6, rng);
            let heals_first = rng.u8(..6) == 0;
            if heals_first {
                draft.say("everything is healed");
            }
            draft.add(Place::Check, rng);
            draft.maybe(Place::Check, 3, rng);
            draft.maybe(Place::Wait, 6, rng);
            if !heals_first && rng.u8(..3) == 0 {
                draft.say("everything is healed");
                draft.maybe(Place::Check, 2, rng);
            }
        } else {
            draft.add(Place::Fault, rng);
            for _ in 0..rng.usize(1..=5) {
                use Place::*;
                draft.add(
                    [Traffic, Fault, Fault, Heal, Heal, Wait, Check, Check][rng.usize(..8)],
                    rng,
                );
            }
            draft.add(Place::Check, rng);
            // The planner refuses this, but a stored history may have it.
            draft.maybe(Place::Fault, 8, rng);
        }
        draft
    }
}
