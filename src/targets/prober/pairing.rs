//! The probes of `takes writes and reads`, which record what the stale-read checker needs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::traffic::ProbeError;
use crate::cluster::host::clock::Clock;
use crate::model::history::{Ack, Lag, Lookup, Millis, Notes, Timetable, WriteId};
use crate::targets::{Key, Store};

/// The ages of the writes that reads look for, in turn, followed by one of random age. A recent write exposes
/// a short lag, but may not have been acknowledged yet.
const AGES: [Millis; 4] = [100, 300, 1000, 3000];

/// A traffic's part in a pair.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pairing {
    /// Reads each of its own writes at this level as soon as the write is acknowledged.
    Writer { read_level: Option<String> },
    /// It reads the other agents' writes to this target.
    Reader { target: String },
}

/// Another agent's write traffic. Its rate changes, so the runner resends this with every fetch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Writer {
    pub target: String,
    pub traffic: usize,
    pub timetable: Timetable,
}

/// The acks and lookups that the runner may not have fetched yet.
#[derive(Clone, Default)]
pub struct ReadLog(Arc<Mutex<Pages>>);

#[derive(Default)]
struct Pages {
    /// How many notes came before those that were `sent`.
    taken: usize,
    sent: Notes,
    new: Notes,
    writers: Vec<Writer>,
    /// The targets whose new writes no check of lag is left to judge.
    unfollowed: Vec<String>,
}

impl ReadLog {
    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop_following(&self, target: String) {
        self.pages().unfollowed.push(target);
    }

    pub fn follows(&self, target: &String) -> bool {
        !self.pages().unfollowed.contains(target)
    }

    pub fn note_lag(&self, lag: Lag) {
        self.pages().new.lags.push(lag);
    }

    pub fn learn(&self, writers: Vec<Writer>) {
        self.pages().writers = writers;
    }

    /// Returns the notes after the first `have`. Notes are resent until `have` shows that they arrived.
    pub fn fetch(&self, have: usize) -> Notes {
        let Pages { taken, sent, new, .. } = &mut *self.pages();
        if have > *taken {
            (*taken, *sent) = (have, Notes::default());
        }
        sent.extend(std::mem::take(new));
        sent.clone()
    }
}

/// One traffic of a pair, in its agent.
#[derive(Clone)]
pub struct Paired {
    pub traffic: usize,
    pub pairing: Pairing,
    pub notebook: ReadLog,
    pub clock: Clock,
    pub timeout: Duration,
}

impl Paired {
    /// Records a write's ack, and reads the write back in the background.
    pub fn acknowledged(self: Arc<Self>, store: Arc<dyn Store>, number: u64) {
        let Pairing::Writer { read_level } = self.pairing.clone() else { return };
        let write = (self.traffic, number);
        self.notebook.pages().new.acks.push(Ack { write, at: self.clock.now() });
        tokio::spawn(async move {
            let _ =
                timeout(self.timeout, self.look_up(&*store, write, read_level.as_deref())).await;
        });
    }

    /// Chooses the write that read `number` looks for, if any write has been due yet.
    pub fn wanted(&self, number: u64) -> Option<WriteId> {
        let Pairing::Reader { target } = &self.pairing else { return None };
        let pages = self.notebook.pages();
        let writers = Vec::from_iter(pages.writers.iter().filter(|one| one.target == *target));
        choose(&writers, number as usize, self.clock.now())
    }

    /// Reads a write and records the result. A miss is not a failure: the write may never have happened.
    pub async fn look_up(
        &self,
        store: &dyn Store,
        write: WriteId,
        level: Option<&str>,
    ) -> Result<(), ProbeError> {
        let began = self.clock.now();
        let found = store.read(Key { traffic: Some(write.0), number: write.1 }, level).await?;
        self.notebook.pages().new.lookups.push(Lookup { by: self.traffic, began, write, found });
        Ok(())
    }
}

fn choose(writers: &[&Writer], turn: usize, now: Millis) -> Option<WriteId> {
    let Writer { traffic, timetable, .. } = writers.get(turn.checked_rem(writers.len())?)?;
    let age = AGES.get(turn / writers.len() % (AGES.len() + 1));
    let latest = timetable.count_before(now - age.unwrap_or(&0)).checked_sub(1)?;
    Some((*traffic, if age.is_some() { latest } else { fastrand::u64(..=latest) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_writer_is_read_at_every_age() {
        let timetable = || crate::model::history::Schedule { start: 0, rate: 10 }.into();
        let writers =
            [4, 5].map(|traffic| Writer { target: "kv".into(), traffic, timetable: timetable() });
        let writers = writers.each_ref();
        let chosen = Vec::from_iter((0..8).filter_map(|turn| choose(&writers, turn, 10_001)));
        let expected = [99, 97, 90, 70].map(|number| [(4, number), (5, number)]).concat();
        assert_eq!(chosen, expected);
        assert_eq!([choose(&writers, 0, 50), choose(&[], 0, 10_000)], [None, None]);
    }

    #[test]
    fn notes_come_again_until_the_runner_has_them() {
        let notebook = ReadLog::default();
        let note = |at| notebook.pages().new.acks.push(Ack { write: (0, 0), at });
        let fetch = |have| Vec::from_iter(notebook.fetch(have).acks.iter().map(|ack| ack.at));
        note(1);
        assert_eq!(fetch(0), [1]);
        note(2);
        assert_eq!(fetch(0), [1, 2]);
        note(3);
        assert_eq!([fetch(2), fetch(3)], [vec![3], vec![]]);
    }
}
