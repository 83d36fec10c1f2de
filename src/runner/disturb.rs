//! The fault and heal steps.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::task::JoinSet;

use super::scenario::Scenario;
use super::set_up::not_deployed;
use crate::cluster::{Look, full_name};
use crate::config::Values;
use crate::deploy::helm::Mode;
use crate::error::{BadInput, NoEvidence, describe, listing};
use crate::fault::guards::Situation;
use crate::fault::victims::{Field, Victims};
use crate::fault::{Landing, Reaction, in_effect, recovery};
use crate::history::{Action, Event, Fault, Millis, Moment};
use crate::host::{clock, progress};
use crate::steps::{Claim, Disturbance, Pick, Step, Subject, Victim};

/// A fault that the scenario has done.
pub struct Done {
    pub fault: Fault,
    pub at: Millis,
    /// How the feature named its victim.
    pub victim: Option<Victim>,
    /// For a drain, the budgets that said no.
    pub refusals: Vec<String>,
    /// Ends with the time at which Kubernetes reacted. Empty once that no longer matters.
    pub reaction: JoinSet<Result<Millis>>,
    pub reacted: Option<Millis>,
}

impl Done {
    pub fn is_rollout(&self) -> bool {
        matches!(self.fault.action, Action::Restart | Action::Upgrade)
    }

    /// When Kubernetes reacted, if it has by now.
    pub fn reaction_so_far(&mut self) -> Option<Millis> {
        self.reacted = self.reacted.or_else(|| self.reaction.try_join_next()?.ok()?.ok());
        self.reacted
    }

    pub fn is_rolling(&mut self) -> bool {
        self.is_rollout() && self.reaction_so_far().is_none() && !self.reaction.is_empty()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.fault.nodes.iter().chain(&self.fault.pods)
    }
}

impl Scenario {
    /// Does the fault or heal that is step `index`.
    pub async fn disturb(&mut self, disturbance: Disturbance, index: usize) -> Result<()> {
        if self.windows.is_undisturbed() {
            self.record_placement(Moment::Before).await;
        }
        if !matches!(disturbance, Disturbance::Heal(_) | Disturbance::HealEverything) {
            self.take_baseline().await?;
        }
        match disturbance {
            Disturbance::Fault { victim, action } => self.fault(victim, action, index).await,
            Disturbance::Heal(victim) => {
                let names = self.healed_by(&victim).await?;
                self.heal(names).await
            }
            Disturbance::HealEverything => self.heal(self.victims_of(|_| true)).await,
            Disturbance::Restart(subject) => self.restart(&subject).await,
            Disturbance::Upgrade(values) => self.upgrade(&values).await,
            Disturbance::Command(name) => self.command(&name).await,
        }
    }

    /// The nodes that a fault has put out of service at any time in the scenario.
    pub fn ever_lost(&self) -> BTreeSet<String> {
        let outages = self.faults.iter().filter(|done| done.fault.action.is_outage());
        outages.flat_map(|done| done.fault.nodes.clone()).collect()
    }

    /// The nodes whose agents make no probes: they ended with their node, or are frozen now.
    pub fn silenced(&self) -> BTreeSet<String> {
        let lost = self.lost();
        let stops = |done: &Done, node: &String| match done.fault.action {
            Action::Kill | Action::Stop | Action::Remove => true,
            Action::Freeze => lost.contains(node),
            _ => false,
        };
        let each = self.faults.iter().flat_map(|done| {
            done.fault.nodes.iter().filter(move |node| stops(done, node)).cloned()
        });
        each.collect()
    }

    /// The nodes whose agents cannot be heard now. On a cluster of ours, one that is cut off can.
    pub fn out_of_reach(&self) -> BTreeSet<String> {
        let mut nodes = self.silenced();
        nodes.extend(self.lost().into_iter().filter(|_| self.cluster().kind.is_none()));
        nodes
    }

    async fn choose(&mut self, victim: &Victim) -> Result<Victims> {
        let pods = match &victim.pick {
            Pick::Leader(target) | Pick::Follower(target) => {
                self.ensure_agents().await?;
                self.holders(target, matches!(victim.pick, Pick::Leader(_))).await?
            }
            _ => super::preflight::pods_for(self.cluster(), &self.run.config, victim).await?,
        };
        let hit = self.faults.iter().flat_map(|done| done.fault.nodes.clone()).collect();
        let (nodes, lost) = (self.cluster().nodes().await?, self.lost());
        Field { nodes: &nodes, pods: &pods, this: self.this.as_deref(), hit: &hit, lost: &lost }
            .choose(victim, &mut self.rng)
    }

    async fn fault(&mut self, victim: Victim, action: Action, index: usize) -> Result<()> {
        let victims = self.choose(&victim).await?;
        let agents: Vec<_> = self
            .fleet
            .iter()
            .flat_map(|fleet| &fleet.agents)
            .map(|agent| agent.node.clone())
            .collect();
        let situation = Situation {
            nodes: &self.cluster().nodes().await?,
            agents: &agents,
            faulted: &self.victims_of(|_| true),
            lost: &self.lost(),
            max_zones: self.cluster().kind.is_none().then_some(self.run.config.guards.max_zones),
        };
        situation.allows(&victims, action)?;
        let pods = victims.pods.iter().map(full_name).collect();
        let id = self.begin_fault(action, victims.label.clone(), victims.nodes.clone(), pods);
        self.faults[id].victim = Some(victim);
        let mut landing = self.injector().inject(id, &victims, action).await?;
        if !landing.refusals.is_empty() && !drain_is_checked(&self.plan.steps[index + 1..]) {
            landing.seen = landing.seen.and_then(|seen| {
                Err(format!("{seen}; if that is the point, say `the drain is refused`"))
            });
        }
        self.landed(id, landing)
    }

    fn begin_fault(
        &mut self,
        action: Action,
        victim: String,
        nodes: Vec<String>,
        pods: Vec<String>,
    ) -> usize {
        let fault = Fault { id: self.faults.len(), action, victim, nodes, pods };
        let at = self.record(Event::FaultStarted(fault.clone()));
        if let Some(fleet) = self.fleet.as_ref().filter(|_| action.is_outage()) {
            fleet.note_inside(&fault.nodes);
        }
        self.windows.disturbed(at);
        self.unsettled = true;
        self.faults.push(Done {
            fault,
            at,
            victim: None,
            refusals: Vec::new(),
            reaction: JoinSet::new(),
            reacted: None,
        });
        self.faults.len() - 1
    }

    /// Records what was seen of a fault, and from then on watches for Kubernetes' reaction.
    fn landed(&mut self, id: usize, Landing { seen, reaction, refusals }: Landing) -> Result<()> {
        let (Ok(detail) | Err(detail)) = seen.clone();
        self.record(Event::FaultConfirmed { fault: id, landed: seen.is_ok(), detail });
        let Fault { action, victim, .. } = &self.faults[id].fault;
        seen.map_err(|why| NoEvidence(format!("{action} {victim} did not land: {why}")))?;
        let (cluster, recorder) = (self.cluster().clone(), self.run.recorder.clone());
        self.faults[id].refusals = refusals;
        self.faults[id].reaction.spawn(async move {
            cluster
                .poll(
                    "Kubernetes to react",
                    reaction.limit(),
                    || reaction.is_over(&cluster),
                    |_| (),
                )
                .await?;
            Ok(recorder.record(Event::Reacted { fault: id }))
        });
        Ok(())
    }

    /// Fails if somebody, or the engine's restart policy, has undone a fault behind our back.
    pub async fn expect_faults_to_hold(&self) -> Result<()> {
        let answered = || async { in_effect(self.cluster(), self.journal.entries()).await.map(Ok) };
        let look =
            self.cluster().until("a look at the faults", Duration::from_secs(60), answered).await;
        let look = look.map_err(|error| NoEvidence(describe(&error)))?;
        Ok(look.map_err(|why| NoEvidence(format!("a fault did not last: {why}")))?)
    }

    /// The same words mean the same victim: the leader that was killed, not the new one.
    async fn healed_by(&mut self, victim: &Victim) -> Result<BTreeSet<String>> {
        let faulted = self.victims_of(|_| true);
        let earlier = self.faults.iter().rev().find(|done| done.victim.as_ref() == Some(victim));
        if let Some(done) = earlier {
            return Ok(done.names().cloned().collect());
        }
        let victims = self.choose(victim).await?;
        if !victims.names().iter().any(|name| faulted.contains(name)) {
            bail!(BadInput(format!(
                "{} is under no fault; these are: {}",
                victims.label,
                listing(faulted)
            )));
        }
        Ok(victims.names().into_iter().collect())
    }

    async fn heal(&mut self, names: BTreeSet<String>) -> Result<()> {
        self.expect_faults_to_hold().await?;
        self.record_placement(Moment::During).await;
        let mut faults = Vec::new();
        for done in
            self.faults.iter_mut().filter(|done| done.names().any(|name| names.contains(name)))
        {
            done.reaction.shutdown().await;
            faults.push(done.fault.id);
        }
        let at = self.record(Event::HealStarted { faults: faults.clone() });
        self.windows.disturbed(at);
        recovery::heal(&self.site.cluster, &self.run.config, &mut self.journal, |victim| {
            names.contains(victim)
        })
        .await?;
        // If it fails here, waiting again when the scenario ends would only double the wait.
        self.unsettled = false;
        let whole = self.until_stores_are_whole().await;
        self.blame_the_stack(whole).await?;
        self.unsettled = !self.victims_of(|_| true).is_empty();
        self.reacted_at = Some(self.record(Event::Healed { faults }));
        Ok(())
    }

    /// Heals what the scenario left, after its traffic has stopped.
    pub async fn heal_quietly(&mut self) -> Result<()> {
        self.faults.iter_mut().for_each(|done| done.reaction.abort_all());
        recovery::heal(&self.site.cluster, &self.run.config, &mut self.journal, |_| true).await
    }

    async fn restart(&mut self, subject: &Subject) -> Result<()> {
        let controllers = self.cluster().group(&self.run.config, subject).await?.controllers;
        let id =
            self.begin_fault(Action::Restart, format!("\"{subject}\""), Vec::new(), Vec::new());
        self.injector().restart(&controllers).await?;
        let rolling = self.cluster().group(&self.run.config, subject).await?.controllers;
        let names: Vec<_> =
            rolling.iter().filter(|c| c.unfinished.is_some()).map(|c| &c.name).collect();
        let seen = if names.is_empty() {
            Err("no pod is being replaced".into())
        } else {
            Ok(format!("{} is rolling", listing(names)))
        };
        self.landed(id, landing(seen, Reaction::Rollout))
    }

    async fn upgrade(&mut self, values: &Values) -> Result<()> {
        self.guard_releases().await?;
        let before = self.rendered().await?;
        let id = self.begin_fault(Action::Upgrade, "the stack".into(), Vec::new(), Vec::new());
        self.stack().deploy(values, Mode::Apply).await.map_err(not_deployed)?;
        let changed = self.rendered().await? != before;
        self.landed(
            id,
            landing(
                if changed {
                    Ok("deployed".into())
                } else {
                    Err("the upgrade changed nothing".into())
                },
                Reaction::Rollout,
            ),
        )
    }

    /// All that an upgrade can change: the releases' objects, and whatever workloads there are.
    async fn rendered(&self) -> Result<String> {
        let controllers = self.cluster().controllers().await?;
        let mut text = serde_json::to_string(
            &controllers.iter().map(|c| (&c.template, c.desired)).collect::<Vec<_>>(),
        )?;
        for release in self.stack().every_release().await? {
            if release.latest().await?.is_some() {
                text += &release.manifest().await?;
            }
        }
        Ok(text)
    }

    async fn command(&mut self, name: &str) -> Result<()> {
        let config = self.run.config.clone();
        let words = config.commands.get(name).and_then(|words| words.split_first());
        let (program, args) =
            words.ok_or_else(|| BadInput(format!("the config has no command `{name}`")))?;
        let id = self.begin_fault(Action::Command, format!("\"{name}\""), Vec::new(), Vec::new());
        let started = clock::now();
        let command = self.cluster().program(program).args(args).dir(&config.dir);
        let seen = match progress::during(&format!("running \"{name}\""), command.run()).await {
            Ok(_) => Ok(format!("ran for {} s", (clock::now() - started) / 1000)),
            Err(error) => {
                Err(crate::agents::redactor(self.cluster(), &config).await(&error.to_string()))
            }
        };
        self.landed(id, landing(seen, Reaction::Nothing))
    }
}

fn landing(seen: Look<String>, reaction: Reaction) -> Landing {
    Landing { seen, reaction, refusals: Vec::new() }
}

/// Whether one of these steps says what became of the drain before them. Otherwise a drain that was
/// refused has tested nothing.
fn drain_is_checked(steps: &[Step]) -> bool {
    let is_drain = |step: &Step| {
        matches!(step, Step::Disturb(Disturbance::Fault { action: Action::Drain, .. }))
    };
    let mut own = steps.iter().take_while(|step| !is_drain(step));
    own.any(|step| matches!(step, Step::Check(Claim::Drain { .. })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_of_a_later_drain_does_not_answer_for_this_one() {
        let checked = |texts: &[&str]| {
            drain_is_checked(&Vec::from_iter(
                texts.iter().map(|text| crate::steps::meaning(text).unwrap()),
            ))
        };
        assert!(checked(&[r#""api" never fails"#, "the drain is refused"]));
        assert!(!checked(&[r#""api" never fails"#]));
        assert!(!checked(&["a random node is drained", "the drain is refused"]));
    }
}
