//! The set-up steps. What they leave is the scenario's baseline.

use anyhow::{Result, bail};

use super::scenario::Scenario;
use crate::cluster::{Timeout, pods};
use crate::config::Values;
use crate::deploy::helm::Mode;
use crate::deploy::{READY, manifests};
use crate::error::{BadInput, NoEvidence, describe, listing};
use crate::fault::Undo;
use crate::host::clock;
use crate::steps::{SetUp, Subject};

impl Scenario {
    pub async fn set_up(&mut self, set_up: SetUp) -> Result<()> {
        let changes = set_up != SetUp::Ready;
        let deploys = matches!(set_up, SetUp::Deployed { .. } | SetUp::FreshInstall { .. });
        let result = match set_up {
            SetUp::Ready => self.until_ready().await,
            SetUp::Deployed { values, wait } => self.deploy_with(values, wait).await,
            SetUp::Manifests(file) => self.apply(file).await,
            SetUp::FreshInstall { release, version, values } => {
                self.install_fresh(&release, version, values).await
            }
            SetUp::ShareNode(subject) => self.share_node(&subject).await,
        };
        if deploys && self.owns_the_install() {
            self.site.describe(&self.run).await?;
        }
        if changes {
            self.calm_since = clock::now();
        }
        // A stack that never became ready has not been tested.
        result.map_err(Timeout::as_no_evidence)
    }

    /// Whether it has installed a release, which goes when it ends.
    pub fn owns_the_install(&self) -> bool {
        self.journal.entries().iter().any(|entry| matches!(entry.undo, Undo::Uninstall { .. }))
    }

    async fn until_ready(&mut self) -> Result<()> {
        self.cluster().until_ready(READY).await?;
        self.until_stores_are_whole().await
    }

    /// Makes sure that the releases go back to what they are now.
    pub async fn guard_releases(&mut self) -> Result<()> {
        let mut undos = Vec::new();
        for release in self.stack().every_release().await? {
            let (name, namespace) = (release.helm.release.clone(), release.helm.namespace.clone());
            let known = |undo: &Undo| match undo {
                Undo::RollBack { release, namespace: home, .. }
                | Undo::Uninstall { release, namespace: home } => {
                    (release, home) == (&name, &namespace)
                }
                _ => false,
            };
            match release.latest().await? {
                _ if self.journal.entries().iter().any(|entry| known(&entry.undo)) => {}
                None => undos.push(Undo::Uninstall { release: name, namespace }),
                Some(latest) => undos.push(Undo::RollBack {
                    release: name,
                    namespace,
                    revision: latest.revision,
                }),
            }
        }
        for undo in undos {
            self.journal.note_set_up(undo).await?;
        }
        self.site.has_drifted();
        Ok(())
    }

    async fn deploy_with(&mut self, values: Values, wait: bool) -> Result<()> {
        self.guard_releases().await?;
        self.values.extend(values);
        self.stack()
            .deploy(&self.values, if wait { Mode::Wait } else { Mode::Apply })
            .await
            .map_err(not_deployed)?;
        if wait { self.cluster().until_ready(READY).await } else { Ok(()) }
    }

    async fn apply(&mut self, file: std::path::PathBuf) -> Result<()> {
        let before = manifests::Before::of(self.cluster(), &file).await;
        let before = before
            .map_err(|error| BadInput(format!("{}: {}", file.display(), describe(&error))))?;
        self.journal.note_set_up(Undo::RestoreManifests { before }).await?;
        manifests::apply(self.cluster(), &[file]).await.map_err(not_deployed)
    }

    async fn install_fresh(
        &mut self,
        name: &str,
        version: Option<String>,
        values: Values,
    ) -> Result<()> {
        let (run, site) = (self.run.clone(), self.site.clone());
        let releases = run.stack(&site.cluster).releases(&values);
        let known = listing(releases.iter().map(|release| &release.helm.release));
        let Some(mut release) = releases.into_iter().find(|release| release.helm.release == name)
        else {
            bail!(BadInput(format!("the config has no release `{name}`; it has: {known}")));
        };
        release.helm.version = version.or(release.helm.version);
        self.journal
            .note_set_up(Undo::Uninstall {
                release: name.into(),
                namespace: release.helm.namespace.clone(),
            })
            .await?;
        self.values = values;
        release.install_fresh(Mode::Wait).await.map_err(not_deployed)?;
        site.cluster.until_ready(READY).await
    }

    async fn share_node(&mut self, subject: &Subject) -> Result<()> {
        let group = self.cluster().group(&self.run.config, subject).await?;
        let mut homes: Vec<_> =
            group.pods.iter().filter_map(pods::node).map(String::from).collect();
        homes.dedup();
        let home = self
            .rng
            .choice(homes)
            .ok_or_else(|| NoEvidence(format!("\"{subject}\" has no pod on any node")))?;
        for controller in &group.controllers {
            let wanted = vec![home.clone(); usize::try_from(controller.desired)?];
            self.injector().place(&controller.name, &wanted).await?;
        }
        let moved = self.cluster().group(&self.run.config, subject).await?.pods;
        if !moved.iter().all(|pod| pods::node(pod) == Some(&home)) {
            bail!(NoEvidence(format!("the pods of \"{subject}\" did not all move to {home}")));
        }
        Ok(())
    }
}

/// A stack that does not deploy has not been tested, but the next scenario may well run.
pub fn not_deployed(error: anyhow::Error) -> anyhow::Error {
    let missing = matches!(error.downcast_ref(), Some(crate::host::ProgramError::Missing { .. }));
    if missing || error.is::<BadInput>() { error } else { NoEvidence(describe(&error)).into() }
}
