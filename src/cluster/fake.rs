//! A cluster whose API server is a function, for unit tests.

#[path = "../../tests/mock/server.rs"]
mod server;

use serde_json::Value;

use super::Cluster;
use super::spec::Spec;

/// Its stack lives in `shop`. `answer` gives the status and the body for a request's first line.
pub fn serve(spec: Spec, answer: impl Fn(&str) -> (u16, Value) + Send + Sync + 'static) -> Cluster {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let url = server::serve(move |request, _| answer(request));
    let mut config = kube::Config::new(url.parse().unwrap());
    config.default_retry = false;
    Cluster::new(config.try_into().unwrap(), "test", &spec).within("shop")
}
