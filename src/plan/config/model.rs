//! The config once it is loaded: valid, with its profile applied and its paths absolute.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;

use crate::cluster::spec::Spec;
use crate::plan::targets::{Ability, Target};

/// The whole of `zonefall.yaml`. It derefs to the part that the cluster needs.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub spec: Spec,
    pub targets: IndexMap<String, Target>,
    pub guards: Guards,
}

impl std::ops::Deref for Config {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

/// Limits on a cluster that zonefall did not create.
#[derive(Clone, Debug, Default)]
pub struct Guards {
    /// How many zones may be under a fault at once. Default: 1.
    pub max_zones: usize,
    /// Heal and stop as soon as a target has failed every probe for this long.
    pub abort_if_down_for: BTreeMap<String, Duration>,
}

impl Config {
    /// The names of the targets that have this ability.
    pub fn able(&self, ability: Ability) -> impl Iterator<Item = &String> {
        self.targets.iter().filter(move |(_, target)| target.can(ability)).map(|(name, _)| name)
    }
}
