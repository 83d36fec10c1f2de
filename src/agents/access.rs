//! Looking up a target's secrets. They go to an agent over a port-forward, and nowhere else.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;

use crate::cluster::Cluster;
use crate::configuration::{Config, SecretRef};
use crate::error::{BadInput, listing};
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
        let value = look_up(cluster, reference).await?;
        secrets.push((
            reference.clone(),
            value.map_err(|why| BadInput(format!("the target `{name}` needs {why}")))?,
        ));
    }
    Ok(Access { name: name.into(), target: target.clone(), secrets, scratch: scratch.into() })
}

/// The value, or what is missing.
async fn look_up(cluster: &Cluster, reference: &SecretRef) -> Result<Result<String, String>> {
    let (name, key) = match reference {
        SecretRef::Env(variable) => {
            return Ok(std::env::var(variable)
                .map_err(|_| format!("the environment variable {variable}, which is not set")));
        }
        SecretRef::Secret { secret, key } => (secret, key),
    };
    let Some(secret) = cluster.api::<Secret>(&name.namespace).get_opt(&name.name).await? else {
        return Ok(Err(format!("the Secret {name}, which does not exist")));
    };
    let data = secret.data.unwrap_or_default();
    Ok(match data.get(key) {
        Some(bytes) => String::from_utf8(bytes.0.clone())
            .map_err(|_| format!("text in the key `{key}` of the Secret {name}")),
        None => Err(format!(
            "the key `{key}` of the Secret {name}, which has: {}",
            listing(data.keys())
        )),
    })
}

/// A function that takes the config's secrets out of text from the cluster, such as a pod's log.
pub async fn redactor(cluster: &Cluster, config: &Config) -> impl Fn(&str) -> String + use<> {
    let mut values = Vec::new();
    for reference in config.targets.values().flat_map(|target| target.secrets()) {
        // Where the password is `cassandra`, hiding it would garble every name, and give it away.
        let is_name = |value: &str| config.targets.contains_key(value);
        if let Ok(Ok(value)) = look_up(cluster, reference).await {
            values.extend(
                value
                    .lines()
                    .map(str::trim)
                    .filter(|line| line.len() > 3 && !is_name(line))
                    .map(String::from),
            );
        }
    }
    move |text| values.iter().fold(text.to_owned(), |text, value| text.replace(value, "[secret]"))
}
