//! Running the real program on the real cluster, and reading what it reported.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Stands in for a secret, and must turn up nowhere.
pub const MARKER: &str = "marker-4f1c9b27";
pub const CONTEXT: &str = "kind-zonefall";
pub const FOREIGN: &str = "tests/live/configs/foreign.yaml";
pub const STAGING: &str = "tests/live/configs/staging.yaml";

/// `zonefall`, in the repository's root.
pub fn zonefall() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
    command.current_dir(ROOT).stdin(Stdio::null());
    command
}

/// `zonefall`, with a kubeconfig in which it can find a context.
pub fn with(kubeconfig: impl AsRef<Path>) -> Command {
    let mut command = zonefall();
    command.env("KUBECONFIG", kubeconfig.as_ref()).env("API_TOKEN", MARKER);
    command
}

/// Brings the cluster up if it is not, and returns its kubeconfig.
pub fn up() -> String {
    let said = stdout(zonefall().arg("up"));
    let words = shlex::split(&said).unwrap();
    words[1].strip_prefix("KUBECONFIG=").unwrap().into()
}

/// What a command prints, which must succeed.
pub fn stdout(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

pub fn kubectl(kubeconfig: &str, args: &str) -> String {
    stdout(
        Command::new("kubectl")
            .args(["--kubeconfig", kubeconfig])
            .args(shlex::split(args).unwrap()),
    )
}

pub fn cordoned(kubeconfig: &str) -> String {
    kubectl(kubeconfig, "get nodes --field-selector spec.unschedulable=true --output name")
}

/// The arguments that run the tests' own scenarios with this tag, on somebody else's cluster.
pub fn on_staging<'a>(tag: &'a str, config: &'a str) -> [&'a str; 6] {
    ["tests/live/features", "--tags", tag, "--config", config, "--yes"]
}

/// A run that has been started.
pub struct Run {
    pub child: Child,
    /// Kept under `reports/`, to be read when a test fails.
    pub out: PathBuf,
}

impl Run {
    /// Starts `zonefall run` with these arguments, named after the calling test.
    pub fn start(args: &[&str]) -> Self {
        Self::start_with(zonefall(), args)
    }

    pub fn start_with(mut zonefall: Command, args: &[&str]) -> Self {
        let name = std::thread::current().name().unwrap().replace("::", "-");
        let out = PathBuf::from(ROOT).join("reports/tests").join(name);
        let _ = std::fs::remove_dir_all(&out);
        let child = zonefall.args(["run", "--keep", "--out"]).arg(&out).args(args).spawn().unwrap();
        Self { child, out }
    }

    /// Starts the scenarios of the tests' own features that have this tag.
    pub fn tagged(tag: &str) -> Self {
        Self::start(&["tests/live/features", "--tags", tag])
    }

    /// Waits until the history has an event that begins like this.
    pub fn until(&mut self, event: &str) {
        let (wanted, started) = (format!(r#""event":"{event}"#), Instant::now());
        while !std::fs::read_to_string(self.out.join("history.jsonl"))
            .is_ok_and(|history| history.contains(&wanted))
        {
            assert_eq!(self.child.try_wait().unwrap(), None, "the run ended before {event}");
            assert!(started.elapsed() < Duration::from_secs(900), "no {event}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn signal(&self, signal: &str) {
        stdout(Command::new("kill").args(["-s", signal, &self.child.id().to_string()]));
    }

    /// Waits for its end, which must be this exit code.
    #[track_caller]
    pub fn expect(mut self, code: i32) -> Report {
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "see {}", self.out.display());
        let read = |file| std::fs::read_to_string(self.out.join(file)).unwrap();
        Report {
            result: serde_json::from_str(&read("result.json")).unwrap(),
            junit: read("junit.xml"),
            out: self.out.clone(),
        }
    }
}

impl Drop for Run {
    /// A test that fails halfway must not leave its run to disturb the next test.
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal("INT");
            let _ = self.child.wait();
        }
    }
}

/// What a run wrote.
pub struct Report {
    pub result: Value,
    pub junit: String,
    pub out: PathBuf,
}

impl Report {
    /// The last scenario that began.
    pub fn scenario(&self) -> &Value {
        self.result["scenarios"].as_array().unwrap().last().unwrap()
    }

    /// A figure of one of its targets.
    #[track_caller]
    pub fn figure(&self, target: &str, figure: &str) -> u64 {
        self.scenario()["targets"][target][figure].as_u64().unwrap()
    }

    /// The text and detail of its first step that did not pass, which must have this verdict.
    #[track_caller]
    pub fn first(&self, verdict: &str) -> (&str, &str) {
        assert_eq!(self.scenario()["verdict"], verdict);
        let steps = self.scenario()["steps"].as_array().unwrap();
        let step = steps.iter().find(|step| step["verdict"] != "pass").unwrap();
        assert_eq!(step["verdict"], verdict, "{step}");
        (step["text"].as_str().unwrap(), step["detail"].as_str().unwrap())
    }
}

/// A feature with one scenario of these steps.
pub fn feature_of(steps: &[&str]) -> String {
    format!("Feature: F\n  Scenario: S\n    * {}\n", steps.join("\n    * "))
}
