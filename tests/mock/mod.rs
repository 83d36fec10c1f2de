//! An API server on loopback that holds an undo journal, and just enough else for `heal`.

mod server;

use std::sync::{Arc, Mutex};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

const JOURNAL: &str = "/api/v1/namespaces/zonefall/secrets/zonefall-journal";
const KEY: &str = "journal.json";

/// What the server holds, and what it has been asked.
#[derive(Default)]
pub struct State {
    pub journal: Option<String>,
    /// A request whose method and path start with one of these is forbidden.
    pub forbidden: Vec<&'static str>,
    /// The method and path of each request that was granted.
    pub granted: Vec<String>,
}

/// Starts a server. Returns a kubeconfig whose context `mock` points at it, and its state.
pub fn serve(journal: &str) -> (String, Arc<Mutex<State>>) {
    let state = Arc::new(Mutex::new(State { journal: Some(journal.into()), ..State::default() }));
    let shared = state.clone();
    let server = server::serve(move |request, body| {
        shared.lock().unwrap().answer(request.split('?').next().unwrap(), body)
    });
    let kubeconfig = json!({
        "clusters": [{"name": "mock", "cluster": {"server": server}}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}]});
    (kubeconfig.to_string(), state)
}

impl State {
    fn answer(&mut self, request: &str, body: &[u8]) -> (u16, Value) {
        let failure = |code: u16, reason: &str| {
            let status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason});
            (code, status)
        };
        if self.forbidden.iter().any(|start| request.starts_with(start)) {
            return failure(403, "Forbidden");
        }
        self.granted.push(request.into());
        let list = |items: Value| json!({"metadata": {}, "items": items});
        let ours = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "zonefall"}}});
        let (method, path) = request.split_once(' ').unwrap();
        let answer = match (method, path.rsplit('/').next().unwrap()) {
            ("GET", _) if path == JOURNAL => match &self.journal {
                Some(text) => json!({"data": {KEY: ByteString(text.clone().into())}}),
                None => return failure(404, "NotFound"),
            },
            (_, _) if path == JOURNAL => {
                self.journal = (method == "PATCH").then(|| {
                    let secret: Value = serde_json::from_slice(body).unwrap();
                    let bytes: ByteString =
                        serde_json::from_value(secret["data"][KEY].clone()).unwrap();
                    String::from_utf8(bytes.0).unwrap()
                });
                ours
            }
            ("GET", _) if path.contains("/leases/") => return failure(404, "NotFound"),
            ("GET", "nodes") => {
                let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
                list(json!([{"metadata": {"name": "w1"}, "status": ready}]))
            }
            ("GET", "services") => {
                list(json!([{"metadata": {"name": "bus"}, "spec": {"selector": {"app": "bus"}}}]))
            }
            ("GET" | "DELETE", "pods" | "deployments" | "statefulsets" | "daemonsets") => {
                list(json!([]))
            }
            ("POST", "selfsubjectaccessreviews") => {
                json!({"spec": {}, "status": {"allowed": true}})
            }
            _ => ours,
        };
        (200, answer)
    }
}
