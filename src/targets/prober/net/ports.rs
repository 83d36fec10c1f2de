//! Source ports that are not used twice while conntrack may remember them.
//!
//! A SYN to a dead pod leaves an entry for 120 s. A new connection from the same port would follow
//! it to that pod, and fail long after the Service had recovered.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::targets::prober::refusal::bad_input;

const PORTS: RangeInclusive<u16> = 4096..=u16::MAX;
const REST: Duration = Duration::from_secs(120);
/// How many ports traffic may reserve. The rest are slack for ports that other sockets hold.
const BUDGET: f64 = 60_000.0;

/// For the whole process, as conntrack does not care which traffic a connection belonged to.
static RINGS: Mutex<BTreeMap<SocketAddr, Ring>> = Mutex::new(BTreeMap::new());
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

fn with_ring<T>(to: SocketAddr, work: impl FnOnce(&mut Ring, u32) -> T) -> T {
    let mut rings = RINGS.lock().unwrap_or_else(PoisonError::into_inner);
    work(rings.entry(to).or_insert_with(Ring::new), EPOCH.elapsed().as_secs() as u32)
}

/// The ports towards one address. Times are whole seconds since [`EPOCH`].
struct Ring {
    free_at: Vec<u32>,
    next: usize,
    reserved: f64,
}

impl Ring {
    fn new() -> Self {
        // A random start avoids the previous process's ports, and a high start keeps a short run away from
        // common server ports.
        let next = fastrand::usize(PORTS.len() / 2..PORTS.len() * 7 / 8);
        Self { free_at: vec![0; PORTS.len()], next, reserved: 0.0 }
    }

    fn take(&mut self, now: u32) -> Option<u16> {
        let count = self.free_at.len();
        let index = (self.next..count).chain(0..self.next).find(|&i| self.free_at[i] <= now)?;
        self.free_at[index] = u32::MAX;
        self.next = (index + 1) % count;
        Some(PORTS.start() + index as u16)
    }

    fn give_back(&mut self, port: u16, now: u32) {
        // One more second, since `now` is rounded down.
        self.free_at[usize::from(port - PORTS.start())] = now + REST.as_secs() as u32 + 1;
    }
}

/// A source port, which starts its cooldown on drop.
pub struct Lease {
    to: SocketAddr,
    pub port: u16,
}

impl Lease {
    pub fn take(to: SocketAddr) -> Option<Self> {
        with_ring(to, Ring::take).map(|port| Self { to, port })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        with_ring(self.to, |ring, now| ring.give_back(self.port, now));
    }
}

/// One traffic's share of the ports towards an address.
pub struct Share {
    to: SocketAddr,
    ports: f64,
}

impl Share {
    /// Refuses a rate at which the ports would run out.
    pub fn reserve(to: SocketAddr, rate: u32, timeout: Duration) -> Result<Self> {
        let held = REST.saturating_add(timeout).as_secs_f64();
        let ports = f64::from(rate) * held;
        with_ring(to, |ring, _| {
            if ring.reserved + ports > BUDGET {
                return Err(bad_input(format!(
                    "{rate} fresh connections a second to {to} would reuse a source port within \
                     120 s; at this timeout there is room for {}",
                    ((BUDGET - ring.reserved) / held).floor()
                )));
            }
            ring.reserved += ports;
            Ok(())
        })?;
        Ok(Self { to, ports })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        with_ring(self.to, |ring, _| ring.reserved -= self.ports);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_rests_for_120_seconds_after_its_connection_ends() {
        let mut ring = Ring::new();
        let all: std::collections::BTreeSet<_> = std::iter::from_fn(|| ring.take(0)).collect();
        assert_eq!(all.len(), PORTS.len());
        assert_eq!(ring.take(1000), None, "all are still in use");
        ring.give_back(5000, 1000);
        assert_eq!(ring.take(1120), None);
        assert_eq!(ring.take(1121), Some(5000));
    }

    #[test]
    fn traffic_to_one_address_shares_one_limit() {
        let reserve = |rate| Share::reserve(([127, 0, 0, 1], 1).into(), rate, Duration::ZERO);
        let first = reserve(300).unwrap();
        assert!(reserve(201).err().unwrap().to_string().ends_with("room for 200"));
        drop(first);
        assert!(reserve(500).is_ok());
    }
}
