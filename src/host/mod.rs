//! The machine that zonefall runs on: its clock, its programs, its terminal and its signals.

pub mod clock;
mod interrupt;
mod program;
pub mod progress;

use sha2::{Digest, Sha256};

pub use interrupt::Interrupt;
pub use program::{Program, ProgramError, command_line, looks_secret};

/// A short name for some content, which tells whether it has changed.
pub fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    crate::text::hex(&hash.finalize()[..8])
}
