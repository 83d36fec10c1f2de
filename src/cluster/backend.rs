//! The calls on which a verdict rests, as a trait, so that the tests can simulate a cluster.
//! Deploying, auditing and saving evidence use the API client directly.

use std::any::Any;
use std::process::Output;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, EvictParams, GetParams, GroupVersionKind, ListParams,
    ObjectList, Patch, PatchParams,
};
use kube::core::Request;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::host::{Program, ProgramError};
use super::spec::ObjectName;
use super::{NAMESPACE, Object, unless_gone};

#[async_trait]
pub trait Backend: Send + Sync {
    /// Fills a list with the objects that the query matches.
    async fn read(&self, query: Query<'_>, into: &mut dyn Objects) -> kube::Result<()>;
    async fn version(&self) -> kube::Result<String>;
    async fn set_cordon(&self, node: &str, cordoned: bool) -> kube::Result<()>;
    /// Deletes a pod. `grace` overrides its grace period, in seconds.
    async fn delete_pod(&self, pod: &Pod, grace: Option<u32>) -> kube::Result<()>;
    async fn evict(&self, pod: &Pod) -> kube::Result<()>;
    /// Sets or removes an annotation on a workload's pods, which starts a rollout.
    async fn annotate_pods(
        &self,
        kind: &str,
        name: &ObjectName,
        annotation: (&str, Option<&str>),
    ) -> kube::Result<()>;
    /// Writes a Secret in zonefall's namespace, or deletes it.
    async fn put_secret(&self, name: &str, secret: Option<Secret>) -> kube::Result<()>;
    /// Runs one of the config's commands to its end.
    async fn run(&self, command: Program) -> Result<Output, ProgramError>;
}

/// One object by its name, or else a list.
pub struct Query<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub params: ListParams,
}

/// A `Vec` of one kind of object.
#[async_trait]
pub trait Objects: Any + Send {
    async fn fetch(&mut self, client: &Client, query: Query<'_>) -> kube::Result<()>;
}

#[async_trait]
impl<K: Object + Resource<DynamicType = ()>> Objects for Vec<K> {
    async fn fetch(&mut self, client: &Client, query: Query<'_>) -> kube::Result<()> {
        let path = Request::new(K::url_path(&(), query.namespace));
        let Some(name) = query.name else {
            let request = path.list(&query.params).map_err(kube::Error::BuildRequest)?;
            return client.request::<ObjectList<K>>(request).await.map(|list| self.extend(list));
        };
        let request = path.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        unless_gone(client.request::<K>(request).await.map(|one| self.push(one)))
    }
}

fn pods(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
}

#[async_trait]
impl Backend for Client {
    async fn read(&self, query: Query<'_>, into: &mut dyn Objects) -> kube::Result<()> {
        into.fetch(self, query).await
    }

    async fn version(&self) -> kube::Result<String> {
        Ok(self.apiserver_version().await?.git_version)
    }

    async fn set_cordon(&self, node: &str, cordoned: bool) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"spec": {"unschedulable": cordoned.then_some(true)}}));
        Api::<Node>::all(self.clone()).patch(node, &PatchParams::default(), &patch).await.map(drop)
    }

    async fn delete_pod(&self, pod: &Pod, grace: Option<u32>) -> kube::Result<()> {
        let how = DeleteParams { grace_period_seconds: grace, ..Default::default() };
        unless_gone(pods(self, pod).delete(&pod.name_any(), &how).await)
    }

    async fn evict(&self, pod: &Pod) -> kube::Result<()> {
        pods(self, pod).evict(&pod.name_any(), &EvictParams::default()).await.map(drop)
    }

    async fn annotate_pods(
        &self,
        kind: &str,
        name: &ObjectName,
        (key, value): (&str, Option<&str>),
    ) -> kube::Result<()> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
        let api = Api::<DynamicObject>::namespaced_with(self.clone(), &name.namespace, &resource);
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}});
        api.patch(&name.name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    async fn put_secret(&self, name: &str, secret: Option<Secret>) -> kube::Result<()> {
        let api = Api::<Secret>::namespaced(self.clone(), NAMESPACE);
        let Some(secret) = secret else {
            return unless_gone(api.delete(name, &DeleteParams::default()).await);
        };
        api.patch(name, &PatchParams::apply("zonefall").force(), &Patch::Apply(secret))
            .await
            .map(drop)
    }

    async fn run(&self, command: Program) -> Result<Output, ProgramError> {
        command.finish().await
    }
}
