//! Gathers what explains a failure. Nothing here can fail a scenario.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::Value;

use super::Harness;
use super::clients::Clients;
use super::disturbances::Damage;
use crate::audit::{self, Focus, Severity, snapshot, some_of};
use crate::cluster::error::describe;
use crate::cluster::host::{clock, secret};
use crate::cluster::secrets;
use crate::model::history::{Background, Event, Group, Millis, Peer, Weakness};
use crate::model::text;
use crate::plan::targets::Ability;
use crate::targets::{Description, no_stores};

/// The timeout is short, because traffic is running and the fault waits for these queries.
const PATIENCE: Duration = Duration::from_secs(10);

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.context("no answer came in time")?
}

fn record(harness: &Harness, ms: Millis, seen: Background) {
    harness.record(Event::Overhead { ms, background: Some(seen) });
}

/// Records how the stores are replicated, and what the audit finds.
pub async fn before_the_fault(harness: &Harness, clients: &Clients, damage: &Damage) {
    let started = clock::now();
    let (cluster, config) = (harness.cluster(), harness.config());

    let mut targets: BTreeSet<_> = clients.traffic().into_iter().map(|one| one.target).collect();
    targets.retain(|name| config.targets.get(name).is_some_and(|one| one.can(Ability::Members)));
    let ask = async |target| {
        (target, in_time(async { clients.stores(damage)?.describe(target).await }).await)
    };
    let (answers, objects) = tokio::join!(
        join_all(targets.iter().map(String::as_str).map(ask)),
        in_time(snapshot::live(&cluster.client))
    );
    let (mut seen, mut stores) = (Background::default(), no_stores());
    for (target, answer) in answers {
        match answer {
            Ok(description) => {
                let like = config.targets[target].settings.like();
                seen.groups.extend(groups(target, like, &description));
                description.add_to(&mut stores, target.into());
            }
            Err(error) => {
                seen.gaps.push(format!("\"{target}\" was not asked: {}", describe(&error)))
            }
        }
    }
    match objects {
        Ok(objects) => {
            let namespaces = config.namespaces().into_iter().collect();
            let (focus, options) =
                (Focus { namespaces, ..Focus::default() }, audit::Options::of(config));
            let report = audit::run_on(&focus, &objects, &options, Some(&stores));
            seen.findings.extend(report.findings.into_iter().map(|one| Weakness {
                is_error: one.severity == Severity::Error,
                rule: one.rule.name().into(),
                object: some_of(&one.objects),
                message: one.message,
                fix: one.fix,
            }));
        }
        Err(error) => seen.gaps.push(format!("the audit did not run: {}", describe(&error))),
    }
    if !seen.gaps.is_empty() {
        secrets::learn_all(cluster).await;
        seen.gaps.iter_mut().for_each(|gap| *gap = secret::clear(gap));
    }
    record(harness, clock::now() - started, seen);
}

fn groups(target: &str, like: Option<&str>, description: &Description) -> Vec<Group> {
    let group = |about: String, members| Group::of(target, &about, members);
    match description {
        Description::Voters(voters) => vec![group(String::new(), voters.clone())],
        Description::Standbys(seen) => {
            let about = format!(", with {} synchronous", seen.synchronous);
            vec![group(about, seen.members.clone())]
        }
        Description::Streams { streams, own } => {
            let like = streams.iter().filter(|stream| Some(&*stream.name) == like);
            let all = like.map(|one| (format!("the stream {}", one.title()), one));
            all.chain(own.iter().map(|own| ("the probes' own stream".into(), own)))
                .map(|(name, one)| {
                    let about = format!(", {name}, with replicas: {}", one.replicas);
                    group(about, one.peers.clone())
                })
                .collect()
        }
        Description::Ring(ring) => {
            let like = ring.keyspaces.iter().filter(|keyspace| Some(&*keyspace.name) == like);
            let factors = like.flat_map(|one| {
                one.factors.iter().map(|(of, factor)| format!(", {} with {of}: {factor}", one.name))
            });
            let members = ring.members.iter().map(|member| Peer {
                name: format!("{} in rack {}", member.address, member.rack),
                current: member.up,
                pod: member.pod.clone(),
                zone: member.zone.clone(),
                ..Peer::default()
            });
            vec![group(factors.collect(), members.collect())]
        }
    }
}

/// Records the values that the releases have now, and whether the evidence will lack logs.
pub async fn values(harness: &Harness) {
    let lacks_logs = !secrets::may_save_logs(harness.cluster()).await;
    let mut seen = Background { lacks_logs, ..Background::default() };
    // A run that deploys nothing may lack helm and helmfile.
    for release in in_time(harness.stack().every_release()).await.unwrap_or_default() {
        if let Ok(values) = in_time(release.values()).await {
            let mut lines = Vec::new();
            flatten("", &values, &mut lines);
            seen.values.push((release.helm.release, lines));
        }
    }
    // The caller counts the time.
    record(harness, 0, seen);
}

/// Any text may be a secret, whatever its key, so only numbers and switches are shown.
fn flatten(path: &str, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            let dot = if path.is_empty() { "" } else { "." };
            map.iter().for_each(|(key, value)| flatten(&format!("{path}{dot}{key}"), value, lines));
        }
        Value::Null if path.is_empty() => {}
        Value::Bool(_) | Value::Null => lines.push(format!("{path}={value}")),
        Value::Number(number) if text::is_harmless(&number.to_string()) => {
            lines.push(format!("{path}={value}"))
        }
        _ => lines.push(format!("{path}=…")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::history::Stream;

    #[test]
    fn no_value_that_could_be_a_secret_is_shown() {
        let values = json!({
            "a": {"dsn": "hunter2", "on": true, "password": "123", "pin": 123_456, "replicas": 2},
            "env": [{"value": "hunter2"}],
        });
        let mut lines = Vec::new();
        flatten("", &values, &mut lines);
        assert_eq!(lines.join(" "), "a.dsn=… a.on=true a.password=… a.pin=… a.replicas=2 env=…");
    }

    #[test]
    fn of_many_streams_only_the_one_that_the_probes_copy_is_kept() {
        let stream = |name: &str| Stream { name: name.into(), replicas: 2, ..Stream::default() };
        let all = Description::Streams { streams: vec![stream("A"), stream("B")], own: None };
        let [only] = &groups("bus", Some("B"), &all)[..] else { panic!() };
        assert_eq!(only.name, r#""bus", the stream B, with replicas: 2"#);
    }
}
