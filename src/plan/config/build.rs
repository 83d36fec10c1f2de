//! Builds the config from the validated YAML tree, and checks the rules that span several keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use super::build_target::targets;
use super::yaml::{Node, Report, Value};
use super::{Config, Guards, keys};
use crate::cluster::size::NodeSize;
use crate::cluster::spec::{
    Agent, Helm, Helmfile, LARGE_DISK, Layer, Location, Manifests, Power, Spec, Values,
};
use crate::plan::Vocabulary;
use crate::plan::input::{self, Source, existing, hint};

/// Typed getters. An invalid key is null here and yields an empty value; such a config never runs.
impl Node {
    pub fn optional(&self, key: &str) -> Option<String> {
        self.at(key).text().map(String::from)
    }

    pub fn get<T: FromStr + Default>(&self, key: &str) -> T {
        self.at(key).text().and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub fn duration(&self, key: &str) -> Duration {
        input::duration(self.at(key).text().unwrap_or_default()).unwrap_or_default()
    }

    pub fn map(&self, key: &str) -> BTreeMap<String, String> {
        self.at(key)
            .entries()
            .iter()
            .map(|entry| (entry.key.clone(), self.at(key).get(&entry.key)))
            .collect()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Node::text)
    }

    /// Reports each of `others` that is given beside `key`.
    pub fn excludes(&self, key: &str, others: &[&str], report: &mut Report) {
        let given = others.iter().filter_map(|other| self.entry(other));
        for other in given.filter(|_| self.entry(key).is_some()) {
            report.add(&other.span, format!("`{}` cannot be given with `{key}`", other.key), "");
        }
    }

    /// Reports either of two keys that is given without the other.
    pub fn pairs(&self, keys: [&str; 2], report: &mut Report) {
        if let [Some(given), None] | [None, Some(given)] = keys.map(|key| self.entry(key)) {
            report.add(&given.span, format!("`{}` and `{}` go together", keys[0], keys[1]), "");
        }
    }
}

pub fn config(root: &Node, vocabulary: &Vocabulary, report: &mut Report) -> Config {
    let dir = report.source.dir();
    let mut spec = Spec {
        cluster: cluster(root.at("cluster"), &dir, report),
        disk: disk(root.at("cluster"), report),
        node: node_size(root.at("cluster"), report),
        stack: stack(root.at("stack"), &dir, report),
        back_within: root.entry("back_within").map(|_| root.duration("back_within")),
        agent: agent(root.at("agent")),
        power: root.entry("power").map(|entry| power(&entry.node, &dir, report)),
        ..Spec::default()
    };
    for entry in root.at("commands").entries() {
        spec.commands.insert(entry.key.clone(), command(&entry.node, &dir, report));
    }
    spec.healthy = healthy(root.at("healthy"), &spec, report);
    let mut config = Config { spec: Spec { dir, ..spec }, ..Config::default() };
    if root.at("profile").text() == Some("nvcf") {
        config.targets =
            super::read(&Source::new("nvcf.yaml", include_str!("nvcf.yaml")), vocabulary).0.targets;
    }
    config.targets.extend(targets(root.at("targets"), vocabulary, report));
    let mut names: Vec<_> = config.targets.keys().map(String::as_str).collect();
    names.extend(
        root.at("targets")
            .entries()
            .iter()
            .map(|entry| entry.key.as_str())
            .filter(|name| !config.targets.contains_key(*name)),
    );
    config.guards = guards(root.at("guards"), &names, report);
    for (name, target) in &config.targets {
        config.spec.services.insert(name.clone(), target.endpoint().service.clone());
        config.spec.secrets.extend(target.secrets().into_iter().cloned());
    }
    config
}

fn cluster(node: &Node, dir: &Path, report: &mut Report) -> Location {
    node.excludes("kind", &["context"], report);
    Location {
        kind: node.optional("kind").map(|path| dir.join(path)),
        context: node.optional("context"),
        name: node.get("name"),
        zone_label: node.get("zone_label"),
        load_images: node.at("load_images").texts().map(String::from).collect(),
    }
}

fn agent(node: &Node) -> Agent {
    Agent {
        image: node.optional("image"),
        image_pull_secrets: node.at("image_pull_secrets").texts().map(String::from).collect(),
        node_selector: node.map("node_selector"),
        labels: node.map("labels"),
        annotations: node.map("annotations"),
    }
}

fn disk(cluster: &Node, report: &mut Report) -> Option<u64> {
    let given = cluster.at("disk").text().and_then(|text| keys::disk(text).ok());
    // Any cluster may have `disk: false`, but only a cluster that zonefall creates can be given disks.
    if given != Some(None) {
        cluster.excludes("context", &["disk"], report);
    }
    given.unwrap_or(Some(LARGE_DISK))
}

fn node_size(cluster: &Node, report: &mut Report) -> NodeSize {
    cluster.excludes("context", &["node"], report);
    let amount =
        |key, read: fn(&str) -> Result<u64, String>| read(cluster.at("node").at(key).text()?).ok();
    NodeSize { cpu: amount("cpu", input::cores), memory: amount("memory", input::memory) }
}

fn healthy(node: &Node, config: &Spec, report: &mut Report) -> Vec<String> {
    for item in node.items() {
        if let Some(name) = item.text().filter(|name| !config.commands.contains_key(*name)) {
            let help = hint(name, config.commands.keys().map(String::as_str));
            report.add(&item.span, format!("there is no command `{name}`"), help);
        }
    }
    node.texts().map(String::from).collect()
}

fn stack(node: &Node, dir: &Path, report: &mut Report) -> Vec<Layer> {
    let mut releases = std::collections::HashSet::new();
    let mut layers = Vec::new();
    for item in node.items() {
        let is_option = |key: &str| matches!(key, "namespace" | "timeout");
        let Some(entry) = item.entries().iter().find(|one| !is_option(&one.key)) else { continue };
        for option in item.entries().iter().filter(|one| is_option(&one.key)) {
            let help = match (&*entry.key, &*option.key) {
                ("manifests" | "kustomize", _) | ("command", "timeout") => continue,
                ("helm", _) => "indent it under `helm`",
                _ => "",
            };
            let message = format!("`{}` cannot be given beside `{}`", option.key, entry.key);
            report.add(&option.span, message, help);
        }
        let (node, timeout) =
            (&entry.node, item.entry("timeout").map(|_| item.duration("timeout")));
        layers.push(match &*entry.key {
            "helm" => {
                let helm = helm(node, dir, report);
                if !helm.release.is_empty()
                    && !releases.insert((helm.namespace.clone(), helm.release.clone()))
                {
                    let message = format!("release `{}` is in the stack twice", helm.release);
                    report.add(&node.at("release").span, message, "");
                }
                Layer::Helm(helm)
            }
            "manifests" | "kustomize" => Layer::Manifests(Manifests {
                paths: paths(node, dir),
                kustomize: entry.key == "kustomize",
                namespace: item.optional("namespace"),
                timeout,
            }),
            "command" => Layer::Command(command(node, dir, report), timeout),
            _ => Layer::Helmfile(Helmfile {
                file: dir.join(node.get::<String>("file")),
                environment: node.optional("environment"),
                env: node.map("env"),
            }),
        });
    }
    layers
}

fn paths(node: &Node, dir: &Path) -> Vec<PathBuf> {
    node.texts().map(|path| dir.join(path)).collect()
}

fn helm(node: &Node, dir: &Path, report: &mut Report) -> Helm {
    let mut chart: String = node.get("chart");
    if node.entry("repo").is_none() && !chart.contains("://") {
        match existing(dir, &chart) {
            Ok(path) => chart = path.display().to_string(),
            Err(why) => {
                report.add(&node.at("chart").span, why, "a chart in a repository needs `repo`")
            }
        }
    }
    let mut set = Values::new();
    for entry in node.at("set").entries() {
        flatten(entry.key.clone(), &entry.node, &mut set, report);
    }
    Helm {
        release: node.get("release"),
        chart,
        namespace: node.get("namespace"),
        values: paths(node.at("values"), dir),
        set,
        repo: node.optional("repo"),
        version: node.optional("version"),
        timeout: node.duration("timeout"),
    }
}

/// Flattens nested values into the dotted paths of Helm's `--set`.
fn flatten(path: String, node: &Node, set: &mut Values, report: &mut Report) {
    let at = node.span.start..node.span.start;
    let text = match &node.value {
        _ if path.len() > 1000 => {
            return report.add(&at, "a key is over the limit of 1000 bytes", "");
        }
        _ if node.is_null() && path.contains([':', '=']) => {
            return report.add(&at, "a value in `set` must be written as `key: value`", "");
        }
        Value::Null => "null",
        Value::Text(text) => text,
        Value::List(items) if items.is_empty() => "[]",
        Value::Map(entries) if entries.is_empty() => "{}",
        Value::List(items) => {
            let items = items.iter().enumerate();
            return items
                .for_each(|(index, item)| flatten(format!("{path}[{index}]"), item, set, report));
        }
        Value::Map(entries) => {
            return entries.iter().for_each(|entry| {
                flatten(
                    format!("{path}.{}", entry.key.replace('.', "\\.")),
                    &entry.node,
                    set,
                    report,
                );
            });
        }
    };
    if set.insert(path.clone(), text.into()).is_some() {
        report.add(&at, format!("`{path}` is set twice"), "");
    }
}

/// A program named by a path is relative to the config. Any other is looked up when it runs.
fn command(node: &Node, dir: &Path, report: &mut Report) -> Vec<String> {
    let mut arguments: Vec<_> = node.texts().map(String::from).collect();
    let (Some(first), Some(program)) = (node.items().first(), arguments.first_mut()) else {
        return arguments;
    };
    let at = first.span.start..first.span.start;
    let is_spaced = program.trim().is_empty() || program.contains(' ');
    match existing(dir, program) {
        Ok(path) if program.contains('/') => *program = path.display().to_string(),
        _ if is_spaced => {
            report.add(
                &at,
                "a command's first item must be one program",
                "give each argument an item of its own; there is no shell",
            );
        }
        Err(why) if program.contains('/') => report.add(&first.span, why, ""),
        _ => {}
    }
    arguments
}

fn power(node: &Node, dir: &Path, report: &mut Report) -> Power {
    const FILLED: [&str; 3] = ["node", "zone", "provider_id"];
    for argument in node.entries().iter().flat_map(|entry| entry.node.items()) {
        let parts = argument.text().unwrap_or_default().split('{').skip(1);
        for (name, _) in parts.filter_map(|part| part.split_once('}')) {
            // Other braces may be the program's own, as in JSON.
            if let Some(meant) = input::nearest(name, FILLED).filter(|meant| *meant != name) {
                let at = argument.span.start..argument.span.start;
                let help = input::did_you_mean(&format!("{{{meant}}}"));
                report.add(&at, format!("`{{{name}}}` is not filled in"), help);
            }
        }
    }
    Power {
        kill: command(node.at("kill"), dir, report),
        start: command(node.at("start"), dir, report),
    }
}

fn guards(node: &Node, targets: &[&str], report: &mut Report) -> Guards {
    let limits = node.at("abort_if_down_for");
    for entry in limits.entries().iter().filter(|entry| !targets.contains(&&*entry.key)) {
        let help = hint(&entry.key, targets.iter().copied());
        report.add(&entry.span, format!("there is no target `{}`", entry.key), help);
    }
    let limits =
        limits.entries().iter().map(|entry| (entry.key.clone(), limits.duration(&entry.key)));
    Guards { max_zones: node.get("max_zones"), abort_if_down_for: limits.collect() }
}
