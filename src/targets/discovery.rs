//! How `init` knows a kind of target when it sees one.

use k8s_openapi::api::core::v1::{Container, Pod, Probe, Secret, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::Description;
use crate::cluster::full_name;

/// A kind's part in `init`. Keys are as the config spells them.
pub struct Discovery {
    /// The keys that lead to the target, but for `service`, if this Service is of the kind.
    pub offer: fn(&Backed) -> Option<Value>,
    /// The keys of each login to try, given the Secrets of the Service's namespace.
    pub logins: fn(&[Secret]) -> Vec<Value>,
    /// What `like` should name: the application's weakest data, so that the probes cannot pass
    /// while it would fail.
    pub weakest: fn(Description) -> Option<String>,
}

impl Discovery {
    /// For a kind with no `like`.
    pub const fn by(
        offer: fn(&Backed) -> Option<Value>,
        logins: fn(&[Secret]) -> Vec<Value>,
    ) -> Self {
        Self { offer, logins, weakest: |_| None }
    }
}

/// A Service, and one of its pods.
pub struct Backed<'a> {
    pub service: &'a Service,
    pub pod: &'a Pod,
}

impl<'a> Backed<'a> {
    pub fn has_port(&self, number: i32) -> bool {
        let mut ports = self.service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
        ports.any(|port| port.port == number)
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Container> + use<'a> {
        self.pod.spec.iter().flat_map(|spec| &spec.containers)
    }

    /// The first of the pod's own health probes that `aim` gives a port for and that the Service
    /// leads to, as the Service's port and whatever else `aim` gave.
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

/// The logins of the Secrets that have a password under one of these keys. `user` is for a Secret
/// that names none.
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
