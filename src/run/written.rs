//! The file that `$ZONEFALL_WRITES` names: each write's key and outcome, for a command that is a check.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::Result;
use serde_json::json;
use tempfile::{NamedTempFile, TempPath};

use super::play::Play;
use crate::cluster::host::clock;
use crate::model::history::{Operation, Record, Series, Traffic};

/// Writes one JSON line for each write that has ended.
pub async fn save(play: &Play) -> Result<TempPath> {
    let (mut prefixes, inside) = (BTreeMap::new(), play.damage().inside);
    if let Some(fleet) = &play.clients.fleet {
        let writes = |traffic: &Traffic| matches!(traffic.operation, Operation::Write(_));
        fleet.catch_up(clock::now(), |one| writes(one) && !inside.contains(&one.node)).await;
        prefixes.extend(
            fleet.traffic().into_iter().filter(writes).map(|one| (one.id, fleet.key_prefix(&one))),
        );
    }
    let mut file = NamedTempFile::new()?;
    play.harness.read(|record| write(record, &prefixes, BufWriter::new(&mut file)))?;
    Ok(file.into_temp_path())
}

fn write(record: &Record, prefixes: &BTreeMap<usize, String>, mut to: impl Write) -> Result<()> {
    for (series, prefix) in
        prefixes.iter().filter_map(|(id, prefix)| Some((record.traffic.get(id)?, prefix)))
    {
        for probe @ (number, _) in series.latencies(Series::ALL) {
            let outcome = match series.failures(&(number..number + 1)) {
                [] => "acknowledged",
                [failure, ..] if failure.unknown => "unknown",
                _ => "failed",
            };
            let (target, key) = (&series.traffic.target, format!("{prefix}{number}"));
            let line = json!({"target": target, "key": key, "outcome": outcome, "ended_ms": series.ended(probe)});
            writeln!(to, "{line}")?;
        }
    }
    Ok(to.flush()?)
}
