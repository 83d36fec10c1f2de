//! Whether the truth satisfies a claim about how a target served. It follows `docs/verdicts.md`, and
//! shares no code with the judges.

use std::ops::Range;

use zonefall::model::checks::Availability::{self, *};
use zonefall::model::history::Millis;

use crate::oracle::{Answer, Oracle, Times};
use crate::truth::Quality;
use crate::world::API;

/// A probe that is in flight at an edge may count on either side.
const EDGE: Millis = 2_500;

/// A time in which the claim must hold. It surely covers `surely`, and at most `possibly`.
struct Period {
    surely: Range<Millis>,
    possibly: Range<Millis>,
    /// When the fault or heal began from which a recovery counts.
    disturbed: Millis,
}

/// Each stretch of one client's time in which some probes went wrong, with their share.
type Trouble = Vec<(Range<Millis>, f32)>;

fn length(part: &Range<Millis>) -> Millis {
    part.end - part.start
}

/// So many probes go wrong in such a stretch that some surely did.
fn is_sure((part, share): &&(Range<Millis>, f32)) -> bool {
    (*share > 0.99 && length(part) >= 500) || (*share > 0.3 && length(part) >= 10_000)
}

fn least_down(trouble: &Trouble) -> Millis {
    let each = trouble.iter().map(|(part, share)| match length(part) {
        length @ 1_600.. if *share > 0.99 => length - 450,
        // A record of these may be too thin to tell, but must not pass for degraded time.
        10_000.. if *share > 0.8 => 1,
        _ => 0,
    });
    each.sum()
}

fn most_down(trouble: &Trouble) -> Millis {
    // Milder failures beside an outage may be counted with it.
    let has_outage = trouble.iter().any(|(_, share)| *share > 0.51);
    if has_outage { most_failing(trouble) } else { 0 }
}

fn most_failing(trouble: &Trouble) -> Millis {
    trouble.iter().map(|(part, _)| length(part) + 5_000).sum()
}

fn least_degraded(trouble: &Trouble) -> Millis {
    let mild = trouble.iter().filter(|(_, share)| (0.3..0.51).contains(share));
    mild.map(|(part, _)| (length(part) - 10_000).max(0)).sum()
}

/// The least time's worth of probes that went wrong, whatever their luck.
fn least_lost(trouble: &Trouble) -> f64 {
    let each = trouble.iter().map(|(part, share)| match *share > 0.99 {
        true => length(part) as f64 - 450.0,
        false => length(part) as f64 * f64::from(*share) / 2.0 - 2_000.0,
    });
    each.map(|lost| lost.max(0.0)).sum()
}

impl Oracle<'_> {
    fn periods(&self, times: &Times, lasts: bool) -> Vec<Period> {
        let period = |surely: Range<Millis>, end: Millis, disturbed| Period {
            possibly: surely.start - EDGE..end + EDGE,
            surely,
            disturbed,
        };
        let mut first = period(times.window.clone(), times.step.end, times.disturbed);
        first.possibly.start = times.earliest - EDGE;
        if !lasts {
            return vec![first];
        }
        let heals = self.record.heals.iter().map(|heal| heal.started);
        let heals =
            Vec::from_iter(heals.filter(|at| *at >= times.step.end && *at < times.lasts.end));
        let end = |heal: usize| {
            heals.get(heal).map_or((times.lasts.start, times.lasts.end), |at| (*at, *at))
        };
        first.surely.end = first.surely.end.max(end(0).0 - EDGE);
        first.possibly.end = first.possibly.end.max(end(0).1 + EDGE);
        let later = heals
            .iter()
            .enumerate()
            .map(|(index, at)| period(*at..end(index + 1).0 - EDGE, end(index + 1).1, *at));
        [first].into_iter().chain(later).collect()
    }

    /// The trouble of each client, in the parts of this time in which it was outside every fault.
    /// `margin` is how far from a fault such a part stays.
    fn troubles(
        &self,
        target: usize,
        during: &Range<Millis>,
        margin: Millis,
        bad: impl Fn(&Quality) -> f32,
    ) -> Vec<Trouble> {
        let truth = &self.world.truth;
        let during = during.start.max(truth.probed[target].unwrap_or(Millis::MAX))..during.end;
        let mut all = Vec::new();
        for (client, node) in self.world.nodes.iter().enumerate() {
            if self.world.agents.iter().all(|agent| agent.node != client) {
                continue;
            }
            let inside = self.record.faults.iter().filter(|one| {
                one.fault.impact().has_inside() && one.fault.nodes.contains(&node.name)
            });
            let inside = inside
                .map(|one| one.started - margin..one.healed.map_or(Millis::MAX, |at| at + margin));
            let mut from = during.start;
            for fault in inside.chain(std::iter::once(Millis::MAX..Millis::MAX)) {
                let parts = truth.served[client][target].within(from..fault.start.min(during.end));
                all.push(
                    parts
                        .map(|(part, quality)| (part, bad(quality)))
                        .filter(|(_, share)| *share > 0.0)
                        .collect(),
                );
                from = from.max(fault.end);
            }
        }
        all
    }

    /// Whether a request was cut in this time. With `surely`, its client was outside every fault.
    fn was_cut(&self, target: usize, during: &Range<Millis>, surely: bool) -> bool {
        let is_hit = |client: usize| {
            self.record
                .faults
                .iter()
                .any(|one| one.fault.nodes.contains(&self.world.nodes[client].name))
        };
        target == API
            && self
                .world
                .truth
                .cuts
                .iter()
                .any(|(at, client)| during.contains(at) && !(surely && is_hit(*client)))
    }

    pub fn serving(
        &self,
        target: usize,
        claim: Availability,
        times: &Times,
        is_bounded: bool,
    ) -> Answer {
        let each = self.periods(times, !claim.expects_harm()).into_iter().map(|period| {
            let sure = self.troubles(target, &period.surely, 4_500, |quality| quality.failing);
            let mut maybe = self.troubles(target, &period.possibly, 0, |quality| quality.failing);
            let cuts = self
                .world
                .truth
                .cuts
                .iter()
                .filter(|(at, _)| target == API && period.possibly.contains(at));
            maybe.iter_mut().for_each(|trouble| {
                trouble.extend(cuts.clone().map(|(at, _)| (at - 1_500..*at, 1.0)))
            });
            let (any, all) = (
                |is: &dyn Fn(&Trouble) -> bool| sure.iter().any(is),
                |is: &dyn Fn(&Trouble) -> bool| maybe.iter().all(is),
            );
            let fails_after = |at: Millis| {
                any(&|one| {
                    one.iter().any(|(part, share)| {
                        is_sure(&&(part.start.max(at + 500)..part.end, *share))
                    })
                })
            };
            let is_calm_after = |at: Millis| all(&|one| one.iter().all(|(part, _)| part.end < at));
            let (goes_down, stays_up) = (
                any(&|one| least_down(one) > 0),
                all(&|one| most_down(one) == 0) && !self.world.was_unlucky,
            );
            let (broken, holds) = match claim {
                NeverFails => {
                    (fails_after(0) || self.was_cut(target, &period.surely, true), is_calm_after(0))
                }
                KeepsServing => {
                    let is_first = period.disturbed == times.disturbed;
                    let end = if is_first {
                        times.closed.min(period.surely.end)
                    } else {
                        period.surely.end
                    };
                    (goes_down, stays_up && is_calm_after(end - 10_500))
                }
                DownAtMost(limit) => {
                    (any(&|one| least_down(one) > limit), all(&|one| most_down(one) <= limit))
                }
                DegradedAtMost(limit) => {
                    let least = |one: &Trouble| {
                        least_degraded(one) + if is_bounded { 0 } else { least_down(one) }
                    };
                    (any(&|one| least(one) > limit), all(&|one| most_failing(one) <= limit))
                }
                RecoversWithin(limit) => {
                    (fails_after(period.disturbed + limit), is_calm_after(period.disturbed + limit))
                }
                DoesNotRecoverWithin(limit) => {
                    (is_calm_after(period.disturbed + limit), fails_after(period.disturbed + limit))
                }
                AtLeast(percent) => share(percent, &period, &sure, &maybe),
                GoesDown => (stays_up, any(&|one| least_down(one) > 1)),
                IsDegraded => (is_calm_after(0), any(&|one| least_degraded(one) > 0)),
            };
            Answer::of(broken, holds)
        });
        each.max().unwrap()
    }

    pub fn speed(&self, target: usize, percent: f64, within: Millis, times: &Times) -> Answer {
        let bad = |it: &Quality| {
            (it.failing + if it.delay + 2 > within { it.slow } else { 0.0 }).min(1.0)
        };
        let each = self.periods(times, true).into_iter().map(|period| {
            let (sure, maybe) = (
                self.troubles(target, &period.surely, 4_500, bad),
                self.troubles(target, &period.possibly, 0, bad),
            );
            let (broken, holds) = share(percent, &period, &sure, &maybe);
            Answer::of(broken, holds && !self.was_cut(target, &period.possibly, false))
        });
        each.max().unwrap()
    }
}

/// Whether a claim on the share of good probes is surely broken, and whether it surely holds.
fn share(percent: f64, period: &Period, sure: &[Trouble], maybe: &[Trouble]) -> (bool, bool) {
    let allowed = |time: Millis| time as f64 * (1.0 - percent / 100.0);
    let broken =
        sure.iter().any(|one| least_lost(one) > allowed(length(&period.possibly).max(15_000)));
    (broken, maybe.iter().all(|one| most_failing(one) as f64 <= allowed(15_000)))
}
