//! Looking up a target's secrets. They go to an agent over a port-forward, and nowhere else.

use anyhow::Result;

use crate::cluster::error::{BadInput, listing};
use crate::cluster::{Cluster, secrets};
use crate::plan::config::Config;
use crate::targets::prober::protocol::Access;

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
        let value = secrets::look_up(cluster, reference).await?;
        secrets.push((
            reference.clone(),
            value.map_err(|why| BadInput(format!("the target `{name}` needs {why}")))?,
        ));
    }
    Ok(Access { name: name.into(), target: target.clone(), secrets, scratch: scratch.into() })
}
