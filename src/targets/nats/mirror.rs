//! Brings the probes' stream onto the servers of the application's, one step at a time.
//!
//! JetStream places a new stream on its least loaded servers, which tend to be those that the
//! application's stream is *not* on, and no request names a server. But a stream that shrinks
//! keeps its leader and its oldest peers. So it grows until it covers the right servers, has the
//! wrong ones replaced until they are the newest, and shrinks.

use anyhow::{Result, ensure};

use super::api::Config;
use crate::model::history::Peer;

/// JetStream's limit on replicas.
const MOST_REPLICAS: usize = 5;

/// A stream's settings, and where it is.
#[derive(Clone, PartialEq)]
pub struct Placed {
    pub config: Config,
    pub peers: Vec<Peer>,
    /// JetStream is still changing its peers.
    pub is_moving: bool,
}

impl Placed {
    fn is_on(&self, server: &str) -> bool {
        self.peers.iter().any(|peer| peer.name == server)
    }

    /// Whether the streams are known to differ. A fault alone must not count: a leaderless stream does not
    /// list all its peers, and a server may not know the name of an offline peer.
    pub fn differs_from(&self, other: &Self) -> bool {
        let renamed = Config { name: other.config.name.clone(), ..self.config.clone() };
        let is_led = |stream: &Self| stream.peers.iter().any(|peer| peer.leader);
        let strays = |a: &Self, b: &Self| a.peers.iter().any(|p| p.current && !b.is_on(&p.name));
        renamed != other.config
            || is_led(self) && is_led(other) && (strays(self, other) || strays(other, self))
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The storage differs, which cannot be changed. The application's stream lost its data too.
    Recreate,
    Update(Config),
    Abdicate,
    /// JetStream picks another server to take this one's place.
    Replace(String),
}

/// Plans the moves, and remembers what earlier moves revealed.
#[derive(Clone, Default)]
pub struct Mirror {
    /// The probes' peers, oldest first.
    ages: Vec<String>,
    has_replaced: bool,
    /// How many servers there are, once a replacement has found none to spare.
    pub servers: Option<usize>,
}

impl Mirror {
    /// Returns the next step, `None` if the streams match, or an error if no step is safe now.
    pub fn next(&mut self, like: &Placed, own: &Placed) -> Result<Option<Step>> {
        let (wanted, config) = (&like.config, &own.config);
        if (&wanted.storage, &wanted.persist_mode) != (&config.storage, &config.persist_mode) {
            return Ok(Some(Step::Recreate));
        }
        for Placed { config, peers, is_moving } in [like, own] {
            ensure!(peers.iter().any(|peer| peer.leader), "stream {} has no leader", config.name);
            ensure!(!is_moving, "stream {} is moving", config.name);
        }
        if wanted.placement != config.placement {
            let placement = wanted.placement.clone();
            return Ok(Some(Step::Update(Config { placement, ..config.clone() })));
        }
        let resize = |num_replicas| Step::Update(Config { num_replicas, ..config.clone() });
        let is_short = like.peers.iter().any(|peer| !own.is_on(&peer.name));
        if !is_short && own.peers.len() == like.peers.len() {
            let differs = wanted.num_replicas != config.num_replicas;
            return Ok(differs.then(|| resize(wanted.num_replicas)));
        }
        // Moving with a peer behind could lose writes, and the store would get the blame.
        let all_current = like.peers.iter().chain(&own.peers).all(|peer| peer.current);
        ensure!(all_current, "a replica of {} or {} is not current", wanted.name, config.name);

        self.note_ages(like, own);
        let size = own.peers.len();
        let leads = |name: &str| own.peers.iter().any(|peer| peer.leader && peer.name == name);
        let mut strays = self.ages.iter().filter(|name| !like.is_on(name));
        let to_replace = if is_short {
            // With one server to spare, as on a cluster of three, the replacement is certain.
            let is_promising = !self.has_replaced || self.servers == Some(size + 1);
            let stray = strays.min_by_key(|name| leads(name));
            stray.filter(|_| is_promising && size > 1 && size >= like.peers.len())
        } else if strays.any(|name| leads(name)) {
            return Ok(Some(Step::Abdicate));
        } else {
            let newest = self.ages.iter().rposition(|name| like.is_on(name) && !leads(name));
            self.ages[..newest.unwrap_or(0)].iter().find(|name| !like.is_on(name))
        };
        Ok(Some(match to_replace {
            Some(_) if self.servers == Some(size) => resize(size - 1),
            // Step down first: replacing the leader would cost an election timeout.
            Some(name) if leads(name) && like.peers.iter().any(|peer| own.is_on(&peer.name)) => {
                Step::Abdicate
            }
            Some(name) => {
                self.has_replaced = true;
                Step::Replace(name.clone())
            }
            None if is_short => {
                ensure!(config.num_replicas < MOST_REPLICAS, "there are too many servers");
                resize(config.num_replicas + 1)
            }
            None => resize(wanted.num_replicas),
        }))
    }

    fn note_ages(&mut self, like: &Placed, own: &Placed) {
        self.ages.retain(|name| own.is_on(name));
        let names = own.peers.iter().map(|peer| peer.name.clone());
        let mut new: Vec<_> = names.filter(|name| !self.ages.contains(name)).collect();
        // Among peers that joined together, assume the worst case: the unwanted ones are older.
        new.sort_by_key(|name| like.is_on(name));
        self.ages.extend(new);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config as Cases, RngSeed};

    use super::*;

    fn on(servers: &[u8], leader: u8) -> Placed {
        let peer = |&server: &u8| Peer {
            name: server.to_string(),
            leader: server == leader,
            current: true,
            ..Peer::default()
        };
        let mut peers: Vec<_> = servers.iter().map(peer).collect();
        peers.sort_by(|a, b| a.name.cmp(&b.name));
        let config = Config { num_replicas: servers.len(), ..Config::default() };
        Placed { config, peers, is_moving: false }
    }

    proptest! {
        #![proptest_config(Cases { rng_seed: RngSeed::Fixed(1), ..Cases::default() })]

        /// Against a model of JetStream that always picks the spare server with the lowest number.
        #[test]
        fn the_stream_ends_up_on_the_applications_servers(
            (count, wanted) in (2..=5u8).prop_flat_map(|count| {
                (Just(count), prop::sample::subsequence(Vec::from_iter(0..count), 1..=count.into()))
            }),
            seed: u64,
        ) {
            let (mut mirror, mut chance) = (Mirror::default(), fastrand::Rng::with_seed(seed));
            let mut own = Vec::from_iter(0..wanted.len() as u8);
            let mut leader = own[chance.usize(..own.len())];
            for _ in 0..100 {
                let spare = (0..count).find(|server| !own.contains(server));
                match mirror.next(&on(&wanted, wanted[0]), &on(&own, leader)).unwrap() {
                    None => break,
                    Some(Step::Update(to)) if to.num_replicas > own.len() => own.push(spare.unwrap()),
                    Some(Step::Update(to)) => {
                        own.sort_by_key(|&server| server != leader);
                        own.truncate(to.num_replicas);
                    }
                    Some(Step::Replace(_)) if spare.is_none() => mirror.servers = Some(own.len()),
                    Some(Step::Replace(name)) => {
                        own.retain(|server| server.to_string() != name);
                        own.extend(spare);
                        leader = if own.contains(&leader) { leader } else { own[0] };
                    }
                    Some(_) => leader = own[chance.usize(..own.len())],
                }
            }
            own.sort_unstable();
            prop_assert_eq!(own, wanted);
        }
    }

    #[test]
    fn a_fault_alone_is_no_difference() {
        let like = on(&[0, 1, 2], 0);
        assert!(like.differs_from(&on(&[0, 1], 0)) && like.differs_from(&on(&[0, 1, 3], 0)));
        let mut leaderless = on(&[0, 1, 2], 9);
        leaderless.peers.pop();
        assert!(!like.differs_from(&leaderless));
        let [mut named, mut nameless] = [like, on(&[0, 1, 9], 1)];
        (named.peers[2].current, nameless.peers[2].current) = (false, false);
        assert!(!named.differs_from(&nameless));
    }

    #[test]
    fn nothing_moves_while_a_replica_is_behind() {
        let mut own = on(&[0, 1, 2], 0);
        own.peers[1].current = false;
        assert!(Mirror::default().next(&on(&[1], 1), &own).is_err());
        assert_eq!(Mirror::default().next(&on(&[0, 1, 2], 2), &own).unwrap(), None);
    }
}
