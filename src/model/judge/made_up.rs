//! Records for the judges' tests.

use proptest::test_runner::{Config, RngSeed};

use crate::model::checks::Window;
use crate::model::history::{
    Entry, Event, Failure, Operation, Probes, Record, ScenarioInfo, Schedule, Traffic,
};

/// Each traffic makes ten probes a second throughout this window.
pub const WINDOW: Window = Window { during: 0..20_000, disturbed: 0 };
pub const PROBES: u64 = 200;

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::with_cases(64) }
}

/// Builds `traffics` traffics on `kv`, each from node `n<id>` in zone `z<id>`. `latency_ms` maps a traffic
/// and a probe number to a latency, or to `None` for a failure.
pub fn record(
    traffics: usize,
    operation: Operation,
    latency_ms: impl Fn(usize, u64) -> Option<u32>,
) -> Record {
    let mut record = Record::new(0, ScenarioInfo::default());
    for id in 0..traffics {
        let traffic = Traffic {
            id,
            target: "kv".into(),
            operation,
            level: None,
            node: format!("n{id}"),
            zone: Some(format!("z{id}")),
            schedule: Schedule { start: 0, rate: 10 },
            timeout_ms: 2000,
            client: String::new(),
            rejoined: false,
            health_check: false,
        };
        let failed = (0..PROBES).filter(|number| latency_ms(id, *number).is_none());
        let probes = Probes {
            traffic: id,
            first: 0,
            rates: Vec::new(),
            latency_us: (0..PROBES).map(|n| latency_ms(id, n).unwrap_or(0) * 1000).collect(),
            failures: failed
                .map(|number| Failure { number, unknown: true, error: "no".into() })
                .collect(),
        };
        for event in [Event::TrafficStarted(traffic), Event::Probes(probes)] {
            record.apply(&Entry { at: 0, event });
        }
    }
    record
}
