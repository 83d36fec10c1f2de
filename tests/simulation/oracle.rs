//! Holds each claim of a scenario against the truth. Of the record it takes only when steps, faults and
//! heals began and ended, and never a probe or a piece of evidence.

use std::any::Any;
use std::collections::BTreeSet;
use std::ops::Range;

use zonefall::cluster::spec::Subject;
use zonefall::model::checks::{
    AlertClaim, Check, KeyspaceClaim, PodsClaim, StandbyClaim, StreamClaim, WorkloadClaim,
};
use zonefall::model::history::{Impact, Millis, Record, StepKind};
use zonefall::plan::sentences::{Claim, Step, Topic};
use zonefall::run::checks::alerts::Alerts;
use zonefall::run::checks::command::Command;
use zonefall::run::checks::drain::Drain;
use zonefall::run::checks::duplicates::Duplicates;
use zonefall::run::checks::durability::Durability;
use zonefall::run::checks::election::NoElection;
use zonefall::run::checks::lag::Lag;
use zonefall::run::checks::pods::Pods;
use zonefall::run::checks::replicas::Replicas;
use zonefall::run::checks::rollout::Rollout;
use zonefall::run::checks::staleness::Staleness;
use zonefall::run::checks::state::{State, StateClaim};
use zonefall::run::checks::{availability, checker};

use crate::setup::Flaw::*;
use crate::truth::{Shape, Write};
use crate::world::{API, DB, FOR_EVER, World};

/// What the truth says of a claim. Near a limit, either verdict is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Holds,
    Either,
    Broken,
}

impl Answer {
    pub fn of(is_broken: bool, holds: bool) -> Self {
        match (is_broken, holds) {
            (true, _) => Self::Broken,
            (_, true) => Self::Holds,
            _ => Self::Either,
        }
    }

    /// The answer for a claim that something `is_so`, or with `expects` false, that it is not.
    fn expecting(expects: bool, is_so: bool, is_not: bool) -> Self {
        if expects { Self::of(is_not, is_so) } else { Self::of(is_so, is_not) }
    }
}

/// The times that a check speaks of.
pub struct Times {
    pub step: Range<Millis>,
    /// What its window surely covers. It opens no sooner than `earliest`, and closed at `closed`.
    pub window: Range<Millis>,
    pub earliest: Millis,
    pub closed: Millis,
    /// When the last fault or heal began.
    pub disturbed: Millis,
    /// Until when a claim that lasts does so, at the least and at the most.
    pub lasts: Range<Millis>,
}

pub struct Oracle<'a> {
    pub world: &'a World,
    pub record: &'a Record,
    pub steps: &'a [Step],
}

fn workload(name: &str) -> usize {
    if name.ends_with("api") { API } else { DB }
}

fn of_subject(subject: &Subject) -> usize {
    workload(&subject.to_string())
}

impl Oracle<'_> {
    fn ran(&self, step: usize) -> Option<Range<Millis>> {
        Some(self.record.steps.get(step)?.started?..self.record.steps[step].ended?)
    }

    /// When each fault and each heal began, with whether it is a fault.
    fn disturbances(&self) -> Vec<(Millis, bool)> {
        let faults = self.record.faults.iter().map(|one| (one.started, true));
        let mut all = Vec::from_iter(
            faults.chain(self.record.heals.iter().map(|heal| (heal.started, false))),
        );
        all.sort_unstable();
        all
    }

    /// The steps of the row of checks that this one is in.
    fn row(&self, step: usize) -> Range<usize> {
        let is_other = |index: &usize| self.steps[*index].claim().is_none();
        (0..step).rfind(is_other).map_or(0, |index| index + 1)
            ..(step..self.steps.len()).find(is_other).unwrap_or(self.steps.len())
    }

    fn times(&self, index: usize, claim: &Claim) -> Option<Times> {
        let (step, row, series) = (self.ran(index)?, self.row(index), claim.nature.window.as_ref());
        let is_same = |other: &usize| series.is_some() && self.steps[*other].window() == series;
        let is_traffic = |other: &usize| matches!(&self.steps[*other], Step::Traffic { target, .. } if Some(target) == series);
        let earlier = (0..row.start)
            .rfind(is_same)
            .or((0..index).find(is_traffic))
            .and_then(|other| self.ran(other));
        let all = self.disturbances();
        // A trial that is ended early skips to the check that has failed.
        let began = row.clone().find_map(|step| self.ran(step))?.start;
        let before = Vec::from_iter(all.iter().map(|(at, _)| *at).filter(|at| *at <= began));
        let opening = before
            .iter()
            .copied()
            .find(|at| earlier.as_ref().is_none_or(|earlier| *at >= earlier.end));
        let start = opening.unwrap_or(began);
        let recorded = self.record.steps[index].checks.iter().find_map(|(check, _)| match check {
            Check::Availability { window, .. } | Check::Latency { window, .. } => {
                Some(window.clone())
            }
            _ => None,
        });
        let mut end = began.max(opening.map_or(began, |at| at + 15_000));
        // It stays open for 15 s after Kubernetes has noticed the last fault.
        let noticed = self
            .world
            .truth
            .shape
            .within(start..step.end)
            .filter(|(_, shape)| !shape.is_noticed)
            .last();
        end = end.max(
            noticed
                .filter(|_| opening.is_some())
                .map_or(0, |(part, _)| step.end.min(part.end + 15_000)),
        );
        let next_check =
            (row.end..self.steps.len()).find(is_same).and_then(|other| self.ran(other));
        let is_set_up = |other: &usize| self.steps[*other].kind() == StepKind::SetUp;
        let set_up = (index..self.steps.len())
            .find(is_set_up)
            .and_then(|other| self.ran(other))
            .map(|ran| ran.start);
        let ends_it = |(at, is_fault): &&(Millis, bool)| {
            *at >= step.end
                && (*is_fault || next_check.as_ref().is_some_and(|next| *at <= next.start))
        };
        let next = all.iter().find(ends_it).map(|(at, _)| *at).into_iter().chain(set_up).min();
        let lasts = match (next, &next_check) {
            (next, Some(check)) if next.is_none_or(|at| at > check.start) => end..step.end,
            (Some(at), _) => at..at,
            (None, _) => self.whole_again()..self.record.during.end,
        };
        Some(Times {
            window: start..end,
            earliest: opening.unwrap_or(self.record.during.start),
            closed: recorded.as_ref().map_or(step.end, |window| window.during.end),
            disturbed: before
                .last()
                .copied()
                .or(recorded.map(|window| window.disturbed))
                .unwrap_or(began),
            lasts,
            step,
        })
    }

    /// Traffic must run at least until the steps are over and, after a heal, the stack is whole again.
    fn whole_again(&self) -> Millis {
        let last_step = self.record.steps.iter().filter_map(|step| step.ended).max().unwrap_or(0);
        let has_trouble = self.record.steps.iter().any(|step| step.trouble.is_some());
        let returns = self.world.truth.returns.last().copied().filter(|_| !has_trouble);
        last_step.max(returns.map_or(0, |at| at + 4_500))
    }

    /// What the truth says of the check that is this step, if it ran.
    pub fn answer(&self, index: usize) -> Option<Answer> {
        let claim = self.steps[index].claim()?;
        let (times, truth) = (self.times(index, claim)?, &self.world.truth);
        let (Times { step, window, .. }, it) = (&times, checker(claim).unwrap() as &dyn Any);
        let shapes = |during: Range<Millis>| truth.shape.within(during.start..during.end + 1);
        let (so_far, possibly) =
            (self.record.during.start..step.end, times.earliest - 2_500..step.end + 1);
        let faults = self.record.faults.iter().filter(|one| one.started <= step.end).count();
        Some(if let Some(availability::Serving { target, claim }) = it.downcast_ref() {
            let bounds = StepKind::BoundsDownTime(target.clone());
            let is_bounded = self.steps[self.row(index)].iter().any(|step| step.kind() == bounds);
            self.serving(workload(target), *claim, &times, is_bounded)
        } else if let Some(availability::Latency { target, percent, within_ms }) = it.downcast_ref()
        {
            self.speed(workload(target), *percent, *within_ms, &times)
        } else if let Some(claim) = it.downcast_ref::<Durability>() {
            let [sure, maybe] = [step.start, step.end].map(|by| self.lost(by));
            let span = |lost: &[Millis]| {
                lost.iter().max().zip(lost.iter().min()).map(|(last, first)| last - first)
            };
            match claim {
                Durability::Loss { expect_loss, .. } => {
                    Answer::expecting(*expect_loss, !sure.is_empty(), maybe.is_empty())
                }
                Durability::BoundedLoss(limit) => {
                    Answer::of(span(&sure) > Some(limit + 500), span(&maybe) < Some(limit - 500))
                }
            }
        } else if let Some(Duplicates { expect_some }) = it.downcast_ref() {
            let mut twice = truth.writes.iter().filter(|write| self.world.is_applied_twice(write));
            let is_after_a_fault = self.world.first_fault.is_some_and(|at| at <= step.end);
            let is_doubled = is_after_a_fault && twice.next().is_some();
            Answer::expecting(*expect_some, is_doubled && truth.losses.is_empty(), !is_doubled)
        } else if let Some(Lag { within_ms, .. }) = it.downcast_ref() {
            let is_late = self.world.setup.store.lag() > *within_ms;
            Answer::of(is_late, !is_late)
        } else if it.is::<Replicas>() {
            let is_missed = |write: &Write| {
                write.at < step.start - 2_500
                    && (0..3).any(|member| truth.was_away(member, write.at))
            };
            let is_behind = self.world.setup.has(MemberStaysBehind);
            let all_there = || shapes(step.clone()).map(|(_, shape)| shape.members == 3);
            let is_broken = !self.lost(step.start).is_empty()
                || (is_behind && truth.writes.iter().any(is_missed))
                || !all_there().any(|is| is);
            Answer::of(
                is_broken,
                self.lost(step.end).is_empty() && !is_behind && all_there().all(|is| is),
            )
        } else if let Some(Staleness { expect_stale }) = it.downcast_ref() {
            let reads = |during: &Range<Millis>| {
                Vec::from_iter(
                    truth
                        .reads
                        .iter()
                        .filter(|(at, _)| during.contains(at))
                        .map(|(_, found)| *found),
                )
            };
            let (is_stale, is_fresh) =
                (reads(window).contains(&false), !reads(&so_far).contains(&false));
            // With hardly a read answered, nothing has been shown.
            let is_untested = !expect_stale && reads(&possibly).len() < 10;
            let healed =
                self.record.heals.iter().map(|heal| heal.started).find(|at| *at > window.start);
            let is_hardly_tested = healed.is_some_and(|at| reads(&(window.start..at)).len() < 30);
            if is_untested {
                Answer::Broken
            } else if is_hardly_tested && !expect_stale && !is_stale {
                Answer::Either
            } else {
                Answer::expecting(*expect_stale, is_stale, is_fresh)
            }
        } else if it.is::<NoElection>() {
            let elects =
                |during: &Range<Millis>| truth.elections.iter().any(|at| during.contains(at));
            Answer::of(
                elects(window),
                !elects(&possibly) && shapes(possibly).all(|(_, shape)| shape.is_led),
            )
        } else if let Some(Pods(subject, claim)) = it.downcast_ref() {
            let of = of_subject(subject);
            let has = |all: &[(Millis, usize)], during: &Range<Millis>| {
                all.iter().any(|(at, its)| *its == of && during.contains(at))
            };
            match *claim {
                PodsClaim::ReadyAtLeast(least) => Answer::of(
                    shapes(window.clone()).any(|(part, shape)| {
                        shape.ready[of] < least && part.end - part.start > 2_000
                    }),
                    faults <= 1 && shapes(so_far).all(|(_, shape)| shape.ready[of] >= least),
                ),
                PodsClaim::NoRestart => {
                    let is_replaced =
                        has(&truth.restarts, window) && !self.world.setup.has(RolloutSticks);
                    let is_drained =
                        self.record.faults.iter().any(|one| one.fault.impact() == Impact::Evicts);
                    Answer::of(
                        faults == 1
                            && (is_replaced
                                || (!is_drained
                                    && has(&truth.crashes, &(window.start..window.end - 2_000)))),
                        !has(&truth.crashes, &so_far)
                            && !has(&truth.restarts, &so_far)
                            && shapes(so_far.clone()).all(|(_, shape)| shape.ready[of] > 0),
                    )
                }
            }
        } else if let Some(Alerts { claim, .. }) = it.downcast_ref() {
            let alert = |during: Range<Millis>| {
                Vec::from_iter(shapes(during).map(|(_, shape)| shape.alert))
            };
            let fires = |during: Range<Millis>| alert(during).contains(&Some(true));
            // A real alert fires for at least one evaluation, which is longer than the runner's poll.
            let firing_ms = |during| -> Millis {
                let firing = shapes(during).filter(|(_, shape)| shape.alert == Some(true));
                firing.map(|(part, _)| part.end - part.start).sum()
            };
            match claim {
                AlertClaim::Raises { within_ms, .. } => {
                    let (deadline, first) =
                        (times.disturbed + within_ms, self.disturbances().first()?.0);
                    let goes_on = alert(step.end.min(deadline - 2_000)..step.end)
                        .iter()
                        .all(|it| *it == Some(true));
                    Answer::of(
                        !fires(first..deadline),
                        goes_on
                            && faults == 1
                            && self.record.heals.iter().all(|heal| heal.started > step.end),
                    )
                }
                AlertClaim::Quiet => {
                    let begins = !fires(window.start - 2_000..window.start)
                        && firing_ms(window.start..window.end - 2_000) > 1_500;
                    let is_undecided = alert(window.end.min(step.end - 3_000)..step.end)
                        .iter()
                        .all(|it| *it == Some(false));
                    Answer::of(
                        begins || is_undecided,
                        alert(possibly).iter().all(|it| *it != Some(true))
                            && alert(step.end - 3_000..step.end) == [None],
                    )
                }
            }
        } else if let Some(Command { expect_success, .. }) = it.downcast_ref() {
            let last = truth
                .commands
                .iter()
                .rfind(|(at, _)| (step.start + 1..=step.end).contains(at))
                .map(|(_, ok)| *ok);
            Answer::expecting(*expect_success, last == Some(true), last == Some(false))
        } else if let Some(Drain { expect_refusal }) = it.downcast_ref() {
            let drain =
                self.record.faults.iter().rfind(|one| {
                    one.fault.impact() == Impact::Evicts && one.started <= step.start
                })?;
            let is_refused = self.is_refused(drain.step?);
            let drains = self
                .record
                .faults
                .iter()
                .filter(|one| one.fault.impact() == Impact::Evicts)
                .count();
            Answer::expecting(*expect_refusal, is_refused, !is_refused && drains == 1)
        } else if let Some(Rollout { expect_finish, within }) = it.downcast_ref() {
            let began = truth
                .restarts
                .iter()
                .rfind(|(at, _)| *at <= step.start)
                .map_or(step.start, |(at, _)| *at);
            let deadline = began + within.as_millis() as Millis;
            let whole = |during| Vec::from_iter(shapes(during).map(|(_, shape)| shape.is_whole));
            let finishes =
                !whole(step.end.min(deadline - 4_000).max(began)..step.end).contains(&false);
            Answer::expecting(
                *expect_finish,
                finishes,
                !whole(began..deadline + 3_000).contains(&true),
            )
        } else if let Some(State { claim, .. }) = it.downcast_ref() {
            // Until Kubernetes has noticed the faults, what it shows proves nothing.
            let seen = Vec::from_iter(
                shapes(step.clone())
                    .filter(|(_, shape)| shape.is_noticed)
                    .map(|(_, shape)| self.is_true(claim, shape)),
            );
            Answer::of(
                seen.iter().all(|it| *it == Some(false)),
                seen.iter().all(|it| *it == Some(true)),
            )
        } else {
            panic!(
                "the oracle does not know what makes `{}` true",
                self.record.info.steps[index].text
            )
        })
    }

    /// When each write was made that was acknowledged by this time, and is lost to a fault before it.
    fn lost(&self, by: Millis) -> Vec<Millis> {
        let truth = &self.world.truth;
        let lost = truth
            .writes
            .iter()
            .filter(|write| write.at < by && truth.is_lost(write.client, write.at, by));
        lost.map(|write| write.at).collect()
    }

    fn is_refused(&self, drain: usize) -> bool {
        let ran = self.ran(drain).unwrap_or(0..0);
        self.world
            .truth
            .evictions
            .values()
            .any(|(at, is_refused)| *is_refused && (ran.start..=ran.end).contains(at))
    }

    fn is_true(&self, claim: &StateClaim, shape: &Shape) -> Option<bool> {
        let copies = if self.world.setup.has(FewCopies) { 2 } else { 3 };
        let has_members = |count: usize| shape.is_led && shape.members == count;
        Some(match claim {
            StateClaim::Keyspaces(_, KeyspaceClaim::Factor { factor, .. }) => {
                *factor as usize == copies
            }
            StateClaim::Keyspaces(_, KeyspaceClaim::Zones(_)) if shape.pending[DB] > 0 => {
                return None;
            }
            StateClaim::Keyspaces(_, KeyspaceClaim::Zones(zones)) => *zones == copies,
            StateClaim::Streams(_, StreamClaim::Replicas(replicas)) => *replicas == copies,
            StateClaim::Streams(_, StreamClaim::Current { replicas, zones }) => {
                has_members(*replicas) && replicas == zones
            }
            StateClaim::Voters { voters, .. } => has_members(*voters),
            StateClaim::Standbys { claim: StandbyClaim::All(count), .. } => has_members(count + 1),
            StateClaim::Standbys { claim: StandbyClaim::Synchronous(count), .. } => {
                shape.is_led && *count == 1
            }
            StateClaim::Workload(subject, claim) => {
                let of = of_subject(subject);
                match claim {
                    WorkloadClaim::ReadyPods(count) => shape.ready[of] == *count,
                    WorkloadClaim::PendingPods(count) => shape.pending[of] == *count,
                    WorkloadClaim::Nodes(count) => shape.nodes[of] == *count,
                    WorkloadClaim::Zones(count) => shape.zones[of] == *count,
                    WorkloadClaim::MayLose(count) => shape.evictions[of] == *count,
                    WorkloadClaim::NoBudget => false,
                    WorkloadClaim::RollsOut { surge, unavailable } => {
                        (of, *surge, *unavailable) == (API, 1, 0)
                    }
                    WorkloadClaim::OnNodesLabelled { .. } if shape.zones[of] == 1 => return None,
                    WorkloadClaim::OnNodesLabelled { .. } => false,
                }
            }
        })
    }

    /// Why the scenario must not pass, whatever its claims.
    pub fn objection(&self) -> Option<&'static str> {
        let truth = &self.world.truth;
        let claims = || self.steps.iter().filter_map(Step::claim).map(|claim| &claim.nature);
        let expects_harm = claims().any(|nature| nature.expects_harm);
        let is_drain_checked = self
            .steps
            .iter()
            .filter_map(Step::claim)
            .any(|claim| (checker(claim).unwrap() as &dyn Any).is::<Drain>());
        let is_refused =
            self.record.faults.iter().any(|one| one.step.is_some_and(|step| self.is_refused(step)));
        let last_window = (0..self.steps.len())
            .rfind(|step| self.steps[*step].window().is_some())
            .and_then(|step| self.ran(step));
        let is_healed_by =
            |at: Millis| self.record.heals.iter().any(|heal| heal.started <= at + 8_000);
        let last_check = self.steps.iter().rposition(|step| step.claim().is_some());
        let mut unchecked = self.steps.iter().skip(last_check.map_or(0, |last| last + 1));
        let zones = self.world.agents.iter().filter(|agent| !agent.traffic.is_empty());
        let zones =
            BTreeSet::from_iter(zones.filter_map(|it| self.world.nodes[it.node].zone.as_ref()));
        [
            (
                unchecked.any(|step| step.kind() == StepKind::Fault),
                "no check follows the last fault",
            ),
            (zones.len() < 3 && truth.probed != [None; 2], "a zone had no client"),
            (!truth.missed.is_empty(), "a fault had no effect"),
            (
                truth.reverts.iter().any(|(_, at)| {
                    !is_healed_by(*at)
                        && last_window.as_ref().is_some_and(|ran| *at < ran.end - 12_000)
                }),
                "a fault ended by itself",
            ),
            (is_refused && !is_drain_checked && !expects_harm, "a budget refused the drain"),
            (self.leaves_a_client_unserved() && !expects_harm, "a client is never served again"),
            (self.stays_broken() && !self.record.faults.is_empty(), "the stack never came back"),
        ]
        .into_iter()
        .find_map(|(is_so, why)| is_so.then_some(why))
    }

    /// Whether the stack may have stayed broken for `back_within`, which fails a scenario with no check.
    pub fn may_blame_the_stack(&self) -> bool {
        let shapes = self.world.truth.shape.within(self.record.during.clone());
        let mut broken_since = None;
        let is_long = shapes.into_iter().any(|(part, shape)| {
            broken_since =
                (!shape.is_whole || shape.members < 3).then(|| broken_since.unwrap_or(part.start));
            broken_since.is_some_and(|since| part.end - since >= 88_000)
        });
        // The runner's own questions to the store come from a zone too.
        self.world.outages.iter().any(|outage| outage.during.end == FOR_EVER)
            || (is_long
                && (self.stays_broken()
                    || self.world.setup.has(RolloutSticks)
                    || self.world.setup.has(ReadinessNeedsStore)))
    }

    /// Whether the faults left the agents and the store in a state to be asked.
    pub fn is_observable(&self) -> bool {
        let truth = &self.world.truth;
        let is_cut_off = self
            .record
            .faults
            .iter()
            .any(|one| one.fault.impact() == Impact::Isolates && !one.fault.nodes.is_empty());
        let failed_command =
            self.record.faults.iter().any(|one| one.fault.impact() == Impact::Command)
                && truth.commands.iter().any(|(_, ok)| !ok);
        // A sentence may name a victim that the world cannot give, such as two nodes of a pod that has one.
        let has_victim = |step: usize| {
            self.steps[step].kind() != StepKind::Fault
                || self.record.faults.iter().any(|one| one.step == Some(step))
        };
        let can_be_read = |step: usize| {
            let Some(claim) = self.steps[step].claim().filter(|it| it.nature.topic == Topic::Data)
            else {
                return true;
            };
            let is_hasty = matches!((checker(claim).unwrap() as &dyn Any).downcast_ref(), Some(Durability::Loss { within: Some(limit), .. }) if limit.as_secs() < 15);
            let began = self.record.steps[step].started.unwrap_or(0);
            !is_hasty && truth.writes.first().is_some_and(|first| first.at + 1_000 < began)
        };
        let counts_restarts = self.steps.iter().filter_map(Step::claim).any(|claim| {
            matches!(
                (checker(claim).unwrap() as &dyn Any).downcast_ref(),
                Some(Pods(_, PodsClaim::NoRestart))
            )
        });
        let may_hit_every_pod = self.steps.iter().any(|step| step.kind() == StepKind::SetUp)
            || self
                .record
                .faults
                .iter()
                .any(|one| one.fault.pods.len() + one.fault.nodes.len() > 1);
        (0..self.steps.len())
            .filter(|step| self.ran(*step).is_some())
            .all(|step| has_victim(step) && can_be_read(step))
            && !(counts_restarts && may_hit_every_pod)
            && (self.world.setup.is_own || !is_cut_off)
            && !failed_command
            && truth.shape.within(self.record.during.clone()).all(|(_, shape)| shape.members >= 2)
    }

    fn leaves_a_client_unserved(&self) -> bool {
        let is_client = |node| self.world.agents.iter().any(|agent| Some(agent.node) == node);
        let mut lasting = self.world.outages.iter().filter(|outage| outage.during.end == FOR_EVER);
        lasting.any(|outage| {
            is_client(outage.client) && self.world.truth.probed[outage.target].is_some()
        })
    }

    pub fn stays_broken(&self) -> bool {
        self.world.pods.iter().any(|pod| pod.up_at == FOR_EVER || self.world.is_left_out(pod))
    }
}
