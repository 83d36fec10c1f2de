//! Cuts pods off from a service of the cluster itself, and proves that from inside their networks.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;

use super::paths::Survey;
use super::{End, LinkTest, proof, route};
use crate::cluster::error::NoEvidence;
use crate::cluster::{Cluster, Observation, full_name, nodes, pods};
use crate::faults::fault::FaultParams;
use crate::faults::on_node::{Answers, Dial};
use crate::faults::victims::Victims;
use crate::faults::{Injection, Injector, Reaction};

/// A NetworkPolicy may keep some of a node's pods from the service, so several are tried.
const MOST_PODS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Dependency {
    Api,
    Dns,
}

/// Where a dependency is.
struct Place {
    /// What pods call.
    service: Vec<SocketAddr>,
    /// What their packets are addressed to, once that is translated.
    addresses: Vec<String>,
    port: u16,
}

impl Dependency {
    fn name(self) -> &'static str {
        if self == Self::Api { "the API server" } else { "DNS" }
    }

    async fn place(self, cluster: &Cluster, survey: &Survey) -> Result<Place> {
        let lacking = || NoEvidence(format!("the cluster has no Service for {}", self.name()));
        let addresses = |service: &Service, port| {
            let all = service.spec.iter().flat_map(|spec| spec.cluster_ips.iter().flatten());
            Vec::from_iter(
                all.flat_map(|one| one.parse()).map(|one: IpAddr| SocketAddr::new(one, port)),
            )
        };
        if self == Self::Dns {
            let all = cluster.within("kube-system").list::<Service>().await?;
            let is_it =
                |one: &&Service| one.labels().get("k8s-app").is_some_and(|name| name == "kube-dns");
            let service = addresses(all.iter().find(is_it).with_context(lacking)?, 53);
            // A pod may have a resolver of its own, or one on its node.
            return Ok(Place {
                service,
                addresses: vec!["0.0.0.0/0".into(), "::/0".into()],
                port: 53,
            });
        }
        let service = survey.services.iter().find(|one| full_name(*one) == "default/kubernetes");
        let slice = survey.slices.iter().find(|one| full_name(*one) == "default/kubernetes");
        let (service, slice) = service.zip(slice).with_context(lacking)?;
        let port = slice.ports.iter().flatten().find_map(|one| one.port).with_context(lacking)?;
        Ok(Place {
            service: addresses(service, 443),
            addresses: pods::endpoints(slice).flat_map(|one| one.addresses.clone()).collect(),
            port: port.try_into()?,
        })
    }

    pub async fn prepare(
        self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<()> {
        let survey = LinkTest::survey(injector, victims, order).await?.survey;
        let Place { addresses, port, .. } = self.place(injector.cluster, &survey).await?;
        let routes = route::to_port((&survey.nodes, &survey.pods), victims, (&addresses, port))?;
        let (entries, posts) = End::all(injector.cluster, routes, order);
        proof::install(injector, entries, posts).await
    }

    pub async fn inject(
        self,
        injector: &mut Injector<'_>,
        victims: &Victims,
        order: &FaultParams,
    ) -> Result<Injection> {
        let (cluster, survey) =
            (injector.cluster, LinkTest::survey(injector, victims, order).await?.survey);
        let (place, ends) = (self.place(cluster, &survey).await?, End::noted(injector, order));
        let names = Vec::from_iter(victims.pods.iter().map(full_name).chain(victims.nodes.clone()));
        let dials = Vec::from_iter(names.iter().map(|victim| self.dials(&survey, &place, victim)));
        let look = || {
            try_join_all(
                ends.iter()
                    .zip(&dials)
                    .map(async |(end, dials)| end.post().dial(cluster, dials.clone()).await),
            )
        };
        let before = look().await?;
        if let Some(index) =
            (0..names.len()).find(|index| !reached(&dials[*index], &before[*index]))
        {
            bail!(NoEvidence(format!(
                "{} gets no answer from {} even before the fault",
                names[index],
                self.name()
            )));
        }
        try_join_all(ends.iter().map(|end| end.begin(cluster, order.dose))).await?;
        let after = look().await?;
        let seen = (0..names.len()).try_for_each(|index| {
            self.judge(&names[index], &dials[index], [&before[index], &after[index]])
        });
        Ok(Injection::new(
            seen.map(|()| format!("{} no longer answers", self.name())),
            Reaction::Nothing,
        ))
    }

    /// From the victim's pods to the Service. For the API, also from their node to a server, as the kubelet calls.
    fn dials(self, survey: &Survey, place: &Place, victim: &str) -> Vec<Dial> {
        let dial = |from: IpAddr, to: SocketAddr, is_service| {
            let (is_lookup, patience) = (self == Self::Dns, Duration::from_secs(1));
            (from.is_ipv4() == to.is_ipv4()).then_some(Dial {
                from,
                to,
                is_service,
                is_lookup,
                count: 5,
                patience,
            })
        };
        let is_hit = |pod: &&Pod| {
            (full_name(*pod) == victim || pods::node(pod) == Some(victim))
                && pods::running(pod).next().is_some()
                && pods::own_addresses(pod).next().is_some()
        };
        let hit = Vec::from_iter(survey.pods.iter().filter(is_hit).take(MOST_PODS));
        let sources = hit.iter().flat_map(|pod| pods::own_addresses(pod));
        let mut all = Vec::from_iter(
            sources
                .flat_map(|from| place.service.iter().filter_map(move |to| dial(from, *to, true))),
        );
        let node = hit.first().and_then(|pod| survey.nodes.get(pods::node(pod)?));
        let server = place.addresses.iter().find_map(|one| one.parse().ok());
        let from = node.into_iter().flat_map(nodes::addresses).flat_map(|one| one.parse());
        all.extend(from.filter_map(|from| dial(from, SocketAddr::new(server?, place.port), false)));
        all
    }

    fn judge(self, victim: &str, dials: &[Dial], [before, after]: [&[Answers]; 2]) -> Observation {
        let looks = || {
            dials
                .iter()
                .zip(before.iter().zip(after))
                .filter(|(_, (before, _))| before.answered > 0)
        };
        if reached(dials, after) {
            Err(format!("{} still answers {victim}", self.name()))
        } else if !looks().any(|(dial, (_, after))| dial.is_service && after.sent > 0) {
            Err(format!("the pods of {victim} that had an answer are gone"))
        } else if looks().any(|(dial, (_, after))| !dial.is_service && after.answered == 0) {
            Err(format!("the kubelet of {victim} has lost {} too", self.name()))
        } else {
            Ok(())
        }
    }
}

/// Whether a pod had an answer.
fn reached(dials: &[Dial], answers: &[Answers]) -> bool {
    dials.iter().zip(answers).any(|(dial, answers)| dial.is_service && answers.answered > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lands_only_if_the_pods_lose_their_answers_and_the_kubelet_keeps_its_own() {
        let to = SocketAddr::from(([10, 0, 0, 1], 443));
        let dial = |is_service| Dial {
            from: to.ip(),
            to,
            is_service,
            is_lookup: false,
            count: 5,
            patience: Duration::ZERO,
        };
        let answers = |(sent, answered)| Answers { sent, answered, ..Answers::default() };
        let seen = |after: [(u16, u16); 2]| {
            Dependency::Api.judge(
                "w",
                &[dial(true), dial(false)],
                [&[(5, 5); 2].map(answers), &after.map(answers)],
            )
        };
        assert_eq!(seen([(5, 0), (5, 5)]), Ok(()));
        for (after, why) in [
            ([(5, 1), (5, 5)], "still answers"),
            ([(0, 0), (5, 5)], "are gone"),
            ([(5, 0), (5, 0)], "kubelet"),
        ] {
            assert!(seen(after).unwrap_err().contains(why), "{after:?}");
        }
    }
}
