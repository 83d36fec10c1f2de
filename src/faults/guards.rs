//! Guards that refuse a fault before anything is touched. A milder fault is never substituted.

use std::collections::BTreeSet;

use super::victims::{Victims, noun};
use crate::cluster::error::{BadInput, listing};
use crate::cluster::nodes::{self, Nodes};
use crate::cluster::pods::{self, Lost};
use crate::model::history::Impact;
use crate::plan::config::Config;
use crate::plan::faults::FaultType;
use crate::plan::sentences::Scope;

/// Whether a cluster has the means for this fault. `own` is one that zonefall created.
pub fn possible(
    own: bool,
    config: &Config,
    scope: Scope,
    action: &FaultType,
) -> Result<(), BadInput> {
    let (false, Err(lacking)) = (own, super::rights(action, scope, config)) else { return Ok(()) };
    Err(BadInput(format!("cannot {action} a {} of this cluster: {lacking}", noun(scope))))
}

/// The cluster's state before a new fault, including the faults that are already active.
pub struct Situation<'a> {
    pub nodes: &'a Nodes,
    /// The nodes that the agents run on.
    pub agents: &'a [String],
    /// The nodes and pods that are under any fault, and those of them that are out of service.
    pub faulted: &'a BTreeSet<String>,
    pub lost: &'a Lost,
    /// The nodes whose disk is full or stalled.
    pub bad_disks: &'a BTreeSet<String>,
    /// How many zones may be under a fault at once, on a cluster that zonefall did not create.
    pub max_zones: Option<usize>,
}

impl Situation<'_> {
    /// Whether `action` may be done to these victims now.
    pub fn allows(&self, victims: &Victims, action: &FaultType) -> Result<(), BadInput> {
        let refuse =
            |why: String| Err(BadInput(format!("refusing to {action} {}: {why}", victims.label)));
        let hosts: Vec<_> = victims.hosts().collect();
        if let Some(node) = victims
            .nodes
            .iter()
            .find(|name| self.nodes.get(name).is_some_and(nodes::is_control_plane))
        {
            return refuse(format!("{node} is a control-plane node"));
        }
        if victims.pods.iter().any(|pod| pods::owner_kind(pod) == Some("Node")) {
            return refuse("it is a static pod, such as those of the control plane".into());
        }
        if ![Impact::Cordons, Impact::Evicts].contains(&action.impact)
            && let Some(down) =
                victims.names().iter().chain(&hosts).find(|name| self.lost.contains(*name))
        {
            return refuse(format!("{down} is out of service already; heal it first"));
        }
        // The kernel can neither end nor pause a process that waits for its disk.
        if (action.needs_disk() || [Impact::Ends, Impact::Pauses].contains(&action.impact))
            && let Some(node) = victims.nodes.iter().find(|node| self.bad_disks.contains(*node))
        {
            return refuse(format!("the disk of {node} is under a fault; heal it first"));
        }
        if action.impact.has_inside() {
            let outside =
                |agent: &String| !victims.nodes.contains(agent) && !self.lost.contains(agent);
            if !self.agents.is_empty() && !self.agents.iter().any(outside) {
                return refuse("no agent would be left outside the fault to watch it".into());
            }
        }
        let touched = victims
            .nodes
            .iter()
            .chain(&hosts)
            .chain(self.faulted.iter().filter(|name| self.nodes.get(name).is_some()));
        // Where there are no zones, each node counts as one.
        let zones: BTreeSet<_> =
            touched.map(|node| self.nodes.zone_of(node).unwrap_or(node.clone())).collect();
        match self.max_zones {
            Some(most) if zones.len() > most => refuse(format!(
                "it would touch {} at once, and `guards.max_zones` is {most}",
                listing(zones)
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(name: &str) -> &'static FaultType {
        crate::faults::FAULTS.iter().map(|one| &one.action).find(|one| one.name == name).unwrap()
    }

    fn refusal(
        victim: &str,
        action: &FaultType,
        agent: &str,
        lost: &[&str],
        max_zones: Option<usize>,
    ) -> String {
        let nodes = Nodes::example(&[("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")]);
        let lost = lost.iter().map(|node| node.to_string()).collect();
        let situation = Situation {
            nodes: &nodes,
            agents: &[agent.into()],
            faulted: &lost,
            lost: &lost,
            bad_disks: &["b2".into()].into(),
            max_zones,
        };
        let victims =
            Victims { label: victim.into(), nodes: vec![victim.into()], pods: Vec::new() };
        situation.allows(&victims, action).err().map(|error| error.0).unwrap_or_default()
    }

    #[test]
    fn the_control_plane_and_the_last_agent_are_spared() {
        assert_eq!(
            refusal("cp", fault("drain"), "a1", &[], None),
            "refusing to drain cp: cp is a control-plane node"
        );
        assert!(refusal("a1", fault("freeze"), "a1", &[], None).contains("no agent would be left"));
        assert_eq!(refusal("a1", fault("cordon"), "a1", &[], None), "");
    }

    #[test]
    fn a_second_zone_takes_the_configs_leave() {
        assert_eq!(refusal("a2", fault("kill"), "cp", &["a1"], Some(1)), "");
        assert!(
            refusal("b1", fault("kill"), "cp", &["a1"], Some(1))
                .contains("it would touch a, b at once")
        );
        assert_eq!(refusal("b1", fault("kill"), "cp", &["a1"], Some(2)), "");
    }

    #[test]
    fn a_node_whose_disk_is_under_a_fault_can_be_cut_off_but_not_ended() {
        assert!(refusal("b2", fault("kill"), "cp", &[], None).contains("the disk of b2 is under"));
        assert_eq!(refusal("b2", fault("partition"), "cp", &[], None), "");
    }

    #[test]
    fn a_dead_node_cannot_be_killed_again() {
        assert!(
            refusal("a1", fault("kill"), "cp", &["a1"], None).contains("out of service already")
        );
    }

    #[test]
    fn a_power_cut_without_power_commands_is_refused() {
        let error = possible(false, &Config::default(), Scope::Zone, fault("kill")).unwrap_err();
        assert_eq!(
            error.0,
            "cannot kill a zone of this cluster: it takes the config's `power` commands"
        );
        assert!(possible(false, &Config::default(), Scope::Pod, fault("kill")).is_ok());
    }
}
