//! Adds latency without netem: a firewall rule queues packets, and this releases each after the delay.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nfq::{Queue, Verdict};

/// The queue's `recv` has no timeout, so it is polled at this interval while packets are held.
const POLL: Duration = Duration::from_micros(500);
/// The kernel drops what a queue has no room for, and its default is a thousand packets.
const ROOM: u32 = 1 << 18;

pub fn hold(number: u16, delay: Duration) -> Result<()> {
    let mut queue = Queue::open()?;
    queue.bind(number).context("the kernel gives no netfilter queue")?;
    queue.set_copy_range(number, 0)?;
    queue.set_recv_gso(number, true)?;
    queue.set_queue_max_len(number, ROOM)?;
    let mut held = VecDeque::new();
    loop {
        queue.set_nonblocking(!held.is_empty());
        match queue.recv() {
            Ok(packet) => held.push_back((Instant::now() + delay, packet)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(POLL),
            // The kernel dropped a packet that was still queued, for example because its pod was deleted.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        while let Some((_, mut packet)) = held.pop_front_if(|(due, _)| *due <= Instant::now()) {
            packet.set_verdict(Verdict::Accept);
            queue.verdict(packet)?;
        }
    }
}
