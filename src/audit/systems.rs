//! The systems that need a majority, and how to tell a voter from their other roles.

use super::cluster::Workload;
use super::objects::{Container, Labels, program};

/// A program whose members need a majority.
pub struct System {
    /// Names of its images. A prefix such as `bitnami-`, or one of [`EDITIONS`], may be added.
    images: &'static [&'static str],
    /// Whether a member votes if nothing says what its role is.
    usually_votes: bool,
    /// Name suffixes of the settings that list a member's roles.
    settings: &'static [&'static str],
    /// Roles, commands and flags of voters.
    voters: &'static [&'static str],
    /// Roles, commands and flags of members that do not vote.
    others: &'static [&'static str],
    /// Its image also runs as a client, beside an application.
    sidecar: bool,
    /// The system replicates each piece of data separately, so an even number of members is fine.
    pub ring: bool,
    /// Its usual readiness probe fails while it has no majority.
    pub unready_alone: bool,
    /// It can run with no data of its own, in memory or on another store.
    pub may_keep_nothing: bool,
}

const PLAIN: System = System {
    images: &[],
    usually_votes: true,
    settings: &[],
    voters: &[],
    others: &[],
    sidecar: false,
    ring: false,
    unready_alone: false,
    may_keep_nothing: false,
};
const WAITS: System = System { unready_alone: true, ..PLAIN };
const BY_ROLE: System = System { usually_votes: false, ..PLAIN };

const SYSTEMS: &[System] = &[
    System {
        images: &["cassandra", "cass-management-api", "dse-server", "scylla", "scylladb"],
        ring: true,
        ..PLAIN
    },
    System { images: &["ceph"], voters: &["mon"], ..BY_ROLE },
    System { images: &["clickhouse-keeper", "zookeeper"], ..PLAIN },
    System { images: &["cockroach", "cockroachdb"], ring: true, ..WAITS },
    System { images: &["consul", "nomad"], voters: &["server"], sidecar: true, ..WAITS },
    System {
        images: &["elasticsearch", "opensearch"],
        settings: &["node.roles"],
        voters: &["master", "masters", "manager"],
        others: &["data", "ingest", "coordinating", "client"],
        ..WAITS
    },
    System { images: &["etcd"], others: &["etcdctl", "gateway", "proxy"], sidecar: true, ..WAITS },
    System { images: &["galera", "xtradb-cluster", "rabbitmq", "rqlite", "typesense"], ..WAITS },
    System {
        images: &["kafka", "cp-server"],
        settings: &["process.roles"],
        // Strimzi runs ZooKeeper from Kafka's image.
        voters: &["controller", "zookeeper"],
        ..BY_ROLE
    },
    System { images: &["mariadb", "mysql"], voters: &["galera", "wsrep"], ..BY_ROLE },
    System { images: &["minio", "redpanda"], others: &["gateway"], ring: true, ..PLAIN },
    System { images: &["mongo", "mongodb"], others: &["mongos", "mongosh", "hidden"], ..PLAIN },
    System { images: &["nats"], sidecar: true, may_keep_nothing: true, ..WAITS },
    System {
        images: &["openbao", "vault"],
        voters: &["server"],
        others: &["agent", "proxy"],
        sidecar: true,
        may_keep_nothing: true,
        ..PLAIN
    },
    System { images: &["pd"], ..PLAIN },
    System { images: &["sentinel"], may_keep_nothing: true, ..PLAIN },
    System {
        images: &["redis", "valkey"],
        voters: &["sentinel"],
        may_keep_nothing: true,
        ..BY_ROLE
    },
    System { images: &["yugabyte"], voters: &["master"], ..BY_ROLE },
];

/// Words that may follow a system's name in an image's, as in `mongodb-community-server`.
const EDITIONS: [&str; 11] = [
    "server",
    "community",
    "enterprise",
    "oss",
    "ubi",
    "fips",
    "native",
    "sharded",
    "amd64",
    "arm64",
    "alpine",
];

/// Words in the name of a container that runs a system's image only for the tools in it.
const HELPERS: [&str; 8] =
    ["agent", "backup", "client", "exporter", "metrics", "proxy", "sidecar", "template"];

/// Labels whose value, `true` or `false`, says whether a pod votes.
const VOTER_LABELS: [&str; 2] =
    ["strimzi.io/controller-role", "elasticsearch.k8s.elastic.co/node-master"];

/// How a container is started.
pub struct Settings<'a> {
    /// The words of the container's command and arguments.
    pub words: Vec<&'a str>,
    pub env: Vec<(&'a str, &'a str)>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
}

fn has(text: &str, wanted: &[&str]) -> bool {
    words(text).any(|word| wanted.iter().any(|one| one.eq_ignore_ascii_case(word)))
}

impl System {
    /// The system that an image runs.
    pub fn of(image: &str) -> Option<&'static Self> {
        let mut name = program(image);
        loop {
            let is = |known: &&str| {
                name.strip_suffix(known).is_some_and(|stem| stem.is_empty() || stem.ends_with('-'))
            };
            if let Some(system) = SYSTEMS.iter().find(|system| system.images.iter().any(is)) {
                return Some(system);
            }
            name = name.rsplit_once('-').filter(|(_, last)| EDITIONS.contains(last))?.0;
        }
    }

    fn role_in(&self, text: &str) -> Option<bool> {
        has(text, self.voters).then_some(true).or(has(text, self.others).then_some(false))
    }

    /// Whether a container with these settings votes, or `None` if they do not say.
    pub fn votes_by_settings(&self, given: &Settings) -> Option<bool> {
        let flags = given.words.iter().filter_map(|word| word.split_once('='));
        for (name, value) in given.env.iter().copied().chain(flags) {
            let name = name.to_lowercase().replace(['_', '-'], ".");
            if self.settings.iter().any(|one| name.ends_with(one)) && !value.contains('$') {
                return Some(has(value, self.voters));
            }
            // Elasticsearch before version 8 has a switch for each role.
            if name == "node.master" {
                return value.parse().ok();
            }
        }
        if !self.settings.is_empty() {
            return None;
        }
        // An address or a file may be named after anything, so only commands and flags count.
        let names = given.words.iter().filter_map(|word| word.split('=').next());
        let commands = names.filter(|name| !name.contains([':', '$']));
        let commands = commands.filter_map(|name| name.rsplit('/').next());
        commands.filter(|name| !name.contains('.')).find_map(|name| self.role_in(name))
    }

    fn votes_by_labels(&self, labels: &Labels) -> Option<bool> {
        let plain = VOTER_LABELS.iter().find_map(|key| labels.get(key)?.parse().ok());
        let mut roles = labels.iter().filter(|(key, _)| has(key, &["component", "role"]));
        plain.or_else(|| roles.find_map(|(_, value)| self.role_in(value)))
    }
}

/// A container that votes.
#[derive(Clone, Copy)]
pub struct Voter<'a> {
    pub container: &'a Container,
    pub system: &'static System,
    /// The container's settings, name or labels show that it votes, and not just its image.
    pub by_role: bool,
}

/// The container that makes voters of a workload's pods.
pub fn voter(workload: &Workload) -> Option<Voter<'_>> {
    workload.pod_spec().containers.iter().enumerate().find_map(|(at, container)| {
        let system = System::of(&container.image).filter(|_| !has(&container.name, &HELPERS))?;
        let role = container.zonefall_votes.or_else(|| system.role_in(&container.name));
        let role = role.or_else(|| system.votes_by_labels(&workload.labels));
        // Roles may be set in a file, and then a name such as `search-data` is all there is.
        let suffix = workload.meta.name.rsplit_once('-').filter(|_| !system.settings.is_empty());
        let role = role.or_else(|| system.role_in(suffix?.1));
        let usual = system.usually_votes && (at == 0 || !system.sidecar);
        role.unwrap_or(usual).then_some(Voter { container, system, by_role: role.is_some() })
    })
}
