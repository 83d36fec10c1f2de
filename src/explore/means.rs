//! Which faults a search may do.

use super::moves::has_peer;
use crate::error::BadInput;
use crate::faults::{FAULTS, Listed};
use crate::history::fault::Action;
use crate::input::hint;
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

    /// Keeps the faults that `--faults` names. With no name, it keeps them all.
    pub fn only(mut self, names: &[String]) -> Result<Self, BadInput> {
        let mut wanted = Vec::new();
        for name in names.iter().map(|name| name.trim().to_lowercase()) {
            let named = FAULTS.iter().filter(|fault| names_of(fault).contains(&name));
            let named: Vec<_> = named.map(|fault| fault.action).collect();
            if named.is_empty() {
                let known = |fault| names_of(fault).into_iter();
                let all: indexmap::IndexSet<_> = FAULTS.iter().flat_map(known).collect();
                let usual: indexmap::IndexSet<_> =
                    FAULTS.iter().filter_map(|fault| known(fault).next()).collect();
                let is_near = crate::input::nearest(&name, all.iter().map(String::as_str));
                let help = hint(
                    &name,
                    if is_near.is_some() { &all } else { &usual }.iter().map(String::as_str),
                );
                return Err(BadInput(format!("--faults: there is no fault `{name}`; {help}")));
            }
            if !self.faults.iter().any(|(action, _)| named.contains(action)) {
                let why = match named[0].needs_disk() {
                    true => "it takes `cluster.disk`, on a cluster that zonefall created",
                    false => "this cluster, its guards or its rights do not allow it",
                };
                return Err(BadInput(format!("--faults: `{name}` cannot be done: {why}")));
            }
            wanted.extend(named);
        }
        self.faults.retain(|(action, _)| names.is_empty() || wanted.contains(action));
        Ok(self)
    }
}

/// The word after `is` in its sentence, if there is one, and its action.
fn names_of(fault: &Listed) -> Vec<String> {
    let mut words = fault.sentence.pattern.split(' ');
    let participle = words.find(|word| ["is|are", "is"].contains(word)).and(words.next());
    participle.map(String::from).into_iter().chain([fault.action.to_string()]).collect()
}
