//! What can be known of a scenario on a given cluster before anything is touched.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;

use crate::cluster::Cluster;
use crate::cluster::error::{BadInput, listing};
use crate::cluster::nodes::Nodes;
use crate::cluster::rights::{self, Need};
use crate::faults;
use crate::faults::guards::{self, Situation};
use crate::faults::tools::holder;
use crate::faults::victims::{Candidates, noun};
use crate::plan;
use crate::plan::config::Config;
use crate::plan::sentences::{Disturbance, Pick, Scope, SetUp, Step, Victim};

/// A scenario, and what `this zone` or `this node` means in it.
pub type Instance = (plan::Scenario, Option<String>);

/// Repeats a scenario for each zone or worker, if its tags say so.
pub fn expand(scenario: &plan::Scenario, nodes: &Nodes) -> Result<Vec<Instance>> {
    let Some(scope) = scenario.each else { return Ok(vec![(scenario.clone(), None)]) };
    let (each, lack) = match scope {
        Scope::Zone => (nodes.zones(), format!("no worker has the label {}", nodes.zone_label)),
        _ => (nodes.workers(), "the cluster has no worker".into()),
    };
    if each.is_empty() {
        let info = &scenario.info;
        bail!(BadInput(format!(
            "{}:{}: @each-{} has nothing to repeat for: {lack}",
            info.file,
            info.line,
            noun(scope)
        )));
    }
    let instance = |this: String| {
        let mut scenario = scenario.clone();
        scenario.info.name += &format!(" [{this}]");
        (scenario, Some(this))
    };
    let is_named = |(one, _): &Instance| {
        scenario.only.as_ref().is_none_or(|name| name.is_match(&one.info.name))
    };
    Ok(each.into_iter().map(instance).filter(is_named).collect())
}

/// Every instance of these scenarios. Fails if one names a victim that cannot be had.
pub fn instances(scenarios: &[plan::Scenario], nodes: &Nodes) -> Result<Vec<Instance>> {
    let all = scenarios.iter().map(|one| expand(one, nodes)).collect::<Result<Vec<_>>>()?.concat();
    if let Some(name) =
        scenarios.iter().find_map(|one| one.only.as_ref()).filter(|_| all.is_empty())
    {
        bail!(BadInput(format!(
            "--name '{name}' selects no scenario, and none of the zones: {}",
            listing(nodes.zones())
        )));
    }
    all.iter().try_for_each(|instance| expect_victims(instance, nodes))?;
    Ok(all)
}

/// The pods that a victim other than a leader or a follower is chosen from.
pub async fn pods_for(cluster: &Cluster, victim: &Victim) -> Result<Vec<Pod>> {
    match &victim.pick {
        Pick::Of { subject, .. } | Pick::Fullest(subject) | Pick::Every(subject) => {
            Ok(cluster.group(subject).await?.pods)
        }
        Pick::Named(name) if victim.scope == Scope::Pod => {
            cluster
                .within(name.split_once('/').map_or("default", |(namespace, _)| namespace))
                .list()
                .await
        }
        Pick::PodLabelled { .. } => cluster.list().await,
        Pick::HostOf(pod) => cluster.within(&pod.namespace).list().await,
        _ => Ok(Vec::new()),
    }
}

/// Refuses the steps that this cluster cannot do. `own` is a cluster that zonefall creates.
pub fn expect_possible(
    scenario: &plan::Scenario,
    config: &Config,
    own: bool,
    may_deploy: bool,
) -> Result<()> {
    each_step(scenario, |step| match step {
        Step::Disturb(Disturbance::Fault { victim, action, .. }) => {
            Ok(guards::possible(own, config, victim.scope, action)?)
        }
        Step::SetUp(SetUp::FreshInstall { .. }) if !own => {
            bail!(BadInput(
                "a fresh install deletes data, so it runs only on a cluster that zonefall created"
                    .into()
            ))
        }
        Step::SetUp(SetUp::Deployed { .. }) | Step::Disturb(Disturbance::Upgrade(_))
            if !may_deploy =>
        {
            bail!(BadInput(
                "on a cluster that zonefall did not create, deploying takes --deploy".into()
            ))
        }
        _ => Ok(()),
    })
}

/// Refuses zones and nodes that are named, but do not exist or must be spared.
pub fn expect_victims((scenario, this): &Instance, nodes: &Nodes) -> Result<()> {
    let none = BTreeSet::new();
    let candidates =
        Candidates { nodes, pods: &[], this: this.as_deref(), hit: &none, lost: &none };
    let (faulted, lost, bad_disks) = (&none, &none, &none);
    let situation = Situation { nodes, agents: &[], faulted, lost, bad_disks, max_zones: None };
    let is_known = |victim: &&Victim| {
        victim.scope != Scope::Pod
            && matches!(victim.pick, Pick::Named(_) | Pick::Random | Pick::Labelled { .. })
    };
    each_step(scenario, |step| {
        let Step::Disturb(Disturbance::Fault { victim, action, peer, .. }) = step else {
            return Ok(());
        };
        for end in [victim].into_iter().chain(peer).filter(is_known) {
            situation.allows(&candidates.choose(end, &mut fastrand::Rng::with_seed(0))?, action)?;
        }
        Ok(())
    })
}

/// What these scenarios will do to a cluster that zonefall did not create.
pub fn needs(plan: &plan::Plan) -> BTreeSet<Need> {
    let needs = |step: &Step| match step {
        Step::Disturb(Disturbance::Fault { victim, action, .. }) => {
            faults::rights(action, victim.scope, &plan.config).unwrap_or_default()
        }
        Step::Disturb(Disturbance::Restart(_)) => &[Need::Restart],
        Step::SetUp(SetUp::ShareNode(_)) => &[Need::Cordon, Need::DeletePods],
        _ => &[],
    };
    let steps = plan.scenarios.iter().flat_map(|scenario| &scenario.steps);
    steps.flat_map(needs).copied().chain([Need::Observe, Need::Agents]).collect()
}

/// Fails if these scenarios need a privileged pod, and no worker can run one.
pub async fn expect_holders(cluster: &Cluster, plan: &plan::Plan) -> Result<()> {
    if needs(plan).contains(&Need::Privileged)
        && let Some(why) = holder::has_no_host(&cluster.nodes().await?)
    {
        bail!(BadInput(why));
    }
    Ok(())
}

/// Fails if the context lacks an RBAC permission that these scenarios need.
pub async fn expect_rights(cluster: &Cluster, plan: &plan::Plan) -> Result<()> {
    let missing = rights::missing_rights(cluster, &needs(plan)).await?;
    if !missing.is_empty() {
        let (context, missing) = (&cluster.context, missing.join("\n  "));
        bail!(
            "the context `{context}` lacks these rights; `zonefall rbac` prints the roles:\n  {missing}"
        );
    }
    Ok(())
}

fn each_step(scenario: &plan::Scenario, check: impl Fn(&Step) -> Result<()>) -> Result<()> {
    let mut steps = scenario.steps.iter().zip(&scenario.info.steps);
    steps.try_for_each(|(step, info)| {
        check(step).with_context(|| format!("{}:{}", scenario.info.file, info.line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::history::ScenarioInfo;

    #[test]
    fn each_zone_repeats_for_every_zone_and_none_is_an_error() {
        let info =
            ScenarioInfo { name: "s".into(), file: "f".into(), line: 3, ..Default::default() };
        let scenario = plan::Scenario {
            info,
            steps: Vec::new(),
            each: Some(Scope::Zone),
            topology: None,
            only: None,
        };
        let instances =
            expand(&scenario, &Nodes::example(&[("w1", "b"), ("w2", "a"), ("w3", "a")])).unwrap();
        assert_eq!(
            instances.iter().map(|(s, _)| &s.info.name).collect::<Vec<_>>(),
            ["s [a]", "s [b]"]
        );
        let error = expand(&scenario, &Nodes::example(&[])).err().unwrap();
        assert_eq!(
            error.to_string(),
            "f:3: @each-zone has nothing to repeat for: no worker has the label zone"
        );

        let nodes = Nodes::example(&[("w1", "b"), ("w2", "a")]);
        let named = |name: &str| {
            super::instances(
                &[plan::Scenario { only: name.parse().ok(), ..scenario.clone() }],
                &nodes,
            )
        };
        assert_eq!(
            Vec::from_iter(named("b").unwrap().into_iter().map(|one| one.0.info.name)),
            ["s [b]"]
        );
        assert!(named("c").is_err());
    }
}
