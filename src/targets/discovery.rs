//! How `init` discovers targets in a cluster.

use k8s_openapi::api::core::v1::{Container, Pod, Probe, Secret, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::Description;
use crate::cluster::full_name;

/// How `init` discovers one kind of target. The JSON values hold config keys.
pub struct Discovery {
    /// Returns the target's config keys, except `service`, if the Service is of this kind.
    pub offer: fn(&ServiceWithPod) -> Option<Value>,
    /// The keys of each login to try, given the Secrets of the Service's namespace.
    pub logins: fn(&[Secret]) -> Vec<Value>,
    /// What `like` should name: the application's weakest data, so that the probes cannot pass
    /// while it would fail.
    pub weakest: fn(Description) -> Option<String>,
}

impl Discovery {
    /// For a kind with no `like`.
    pub const fn by(
        offer: fn(&ServiceWithPod) -> Option<Value>,
        logins: fn(&[Secret]) -> Vec<Value>,
    ) -> Self {
        Self { offer, logins, weakest: |_| None }
    }
}

/// A Service, and one of its pods.
pub struct ServiceWithPod<'a> {
    pub service: &'a Service,
    pub pod: &'a Pod,
}

impl<'a> ServiceWithPod<'a> {
    pub fn has_port(&self, number: i32) -> bool {
        let mut ports = self.service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
        ports.any(|port| port.port == number)
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Container> + use<'a> {
        self.pod.spec.iter().flat_map(|spec| &spec.containers)
    }

    /// Finds the pod's first readiness or liveness probe that `aim` accepts and whose port the Service
    /// exposes. Returns the Service's port and `aim`'s other value.
    pub fn probed<T>(
        &self,
        aim: impl Fn(&'a Probe) -> Option<(IntOrString, T)>,
    ) -> Option<(i32, T)> {
        let ports = self.service.spec.as_ref()?.ports.as_ref()?;
        self.containers().find_map(|container| {
            let probes = [&container.readiness_probe, &container.liveness_probe];
            probes.into_iter().flatten().filter_map(&aim).find_map(|(probed, more)| {
                let probed = number(&probed, container)?;
                let port = ports.iter().find(|port| {
                    let target = port.target_port.as_ref();
                    target.map_or(Some(port.port), |target| number(target, container))
                        == Some(probed)
                })?;
                Some((port.port, more))
            })
        })
    }
}

fn number(port: &IntOrString, container: &Container) -> Option<i32> {
    match port {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => Some(
            container
                .ports
                .as_ref()?
                .iter()
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port,
        ),
    }
}

/// A reference to the first of these keys that a Secret has.
pub fn reference(secret: &Secret, keys: &[&str]) -> Option<Value> {
    let key = keys
        .iter()
        .find(|key| secret.data.as_ref().is_some_and(|data| data.contains_key(**key)))?;
    Some(json!({"secret": full_name(secret), "key": key}))
}

/// Builds a login from each Secret that has a password under one of `keys`. `user` is the default username.
pub fn passwords<'a>(
    secrets: &'a [Secret],
    keys: &'a [&str],
    user: &'a str,
) -> impl Iterator<Item = (&'a Secret, Value)> {
    secrets.iter().filter_map(move |secret| {
        let username = reference(secret, &["username", "user"]).unwrap_or(user.into());
        Some((secret, json!({"username": username, "password": reference(secret, keys)?})))
    })
}

/// The only login of a kind that usually needs none.
pub fn no_login(_: &[Secret]) -> Vec<Value> {
    vec![json!({})]
}
