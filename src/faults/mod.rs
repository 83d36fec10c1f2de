//! Faults: choosing victims, guards, injection and undo.

mod fault;
pub mod guards;
mod inject;
mod journal;
pub mod on_node;
pub mod placement;
pub mod recovery;
mod testbed;
pub mod tools;
mod undo;
pub mod victims;

mod cordon;
mod cut_power;
mod drain;
mod fill_disk;
mod freeze;
mod kill;
mod kubelet;
mod link;
mod partition;
mod remove;
mod stall_disk;
mod stop;

pub use fault::{Effect, FaultEntry, Listed, Nemesis, Order, RealFaults, rights};
pub use inject::{Injector, Landing, Reaction, in_effect, keep_holding};
pub use journal::{Journal, JournalEntry};
pub use testbed::Testbed;
pub use undo::Undo;

use link::Link;

/// Every fault that has a victim.
pub static FAULTS: &[Listed] = &[
    Listed::of::<cordon::Cordon>(),
    Listed::of::<drain::Drain>(),
    Listed::of::<kill::Kill>(),
    Listed::of::<stop::Stop>(),
    Listed::of::<freeze::Freeze>(),
    Listed::of::<partition::Partition>(),
    Listed::of::<remove::Remove>(),
    Listed::of::<kubelet::StopKubelet>(),
    Listed::of::<cut_power::CutPower>(),
    Listed::of::<fill_disk::FillDisk>(),
    Listed::of::<stall_disk::StallDisk>(),
    Listed::of::<Link<link::Slow>>(),
    Listed::of::<Link<link::DropPackets>>(),
    Listed::of::<Link<link::CutLink>>(),
    Listed::of::<Link<link::SlowLink>>(),
    Listed::of::<Link<link::DropLinkPackets>>(),
];
