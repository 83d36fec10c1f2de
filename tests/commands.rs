//! What the commands that need a cluster do before they have one, or with a mock of one.

mod mock;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

/// A project made by `init --example`, on a machine that has only the programs that a test gives it.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(machine.0.path().join("bin")).unwrap();
        assert_eq!(machine.run("init --example").0, 0);
        machine
    }

    /// Installs a program that logs its arguments, and then runs `script`.
    fn with(self, program: &str, script: &str) -> Self {
        let path = self.0.path().join("bin").join(program);
        let text = format!("#!/bin/sh\necho {program} \"$@\" >>\"$HOME/calls\"\n{script}\n");
        // Through another process: a file that one of our threads holds open cannot be run.
        let write = ["-c", r#"printf %s "$1" >"$0""#];
        assert!(Command::new("sh").args(write).arg(&path).arg(text).status().unwrap().success());
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn write(&self, path: &str, text: &str) {
        std::fs::write(self.0.path().join(path), text).unwrap();
    }

    fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.0.path().join(path)).unwrap_or_default()
    }

    /// The exit code, and all that it printed.
    fn run(&self, args: &str) -> (i32, String) {
        let dir = self.0.path();
        let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
        command.env_clear().env("HOME", dir).env("PATH", dir.join("bin"));
        command.env("KUBECONFIG", dir.join("kubeconfig")).current_dir(dir);
        let output = command.args(args.split(' ')).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    /// Runs the program where no file can grow past 4 KiB. With `survives`, a write fails as on a
    /// full disk; without, it kills the program.
    fn run_short_of_room(&self, args: &str, survives: bool) {
        let trap = if survives { "trap '' XFSZ;" } else { "" };
        let script = format!(r#"{trap} ulimit -c 0; ulimit -f 8; exec "$0" {args}"#);
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_zonefall")]).current_dir(self.0.path());
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains("cannot write") == survives, "{said}");
    }

    /// Points the config at a mock cluster whose journal has these entries.
    fn with_journal(&self, entries: &[&str]) -> Arc<Mutex<mock::State>> {
        let (kubeconfig, state) = mock::serve(&journal(entries));
        self.write("kubeconfig", &kubeconfig);
        self.write("zonefall.yaml", "cluster: {context: mock}\n");
        state
    }

    #[track_caller]
    fn expect(&self, args: &str, code: i32, part: &str) {
        let (exit, said) = self.run(args);
        assert!(exit == code && said.contains(part), "`{args}` exited {exit}: {said}");
    }
}

#[test]
fn the_example_is_valid_as_it_is_and_is_never_overwritten() {
    let machine = Machine::new();
    machine.expect("check", 0, "no problems");
    machine.write("zonefall.yaml", "# mine\n");
    machine.expect("init --example", 2, "refusing to overwrite ./zonefall.yaml");
    assert_eq!(machine.read("zonefall.yaml"), "# mine\n");
}

#[test]
fn a_missing_engine_or_tool_exits_4_and_says_where_to_get_it() {
    let machine = Machine::new();
    for command in ["run", "up", "down", "doctor"] {
        machine.expect(command, 4, "https://docs.docker.com/engine/install/");
    }
    let machine = machine.with("docker", "");
    machine.expect("run", 4, "`kind` is not installed, or not on PATH; get it from https://");
    let machine = machine.with("kind", "");
    machine.expect("run", 4, "`helm` is not installed, or not on PATH; get it from https://");
    assert!(!machine.read("calls").contains("create"));
}

#[test]
fn bad_input_is_refused_before_any_program_runs() {
    let machine = Machine::new().with("docker", "").with("kind", "").with("helm", "");
    machine.expect("run --tags @nope", 2, "the filter selects no scenario");
    machine.expect("run --tags @demo --shard 2/2", 2, "--shard 2/2 selects none");
    machine.expect("run --shard 3/2", 2, "I from 1 to N");
    machine.expect("run --repeat 0", 2, "--repeat");
    machine.write(
        "features/typo.feature",
        "Feature: f\n  Scenario: s\n    When zone \"a\" is kiled\n",
    );
    machine.expect("run", 2, "features/typo.feature:3");
    assert_eq!(machine.read("calls"), "");
}

#[test]
fn somebody_elses_kind_cluster_of_the_same_name_is_left_alone() {
    let machine = Machine::new()
        .with("docker", r#"[ "$1" != cp ]"#)
        .with("kind", "echo a-node")
        .with("helm", "");
    for command in ["run", "up", "down"] {
        machine.expect(command, 2, "that zonefall did not create");
    }
    let calls = machine.read("calls");
    assert!(!calls.contains("delete") && !calls.contains("create"), "{calls}");
}

#[test]
fn a_context_is_used_only_if_named_and_an_unknown_one_lists_the_known() {
    let machine = Machine::new();
    machine.write("kubeconfig", "current-context: production\ncontexts:\n  - {name: production, context: {cluster: c}}\n  - {name: staging, context: {cluster: c}}\n");
    machine.expect(
        "run --name cordoned --context stage",
        2,
        "the known ones are: production, staging",
    );
    machine.expect(
        "run --tags @demo --context staging",
        2,
        "it takes the config's `power` commands",
    );
    machine.expect("up --context staging", 2, "takes --deploy");
    machine.expect("down --context staging", 2, "will not delete it");
    machine.write("zonefall.yaml", "targets:\n  api: {http: {service: ns/api, port: 80}}\n");
    machine.expect(
        "run features/maintenance.feature --name cordoned",
        2,
        "current context is never used",
    );
}

#[test]
fn a_run_that_breaks_leaves_no_earlier_pass_in_its_folder() {
    let machine = Machine::new().with("docker", "").with("helm", "");
    let machine = machine.with("kind", r#"[ "$1" != create ] || { echo no room >&2; exit 1; }"#);
    std::fs::create_dir(machine.0.path().join("out")).unwrap();
    machine.write("out/result.json", r#"{"format": 1, "verdict": "pass"}"#);
    machine.expect("run --out out", 4, "no room");
    let result: serde_json::Value = serde_json::from_str(&machine.read("out/result.json")).unwrap();
    assert_eq!(result["verdict"], "inconclusive");
    assert_eq!(machine.read("kubeconfig"), "");
}

#[test]
fn an_example_that_was_cut_short_can_be_written_again() {
    let machine = Machine::new();
    let same = |path| machine.read(format!("new/{path}")) == machine.read(path);
    for survives in [true, false] {
        machine.run_short_of_room("init --example --out new", survives);
    }
    machine.expect("init --example --out new", 0, "new/zonefall.yaml");
    assert!(same("docs/zonefall.schema.json"));

    // As after a crash between two renames.
    for path in ["new/zonefall.yaml", "new/stack/values.yaml"] {
        std::fs::remove_file(machine.0.path().join(path)).unwrap();
    }
    machine.write("new/stack/Chart.yaml", "# mine\n");
    machine.expect("init --example --out new", 2, "refusing to overwrite new/stack/Chart.yaml");
    machine.write("new/stack/Chart.yaml", &machine.read("stack/Chart.yaml"));
    machine.expect("init --example --out new", 0, "new/zonefall.yaml");
    assert!(same("zonefall.yaml") && same("stack/values.yaml"));
    let script = machine.0.path().join("new/scripts/raise-and-repair").metadata().unwrap();
    assert_ne!(script.permissions().mode() & 0o100, 0);
}

#[test]
fn reports_that_cannot_be_written_leave_the_earlier_ones_whole() {
    let machine = Machine::new();
    std::fs::create_dir(machine.0.path().join("out")).unwrap();
    machine.write("out/history.jsonl", include_str!("fixtures/released/run/history.jsonl"));
    machine.expect("report out", 0, "1 scenario");
    let files = || {
        let all = std::fs::read_dir(machine.0.path().join("out")).unwrap();
        let paths = all.map(|file| file.unwrap().path());
        paths.map(|path| (machine.read(&path), path)).collect::<std::collections::BTreeSet<_>>()
    };
    let before = files();
    machine.run_short_of_room("report out", true);
    assert!(files() == before);
    machine.run_short_of_room("report out", false);
    assert!(files().is_superset(&before));
}

const UNCORDON_1: &str = r#"{"victim":"w1","undo":{"do":"uncordon","node":"w1"}}"#;
const UNCORDON_2: &str = r#"{"victim":"w2","undo":{"do":"uncordon","node":"w2"}}"#;
const AGENTS: &str = r#"{"victim":null,"undo":{"do":"remove_agents"}}"#;
const UNKNOWN: &str = r#"{"victim": "w3",  "undo": {"do": "unskew_clock", "key": "hunter2"}}"#;
const GARBLED: &str = r#"{"undo": {"do": "Key: hunter2"}}"#;

fn journal(entries: &[&str]) -> String {
    format!(r#"{{"format":1,"entries":[{}]}}"#, entries.join(","))
}

impl mock::State {
    fn did(&self, request: &str) -> bool {
        self.granted.iter().any(|granted| granted == request)
    }
}

#[test]
fn heal_undoes_what_it_can_read_and_keeps_the_rest_as_it_is() {
    let machine = Machine::new();
    let state = machine.with_journal(&[AGENTS, UNKNOWN, UNCORDON_1, GARBLED, UNCORDON_2]);
    let (exit, said) = machine.run("heal");
    assert_eq!(exit, 4, "{said}");
    for part in [
        "done: uncordon the node w1",
        "done: remove the agents",
        "entry 1: `unskew_clock` on w3",
        "entry 2: garbled",
        "kubectl --context mock --namespace zonefall delete secret zonefall-journal",
    ] {
        assert!(said.contains(part) && !said.contains("hunter2"), "{part}: {said}");
    }
    machine.write("f.feature", "Feature: f\n Scenario: s\n  Then the audit finds no errors\n");
    for command in ["run f.feature --yes", "up --deploy", "heal"] {
        machine.expect(command, 4, "`unskew_clock` on w3");
    }
    let state = state.lock().unwrap();
    assert!(state.did("PATCH /api/v1/nodes/w1") && state.did("PATCH /api/v1/nodes/w2"));
    assert_eq!(state.journal, Some(journal(&[UNKNOWN, GARBLED])));
    assert!(!state.did("DELETE /api/v1/namespaces/zonefall"));
}

#[test]
fn a_journal_that_is_garbled_as_a_whole_is_kept_and_not_quoted() {
    let machine = Machine::new();
    let state = machine.with_journal(&[]);
    for text in [r#"{"format": 1, "entries": "hunter2"}"#, r#"{"format": "hunter2"#] {
        state.lock().unwrap().journal = Some(text.into());
        let (exit, said) = machine.run("heal");
        assert!(exit == 4 && said.contains("delete secret") && !said.contains("hunter2"), "{said}");
        assert_eq!(state.lock().unwrap().journal.as_deref(), Some(text));
    }
}

#[test]
fn an_undo_that_fails_does_not_stop_the_others() {
    let machine = Machine::new();
    let state = machine.with_journal(&[AGENTS, UNKNOWN, UNCORDON_1, UNCORDON_2, GARBLED]);
    state.lock().unwrap().forbidden.push("PATCH /api/v1/nodes/w2");
    machine.expect("heal", 4, "uncordon the node w2: Forbidden");
    assert_eq!(state.lock().unwrap().journal, Some(journal(&[UNKNOWN, UNCORDON_2, GARBLED])));
}

#[test]
fn a_journal_that_cannot_be_written_does_not_stop_the_undos() {
    let machine = Machine::new();
    let state = machine.with_journal(&[AGENTS, UNCORDON_1, UNCORDON_2]);
    let writes =
        ["PATCH /api/v1/namespaces/zonefall/secrets", "DELETE /api/v1/namespaces/zonefall/secrets"];
    state.lock().unwrap().forbidden.extend(writes);
    machine.expect("heal", 4, "strike what is done from the journal: Forbidden");
    let state = state.lock().unwrap();
    assert!(state.did("PATCH /api/v1/nodes/w1") && state.did("PATCH /api/v1/nodes/w2"));
    assert!(state.did("DELETE /api/v1/namespaces/zonefall/pods"));
}

#[test]
fn an_entry_that_is_there_twice_is_healed() {
    let machine = Machine::new();
    let state = machine.with_journal(&[UNCORDON_1, UNCORDON_1]);
    machine.expect("heal", 0, "done: uncordon the node w1");
    assert_eq!(state.lock().unwrap().journal, None);
    machine.expect("heal", 0, "nothing to heal");
}

#[test]
fn a_heal_of_a_fault_does_not_pass_until_the_stores_have_been_asked() {
    let machine = Machine::new();
    let state = machine.with_journal(&[AGENTS]);
    let config = "cluster: {context: mock}\nagent: {image: agent}\n\
        targets:\n  bus: {nats: {service: shop/bus, like: s}}\n";
    machine.write("zonefall.yaml", config);
    state.lock().unwrap().forbidden.push("POST /api/v1/namespaces/zonefall/pods");
    machine.expect("heal", 0, "done: remove the agents");

    state.lock().unwrap().journal = Some(journal(&[UNCORDON_1]));
    machine.expect("heal", 4, "the stores are not known to be back: Forbidden");
    assert_eq!(state.lock().unwrap().journal, None);
}

#[test]
fn podman_under_the_name_of_docker_is_known_for_what_it_is() {
    for (version, engine) in [("podman version 4.3.1", "podman"), ("Docker version 28", "docker")] {
        let (_, said) = Machine::new().with("docker", &format!("echo {version}")).run("doctor");
        assert!(said.contains(&format!("engine   {engine}\n")), "{said}");
    }
}

#[test]
fn a_name_picks_a_zone_of_the_topology() {
    let machine = Machine::new();
    machine.expect("check --name zone-b", 0, "no problems");
    machine.expect("check --name zone-q", 2, "selects no scenario");
}

#[test]
fn the_suite_for_a_real_nvcf_names_only_what_the_profile_has() {
    let machine = Machine::new();
    machine.expect("init --profile nvcf --context staging --out real", 0, "real/zonefall.yaml");
    machine.expect("check --config real/zonefall.yaml real/features", 0, "no problems");
    machine.expect("init --profile nvfc --out other", 2, "nvcf");
    machine.expect("init --profile nvcf --example --out other", 2, "cannot be used with");
}
