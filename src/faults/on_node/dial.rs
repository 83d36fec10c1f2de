//! TCP handshakes and lookups from the network namespaces of a node's pods. No server accepts a handshake.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use rustix::net::sockopt::{set_socket_linger, set_tcp_quickack};
use rustix::thread::move_into_link_name_space;
use tokio::net::{TcpSocket, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::{Answers, Dial};

/// The handshakes of one dial are spread over rounds, so that one busy moment cannot delay them all.
const ROUNDS: u16 = 25;
const LONGEST_GAP_MS: u64 = 15;
/// A process may be allowed no more than 1,024 open files.
const MOST_SOCKETS: usize = 800;
/// conntrack ties a lost SYN's port to the pod that the Service chose, for 120 s. Neither the
/// kernel nor an agent picks one of these ports, so no later client is misled.
const SPARE_PORTS: Range<u16> = 1024..4096;

enum Outcome {
    Unsent,
    Silence,
    Reset(Duration),
    Accepted(Duration),
}

pub fn all(dials: Vec<Dial>) -> Result<Vec<Answers>> {
    // Use a separate thread, because a thread stays in the network namespace that it enters.
    let work = move || {
        let networks = networks(&dials.iter().map(|dial| dial.from).collect())?;
        let room = Semaphore::new(MOST_SOCKETS);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let each = dials.iter().map(async |dial| match networks.get(&dial.from) {
            Some(network) => one(dial, || enter(network), &room).await,
            None => Ok(Answers::default()),
        });
        runtime.block_on(try_join_all(each))
    };
    std::thread::spawn(work).join().map_err(|_| anyhow!("the handshakes panicked"))?
}

async fn one(dial: &Dial, enter: impl Fn() -> Result<()>, room: &Semaphore) -> Result<Answers> {
    let first = fastrand::usize(..SPARE_PORTS.len());
    let attempt = async |number: u16| {
        let _socket = room.acquire().await?;
        enter()?;
        let spare = SPARE_PORTS.start + ((first + usize::from(number)) % SPARE_PORTS.len()) as u16;
        let port = if dial.is_service { spare } else { 0 };
        if dial.is_lookup { lookup(dial, port).await } else { handshake(dial, port).await }
    };
    let paced = stream::iter(0..dial.count).then(async |number| {
        if number % dial.count.div_ceil(ROUNDS) == 0 {
            // Random gaps keep the dials out of step, and a late round is never caught up in a burst.
            sleep(Duration::from_millis(fastrand::u64(1..LONGEST_GAP_MS))).await;
        }
        number
    });
    let attempts = paced.map(attempt).buffer_unordered(MOST_SOCKETS);
    let (mut answers, mut times) = (Answers::default(), Vec::new());
    for outcome in attempts.try_collect::<Vec<_>>().await? {
        match outcome {
            Outcome::Unsent => continue,
            // A Service with no endpoints is refused by the caller's own node.
            Outcome::Reset(time) if !dial.is_service => times.push(time),
            Outcome::Silence | Outcome::Reset(_) => {}
            Outcome::Accepted(time) => {
                answers.accepted += 1;
                times.push(time);
            }
        }
        answers.sent += 1;
    }
    answers.answered = times.len() as u16;
    answers.fastest = times.iter().min().copied().unwrap_or_default();
    answers.slowest = times.iter().max().copied().unwrap_or_default();
    Ok(answers)
}

async fn handshake(dial: &Dial, port: u16) -> Result<Outcome> {
    let socket = if dial.to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Delay the final ACK and send a reset instead, so that the server never accepts the connection. Some
    // servers log every empty connection, and MySQL bans the caller.
    set_tcp_quickack(&socket, false)?;
    set_socket_linger(&socket, Some(Duration::ZERO))?;
    if socket.bind(SocketAddr::new(dial.from, port)).is_err() {
        return Ok(Outcome::Unsent);
    }
    let began = Instant::now();
    Ok(match timeout(dial.patience, socket.connect(dial.to)).await {
        Ok(Ok(_)) => Outcome::Accepted(began.elapsed()),
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
            Outcome::Reset(began.elapsed())
        }
        _ => Outcome::Silence,
    })
}

async fn lookup(dial: &Dial, port: u16) -> Result<Outcome> {
    // It asks for `version.bind` in the CHAOS class, which CoreDNS answers or refuses itself. Any reply will do.
    const QUERY: &[u8] = b"zf\0\0\0\x01\0\0\0\0\0\0\x07version\x04bind\0\0\x10\0\x03";
    let Ok(socket) = UdpSocket::bind((dial.from, port)).await else { return Ok(Outcome::Unsent) };
    let (began, mut reply) = (Instant::now(), [0; 512]);
    let ask = async {
        socket.connect(dial.to).await?;
        socket.send(QUERY).await?;
        socket.recv(&mut reply).await
    };
    Ok(match timeout(dial.patience, ask).await {
        Ok(Ok(_)) => Outcome::Accepted(began.elapsed()),
        _ => Outcome::Silence,
    })
}

fn enter(network: &File) -> Result<()> {
    Ok(move_into_link_name_space(network.as_fd(), None)?)
}

/// Finds the network namespace, the node's or a pod's, that owns each of these addresses.
fn networks(wanted: &BTreeSet<IpAddr>) -> Result<BTreeMap<IpAddr, File>> {
    let (mut tried, mut found) = (BTreeSet::new(), BTreeMap::new());
    for process in std::fs::read_dir("/proc")? {
        let Ok(network) = File::open(process?.path().join("ns/net")) else { continue };
        if found.len() == wanted.len() || !tried.insert(network.metadata()?.ino()) {
            continue;
        }
        enter(&network)?;
        // Read the kernel's tables, because a bind can succeed on an address that the namespace lacks.
        let read = |file| std::fs::read_to_string(format!("/proc/thread-self/net/{file}"));
        let (four, six) = (read("fib_trie")?, read("if_inet6").unwrap_or_default());
        for address in wanted.iter().filter(|address| is_listed(**address, &four, &six)) {
            found.insert(*address, network.try_clone()?);
        }
    }
    Ok(found)
}

fn is_listed(address: IpAddr, fib_trie: &str, if_inet6: &str) -> bool {
    match address {
        IpAddr::V4(address) => {
            let (words, text) = (Vec::from_iter(fib_trie.split_whitespace()), address.to_string());
            words.windows(4).any(|four| four == [&text, "/32", "host", "LOCAL"])
        }
        IpAddr::V6(address) => if_inet6.contains(&format!("{:032x} ", address.to_bits())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_open_port_and_a_closed_one_answer_and_the_server_sees_nothing() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let unheard = TcpSocket::new_v4().unwrap();
        unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (open, closed) = (server.local_addr().unwrap(), unheard.local_addr().unwrap());
        for (to, is_service, expected) in
            [(open, false, [3, 3]), (closed, false, [3, 0]), (closed, true, [0, 0])]
        {
            let patience = Duration::from_secs(5);
            let dial = Dial { from: to.ip(), to, is_service, is_lookup: false, count: 3, patience };
            let answers = one(&dial, || Ok(()), &Semaphore::new(2)).await.unwrap();
            assert_eq!([answers.answered, answers.accepted], expected, "{dial:?}");
        }
        assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    #[test]
    fn a_network_has_only_the_addresses_that_are_local_to_it() {
        let four = "|-- 10.0.0.1\n /32 link UNICAST\n|-- 10.0.0.2\n /32 host LOCAL\n";
        let six = "fd000000000000000000000000000002 02 40 00 80 eth0\n";
        let has = |address: &str| is_listed(address.parse().unwrap(), four, six);
        let seen = ["10.0.0.1", "10.0.0.2", "fd00::1", "fd00::2"].map(has);
        assert_eq!(seen, [false, true, false, true]);
    }
}
