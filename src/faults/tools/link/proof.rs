//! The proof of a partition or of a link's fault: the same TCP handshakes between pods, just before
//! it and just after.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};

use super::paths::{Path, PathPlanner, Survey};
use super::route::{self, Route};
use super::{Entry, effect};
use crate::cluster::error::NoEvidence;
use crate::cluster::{Cluster, Observation, full_name};
use crate::faults::fault::FaultParams;
use crate::faults::on_node::{Answers, Dial, Job};
use crate::faults::tools::holder::{self, Holder, Task};
use crate::faults::tools::{helper, power};
use crate::faults::victims::Victims;
use crate::faults::{Injector, JournalEntry, Undo};

/// The handshake timeout before the fault: first with no other fault active, then with one.
const PATIENCE: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

/// A node on which handshakes can begin.
#[derive(Clone, Serialize, Deserialize)]
pub struct DialNode {
    pub node: String,
    /// Set on a cluster whose nodes zonefall cannot exec into.
    pub holder: Option<Holder>,
}

impl DialNode {
    pub fn new(cluster: &Cluster, node: &str) -> Self {
        Self { node: node.into(), holder: cluster.kind.is_none().then(|| Holder::new(node)) }
    }

    pub async fn release(&self, cluster: &Cluster) -> Result<()> {
        let Some(holder) = &self.holder else { return Ok(()) };
        holder.release(cluster).await
    }

    pub(super) async fn dial(&self, cluster: &Cluster, dials: Vec<Dial>) -> Result<Vec<Answers>> {
        let (node, count) = (&self.node, dials.len());
        let answer = match &self.holder {
            Some(holder) => holder.dial(cluster, &dials).await?,
            None => helper::run(power::engine(cluster)?, node, &Job::Dial(dials)).await?,
        };
        let answers: Vec<_> =
            serde_json::from_str(&answer).with_context(|| format!("on {node}: {answer}"))?;
        ensure!(answers.len() == count, "on {node}: {answer}");
        Ok(answers)
    }
}

/// A snapshot of the cluster for one network fault, with the fault's victims and parameters.
pub struct LinkTest<'a> {
    pub(super) survey: Survey,
    victims: &'a Victims,
    order: &'a FaultParams,
}

impl<'a> LinkTest<'a> {
    pub async fn survey(
        injector: &Injector<'_>,
        victims: &'a Victims,
        order: &'a FaultParams,
    ) -> Result<Self> {
        let (cluster, everything) = (injector.cluster, ListParams::default());
        let (nodes, pods, mut services, mut slices) = tokio::try_join!(
            cluster.nodes(),
            async { Ok(Api::all(cluster.client.clone()).list(&everything).await?.items) },
            cluster.list::<Service>(),
            cluster.list::<EndpointSlice>(),
        )?;
        // Add the API server's Service as a fallback, since no fault touches its endpoints.
        if !services.iter().any(|service| full_name(service) == "default/kubernetes") {
            services.extend(cluster.api("default").get_opt("kubernetes").await?);
            slices.extend(cluster.within("default").list::<EndpointSlice>().await?);
        }
        let namespaces = injector.config.namespaces();
        let out = earlier(injector, order).iter().filter(|entry| entry.undo.is_outage());
        let lost = out.filter_map(|entry| entry.victim.clone()).collect();
        let survey = Survey { nodes, pods, services, slices, namespaces, lost };
        Ok(Self { survey, victims, order })
    }

    pub fn routes(&self) -> Result<Vec<(String, Route)>> {
        let Survey { nodes, pods, .. } = &self.survey;
        route::of((nodes, pods), self.victims, self.order.peers.as_ref())
    }

    fn scene(&self) -> PathPlanner<'_> {
        PathPlanner::new(&self.survey, self.victims, self.order.peers.as_ref())
    }

    /// Journals the fault's entries, and prepares the victims' nodes and a witness node on the far side.
    pub async fn prepare(
        &self,
        injector: &mut Injector<'_>,
        entries: Vec<(String, impl Serialize)>,
        mut posts: Vec<(DialNode, Task)>,
    ) -> Result<()> {
        let (cluster, Victims { label, .. }) = (injector.cluster, self.victims);
        let Some(witness) = self.scene().witness().map(|node| DialNode::new(cluster, node)) else {
            bail!(NoEvidence(format!("nobody is left for {label} to have a link to")))
        };
        posts.push((witness.clone(), Task::default()));
        let victim = self.victims.names().into_iter().next().unwrap_or_default();
        injector.note([(victim, Entry::DismissWitness(witness))]).await?;
        install(injector, entries, posts).await
    }

    /// Measures the paths, injects the fault, measures again, and judges the difference.
    pub async fn prove(
        &self,
        injector: &mut Injector<'_>,
        mut posts: Vec<DialNode>,
        fault: impl Future<Output = Result<()>>,
    ) -> Result<Observation<String>> {
        let (cluster, order, dose) = (injector.cluster, self.order, self.order.dose);
        let witness = injector.noted(order).find_map(Entry::witness);
        let witness = witness.context("the fault has not been prepared")?;
        posts.push(witness.clone());

        let is_second = earlier(injector, order).iter().any(|entry| entry.undo.is_harm());
        let first = self.scene().paths(&witness.node).into_iter().filter_map(|path| {
            let dial = effect::first_dial(dose, &path, PATIENCE[usize::from(is_second)])?;
            Some((path, (), dial))
        });
        let before = look(cluster, &posts, first.collect()).await?;
        let before = before.into_iter().map(|(path, (), answers)| (path, answers)).collect();
        fault.await?;
        let mut looks = look(cluster, &posts, effect::second_dials(dose, before)).await?;

        let victims = self.victims.names();
        if effect::judge(dose, &victims, &looks).is_err() {
            // A quick readiness probe may have changed a Service's endpoints between the looks.
            let now = Self::survey(injector, self.victims, order).await?;
            let paths = now.scene().paths(&witness.node);
            looks.retain(|(path, ..)| !path.is_service() || paths.contains(path));
        }
        witness.release(cluster).await?;
        let is_witness = |entry: &JournalEntry| matches!(&entry.undo, Undo::Fault(fault) if fault.typed().and_then(Entry::witness).is_some());
        injector.journal.strike(is_witness).await?;
        Ok(effect::judge(dose, &victims, &looks))
    }
}

/// Journals a fault's entries, and puts on each node what will do its task.
pub(super) async fn install(
    injector: &mut Injector<'_>,
    entries: Vec<(String, impl Serialize)>,
    posts: Vec<(DialNode, Task)>,
) -> Result<()> {
    let cluster = injector.cluster;
    let mut nodes: Vec<_> = posts.iter().map(|(post, _)| post.node.clone()).collect();
    nodes.sort();
    nodes.dedup();
    let image = match cluster.kind {
        Some(_) => helper::provide(injector, &nodes).await.map(|()| String::new())?,
        None => holder::provide(injector, &nodes).await?,
    };
    injector.note(entries).await?;
    let holders = posts.iter().filter_map(|(post, task)| Some((post.holder.as_ref()?, task)));
    try_join_all(holders.map(|(holder, task)| holder.launch(cluster, &image, task))).await.map(drop)
}

fn earlier<'a>(injector: &'a Injector<'_>, order: &FaultParams) -> &'a [JournalEntry] {
    &injector.journal.entries()[..order.earlier]
}

/// Tries all paths at once, each from its own node, and puts the answers in the place of the dials.
async fn look<T>(
    cluster: &Cluster,
    posts: &[DialNode],
    paths: Vec<(Path, T, Dial)>,
) -> Result<Vec<(Path, T, Answers)>> {
    let mut by_post = BTreeMap::<_, Vec<_>>::new();
    for one in paths {
        let post = posts.iter().position(|post| post.node == one.0.node);
        by_post.entry(post.context("a path begins on no post")?).or_default().push(one);
    }
    let each = by_post.into_iter().map(async |(post, paths)| {
        let dials = paths.iter().map(|(.., dial)| *dial).collect();
        let answers = posts[post].dial(cluster, dials).await?;
        anyhow::Ok(paths.into_iter().zip(answers).map(|((path, kept, _), got)| (path, kept, got)))
    });
    Ok(try_join_all(each).await?.into_iter().flatten().collect())
}
