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
mod exhaust_memory;
mod fill_disk;
mod freeze;
mod kill;
mod kubelet;
mod limit_cpu;
mod link;
mod partition;
mod remove;
mod slow_disk;
mod stall_disk;
mod stop;

pub use fault::{DynFault, Effect, FaultEntry, FaultParams, Nemesis, RealFaults, rights};
pub use inject::{Injection, Injector, Reaction, in_effect, keep_holding};
pub use journal::{Journal, JournalEntry};
pub use testbed::Testbed;
pub use undo::Undo;

use link::Link;

/// Every fault that has a victim.
pub static FAULTS: &[DynFault] = &[
    DynFault::of::<cordon::Cordon>(),
    DynFault::of::<drain::Drain>(),
    DynFault::of::<kill::Kill>(),
    DynFault::of::<stop::Stop>(),
    DynFault::of::<freeze::Freeze>(),
    DynFault::of::<partition::Partition>(),
    DynFault::of::<remove::Remove>(),
    DynFault::of::<kubelet::StopKubelet>(),
    DynFault::of::<cut_power::CutPower>(),
    DynFault::of::<fill_disk::FillDisk>(),
    DynFault::of::<stall_disk::StallDisk>(),
    DynFault::of::<Link<link::Slow>>(),
    DynFault::of::<Link<link::DropPackets>>(),
    DynFault::of::<Link<link::CutLink>>(),
    DynFault::of::<Link<link::SlowLink>>(),
    DynFault::of::<Link<link::DropLinkPackets>>(),
    DynFault::of::<slow_disk::SlowDisk>(),
    DynFault::of::<limit_cpu::LimitCpu>(),
    DynFault::of::<exhaust_memory::ExhaustMemory>(),
    DynFault::of::<Link<link::LoseApi>>(),
    DynFault::of::<Link<link::LoseDns>>(),
];
