//! The cluster under test: how to reach it, what is in it, and how to wait for it.

pub mod agent_pod;
pub mod backend;
mod client;
pub mod deploy;
pub mod disk;
pub mod dns;
mod engine;
pub mod environment;
pub mod error;
pub mod explain;
#[cfg(test)]
pub(crate) mod fake;
pub mod host;
mod images;
pub mod inotify;
mod kind;
mod lease;
pub mod namespace;
pub mod network_policy;
pub mod nodes;
pub mod pods;
pub mod quantity;
pub mod readiness;
pub mod rights;
pub mod secrets;
pub mod selector;
pub mod size;
pub mod spec;
pub mod tunnel;
mod wait;
pub mod watch;
pub mod workloads;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Debug;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::config::Kubeconfig;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use backend::{Backend, Objects, Query};
use error::{BadInput, listing};
use host::Program;
use spec::Spec;

pub use engine::Engine;
pub(crate) use images::full_image_name;
pub use kind::KindCluster;
pub use lease::Lease;
pub use namespace::{NAMESPACE, PRIVILEGED_NAMESPACE};

pub use wait::{Observation, Timeout, nothing_in};
pub use watch::Watch;

/// The namespaces of what Kubernetes and kind themselves run beside the stack.
pub const NOT_THE_STACK: [&str; 2] = ["kube-system", "local-path-storage"];

/// A kind of object that lives in a namespace.
pub trait Namespaced: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Object {}
impl<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Object> Namespaced for K {}

/// What kube asks of an object that it lists or watches.
pub trait Object: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

/// A connection to a cluster. Every read goes to the API server: a cache that had silently gone
/// stale would pass checks.
#[derive(Clone)]
pub struct Cluster {
    pub backend: Arc<dyn Backend>,
    pub client: Client,
    pub context: String,
    pub spec: Arc<Spec>,
    /// Whether zonefall created the cluster, which allows more faults.
    pub is_own: bool,
    /// The containers of a cluster that zonefall created.
    pub kind: Option<KindCluster>,
    /// Where the stack lives, on a cluster that holds other things too. Empty: everywhere.
    namespaces: BTreeSet<String>,

    /// `KUBECONFIG` for other programs.
    kubeconfig: OsString,
    /// The first file of `kubeconfig`, which makes our context their current one.
    _chooser: Option<Arc<NamedTempFile>>,
    /// Signals each change that a [`Watch`] sees.
    changes: tokio::sync::watch::Sender<()>,
}

impl Cluster {
    /// A cluster that zonefall did not create.
    pub fn new(client: Client, context: &str, spec: &Spec) -> Self {
        Self {
            backend: Arc::new(client.clone()),
            client,
            context: context.into(),
            spec: Arc::new(spec.clone()),
            is_own: false,
            kind: None,
            namespaces: spec.namespaces(),
            kubeconfig: OsString::new(),
            _chooser: None,
            changes: Default::default(),
        }
    }

    /// Connects to a running kind cluster of ours.
    pub async fn own(kind: KindCluster, config: &Spec) -> Result<Self> {
        let path = kind.export_kubeconfig().await?;
        let context = kind.context();
        let cluster = Self::new(
            client::open(Kubeconfig::read_from(&path)?, &context).await?,
            &context,
            config,
        );
        let (kind, namespaces) = (Some(kind), BTreeSet::new());
        Ok(Self { is_own: true, kind, namespaces, kubeconfig: path.into(), ..cluster })
    }

    /// Connects to a context of the user's kubeconfig.
    pub async fn existing(context: &str, config: &Spec) -> Result<Self> {
        let unknown = |why| BadInput(format!("there is no kubeconfig context `{context}`; {why}"));
        let theirs = Kubeconfig::read();
        let is_theirs = theirs.iter().flat_map(|all| &all.contexts).any(|one| one.name == context);
        // `up` writes nothing to the user's kubeconfig, so its cluster's context is in a file of its own.
        if let Some(path) = KindCluster::kubeconfig_of(context).filter(|_| !is_theirs) {
            let client = client::open(Kubeconfig::read_from(&path)?, context).await?;
            return Ok(Self { kubeconfig: path.into(), ..Self::new(client, context, config) });
        }
        let theirs = theirs.map_err(|error| unknown(client::without_excerpt(&error)))?;
        let known: Vec<_> = theirs.contexts.iter().map(|named| named.name.as_str()).collect();
        if !is_theirs {
            return Err(unknown(format!("the known ones are: {}", listing(known))).into());
        }
        let mut chooser = NamedTempFile::new()?;
        let choice =
            serde_json::json!({"apiVersion": "v1", "kind": "Config", "current-context": context});
        write!(chooser, "{choice}")?;
        let files: Vec<PathBuf> =
            match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
                Some(list) => std::env::split_paths(&list).flat_map(std::path::absolute).collect(),
                None => std::env::home_dir().iter().map(|home| home.join(".kube/config")).collect(),
            };
        Ok(Self {
            kubeconfig: std::env::join_paths([chooser.path().into()].into_iter().chain(files))?,
            _chooser: Some(Arc::new(chooser)),
            ..Self::new(client::open(theirs, context).await?, context, config)
        })
    }

    /// Connects to the named context, or else to the config's cluster. Returns `None` if that is
    /// a kind cluster that does not exist. The kubeconfig's current context is never used.
    pub async fn find(config: &Spec, context: Option<&str>) -> Result<Option<Self>> {
        if let Some(context) = context.or(config.cluster.context.as_deref()) {
            return Self::existing(context, config).await.map(Some);
        }
        if config.cluster.kind.is_none() {
            return Err(no_cluster().into());
        }
        let kind = KindCluster::named(&config.cluster.name).await?;
        match kind.existing().await? {
            Some(_) => Self::own(kind, config).await.map(Some),
            None => Ok(None),
        }
    }

    /// A program such as helm or kubectl, aimed at this cluster.
    pub fn program(&self, program: &str) -> Program {
        Program::new(program)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HELM_KUBECONTEXT", &self.context)
    }

    /// One of the config's commands.
    pub fn command(&self, name: &str) -> Result<Program> {
        let words = self.spec.commands.get(name).and_then(|words| words.split_first());
        let (program, args) =
            words.ok_or_else(|| BadInput(format!("the config has no command `{name}`")))?;
        Ok(self.program(program).args(args).dir(&self.spec.dir))
    }

    /// The objects of one namespace.
    pub fn api<K: Namespaced>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// The objects in the stack's namespaces.
    pub async fn list<K: Namespaced>(&self) -> Result<Vec<K>> {
        let mut all = Vec::new();
        for namespace in self.scopes() {
            all.extend(self.select::<K>(namespace, ListParams::default()).await?);
        }
        Ok(all)
    }

    /// The objects that match, in one namespace or in all.
    pub async fn select<K>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
    ) -> kube::Result<Vec<K>>
    where
        Vec<K>: Objects,
    {
        let mut found = Vec::new();
        self.backend.read(Query { namespace, name: None, params }, &mut found).await?;
        Ok(found)
    }

    pub async fn get<K>(&self, namespace: Option<&str>, name: &str) -> kube::Result<Option<K>>
    where
        Vec<K>: Objects,
    {
        let (mut found, params) = (Vec::new(), ListParams::default());
        self.backend.read(Query { namespace, name: Some(name), params }, &mut found).await?;
        Ok(found.pop())
    }

    /// The stack's namespaces. `None` stands for all of them.
    fn scopes(&self) -> Vec<Option<&str>> {
        let named = self.namespaces.iter().map(|name| Some(name.as_str()));
        named.chain(self.namespaces.is_empty().then_some(None)).collect()
    }
}

/// [`Cluster::find`]'s cluster, which must exist.
pub async fn connect(config: &Spec, context: Option<&str>) -> Result<Cluster> {
    let down =
        || BadInput(format!("the cluster `{}` is not up; run `zonefall up`", config.cluster.name));
    Ok(Cluster::find(config, context).await?.ok_or_else(down)?)
}

/// The error for a config that names no cluster.
pub fn no_cluster() -> BadInput {
    BadInput(
        "no cluster is named; set `cluster.kind` or `cluster.context` in the config, or pass \
         --context. The kubeconfig's current context is never used"
            .into(),
    )
}

/// An object's `namespace/name`.
pub fn full_name(object: &impl Resource) -> String {
    let meta = object.meta();
    let [namespace, name] =
        [&meta.namespace, &meta.name].map(|part| part.as_deref().unwrap_or_default());
    format!("{namespace}/{name}")
}

/// Treats "not found" as done, for a call that removes or restores something.
pub fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}
