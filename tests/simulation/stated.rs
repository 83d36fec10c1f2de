//! Worlds and scenarios that are written out, for cases that the seeds seldom draw.

use fastrand::Rng;
use zonefall::model::history::{Millis, Record, TroubleKind};
use zonefall::model::judge::{ScenarioResult, Verdict};

use crate::generate::Draft;
use crate::play::{self, CONFIGS};
use crate::setup::{Flaw, Setup};

pub fn play(setup: &Setup, steps: &[&str]) -> (ScenarioResult, Record) {
    let work = || {
        let mut draft = Draft::new(&CONFIGS[&setup.store].0, None);
        steps.iter().for_each(|step| assert!(draft.say(step), "{step}"));
        let played =
            crate::simulate(play::play(setup, &draft.scenario, None, &mut Rng::with_seed(1)));
        (played.shown.unwrap(), played.record)
    };
    std::thread::scope(|scope| crate::thread().spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// The verdict on the members after two of them were frozen, and how long it took.
fn members_within(limit: &str, flaws: &[Flaw]) -> (Verdict, Millis) {
    let steps = [
        r#""db" takes writes"#,
        r#"pod "shop/db-1" is frozen"#,
        "10s pass",
        r#"pod "shop/db-2" is frozen"#,
        "everything is healed",
        &format!(r#"every member of "db" holds every acknowledged write within {limit}"#),
    ];
    let step = &play(&Setup::plain(flaws), &steps).0.steps[5];
    (step.verdict, step.duration_ms.unwrap())
}

#[test]
fn writes_that_land_late_do_not_fail_the_members_but_missing_ones_do() {
    let verdict = |flaws| members_within("10s", flaws).0;
    assert_eq!(verdict(&[]), Verdict::Pass);
    assert_eq!(verdict(&[Flaw::WritesLandLate]), Verdict::Inconclusive);
    assert_eq!(verdict(&[Flaw::MemberStaysBehind]), Verdict::Fail);
}

#[test]
fn past_its_limit_only_members_that_differ_get_a_second_look() {
    let [whole, differing, lacking] =
        [&[][..], &[Flaw::WritesLandLate], &[Flaw::MemberStaysBehind]]
            .map(|flaws| members_within("0s", flaws));
    assert_eq!(lacking, (Verdict::Fail, whole.1));
    assert_eq!(differing.0, Verdict::Inconclusive);
    assert!(differing.1 >= whole.1 + 2_000, "{differing:?} against {whole:?}");
}

#[test]
fn probe_data_that_a_broken_store_keeps_needs_a_heal_only_on_somebody_elses_cluster() {
    let steps = [
        r#""db" takes writes"#,
        r#"pod "shop/db-0" is stopped"#,
        "everything is healed",
        "no acknowledged write is lost",
    ];
    for (is_own, blamed) in [(true, TroubleKind::Stack), (false, TroubleKind::Harness)] {
        let (result, record) =
            play(&Setup { is_own, ..Setup::plain(&[Flaw::MemberStaysOut]) }, &steps);
        let trouble = record.ended.unwrap().trouble.unwrap();
        assert_eq!((result.verdict, trouble.kind), (Verdict::Fail, blamed));
        assert!(trouble.message.contains("zonefall heal"), "{}", trouble.message);
    }
}

#[test]
fn after_a_fault_a_victim_waits_for_a_ready_pod() {
    for victim in [r#"the zone with the most "api" pods"#, r#"a pod of "api""#] {
        let steps = [
            r#"the zone with the most "api" pods is killed"#,
            "1m pass",
            "everything begins to heal",
            &format!("{victim} is frozen"),
        ];
        let result = play(&Setup { api_pods: 1, ..Setup::plain(&[]) }, &steps).0;
        assert_eq!(result.steps[3].verdict, Verdict::Pass, "{victim}: {:?}", result.steps[3]);
    }
}
