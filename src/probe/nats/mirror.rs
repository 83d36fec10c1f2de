//! Brings the probes' stream onto the servers of the application's, one step at a time.
//!
//! JetStream places a new stream on its least loaded servers, which are those that the
//! application's stream is *not* on, and no request names a server. So the stream grows, swaps
//! peers and shrinks until it is in the right place, and stays there.

use anyhow::{Result, ensure};

use super::api::Config;
use crate::history::Peer;

/// JetStream allows no more.
const MOST_REPLICAS: usize = 5;

/// A stream's settings, and where it is.
pub struct Placed {
    pub config: Config,
    pub peers: Vec<Peer>,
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

/// What to do next, if anything, or why nothing can be done now. Where either replacing a peer or
/// resizing may help, `replace` decides: each alone can go round in circles on a large cluster.
pub fn next(like: &Placed, own: &Placed, replace: bool) -> Result<Option<Step>> {
    let (wanted, config) = (&like.config, own.config.clone());
    if (&wanted.storage, &wanted.persist_mode) != (&config.storage, &config.persist_mode) {
        return Ok(Some(Step::Recreate));
    }
    for Placed { config, peers } in [like, own] {
        ensure!(peers.iter().any(|peer| peer.leader), "stream {} has no leader", config.name);
        ensure!(peers.len() <= config.num_replicas, "stream {} is moving", config.name);
    }
    if wanted.placement != config.placement {
        return Ok(Some(Step::Update(Config { placement: wanted.placement.clone(), ..config })));
    }

    let holds = |stream: &Placed, peer: &Peer| stream.peers.iter().any(|its| its.name == peer.name);
    let is_short = like.peers.iter().any(|peer| !holds(own, peer));
    let stray = own.peers.iter().find(|peer| !holds(like, peer));
    let with = |num_replicas| Config { num_replicas, ..own.config.clone() };
    let resize = Step::Update(with(wanted.num_replicas));
    if !is_short && stray.is_none() {
        return Ok((wanted.num_replicas != config.num_replicas).then_some(resize));
    }

    // Moving with a peer behind could lose acknowledged writes, and the store would get the blame.
    let all_current = like.peers.iter().chain(&own.peers).all(|peer| peer.current);
    ensure!(all_current, "a replica of {} or {} is not current", wanted.name, config.name);
    // Shrinking keeps the leader, which is all that a single replica needs.
    let replace = stray.filter(|_| replace && wanted.num_replicas > 1);
    Ok(Some(if let Some(stray) = replace {
        Step::Replace(stray.name.clone())
    } else if is_short {
        ensure!(config.num_replicas < MOST_REPLICAS, "too many servers to reach {}'s", wanted.name);
        Step::Update(with(config.num_replicas + 1))
    } else if own.peers.iter().any(|peer| peer.leader && !holds(like, peer)) {
        Step::Abdicate
    } else {
        resize
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(num_replicas: usize) -> Config {
        Config { num_replicas, ..Config::default() }
    }

    /// One letter a server, the leader first.
    fn on(servers: &str, replicas: usize) -> Placed {
        let peer = |(index, name): (usize, char)| Peer {
            name: name.into(),
            leader: index == 0,
            current: true,
            ..Peer::default()
        };
        Placed { config: config(replicas), peers: servers.char_indices().map(peer).collect() }
    }

    #[test]
    fn a_stream_on_another_server_is_not_a_copy() {
        let step = |own| next(&on("a", 1), &own, true).unwrap();
        assert_eq!(step(on("b", 1)), Some(Step::Update(config(2))));
        assert_eq!(step(on("bc", 2)), Some(Step::Update(config(3))));
        assert_eq!(step(on("bca", 3)), Some(Step::Abdicate));
        assert_eq!(step(on("abc", 3)), Some(Step::Update(config(1))));
        assert_eq!(step(on("a", 1)), None);
    }

    #[test]
    fn a_pair_swaps_the_wrong_server_or_grows_and_shrinks() {
        let step = |own, replace| next(&on("ab", 2), &own, replace).unwrap();
        assert_eq!(step(on("bc", 2), true), Some(Step::Replace("c".into())));
        assert_eq!(step(on("bc", 2), false), Some(Step::Update(config(3))));
        assert_eq!(step(on("bca", 3), false), Some(Step::Update(config(2))));
        assert_eq!(step(on("ba", 2), true), None);
    }

    #[test]
    fn nothing_moves_while_a_replica_is_behind() {
        let mut own = on("abc", 3);
        own.peers[1].current = false;
        assert!(next(&on("b", 1), &own, true).is_err());
        assert_eq!(next(&on("cab", 3), &own, true).unwrap(), None);
    }
}
