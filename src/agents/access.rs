//! Looking up a target's secrets. They go to an agent over a port-forward, and nowhere else.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::configuration::{Config, Layer};
use crate::error::{BadInput, listing};
use crate::host::secret;
use crate::prober::protocol::Access;

/// All that an agent needs to reach a target. A missing Service or secret is bad input.
pub async fn access(
    cluster: &Cluster,
    config: &Config,
    name: &str,
    scratch: &str,
) -> Result<Access> {
    let target =
        config.targets.get(name).ok_or_else(|| BadInput(format!("there is no target `{name}`")))?;
    let endpoint = target.endpoint();
    if let Some(service) = &endpoint.service {
        let spec = cluster.service(service).await?.spec.unwrap_or_default();
        let ports: Vec<_> = spec.ports.iter().flatten().map(|port| port.port).collect();
        // A headless Service hands out pod addresses, on which any port may be open.
        let routed =
            spec.cluster_ip.is_some_and(|address| !matches!(address.as_str(), "" | "None"));
        if routed && !ports.contains(&endpoint.port.into()) {
            let (port, ports) = (endpoint.port, listing(ports));
            return Err(BadInput(format!(
                "the Service {service} has no port {port}; it has: {ports}"
            ))
            .into());
        }
    }
    let mut secrets = Vec::new();
    for reference in target.secrets() {
        let value = cluster.look_up(reference).await?;
        secrets.push((
            reference.clone(),
            value.map_err(|why| BadInput(format!("the target `{name}` needs {why}")))?,
        ));
    }
    Ok(Access { name: name.into(), target: target.clone(), secrets, scratch: scratch.into() })
}

/// A function that takes secrets out of text from the cluster, such as a command's output. It knows
/// the targets' secrets, the Helm values, and the Secrets in the stack's namespaces.
pub async fn redactor(cluster: &Cluster, config: &Config) -> impl Fn(&str) -> String + use<> {
    // A run that deploys nothing has given these to no Helm, but the stack may have them.
    for layer in &config.stack {
        if let Layer::Helm(helm) = layer {
            helm.set.values().for_each(|value| secret::known().hide_helm_value(value));
        }
    }
    cluster.learn_secrets().await;
    secret::clear
}
