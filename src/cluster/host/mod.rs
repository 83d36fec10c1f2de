//! The machine that zonefall runs on: its clock, its programs, its terminal, log and signals.

pub mod clock;
mod interrupt;
pub mod log;
pub mod output;
mod program;
pub mod progress;
pub mod secret;
mod wait_log;

use sha2::{Digest, Sha256};

pub use crate::model::text::command_line;
pub use interrupt::Interrupt;
pub use program::{Program, ProgramError};
pub use wait_log::WaitLog;

/// A short name for some content, which tells whether it has changed.
pub fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    crate::model::text::hex(&hash.finalize()[..8])
}
