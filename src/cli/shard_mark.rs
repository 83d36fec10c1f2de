//! Tells whether shards were given the same `--set` values, whose text no history holds.
//!
//! A plain hash would let anybody test a guess at a password. So the mark is made with a random key
//! that stays on the machine, and only marks that were made with the same key can be compared.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use crate::cluster::host::output::{self, Draft};
use crate::cluster::host::{fingerprint, progress};
use crate::cluster::spec::Values;
use crate::model::text::is_harmless;

/// The mark's name in a shard's folder.
pub const FILE: &str = "values.mark";

/// Marks a shard's folder, if its command has a value that the history leaves out.
pub fn write(dir: &Path, values: &Values) -> Result<()> {
    if values.values().all(|value| is_harmless(value)) {
        return Ok(());
    }
    // A machine with no cache folder gives a mark that matches no other machine's.
    let key = machine_key().or_else(|_| new_key())?;
    let pairs = values.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
    let mark = fingerprint([&key[..]].into_iter().chain(pairs));
    output::write(&dir.join(FILE), format!("{} {mark}\n", fingerprint([&key])))
}

/// Fails if two shards from one machine had different values.
pub fn expect_same(dirs: &[PathBuf]) -> Result<()> {
    let mut seen = HashMap::new();
    for dir in dirs {
        let text = std::fs::read_to_string(dir.join(FILE)).unwrap_or_default();
        let Some((machine, mark)) = text.trim().split_once(' ') else { continue };
        let (first, its_mark) = seen.entry(machine.to_owned()).or_insert((dir, mark.to_owned()));
        if its_mark != mark {
            bail!(
                "cannot merge {}: its --set values differ from those of {}; \
                 the shards of one run share them",
                dir.display(),
                first.display()
            );
        }
    }
    if seen.len() > 1 {
        progress::say(
            "note: the shards ran on different machines, so the text of their --set values \
             cannot be compared",
        );
    }
    Ok(())
}

fn machine_key() -> Result<Vec<u8>> {
    let dir = dirs::cache_dir().context("there is no cache folder")?.join("zonefall");
    let path = dir.join("shards.key");
    if !path.exists() {
        std::fs::create_dir_all(&dir)?;
        // Of shards that start together, one creates the key and all read it.
        let _ = Draft::new(path.clone(), &new_key()?, 0o600)?.create();
    }
    Some(std::fs::read(path)?).filter(|key| key.len() >= 32).context("the key is damaged")
}

fn new_key() -> Result<Vec<u8>> {
    let mut key = vec![0; 32];
    let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    random.fill(&mut key).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(key)
}
