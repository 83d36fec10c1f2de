//! Each driver's TLS, logins, refusals and unknown writes.

mod databases;
#[path = "../../mock/server.rs"]
mod gateway;
mod queues;

use serde_json::{Value, json};

use crate::servers::{Bench, eventually, free_port};
use crate::support::{MARKER, ROOT};

fn login(user: &str, password: &str) -> Value {
    json!({"username": {"Plain": user}, "password": {"Env": password}})
}

/// The same target, with a certificate that does not hold the name.
fn misnamed(access: &Value) -> Value {
    serde_json::from_str(&access.to_string().replace("server.test", "other.test")).unwrap()
}

/// Whether each failure's fate is unknown, if all agree.
fn fate(failures: &[Value]) -> Option<bool> {
    let unknown = failures.iter().filter(|failure| failure["unknown"] == true).count();
    (!failures.is_empty() && unknown % failures.len() == 0).then_some(unknown > 0)
}

#[test]
#[ignore = "needs a container engine"]
fn valkey() {
    const SERVER: &str = "--entrypoint=valkey-server valkey/valkey:8.1";
    let (mut bench, [port, replica, sentinel]) = (Bench::new(), [(); 3].map(|()| free_port()));
    let common = format!(
        "--bind 127.0.0.1 --port 0 --tls-cert-file /files/cert.pem --tls-key-file /files/key.pem \
         --tls-ca-cert-file /files/cert.pem --tls-auth-clients no --tls-replication yes --requirepass {MARKER}"
    );
    let primary = bench
        .serve(port, &format!("{SERVER} {common} --tls-port {port} --repl-diskless-sync-delay 0"));
    let follow = format!("--replicaof 127.0.0.1 {port} --masterauth {MARKER}");
    bench.serve(replica, &format!("{SERVER} {common} --tls-port {replica} {follow}"));
    bench.write(
        "sentinel.conf",
        &format!("sentinel monitor main 127.0.0.1 {port} 1\nsentinel auth-pass main {MARKER}\n"),
    );
    bench.serve(
        sentinel,
        &format!("{SERVER} /files/sentinel.conf --sentinel {common} --tls-port {sentinel}"),
    );
    let cli = |args: &str| {
        bench.exec(
            &primary,
            &format!("valkey-cli --tls --insecure --no-auth-warning -a {MARKER} -p {port} {args}"),
        )
    };
    cli(&format!(
        "acl setuser app on >{MARKER} ~zonefall_* +@hash +unlink +wait +info +select +client|info"
    ));
    let access = |port, name: Option<&str>, login: Value| {
        let settings = json!({"sentinel": name, "login": login, "sentinel_login": {"password": {"Env": "RIGHT"}}, "database": 1, "wait": 1});
        bench.access("redis", port, true, settings)
    };
    let sound = access(port, None, login("app", "RIGHT"));
    bench.expect_to_store(&sound);
    let plain = || json!({"password": {"Env": "RIGHT"}});
    bench.expect_to_store(&access(sentinel, Some("main"), plain()));
    let members =
        &bench.call(json!({"Describe": {"access": sound}})).unwrap()["Standbys"]["members"];
    assert_eq!(
        (&members[0]["address"], &members[1]["current"]),
        (&json!("127.0.0.1"), &json!(true))
    );

    bench.expect_no_writes(&access(port, None, login("app", "WRONG")), "password was refused");
    bench.expect_no_writes(&access(port, None, json!({})), "asks for a password");
    let mut elsewhere = sound.clone();
    elsewhere["target"]["kind"]["redis"]["database"] = json!(99);
    bench.expect_no_writes(&elsewhere, "no database 99");
    bench.expect_no_writes(&access(replica, None, plain()), "read-only replica");
    bench.expect_no_writes(
        &access(sentinel, Some("other"), plain()),
        r#"knows no primary called "other""#,
    );
    bench.expect_no_writes(&misnamed(&sound), "certificate is not trusted");

    let fate_after = |commands: &[&str]| {
        bench.call(json!({"Remove": {"access": sound, "all": false}})).unwrap();
        let started = bench.start(&sound, json!({"write": null})).unwrap();
        commands.iter().for_each(|command| drop(cli(command)));
        fate(&bench.finish(&started, 3))
    };
    assert_eq!(fate_after(&["config set min-replicas-to-write 2"]), Some(false));
    cli("config set min-replicas-to-write 0");
    assert_eq!(
        fate_after(&["acl setuser default -psync -sync", "client kill type replica"]),
        Some(true)
    );
}

#[test]
#[ignore = "needs a container engine"]
fn etcd_and_its_grpc_health_service() {
    let (mut bench, port, peers) = (Bench::new(), free_port(), free_port());
    let (url, peers) = (format!("https://127.0.0.1:{port}"), format!("http://127.0.0.1:{peers}"));
    let server = bench.serve(port, &format!(
        "quay.io/coreos/etcd:v3.5.16 etcd --name one --data-dir /data --listen-client-urls {url} --advertise-client-urls {url} \
         --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} --initial-cluster one={peers} \
         --cert-file /files/cert.pem --key-file /files/key.pem --bcrypt-cost 4"
    ));
    let etcdctl = |args: &str| {
        bench.exec(&server, &format!("etcdctl --endpoints {url} --cacert /files/cert.pem {args}"))
    };
    for user in ["root", "app", "guest"] {
        etcdctl(&format!("user add {user}:{MARKER}"));
        etcdctl(&format!("role add {user}"));
        etcdctl(&format!("user grant-role {user} {user}"));
    }
    etcdctl("role grant-permission app --prefix readwrite /zonefall_");
    etcdctl("auth enable");
    let access = |login| bench.access("etcd", port, true, json!({"login": login}));
    let sound = access(login("app", "RIGHT"));
    bench.expect_to_store(&sound);
    bench.expect_to_serve(&sound, json!({"read": "serializable"}));
    let voters = bench.call(json!({"Describe": {"access": sound}})).unwrap()["Voters"].take();
    assert_eq!((&voters[0]["name"], &voters[0]["leader"]), (&json!("one"), &json!(true)));

    bench.expect_no_writes(&access(login("app", "WRONG")), "invalid user ID or password");
    bench.expect_no_writes(&access(login("guest", "RIGHT")), "permission denied");
    bench.expect_no_writes(&access(json!({})), "user name is empty");
    bench.expect_no_writes(&misnamed(&sound), "certificate is not trusted");

    let started = bench.start(&sound, json!({"write": null})).unwrap();
    etcdctl(&format!("--user root:{MARKER} role revoke-permission app --prefix /zonefall_"));
    assert_eq!(fate(&bench.finish(&started, 3)), Some(false));

    let grpc = |name| bench.access("grpc", port, true, json!({"name": name, "headers": {}}));
    for access in [grpc(""), bench.access("tcp", port, true, json!({}))] {
        bench.expect_to_serve(&access, json!("request"));
        bench.expect_refusal(
            bench.start(&misnamed(&access), json!("request")),
            "certificate is not trusted",
        );
    }
    bench
        .expect_refusal(bench.start(&grpc("shop"), json!("request")), r#"knows no service "shop""#);
}

/// The lab has no etcd of those versions, so a mock gives their answer.
#[test]
fn a_login_that_may_not_ask_etcd_who_leads_is_refused() {
    let url = gateway::serve(|request, _| match request.contains("maintenance/status") {
        true => (403, json!({"message": "etcdserver: permission denied"})),
        false => (200, json!({"header": {}})),
    });
    let (bench, port) =
        (Bench::new(), url.trim_end_matches('/').rsplit(':').next().unwrap().parse().unwrap());
    bench.expect_no_writes(
        &bench.access("etcd", port, false, json!({"login": {}})),
        "that takes the role `root`",
    );
}

#[test]
#[ignore = "needs a container engine"]
fn openbao_without_raft() {
    let (mut bench, port) = (Bench::new(), free_port());
    bench.serve(port, &format!(
        "--entrypoint bao quay.io/openbao/openbao:2.5.5 server -dev -dev-no-store-token -dev-root-token-id {MARKER} -dev-listen-address 127.0.0.1:{port}"
    ));
    let access = bench.access("openbao", port, false, json!({"token": {"Env": "RIGHT"}}));
    let describe = || bench.call(json!({"Describe": {"access": access}}));
    eventually("the server to unseal", || describe().is_ok());
    let members = describe().unwrap()["Voters"].take();
    assert_eq!(
        (&members[0]["leader"], &members[0]["current"], &members[1]),
        (&json!(true), &json!(true), &Value::Null)
    );
    bench.expect_to_store(&access);
}

#[test]
#[ignore = "needs a container engine"]
fn prometheus() {
    let (mut bench, port) = (Bench::new(), free_port());
    // The bcrypt hash of the marker.
    let hash = "$2b$04$iH4fWsXGMvyzFEveBXZfdu1zzTJ0mUhghNScgALBiVA54F2T94WW2";
    bench.write("web.yml", &format!("tls_server_config: {{cert_file: cert.pem, key_file: key.pem}}\nbasic_auth_users: {{me: '{hash}'}}"));
    bench.write("config.yml", "global: {evaluation_interval: 1s}\nrule_files: [rules.yml]");
    let rules = [
        "{alert: Now, expr: vector(1), labels: {team: shop}}",
        "{alert: Later, expr: vector(1), for: 1h}",
        r#"{alert: Broken, expr: 'label_replace(vector(1), "a", "b", "", "") or vector(2)', labels: {a: b}}"#,
    ];
    bench.write("rules.yml", &format!("groups: [{{name: all, rules: [{}]}}]", rules.join(", ")));
    let flags = "--config.file /files/config.yml --web.config.file /files/web.yml --storage.tsdb.path /tmp/data";
    bench.serve(
        port,
        &format!("prom/prometheus:v2.53.3 {flags} --web.listen-address 127.0.0.1:{port}"),
    );
    let access = |path, password| {
        bench.access(
            "prometheus",
            port,
            true,
            json!({"path": path, "login": login("me", password), "headers": {}}),
        )
    };
    let alerts = |access: &Value| bench.call(json!({"Alerts": {"access": access}}));
    let sound = access("", "RIGHT");
    eventually("an evaluation", || {
        alerts(&sound).is_ok_and(|answer| answer[1]["broken"] == json!(["Broken"]))
    });
    let answer = alerts(&sound).unwrap();
    assert_eq!(answer[0], json!(["Now", "Later", "Broken"]));
    assert_eq!(answer[1]["firing"], json!([{"name": "Now", "labels": "team=shop"}]));
    assert_eq!(answer[1]["pending"][0]["name"], "Later");

    bench.expect_refusal(alerts(&access("", "WRONG")), "login was refused");
    bench.expect_refusal(alerts(&access("/elsewhere", "RIGHT")), "see `path`");
    bench.expect_refusal(alerts(&misnamed(&sound)), "certificate is not trusted");
}

#[test]
#[ignore = "needs a container engine"]
fn an_application() {
    let (mut bench, port) = (Bench::new(), free_port());
    bench.write(
        "orders.py",
        &std::fs::read_to_string(format!("{ROOT}/examples/orders/chart/orders.py")).unwrap(),
    );
    let settings =
        format!("--env FOLDER=/tmp --env HOST=127.0.0.1 --env PORT={port} --env TOKEN={MARKER}");
    let server =
        bench.serve(port, &format!("{settings} python:3.13-slim python3 /files/orders.py"));
    let access = |token: &str, [write, read, delete]: [&str; 3], contains: &str| {
        let route = |text: &str| {
            text.split_once(' ').map(|(method, path)| json!({"method": method, "path": path}))
        };
        let routes = json!({"write": route(write), "read": route(read), "delete": route(delete)});
        let headers = json!({"x-token": {"Secret": {"Env": token}}});
        let settings = json!({"path": "/healthz", "method": "GET", "headers": headers, "status": [], "keep_alive": false, "contains": contains, "routes": routes});
        bench.access("http", port, false, settings)
    };
    let [write, read, delete] = ["PUT /orders/{key}", "GET /orders/{key}", "DELETE /orders/{key}"];
    let sound = access("RIGHT", [write, read, delete], "taking orders");
    bench.expect_to_store(&sound);
    assert_eq!(bench.exec(&server, "ls /tmp"), "");
    bench.expect_to_serve(&sound, json!("request"));
    let started =
        bench.start(&access("RIGHT", [write, read, delete], "closed"), json!("request")).unwrap();
    assert_eq!(bench.finish(&started, 1)[0]["error"], r#"the response lacks "closed""#);

    bench.expect_no_writes(
        &access("WRONG", [write, read, delete], ""),
        "`read` was refused: status 401",
    );
    bench.expect_no_writes(&access("RIGHT", [write, "GET /healthz", delete], ""), "never written");
    bench.expect_no_writes(
        &access("RIGHT", ["PUT /order/{key}", read, delete], ""),
        "`write` was refused: status 404",
    );
    // The agent cannot tell this from an application that is slow, so the runner asks again for a while.
    let mut astray = access("RIGHT", ["PUT /orders/x{key}", read, delete], "");
    astray["scratch"] = json!("zonefall_astray");
    let refusal = bench.start(&astray, json!({"write": null})).unwrap_err();
    assert_eq!(refusal["not_shown"], true);
    assert!(refusal["message"].as_str().unwrap().contains("`read` does not find"), "{refusal}");

    let keeper = access("RIGHT", [write, read, "PATCH /orders/{key}"], "");
    bench.expect_to_serve(&keeper, json!({"write": null}));
    let warning = bench.call(json!({"Remove": {"access": keeper, "all": false}})).unwrap();
    assert_eq!(warning, "`delete` got the status 501; its keys begin with zonefall_test");
}
