//! Detects traffic that only probes a health check, which may succeed while real requests fail.

use k8s_openapi::api::core::v1::Pod;

/// Words that conventionally appear in the path of a health check.
const WORDS: [&str; 12] = [
    "health",
    "healthz",
    "healthcheck",
    "healthy",
    "ready",
    "readyz",
    "readiness",
    "live",
    "livez",
    "liveness",
    "alive",
    "ping",
];

/// `pods` are those behind its Service. A request with no path only connects, or asks gRPC for its health.
pub fn is_check(path: Option<&str>, pods: &[Pod]) -> bool {
    let Some(path) = path else { return true };
    let containers = pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
    let probes =
        containers.flat_map(|one| [&one.readiness_probe, &one.liveness_probe, &one.startup_probe]);
    let mut asked = probes.flatten().flat_map(|probe| &probe.http_get);
    let mut words = path.split(|c: char| !c.is_ascii_alphanumeric());
    asked.any(|get| get.path.as_deref().unwrap_or("/") == path)
        || words.any(|word| WORDS.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_health_check_by_its_name_or_if_the_kubelet_asks_for_it() {
        let container = serde_json::json!({"name": "c", "readinessProbe": {"httpGet": {"path": "/up", "port": 1}}});
        let pods =
            [serde_json::from_value(serde_json::json!({"spec": {"containers": [container]}}))
                .unwrap()];
        let paths =
            [None, Some("/v1/healthz?deep"), Some("/up"), Some("/orders"), Some("/delivery")];
        assert_eq!(paths.map(|path| is_check(path, &pods)), [true, true, true, false, false]);
    }
}
