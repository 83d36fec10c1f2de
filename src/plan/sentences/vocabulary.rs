//! Every word that a feature or a config may use. Higher layers supply the kinds, faults and checks.

use std::path::Path;
use std::sync::OnceLock;

use super::pattern::{self, Form};
use super::table::{self, Group, Sentence, VictimPhrase};
use super::{Args, NOTHING_HAPPENS, SentenceError, Step};
use crate::cluster::spec::Values;
use crate::model::history::StepKind;
use crate::plan::config::keys;
use crate::plan::config::shape::Shape;
use crate::plan::faults::{FaultType, RESTART};
use crate::plan::targets::TargetKind;

pub struct Vocabulary {
    pub kinds: Vec<&'static TargetKind>,
    pub faults: Vec<&'static FaultType>,
    /// The keys of the config.
    pub keys: Shape,
    checks: &'static [Group],
    pub(super) forms: OnceLock<Vec<Form>>,
}

impl Vocabulary {
    pub fn new(
        kinds: Vec<&'static TargetKind>,
        faults: Vec<&'static FaultType>,
        checks: &'static [Group],
    ) -> Self {
        Self { keys: keys::root(&kinds), kinds, faults, checks, forms: OnceLock::new() }
    }

    /// Each group of the manual, with its sentences.
    pub fn groups(&self) -> impl Iterator<Item = (&'static Group, Vec<&'static Sentence>)> {
        table::ACTIONS.iter().chain(self.checks).map(|group| {
            let faults = self.faults.iter().filter(|_| group.title == table::FAULTS.title);
            let own = group.sentences.iter().copied().flatten();
            (group, faults.map(|fault| &fault.sentence).chain(own).collect())
        })
    }

    /// What may fill a promise's hole.
    pub fn fillers(&self) -> Vec<&'static FaultType> {
        [&self.faults[..], &[&RESTART]].concat()
    }

    /// Every way to name a victim.
    pub fn victims(&self) -> impl Iterator<Item = &'static VictimPhrase> {
        table::VICTIMS.iter().chain(self.kinds.iter().flat_map(|kind| kind.victims))
    }

    /// The names of the chosen kinds of target, for a message.
    pub fn kind_names(&self, chosen: impl Fn(&TargetKind) -> bool) -> String {
        let names =
            Vec::from_iter(self.kinds.iter().filter(|kind| chosen(kind)).map(|kind| kind.name));
        match &names[..] {
            [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
            _ => names.concat(),
        }
    }

    /// Reads a sentence, with the table of values under it. Paths are relative to `dir`.
    ///
    /// Names are not looked up, so the level of traffic is only what the sentence says.
    pub(crate) fn parse(
        &self,
        text: &str,
        values: Option<Values>,
        dir: &Path,
    ) -> Result<Step, SentenceError> {
        let words = pattern::words(text);
        let (form, slots) = self.find(&words).ok_or(SentenceError::Undefined)?;
        let values = match (form.takes_table(), values) {
            (true, None) => Err("a table of values must follow, with rows like `| key | value |`"),
            (false, Some(_)) => Err("this sentence takes no table"),
            (_, values) => Ok(values.unwrap_or_default()),
        };
        let values = values.map_err(|message| SentenceError::Invalid(message.into()))?;
        let args = Args {
            vocabulary: self,
            fault: form.fault,
            words: &words,
            slots,
            values,
            dir,
            victim: form.victim,
        };
        (form.sentence.build)(&args).map_err(SentenceError::Invalid)
    }

    /// Parses a step from a history. The history has no tables, so the step's Helm values are empty.
    pub fn meaning(&self, text: &str) -> Option<Step> {
        let with = |values| self.parse(text, values, Path::new("")).ok();
        with(None).or_else(|| with(Some(Values::new())))
    }

    /// What kind of step these recorded words are.
    pub fn kind_of(&self, text: &str) -> StepKind {
        match self.meaning(text) {
            Some(step) => step.kind(),
            // A set-up step that names a file no longer parses once the file is gone.
            None if text == NOTHING_HAPPENS || self.find(&pattern::words(text)).is_some() => {
                StepKind::SetUp
            }
            None => StepKind::Unknown,
        }
    }
}
