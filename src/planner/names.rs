//! Looks a step's names up in the config.

use super::StepProblem;
use crate::auditor::Rule;
use crate::configuration::{Config, DEFAULT_FILE, Layer};
use crate::history::Millis;
use crate::host::clock;
use crate::input::{ProblemKind, hint};
use crate::sentences::{Claim, Disturbance, Pick, Role, SetUp, StateClaim, Step, Subject, Victim};
use crate::targets::{Ability, Kind, Levels, Target, Work};

/// The config, and how far to trust what it lacks.
pub struct Names {
    pub config: Config,
    /// There is no config file.
    pub absent: bool,
    /// The text of a config that has problems. A name in there may only have failed to load.
    pub broken: Option<String>,
}

impl Names {
    /// Checks a step's names, and gives traffic its target's usual level.
    pub fn resolve(&self, step: &mut Step) -> Result<(), StepProblem> {
        match step {
            Step::Traffic { target, work, writes } => {
                self.traffic(target, work)?;
                let Some(writes) = writes else { return Ok(()) };
                let kind = self.target(target)?.map(|target| target.kind);
                let fits =
                    |level: &&str| kind.is_some_and(|kind| kind.levels.write.contains(level));
                *writes = Work::Write(work.level().filter(fits).map(String::from));
                self.traffic(target, writes)
            }
            Step::SetUp(SetUp::Deployed { .. }) | Step::Check(Claim::ValuesRefused(_)) => {
                self.takes_values()
            }
            Step::SetUp(SetUp::FreshInstall { release, .. }) => {
                let releases = self.config.stack.iter().filter_map(|layer| match layer {
                    Layer::Helm(helm) => Some(helm.release.as_str()),
                    _ => None,
                });
                self.among("Helm release", release, releases.collect())
            }
            Step::SetUp(SetUp::ShareNode(subject))
            | Step::Disturb(Disturbance::Restart(subject)) => self.subject(subject),
            Step::Disturb(Disturbance::Fault { victim, action, peer, .. }) => {
                peer.iter().try_for_each(|peer| self.victim(peer))?;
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
            Step::Disturb(Disturbance::Command(name))
            | Step::Check(Claim::Command { name, .. }) => self.among(
                "command",
                name,
                self.config.commands.keys().map(String::as_str).collect(),
            ),
            Step::Check(Claim::Availability { target, .. }) => self.target(target).map(drop),
            Step::Check(Claim::Latency { target, within_ms, .. }) => {
                self.outlasts(target, *within_ms)
            }
            Step::Check(Claim::Replicas { target, .. }) => {
                self.can(target, "questions to one member", Ability::Replicas)
            }
            Step::Check(Claim::NoElection(target)) => {
                self.can(target, "elections", Ability::Leader)
            }
            Step::Check(Claim::State { claim, .. }) => match claim {
                StateClaim::Keyspaces(..) => self.any_can(Ability::Keyspaces),
                StateClaim::Streams(..) => self.any_can(Ability::Streams),
                StateClaim::Voters { target, .. } => self.can(target, "voters", Ability::Voters),
                StateClaim::Standbys { target, .. } => {
                    self.can(target, "standbys", Ability::Standbys)
                }
                StateClaim::Workload(subject, _) => self.subject(subject),
            },
            Step::Check(Claim::Pods(subject, _)) => self.subject(subject),
            Step::Check(Claim::Alerts { target, .. }) => {
                self.can(target, "alerts", Ability::Alerts)
            }
            Step::Check(Claim::AuditFinds { rule, .. }) => audit_rule(rule),
            Step::SetUp(SetUp::Ready | SetUp::Manifests(_))
            | Step::Disturb(Disturbance::HealEverything)
            | Step::Wait(_)
            | Step::Hole(_)
            | Step::Check(
                Claim::Durability { .. }
                | Claim::BoundedLoss(_)
                | Claim::Staleness { .. }
                | Claim::Drain { .. }
                | Claim::Rollout { .. }
                | Claim::Audit,
            ) => Ok(()),
        }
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
            // It may have levels, so a later step that needs one is not to blame.
            level.get_or_insert_default();
            return Ok(());
        };
        match (level.as_deref(), allowed(&kind.levels)) {
            (None, []) => {}
            (None, _) => *level = Some(kind.levels.usual.into()),
            (Some(level), own) if own.contains(&level) => {}
            (Some(_), []) => {
                let kinds = Kind::names(|kind| !allowed(&kind.levels).is_empty());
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
                &Kind::names(|kind| kind.can(ability)),
                name,
                target.kind,
            ));
        }
        match target.driver.lacks(ability).filter(|_| self.broken.is_none()) {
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
        self.needs(&format!("target of kind {}", Kind::names(|kind| kind.can(ability))), has)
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

    /// `None` if the config's own problems hide it.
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

    /// A probe that is given up sooner could not be seen to answer in that time.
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

fn audit_rule(name: &str) -> Result<(), StepProblem> {
    if Rule::named(name).is_some() {
        return Ok(());
    }
    let problem =
        StepProblem::new(ProblemKind::UndefinedStep, format!("the audit has no rule `{name}`"));
    let names = Rule::ALL.iter().map(|rule| rule.name());
    Err(problem.pointing_at(quoted(name)).with_help(hint(name, names)))
}

fn wrong_kind(what: &str, kinds: &str, name: &str, kind: &Kind) -> StepProblem {
    let message =
        format!("{what} are for a target of kind {kinds}, and `{name}` is of kind {}", kind.name);
    StepProblem::new(ProblemKind::UnknownTarget, message).pointing_at(quoted(name))
}

fn quoted(name: &str) -> String {
    format!("\"{name}\"")
}
