//! Which faults a search may do.

use super::moves::has_peer;
use crate::faults::{self, FAULTS, Listed};
use crate::history::Action;
use crate::sentences::Scope;

/// What the cluster can do and the guards allow.
#[derive(Clone, Debug)]
pub struct Means {
    pub faults: Vec<(Action, Scope)>,
    /// How many zones may be under a fault at once.
    pub zones: usize,
}

impl Means {
    /// Every fault of the list, on each size of victim that its sentence takes.
    pub fn every(has_disk: bool, zones: usize) -> Self {
        let fits = |fault: &&Listed| {
            (has_disk || !fault.action.needs_disk()) && (zones > 1 || !has_peer(fault.action))
        };
        let sizes = |fault: &Listed| {
            let (action, pods) = (fault.action, fault.hits_pods.then_some(Scope::Pod));
            pods.into_iter().chain([Scope::Node, Scope::Zone]).map(move |scope| (action, scope))
        };
        Self { faults: FAULTS.iter().filter(fits).flat_map(sizes).collect(), zones }
    }

    pub fn allow(&self, action: Action, scope: Scope) -> bool {
        self.faults.contains(&(action, scope))
    }

    /// Keeps the faults of these names, or says why one cannot be had. With no name, it keeps all.
    pub fn only(mut self, names: &[impl AsRef<str>]) -> Result<Self, String> {
        let mut wanted = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let named = faults::named(name)?;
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
