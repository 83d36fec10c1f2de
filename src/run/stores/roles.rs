//! Which members of a store lead, and which follow.

use std::net::IpAddr;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{StoreClient, find};
use crate::cluster::error::{BadInput, NoEvidence, describe, listing};
use crate::cluster::host::{Program, progress};
use crate::cluster::{Cluster, full_name, pods, secrets};
use crate::model::history::Peer;
use crate::plan::sentences::Role;
use crate::targets::Description;
use crate::targets::prober::protocol::Request;
use crate::targets::prober::refusal::with_timeout;

/// The pods of the members that have this role, and the role in the words of the report.
pub async fn holders(
    stores: &StoreClient,
    target: &str,
    role: &Role,
) -> Result<(Vec<Pod>, String)> {
    let (group, mut peers) = match role {
        Role::MetaLeader => meta_group(stores, target).await?,
        _ => {
            let like = stores.bed.config.targets.get(target).and_then(|one| one.settings.like());
            let roles = stores.located(target, |access| Request::Roles { access }).await?;
            group(roles, target, role, like)?
        }
    };
    let leads = *role != Role::Follower;
    peers.retain(|peer| peer.leader == leads);
    if peers.is_empty() {
        let role = if leads { "leader" } else { "follower" };
        bail!(NoEvidence(format!("{group} has no {role} at the moment")));
    }
    let role = format!("{} of {group}", if leads { "the leader" } else { "a follower" });
    let pods = stores.members().neighbours(target).await?;
    Ok((pods_of(peers, &pods, &role)?, role))
}

/// A member that is out may have no pod, and Kafka does not even name it. It is passed over if another has one.
fn pods_of(mut peers: Vec<Peer>, pods: &[Pod], role: &str) -> Result<Vec<Pod>, NoEvidence> {
    if peers.iter().any(|peer| peer.pod.is_some()) {
        peers.retain(|peer| peer.current || peer.pod.is_some());
    }
    let pod_of = |Peer { name, pod, .. }| {
        let found = pods.iter().find(|one| Some(full_name(*one)) == pod).cloned();
        found.ok_or_else(|| {
            NoEvidence(format!("{role}, {name}, is no pod of its Service's namespace"))
        })
    };
    peers.into_iter().map(pod_of).collect()
}

/// The group in which a member has this role: its name in words, and its members.
fn group(
    description: Description,
    target: &str,
    role: &Role,
    like: Option<&str>,
) -> Result<(String, Vec<Peer>)> {
    let (streams, own) = match description {
        Description::Ring(_) => {
            bail!(BadInput(format!("\"{target}\" has no leader: its members are equals")))
        }
        Description::Voters(voters) => return Ok((format!("\"{target}\""), voters)),
        Description::Standbys(seen) => return Ok((format!("\"{target}\""), seen.members)),
        Description::Streams { streams, own } => (streams, own),
    };
    let name = match (role, own) {
        (Role::LeaderOf(stream), _) => stream,
        (_, Some(own)) => {
            return Ok((format!("the probes' own stream in \"{target}\""), own.peers));
        }
        (_, None) => like.unwrap_or_default(),
    };
    let Some(stream) = streams.iter().find(|stream| stream.name == name) else {
        let known = listing(streams.iter().map(|stream| &stream.name));
        bail!(BadInput(format!("\"{target}\" has no stream {name}; it has: {known}")));
    };
    Ok((format!("the stream {name} in \"{target}\""), stream.peers.clone()))
}

/// The NATS meta group, of which only the leader is returned.
async fn meta_group(stores: &StoreClient, target: &str) -> Result<(String, Vec<Peer>)> {
    let members = stores.members().pods(target).await?;
    let pods: Vec<IpAddr> =
        members.iter().flat_map(pods::addresses).flat_map(|address| address.parse()).collect();
    let request =
        Request::Ask { access: stores.access(target).await?, question: serde_json::json!(pods) };
    let name: String = stores.agent.call(&request).await?;
    let pod = find(&members, &name, None).map(full_name);
    let leader = Peer { name, pod, leader: true, ..Peer::default() };
    Ok((format!("the meta group of \"{target}\""), vec![leader]))
}

/// The pod that one of the config's commands prints on its last line.
pub async fn named_by(cluster: &Cluster, command: &str) -> Result<Pod> {
    let program = cluster.command(command)?;
    let (line, running) = (program.to_string(), cluster.backend.run(program));
    let ran = progress::during(&format!("running \"{command}\""), with_timeout(60, running)).await;
    let said = match ran.and_then(|output| Ok(Program::stdout(line, output)?)) {
        Ok(said) => said,
        Err(error) => {
            bail!(NoEvidence(format!("\"{command}\" named no pod: {}", describe(&error))))
        }
    };
    let name = said.trim().lines().last().unwrap_or_default().trim();
    // `kubectl get -o name` prints this prefix.
    let name = name.strip_prefix("pod/").unwrap_or(name);
    let mut pods = cluster.list::<Pod>().await?;
    pods.retain(|pod| full_name(pod) == name || pod.name_any() == name);
    let name = String::from_iter(secrets::redact(cluster, name).await.chars().take(100));
    match pods.len() {
        1 => Ok(pods.remove(0)),
        0 => bail!(NoEvidence(format!(
            "\"{command}\" printed `{name}`, which is no pod of the stack"
        ))),
        _ => bail!(BadInput(format!(
            "several pods are called {name}; \"{command}\" must print `namespace/name`"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::history::Stream;

    #[test]
    fn a_follower_without_a_pod_is_passed_over_only_if_it_is_out_and_another_has_one() {
        let pod = serde_json::json!({"metadata": {"namespace": "kafka", "name": "kafka-1"}});
        let pods = [serde_json::from_value(pod).unwrap()];
        let found = Peer { pod: Some("kafka/kafka-1".into()), current: true, ..Peer::default() };
        let nameless = |current| Peer { name: "broker 2".into(), current, ..Peer::default() };
        let of = |peers| pods_of(peers, &pods, "a follower").map_err(|error| error.0);
        let unknown = Err("a follower, broker 2, is no pod of its Service's namespace".into());
        assert_eq!(of(vec![nameless(false), found.clone()]), Ok(pods.to_vec()));
        assert_eq!(of(vec![nameless(true), found]), unknown);
        assert_eq!(of(vec![nameless(false)]), unknown);
    }

    #[test]
    fn a_named_stream_is_never_taken_for_the_probes_own() {
        let stream = |name: &str| {
            let peers = vec![Peer { name: format!("leader of {name}"), ..Peer::default() }];
            Stream { name: name.into(), peers, ..Stream::default() }
        };
        let of = |role| {
            let all = Description::Streams {
                streams: vec![stream("A"), stream("B")],
                own: Some(stream("own")),
            };
            group(all, "bus", &role, Some("A"))
                .map(|(words, peers)| format!("{words}: {}", peers[0].name))
        };
        assert_eq!(of(Role::Leader).unwrap(), r#"the probes' own stream in "bus": leader of own"#);
        assert_eq!(
            of(Role::LeaderOf("B".into())).unwrap(),
            r#"the stream B in "bus": leader of B"#
        );
        assert_eq!(
            of(Role::LeaderOf("C".into())).unwrap_err().to_string(),
            r#""bus" has no stream C; it has: A, B"#
        );
    }
}
