//! `zonefall rbac`

use super::{Exit, Outcome, print};
use crate::cluster::rights;

pub fn run() -> Outcome {
    print(&serde_saphyr::to_string_multiple(&rights::manifests())?)?;
    Ok(Exit::Pass)
}
