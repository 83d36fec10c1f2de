//! Looks a step's names up in the config.

use Requirement::*;

use super::config::{Config, DEFAULT_FILE};
use super::input::{ProblemKind, hint};
use super::sentences::{Disturbance, Hole, Pick, Requirement, Role, SetUp, Step, Victim};
use super::targets::{Ability, Levels, Target, TargetKind, Work};
use super::{StepProblem, Vocabulary};
use crate::cluster::host::clock;
use crate::cluster::spec::{Layer, Subject};
use crate::model::history::Millis;

/// Resolves the names in steps against a config, which may be missing or invalid.
pub struct Names {
    pub vocabulary: &'static Vocabulary,
    pub config: Config,
    /// There is no config file.
    pub absent: bool,
    /// The config's text, if it has problems. A name in this text may just have failed to load.
    pub broken: Option<String>,
}

impl Names {
    /// Checks a step's names, and fills in the target's default consistency level for traffic.
    pub fn resolve(&self, step: &mut Step) -> Result<(), StepProblem> {
        match step {
            Step::Traffic { target, work, writes, .. } => {
                self.traffic(target, work)?;
                let Some(writes) = writes else { return Ok(()) };
                let kind = self.target(target)?.map(|target| target.kind);
                let fits =
                    |level: &&str| kind.is_some_and(|kind| kind.levels.write.contains(level));
                *writes = Work::Write(work.level().filter(fits).map(String::from));
                self.traffic(target, writes)
            }
            Step::SetUp(SetUp::Deployed { .. }) => self.takes_values(),
            Step::SetUp(SetUp::FreshInstall { release, .. }) => {
                let releases = self.config.stack.iter().filter_map(|layer| match layer {
                    Layer::Helm(helm) => Some(helm.release.as_str()),
                    _ => None,
                });
                self.among("Helm release", release, releases.collect())
            }
            Step::SetUp(SetUp::ShareNode(subject))
            | Step::Hole(Hole::PodOf(subject))
            | Step::Disturb(Disturbance::Restart(subject)) => self.subject(subject),
            Step::Disturb(Disturbance::Fault { victim, action, peer, .. }) => {
                peer.iter().try_for_each(|peer| self.victim(peer))?;
                if action.needs_node_size(victim.scope) {
                    self.node_memory()?;
                }
                self.victim(victim).and(if action.needs_disk() { self.disk() } else { Ok(()) })
            }
            Step::Disturb(Disturbance::Heal(victim)) => self.victim(victim),
            Step::Disturb(Disturbance::HealLink(ends)) => {
                ends.iter().try_for_each(|end| self.victim(end))
            }
            Step::Disturb(Disturbance::Upgrade(values)) if values.is_empty() => {
                self.needs("`stack`", !self.config.stack.is_empty())
            }
            Step::Disturb(Disturbance::Upgrade(_)) => self.takes_values(),
            Step::Disturb(Disturbance::Command(name)) => self.command(name),
            Step::Check(claim) => claim.nature.needs.iter().try_for_each(|need| self.meets(need)),
            Step::SetUp(SetUp::Ready | SetUp::Manifests(_))
            | Step::Disturb(Disturbance::HealEverything | Disturbance::BeginToHeal)
            | Step::Wait(_)
            | Step::Hole(_) => Ok(()),
        }
    }

    fn meets(&self, need: &Requirement) -> Result<(), StepProblem> {
        match need {
            Able(target, what, ability) => self.can(target, what, *ability),
            AnyAble(ability) => self.any_can(*ability),
            Pods(subject) => self.subject(subject),
            Timeout(target, ms) => self.outlasts(target, *ms),
            Command(name) => self.command(name),
            Chart(_) => self.takes_values(),
            Known(lack, name, known) if !known.contains(&name.as_str()) => {
                let problem =
                    StepProblem::new(ProblemKind::UndefinedStep, format!("{lack} `{name}`"));
                Err(problem.pointing_at(quoted(name)).with_help(hint(name, known.iter().copied())))
            }
            Traffic(target) => self.target(target).map(drop),
            CountedWrites | FollowedWrites(..) => Ok(()),
            Known(..) | Writes(_) | WritesAtALevel | PairedReads | Drain | Fault => Ok(()),
        }
    }

    fn command(&self, name: &str) -> Result<(), StepProblem> {
        self.among("command", name, self.config.commands.keys().map(String::as_str).collect())
    }

    fn traffic(&self, name: &str, work: &mut Work) -> Result<(), StepProblem> {
        let (what, ability, level, allowed): (_, _, _, fn(&Levels) -> &'static [&'static str]) =
            match work {
                Work::Request => return self.can(name, "requests", Ability::Requests),
                Work::Write(level) => ("writes", Ability::Writes, level, |levels| levels.write),
                Work::Read(level) => ("reads", Ability::Reads, level, |levels| levels.read),
            };
        self.can(name, what, ability)?;
        let Some(kind) = self.target(name)?.map(|target| target.kind) else {
            // The target failed to load and may have levels, so do not fail a later step that needs one.
            level.get_or_insert_default();
            return Ok(());
        };
        match (level.as_deref(), allowed(&kind.levels)) {
            (None, []) => {}
            (None, _) => *level = Some(kind.levels.usual.into()),
            (Some(level), own) if own.contains(&level) => {}
            (Some(_), []) => {
                let kinds = self.vocabulary.kind_names(|kind| !allowed(&kind.levels).is_empty());
                return Err(wrong_kind("levels", &kinds, name, kind));
            }
            (Some(level), own) => {
                let message = format!("`{name}` takes no {what} at `{level}`");
                let problem = StepProblem::new(ProblemKind::UndefinedStep, message);
                return Err(problem.with_help(hint(level, own.iter().copied())));
            }
        }
        Ok(())
    }

    /// `what` is what the step asks of the target, in the plural.
    fn can(&self, name: &str, what: &str, ability: Ability) -> Result<(), StepProblem> {
        let Some(target) = self.target(name)? else { return Ok(()) };
        if !target.kind.can(ability) {
            return Err(wrong_kind(
                what,
                &self.vocabulary.kind_names(|kind| kind.can(ability)),
                name,
                target.kind,
            ));
        }
        match target.settings.lacks(ability).filter(|_| self.broken.is_none()) {
            None => Ok(()),
            Some(keys) => {
                let kind = target.kind.name;
                let message = format!(
                    "`{name}` is of kind {kind}, which needs {keys} in the config to take {what}"
                );
                Err(StepProblem::new(ProblemKind::UnknownTarget, message).pointing_at(quoted(name)))
            }
        }
    }

    fn any_can(&self, ability: Ability) -> Result<(), StepProblem> {
        let has = self.config.targets.values().any(|target| target.can(ability));
        self.needs(
            &format!("target of kind {}", self.vocabulary.kind_names(|kind| kind.can(ability))),
            has,
        )
    }

    fn victim(&self, victim: &Victim) -> Result<(), StepProblem> {
        match &victim.pick {
            Pick::Of { subject, .. } | Pick::Fullest(subject) | Pick::Every(subject) => {
                self.subject(subject)
            }
            Pick::Member { target, role } => match role {
                Role::Leader => self.can(target, "leaders", Ability::Leader),
                Role::Follower => self.can(target, "followers", Ability::Leader),
                Role::LeaderOf(_) | Role::MetaLeader => {
                    self.can(target, "streams", Ability::Streams)
                }
            },
            Pick::ByCommand(name) => self.command(name),
            Pick::Named(_)
            | Pick::HostOf(_)
            | Pick::Labelled { .. }
            | Pick::PodLabelled { .. }
            | Pick::This
            | Pick::Random
            | Pick::Another => Ok(()),
        }
    }

    fn subject(&self, subject: &Subject) -> Result<(), StepProblem> {
        let Subject::Target(name) = subject else { return Ok(()) };
        let help = "a workload is written as `namespace/name`";
        let target = self.target(name).map_err(|problem| {
            let both = format!("{} ({help})", problem.help.as_deref().unwrap_or_default());
            problem.with_help(both)
        })?;
        if target.is_some_and(|target| target.endpoint().service.is_none()) {
            let message = format!("target `{name}` is a URL, so its pods are not known");
            return Err(StepProblem::new(ProblemKind::UnknownTarget, message)
                .pointing_at(quoted(name))
                .with_help(help));
        }
        Ok(())
    }

    /// Looks up a target. Returns `None` if errors in the config may have kept it from loading.
    fn target(&self, name: &str) -> Result<Option<&Target>, StepProblem> {
        let target = self.config.targets.get(name);
        if target.is_none() {
            self.among("target", name, self.config.targets.keys().map(String::as_str).collect())?;
        }
        Ok(target)
    }

    fn among(&self, what: &str, name: &str, names: Vec<&str>) -> Result<(), StepProblem> {
        let may_be_hidden =
            |text: &String| text.is_empty() || text.contains(name) || names.is_empty();
        if names.contains(&name) || self.broken.as_ref().is_some_and(may_be_hidden) {
            return Ok(());
        }
        let problem = StepProblem::new(
            ProblemKind::UnknownTarget,
            format!("the config has no {what} `{name}`"),
        );
        Err(self.explain(problem.pointing_at(quoted(name)).with_help(hint(name, names))))
    }

    /// Rejects a latency bound above the probes' timeout: a probe would give up before the bound.
    fn outlasts(&self, name: &str, within_ms: Millis) -> Result<(), StepProblem> {
        match self.target(name)?.map(|target| target.timeout) {
            Some(timeout) if clock::millis(timeout) < within_ms && self.broken.is_none() => {
                let timeout = humantime::format_duration(timeout);
                let message = format!("the probes of `{name}` time out sooner, after {timeout}");
                let problem = StepProblem::new(ProblemKind::UndefinedStep, message);
                Err(problem.with_help("raise the target's `timeout`, or lower this time"))
            }
            _ => Ok(()),
        }
    }

    fn disk(&self) -> Result<(), StepProblem> {
        let help = "only the workers of a kind cluster that zonefall creates have disks; give \
                    `cluster.kind`, and leave `disk` out or give a size, as in `disk: 4Gi`";
        let has = self.config.disk.is_some() && self.config.cluster.context.is_none();
        self.needs("`cluster.disk`", has).map_err(|problem| self.explain(problem.with_help(help)))
    }

    fn node_memory(&self) -> Result<(), StepProblem> {
        let help = "a node that has the whole machine's memory must not run out of it; name a pod, or \
                    give the kind workers a size, as in `node: {memory: 2Gi}`";
        self.needs("`cluster.node.memory`", self.config.node.memory.is_some())
            .map_err(|problem| self.explain(problem.with_help(help)))
    }

    fn takes_values(&self) -> Result<(), StepProblem> {
        let has = self.config.stack.iter().any(Layer::takes_values);
        self.needs("`helm` or `helmfile` in its `stack`", has)
    }

    fn needs(&self, what: &str, has: bool) -> Result<(), StepProblem> {
        if has || self.broken.is_some() {
            return Ok(());
        }
        Err(self.explain(StepProblem::new(
            ProblemKind::UnknownTarget,
            format!("the config has no {what}, which this step needs"),
        )))
    }

    fn explain(&self, problem: StepProblem) -> StepProblem {
        let help = format!("there is no {DEFAULT_FILE} here; name a config with --config");
        if self.absent { problem.with_help(help) } else { problem }
    }
}

fn wrong_kind(what: &str, kinds: &str, name: &str, kind: &TargetKind) -> StepProblem {
    let message =
        format!("{what} are for a target of kind {kinds}, and `{name}` is of kind {}", kind.name);
    StepProblem::new(ProblemKind::UnknownTarget, message).pointing_at(quoted(name))
}

fn quoted(name: &str) -> String {
    format!("\"{name}\"")
}
