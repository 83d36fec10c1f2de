//! What a snapshot keeps and drops, and how a live cluster is read.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::mpsc;

use super::*;

#[test]
fn a_snapshot_keeps_the_audits_result_and_no_secret() {
    const SECRET: &str = "hunter2";
    let container = json!({
        "name": "main", "image": "nats", "command": [SECRET], "args": [SECRET],
        "env": [{"name": SECRET, "value": SECRET}],
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "a", "value": SECRET}]}},
        "resources": {"requests": {"cpu": 2.5, "memory": "1.5Gi"}},
    });
    let volumes = json!([{"name": SECRET, "csi": {"volumeAttributes": {"key": SECRET}}}]);
    let spec =
        json!({"containers": [container], "initContainers": [container], "volumes": volumes});
    let fields =
        json!({"f:spec": {"f:template": {"f:spec": {"f:affinity": {SECRET: {}}, SECRET: {}}}}});
    let metadata = json!({"metadata": {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "note": SECRET},
        "managedFields": [{"manager": "helm"}, {"manager": "kubectl-edit", "fieldsV1": fields}],
    }});
    let hooks =
        json!({"webhooks": [{"name": "w", "clientConfig": {"url": SECRET, "caBundle": SECRET}}]});
    let world = (colocated().nats("a1 a2 b1", spec).volumes(ZONE, "a a b"))
        .edit("nats", metadata.clone())
        .edit("nats", json!({"spec": {"template": metadata}}))
        .edit("nats-0", json!({"status": {"message": SECRET}}))
        .edit("pv0", json!({"spec": {"csi": {"volumeHandle": SECRET}}}))
        .with("Secret", "login", json!({"stringData": {"password": SECRET}}))
        .with("ConfigMap", "settings", json!({"data": {"password": SECRET}}))
        .with("StorageClass", "disk", json!({"parameters": {"restuserkey": SECRET}}))
        .with("ValidatingWebhookConfiguration", "check", hooks);

    let folder = Folder::with("in.json", world.json());
    folder.run("snapshot -f in.json --out out.json", 0);
    assert!(!folder.read("out.json").contains(SECRET));
    let report = folder.run("audit -f out.json --format json", 1);
    assert!(report.contains("kubectl-edit set its affinity"));
    assert_eq!(report, world.audit().json().unwrap());
    assert_eq!(folder.run("snapshot -f out.json", 0), folder.read("out.json"));
}

#[test]
fn a_snapshot_never_overwrites_its_input() {
    let input = colocated().json();
    let folder = Folder::with("all/in.json", &input);
    let path = |name| folder.0.path().join(name);
    symlink("all/in.json", path("soft.json")).unwrap();
    fs::hard_link(path("all/in.json"), path("hard.json")).unwrap();
    folder.write("zonefall.yaml", "targets: {}\n");
    folder.write("kubeconfig", "contexts: []\n");
    for arguments in [
        "-f all/in.json --out all/in.json",
        "-f all/in.json --out ./all/../all/in.json",
        "-f all/in.json --out soft.json",
        "-f soft.json --out hard.json",
        "-f all --out all/in.json",
        "--context mock --out zonefall.yaml",
        "--context mock --out kubeconfig",
    ] {
        assert!(folder.run(&format!("snapshot {arguments}"), 2).contains("which is an input"));
    }
    let mut redirected = folder.command("snapshot -f - --out all/in.json");
    redirected.stdin(fs::File::open(path("all/in.json")).unwrap());
    assert_eq!(redirected.output().unwrap().status.code(), Some(2));
    assert_eq!(folder.read("all/in.json"), input);
}

#[test]
fn a_snapshot_that_cannot_be_written_leaves_the_earlier_one_whole() {
    let folder = Folder::with("in.json", colocated().json());
    folder.write("out.json", "earlier");
    let script = r#"trap '' XFSZ; ulimit -f 1; exec "$0" snapshot -f in.json --out out.json"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_zonefall")]).current_dir(folder.0.path());
    assert_eq!(command.output().unwrap().status.code(), Some(2));
    assert_eq!(folder.read("out.json"), "earlier");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 2);
}

#[test]
fn a_snapshot_keeps_links_and_modes_and_can_go_to_a_descriptor() {
    let folder = Folder::with("in.json", colocated().json());
    let path = |name| folder.0.path().join(name);
    let mode = |name| path(name).metadata().unwrap().permissions().mode() & 0o777;
    let snapshot = folder.run("snapshot -f in.json", 0);
    symlink("real.json", path("link.json")).unwrap();
    folder.run("snapshot -f in.json --out link.json", 0);
    assert_eq!(mode("real.json"), mode("in.json"));

    folder.write("real.json", "earlier");
    fs::set_permissions(path("real.json"), fs::Permissions::from_mode(0o660)).unwrap();
    folder.run("snapshot -f in.json --out link.json", 0);
    assert!(path("link.json").is_symlink());
    assert_eq!((folder.read("real.json"), mode("real.json")), (snapshot.clone(), 0o660));

    assert_eq!(folder.run("snapshot -f in.json --out /dev/stdout", 0), snapshot);
    let held = fs::File::create(path("held")).unwrap();
    let mut command = folder.command("snapshot -f in.json --out /dev/stdout");
    assert!(command.stdout(held.try_clone().unwrap()).status().unwrap().success());
    assert_eq!(held.metadata().unwrap().len(), snapshot.len() as u64);
}

/// Serves a world's lists, two objects a page. Returns a folder whose context `mock` points at it.
fn serve(world: World, forbidden: &'static str) -> (Folder, mpsc::Receiver<String>) {
    let (log, requests) = mpsc::channel();
    let server = crate::server::serve(move |request, _| {
        let _ = log.send(request.to_owned());
        if request.contains(forbidden) {
            return (403, json!({"kind": "Status", "status": "Failure", "code": 403}));
        }
        let listed = |one: &&Value| {
            request.contains(&format!("/{}s?", one["kind"].as_str().unwrap().to_lowercase()))
        };
        let all: Vec<_> = world.0.iter().filter(listed).collect();
        let from =
            request.split_once("continue=").map_or(0, |(_, rest)| rest[..1].parse().unwrap());
        let next = if from + 2 < all.len() { (from + 2).to_string() } else { String::new() };
        (200, json!({"metadata": {"continue": next}, "items": all[from..all.len().min(from + 2)]}))
    });
    let kubeconfig = json!({
        "clusters": [{"name": "mock", "cluster": {"server": server}}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
    });
    (Folder::with("kubeconfig", kubeconfig.to_string()), requests)
}

#[test]
fn a_live_audit_pages_its_lists_and_only_reads() {
    let (folder, requests) = serve(colocated(), "secrets");
    let report = folder.run("audit --context mock --format json", 1);
    assert_eq!(report, colocated().audit().json().unwrap());
    let requests: Vec<_> = requests.try_iter().collect();
    assert!(requests.iter().all(|request| request.starts_with("GET ")), "{requests:?}");
    assert_eq!(
        requests.iter().filter(|one| one.contains("/nodes?") && one.contains("limit=500")).count(),
        5
    );

    folder.write("saved.json", folder.run("snapshot --context mock", 0));
    assert_eq!(folder.run("audit -f saved.json --format json", 1), report);
    folder.run("audit --context other", 2);
}

#[test]
fn a_list_that_is_refused_ends_the_audit() {
    let (folder, _) = serve(colocated(), "poddisruptionbudgets");
    assert!(
        folder
            .run("audit --context mock", 4)
            .contains("could not list the cluster's poddisruptionbudgets")
    );
}

#[test]
fn a_role_that_cannot_list_autoscalers_leaves_them_unjudged() {
    let (folder, _) = serve(colocated(), "horizontalpodautoscalers");
    assert!(folder.run("audit --context mock", 1).contains("unjudged HorizontalPodAutoscaler/*: "));
}

#[test]
fn a_proxy_is_used_as_kubectl_uses_it() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let (log, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in proxy.incoming().flatten() {
            let _ = log.send(BufReader::new(&stream).lines().next().unwrap().unwrap());
        }
    });
    let (folder, _) = serve(colocated(), "secrets");
    let audit = || {
        let mut command = folder.command("audit --context mock");
        command.env("HTTPS_PROXY", &address).env_remove("NO_PROXY").env_remove("no_proxy");
        command.output().unwrap().status.code()
    };
    assert_eq!((audit(), requests.try_recv().ok()), (Some(1), None), "loopback needs no proxy");

    folder.write("kubeconfig", folder.read("kubeconfig").replace("127.0.0.1", "cluster.invalid"));
    assert_eq!(audit(), Some(4));
    assert!(requests.try_recv().unwrap().starts_with("CONNECT cluster.invalid:"));
}
