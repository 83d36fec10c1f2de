//! Judges and renders long, made-up histories, beside merely parsing each line as JSON.
//!
//! `cargo bench --bench long_history [-- HOURS…]` prints a Markdown table. Peak memory needs Linux.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use zonefall::model::checks::*;
use zonefall::model::history::*;
use zonefall::model::judge::Ending;

const RATE: u32 = 50;
const TARGETS: [&str; 4] = ["api", "cassandra", "nats", "openbao"];
/// A zone is killed once in each cycle.
const CYCLE: Millis = 120_000;
const CYCLES_AN_HOUR: usize = 30;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [flag, dir] = &args[..]
        && flag == "--measure"
    {
        return measure(Path::new(dir));
    }
    let hours = args.iter().map(|arg| arg.parse()).collect::<Result<Vec<usize>, _>>()?;
    println!(
        "| Hours | Scenarios | History | Parsing alone | Judged and rendered | Peak memory | Page |"
    );
    println!("|{}", " --- |".repeat(7));
    for hours in if hours.is_empty() { vec![8, 80] } else { hours } {
        let cycles = hours * CYCLES_AN_HOUR;
        for scenarios in [1, cycles] {
            let dir = tempfile::tempdir()?;
            write(dir.path(), scenarios, cycles / scenarios)?;
            print!("| {hours} | {scenarios} ");
            // A process of its own has a peak of its own.
            let child =
                Command::new(env::current_exe()?).arg("--measure").arg(dir.path()).output()?;
            ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
            print!("{}", String::from_utf8_lossy(&child.stdout));
        }
    }
    Ok(())
}

fn measure(dir: &Path) -> Result<()> {
    let started = Instant::now();
    for line in BufReader::new(fs::File::open(dir.join(FILE))?).lines() {
        std::hint::black_box(serde_json::from_str::<serde_json::Value>(&line?)?);
    }
    let (parsed, started) = (started.elapsed().as_secs_f64(), Instant::now());
    let result = zonefall::report::rewrite(dir, zonefall::run::vocabulary())?;
    let judged = started.elapsed().as_secs_f64();
    ensure!(result.ending() == Ending::Pass, "the made-up run should pass");
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    let peak = peak.and_then(|kb| kb.parse::<f64>().ok()).map_or(f64::NAN, |kb| kb * 1.024e-3);
    let size = |name| fs::metadata(dir.join(name)).map(|file| file.len() as f64 / 1e6);
    let (history, page) = (size(FILE)?, size("report.html")?);
    println!("| {history:.0} MB | {parsed:.1} s | {judged:.1} s | {peak:.0} MB | {page:.1} MB |");
    Ok(())
}

struct Author {
    writer: Writer,
    now: Millis,
    random: fastrand::Rng,
    step: usize,
}

fn write(dir: &Path, scenarios: usize, cycles: usize) -> Result<()> {
    let (writer, random) = (Writer::create(&dir.join(FILE))?, fastrand::Rng::with_seed(7));
    let mut author = Author { writer, now: 1_790_000_000_000, random, step: 0 };
    author.put(Event::RunStarted(RunInfo { format: FORMAT, ..RunInfo::default() }))?;
    (0..scenarios).try_for_each(|number| author.scenario(number, cycles))?;
    author.put(Event::RunEnded { trouble: None })
}

impl Author {
    fn put(&mut self, event: Event) -> Result<()> {
        Ok(self.writer.append(&Entry { at: self.now, event })?)
    }

    fn step(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.put(Event::StepStarted { step: self.step })?;
        self.step += 1;
        events.into_iter().try_for_each(|event| self.put(event))?;
        self.put(Event::StepEnded { trouble: None })
    }

    fn scenario(&mut self, number: usize, cycles: usize) -> Result<()> {
        let text = "a sentence that is as long as most of them are".into();
        let steps = vec![
            StepInfo { keyword: "And".into(), text, line: 1, ..StepInfo::default() };
            4 + 6 * cycles
        ];
        let name = format!("The control plane survives losing a zone [{number}]");
        self.step = 0;
        self.put(Event::ScenarioStarted(ScenarioInfo { name, steps, ..ScenarioInfo::default() }))?;
        let schedule = Schedule { start: self.now, rate: RATE };
        for (id, target) in TARGETS.into_iter().enumerate() {
            self.step([Event::TrafficStarted(Traffic {
                level: None,
                rejoined: false,
                health_check: false,
                id,
                target: target.into(),
                operation: if id == 0 { Operation::Request } else { Operation::Write(None) },
                node: "worker".into(),
                zone: Some("zone-a".into()),
                schedule,
                timeout_ms: 2000,
                client: "keepalive 1s".into(),
            })])?;
        }
        self.put(placement(Moment::Before))?;
        (0..cycles).try_for_each(|fault| self.cycle(fault, schedule))?;
        self.put(placement(Moment::After))?;
        self.put(Event::ScenarioEnded { traffic_until: self.now, evidence: None, trouble: None })
    }

    fn cycle(&mut self, fault: usize, schedule: Schedule) -> Result<()> {
        self.probe(schedule, 10_000, [0.0; 4])?;
        let (killed, victim) = (self.now, "zone zone-b".into());
        let baseline = (fault == 0).then_some(Event::Baseline { during: schedule.start..killed });
        self.step(baseline.into_iter().chain([
            Event::FaultStarted(Fault {
                peers: Vec::new(),
                id: fault,
                action: "kill".parse().unwrap(),
                victim,
                nodes: vec![],
                pods: vec![],
            }),
            Event::FaultConfirmed { fault, landed: true, detail: "worker2 is off".into() },
        ]))?;
        self.probe(schedule, 8000, [0.5, 0.3, 1.0, 1.0])?;
        self.probe(schedule, 40_000, [0.5, 0.0, 0.0, 0.3])?;
        self.changes([ChangeKind::PodUnready, ChangeKind::EndpointRemoved])?;
        self.probe(schedule, 22_000, [0.0; 4])?;
        for id in 0..TARGETS.len() {
            let window = Window { during: killed..self.now, disturbed: killed };
            let claim = Availability::RecoversWithin(60_000);
            self.step([Event::Checked(Check::Availability { claim, traffic: vec![id], window })])?;
        }
        let faults = vec![fault];
        self.step([
            placement(Moment::During),
            Event::HealStarted { faults: faults.clone() },
            Event::Healed { faults },
        ])?;
        self.changes([ChangeKind::PodReady, ChangeKind::EndpointAdded])?;
        self.probe(schedule, CYCLE - 80_000, [0.001; 4])
    }

    fn changes(&mut self, kinds: [ChangeKind; 2]) -> Result<()> {
        for (kind, target) in
            kinds.into_iter().cycle().take(4).flat_map(|k| TARGETS.map(|t| (k, t)))
        {
            let text = format!("the endpoint of some-namespace/{target} on worker2 changed");
            self.put(Event::Changed(Change { kind, object: target.into(), text }))?;
        }
        Ok(())
    }

    /// Lets time pass, with a batch for each target every quarter of a second.
    fn probe(&mut self, schedule: Schedule, ms: Millis, failure_rates: [f64; 4]) -> Result<()> {
        for _ in 0..ms / 250 {
            let numbers = schedule.count_before(self.now)..schedule.count_before(self.now + 250);
            self.now += 250;
            for (traffic, rate) in failure_rates.into_iter().enumerate() {
                let latency_us = numbers.clone().map(|_| 1 << self.random.u32(9..18)).collect();
                let failed = numbers.clone().filter(|_| self.random.f64() < rate);
                let failure = |number| Failure { number, unknown: true, error: "timed out".into() };
                let failures = failed.map(failure).collect();
                self.put(Event::Probes(Probes {
                    rates: Vec::new(),
                    traffic,
                    first: numbers.start,
                    latency_us,
                    failures,
                }))?;
            }
        }
        Ok(())
    }
}

fn placement(moment: Moment) -> Event {
    let pods = ["a", "b", "c"].into_iter().flat_map(|zone| {
        TARGETS.map(|target| PodState {
            name: format!("some-namespace/{target}-{zone}"),
            node: Some(format!("worker-{zone}")),
            zone: Some(format!("zone-{zone}")),
            ready: moment != Moment::During || zone != "b",
            pending: None,
        })
    });
    Event::Placement { moment, pods: pods.collect() }
}
