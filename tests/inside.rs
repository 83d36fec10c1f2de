//! What a run lets people see of itself: its log, its progress and its folder.

#[path = "mock/server.rs"]
mod server;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const SECRET: &str = "hunter2";

/// The example project, on a machine whose kind cannot create a cluster.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(project.path("bin")).unwrap();
        project.expect("init --example", 0);
        project.install("docker", "");
        project.install("helm", "");
        project.install("kind", r#"[ "$1" != create ] || { echo no room >&2; exit 1; }"#);
        project
    }

    /// Through another process: a file that one of our threads holds open cannot be run.
    fn install(&self, program: &str, script: &str) {
        let write = r#"printf '#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n' "$1" >"$0"; chmod +x "$0""#;
        let path = self.path("bin").join(program);
        assert!(
            Command::new("sh")
                .args(["-c", write])
                .arg(path)
                .arg(script)
                .status()
                .unwrap()
                .success()
        );
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    /// Every file under a folder, with its text.
    fn files(&self, dir: &str) -> BTreeMap<PathBuf, String> {
        let dir = self.path(dir);
        let all = walkdir::WalkDir::new(&dir).into_iter().map(|entry| entry.unwrap().into_path());
        let read = |path: PathBuf| {
            (path.strip_prefix(&dir).unwrap().into(), std::fs::read_to_string(&path).unwrap())
        };
        all.filter(|path| path.is_file()).map(read).collect()
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
        command.env_clear().env("HOME", self.0.path()).env("PATH", self.path("bin"));
        command.env("KUBECONFIG", self.path("kubeconfig")).current_dir(self.0.path());
        command.args(args.split(' ')).stdin(Stdio::null());
        command
    }

    #[track_caller]
    fn expect(&self, args: &str, code: i32) -> String {
        stderr(&mut self.command(args), code)
    }
}

#[track_caller]
fn stderr(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

#[test]
fn the_flags_choose_what_stderr_shows_and_the_folder_gets_it_all() {
    let project = Project::new();
    let (ran, running) = ("ran docker ps --quiet (ok, ", "running docker ps");
    for (args, rust_log, shown) in [
        ("run", "", [false, false]),
        ("run", "off", [false, false]),
        ("-v run", "", [true, false]),
        ("run -vv", "", [true, true]),
        ("run", "zonefall::cluster::host=info", [true, false]),
        ("run -v", "debug", [true, true]),
    ] {
        let mut run = project.command(&format!("{args} --out out"));
        let said = stderr(run.env("RUST_LOG", rust_log), 4);
        assert_eq!([said.contains(ran), said.contains(running)], shown, "{args}: {said}");
        // Whether inotify's limits are low depends on the host.
        assert!(!said.replace("warning: inotify", "").contains("warning"), "{said}");
        let log = project.read("out/debug.log");
        for part in [ran, running, "(exit status: 1, ", "kind is starting the nodes: over after"] {
            assert!(log.contains(part), "{part}: {log}");
        }
    }
}

#[test]
fn a_rust_log_that_means_nothing_gets_a_warning() {
    let project = Project::new();
    for (rust_log, warning) in [
        ("zonefall=loud", "warning: RUST_LOG is ignored: "),
        ("debgu", "RUST_LOG names `debgu`, which is neither a level nor"),
        ("info,kube=trace", "libraries' logs are never shown"),
    ] {
        let said = stderr(project.command("check").env("RUST_LOG", rust_log), 0);
        assert!(said.contains(warning), "{said}");
    }
}

#[test]
fn the_repeat_command_has_no_flag_for_watching_and_no_login() {
    let project = Project::new();
    project.expect("-v run --out out -vv --verbose --set db=pg://me:hunter2@db -- features", 4);
    let first = project.read("out/history.jsonl").lines().next().unwrap().to_owned();
    let first: serde_json::Value = serde_json::from_str(&first).unwrap();
    let seed = &first["seed"];
    let command = format!("zonefall run --out out --set 'db=…' '--seed={seed}' -- features");
    assert_eq!(first["command"], command);
}

/// The one object that [`api_server`] remembers.
type Lease = Arc<Mutex<Option<String>>>;

/// An API server that has an empty cluster, and says yes to every change. Returns its address.
fn api_server(lease: Lease) -> String {
    server::serve(move |request, body| answer(request, body, &lease))
}

fn answer(request: &str, body: &[u8], lease: &Lease) -> (u16, serde_json::Value) {
    let path = request.split([' ', '?']).nth(1).unwrap_or_default();
    let missing = format!(
        r#"{{"status": "Failure", "reason": "NotFound", "code": 404, "message": "{SECRET}"}}"#
    );
    if request.starts_with("POST") && path.ends_with("/leases") {
        *lease.lock().unwrap() = String::from_utf8(body.into()).ok();
    }
    let lease = lease.lock().unwrap().clone().filter(|_| path.contains("/leases/"));
    let (code, body): (_, String) = match path {
        _ if path.ends_with("accessreviews") => {
            (200, r#"{"spec": {}, "status": {"allowed": true}}"#.into())
        }
        _ if !request.starts_with("GET") => (200, r#"{"metadata": {}}"#.into()),
        "/version" => (200, r#"{"gitVersion": "v1.34.0"}"#.into()),
        _ if path.contains("/leases/") || path.contains("/secrets/") => {
            lease.map_or((404, missing), |lease| (200, lease))
        }
        _ if path.ends_with('s') => {
            (200, r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#.into())
        }
        _ => (200, r#"{"metadata": {}, "status": {"phase": "Active"}}"#.into()),
    };
    (code, body.into())
}

impl Project {
    /// One whose context is served by [`api_server`], and whose scenarios run these steps.
    fn on_a_cluster(scenarios: &[&str], lease: &Lease) -> Self {
        let project = Self::new();
        let server = api_server(lease.clone());
        project.write(
            "kubeconfig",
            &format!(
                "clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\n\
             users: [{{name: u, user: {{token: {SECRET}}}}}]\n\
             contexts: [{{name: mock, context: {{cluster: c, user: u}}}}]\n"
            ),
        );
        project.write("zonefall.yaml", &format!(
            "cluster: {{context: mock}}\n\
             stack:\n  - helm: {{release: r, chart: c, repo: 'https://me:{SECRET}@charts.invalid', set: {{dsn: {SECRET}}}}}\n\
             commands:\n  login: [kubectl, --token, {SECRET}]\n"
        ));
        project.install("helm", &format!(r#"echo {SECRET} >&2; [ "$1" != history ] || echo '[]'"#));
        let secret = format!(
            r#"{{"kind": "Secret", "metadata": {{"name": "s"}}, "stringData": {{"a": "{SECRET}"}}}}"#
        );
        project.write("secret.yaml", &secret);
        project.install("kubectl", &format!(r#"echo '{secret}'; [ "$1" != --token ]"#));
        let scenario = |(n, steps)| format!("  Scenario: s{n}\n{steps}\n");
        let scenarios: String = scenarios.iter().enumerate().map(scenario).collect();
        project.write("f.feature", &format!("Feature: f\n{scenarios}"));
        project
    }
}

#[test]
fn no_secret_reaches_the_log_at_any_level() {
    let steps = "Given the manifests in \"secret.yaml\" are applied\nWhen the command \"login\" is run\nThen the audit finds no errors";
    let project = Project::on_a_cluster(&[steps], &Lease::default());
    let mut run =
        project.command(&format!("run f.feature --yes --deploy --out out --set pin={SECRET}"));
    let said = stderr(run.env("RUST_LOG", "trace"), 3);
    for log in [said, project.read("out/debug.log")] {
        for part in [
            "ran helm upgrade --install r",
            "'--set-file=pin=…'",
            "ran kubectl with 2 arguments",
            "fault did not land",
            "undo done: take back a scenario's manifests",
            "waiting for the stack to be ready",
        ] {
            assert!(log.contains(part), "{part}: {log}");
        }
        assert!(!log.contains(SECRET), "{log}");
        let mut events = log.lines().filter(|line| line.starts_with("20"));
        assert!(events.all(|line| line.contains(" zonefall::")), "{log}");
    }
}

#[test]
fn hold_is_refused_away_from_a_terminal() {
    let project = Project::new();
    assert!(project.expect("run --hold --out out", 2).contains("--hold needs a terminal"));
    assert!(!project.path("out").exists());
}

#[test]
fn a_used_folder_keeps_each_earlier_run_whole_and_nothing_else_moves() {
    let project = Project::new();
    assert!(!project.expect("run --out out --seed 1", 4).contains("moved"));
    project.write("out/evidence/3-00/events.txt", "old");
    let first = project.files("out");
    project.write("out/notes.txt", "mine");

    let said = project.expect("run --out out --seed 2", 4);
    assert!(said.contains("moved the earlier run in out to out/earlier/1"), "{said}");
    assert_eq!(project.files("out/earlier/1"), first);
    assert_eq!(project.read("out/notes.txt"), "mine");
    assert!(!project.path("out/evidence").exists());

    project.expect("run --out out --seed 3", 4);
    for (dir, seed) in [("out/earlier/1", 1), ("out/earlier/2", 2), ("out", 3)] {
        project.expect(&format!("report {dir}"), 4);
        let result = project.read(&format!("{dir}/result.json"));
        assert!(result.contains(&format!("--seed {seed}")), "{result}");
    }
    project.expect("compare out/earlier/2 out", 0);
}

#[test]
fn a_run_that_does_not_start_moves_nothing() {
    let project = Project::new();
    project.expect("run --out out", 4);
    let before = project.files("out");
    project.expect("run --out out --dry-run", 0);
    project.expect("run --out out --tags @nope", 2);
    project.write("out/earlier", "in the way");
    assert!(project.expect("run --out out", 2).contains("cannot keep the earlier run in out"));
    std::fs::remove_file(project.path("out/earlier")).unwrap();
    assert_eq!(project.files("out"), before);
}

#[track_caller]
fn wait_for(file: &Path, part: &str, times: usize) {
    let started = Instant::now();
    let read = || std::fs::read_to_string(file).unwrap_or_default();
    while read().matches(part).count() < times {
        assert!(started.elapsed() < Duration::from_secs(60), "no `{part}` in: {}", read());
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_folder_that_a_run_is_writing_to_is_refused() {
    let project = Project::new();
    let slow =
        r#"[ "$1" != create ] || { while [ -d bin ] && [ ! -e go ]; do sleep 0.1; done; exit 1; }"#;
    project.install("kind", slow);
    let mut first = project
        .command("run --out out")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_for(&project.path("out/debug.log"), "running kind create", 1);
    let said = project.expect("run --out ./out/", 2);
    project.write("go", "");
    assert_eq!(first.wait().unwrap().code(), Some(4));
    assert!(said.contains("another zonefall run is writing to ./out/"), "{said}");
    assert!(!project.path("out/earlier").exists());
}

/// Runs with `--hold` on a terminal that util-linux's `script` provides, and calls `act` at each
/// of so many holds. Returns the exit code and the debug log.
#[cfg(target_os = "linux")]
fn held(holds: usize, act: impl Fn(&mut dyn Write, &Lease)) -> (Option<i32>, String) {
    let lease = Lease::default();
    let steps = "When the command \"fine\" is run\nThen the audit finds \"shared-node\" in \"Deployment/a/b\"\nAnd the stack is ready";
    let project = Project::on_a_cluster(&[steps, steps], &lease);
    project.write("zonefall.yaml", &(project.read("zonefall.yaml") + "  fine: [docker]\n"));
    let run =
        format!("exec '{}' run f.feature --yes --hold --out out", env!("CARGO_BIN_EXE_zonefall"));
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let mut script = Command::new("script");
    script.env_clear().env("PATH", path).env("KUBECONFIG", project.path("kubeconfig"));
    script.args(["-qfec", &run, "screen"]).current_dir(project.path(""));
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut keyboard = script.stdin.take().unwrap();
    for hold in 1..=holds {
        wait_for(&project.path("screen"), "kubectl --context mock", hold);
        std::thread::sleep(Duration::from_secs(1));
        assert_eq!(project.read("out/debug.log").matches("scenario ended").count(), hold - 1);
        act(&mut keyboard, &lease);
    }
    wait_for(&project.path("out/debug.log"), "exit code", 1);
    (script.wait().unwrap().code(), project.read("out/debug.log"))
}

#[cfg(target_os = "linux")]
#[test]
fn enter_ends_the_held_scenario_without_its_later_steps_and_the_run_goes_on() {
    let (code, log) = held(2, |keyboard, _| keyboard.write_all(b"\n").unwrap());
    assert_eq!((code, log.matches("scenario ended").count()), (Some(3), 2), "{log}");
    assert!(!log.contains("step: And the stack is ready"), "{log}");
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_ends_the_held_scenario_and_the_run() {
    let (code, log) = held(1, |keyboard, _| keyboard.write_all(b"\x03").unwrap());
    assert_eq!((code, log.matches("scenario ended").count()), (Some(130), 1), "{log}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_lost_lease_ends_the_held_scenario_and_the_run() {
    let (code, log) = held(1, |_, lease| *lease.lock().unwrap() = None);
    assert_eq!((code, log.matches("scenario ended").count()), (Some(4), 1), "{log}");
}
