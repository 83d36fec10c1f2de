use std::io::Read;

use serde_json::Value;

use crate::server::{OK, Server, UNAVAILABLE};
use crate::{Process, zonefall};

fn probe(port: u16, flags: &str) -> Process {
    let url = format!("http://127.0.0.1:{port}/");
    Process::spawn(zonefall().args(["probe", &url, "--rate", "10"]).args(flags.split(' ')))
}

/// The exit code and stdout.
async fn end(mut process: Process) -> (i32, String) {
    let wait = move || {
        let mut output = String::new();
        process.0.stdout.as_mut().unwrap().read_to_string(&mut output).unwrap();
        (process.0.wait().unwrap().code().unwrap(), output)
    };
    tokio::task::spawn_blocking(wait).await.unwrap()
}

#[tokio::test]
async fn a_healthy_server_passes() {
    let server = Server::start(|_| OK).await;
    let ended = end(probe(server.port, "--for 1s")).await;
    assert_eq!(ended, (0, "10 probes, 0 failed, 0 outages\n".into()));
}

#[tokio::test]
async fn a_long_outage_is_reported_once_with_its_length() {
    let server = Server::start(|n| if (5..18).contains(&n) { UNAVAILABLE } else { OK }).await;
    let (code, output) = end(probe(server.port, "--for 2500ms --format json")).await;
    let json: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((code, &json["probes"], &json["failed"]), (1, &25.into(), &13.into()));
    let [outage] = &json["outages"].as_array().unwrap()[..] else { panic!("{json}") };
    assert_eq!(outage["end_ms"].as_i64().unwrap() - outage["start_ms"].as_i64().unwrap(), 1300);
    assert_eq!(outage["error"], "status 503");
}

#[tokio::test]
async fn a_gap_is_inconclusive() {
    let server = Server::start(|_| OK).await;
    let process = probe(server.port, "--for 2s");
    server.has_seen(1).await;
    process.signal("STOP");
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    process.signal("CONT");
    let (code, output) = end(process).await;
    assert!(code == 3 && output.contains("0 failed") && output.contains("skipped"), "{output}");
}

#[tokio::test]
async fn ctrl_c_gives_what_was_seen_so_far() {
    let server = Server::start(|_| UNAVAILABLE).await;
    let process = probe(server.port, "--for 1h");
    server.has_seen(4).await;
    process.signal("INT");
    let (code, output) = end(process).await;
    assert!(
        code == 130 && output.contains("status 503") && output.contains("1 outage"),
        "{output}"
    );
}

#[test]
fn bad_input_names_its_cause_and_no_login() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    for (arguments, words) in [
        ("HERE", "must look like"),
        ("ftp://HERE/", "must look like"),
        ("http://127.0.0.1:99999/", "no valid port"),
        ("http://me:marker@HERE/", "no login"),
        ("http://HERE/ --rate 0", "--rate"),
        ("http://HERE/ --rate 492", "room for 491"),
        ("http://HERE/ --for 5M", "--for"),
        ("http://HERE/ --timeout 0s", "--timeout"),
    ] {
        let arguments = arguments.replace("HERE", &address);
        let output = zonefall().arg("probe").args(arguments.split(' ')).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(error.contains(words) && !error.contains("marker"), "{arguments}: {error}");
    }
}

#[tokio::test]
async fn a_signal_waits_for_the_probes_in_flight() {
    for signal in ["INT", "TERM"] {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let process = probe(silent.local_addr().unwrap().port(), "--for 1h");
        let mut held = Vec::new();
        while held.len() < 4 {
            held.push(silent.accept().await.unwrap());
        }
        process.signal(signal);
        let (code, output) = end(process).await;
        assert!(code == 130 && output.contains("timed out"), "{signal}: {output}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_certificate_is_trusted_by_a_flag_that_the_error_names() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let provider = std::sync::Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key)
        .unwrap();
    let server = Server::with_tls(|_| OK, Some(std::sync::Arc::new(config).into())).await;
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, own.cert.pem()).unwrap();
    let mut command = zonefall();
    command.args(["probe", &format!("https://127.0.0.1:{}/", server.port), "--for", "100ms"]);
    let error = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(error.contains("--ca") && !error.contains("tls.ca"), "{error}");
    assert!(command.arg("--ca").arg(ca.path()).output().unwrap().status.success());
}
