//! Builds the targets from the validated YAML tree.

use http::{HeaderName, HeaderValue};

use super::yaml::{Node, Report};
use super::{Endpoint, Headers, Login, Text, Tls};
use crate::cluster::spec::{ObjectName, SecretRef};
use crate::plan::Vocabulary;
use crate::plan::targets::{Ability, ClientSettings, Target};

/// Every target whose kind is known.
pub fn targets(node: &Node, vocabulary: &Vocabulary, report: &mut Report) -> Vec<(String, Target)> {
    let targets = node.entries().iter().filter_map(|entry| {
        let is_plain = entry.key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain || !(1..=63).contains(&entry.key.len()) {
            let help = "use up to 63 letters, digits, `-`, `_` and `.`";
            report.add(&entry.span, format!("`{}` cannot name a target", entry.key), help);
        }
        Some((entry.key.clone(), target(&entry.node, vocabulary, report)?))
    });
    targets.collect()
}

fn object(node: &Node) -> ObjectName {
    let name = node.text().and_then(|text| ObjectName::parse(text).ok());
    name.unwrap_or(ObjectName { namespace: String::new(), name: String::new() })
}

fn target(node: &Node, vocabulary: &Vocabulary, report: &mut Report) -> Option<Target> {
    let mut entries = node.entries().iter();
    let named = |name: &str| vocabulary.kinds.iter().copied().find(|kind| kind.name == name);
    let (kind, keys) = entries.find_map(|entry| Some((named(&entry.key)?, &entry.node)))?;
    let settings = (kind.read)(keys, report);
    let client = ClientSettings::read(node.at("client"), kind, report);
    let (rate, timeout) = (node.get("rate"), node.duration("timeout"));
    let mut target = Target { kind, settings, rate, timeout, client };
    if node.at("rate").is_null() {
        target.rate = if target.can(Ability::Writes) { 10 } else { 50 };
    }
    Some(target)
}

/// The keys that several kinds of target have.
impl Node {
    pub fn endpoint(&self, report: &mut Report) -> Endpoint {
        let service = object(self.at("service"));
        let tls = self.entry("tls").map(|entry| &entry.node).map(|tls| {
            tls.pairs(["cert", "key"], report);
            let [ca, cert, key] = ["ca", "cert", "key"].map(|key| tls.secret(key));
            Tls { ca, cert, key, server_name: tls.optional("server_name") }
        });
        let host = format!("{}.{}.svc", service.name, service.namespace);
        Endpoint { service: Some(service), host, port: self.get("port"), tls }
    }

    /// The endpoint of a driver that connects to each member under that member's own name.
    pub fn endpoint_of_members(&self, report: &mut Report) -> Endpoint {
        if let Some(entry) = self.at("tls").entry("server_name") {
            let help = "its certificates must hold the Service's name, and each member's own";
            report.add(&entry.span, "this driver cannot honour `server_name`", help);
        }
        self.endpoint(report)
    }

    pub fn login(&self, report: &mut Report) -> Login {
        self.pairs(["username", "password"], report);
        Login { username: self.text_or_secret("username"), password: self.secret("password") }
    }

    pub fn headers(&self, report: &mut Report) -> Headers {
        let all = self.at("headers");
        let headers = all.entries().iter().filter_map(|entry| {
            let is_valid = entry.key.parse::<HeaderName>().is_ok()
                && entry.node.text().is_none_or(|value| value.parse::<HeaderValue>().is_ok());
            if !is_valid {
                report.add(
                    &entry.span,
                    "this is not a valid header",
                    "its name has no space, and its value is one line",
                );
            }
            Some((entry.key.clone(), all.text_or_secret(&entry.key)?))
        });
        Headers(headers.collect())
    }

    pub fn secret(&self, key: &str) -> Option<SecretRef> {
        let node = self.at(key);
        let in_cluster = |key| SecretRef::Secret { secret: object(node.at("secret")), key };
        node.optional("env").map(SecretRef::Env).or_else(|| node.optional("key").map(in_cluster))
    }

    pub fn text_or_secret(&self, key: &str) -> Option<Text> {
        self.optional(key).map(Text::Plain).or_else(|| self.secret(key).map(Text::Secret))
    }
}
