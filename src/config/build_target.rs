//! From the valid tree to targets.

use http::{HeaderName, HeaderValue, Uri};

use super::yaml::{Node, Report};
use super::{
    Cassandra, Endpoint, Http, Nats, ObjectName, OpenBao, SecretRef, Target, TargetKind, Text, Tls,
};

/// Every target whose kind is known.
pub fn targets(node: &Node, report: &mut Report) -> Vec<(String, Target)> {
    let targets = node.entries().iter().filter_map(|entry| {
        let is_plain = entry.key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain || !(1..=63).contains(&entry.key.len()) {
            let help = "use up to 63 letters, digits, `-`, `_` and `.`";
            report.add(&entry.span, format!("`{}` cannot name a target", entry.key), help);
        }
        Some((entry.key.clone(), target(&entry.node, report)?))
    });
    targets.collect()
}

fn target(node: &Node, report: &mut Report) -> Option<Target> {
    let kind = node.entries().iter().find_map(|entry| {
        let node = &entry.node;
        Some(match &*entry.key {
            "http" => TargetKind::Http(http(node, report)),
            "cassandra" => TargetKind::Cassandra(cassandra(node, report)),
            "nats" => TargetKind::Nats(nats(node, report)),
            "openbao" => TargetKind::OpenBao(OpenBao {
                endpoint: endpoint(node, report),
                token: secret(node.at("token")).unwrap_or(SecretRef::Env(String::new())),
            }),
            _ => return None,
        })
    })?;
    let rate = match kind {
        _ if !node.at("rate").is_null() => node.get("rate"),
        TargetKind::Http(_) => 50,
        _ => 10,
    };
    Some(Target { kind, rate, timeout: node.duration("timeout") })
}

fn http(node: &Node, report: &mut Report) -> Http {
    node.excludes("url", &["port", "path"], report);
    let mut endpoint = endpoint(node, report);
    let mut path = node.optional("path").unwrap_or_else(|| "/".into());
    if let Some(entry) = node.entry("url")
        && let Some(url) = entry.node.text()
    {
        // The URL is not quoted, as it may hold a login.
        match aim(&mut endpoint, url) {
            Ok(own) => path = own,
            Err(why) => report.add(&entry.span, format!("`url` {why}"), ""),
        }
    }
    if endpoint.port == 0 {
        endpoint.port = if endpoint.tls.is_some() { 443 } else { 80 };
    }
    let headers = node.at("headers").entries().iter().filter_map(|entry| {
        let is_valid = entry.key.parse::<HeaderName>().is_ok()
            && entry.node.text().is_none_or(|value| value.parse::<HeaderValue>().is_ok());
        if !is_valid {
            report.add(
                &entry.span,
                "this is not a valid header",
                "its name has no space, and its value is one line",
            );
        }
        Some((entry.key.clone(), text(&entry.node)?))
    });
    Http {
        endpoint,
        path,
        method: node.get("method"),
        body: node.optional("body"),
        headers: headers.collect(),
        status: node.at("status").texts().flat_map(str::parse).collect(),
        keep_alive: node.get("keep_alive"),
    }
}

/// Points `endpoint` at a URL's host, and gives the URL's path.
pub(crate) fn aim(endpoint: &mut Endpoint, url: &str) -> Result<String, &'static str> {
    const FORM: &str = "must look like `http://host:port/path` or `https://host/path`";
    let url: Uri = url.parse().map_err(|_| FORM)?;
    let authority = url.authority().filter(|authority| !authority.host().is_empty()).ok_or(FORM)?;
    match url.scheme_str() {
        _ if authority.as_str().contains('@') => return Err("must hold no login; use `headers`"),
        Some("https") => drop(endpoint.tls.get_or_insert_default()),
        Some("http") if endpoint.tls.is_some() => return Err("must be `https` to go with `tls`"),
        Some("http") => {}
        _ => return Err(FORM),
    }
    if authority.as_str() != authority.host() {
        endpoint.port = url.port_u16().filter(|&port| port > 0).ok_or("has no valid port")?;
    }
    endpoint.service = None;
    endpoint.host = authority.host().trim_matches(['[', ']']).into();
    Ok(url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path())))
}

fn cassandra(node: &Node, report: &mut Report) -> Cassandra {
    node.pairs(["username", "password"], report);
    Cassandra {
        endpoint: endpoint(node, report),
        like: node.get("like"),
        username: text(node.at("username")),
        password: secret(node.at("password")),
        keepalive_interval: node.duration("keepalive_interval"),
        keepalive_timeout: node.duration("keepalive_timeout"),
    }
}

fn nats(node: &Node, report: &mut Report) -> Nats {
    node.pairs(["username", "password"], report);
    node.excludes("username", &["token", "nkey", "creds"], report);
    node.excludes("token", &["nkey", "creds"], report);
    node.excludes("nkey", &["creds"], report);
    Nats {
        endpoint: endpoint(node, report),
        like: node.get("like"),
        username: text(node.at("username")),
        password: secret(node.at("password")),
        token: secret(node.at("token")),
        nkey: secret(node.at("nkey")),
        creds: secret(node.at("creds")),
        ping_interval: node.duration("ping_interval"),
    }
}

fn endpoint(node: &Node, report: &mut Report) -> Endpoint {
    let service = object(node.at("service"));
    let tls = node.entry("tls").map(|entry| &entry.node).map(|tls| {
        tls.pairs(["cert", "key"], report);
        let [ca, cert, key] = ["ca", "cert", "key"].map(|key| secret(tls.at(key)));
        Tls { ca, cert, key, server_name: tls.optional("server_name") }
    });
    let host = format!("{}.{}.svc", service.name, service.namespace);
    Endpoint { service: Some(service), host, port: node.get("port"), tls }
}

fn object(node: &Node) -> ObjectName {
    let name = node.text().and_then(|text| ObjectName::parse(text).ok());
    name.unwrap_or(ObjectName { namespace: String::new(), name: String::new() })
}

fn secret(node: &Node) -> Option<SecretRef> {
    let in_cluster = |key| SecretRef::Secret { secret: object(node.at("secret")), key };
    node.optional("env").map(SecretRef::Env).or_else(|| node.optional("key").map(in_cluster))
}

fn text(node: &Node) -> Option<Text> {
    node.text().map(|text| Text::Plain(text.into())).or_else(|| secret(node).map(Text::Secret))
}
