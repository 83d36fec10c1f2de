//! Judges pod readiness and restarts throughout a window.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::coverage::{gap, moment, within};
use super::{Span, Window};
use crate::model::history::{FaultRecord, Impact, Millis};
use crate::model::judge::{Judgement, Verdict, words};
use crate::model::text::count;

/// What must be true of some pods throughout a window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PodsClaim {
    ReadyAtLeast(usize),
    NoRestart,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodSighting {
    /// As `namespace/name`.
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    /// When it turned ready, by the cluster's clock, if it is ready.
    pub ready_since: Option<String>,
    /// The sum over all the pod's containers.
    pub restarts: i32,
}

type Spans = [Span<Vec<PodSighting>>];

pub(super) fn check(
    faults: &[FaultRecord],
    claim: PodsClaim,
    window: &Window,
    seen: &Spans,
) -> Judgement {
    let (window, spans) = (&window.during, within(seen, &window.during));
    let judged = match claim {
        PodsClaim::ReadyAtLeast(least) => floor(faults, least, window, spans),
        PodsClaim::NoRestart => restarts(faults, window, spans),
    };
    gap(spans, window).filter(|_| judged.verdict != Verdict::Fail).unwrap_or(judged)
}

fn hits(record: &FaultRecord, pod: &PodSighting) -> bool {
    let fault = &record.fault;
    fault.pods.contains(&pod.name)
        || pod.node.as_ref().is_some_and(|node| fault.nodes.contains(node))
}

/// Kubernetes calls a pod ready for most of a minute after its node has died.
fn is_out(faults: &[FaultRecord], pod: &PodSighting, during: &Range<Millis>) -> bool {
    faults.iter().any(|one| {
        let stands = one.started <= during.end && one.healed.is_none_or(|at| at > during.start);
        // Polling sees a deleted pod disappear, so deletions need no correction.
        one.fault.impact().is_outage() && !one.fault.deletes_pods() && stands && hits(one, pod)
    })
}

fn floor(faults: &[FaultRecord], least: usize, window: &Range<Millis>, spans: &Spans) -> Judgement {
    let ready = |(index, span): (usize, &Span<Vec<PodSighting>>)| {
        let until = spans.get(index + 1).map_or(window.end, |next| next.during.start);
        let during = span.during.start.max(window.start)..until;
        let next = spans.get(index + 1).map_or(&[][..], |next| &next.state);
        // A changed `ready_since` means that the pod was briefly unready between two polls.
        let blinked = |pod: &PodSighting| {
            let same = next.iter().find(|later| later.uid == pod.uid);
            same.is_some_and(|later| {
                later.ready_since.is_some() && later.ready_since != pod.ready_since
            })
        };
        let ready = span.state.iter().filter(|pod| pod.ready_since.is_some() && !blinked(pod));
        (ready.filter(|pod| !is_out(faults, pod, &during)).count(), index)
    };
    match spans.iter().enumerate().map(ready).min() {
        None => Judgement::inconclusive("the pods were never seen"),
        Some((fewest, index)) => Judgement::of(
            fewest >= least,
            format!(
                "{} at the least, {}",
                count(fewest, "ready pod"),
                moment(&spans[index], window)
            ),
        ),
    }
}

fn restarts(faults: &[FaultRecord], window: &Range<Millis>, spans: &Spans) -> Judgement {
    let is_spared = |pod: &&PodSighting| {
        !faults.iter().any(|one| {
            let stands = one.started <= window.end && one.healed.is_none_or(|at| at > window.start);
            // A link fault does not excuse a restart at either end of the link.
            let has_victims = one.fault.impact() != Impact::Cordons && one.fault.peers.is_empty();
            let before = spans.iter().rfind(|span| span.during.start <= one.started);
            let was_there =
                before.is_some_and(|span| span.state.iter().any(|it| it.uid == pod.uid));
            stands && has_victims && hits(one, pod) && (was_there || !one.fault.deletes_pods())
        })
    };
    let uids =
        |pods: &[PodSighting]| -> BTreeSet<_> { pods.iter().map(|pod| pod.uid.clone()).collect() };
    let mut found = Vec::new();
    for (before, after) in spans.iter().zip(spans.iter().skip(1)) {
        let when = moment(after, window);
        for pod in after.state.iter().filter(is_spared) {
            let earlier = before.state.iter().find(|earlier| earlier.uid == pod.uid);
            if pod.restarts > earlier.map_or(0, |earlier| earlier.restarts) {
                found.push(format!("{} restarted {when}", pod.name));
            }
        }
        let left = uids(&after.state);
        let gone = before.state.iter().filter(is_spared).filter(|pod| !left.contains(&pod.uid));
        let gone = gone.filter(|pod| pod.node.is_some());
        found.extend(gone.map(|pod| format!("{} was replaced or removed {when}", pod.name)));
    }
    let spared = spans.iter().flat_map(|span| &span.state).filter(is_spared);
    let spared = BTreeSet::from_iter(spared.map(|pod| &pod.uid)).len();
    match (&found[..], spared) {
        ([], 0) => Judgement::inconclusive("it has no pod outside the faults"),
        ([], _) => Judgement::of(
            true,
            format!("{} outside the faults, and no restart", count(spared, "pod")),
        ),
        _ => Judgement::of(false, words::list(found, "; ")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::history::Fault;
    use crate::model::judge::Verdict::*;

    const WINDOW: Window = Window { during: 0..60_000, disturbed: 0 };

    /// Three ready pods, each on a node of its own, in twelve spans.
    fn calm() -> Vec<Span<Vec<PodSighting>>> {
        let pod = |index| PodSighting {
            name: format!("ns/p{index}"),
            uid: format!("u{index}"),
            node: Some(format!("n{index}")),
            ready_since: Some("long ago".into()),
            restarts: 4,
        };
        let span = |at: Millis| Span {
            during: at * 5000..at * 5000 + 4000,
            state: (0..3).map(pod).collect(),
        };
        (0..12).map(span).collect()
    }

    fn on_first_node(action: &str) -> [FaultRecord; 1] {
        let fault = Fault {
            id: 0,
            action: action.parse().unwrap(),
            victim: String::new(),
            nodes: vec!["n0".into()],
            pods: vec![],
            peers: vec![],
        };
        [FaultRecord {
            fault,
            step: None,
            started: 0,
            confirmed: None,
            was_refused: false,
            reacted: None,
            healed: None,
        }]
    }

    #[test]
    fn a_pod_on_a_dead_node_is_not_ready_whatever_kubernetes_says() {
        let verdict = |action, least| {
            check(&on_first_node(action), PodsClaim::ReadyAtLeast(least), &WINDOW, &calm()).verdict
        };
        assert_eq!([verdict("kill", 2), verdict("kill", 3)], [Pass, Fail]);
        assert_eq!(verdict("cordon", 3), Pass);
    }

    #[test]
    fn with_no_pod_outside_the_fault_nothing_could_have_restarted() {
        let mut seen = calm();
        seen.iter_mut().for_each(|span| span.state.truncate(1));
        let judged = check(&on_first_node("kill"), PodsClaim::NoRestart, &WINDOW, &seen);
        assert_eq!(judged.verdict, Inconclusive);
    }

    #[test]
    fn the_successor_of_a_killed_pod_is_no_victim_though_it_has_its_name() {
        let mut faults = on_first_node("kill");
        (faults[0].fault.nodes, faults[0].fault.pods) = (vec![], vec!["ns/p0".into()]);
        let verdicts = [0, 2].map(|crashes| {
            let mut seen = calm();
            for (index, span) in seen.iter_mut().enumerate().skip(1) {
                let restarts = if index < 5 { 0 } else { crashes };
                span.state[0] =
                    PodSighting { uid: "next".into(), restarts, ..span.state[0].clone() };
            }
            check(&faults, PodsClaim::NoRestart, &WINDOW, &seen).verdict
        });
        assert_eq!(verdicts, [Pass, Fail]);
    }

    #[test]
    fn pods_that_vanish_fail_the_check() {
        let mut seen = calm();
        seen[3..].iter_mut().for_each(|span| span.state.clear());
        assert_eq!(check(&[], PodsClaim::NoRestart, &WINDOW, &seen).verdict, Fail);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::with_cases(64)
        })]

        #[test]
        fn a_dip_or_a_blink_at_any_time_breaks_the_floor(at in 1..12usize, pod in 0..3usize, blinks: bool) {
            let mut seen = calm();
            seen[at].state[pod].ready_since = blinks.then(|| "just now".into());
            let verdict = |least| check(&[], PodsClaim::ReadyAtLeast(least), &WINDOW, &seen).verdict;
            prop_assert_eq!([verdict(2), verdict(3)], [Pass, Fail]);
        }

        #[test]
        fn a_restart_counts_unless_it_is_the_victims(at in 1..12usize, pod in 0..3usize, replaced: bool) {
            let mut seen = calm();
            for span in &mut seen[at..] {
                let pod = &mut span.state[pod];
                if replaced { (pod.uid, pod.restarts) = ("new".into(), 0) } else { pod.restarts += 1 }
            }
            let judged = check(&on_first_node("kill"), PodsClaim::NoRestart, &WINDOW, &seen);
            prop_assert_eq!(judged.verdict, if pod == 0 { Pass } else { Fail });
        }

        #[test]
        fn a_window_with_a_hole_never_passes(at in 0..11usize) {
            for claim in [PodsClaim::ReadyAtLeast(1), PodsClaim::NoRestart] {
                let mut seen = calm();
                prop_assert_eq!(check(&[], claim, &WINDOW, &seen).verdict, Pass);
                seen.drain(at..at + 2);
                prop_assert_eq!(check(&[], claim, &WINDOW, &seen).verdict, Inconclusive);
            }
        }
    }
}
