//! Keeps one record of an idempotent producer in flight for each partition. Writes that wait share the next record.
//!
//! With two in flight, a broker that refuses the first calls the second out of order. librdkafka then begins a new
//! epoch for all partitions, and sends again what the brokers may already have, which they now cannot recognise.
//! Those duplicates would be blamed on the cluster. See <https://github.com/confluentinc/librdkafka/issues/4953>.
//!
//! Writes wait here and not in librdkafka 2.16, which spins for as long as its queue holds records that it cannot
//! send. Under a fault that takes a core from the brokers, and lengthens their outage.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::sync::oneshot;

/// This keeps a record far below the megabyte that a topic takes by default.
const MOST_LINES: usize = 1000;

/// Why a record has no acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    Unsent(Code),
    /// Whatever the last attempt was told, an earlier one may have been appended.
    Unanswered(Code),
}

pub type Answer = Result<(), Failure>;

/// The writes that wait, for each partition that has a record in flight.
#[derive(Clone, Default)]
pub struct Window(Arc<Mutex<BTreeMap<i32, VecDeque<Waiting>>>>);

struct Waiting {
    line: String,
    answer: oneshot::Sender<Answer>,
}

impl Window {
    /// Gives the answer to the record that `line` went into. The record keeps its place after its probes have given up.
    pub async fn send<F: Future<Output = Answer> + Send>(
        &self,
        partition: i32,
        line: String,
        produce: impl Fn(String) -> F + Send + 'static,
    ) -> Answer {
        let (answer, answered) = oneshot::channel();
        if self.join(partition, Waiting { line, answer }) {
            let window = self.clone();
            tokio::spawn(async move {
                while let Some(writes) = window.next(partition) {
                    let lines = Vec::from_iter(writes.iter().map(|one| &*one.line));
                    let answer = produce(lines.join("\n")).await;
                    for write in writes {
                        let _ = write.answer.send(answer);
                    }
                }
            });
        }
        answered.await.unwrap_or(Err(Failure::Unanswered(Code::BrokerDestroy)))
    }

    /// Says whether the partition was idle.
    fn join(&self, partition: i32, write: Waiting) -> bool {
        let mut all = self.0.lock().expect("nothing panics under the lock");
        let was_idle = !all.contains_key(&partition);
        let waiting = all.entry(partition).or_default();
        // Otherwise a long outage would pile up the writes whose probes have given up.
        while waiting.pop_front_if(|one| one.answer.is_closed()).is_some() {}
        waiting.push_back(write);
        was_idle
    }

    /// Takes the writes of the next record, or marks the partition as idle.
    fn next(&self, partition: i32) -> Option<Vec<Waiting>> {
        let mut all = self.0.lock().expect("nothing panics under the lock");
        let waiting = all.get_mut(&partition)?;
        waiting.retain(|one| !one.answer.is_closed());
        if waiting.is_empty() {
            all.remove(&partition);
            return None;
        }
        Some(waiting.drain(..waiting.len().min(MOST_LINES)).collect())
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
    use tokio::task::{JoinHandle, yield_now};

    use super::*;

    type Record = (String, oneshot::Sender<Answer>);

    /// A window whose records the test answers.
    struct Bench(Window, UnboundedSender<Record>, UnboundedReceiver<Record>);

    impl Bench {
        fn new() -> Self {
            let (sender, records) = unbounded_channel();
            Self(Window::default(), sender, records)
        }

        async fn write(&self, partition: i32, line: &str) -> JoinHandle<Answer> {
            let (window, records, line) = (self.0.clone(), self.1.clone(), line.to_owned());
            let produce = move |payload| {
                let (answer, answered) = oneshot::channel();
                records.send((payload, answer)).unwrap();
                async { answered.await.unwrap_or(Ok(())) }
            };
            let write = tokio::spawn(async move { window.send(partition, line, produce).await });
            yield_now().await;
            write
        }

        /// The one record that has been produced since the last call, if any.
        async fn record(&mut self) -> Option<Record> {
            for _ in 0..100 {
                yield_now().await;
            }
            assert!(self.2.len() <= 1, "{} records were produced at once", self.2.len());
            self.2.try_recv().ok()
        }
    }

    #[tokio::test]
    async fn writes_wait_for_their_own_partition_and_share_the_next_record_and_its_answer() {
        let mut bench = Bench::new();
        let a = bench.write(0, "a").await;
        let (_, first) = bench.record().await.unwrap();
        let (b, c) = (bench.write(0, "b").await, bench.write(0, "c").await);
        assert!(bench.record().await.is_none());
        bench.write(1, "other").await;
        assert_eq!(bench.record().await.unwrap().0, "other");

        first.send(Ok(())).unwrap();
        assert_eq!(a.await.unwrap(), Ok(()));
        let (payload, second) = bench.record().await.unwrap();
        assert_eq!(payload, "b\nc");
        assert!(!b.is_finished(), "the answer to one record acknowledged the next");
        let refusal = Err(Failure::Unanswered(Code::NotEnoughReplicas));
        second.send(refusal).unwrap();
        assert_eq!([b.await.unwrap(), c.await.unwrap()], [refusal; 2]);

        bench.write(0, "d").await;
        assert_eq!(bench.record().await.unwrap().0, "d");
    }

    #[tokio::test]
    async fn a_record_outlives_its_probe_but_a_write_that_gave_up_waiting_is_never_sent() {
        let mut bench = Bench::new();
        let a = bench.write(0, "a").await;
        let (_, first) = bench.record().await.unwrap();
        a.abort();
        for _ in 0..50 {
            bench.write(0, "gave up").await.abort();
        }
        bench.write(0, "b").await;
        bench.write(0, "gave up").await.abort();
        assert!(bench.record().await.is_none());
        assert_eq!(bench.0.0.lock().unwrap()[&0].len(), 2);
        first.send(Ok(())).unwrap();
        assert_eq!(bench.record().await.unwrap().0, "b");
    }

    #[tokio::test]
    async fn writes_that_do_not_fit_one_record_go_into_the_next() {
        let mut bench = Bench::new();
        bench.write(0, "a").await;
        let first = bench.record().await;
        for _ in 0..=MOST_LINES {
            bench.write(0, "b").await;
        }
        drop(first);
        assert_eq!(bench.record().await.unwrap().0.lines().count(), MOST_LINES);
        assert_eq!(bench.record().await.unwrap().0, "b");
    }
}
