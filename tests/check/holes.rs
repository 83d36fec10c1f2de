//! Promises, and what `check`, `run` and `explore` make of them with no cluster.

use super::{CONFIG, Project};

fn promise(steps: &str) -> Project {
    let project = Project::new();
    project
        .feature(format!("Feature: F\n  Scenario: P\n    Given \"api\" takes requests\n{steps}"));
    project
}

fn without_disks(project: Project) -> Project {
    project.write("zonefall.yaml", CONFIG.replace("zones.yaml}", "zones.yaml, disk: false}"));
    project
}

const SOUND: &str = "When anything happens to one zone\nThen \"api\" keeps serving\n";

/// Its exit code, and all that it said. With no program on `PATH`, it can find no cluster.
fn say(project: &Project, arguments: &str) -> (i32, String) {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_zonefall"));
    let output = command
        .args(arguments.split(' '))
        .env("PATH", "")
        .current_dir(project.0.path())
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_hole_that_could_prove_nothing_is_a_problem_at_its_line() {
    let serves = "Then \"api\" keeps serving\n";
    for (steps, line, message) in [
        ("When anything happens to one pod\n".into(), 4, "no check follows this hole"),
        (format!("{serves}When up to 2 faults happen\n"), 5, "no check follows this hole"),
        (format!("When up to 0 faults happen\n{serves}"), 4, "from 1 to 5 faults"),
        (format!("When up to 6 faults happen\n{serves}"), 4, "from 1 to 5 faults"),
        (format!("{SOUND}{SOUND}"), 6, "room for one hole"),
    ] {
        let problems = promise(&steps).check(&[]).problems;
        assert!(
            matches!(&problems[..], [only] if only.line == line && only.message.contains(message)),
            "{problems:?}"
        );
    }
    assert!(promise(SOUND).check(&[]).problems.is_empty());
}

#[test]
fn explore_refuses_bad_input_before_it_needs_a_cluster() {
    for (arguments, message) in [
        ("--faults killed,partitoned", "no fault `partitoned`; did you mean `partitioned`?"),
        ("--faults melted", "use one of: cordoned, drained, killed"),
        ("--faults cut-power", "it takes `cluster.disk`"),
        ("--for 20s", "--for 20s is too short for one trial"),
        ("--trials 0", "--trials"),
    ] {
        let (code, said) = say(&without_disks(promise(SOUND)), &format!("explore {arguments}"));
        assert!(code == 2 && said.contains(message), "{arguments}: {code}: {said}");
    }
    let (code, said) = say(&promise(&SOUND.replace("zone", "pod")), "explore --faults drained");
    assert!(code == 2 && said.contains("a.feature:4: none of the faults"), "{said}");
    let (code, said) = say(&Project::new(), "explore");
    assert!(code == 2 && said.contains("there is no promise among the 1 scenario"), "{said}");
}

#[test]
fn a_dry_run_lists_the_order_of_the_faults_that_were_asked_for() {
    let (code, said) = say(&promise(SOUND), "explore --dry-run --seed 1 --faults Frozen");
    let trials: Vec<_> = said.lines().filter(|line| line.contains(". ")).collect();
    assert!(code == 0 && trials.len() == 6, "{said}");
    assert!(trials[..3].iter().all(|trial| trial.ends_with("is frozen")), "{said}");
    assert!(trials[3..].iter().all(|trial| trial.ends_with("is frozen, 370s pass")), "{said}");
}

#[test]
fn run_fills_a_hole_by_the_seed_and_says_with_what() {
    let project = promise(SOUND);
    let filled = |seed| {
        let (code, said) = say(&project, &format!("run --dry-run --seed {seed}"));
        assert!(code == 0 && !said.contains("anything happens"), "{said}");
        let name = said.lines().nth(1).unwrap();
        let steps = name.split(['[', ']']).nth(1).unwrap().to_owned();
        assert!(said.contains(&format!("When {steps}\n")), "{said}");
        steps
    };
    assert_eq!(filled(1), filled(1));
    assert!((2..8).any(|seed| filled(seed) != filled(1)));
}

fn tagged(tags: &[&str]) -> Project {
    let project = Project::new();
    let scenario = |tag| format!("{tag}\nScenario: P{tag}\nGiven \"api\" takes requests\n{SOUND}");
    project.feature(format!("Feature: F\n{}", String::from_iter(tags.iter().map(scenario))));
    project
}

#[test]
fn a_tag_limits_a_promise_to_some_faults() {
    let project = tagged(&["@faults:drained,Frozen", "@faults:stopped"]);
    let faults = |arguments: &str| {
        let (code, said) = say(&project, &format!("{arguments} --dry-run --seed 1"));
        assert_eq!(code, 0, "{said}");
        let named = ["drained", "frozen", "stopped", "killed"].into_iter();
        Vec::from_iter(named.filter(|name| said.contains(&format!(" is {name}"))))
    };
    assert_eq!(faults("explore"), ["drained", "frozen", "stopped"]);
    assert_eq!(faults("explore --faults killed,frozen"), ["frozen"]);
    assert_eq!(faults("run --name stopped"), ["stopped"]);
    let (code, said) = say(&project, "explore --faults killed");
    assert!(code == 2 && said.contains("a.feature:5: none of the faults"), "{said}");
}

#[test]
fn a_tag_of_faults_that_cannot_be_had_is_refused() {
    for (tag, words) in [
        ("@faults:killed,draind", "did you mean `drained`?"),
        ("@faults:", "there is no fault ``"),
        ("@fault:drained", "`@faults:drained`"),
        ("@faults=drained", "`@faults:drained`"),
    ] {
        tagged(&[tag]).check(&[]).has_only("syntax", 2, words);
    }
    for command in ["explore", "run"] {
        let (code, said) = say(&without_disks(tagged(&["@faults:killed,cut-power"])), command);
        assert!(code == 2 && said.contains("a.feature:5: @faults: `cut-power` cannot"), "{said}");
    }
    let no_hole = Project::new();
    no_hole.feature("@faults:mine\nFeature: F\nScenario: S\nThen \"api\" has 1 ready pod\n");
    assert!(no_hole.check(&[]).problems.is_empty());
}
