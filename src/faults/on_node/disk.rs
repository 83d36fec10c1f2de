//! Operations on a node's disk. Each takes a [`Disk`], which the guard has checked.

use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

use super::guard::Disk;
use super::{FILLER, SYNCED, UNSYNCED};
use crate::faults::tools::power::UNPLUG;

/// `EXT4_IOC_SHUTDOWN`, and its flag that flushes neither the journal nor any data.
const SHUTDOWN: Opcode = opcode::read::<u32>(b'X', 125);
const NO_LOG_FLUSH: u32 = 2;
/// `FIFREEZE`, which makes every write wait.
const FREEZE: Opcode = opcode::read_write::<i32>(b'X', 119);
const THAW: Opcode = opcode::read_write::<i32>(b'X', 120);

const BLOCK: u64 = 4096;
/// How long a slow disk holds each write.
const TURN: Duration = Duration::from_millis(250);

pub fn sync_canary(disk: &Disk, text: &str) -> Result<()> {
    let canary = disk.create(SYNCED)?;
    canary.file().write_all_at(text.as_bytes(), 0)?;
    canary.file().sync_all()?;
    Ok(disk.file().sync_all()?)
}

/// Takes the links down first, so that no client sees disk errors. The disks must shut down right after, or a
/// store would get time to sync that a real power cut does not give.
pub fn cut_power(disks: &[Disk], text: &str) -> Result<()> {
    let canaries = disks.iter().map(|disk| disk.create(UNSYNCED)).collect::<Result<Vec<_>>>()?;
    ensure!(Command::new("sh").args(["-euc", UNPLUG]).status()?.success(), "a link stays up");
    for (disk, canary) in disks.iter().zip(canaries) {
        canary.file().write_all_at(text.as_bytes(), 0)?;
        call::<SHUTDOWN>(disk, NO_LOG_FLUSH).context("shutting the disk down")?;
    }
    Ok(())
}

pub fn stall(disk: &Disk) -> Result<()> {
    call::<FREEZE>(disk, 0).context("freezing the disk")
}

/// A thaw lets each waiting write through, and the next freeze waits for just those. So every writer gets one
/// write a turn, on any kernel and whichever control group it is in.
pub fn slow(disk: &Disk) -> Result<()> {
    loop {
        stall(disk)?;
        std::thread::sleep(TURN);
        call::<THAW>(disk, 0).context("thawing the disk")?;
    }
}

#[expect(unsafe_code, reason = "no crate wraps these calls")]
fn call<const OPCODE: Opcode>(disk: &Disk, mut argument: u32) -> Result<(), Errno> {
    // SAFETY: each call reads or writes at most the four bytes that it is given.
    unsafe { ioctl(disk.file(), Updater::<OPCODE, u32>::new(&mut argument)) }
}

/// Keeps taking freed space, as a runaway writer does, so that a store gains nothing by deleting a file.
pub fn fill(disk: &Disk) -> Result<()> {
    let filler = disk.create(FILLER)?;
    let (mut length, mut piece) = (0, 1 << 30);
    loop {
        match fallocate(filler.file(), FallocateFlags::empty(), length, piece) {
            Ok(()) => length += piece,
            Err(Errno::NOSPC) if piece > BLOCK => piece /= 8,
            Err(Errno::NOSPC) => std::thread::sleep(Duration::from_millis(100)),
            Err(error) => return Err(error.into()),
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    #[test]
    fn the_calls_have_the_kernels_numbers() {
        assert_eq!(
            [super::SHUTDOWN, super::FREEZE, super::THAW],
            [0x8004_587D, 0xC004_5877, 0xC004_5878]
        );
    }
}
