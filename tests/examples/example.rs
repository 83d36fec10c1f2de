//! A copy of an example, which a test may spoil.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{CONTEXT, ROOT, Run, feature_of, kubectl, stdout, with, zonefall};

/// A folder with `examples` and the topologies that they name.
pub fn copy_of_all() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    stdout(
        Command::new("cp")
            .current_dir(ROOT)
            .args(["-r", "examples", "kind-configs"])
            .arg(copy.path()),
    );
    copy
}

/// Its namespaces are deleted when it is dropped, and the cluster stays.
pub struct Example {
    folder: PathBuf,
    kubeconfig: String,
    _copy: tempfile::TempDir,
}

impl Example {
    /// Deploys it, after replacing some text in some of its files.
    pub fn deploy(name: &str, edits: &[[&str; 3]]) -> Self {
        let copy = copy_of_all();
        let mut example = Self {
            folder: copy.path().join("examples").join(name),
            kubeconfig: String::new(),
            _copy: copy,
        };
        edits.iter().for_each(|edit| example.edit(*edit));
        let exported = stdout(zonefall().current_dir(&example.folder).arg("up"));
        example.kubeconfig = shlex::split(&exported).unwrap()[1].replace("KUBECONFIG=", "");
        example
    }

    pub fn edit(&self, [file, old, new]: [&str; 3]) {
        let text = std::fs::read_to_string(self.folder.join(file)).unwrap();
        assert!(text.contains(old), "{file} has no {old}");
        std::fs::write(self.folder.join(file), text.replace(old, new)).unwrap();
    }

    pub fn zonefall(&self) -> Command {
        let mut command = with(&self.kubeconfig);
        command.current_dir(&self.folder);
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        Run::start_with(self.zonefall(), args)
    }

    /// Runs a scenario of these steps.
    pub fn play(&self, steps: &[&str]) -> Run {
        self.write("own.feature", &feature_of(steps));
        self.run(&["own.feature"])
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.folder.join(file), text).unwrap();
    }

    pub fn kubectl(&self, args: &str) -> String {
        kubectl(&self.kubeconfig, args)
    }

    /// The config that `init` writes.
    pub fn init(&self) -> String {
        let args = ["init", "--context", CONTEXT, "--out", "found"];
        stdout(self.zonefall().args(args));
        std::fs::read_to_string(self.folder.join("found/zonefall.yaml")).unwrap()
    }

    /// Kills a run while `target` takes writes, and heals. `data` lists what the store holds.
    pub fn expect_a_clean_heal(&self, target: &str, data: impl Fn() -> String) {
        assert!(!data().contains("zonefall_"), "an earlier run has left data: {}", data());
        let mut run = self.play(&[
            &format!("\"{target}\" takes writes"),
            "5m pass",
            "no acknowledged write is lost",
        ]);
        run.until("probes");
        run.child.kill().unwrap();
        run.child.wait().unwrap();
        assert!(data().contains("zonefall_"), "{}", data());
        stdout(self.zonefall().arg("heal"));
        assert!(!data().contains("zonefall_"), "{}", data());
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let namespaces = [
            "postgres",
            "patroni",
            "valkey",
            "etcd",
            "orders",
            "gateway",
            "monitoring",
            "rabbitmq",
            "kafka",
            "mariadb",
            "mongodb",
        ];
        let mut kubectl = Command::new("kubectl");
        kubectl.args([
            "--kubeconfig",
            &self.kubeconfig,
            "delete",
            "namespace",
            "--ignore-not-found",
        ]);
        let _ = kubectl.args(namespaces).status();
    }
}
