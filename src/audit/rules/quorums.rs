//! Rules about workloads that need a majority.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::audit::cluster::{Controlled, Pod, Workload};
use crate::audit::groups::Group;
use crate::audit::report::Report;
use crate::audit::scheduler::{Filter, Topology};
use crate::audit::survey::Survey;
use crate::model::text::count;

pub fn apply<'a>(survey: &Survey<'a>, topology: &mut Topology<'a>, report: &mut Report) {
    for group in survey.groups.iter().filter(|group| group.quorum) {
        let (members, system) = (group.replicas, group.voter.map(|voter| voter.system));
        if members.is_multiple_of(2) && !system.is_some_and(|system| system.ring) {
            let message =
                format!("its {members} members survive no more losses than {} would", members - 1);
            survey.report(report, Rule::EvenQuorum, group, message);
        }
        if survey.members(group).all(|member| member.pods.is_empty()) {
            allowed_zones(survey, topology, group, report);
        } else {
            present_places(survey, group, report);
        }
        for member in survey.members(group) {
            if let Some(volume) = only_empty_dir(group, member) {
                let message = format!(
                    "its data is in the emptyDir {volume}, so a member that is replaced has lost its log and its votes"
                );
                report.add(Rule::VoterForgets, &member.id, &member.meta, message);
            }
        }
        for member in survey.members(group).filter(|member| starts_alone(group, member)) {
            let message = "once all members are gone, the first waits for a majority to be ready, \
                and OrderedReady starts no other until it is";
            report.add(Rule::OrderedQuorum, &member.id, &member.meta, message.into());
        }
    }
}

/// The `emptyDir` that holds a voter's data, if it has no volume that lasts.
fn only_empty_dir<'a>(group: &Group, member: &'a Workload) -> Option<&'a str> {
    let volumes = &member.pod_spec().volumes;
    let lasts = !member.spec.volume_claim_templates.is_empty()
        || volumes
            .iter()
            .any(|one| one.persistent_volume_claim.is_some() || one.host_path.is_some());
    let is_for_data = |name: &&str| {
        ["data", "stor", "persist", "raft", "-js"].iter().any(|word| name.contains(word))
    };
    let mut names = volumes.iter().filter(|one| one.empty_dir.is_some()).map(|one| &*one.name);
    let keeps_data = group.voter.is_some_and(|voter| !voter.system.may_keep_nothing);
    let found = names.clone().find(is_for_data).or_else(|| names.next().filter(|_| keeps_data));
    found.filter(|_| !lasts && !member.meta.name.ends_with("-arbiter"))
}

fn starts_alone(group: &Group, member: &Workload) -> bool {
    let probed = match group.voter {
        Some(voter) => Some(voter.container).filter(|_| voter.system.unready_alone),
        None => member.pod_spec().containers.first(),
    };
    let probe = probed.and_then(|container| container.readiness_probe.as_ref());
    member.kind == Controlled::StatefulSet
        && !member.inferred
        && member.spec.pod_management_policy != "Parallel"
        && group.members.len() < group.majority()
        && probe.is_some_and(|probe| probe.tcp_socket.is_none())
}

/// The zones or nodes whose loss leaves fewer ready pods than a majority.
fn fatal<'a>(
    group: &Group,
    ready: &[&'a Pod],
    place: impl Fn(&'a Pod) -> Option<&'a str>,
) -> Vec<&'a str> {
    let mut held: BTreeMap<_, usize> = BTreeMap::new();
    ready
        .iter()
        .filter_map(|pod| place(pod))
        .for_each(|place| *held.entry(place).or_default() += 1);
    held.retain(|_, pods| ready.len() - *pods < group.majority());
    held.into_keys().collect()
}

fn present_places(survey: &Survey, group: &Group, report: &mut Report) {
    let ready = survey.ready(group);
    let says = |places: &[&str]| {
        let (places, majority, all) = (places.join(" or "), group.majority(), group.replicas);
        format!(
            "losing {places} leaves fewer than the {majority} of its {all} members that make a majority"
        )
    };
    let mut zones = fatal(group, &ready, |pod| survey.zone(pod));
    if !zones.is_empty() && survey.zones.len() == 1 {
        one_zone(survey, group, report);
        zones.clear();
    } else if !zones.is_empty() {
        survey.report(report, Rule::QuorumInOneZone, group, says(&zones));
    }
    // Skip a node that another finding covers: its zone was reported, or it holds all of the pods.
    let unnamed = |pod: &Pod| survey.zone(pod).is_none_or(|zone| !zones.contains(&zone));
    let nodes = fatal(group, &ready, |pod| unnamed(pod).then_some(&pod.node_name));
    if !nodes.is_empty() && (ready.len() < 2 || survey.only_node(&ready).is_none()) {
        survey.report(report, Rule::QuorumOnOneNode, group, says(&nodes));
    }
}

/// Only warns, because nothing in a single-zone cluster is meant to survive losing that zone.
fn one_zone(survey: &Survey, group: &Group, report: &mut Report) {
    let message = "the cluster has one zone, and a majority needs three".into();
    survey.report(report, Rule::QuorumInOneZone, group, message).warning_if(true).folding();
}

/// Judges a quorum that has no pods yet by the zones that it may use. With two zones, one must hold half of
/// the members; and a zone holds every member that is pinned to it.
fn allowed_zones<'a>(
    survey: &Survey<'a>,
    topology: &mut Topology<'a>,
    group: &Group,
    report: &mut Report,
) {
    let (mut all, mut confined) = (Some(BTreeSet::new()), BTreeMap::new());
    for member in survey.members(group) {
        let zones = if survey.has_nodes() {
            let pool = topology.pool(Filter::open_to(member.pod_spec()));
            Some(survey.zones_of(topology.members(pool)))
        } else {
            member.pod_spec().confined_to(&survey.options.zone_label)
        };
        if let Some(only) =
            zones.as_ref().filter(|zones| zones.len() == 1).and_then(BTreeSet::first)
        {
            *confined.entry(*only).or_insert(0) += member.replicas;
        }
        all = all.zip(zones).map(|(all, zones)| &all | &zones);
    }
    let crowded = confined.into_iter().find(|(_, members)| *members >= group.fatal());
    let message = match (all.map(|all| all.len()), crowded) {
        (Some(1), _) if survey.zones.len() == 1 => return one_zone(survey, group, report),
        (Some(zones @ 1..=2), _) => {
            format!("its members can use only {}, and need three", count(zones, "zone"))
        }
        (_, Some((zone, members))) => {
            format!("{members} of its {} members can run only in {zone}", group.replicas)
        }
        _ => return report.skip(&[Rule::QuorumInOneZone], "the input has no pods"),
    };
    survey.report(report, Rule::QuorumInOneZone, group, message);
}
