//! Which faults a search may do.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, rights};
use crate::faults;
use crate::plan::config::Config;
use crate::plan::faults::{FaultType, RESTART, named};
use crate::plan::sentences::Scope;
use crate::run::vocabulary;

/// The faults that the cluster supports and the guards allow.
#[derive(Clone, Debug)]
pub struct AllowedFaults {
    pub faults: Vec<(&'static FaultType, Scope)>,
    /// How many zones may be under a fault at once.
    pub zones: usize,
}

impl AllowedFaults {
    /// Every known fault, at each scope (pod, node, zone) that its sentence accepts.
    pub fn every(has_disk: bool, zones: usize) -> Self {
        let fits = |fault: &&FaultType| {
            (has_disk || !fault.needs_disk()) && (zones > 1 || !fault.has_peer())
        };
        let sizes = |fault: &'static FaultType| {
            let pods = fault.hits_pods().then_some(Scope::Pod);
            pods.into_iter().chain([Scope::Node, Scope::Zone]).map(move |scope| (fault, scope))
        };
        let faults = vocabulary().faults.iter().copied().filter(fits).flat_map(sizes);
        Self { faults: faults.chain([(&RESTART, Scope::Pod)]).collect(), zones }
    }

    /// The faults that may fill a hole. `None` stands for a cluster that zonefall creates.
    pub async fn on(cluster: Option<&Cluster>, config: &Config) -> anyhow::Result<Self> {
        let Some(cluster) = cluster else {
            let mut means = Self::every(config.disk.is_some(), usize::MAX);
            means.faults.retain(|(action, scope)| {
                config.node.memory.is_some() || !action.needs_node_size(*scope)
            });
            return Ok(means);
        };
        let (mut means, mut granted) =
            (Self::every(false, config.guards.max_zones), BTreeMap::new());
        let has_no_host = faults::tools::holder::has_no_host(&cluster.nodes().await?).is_some();
        for (action, scope) in std::mem::take(&mut means.faults) {
            let needs = match action.is_rollout() {
                true => Ok(&[rights::Need::Restart][..]),
                false => faults::rights(action, scope, config),
            };
            let can_be_had =
                |needs: &&[_]| !(has_no_host && needs.contains(&rights::Need::Privileged));
            let Some(needs) = needs.ok().filter(can_be_had) else { continue };
            if !granted.contains_key(needs) {
                let missing =
                    rights::missing_rights(cluster, &needs.iter().copied().collect()).await?;
                granted.insert(needs, missing.is_empty());
            }
            means.faults.extend(granted[needs].then_some((action, scope)));
        }
        Ok(means)
    }

    pub fn allow(&self, action: &'static FaultType, scope: Scope) -> bool {
        self.faults.contains(&(action, scope))
    }

    /// Keeps only the named faults, or says why one is unavailable. An empty list keeps all.
    pub fn only(mut self, names: &[impl AsRef<str>]) -> Result<Self, String> {
        let mut wanted = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let named = named(&vocabulary().fillers(), name)?;
            if !self.faults.iter().any(|(action, _)| named.contains(action)) {
                let why = match named[0].needs_disk() {
                    true => {
                        "it takes `cluster.disk`, which must not be false, on a cluster that zonefall created"
                    }
                    false => "this cluster, its guards or its rights do not allow it",
                };
                return Err(format!("`{name}` cannot be done: {why}"));
            }
            wanted.extend(named);
        }
        self.faults.retain(|(action, _)| names.is_empty() || wanted.contains(action));
        Ok(self)
    }
}
