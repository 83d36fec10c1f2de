//! What `--faults` and `@faults:` call a fault.

use indexmap::IndexSet;

use super::{FAULTS, Listed};
use crate::history::Action;
use crate::input::{hint, nearest};

/// The faults of this name, or what is wrong with it.
pub fn named(name: &str) -> Result<Vec<Action>, String> {
    let name = name.trim().to_lowercase();
    let named = FAULTS.iter().filter(|fault| names_of(fault).contains(&name));
    let named: Vec<_> = named.map(|fault| fault.action).collect();
    if !named.is_empty() {
        return Ok(named);
    }
    let all: IndexSet<_> = FAULTS.iter().flat_map(names_of).collect();
    let usual: IndexSet<_> = FAULTS.iter().map(|fault| names_of(fault).remove(0)).collect();
    let is_near = nearest(&name, all.iter().map(String::as_str)).is_some();
    let help = hint(&name, if is_near { &all } else { &usual }.iter().map(String::as_str));
    Err(format!("there is no fault `{name}`; {help}"))
}

/// The word after `is` in its sentence, if there is one, and its action.
fn names_of(fault: &Listed) -> Vec<String> {
    let mut words = fault.sentence.pattern.split(' ');
    let participle = words.find(|word| ["is|are", "is"].contains(word)).and(words.next());
    participle.map(String::from).into_iter().chain([fault.action.to_string()]).collect()
}
