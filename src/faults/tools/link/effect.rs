//! Compares handshakes before and after a network fault with the fault's dose. Does no I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use super::paths::{CLOSED_PORT, Expect, Path};
use crate::cluster::Observation;
use crate::faults::on_node::{Answers, Dial};
use crate::plan::sentences::Dose;

/// The fewest handshakes per path: enough that another fault's loss rarely passes all, then drops all.
const FEW: u16 = 10;
/// The most handshakes sent to a Service in one measurement.
const MOST: f64 = 200.0;
/// The accepted probability that all handshakes to a Service miss the relevant endpoints by chance.
const BAD_LUCK: f64 = 1e-6;
/// How far a measured loss may fall below its dose, in percentage points.
const LOSS_TOLERANCE: f64 = 3.0;
/// A shorter delay cannot be told from jitter.
const NOISE: Duration = Duration::from_millis(20);
/// The kernel sends a lost SYN again after a second, and an answer to that would hide the loss.
/// Through a Service, it may even go to another endpoint.
const BEFORE_RESEND: Duration = Duration::from_millis(800);

/// The handshakes to try before the fault, unless it would take too many to show anything.
pub fn first_dial(dose: Dose, path: &Path, patience: Duration) -> Option<Dial> {
    let chance = match (&path.expect, dose) {
        (Expect::ServiceHit(share), Dose::Loss(percent)) => share * percent / 100.0,
        (Expect::ServiceHit(share) | Expect::ServiceSpared(share), _) => *share,
        (Expect::Hit(_) | Expect::Spared, _) => 1.0,
    };
    let count = (BAD_LUCK.ln() / (1.0 - chance).ln()).ceil().max(FEW.into());
    let (from, to, is_service) = (path.from, path.to, path.is_service());
    (count <= MOST).then_some(Dial {
        from,
        to,
        is_service,
        is_lookup: false,
        count: count as u16,
        patience,
    })
}

/// The paths that worked before the fault, each with the handshakes to try after it.
pub fn second_dials(dose: Dose, looks: Vec<(Path, Answers)>) -> Vec<(Path, Answers, Dial)> {
    // A pod that can connect to every closed port is talking to its service mesh proxy.
    let is_meshed = |from| {
        let own = looks.iter().filter(|(path, _)| path.from == from && path.may_be_meshed);
        let mut closed = own.filter(|(path, _)| path.to.port() == CLOSED_PORT).peekable();
        closed.peek().is_some() && closed.all(|(_, before)| before.accepted > 0)
    };
    // A busy server drops handshakes, so use an open port only if the closed port does not answer.
    let is_spare = |path: &Path| {
        let closed = (path.from, (path.to.ip(), CLOSED_PORT).into());
        let works = |(other, before): &(Path, Answers)| {
            (other.from, other.to) == closed && before.answered > 0
        };
        path.to.port() != CLOSED_PORT && looks.iter().any(works)
    };
    let (mut chosen, mut measured) = (Vec::new(), BTreeSet::new());
    for (path, before) in looks.iter().filter(|(path, _)| !is_meshed(path.from) && !is_spare(path))
    {
        let mut count = before.sent;
        let mut patience = before.slowest * 2 + Duration::from_millis(300);
        match (&path.expect, dose) {
            _ if before.answered == 0 => continue,
            (Expect::Hit(victim), Dose::Loss(percent)) => {
                if !measured.insert((victim, path.from.is_ipv6())) {
                    continue;
                }
                // With this many, sampling error fails the check less than once in 50,000 times.
                count = (2000.0 / percent).max(5000.0) as u16;
            }
            (Expect::Hit(_), _) => count = FEW * 2,
            _ if before.answered < before.sent => continue,
            _ => {}
        }
        match dose {
            Dose::Whole if !path.is_service() => {}
            Dose::Delay(delay) => patience += delay * 2,
            _ => patience = patience.min(before.fastest + BEFORE_RESEND),
        }
        let (from, to, is_service) = (path.from, path.to, path.is_service());
        chosen.push((
            path.clone(),
            *before,
            Dial { from, to, is_service, is_lookup: false, count, patience },
        ));
    }
    chosen
}

/// Whether every path is as it should be, and some path has shown the fault on each victim.
pub fn judge(
    dose: Dose,
    victims: &[String],
    looks: &[(Path, Answers, Answers)],
) -> Observation<String> {
    let (mut proofs, mut services, mut spared) = (Vec::new(), 0, 0);
    for (path, before, after) in looks.iter().filter(|(.., after)| after.sent > 0) {
        let [from, to] = &path.names;
        let wrong = |why| format!("from {from} to {to} at {}, {why}", path.to);
        match &path.expect {
            Expect::Hit(victim) => {
                let seen = hit(dose, before, after).map_err(wrong)?;
                proofs.push((victim, added(before, after), seen));
            }
            Expect::ServiceHit(share) => {
                felt(dose, *share, before, after).map_err(wrong)?;
                services += 1;
            }
            Expect::Spared | Expect::ServiceSpared(_) => {
                unharmed(dose, before, after).map_err(wrong)?;
                spared += 1;
            }
        }
    }
    let mut seen = Vec::new();
    for victim in victims {
        // Use the least added delay: jitter slows some paths, but an excessive delay slows them all.
        let own = proofs.iter().filter(|(one, ..)| *one == victim);
        let Some((_, added, proof)) = own.min_by_key(|(_, added, _)| *added) else {
            return Err(format!(
                "no TCP connection between {victim} and the far side was answered even before, so \
                 nothing can be measured; a NetworkPolicy or a service mesh may be in the way"
            ));
        };
        if matches!(dose, Dose::Delay(delay) if *added > delay.mul_f64(1.5) + NOISE) {
            return Err(format!("for {victim}, {proof}"));
        }
        seen.push(proof.clone());
    }
    seen.dedup();
    let (seen, hit) = (crate::model::judge::words::list(seen, "; "), proofs.len() + services);
    Ok(format!("{seen} (TCP paths hit: {hit}, through a Service: {services}, spared: {spared})"))
}

fn added(before: &Answers, after: &Answers) -> Duration {
    after.fastest.saturating_sub(before.fastest)
}

fn hit(dose: Dose, before: &Answers, after: &Answers) -> Observation<String> {
    let (holds, seen) = match dose {
        Dose::Whole if after.answered == 0 => (true, "no connection is answered".into()),
        Dose::Whole | Dose::Left(_) => (false, "connections are still answered".into()),
        Dose::Delay(delay) => {
            let added = added(before, after);
            let seen = format!("a round trip takes {:.1} ms longer", added.as_secs_f64() * 1000.0);
            (added >= delay.mul_f64(0.9), seen)
        }
        Dose::Loss(percent) => {
            let lost = 100.0 * f64::from(after.sent - after.answered) / f64::from(after.sent);
            let seen = format!("{lost:.1}% of {} round trips are lost", after.sent);
            // There is no upper bound, because another fault may add loss.
            (lost > 0.0 && lost >= percent - LOSS_TOLERANCE, seen)
        }
    };
    if holds { Ok(seen) } else { Err(seen) }
}

/// Checks that the fault hit a Service. Only connections to endpoints across the fault can show it.
fn felt(dose: Dose, share: f64, before: &Answers, after: &Answers) -> Observation {
    match dose {
        Dose::Whole if share == 1.0 => hit(dose, before, after).map(drop),
        Dose::Delay(delay) if after.slowest >= delay.mul_f64(0.9) => Ok(()),
        _ if after.answered < after.sent => Ok(()),
        _ => Err(format!("none of {} connections feels the fault", after.sent)),
    }
}

fn unharmed(dose: Dose, before: &Answers, after: &Answers) -> Observation {
    match dose {
        _ if after.answered == 0 => Err("connections should still work, and none does".into()),
        Dose::Delay(delay) if added(before, after) >= delay.mul_f64(0.9).max(NOISE) => {
            Err("connections should be no slower, and are".into())
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Dose = Dose::Delay(Duration::from_millis(200));

    fn answers(answered: u16, ms: u64) -> Answers {
        let time = Duration::from_millis(ms);
        Answers { sent: 1000, answered, accepted: 0, fastest: time, slowest: time }
    }

    fn path(expect: Expect) -> Path {
        let (from, to) = ([10, 0, 0, 1].into(), ([10, 0, 0, 2], CLOSED_PORT).into());
        let names = ["a".into(), "b".into()];
        Path { node: "n".into(), from, to, names, may_be_meshed: true, expect }
    }

    fn across() -> Expect {
        Expect::Hit("v".into())
    }

    /// Each look is a path's answers before and after.
    fn lands(dose: Dose, looks: &[(Expect, Answers, Answers)]) -> bool {
        let each = looks.iter().flat_map(|(expect, before, after)| {
            let kept = second_dials(dose, vec![(path(expect.clone()), *before)]);
            kept.into_iter().map(|(path, before, _)| (path, before, *after))
        });
        judge(dose, &["v".into()], &Vec::from_iter(each)).is_ok()
    }

    #[test]
    fn a_milder_effect_than_the_dose_has_not_landed() {
        let lands = |dose, after| lands(dose, &[(across(), answers(1000, 50), after)]);
        assert_eq!(
            [50, 220, 251, 450].map(|ms| lands(SLOW, answers(1000, ms))),
            [false, false, true, false]
        );
        assert_eq!(
            [1000, 840, 800].map(|n| lands(Dose::Loss(20.0), answers(n, 50))),
            [false, false, true]
        );
        assert!(!lands(Dose::Loss(1.0), answers(1000, 50)));
        assert_eq!([1, 0].map(|n| lands(Dose::Whole, answers(n, 50))), [false, true]);
    }

    #[test]
    fn silence_proves_no_cut_if_there_was_silence_before_or_nothing_was_sent() {
        let (all, none) = (answers(1000, 1), answers(0, 0));
        assert!(!lands(Dose::Whole, &[(across(), none, none)]));
        assert!(!lands(Dose::Whole, &[(across(), all, Answers::default())]));
        assert!(!lands(Dose::Whole, &[(Expect::Hit("other".into()), all, none)]));
    }

    #[test]
    fn one_path_that_is_not_as_it_should_be_spoils_a_cut() {
        let (all, some, none) = (answers(1000, 1), answers(300, 1), answers(0, 0));
        for (expect, before, after, verdict) in [
            (across(), all, some, false),
            (Expect::Spared, all, all, true),
            (Expect::Spared, all, none, false),
            (Expect::Spared, none, none, true),
            (Expect::ServiceHit(1.0), all, some, false),
            (Expect::ServiceHit(0.7), all, some, true),
            (Expect::ServiceHit(0.7), all, all, false),
            (Expect::ServiceSpared(0.3), all, some, true),
            (Expect::ServiceSpared(0.3), all, none, false),
            (Expect::ServiceSpared(0.3), some, none, true),
        ] {
            let looks = [(across(), all, none), (expect, before, after)];
            assert_eq!(lands(Dose::Whole, &looks), verdict, "{:?}", looks[1]);
        }
    }

    #[test]
    fn a_delay_must_reach_a_service_and_spare_a_third_party() {
        let (quick, late) = (answers(1000, 1), answers(1000, 201));
        let with = |expect, after| lands(SLOW, &[(across(), quick, late), (expect, quick, after)]);
        assert_eq!([quick, late].map(|after| with(Expect::Spared, after)), [true, false]);
        assert_eq!([quick, late].map(|after| with(Expect::ServiceHit(0.5), after)), [false, true]);
    }

    #[test]
    fn what_a_pods_own_proxy_answers_counts_neither_way() {
        let proxied = Answers { accepted: 1000, ..answers(1000, 1) };
        assert!(second_dials(Dose::Whole, vec![(path(across()), proxied)]).is_empty());
        let from_agent = Path { may_be_meshed: false, ..path(across()) };
        assert_eq!(second_dials(Dose::Whole, vec![(from_agent, proxied)]).len(), 1);
    }

    #[test]
    fn a_service_gets_enough_handshakes_to_find_its_few_endpoints_or_none() {
        let dial = |share| first_dial(Dose::Whole, &path(Expect::ServiceSpared(share)), NOISE);
        let counts = [1.0, 1.0 / 3.0, 0.01].map(|share| Some(dial(share)?.count));
        assert_eq!(counts, [Some(FEW), Some(35), None]);
    }
}
