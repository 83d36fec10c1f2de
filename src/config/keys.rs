//! Every key of `zonefall.yaml`. Validation, defaults, the JSON Schema and the manual read this.

use super::ObjectName;
use super::shape::Need::{Default, OneOf, Optional, Required, Section};
use super::shape::Shape::{self, *};
use super::shape::{Key, key};

pub static ROOT: Shape = Object(&[
    key("cluster", Object(CLUSTER), Section, "Where scenarios run."),
    key(
        "profile",
        Choice(&["nvcf"]),
        Optional,
        "Built-in targets. One of your own replaces the one of its name.",
    ),
    key("stack", List(&Object(LAYER)), Optional, "What to deploy, in order."),
    key(
        "commands",
        Map(&Command),
        Optional,
        "Runbook steps by name. They run in this file's folder, with no shell.",
    ),
    key(
        "targets",
        Map(&Object(TARGET)),
        Optional,
        "What takes traffic, by the name that features use.",
    ),
    key("agent", Object(AGENT), Section, "The pods that send the probes."),
    key(
        "power",
        Object(POWER),
        Optional,
        "Commands that cut and restore a node's power on a cluster that exists. `{node}`, `{zone}` and `{provider_id}` are filled in.",
    ),
    key("guards", Object(GUARDS), Section, "Limits on a cluster that zonefall did not create."),
]);

const CLUSTER: &[Key] = &[
    key(
        "kind",
        Path,
        Optional,
        "A kind config, for a cluster that zonefall creates. Not with `context`.",
    ),
    key(
        "context",
        Text,
        Optional,
        "A kubeconfig context, for a cluster that exists. Not with `kind`.",
    ),
    key("name", NAME, Default("zonefall"), "The kind cluster's name."),
    key(
        "zone_label",
        LABEL,
        Default("topology.kubernetes.io/zone"),
        "The node label that makes a zone. Any will do: a rack, a fault domain.",
    ),
    key(
        "load_images",
        List(&Text),
        Optional,
        "Images to copy from the local engine into the kind cluster.",
    ),
];

const LAYER: &[Key] = &[
    key("helm", Object(HELM), OneOf, "A Helm release."),
    key(
        "manifests",
        List(&Path),
        OneOf,
        "Plain manifests. Their Jobs get the label `zonefall/stack`, and the stack is ready once those are complete.",
    ),
    key("helmfile", Object(HELMFILE), OneOf, "A helmfile to sync."),
];

const HELM: &[Key] = &[
    key("release", NAME, Required, "The release's name."),
    key("chart", Text, Required, "A path, an `oci://` reference, or a name in `repo`."),
    key("namespace", NAME, Default("default"), "The release's namespace."),
    key("values", List(&Path), Optional, "Values files."),
    key(
        "set",
        Values,
        Optional,
        "Values, which keep their spelling. A top-level key is a dotted path; a nested key is taken literally.",
    ),
    key("repo", Text, Optional, "The URL of the chart's repository."),
    key("version", Text, Optional, "The chart's version."),
    key("timeout", Duration, Default("10m"), "How long it may take to become ready."),
];

const HELMFILE: &[Key] = &[
    key("file", Path, Required, "The helmfile."),
    key("environment", Text, Optional, "Helmfile's own environment."),
    key("env", Map(&Anything), Optional, "Environment variables for helmfile."),
];

const TARGET: &[Key] = &[
    key("http", Object(HTTP), OneOf, "An HTTP endpoint."),
    key("cassandra", Object(CASSANDRA), OneOf, "A Cassandra cluster."),
    key("nats", Object(NATS), OneOf, "A NATS cluster with JetStream."),
    key("openbao", Object(OPENBAO), OneOf, "An OpenBao or Vault cluster."),
    key(
        "rate",
        Integer(1..=1000),
        Optional,
        "Probes a second: by default 50 for HTTP and 10 for a store.",
    ),
    key("timeout", Duration, Default("2s"), "When a probe has failed."),
];

const HTTP: &[Key] = &[
    key("service", OBJECT, OneOf, "The Service."),
    key("url", Text, OneOf, "An `http` or `https` URL, in place of `service`, `port` and `path`."),
    key("port", PORT, Optional, "The Service's port: by default 80, or 443 with `tls`."),
    key("path", REQUEST_PATH, Optional, "With its query: by default `/`."),
    key(
        "method",
        Choice(&["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]),
        Default("GET"),
        "The request's method.",
    ),
    key("body", Anything, Optional, "The request's body."),
    key("headers", Map(&TextOrSecret), Optional, "The request's headers."),
    key(
        "status",
        List(&Integer(100..=599)),
        Optional,
        "The statuses that count as success: by default any 2xx.",
    ),
    key(
        "keep_alive",
        Bool,
        Default("false"),
        "Reuse connections. A pooled client settles on the survivor, and hides what new clients see.",
    ),
    TLS,
];

const CASSANDRA: &[Key] = &[
    SERVICE,
    port("9042"),
    key("like", Text, Required, "The keyspace whose replication the probes' own keyspace copies."),
    USERNAME,
    PASSWORD,
    key("keepalive_interval", Duration, Default("1s"), "How often the driver pings a connection."),
    key("keepalive_timeout", Duration, Default("2s"), "How long it waits for the answer."),
    TLS,
];

const NATS: &[Key] = &[
    SERVICE,
    port("4222"),
    key(
        "like",
        Text,
        Required,
        "The stream whose replicas, storage and placement the probes' own stream copies.",
    ),
    USERNAME,
    PASSWORD,
    key("token", Secret, Optional, "A token to log in with."),
    key("nkey", Secret, Optional, "An nkey seed to log in with."),
    key("creds", Secret, Optional, "The text of a `.creds` file to log in with."),
    key("ping_interval", Duration, Default("1s"), "How often the client pings the server."),
    TLS,
];

const OPENBAO: &[Key] =
    &[SERVICE, port("8200"), key("token", Secret, Required, "A token to log in with."), TLS];

const SERVICE: Key = key("service", OBJECT, Required, "The Service.");
const USERNAME: Key = key("username", TextOrSecret, Optional, "The user to log in as.");
const PASSWORD: Key = key("password", Secret, Optional, "That user's password.");
const TLS: Key =
    key("tls", Object(TLS_KEYS), Optional, "Speak TLS. `tls: {}` trusts the system's roots.");

const fn port(default: &'static str) -> Key {
    key("port", PORT, Default(default), "The Service's port.")
}

const TLS_KEYS: &[Key] = &[
    key("ca", Secret, Optional, "The PEM certificates to trust, in place of the system's."),
    key("cert", Secret, Optional, "A PEM client certificate."),
    key("key", Secret, Optional, "Its PEM key."),
    key(
        "server_name",
        Text,
        Optional,
        "The name to expect in the server's certificate: by default the host.",
    ),
];

/// What a [`Shape::Secret`] holds.
pub const SECRET: &[Key] = &[
    key("env", Text, OneOf, "An environment variable of zonefall's."),
    key("secret", OBJECT, OneOf, "A Secret in the cluster."),
    key("key", Text, Optional, "The key in that Secret."),
];

const AGENT: &[Key] = &[key(
    "image",
    Text,
    Optional,
    "An image built from zonefall's Dockerfile: by default one made from the running program.",
)];

const POWER: &[Key] = &[
    key("kill", Command, Required, "Cuts a node's power."),
    key("start", Command, Required, "Restores it."),
];

const GUARDS: &[Key] = &[
    key(
        "max_zones",
        Integer(1..=1000),
        Default("1"),
        "How many zones may be under a fault at once.",
    ),
    key(
        "abort_if_down_for",
        Map(&Duration),
        Optional,
        "By target: heal and stop once it has failed every probe for this long.",
    ),
];

const PORT: Shape = Integer(1..=65535);
const OBJECT: Shape = Checked("`namespace/name`", |text| ObjectName::parse(text).map(drop));
const NAME: Shape = Checked("a name", |text| {
    ensure(super::target::is_name(text), "a name has lower-case letters, digits, `-` and `.`")
});
const LABEL: Shape = Checked("a label's key", |text| {
    let valid = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    ensure(valid, "a label's key has letters, digits, `-`, `_`, `.` and `/`")
});
const REQUEST_PATH: Shape = Checked("a URL's path", |text| {
    let valid = text.starts_with('/') && text.parse::<http::uri::PathAndQuery>().is_ok();
    ensure(valid, "a path starts with `/`, and has `%20` for a space")
});

fn ensure(valid: bool, rule: &str) -> Result<(), String> {
    if valid { Ok(()) } else { Err(rule.into()) }
}
