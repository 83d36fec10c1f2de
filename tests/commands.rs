//! What the commands that need a cluster do before they have one.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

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
