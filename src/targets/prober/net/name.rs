//! Re-resolves a name in the background, so that no probe waits for DNS.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::net::lookup_host;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use crate::plan::config::Endpoint;

/// Time is counted in ticks, so that an agent which was frozen has lost only one.
const TICK: Duration = Duration::from_millis(250);
/// The ticks between lookups while all is well.
const ROUTINE: u32 = 8;
/// How many ticks a real client's DNS cache is assumed to last.
const CACHED: u32 = 40;
/// Limits concurrent lookups, because each holds a thread until the resolver gives up.
const MOST_LOOKUPS: usize = 64;

/// A host, and what it last resolved to.
pub struct Name {
    endpoint: Endpoint,
    resolved: watch::Sender<Resolved>,
    turn: AtomicUsize,
}

struct Resolved {
    /// Never empty.
    addresses: Vec<SocketAddr>,
    /// Lookups have failed for longer than `CACHED`.
    is_lost: bool,
}

impl Name {
    /// `addresses` are of one family, and there is at least one.
    pub fn new(endpoint: Endpoint, addresses: Vec<SocketAddr>) -> Self {
        let resolved = watch::Sender::new(Resolved { addresses, is_lost: false });
        Self { endpoint, resolved, turn: AtomicUsize::new(0) }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.resolved.borrow().addresses.clone()
    }

    /// Where a new connection goes: to each address in turn.
    pub fn next(&self) -> Result<SocketAddr> {
        let Resolved { addresses, is_lost } = &*self.resolved.borrow();
        if *is_lost {
            bail!("the name {} does not resolve", self.endpoint.host);
        }
        Ok(addresses[self.turn.fetch_add(1, Relaxed) % addresses.len()])
    }

    /// Keeps the addresses up to date, because those of a headless Service change with its pods.
    pub async fn follow(&self) {
        let resolver = tokio::fs::read_to_string("/etc/resolv.conf").await.unwrap_or_default();
        let (port, full) = (self.endpoint.port, in_full(&self.endpoint, &resolver));
        self.follow_by(TICK, full, move |host| async move { resolve(&host, port).await }).await;
    }

    /// Retries an unanswered lookup at each tick: a lost packet delays a lookup by 5 s, and a dead DNS pod
    /// drops its share of the queries.
    async fn follow_by<F>(
        &self,
        tick: Duration,
        full: Option<String>,
        look_up: impl Fn(String) -> F,
    ) where
        F: Future<Output = Result<Vec<SocketAddr>>>,
    {
        let host = &self.endpoint.host;
        if host.parse::<IpAddr>().is_ok() {
            return;
        }
        let mut ticks = interval(tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut lookups = FuturesUnordered::new();
        let mut since_answer = 0_u32;
        loop {
            tokio::select! {
                biased;
                Some(answer) = lookups.next() => if let Ok(found) = answer {
                    since_answer = 0;
                    self.learn(found);
                },
                _ = ticks.tick() => {
                    since_answer += 1;
                    if since_answer >= ROUTINE && lookups.len() < MOST_LOOKUPS {
                        let is_retry = !since_answer.is_multiple_of(ROUTINE);
                        let spelling = full.as_ref().filter(|_| is_retry).unwrap_or(host);
                        lookups.push(look_up(spelling.clone()));
                    }
                    if since_answer == ROUTINE + CACHED {
                        self.resolved.send_modify(|resolved| resolved.is_lost = true);
                    }
                }
            }
        }
    }

    fn learn(&self, mut found: Vec<SocketAddr>) {
        self.resolved.send_modify(|resolved| {
            resolved.is_lost = false;
            found.retain(|address| address.is_ipv4() == resolved.addresses[0].is_ipv4());
            if !found.is_empty() {
                resolved.addresses = found;
            }
        });
    }
}

/// A Service's name with the cluster's domain. It takes one query where the search list takes
/// three, each of which may go to a dead DNS pod.
fn in_full(endpoint: &Endpoint, resolv_conf: &str) -> Option<String> {
    let service = endpoint.service.as_ref()?;
    let search = resolv_conf.lines().find_map(|line| line.strip_prefix("search"))?;
    let domain = search.split_whitespace().find(|domain| domain.starts_with("svc."))?;
    Some(format!("{}.{}.{}.", service.name, service.namespace, domain.trim_end_matches('.')))
}

/// At least one address, in order.
pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = lookup_host((host, port)).await;
    let mut found: Vec<_> = found.with_context(|| format!("cannot resolve {host:?}"))?.collect();
    ensure!(!found.is_empty(), "{host:?} has no address");
    found.sort();
    found.dedup();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::pending;

    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::cluster::spec::ObjectName;

    const FAST: Duration = Duration::from_millis(1);

    fn at(last: u8) -> Vec<SocketAddr> {
        vec![([127, 0, 0, last], 80).into()]
    }

    fn name(host: &str) -> Name {
        Name::new(Endpoint { service: None, host: host.into(), port: 80, tls: None }, at(1))
    }

    /// Whether a probe could have connected at each of the first lookups, by their number.
    async fn watch(count: u32, answer: impl AsyncFn(u32) -> Result<Vec<SocketAddr>>) -> Vec<bool> {
        let (name, seen) = (name("api"), watch::Sender::new(Vec::new()));
        let look_up = |_| {
            let number = seen.borrow().len() as u32;
            seen.send_modify(|seen| seen.push(name.next().is_ok()));
            answer(number)
        };
        let mut progress = seen.subscribe();
        tokio::select! {
            () = name.follow_by(FAST, None, look_up) => unreachable!(),
            seen = progress.wait_for(|seen| seen.len() >= count as usize) => seen.unwrap().clone(),
        }
    }

    #[tokio::test]
    async fn a_name_is_lost_when_lookups_fail_or_hang_for_long_and_is_back_at_the_first_answer() {
        for hangs in [false, true] {
            let seen = watch(52, async |number| match number {
                50.. => Ok(at(1)),
                _ if hangs => pending().await,
                _ => bail!("refused"),
            });
            let seen = seen.await;
            let lost: Vec<_> = (0..52).filter(|&number| !seen[number]).collect();
            assert_eq!(lost, Vec::from_iter(41..=50), "hangs: {hangs}");
        }
    }

    #[tokio::test]
    async fn lookups_that_hang_do_not_hold_up_those_that_would_be_answered() {
        let answer = async |number| if number % 2 == 1 { pending().await } else { Ok(at(1)) };
        assert!(!watch(40, answer).await.contains(&false));
    }

    #[tokio::test]
    async fn time_that_the_agent_slept_through_is_not_blamed_on_dns() {
        let frozen = async |number| {
            if number == 0 {
                std::thread::sleep(FAST * CACHED * 5);
            }
            if number < 3 { pending().await } else { Ok(at(1)) }
        };
        assert!(!watch(5, frozen).await.contains(&false));
    }

    #[tokio::test]
    async fn a_lost_name_is_named_and_new_addresses_are_taken() {
        let (name, is_up) = (name("api"), Cell::new(false));
        let look_up = |_| async { if is_up.get() { Ok(at(2)) } else { bail!("refused") } };
        let steps = async {
            while name.next().is_ok() {
                sleep(FAST).await;
            }
            assert_eq!(name.next().unwrap_err().to_string(), "the name api does not resolve");
            is_up.set(true);
            while name.next().is_err() {
                sleep(FAST).await;
            }
        };
        tokio::select! {
            () = name.follow_by(FAST, None, look_up) => unreachable!(),
            done = timeout(Duration::from_secs(30), steps) => done.unwrap(),
        }
        assert_eq!(name.addresses(), at(2));
    }

    #[tokio::test]
    async fn an_address_is_never_looked_up() {
        for address in ["127.0.0.1", "::1"] {
            let name = name(address);
            name.follow_by(FAST, None, |host| async move { panic!("looked up {host}") }).await;
            assert!(name.next().is_ok());
        }
    }

    #[test]
    fn only_a_service_is_spelt_with_the_clusters_domain() {
        let conf = "search zonefall.svc.k8s.test svc.k8s.test k8s.test\noptions ndots:5\n";
        let mut endpoint = name("api.shop.svc").endpoint;
        assert_eq!(in_full(&endpoint, conf), None);
        endpoint.service = Some(ObjectName { namespace: "shop".into(), name: "api".into() });
        assert_eq!(in_full(&endpoint, conf).unwrap(), "api.shop.svc.k8s.test.");
        assert_eq!(in_full(&endpoint, "search example.test"), None);
    }
}
