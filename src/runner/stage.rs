//! Where a scenario is played: what it shares with the other scenarios of its run and its cluster.

use std::rc::Rc;

use super::Runner;
use super::members::Members;
use super::site::Site;
use crate::cluster::Cluster;
use crate::configuration::Config;
use crate::deploy::Stack;
use crate::history::{Event, Millis};
use crate::targets::Ability;

/// A handle that each part of a play holds.
#[derive(Clone)]
pub struct Stage {
    pub run: Rc<Runner>,
    pub site: Rc<Site>,
}

impl Stage {
    pub fn cluster(&self) -> &Cluster {
        &self.site.cluster
    }

    pub fn config(&self) -> &Config {
        &self.run.config
    }

    pub fn stack(&self) -> Stack<'_> {
        self.run.stack(self.cluster())
    }

    pub fn members(&self) -> Members<'_> {
        Members { cluster: self.cluster(), config: self.config() }
    }

    /// The names of the targets that have this ability.
    pub fn targets(&self, ability: Ability) -> Vec<String> {
        let able = self.config().targets.iter().filter(|(_, target)| target.can(ability));
        able.map(|(name, _)| name.clone()).collect()
    }

    pub fn record(&self, event: Event) -> Millis {
        self.run.recorder.record(event)
    }
}
