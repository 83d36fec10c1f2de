//! Real servers on loopback, each in a container, and an agent that talks to them.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{MARKER, stdout, zonefall};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A test's containers, which see its folder as `/files`, and its agent.
pub struct Bench {
    files: tempfile::TempDir,
    containers: Vec<String>,
    agent: Child,
    address: String,
    certificate: String,
}

impl Bench {
    /// The folder has `cert.pem` and `key.pem`, for loopback and the name `server.test`.
    pub fn new() -> Self {
        let mut agent =
            zonefall().args(["agent", "--port", "0"]).stdout(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(agent.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let names = ["server.test", "127.0.0.1"].map(String::from);
        let pair = rcgen::generate_simple_self_signed(names).unwrap();
        let (files, address) = (tempfile::tempdir().unwrap(), first.replace("listening on ", ""));
        std::fs::set_permissions(&files, PermissionsExt::from_mode(0o755)).unwrap();
        let bench =
            Self { files, containers: Vec::new(), agent, address, certificate: pair.cert.pem() };
        bench.write("cert.pem", &bench.certificate);
        bench.write("key.pem", &pair.signing_key.serialize_pem());
        bench
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.files.path().join(name), text).unwrap();
    }

    /// Starts a container with these arguments of `docker run`, and waits for its port.
    pub fn serve(&mut self, port: u16, args: &str) -> String {
        let volume = format!("--volume={}:/files", self.files.path().display());
        let mut docker = Command::new("docker");
        docker
            .args(["run", "--detach", "--network=host", &volume])
            .args(shlex::split(args).unwrap());
        let container = stdout(&mut docker).trim().to_owned();
        self.containers.push(container.clone());
        eventually(args, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        container
    }

    pub fn exec(&self, container: &str, args: &str) -> String {
        stdout(Command::new("docker").args(["exec", container]).args(shlex::split(args).unwrap()))
    }

    pub fn freeze(&self, container: &str) {
        stdout(Command::new("docker").args(["pause", container]));
    }

    pub fn thaw(&self, container: &str) {
        stdout(Command::new("docker").args(["unpause", container]));
    }

    /// The same target, with a certificate authority that has not signed the servers' certificate.
    pub fn distrusting(&self, access: &Value) -> Value {
        let (mut access, other) = (access.clone(), rcgen::generate_simple_self_signed([]).unwrap());
        access["secrets"][0][1] = other.cert.pem().into();
        access
    }

    /// A target of this kind. The secret `RIGHT` is the servers' password, and `WRONG` is not.
    pub fn access(&self, kind: &str, port: u16, tls: bool, mut settings: Value) -> Value {
        let tls = tls.then(|| json!({"ca": {"Env": "CA"}, "server_name": "server.test"}));
        settings["endpoint"] = json!({"host": "127.0.0.1", "port": port, "tls": tls});
        let secrets = [("CA", &*self.certificate), ("RIGHT", MARKER), ("WRONG", "not-the-one")];
        json!({
            "name": "it",
            "target": {"kind": {kind: settings}, "rate": 20, "timeout": {"secs": 1, "nanos": 0}},
            "secrets": secrets.map(|(name, value)| json!([{"Env": name}, value])),
            "scratch": "zonefall_test",
        })
    }

    pub fn call(&self, request: Value) -> Result<Value, Value> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        writeln!(stream, "{request}").unwrap();
        let answer = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert!(!answer.contains(MARKER), "{answer}");
        serde_json::from_str(&answer).unwrap()
    }

    pub fn start(&self, access: &Value, work: Value) -> Result<Value, Value> {
        self.call(json!({"Start": {"traffic": 0, "access": access, "work": work}}))
    }

    /// Ends traffic after so many seconds of it, and returns its failures.
    pub fn finish(&self, started: &Value, seconds: i64) -> Vec<Value> {
        let at = started["schedule"]["start"].as_i64().unwrap() + 1000 * seconds;
        self.call(json!({"Stop": {"at": at}})).unwrap();
        let fetched = self.call(json!({"Fetch": {"have": [], "notes": 0, "writers": []}})).unwrap();
        let [batch] = &fetched["probes"].as_array().unwrap()[..] else {
            panic!("a gap: {fetched}")
        };
        batch["failures"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn expect_to_serve(&self, access: &Value, work: Value) {
        assert_eq!(self.finish(&self.start(access, work).unwrap(), 1), [] as [Value; 0]);
    }

    /// Its writes are read back until they are removed, and its reads succeed.
    #[track_caller]
    pub fn expect_to_store(&self, access: &Value) {
        let read_back = || {
            let wanted = json!({"0": Vec::from_iter(0..40), "7": [0]});
            let call = json!({"ReadBack": {"access": access, "wanted": wanted}});
            let mut reads = self.call(call).unwrap();
            assert_eq!(reads["7"]["found"], json!([]), "a traffic that wrote nothing");
            reads["0"]["found"].take()
        };
        self.expect_to_serve(access, json!({"write": null}));
        assert_eq!(read_back(), json!([{"start": 0, "end": 20}]));
        self.expect_to_serve(access, json!({"read": null}));
        assert_eq!(self.call(json!({"Remove": {"access": access, "all": false}})), Ok(Value::Null));
        assert_eq!(read_back(), json!([]));
    }

    /// The config is blamed, in a message that names the target and has these words.
    #[track_caller]
    pub fn expect_refusal(&self, answer: Result<Value, Value>, words: &str) {
        let refusal = answer.unwrap_err();
        let message = refusal["message"].as_str().unwrap();
        assert!(
            refusal["bad_input"] == true && message.starts_with("it: ") && message.contains(words),
            "{refusal}"
        );
    }

    #[track_caller]
    pub fn expect_no_writes(&self, access: &Value, words: &str) {
        self.expect_refusal(self.start(access, json!({"write": null})), words);
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = self.agent.kill();
        let _ = self.agent.wait();
        for container in self.containers.iter().filter(|_| std::thread::panicking()) {
            let _ = Command::new("docker").args(["logs", "--tail=15", container]).status();
        }
        let _ = Command::new("docker").args(["rm", "--force"]).args(&self.containers).output();
    }
}
