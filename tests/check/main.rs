//! Everything that is known with no cluster: `check`, `steps`, `schema` and the plan.

mod config;
mod gherkin;
mod harsh;
mod holes;
mod manual;
mod mistakes;
mod selection;
mod sentences;
mod targets;
mod work;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde::Deserialize;
use zonefall::plan::{self, Plan, Request};

const CONFIG: &str = "\
cluster: {kind: kinds/three-zones.yaml}
stack:
  - helm: {release: ref, chart: chart}
commands:
  repair: [nodetool, repair]
targets:
  api: {http: {service: shop/api, port: 8080}}
  outside: {http: {url: 'http://127.0.0.1:1/'}}
  cassandra: {cassandra: {service: db/cassandra, like: shop}}
  nats: {nats: {service: db/nats, like: orders}}
  openbao: {openbao: {service: db/openbao, token: {env: TOKEN}}}
";

/// A folder with a config and the files that it names.
struct Project(tempfile::TempDir);

/// What `check --format json` prints.
#[derive(Debug, Deserialize)]
struct Review {
    problems: Vec<Problem>,
    scenarios: Vec<Listed>,
}

#[derive(Debug, Deserialize)]
struct Problem {
    file: String,
    line: usize,
    kind: String,
    message: String,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Listed {
    name: String,
    steps: Vec<String>,
}

impl Project {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn new() -> Self {
        let project = Self::empty();
        project.write("zonefall.yaml", CONFIG);
        for file in ["kinds/three-zones", "kinds/two-zones", "chart/Chart", "features/extra"] {
            project.write(&format!("{file}.yaml"), "");
        }
        project.feature(scenario(r#"Then "shop/api" has 2 ready pods"#));
        project
    }

    /// With every kind of store, and Prometheus.
    fn with_later_targets() -> Self {
        let later = [
            "db: {postgres: {service: db/postgres}}",
            "cache: {redis: {service: db/valkey}}",
            "kv: {etcd: {service: db/etcd}}",
            "prom: {prometheus: {service: ops/prometheus}}",
        ];
        let project = Self::new();
        let config = CONFIG.replace("three-zones.yaml}", "three-zones.yaml, disk: 1Gi}");
        project.write("zonefall.yaml", format!("{config}  {}\n", later.join("\n  ")));
        project
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), content).unwrap();
        self
    }

    fn feature(&self, content: impl AsRef<[u8]>) -> &Self {
        self.write("features/a.feature", content)
    }

    fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
        command.args(arguments).current_dir(self.0.path()).output().unwrap()
    }

    /// Runs `check`, whose exit code must agree with its problems.
    fn check(&self, arguments: &[&str]) -> Review {
        let output = self.run(&[&["check", "--format", "json"], arguments].concat());
        let review: Review =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert_eq!(output.status.code(), Some(if review.problems.is_empty() { 0 } else { 2 }));
        review
    }

    /// What `check` tells a person.
    fn complaint(&self) -> String {
        let output = self.run(&["check"]);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn request(&self) -> Request {
        let (paths, config) = (vec![self.path("features")], Some(self.path("zonefall.yaml")));
        Request { paths, config, ..Request::default() }
    }

    fn plan(&self) -> Plan {
        plan::load(&self.request(), zonefall::run::vocabulary())
            .unwrap_or_else(|problems| panic!("{problems}"))
    }
}

impl Review {
    /// Asserts that there is one problem, and no other that follows from it.
    #[track_caller]
    fn has_only(&self, kind: &str, line: usize, words: &str) {
        let fits = |p: &Problem| p.kind == kind && p.line == line && p.message.contains(words);
        assert!(
            matches!(&self.problems[..], [only] if fits(only)),
            "expected {kind} on line {line} with `{words}`, got {:#?}",
            self.problems
        );
    }

    fn names(&self) -> Vec<&str> {
        self.scenarios.iter().map(|scenario| scenario.name.as_str()).collect()
    }
}

/// A feature whose steps start on line 3.
fn scenario(steps: &str) -> String {
    format!("Feature: F\nScenario: S\n{steps}\n")
}
