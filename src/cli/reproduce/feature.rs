//! The feature of a replay. It says what should hold, so it fails until the stack is fixed.

use super::choice::{Choice, Harm};
use super::nodes::Nodes;
use super::stand_in::StandIn;
use crate::audit::Domain;

pub fn write(choice: &Choice, stand_ins: &[StandIn], nodes: &Nodes) -> String {
    let (sufferers, first) = (&stand_ins[..choice.sufferers], &stand_ins[0]);
    let (name, domain, members) = (&first.name, choice.domain(), first.pods.len());
    // Select the victim by its pods and not by name, so the fault still hits them after a fix moves them.
    let kill = format!("When the {domain} with the most \"{name}\" pods is killed");
    let each = |keyword, sentence: &dyn Fn(&StandIn) -> String| {
        let keywords = [keyword].into_iter().chain(std::iter::repeat("And"));
        let steps = keywords
            .zip(sufferers)
            .map(|(word, one)| format!("{word} \"{}\" {}", one.name, sentence(one)));
        steps.collect::<Vec<_>>()
    };
    let mut steps = vec!["Given the stack is ready".to_owned()];
    match choice.harm {
        Harm::None | Harm::Paused | Harm::Down => {
            steps.extend(each("And", &|_| "takes requests".into()));
            steps.push(kill);
            steps.extend(each("Then", &|_| "keeps serving".into()));
        }
        // Stand-ins hold no election, so count the members that an even spread would leave.
        Harm::NoQuorum => {
            let lost = match choice.loss.domain {
                Domain::Zone => members.div_ceil(nodes.zones().max(3)),
                Domain::Node => 1,
            };
            steps.extend([kill, format!("Then \"{name}\" has {} ready pods", members - lost)]);
        }
        Harm::Stuck => {
            let victim = match choice.loss.domain {
                Domain::Zone => choice.loss.name.clone(),
                Domain::Node => nodes.name(&choice.loss.name),
            };
            steps.push(format!("When {domain} \"{}\" is drained", victim.escape_debug()));
            steps.extend(each("Then", &|one| format!("has {} ready pods", one.pods.len())));
            // Pods that a budget keeps in place stay ready, so the drain itself must be checked too.
            steps.push("And the drain finishes".into());
        }
    }
    format!(
        "# From the snapshot, {}.\nFeature: Replay\n\n  Scenario: {name} survives losing a {domain}\n    {}\n",
        choice.prediction().escape_debug(),
        steps.join("\n    ")
    )
}
