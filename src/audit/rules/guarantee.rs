//! How many replicas the hard rules would let onto one node, or into one zone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::spread::Separator;
use crate::audit::objects::{HOSTNAME, PodSpec, Policy, Spread};
use crate::audit::scheduler::{Filter, Pool, Topology};
use crate::audit::survey::Survey;

/// How many zones and nodes a cluster is taken to have, where the input has no nodes.
const ASSUMED_DOMAINS: usize = 3;

/// How the nodes that a pod may use divide into the domains of one topology key.
struct Layout<'a> {
    domains: usize,
    /// For each zone: its number of domains, and whether it has a node that lacks the key.
    zones: BTreeMap<Option<&'a str>, (usize, bool)>,
}

/// Remembers layouts, which most workloads share.
#[derive(Default)]
pub struct Guarantees<'a>(HashMap<(Pool, &'a str), Rc<Layout<'a>>>);

/// The most replicas that may share one node or one zone.
pub struct Most<'a> {
    pub on_node: usize,
    /// `None` if the pods have fewer than two zones to choose from.
    pub in_zone: Option<usize>,
    /// The topology key of an anti-affinity that has no effect on some nodes, because they lack the label.
    pub absent_key: Option<&'a str>,
}

/// The most replicas that a spread constraint lets into `some` of the `all` domains that the pods can use.
/// With `counts_more` it also counts an unusable domain, which keeps the global minimum at zero.
fn most_in(some: usize, all: usize, counts_more: bool, spread: &Spread, replicas: usize) -> usize {
    let skew = spread.max_skew.max(1) as usize;
    if counts_more || all < spread.min_domains.unwrap_or(1) as usize {
        return (some * skew).min(replicas);
    }
    // With `level` pods in each of the other domains, these may have `skew` more. The first bound
    // rises with the level and the second falls, so the best level is where they cross.
    let at =
        |level: usize| (some * (level + skew)).min(replicas.saturating_sub((all - some) * level));
    let crossing = replicas.saturating_sub(some * skew) / all.max(1);
    at(crossing).max(at(crossing + 1))
}

impl<'a> Guarantees<'a> {
    fn layout(
        &mut self,
        survey: &Survey<'a>,
        topology: &Topology<'a>,
        pool: Pool,
        key: &'a str,
    ) -> Rc<Layout<'a>> {
        let layout = self.0.entry((pool, key)).or_insert_with(|| {
            let mut zones: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
            for node in topology.members(pool).iter().map(|&at| &survey.cluster.nodes[at]) {
                let zone = node.label(&survey.options.zone_label);
                zones.entry(zone).or_default().insert(node.label(key));
            }
            let domains = zones.values().flatten().flatten().collect::<BTreeSet<_>>().len();
            let zones = zones.into_iter().map(|(zone, values)| {
                (zone, (values.iter().flatten().count(), values.contains(&None)))
            });
            Rc::new(Layout { domains, zones: zones.collect() })
        });
        layout.clone()
    }

    /// The most replicas that `rules` let share a node or zone. Each rule must be hard and match these pods.
    pub fn most(
        &mut self,
        survey: &Survey<'a>,
        topology: &mut Topology<'a>,
        spec: &'a PodSpec,
        rules: &[&Separator<'a>],
        replicas: usize,
    ) -> Most<'a> {
        if !survey.has_nodes() {
            return on_any_nodes(spec, rules, replicas);
        }
        // A node that lacks the key of a hard spread takes no pod.
        let hard = spec.topology_spread_constraints.iter().filter(|one| one.is_hard());
        let keys: Vec<_> = hard.map(|one| one.topology_key.as_str()).collect();
        let usable = topology.pool(Filter { keys: keys.clone(), ..Filter::open_to(spec) });
        let hosts = self.layout(survey, topology, usable, HOSTNAME);
        let has_ports = spec.host_ports().next().is_some();
        let start = |nodes: usize| if has_ports { nodes.max(1).min(replicas) } else { replicas };
        let mut most: BTreeMap<_, _> = hosts
            .zones
            .iter()
            .map(|(zone, (nodes, _))| (*zone, (start(1), start(*nodes))))
            .collect();
        let mut absent_key = None;
        for rule in rules {
            let layout = self.layout(survey, topology, usable, rule.key);
            let counted = rule.spread.map(|spread| {
                let counted =
                    topology.pool(Filter { keys: keys.clone(), ..counted_by(spec, spread) });
                (spread, self.layout(survey, topology, counted, rule.key).domains > layout.domains)
            });
            for (zone, (on_node, in_zone)) in &mut most {
                let (domains, lacks_key) = layout.zones[zone];
                let within = |some| match counted {
                    Some((spread, more)) => most_in(some, layout.domains, more, spread, replicas),
                    None if lacks_key => replicas,
                    None => some,
                };
                (*on_node, *in_zone) = (within(1).min(*on_node), within(domains).min(*in_zone));
                absent_key = absent_key.or(lacks_key.then_some(rule.key));
            }
        }
        let zones: Vec<_> =
            most.iter().filter(|(zone, _)| zone.is_some()).map(|one| one.1.1).collect();
        Most {
            on_node: most.values().map(|one| one.0).max().unwrap_or(0),
            in_zone: zones.iter().copied().max().filter(|_| zones.len() > 1),
            absent_key,
        }
    }
}

fn counted_by<'a>(spec: &'a PodSpec, spread: &Spread) -> Filter<'a> {
    let chosen = spread.node_affinity_policy != Some(Policy::Ignore);
    Filter {
        tolerations: (spread.node_taints_policy == Some(Policy::Honor))
            .then_some(&spec.tolerations),
        ..if chosen { Filter::chosen_by(spec) } else { Filter::default() }
    }
}

/// The estimate for input with no nodes. Any key but the host name is taken to be a zone or wider.
fn on_any_nodes<'a>(spec: &PodSpec, rules: &[&Separator], replicas: usize) -> Most<'a> {
    let within = |rule: &&Separator| {
        rule.spread.map_or(1, |spread| {
            let all = ASSUMED_DOMAINS.max(spread.min_domains.unwrap_or(1) as usize);
            most_in(1, all, false, spread, replicas)
        })
    };
    let by_ports = spec.host_ports().next().map(|_| 1);
    let wide = rules.iter().filter(|rule| rule.key != HOSTNAME);
    Most {
        on_node: rules.iter().map(within).chain(by_ports).min().unwrap_or(replicas),
        in_zone: Some(wide.map(within).min().unwrap_or(replicas)),
        absent_key: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tries every order in which the scheduler could place the pods.
    fn by_trial(counts: &mut [usize], some: usize, skew: usize, left: usize) -> usize {
        let least = counts.iter().copied().min().unwrap();
        let mut most = if left == 0 { counts[..some].iter().sum() } else { 0 };
        for at in (0..counts.len()).filter(|_| left > 0) {
            if counts[at] + 1 - least <= skew {
                counts[at] += 1;
                most = most.max(by_trial(counts, some, skew, left - 1));
                counts[at] -= 1;
            }
        }
        most
    }

    #[test]
    fn the_formula_agrees_with_every_order_of_placing() {
        for (all, skew) in (1..=4).flat_map(|all| (1..=3).map(move |skew| (all, skew))) {
            let spread = Spread { max_skew: skew as u32, ..Spread::default() };
            for (some, replicas) in (1..=all).flat_map(|some| (1..=7).map(move |n| (some, n))) {
                assert_eq!(
                    most_in(some, all, false, &spread, replicas),
                    by_trial(&mut vec![0; all], some, skew, replicas),
                    "{replicas} pods, {some} of {all} domains, skew {skew}"
                );
            }
        }
    }
}
