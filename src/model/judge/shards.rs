//! Whether some histories are the shards of one run.

use std::collections::BTreeMap;

use crate::model::history::{Run, RunInfo};
use crate::model::text::recorded_line;

/// Why some runs are not the shards of one. `run` indexes those given.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct ShardError {
    pub run: usize,
    pub cause: String,
}

/// Flags with a value that may differ between shards. The seed is compared separately.
const OWN_VALUES: [&str; 5] = ["--shard", "--jobs", "--out", "--context", "--seed"];
/// Flags without a value that may differ between shards.
const OWN_SWITCHES: [&str; 6] = ["--keep", "--logs", "--hold", "--verbose", "-v", "-vv"];

/// The shards that are missing, as `(I, N)`.
pub(super) fn missing(runs: &[Run]) -> Result<Vec<(usize, usize)>, ShardError> {
    let total = runs.iter().find_map(|run| run.info.shard).map_or(0, |(_, total)| total);
    let (mut present, mut homes) = (Vec::new(), BTreeMap::new());
    for (index, run) in runs.iter().enumerate() {
        let refuse = |cause| Err(ShardError { run: index, cause });
        let i = match run.info.shard {
            None => return refuse("it was not run with --shard".into()),
            Some((i, n)) if n != total || !(1..=n).contains(&i) => {
                return refuse(format!("it is shard {i}/{n}, not one of {total}"));
            }
            Some((i, n)) if present.contains(&i) => {
                return refuse(format!("shard {i}/{n} is given twice"));
            }
            Some((i, _)) => i,
        };
        present.push(i);
        if let Some((what, own, first)) = difference(&run.info, &runs[0].info) {
            return refuse(format!(
                "its {what} is {own}, and that of shard {}/{total} is {first}; \
                 the shards of one run share it",
                present[0]
            ));
        }
        // Each shard of a search plays every promise with no fault.
        for (record, _) in run.scenarios.iter().filter(|(record, _)| record.explored.is_empty()) {
            let info = &record.info;
            let home = *homes.entry((&info.file, info.line, &info.name)).or_insert(i);
            if home != i {
                return refuse(format!("\"{}\" also ran in shard {home}/{total}", info.name));
            }
        }
    }
    Ok((1..=total).filter(|i| !present.contains(i)).take(1000).map(|i| (i, total)).collect())
}

fn difference(own: &RunInfo, first: &RunInfo) -> Option<(&'static str, String, String)> {
    let traits = |info: &RunInfo| {
        [
            ("version of zonefall", info.version.clone()),
            ("seed", info.seed.to_string()),
            ("command", format!("`{}`", shared_part(&recorded_line(&info.command)))),
        ]
    };
    let mut pairs = traits(own).into_iter().zip(traits(first));
    let shown = pairs.find(|(own, first)| own != first);
    shown.map(|((what, own), (_, first))| (what, own, first)).or_else(|| {
        // Old histories hold `--set` values in clear, so the error must not quote them.
        (shared_part(&own.command) != shared_part(&first.command))
            .then(|| ("command's `--set` value", "one text".into(), "another".into()))
    })
}

/// The command without what may differ, and with `--flag=value` spelt as `--flag value`.
fn shared_part(command: &str) -> String {
    let words = shlex::split(command).unwrap_or_else(|| vec![command.into()]);
    let mut words = words.iter().flat_map(|word| match word.split_once('=') {
        Some((flag, value)) if flag.starts_with("--") => vec![flag, value],
        _ => vec![word.as_str()],
    });
    let mut shared = Vec::new();
    while let Some(word) = words.next() {
        if OWN_VALUES.contains(&word) {
            words.next();
        } else if !OWN_SWITCHES.contains(&word) {
            shared.push(word);
        }
    }
    shared.join(" ")
}
