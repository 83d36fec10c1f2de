//! The values in a sentence, typed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::pattern::{self, Slots};
use super::table::VictimPhrase;
use super::{Disturbance, Dose, Pick, Role, Scope, Step, Victim};
use crate::cluster::spec::{ObjectName, Subject, Values};
use crate::model::checks::Which;
use crate::model::history::Millis;
use crate::plan::faults::FaultType;
use crate::plan::targets::Levels;
use crate::plan::{Vocabulary, input};

/// A value, or what is wrong with it.
pub type Parsed<T> = Result<T, String>;

const MAX_COUNT: u32 = 10_000;

/// What a step gave for its sentence's slots.
pub struct Args<'a> {
    pub vocabulary: &'a Vocabulary,
    /// The fault whose sentence this is.
    pub fault: Option<&'static FaultType>,
    pub words: &'a [String],
    pub slots: Slots,
    pub values: Values,
    pub dir: &'a Path,
    pub victim: Option<&'static VictimPhrase>,
}

impl Args<'_> {
    fn get(&self, slot: &str) -> Option<&str> {
        self.slots.iter().find(|(name, _)| *name == slot).map(|(_, text)| text.as_str())
    }

    /// The text in a slot that the sentence may leave out.
    pub fn optional(&self, slot: &str) -> Parsed<Option<String>> {
        self.get(slot).map(|_| self.text(slot)).transpose()
    }

    pub fn text(&self, slot: &str) -> Parsed<String> {
        let text = self.get(slot).filter(|text| !text.is_empty());
        text.map(String::from).ok_or_else(|| format!("the {slot} is empty"))
    }

    pub fn count(&self, slot: &str) -> Parsed<usize> {
        let text = self.text(slot)?;
        let count = text.parse().ok().filter(|&count| count <= MAX_COUNT as usize);
        count.ok_or_else(|| format!("`{text}` is not a whole number from 0 to {MAX_COUNT}"))
    }

    pub fn duration(&self) -> Parsed<Duration> {
        input::positive_duration(&self.text("duration")?)
    }

    /// Reads the duration as an upper bound, which may be zero.
    pub fn millis(&self) -> Parsed<Millis> {
        Ok(input::duration(&self.text("duration")?)?.as_millis() as Millis)
    }

    /// The timeout of a check that waits for a state. Default: 60 s.
    pub fn within(&self) -> Parsed<Duration> {
        self.get("duration").map_or(Ok(Duration::from_secs(60)), input::duration)
    }

    pub fn percent(&self) -> Parsed<f64> {
        let text = self.text("percent")?;
        let number = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
        number.filter(|&number| number > 0.0 && number <= 100.0).ok_or_else(|| {
            format!("`{text}` is not a percentage above 0 and up to 100, written like 99.9%")
        })
    }

    /// The level, if there is one. It must be among those `allowed` for some kind of target.
    pub fn level(
        &self,
        operation: &str,
        allowed: fn(&Levels) -> &'static [&'static str],
    ) -> Parsed<Option<String>> {
        let Some(text) = self.get("level") else { return Ok(None) };
        let valid = || self.vocabulary.kinds.iter().flat_map(|kind| allowed(&kind.levels)).copied();
        match valid().find(|name| name.eq_ignore_ascii_case(text)) {
            Some(name) => Ok(Some(name.into())),
            None => Err(format!(
                "a store cannot {operation} at `{text}`; {}",
                input::hint(text, valid())
            )),
        }
    }

    /// The member of the sentence's target that has this role.
    pub fn member(&self, role: Role) -> Parsed<Pick> {
        Ok(Pick::Member { target: self.text("target")?, role })
    }

    /// The sentence's fault, done to its victim.
    pub fn fault(&self, dose: Dose) -> Parsed<Step> {
        let (action, victim) = (self.fault.ok_or("the sentence is no fault")?, self.victim()?);
        if victim.scope == Scope::Pod && !action.hits_pods() {
            return Err(match action.needs_disk() {
                true => "a pod shares its node's disk and power; name a node or a zone",
                false => {
                    "a pod can only be killed, stopped, frozen, partitioned or healed, or have a \
                     fault of its network, CPU or memory"
                }
            }
            .into());
        }
        let peer = self.get("peer").map(|_| self.ends()).transpose()?.map(|[_, peer]| peer);
        Ok(Step::Disturb(Disturbance::Fault { victim, action, peer, dose }))
    }

    /// The two ends of a link.
    pub fn ends(&self) -> Parsed<[Victim; 2]> {
        let words = pattern::words(&self.text("peer")?);
        let (phrase, slots) =
            self.vocabulary.find_victim(&words).ok_or("the link has no far end")?;
        let far =
            Args { words: &words, slots, values: Values::new(), victim: Some(phrase), ..*self };
        let [near, far] = [self.victim()?, far.victim()?];
        // A phrase such as `a random zone` may name both ends, because it picks two different victims.
        let is_choice = matches!(
            near.pick,
            Pick::Random
                | Pick::Another
                | Pick::Of { .. }
                | Pick::PodLabelled { .. }
                | Pick::Member { role: Role::Follower, .. }
        );
        if near == far && !is_choice {
            return Err(format!(
                "both ends of the link are `{}`; name another for one, such as `another zone`",
                words.join(" ")
            ));
        }
        Ok([near, far])
    }

    /// The keyspace or stream in this slot, or all of them if the sentence has no such slot.
    pub fn which(&self, slot: &str) -> Parsed<Which> {
        Ok(self.optional(slot)?.map_or(Which::Every, Which::Named))
    }

    pub fn subject(&self) -> Parsed<Subject> {
        let name = self.text("workload")?;
        if name.contains('/') {
            ObjectName::parse(&name).map(Subject::Workload)
        } else {
            Ok(Subject::Target(name))
        }
    }

    pub fn label(&self) -> Parsed<(String, String)> {
        let text = self.text("label")?;
        match text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if !key.is_empty() && !value.contains(['=', ',']) => {
                Ok((key.into(), value.into()))
            }
            _ => Err(format!("`{text}` is not one label, written as key=value")),
        }
    }

    pub fn path(&self) -> Parsed<PathBuf> {
        input::existing(self.dir, &self.text("path")?)
    }

    /// The victim's scope: the first of `pod`, `node` and `zone` in the sentence.
    pub fn scope(&self) -> Parsed<Scope> {
        let scope = self.words.iter().find_map(|word| match word.trim_end_matches('s') {
            "pod" => Some(Scope::Pod),
            "node" => Some(Scope::Node),
            "zone" => Some(Scope::Zone),
            _ => None,
        });
        scope.ok_or_else(|| "the sentence names no pod, node or zone".into())
    }

    pub fn victim(&self) -> Parsed<Victim> {
        let phrase = self.victim.ok_or("the sentence names no victim")?;
        Ok(Victim { scope: self.scope()?, pick: (phrase.build)(self)? })
    }
}
