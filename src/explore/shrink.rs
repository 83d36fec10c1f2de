//! Shrinks a failing trial to the smallest trial that fails at the same step.

use super::aims::stand_for;
use super::{AllowedFaults, Hit, Map, Move, Pod};
use crate::cluster::spec::Subject;
use crate::plan::sentences::{Pick, Scope, Victim};

/// Offers smaller trials, one by one, and is told which of them fail.
pub struct Shrinker<'a> {
    map: &'a Map,
    means: &'a AllowedFaults,
    /// The smallest trial that has failed so far.
    pub best: Vec<Move>,
    /// The pods that `best` hit, the likeliest culprit first.
    hit: Vec<Hit>,
    offered: Vec<Vec<Move>>,
}

impl<'a> Shrinker<'a> {
    pub fn new(map: &'a Map, means: &'a AllowedFaults, trial: Vec<Move>, hit: Vec<Hit>) -> Self {
        Self { map, means, offered: vec![trial.clone()], best: trial, hit }
    }

    /// The next smaller trial, or `None` once no fault can be dropped and no victim made smaller.
    pub fn next(&mut self) -> Option<Vec<Move>> {
        let places = 0..self.best.len();
        let dropped = places.clone().filter(|_| self.best.len() > 1).map(|place| {
            let mut trial = self.best.clone();
            let was_healed = trial.remove(place).after_heal;
            if let Some(next) = trial.get_mut(place) {
                next.after_heal = place > 0 && (next.after_heal || was_healed);
            }
            trial
        });
        let reduced = places.flat_map(|place| {
            let (best, action) = (&self.best, self.best[place].action);
            let mut victims = self.smaller(&best[place].victim);
            victims.retain(|victim| self.means.allow(action, victim.scope));
            victims.into_iter().map(move |victim| {
                let mut trial = best.clone();
                trial[place].victim = victim;
                trial
            })
        });
        let trial = dropped.chain(reduced).find(|trial| !self.offered.contains(trial))?;
        self.offered.push(trial.clone());
        Some(trial)
    }

    /// The trial that was offered last has failed, and hit these pods.
    pub fn failed(&mut self, hit: Vec<Hit>) {
        self.best = self.offered.last().cloned().unwrap_or_default();
        self.hit = hit;
    }

    /// The pods to shrink towards. If the audit predicted that the likeliest culprit would lose too many pods
    /// at once, only its pods count: another workload's failure has another cause, and gets its own trial.
    fn suspects(&self) -> impl Iterator<Item = &Hit> {
        let foreseen = self.hit.first().map(|hit| hit.workload).filter(|&culprit| {
            let workload = &self.map.workloads[culprit];
            let is_hit = |pod: &&Pod| self.hit.iter().any(|hit| hit.pod == pod.name);
            let lost = Vec::from_iter(workload.pods.iter().filter(is_hit));
            let is_fatal = |place: &String| {
                let nodes = self.map.nodes_in(Scope::Zone, place);
                lost.iter().all(|pod| pod.node == *place || nodes.contains(&&*pod.node))
            };
            lost.len() > 1 && workload.fatal.iter().any(is_fatal)
        });
        self.hit.iter().filter(move |hit| foreseen.is_none_or(|culprit| hit.workload == culprit))
    }

    /// Smaller victims, the smallest first. A role counts as smaller than a zone's or node's name, because a
    /// role still finds the pods after they have moved.
    fn smaller(&self, victim: &Victim) -> Vec<Victim> {
        let by_role = |scope, most| {
            let stand_in = move |hit: &Hit| Victim {
                scope,
                pick: stand_for(&self.map.workloads[hit.workload], &hit.pod, scope),
            };
            self.suspects().take(most).map(stand_in)
        };
        let as_a = |scope| match &victim.pick {
            Pick::Fullest(subject) if scope == Scope::Pod => {
                Victim { scope, pick: Pick::Of { subject: subject.clone(), count: 1 } }
            }
            Pick::HostOf(pod) if scope == Scope::Pod => {
                Victim { scope, pick: Pick::Named(pod.to_string()) }
            }
            pick => Victim { scope, pick: pick.clone() },
        };
        let below = |scope: Scope| Some(scope).filter(|scope| *scope < victim.scope).map(as_a);
        let mut all = Vec::new();
        match (&victim.pick, victim.scope) {
            (Pick::Of { subject, count: count @ 2.. }, scope) => {
                all.extend(below(Scope::Pod));
                all.extend(self.of_culprit(subject, *count, scope));
                all.push(Victim {
                    scope,
                    pick: Pick::Of { subject: subject.clone(), count: count - 1 },
                });
                all.extend(below(Scope::Node));
            }
            (_, Scope::Pod) => {}
            (Pick::Named(place), scope) => {
                all.extend(by_role(Scope::Pod, usize::MAX).chain(by_role(Scope::Node, 2)));
                if scope == Scope::Zone {
                    let nodes = self.map.nodes_in(scope, place).into_iter();
                    all.extend(
                        nodes.map(|node| Victim {
                            scope: Scope::Node,
                            pick: Pick::Named(node.into()),
                        }),
                    );
                    all.extend(by_role(scope, 2));
                }
            }
            _ => {
                all.extend(below(Scope::Pod).into_iter().chain(by_role(Scope::Pod, usize::MAX)));
                // The workload that selected this node or zone may not be the one that breaks.
                let is_by_workload = matches!(victim.pick, Pick::Fullest(_) | Pick::Of { .. });
                let own_role = |scope| by_role(scope, is_by_workload.into());
                all.extend(
                    own_role(Scope::Node).chain(below(Scope::Node)).chain(own_role(victim.scope)),
                );
            }
        }
        all
    }

    /// Selects the victim by the culprit's workload instead. Nodes or zones selected by another workload hold
    /// the culprit only by chance, so a finding that named them would not reproduce.
    fn of_culprit(&self, drawn_by: &Subject, most: usize, scope: Scope) -> Option<Victim> {
        let first = self.hit.first()?;
        let workload = &self.map.workloads[first.workload];
        let pods = self.hit.iter().filter(|hit| hit.workload == first.workload);
        let pick = match pods.count().min(most) {
            1 => stand_for(workload, &first.pod, scope),
            count => Pick::Of { subject: workload.subject.clone(), count },
        };
        (scope > Scope::Pod && workload.subject != *drawn_by).then_some(Victim { scope, pick })
    }
}

/// The trial and, if it names a member of a StatefulSet, the same trial on each other member.
/// Which of them holds some data may differ on the next install.
pub fn on_each_member(map: &Map, trial: &[Move]) -> Vec<Vec<Move>> {
    let named = trial.iter().enumerate().find_map(|(place, one)| {
        let hit = match (&one.victim.pick, one.victim.scope) {
            (Pick::Named(pod), Scope::Pod) => map.hit(pod),
            (Pick::HostOf(pod), _) => map.hit(&pod.to_string()),
            _ => None,
        };
        Some((place, &map.workloads[hit?.workload]))
    });
    let mut all = vec![trial.to_vec()];
    let Some((place, workload)) = named else { return all };
    for pod in &workload.pods {
        let mut other = trial.to_vec();
        let victim = &mut other[place].victim;
        victim.pick = stand_for(workload, &pod.name, victim.scope);
        if trial.iter().all(|one| one.victim != *victim) {
            all.push(other);
        }
    }
    all
}
