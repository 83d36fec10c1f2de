//! Round trips, measured with echo requests. A node need not have `ping`.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rustix::net::{AddressFamily, SocketType, bind, ipproto, socket};
use rustix::thread::move_into_link_name_space;

use super::{Ping, RoundTrips};

const GAP: Duration = Duration::from_micros(50);
/// The requests are spread over this long at least, so that one busy moment cannot move the median.
const SPREAD: Duration = Duration::from_millis(250);
const REQUEST: u8 = 8;
const REPLY: u8 = 0;

pub fn round_trips(Ping { from, to, count, patience }: Ping) -> Result<RoundTrips> {
    // In a thread of its own, which stays in whatever network it enters.
    let opened = std::thread::spawn(move || open(from)).join();
    let socket = opened.map_err(|_| anyhow!("the search for {from} panicked"))??;
    socket.set_nonblocking(true)?;
    let (id, mut packet) = (fastrand::u16(..), [0; 128]);
    let (mut sent, mut times, mut last) = (Vec::new(), Vec::new(), Instant::now());
    while times.len() < count.into() && (sent.len() < count.into() || last.elapsed() < patience) {
        if sent.len() < count.into() && last.elapsed() >= SPREAD / u32::from(count) {
            last = Instant::now();
            // A packet that this node's own firewall drops is an error, and is lost like any other.
            let _ = socket.send_to(&request(id, sent.len() as u16), (to, 0));
            sent.push(Some(last));
        }
        std::thread::sleep(GAP);
        while let Ok(length) = socket.recv(&mut packet) {
            let began =
                reply(&packet[..length], id).and_then(|number| sent.get_mut(number)?.take());
            times.extend(began.map(|began| began.elapsed()));
        }
    }
    times.sort_unstable();
    let median = times.get(times.len() / 2).copied().unwrap_or_default();
    Ok(RoundTrips { sent: count, answered: times.len() as u16, median })
}

/// A raw socket in the network that has this address: the node's own, or a pod's.
fn open(address: Ipv4Addr) -> Result<UdpSocket> {
    let mut tried = BTreeSet::new();
    for process in std::fs::read_dir("/proc")? {
        let Ok(network) = File::open(process?.path().join("ns/net")) else { continue };
        if !tried.insert(network.metadata()?.ino()) {
            continue;
        }
        move_into_link_name_space(network.as_fd(), None)?;
        // Unlike a bind, this tells the address apart from those that a network merely tolerates.
        let local = std::fs::read_to_string("/proc/thread-self/net/fib_trie")?;
        let words: Vec<_> = local.split_whitespace().collect();
        if words.windows(4).any(|four| four == [&address.to_string(), "/32", "host", "LOCAL"]) {
            let raw = socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::ICMP))?;
            bind(&raw, &std::net::SocketAddrV4::new(address, 0))?;
            return Ok(raw.into());
        }
    }
    bail!("nothing on this node has the address {address}")
}

fn request(id: u16, number: u16) -> Vec<u8> {
    let kind = u16::from_be_bytes([REQUEST, 0]);
    let sum = u32::from(kind) + u32::from(id) + u32::from(number);
    let folded = (sum & 0xffff) + (sum >> 16);
    let checksum = !((folded + (folded >> 16)) as u16);
    [kind, checksum, id, number].map(u16::to_be_bytes).concat()
}

/// The number of the request of ours that this IP packet answers.
fn reply(packet: &[u8], id: u16) -> Option<usize> {
    match *packet.get(usize::from(packet.first()? & 0xf) * 4..)? {
        [REPLY, _, _, _, a, b, c, d, ..] if [a, b] == id.to_be_bytes() => {
            Some(u16::from_be_bytes([c, d]).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_has_a_valid_checksum_and_only_its_own_reply_counts() {
        for (id, number) in [(0, 0), (0xf7ff, 0xffff), (0xffff, 0xffff), (7, 300)] {
            let mut packet = request(id, number);
            let words = packet.chunks(2).map(|two| u32::from(two[0]) << 8 | u32::from(two[1]));
            assert_eq!(words.sum::<u32>() % 0xffff, 0);
            packet.splice(0..0, [0x45; 20]);
            assert_eq!(reply(&packet, id), None);
            packet[20] = REPLY;
            assert_eq!([id, !id].map(|id| reply(&packet, id)), [Some(number.into()), None]);
        }
    }
}
