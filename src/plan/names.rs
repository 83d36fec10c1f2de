//! Looks a step's names up in the config.

use super::Flaw;
use crate::audit::Rule;
use crate::config::{Config, DEFAULT_FILE, Layer, Target, TargetKind};
use crate::history::{Level, Operation};
use crate::input::{Kind, hint};
use crate::steps::{Claim, Disturbance, Pick, SetUp, StateClaim, Step, Subject, Victim};

const HTTP: &str = "http";
const CASSANDRA: &str = "cassandra";
const NATS: &str = "nats";
const OPENBAO: &str = "openbao";

/// The config, and how far to trust what it lacks.
pub struct Known {
    pub config: Config,
    /// There is no config file.
    pub absent: bool,
    /// The text of a config that has problems. A name in there may only have failed to load.
    pub broken: Option<String>,
}

impl Known {
    /// Checks a step's names, and gives Cassandra's traffic its default level.
    pub fn resolve(&self, step: &mut Step) -> Result<(), Flaw> {
        match step {
            Step::Traffic { target, operation } => self.traffic(target, operation),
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
            Step::Disturb(Disturbance::Fault { victim, .. } | Disturbance::Heal(victim)) => {
                self.victim(victim)
            }
            Step::Disturb(Disturbance::Upgrade(values)) if values.is_empty() => {
                self.needs("`stack`", !self.config.stack.is_empty())
            }
            Step::Disturb(Disturbance::Upgrade(_)) => self.takes_values(),
            Step::Disturb(Disturbance::Command(name)) => self.among(
                "command",
                name,
                self.config.commands.keys().map(String::as_str).collect(),
            ),
            Step::Check(Claim::Availability { target, .. }) => self.target(target).map(drop),
            Step::Check(Claim::State { claim, .. }) => match claim {
                StateClaim::Keyspaces(..) => self.has_store(CASSANDRA),
                StateClaim::Streams(..) => self.has_store(NATS),
                StateClaim::Voters { target, .. } => self.of_kind(target, "voters", &[OPENBAO]),
                StateClaim::Workload(subject, _) => self.subject(subject),
            },
            Step::Check(Claim::AuditFinds { rule, .. }) => audit_rule(rule),
            Step::SetUp(SetUp::Ready | SetUp::Manifests(_))
            | Step::Disturb(Disturbance::HealEverything)
            | Step::Wait(_)
            | Step::Check(
                Claim::Durability { .. }
                | Claim::Drain { .. }
                | Claim::Rollout { .. }
                | Claim::Audit,
            ) => Ok(()),
        }
    }

    fn traffic(&self, name: &str, operation: &mut Operation) -> Result<(), Flaw> {
        let (what, kinds, level): (_, &[_], _) = match operation {
            Operation::Request => return self.of_kind(name, "requests", &[HTTP]),
            Operation::Write(level) => ("writes", &[CASSANDRA, NATS, OPENBAO], level),
            Operation::Read(level) => ("reads", &[CASSANDRA, OPENBAO], level),
        };
        self.of_kind(name, what, kinds)?;
        if self.target(name)?.is_none_or(|target| kind(target) == CASSANDRA) {
            level.get_or_insert(Level::LocalQuorum);
        } else if level.is_some() {
            self.of_kind(name, "levels", &[CASSANDRA])?;
        }
        Ok(())
    }

    fn victim(&self, victim: &Victim) -> Result<(), Flaw> {
        match &victim.pick {
            Pick::Of { subject, .. } | Pick::Fullest(subject) => self.subject(subject),
            Pick::Leader(target) => self.of_kind(target, "leaders", &[NATS, OPENBAO]),
            Pick::Follower(target) => self.of_kind(target, "followers", &[NATS, OPENBAO]),
            Pick::Named(_)
            | Pick::HostOf(_)
            | Pick::Labelled { .. }
            | Pick::This
            | Pick::Random
            | Pick::Another => Ok(()),
        }
    }

    fn subject(&self, subject: &Subject) -> Result<(), Flaw> {
        let Subject::Target(name) = subject else { return Ok(()) };
        let help = "a workload is written as `namespace/name`";
        let target = self.target(name).map_err(|flaw| {
            let both = format!("{} ({help})", flaw.help.as_deref().unwrap_or_default());
            flaw.with_help(both)
        })?;
        if target.is_some_and(|target| target.endpoint().service.is_none()) {
            let message = format!("target `{name}` is a URL, so its pods are not known");
            return Err(Flaw::new(Kind::UnknownTarget, message)
                .pointing_at(quoted(name))
                .with_help(help));
        }
        Ok(())
    }

    /// `None` if the config's own problems hide it.
    fn target(&self, name: &str) -> Result<Option<&Target>, Flaw> {
        let target = self.config.targets.get(name);
        if target.is_none() {
            self.among("target", name, self.config.targets.keys().map(String::as_str).collect())?;
        }
        Ok(target)
    }

    fn of_kind(&self, name: &str, what: &str, kinds: &[&str]) -> Result<(), Flaw> {
        match self.target(name)?.map(kind) {
            Some(kind) if !kinds.contains(&kind) => {
                let kinds = kinds.join(" or ");
                let message = format!(
                    "{what} are for a target of kind {kinds}, and `{name}` is of kind {kind}"
                );
                Err(Flaw::new(Kind::UnknownTarget, message).pointing_at(quoted(name)))
            }
            _ => Ok(()),
        }
    }

    fn among(&self, what: &str, name: &str, names: Vec<&str>) -> Result<(), Flaw> {
        let may_be_hidden =
            |text: &String| text.is_empty() || text.contains(name) || names.is_empty();
        if names.contains(&name) || self.broken.as_ref().is_some_and(may_be_hidden) {
            return Ok(());
        }
        let flaw = Flaw::new(Kind::UnknownTarget, format!("the config has no {what} `{name}`"));
        Err(self.explain(flaw.pointing_at(quoted(name)).with_help(hint(name, names))))
    }

    fn has_store(&self, store: &str) -> Result<(), Flaw> {
        let has = self.config.targets.values().any(|target| kind(target) == store);
        self.needs(&format!("target of kind {store}"), has)
    }

    fn takes_values(&self) -> Result<(), Flaw> {
        let has = self.config.stack.iter().any(|layer| !matches!(layer, Layer::Manifests(_)));
        self.needs("`helm` or `helmfile` in its `stack`", has)
    }

    fn needs(&self, what: &str, has: bool) -> Result<(), Flaw> {
        if has || self.broken.is_some() {
            return Ok(());
        }
        Err(self.explain(Flaw::new(
            Kind::UnknownTarget,
            format!("the config has no {what}, which this step needs"),
        )))
    }

    fn explain(&self, flaw: Flaw) -> Flaw {
        let help = format!("there is no {DEFAULT_FILE} here; name a config with --config");
        if self.absent { flaw.with_help(help) } else { flaw }
    }
}

fn audit_rule(name: &str) -> Result<(), Flaw> {
    if Rule::named(name).is_some() {
        return Ok(());
    }
    let flaw = Flaw::new(Kind::UndefinedStep, format!("the audit has no rule `{name}`"));
    let names = Rule::ALL.iter().map(|rule| rule.name());
    Err(flaw.pointing_at(quoted(name)).with_help(hint(name, names)))
}

fn kind(target: &Target) -> &'static str {
    match target.kind {
        TargetKind::Http(_) => HTTP,
        TargetKind::Cassandra(_) => CASSANDRA,
        TargetKind::Nats(_) => NATS,
        TargetKind::OpenBao(_) => OPENBAO,
    }
}

fn quoted(name: &str) -> String {
    format!("\"{name}\"")
}
