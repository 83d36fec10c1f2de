//! A port-forward from this machine to a Service's pod. It creates nothing on the cluster.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use tokio::net::{TcpListener, TcpStream};

use super::Cluster;

/// Runs `work` with a loopback address that forwards to the pod's target port for the Service's `port`.
pub async fn through<T>(
    cluster: &Cluster,
    (service, port): (&Service, u16),
    pod: &Pod,
    work: impl AsyncFnOnce(SocketAddr) -> Result<T>,
) -> Result<T> {
    let port = port_of_pod(service, port, pod).context("its pod lacks the Service's port")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let relay = async |mut near: TcpStream| {
        let mut forwarder = cluster.api_of(pod).portforward(&pod.name_any(), &[port]).await?;
        let mut far = forwarder.take_stream(port).context("the port-forward has no stream")?;
        // Ignore the error: the client sees the connection end, and handles that.
        let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
        anyhow::Ok(())
    };
    let serve = async {
        let callers = stream::repeat(()).then(async |()| Ok(listener.accept().await?.0));
        callers.try_for_each_concurrent(None, relay).await?;
        std::future::pending::<Result<Infallible>>().await
    };
    tokio::select! {
        biased;
        Err(error) = serve => Err(error),
        result = work(listener.local_addr()?) => result,
    }
}

/// A headless Service hands out pod addresses, and maps no port.
fn port_of_pod(service: &Service, port: u16, pod: &Pod) -> Option<u16> {
    let routed = service.spec.iter().filter(|spec| spec.cluster_ip.as_deref() != Some("None"));
    let mut ports = routed.flat_map(|spec| spec.ports.iter().flatten());
    let number = match ports
        .find(|one| one.port == i32::from(port))
        .and_then(|one| one.target_port.as_ref())
    {
        None => port.into(),
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
            ports.find(|one| one.name.as_ref() == Some(name))?.container_port
        }
    };
    number.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_port_is_followed_by_number_or_name_unless_the_service_is_headless() {
        let container = json!({"name": "c", "ports": [{"name": "cql", "containerPort": 3}]});
        let pod = from_value(json!({"spec": {"containers": [container]}})).unwrap();
        let port = |address: &str, target: Value| {
            let spec = json!({"clusterIP": address, "ports": [{"port": 1, "targetPort": target}]});
            port_of_pod(&from_value(json!({"spec": spec})).unwrap(), 1, &pod)
        };
        assert_eq!(port("10.0.0.1", json!(2)), Some(2));
        assert_eq!(port("10.0.0.1", json!("cql")), Some(3));
        assert_eq!(port("10.0.0.1", json!("other")), None);
        assert_eq!(port("None", json!(2)), Some(1));
    }
}
