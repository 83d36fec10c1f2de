//! The rules about the stores' own replication.

use zonefall::audit::Stores;
use zonefall::model::checks::Ring;
use zonefall::model::history::{Keyspace, Member, Peer, Stream, TopicPartition};
use zonefall::targets::no_stores;

use super::*;

fn findings(stores: Stores) -> Vec<String> {
    let cluster = World::new("a1 b1 c1").api("a1 b1", json!({})).cluster();
    let errors = audit::run(&cluster, &Options::default(), Some(&stores)).errors();
    errors.iter().map(|line| line.split(": ").take(2).collect::<Vec<_>>().join(" ")).collect()
}

/// Members are a zone and a rack each, such as `a1`, in ring order.
fn ring(members: &str, keyspace: &str, factor: u32) -> Vec<String> {
    let members = members.split(' ').zip(0..).map(|(member, token)| Member {
        datacenter: "ncp".into(),
        rack: member[1..].into(),
        zone: Some(member[..1].into()),
        tokens: vec![token],
        ..Member::default()
    });
    let (name, strategy) = (keyspace.into(), "NetworkTopologyStrategy".into());
    let keyspaces = vec![Keyspace { name, strategy, factors: [("ncp".into(), factor)].into() }];
    let ring = Ring { keyspaces, members: members.collect() };
    findings(Stores { rings: vec![("cassandra".into(), ring)], ..no_stores() })
}

fn peers(zones: &str) -> Vec<Peer> {
    let peer = |zone: &str| Peer {
        current: zone != "!",
        zone: Some(zone.into()).filter(|_| zone != "?"),
        ..Peer::default()
    };
    zones.split(' ').map(peer).collect()
}

#[test]
fn keyspaces_and_racks() {
    assert_eq!(ring("a1 b2 c3 a1 b2 c3", "shop", 3), [""; 0]);
    assert_eq!(ring("a1 b1 c1", "shop", 3), [""; 0], "one member a zone needs no racks");
    assert_eq!(ring("a1 b2 c3", "shop", 2), ["keyspace-replication Keyspace/shop"]);
    assert_eq!(ring("a1 b2 c3", "system_auth", 1), ["keyspace-replication Keyspace/system_auth"]);
    assert_eq!(ring("a1 b2 c3", "system_traces", 1), [""; 0]);
    let by_ordinal = ["keyspace-replication Keyspace/shop", "rack-not-zone Store/cassandra"];
    assert_eq!(ring("a1 b2 c3 b1", "shop", 3), by_ordinal);
}

#[test]
fn streams() {
    let stream = |zones| {
        let peers = peers(zones);
        let stream =
            Stream { name: "orders".into(), replicas: peers.len(), peers, ..Stream::default() };
        findings(Stores { streams: vec![stream], ..no_stores() })
    };
    assert_eq!(stream("a b c"), [""; 0]);
    assert_eq!(stream("a b"), ["stream-replication Stream/orders"]);
    for zones in ["a a b", "a b !", "a ? ?"] {
        assert_eq!(stream(zones), ["stream-shares-zone Stream/orders"], "{zones}");
    }
}

#[test]
fn voters() {
    let voters =
        |peers| findings(Stores { voters: vec![("openbao".into(), peers)], ..no_stores() });
    assert_eq!(voters(peers("a a b b c")), [""; 0]);
    for wrong in [peers("a"), peers("a a b"), peers("a b !"), Vec::new()] {
        assert_eq!(voters(wrong), ["raft-voters Store/openbao"]);
    }
}

#[test]
fn topics() {
    let rules = |zones, min_in_sync| {
        let partition = |id| {
            let (peers, partition) = (peers(zones), Some(TopicPartition { id, min_in_sync }));
            Stream {
                name: "orders".into(),
                replicas: peers.len(),
                peers,
                partition,
                ..Stream::default()
            }
        };
        let stores = Stores { streams: vec![partition(0), partition(1)], ..no_stores() };
        Vec::from_iter(audit::store_findings(&stores).iter().map(|finding| finding.rule.name()))
    };
    assert_eq!(rules("a b c", 2), [""; 0]);
    assert_eq!(rules("a a b b", 2), [""; 0], "two replicas in sync are enough, though no majority");
    for (zones, min_in_sync, rule) in [
        ("a", 1, "stream-replication"),
        ("a b c", 3, "stream-replication"),
        ("a a b", 2, "stream-shares-zone"),
        ("a b !", 2, "stream-shares-zone"),
        ("a a", 1, "stream-shares-zone"),
        ("a b c", 1, "min-insync-replicas"),
    ] {
        assert_eq!(rules(zones, min_in_sync), [rule], "{zones}");
    }
}

#[test]
fn standbys() {
    let standbys = |zones| {
        let mut members = peers(zones);
        members[0].leader = true;
        findings(Stores { standbys: vec![("db".into(), members)], ..no_stores() })
    };
    assert_eq!(standbys("a a b"), [""; 0]);
    for zones in ["a", "a a", "a !"] {
        assert_eq!(standbys(zones), ["standby-zones Store/db"], "{zones}");
    }
}
