//! The Lease that keeps two runs apart.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::{self, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, PostParams};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Cluster, NAMESPACE, namespace, unless_gone};

const NAME: &str = "zonefall";
const RENEWAL: Duration = Duration::from_secs(3);
/// A lease that has not been renewed for this long belongs to a run that died.
const LAPSE: Duration = Duration::from_secs(15);

/// The right to disturb a cluster.
pub struct Lease {
    cluster: Cluster,
    lost: CancellationToken,
    renewer: JoinSet<()>,
}

impl Lease {
    /// Takes the lease. Waits for that of a dead run to lapse, and fails if a live run holds it.
    pub async fn take(cluster: &Cluster) -> Result<Self> {
        namespace::ensure(cluster, NAMESPACE).await?;
        let api = cluster.api::<v1::Lease>(NAMESPACE);
        let holder = format!("process {} ({:08x})", std::process::id(), fastrand::u32(..));
        let mut lease = v1::Lease::default();
        lease.metadata.name = Some(NAME.into());
        lease.spec = Some(spec(&holder));
        let taken = match api.get_opt(NAME).await? {
            None => api.create(&PostParams::default(), &lease).await,
            Some(held) => {
                wait_for_expiry(&api, &held).await?;
                lease.metadata = held.metadata;
                api.replace(NAME, &PostParams::default(), &lease).await
            }
        };
        taken.context("could not take the cluster's lease; another run may be starting")?;
        let lost = CancellationToken::new();
        let mut renewer = JoinSet::new();
        renewer.spawn(renew(api, holder, lost.clone()));
        Ok(Self { cluster: cluster.clone(), lost, renewer })
    }

    /// Fails if a live run holds the lease. A cluster that does not answer has no such run.
    pub async fn expect_free(cluster: &Cluster) -> Result<()> {
        let api = cluster.api::<v1::Lease>(NAMESPACE);
        match tokio::time::timeout(LAPSE, api.get_opt(NAME)).await {
            Ok(Ok(Some(held))) => wait_for_expiry(&api, &held).await,
            _ => Ok(()),
        }
    }

    /// Resolves when another run takes over the lease, which can happen while this run is cut off.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }

    /// Releases the lease. With `tidy`, also deletes the namespaces that zonefall added to another's cluster.
    pub async fn release(mut self, tidy: bool) -> Result<()> {
        self.renewer.shutdown().await;
        if self.lost.is_cancelled() {
            return Ok(());
        }
        let now = DeleteParams::default();
        unless_gone(self.cluster.api::<v1::Lease>(NAMESPACE).delete(NAME, &now).await)?;
        if tidy && self.cluster.kind.is_none() {
            namespace::remove_ours(&self.cluster).await?;
        }
        Ok(())
    }
}

fn spec(holder: &str) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(holder.into()),
        lease_duration_seconds: LAPSE.as_secs().try_into().ok(),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..Default::default()
    }
}

/// Waits for `held` to expire, and fails if it is renewed. This polls instead of trusting `renewTime`,
/// because the holder's clock may be skewed.
async fn wait_for_expiry(api: &Api<v1::Lease>, held: &v1::Lease) -> Result<()> {
    let watch = async {
        for _ in 0..LAPSE.as_secs() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if api.get_opt(NAME).await?.map(|now| now.spec) != Some(held.spec.clone()) {
                let holder = held.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
                bail!(
                    "another zonefall run is using this cluster: {}",
                    holder.unwrap_or("unnamed")
                );
            }
        }
        Ok(())
    };
    crate::cluster::host::progress::during("waiting for an earlier run's lease to lapse", watch)
        .await
}

async fn renew(api: Api<v1::Lease>, holder: String, lost: CancellationToken) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        // If the API server is away, nobody else can take the lease either.
        let Ok(lease) = api.get_opt(NAME).await else { continue };
        let ours = |lease: &v1::Lease| {
            lease.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&holder))
        };
        let Some(mut lease) = lease.filter(ours) else { return lost.cancel() };
        lease.spec = Some(spec(&holder));
        let _ = api.replace(NAME, &PostParams::default(), &lease).await;
    }
}
