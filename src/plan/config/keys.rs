//! Every key of `zonefall.yaml`. Validation, defaults, the JSON Schema and the manual read this.

use super::shape::Need::{Default, OneOf, Optional, Required, Section};
use super::shape::Shape;
use super::shape::Shape::*;
use super::shape::{Key, key};
use crate::cluster::spec::{LARGE_DISK, ObjectName, is_name};
use crate::model::history::MAX_RATE;
use crate::plan::targets::{CLIENT, TargetKind};

/// The config's schema, with a key for each of `kinds`. It leaks its memory, so build it once.
pub fn root(kinds: &[&'static TargetKind]) -> Shape {
    let kinds = kinds.iter().map(|kind| key(kind.name, Object(kind.keys), OneOf, kind.doc));
    let target = Object(Vec::from_iter(kinds.chain([RATE, TIMEOUT, CLIENT])).leak());
    Object(vec![
    key("cluster", Object(CLUSTER), Section, "Where scenarios run."),
    key(
        "profile",
        Choice(&["nvcf"]),
        Optional,
        "Built-in targets. One of your own replaces the one of its name.",
    ),
    key("stack", List(&Object(LAYER)), Optional, "What to deploy, in order."),
    key(
        "back_within",
        Duration,
        Optional,
        "How long the stack may take to be ready after a heal, or in `the stack is ready`, by default 5m. A stack that takes longer fails the scenario.",
    ),
    key(
        "commands",
        Map(&Command),
        Optional,
        "Runbook steps by name. They run in this file's folder, with no shell.",
    ),
    key(
        "healthy",
        List(&Text),
        Optional,
        "The names of `commands` that must succeed for the stack to count as ready. A scenario that leaves one failing is the one that fails.",
    ),
    key(
        "targets",
        Map(Box::leak(Box::new(target))),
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
    key("guards", Object(GUARDS), Section, "Limits on a cluster that zonefall did not create."), ].leak())
}

const RATE: Key = key(
    "rate",
    Integer(1..=MAX_RATE),
    Optional,
    "Probes a second: by default 10 for a target that takes writes, and 50 for any other.",
);
const TIMEOUT: Key = key("timeout", Duration, Default("2s"), "When a probe has failed.");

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
    key(
        "disk",
        Checked(SIZE_OR_FALSE, |text| disk(text).map(drop)),
        Optional,
        "The size of the disk under each kind worker's claims, by default `256Gi`. It takes only the space that is used. With `false` the workers have no disks, and a killed node keeps what it had not synced.",
    ),
    key(
        "node",
        Object(NODE),
        Optional,
        "The size of each kind worker, to the scheduler and in fact. By default each has the whole machine.",
    ),
];

const NODE: &[Key] = &[
    key(
        "cpu",
        Checked(CORES, |text| crate::plan::input::cores(text).map(drop)),
        Optional,
        "What its pods can use together, such as `500m` or `2`.",
    ),
    key(
        "memory",
        Checked("a size", |text| crate::plan::input::memory(text).map(drop)),
        Optional,
        "What its pods can use together, such as `2Gi`.",
    ),
];

/// Describes the value of `cluster.node.cpu`. The JSON Schema matches on this text to allow a number.
pub const CORES: &str = "a number of cores";

/// Describes the value of `cluster.disk`. The JSON Schema matches on this text to allow a boolean.
pub const SIZE_OR_FALSE: &str = "a size, or false";

/// Reads `cluster.disk`, in bytes. It is `None` if the disks are switched off.
pub fn disk(text: &str) -> Result<Option<u64>, String> {
    match &*text.to_lowercase() {
        "false" | "no" | "off" => Ok(None),
        "true" | "yes" | "on" => Ok(Some(LARGE_DISK)),
        _ => {
            crate::plan::input::size(text).map(Some).map_err(|why| format!("{why}, or write false"))
        }
    }
}

const LAYER: &[Key] = &[
    key("helm", Object(HELM), OneOf, "A Helm release."),
    key(
        "manifests",
        List(&Path),
        OneOf,
        "Plain manifests. Their Jobs get the label `zonefall/stack`, and the stack is ready once those are complete.",
    ),
    key("helmfile", Object(HELMFILE), OneOf, "A helmfile to sync."),
    key(
        "kustomize",
        List(&Path),
        OneOf,
        "Folders with a kustomization, applied as `manifests` are.",
    ),
    key(
        "command",
        Command,
        OneOf,
        "A program that seeds or unseals a store, say. It runs in this file's folder, with no shell.",
    ),
    key(
        "namespace",
        NAME,
        Optional,
        "Beside `manifests` or `kustomize`: the namespace of objects that name none. It is created if need be.",
    ),
    key(
        "timeout",
        Duration,
        Optional,
        "Beside `manifests` or `kustomize`: wait this long for the stack to be ready before going on. Beside `command`: how long it may take, by default 10m.",
    ),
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

pub const HEADERS: Key =
    key("headers", Map(&TextOrSecret), Optional, "The headers of every request.");
pub const SERVICE: Key = key("service", OBJECT, Required, "The Service.");
pub const USERNAME: Key = key("username", TextOrSecret, Optional, "The user to log in as.");
pub const PASSWORD: Key = key("password", Secret, Optional, "That user's password.");
pub const TLS: Key =
    key("tls", Object(TLS_KEYS), Optional, "Speak TLS. `tls: {}` trusts the system's roots.");

pub const fn port(default: &'static str) -> Key {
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

const AGENT: &[Key] = &[
    key(
        "image",
        Text,
        Optional,
        "An image built from zonefall's Dockerfile: by default one made from the running program.",
    ),
    key(
        "image_pull_secrets",
        List(&Text),
        Optional,
        "Secrets that pull it. They must be in the namespace `zonefall`, and for faults of a node also in `zonefall-privileged`.",
    ),
    key(
        "node_selector",
        Map(&Anything),
        Optional,
        "Labels that an agent's node must have. A zone with no such node has no client.",
    ),
    key(
        "labels",
        Map(&Anything),
        Optional,
        "More labels for the pods, such as a mesh or a NetworkPolicy asks for.",
    ),
    key("annotations", Map(&Anything), Optional, "Annotations for the pods."),
];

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

pub const PORT: Shape = Integer(1..=65535);
pub const OBJECT: Shape = Checked("`namespace/name`", |text| ObjectName::parse(text).map(drop));
const NAME: Shape = Checked("a name", |text| {
    ensure(is_name(text), "a name has lower-case letters, digits, `-` and `.`")
});
const LABEL: Shape = Checked("a label's key", |text| {
    let valid = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    ensure(valid, "a label's key has letters, digits, `-`, `_`, `.` and `/`")
});
pub const REQUEST_PATH: Shape = Checked("a URL's path", |text| {
    let valid = text.starts_with('/') && text.parse::<http::uri::PathAndQuery>().is_ok();
    ensure(valid, "a path starts with `/`, and has `%20` for a space")
});

pub fn ensure(valid: bool, rule: &str) -> Result<(), String> {
    if valid { Ok(()) } else { Err(rule.into()) }
}
