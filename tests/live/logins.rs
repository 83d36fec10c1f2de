//! A stack that is deployed in all three ways, whose NATS servers take every kind of login, and
//! whose secrets must turn up nowhere.

use std::path::Path;
use std::process::{Command, Stdio};

use async_nats::ConnectOptions;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::support::{MARKER, ROOT, kubectl, up, with};

const LOGINS: [&str; 4] = ["user", "token", "nkey", "creds"];

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = 2.into();
    let claims =
        json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap());
    format!("{signed}.{signature}")
}

/// A server's settings in operator mode, and the `.creds` file of its one user.
fn operator_mode(user: &KeyPair) -> (Value, String) {
    let (operator, system, account) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "mem_storage": -1, "streams": -1});
    let settings = json!({
        "operator": jwt(&operator, &operator, json!({"type": "operator"})),
        "system_account": system.public_key(),
        "resolver": "MEMORY",
        "resolver_preload": {
            system.public_key(): jwt(&operator, &system, json!({"type": "account"})),
            account.public_key(): jwt(&operator, &account, json!({"type": "account", "limits": limits})),
        },
    });
    let token = jwt(&account, user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
    (settings, block("NATS USER JWT", token) + &block("USER NKEY SEED", user.seed().unwrap()))
}

fn server(name: &str, mut settings: Value) -> [Value; 3] {
    settings["jetstream"] = json!({"store_dir": "/tmp"});
    let (metadata, labels) = (json!({"name": name, "namespace": "logins"}), json!({"app": name}));
    let pod = json!({
        "terminationGracePeriodSeconds": 1,
        "containers": [{
            "name": "nats", "image": "nats:2.15.3-alpine", "args": ["--config", "/config/nats.conf"],
            "readinessProbe": {"tcpSocket": {"port": 4222}, "periodSeconds": 1},
            "volumeMounts": [{"name": "config", "mountPath": "/config"}],
        }],
        "volumes": [{"name": "config", "secret": {"secretName": name}}],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"nats.conf": format!("{settings:#}")}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels, "ports": [{"port": 4222}]}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": template}}),
    ]
}

/// Makes the application's stream on one server, through a port-forward.
fn create_stream(kubeconfig: &str, server: &str, login: ConnectOptions) {
    let mut forward = Command::new("kubectl")
        .args(["--kubeconfig", kubeconfig, "port-forward", "--namespace", "logins"])
        .args([&format!("service/{server}"), ":4222"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(forward.stdout.take().unwrap()));
    let first = lines.next().unwrap().unwrap();
    let created = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = login.connect(first.split(' ').nth(2).unwrap()).await?;
        let stream = r#"{"name": "orders", "storage": "memory"}"#;
        anyhow::Ok(client.request("$JS.API.STREAM.CREATE.orders", stream.into()).await?.payload)
    });
    forward.kill().unwrap();
    forward.wait().unwrap();
    let answer: Value = serde_json::from_slice(&created.unwrap()).unwrap();
    assert_eq!(answer["config"]["name"], "orders", "{server}: {answer}");
}

/// Runs a command. Returns its exit code, its output, and every command line seen meanwhile.
fn watch(command: &mut Command) -> (Option<i32>, String, String) {
    std::thread::scope(|scope| {
        let run = scope.spawn(|| command.output().unwrap());
        let mut seen = std::collections::BTreeSet::new();
        while !run.is_finished() {
            // The nodes' processes are among the machine's.
            let processes = std::fs::read_dir("/proc").unwrap().flatten();
            seen.extend(
                processes.flat_map(|one| std::fs::read_to_string(one.path().join("cmdline"))),
            );
            std::thread::sleep(std::time::Duration::from_millis(40));
        }
        let output = run.join().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        eprint!("{said}");
        (output.status.code(), said, seen.into_iter().collect::<String>().replace('\0', " "))
    })
}

fn every_file(folder: &Path) -> String {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    files.flat_map(|file| std::fs::read_to_string(file.path())).collect()
}

#[test]
#[ignore = "needs a cluster"]
fn every_way_to_deploy_and_to_log_in_works_and_no_secret_shows() {
    let (kubeconfig, dir) = (up(), tempfile::tempdir().unwrap());
    let write = |name: &str, text: String| std::fs::write(dir.path().join(name), text).unwrap();
    let key = KeyPair::new_user();
    let (seed, (operator, creds)) = (key.seed().unwrap(), operator_mode(&key));
    let mut items =
        vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "logins"}})];
    items.extend(server("user", json!({"authorization": {"user": "u", "password": MARKER}})));
    items.extend(server("token", json!({"authorization": {"token": MARKER}})));
    items.extend(server("nkey", json!({"authorization": {"users": [{"nkey": key.public_key()}]}})));
    items.extend(server("creds", operator));
    write("servers.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let config = format!(
        "cluster: {{context: kind-zonefall}}
stack:
  - manifests: [servers.json]
  - helm: {{release: login, chart: {ROOT}/tests/live/logins/greeter, namespace: logins, set: {{password: {MARKER}}}}}
  - helmfile: {{file: {ROOT}/tests/live/logins/helmfile.yaml.gotmpl, env: {{GREETING: hello}}}}
targets:
  user: {{nats: {{service: logins/user, like: orders, username: u, password: {{secret: logins/login, key: password}}}}}}
  token: {{nats: {{service: logins/token, like: orders, token: {{env: TOKEN}}}}}}
  nkey: {{nats: {{service: logins/nkey, like: orders, nkey: {{env: SEED}}}}}}
  creds: {{nats: {{service: logins/creds, like: orders, creds: {{env: CREDS}}}}}}
"
    );
    write("zonefall.yaml", config.clone());
    let traffic = LOGINS.map(|login| format!("    * \"{login}\" takes writes\n")).concat();
    // The last step fails on purpose, so that logs and events are kept as well.
    let checks = format!(
        r#"    * the stack is upgraded with:
      | word  | bye       |
      | token | {MARKER}  |
      | list  | ["a b"]   |
    * no acknowledged write is lost
    * "user" has 2 ready pods within 1s
"#
    );
    write("logins.feature", format!("Feature: Logins\n  Scenario: All of them\n{traffic}{checks}"));
    let zonefall = |args: &str| {
        let mut command = with(&kubeconfig);
        command.current_dir(&dir).args(args.split(' '));
        watch(command.envs([("TOKEN", MARKER), ("SEED", &seed), ("CREDS", &creds)]))
    };

    let (code, deploying, deployers) = zonefall("up --deploy");
    assert_eq!(code, Some(0));
    assert!(deployers.contains("helm upgrade --install login"), "{deployers}");
    let greeting = || {
        let word = "--output 'go-template={{base64decode .data.word}}'";
        kubectl(&kubeconfig, &format!("get secret greeter --namespace logins {word}"))
    };
    assert_eq!(greeting(), "hello");
    let logins = [
        ConnectOptions::with_user_and_password("u".into(), MARKER.into()),
        ConnectOptions::with_token(MARKER.into()),
        ConnectOptions::with_nkey(seed.clone()),
        ConnectOptions::with_credentials(&creds).unwrap(),
    ];
    for (server, login) in LOGINS.into_iter().zip(logins) {
        create_stream(&kubeconfig, server, login);
    }

    let run = "run logins.feature --yes --deploy --logs --out out";
    let (code, running, runners) = zonefall(run);
    assert_eq!(code, Some(1));
    for login in LOGINS {
        assert!(running.contains(&format!("{login} lost 0 of ")), "{login}");
        let row = running.lines().find(|row| row.contains(&format!("{login} from zone-a")));
        let (_, lost) = row.and_then(|row| row.rsplit_once(" s ")).expect(login);
        let checked = lost.trim().strip_prefix("0 of ").expect(login);
        assert!(checked.parse::<u32>().unwrap() > 0, "{login}");
    }
    assert!(runners.contains("--set-file=word=") && !runners.contains("word=bye"), "{runners}");
    assert_eq!(greeting(), "hello");
    let reports = every_file(&dir.path().join("out"));
    assert!(reports.contains("Server is ready") && runners.contains("zonefall agent"));
    let everything = [deploying, deployers, running, runners, reports].concat();
    assert!(!everything.contains(MARKER) && !everything.contains(&seed));

    for (right, wrong, message) in [
        ("username: u", "username: v", "NATS refused the login"),
        ("logins/login", "logins/gone", "the Secret logins/gone, which does not exist"),
        ("logins/user", "logins/usr", "there is no Service logins/usr"),
    ] {
        write("zonefall.yaml", config.replace(right, wrong));
        let (code, said, _) = zonefall(run);
        assert_eq!(code, Some(2));
        assert!(said.contains(message) && !said.contains(MARKER));
        // The folder also keeps the earlier runs, of which the first had a fault.
        let history = std::fs::read_to_string(dir.path().join("out/history.jsonl")).unwrap();
        assert!(history.contains(message) && !history.contains("fault_started"));
    }
    kubectl(&kubeconfig, "delete namespace logins");
}
