//! A scenario in `result.json`. Its targets and clients have keys for which their public types,
//! being released, have no field.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ClientResult, ScenarioResult, TargetResult, Totals};

#[derive(Serialize, Deserialize)]
struct StoredScenario {
    #[serde(flatten, with = "ScenarioResult")]
    rest: ScenarioResult,
    #[serde(default)]
    targets: IndexMap<String, Target>,
}

#[derive(Serialize, Deserialize)]
struct Target {
    #[serde(flatten)]
    totals: Totals,
    #[serde(default)]
    unjudged: u64,
    clients: Vec<Client>,
}

#[derive(Serialize, Deserialize)]
struct Client {
    #[serde(flatten)]
    rest: ClientResult,
    #[serde(default)]
    inside_fault: bool,
}

impl Serialize for ScenarioResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rest = self.clone();
        let client = |rest: ClientResult| Client { inside_fault: self.is_inside(&rest), rest };
        let targets = std::mem::take(&mut rest.targets).into_iter().map(|(name, target)| {
            let unjudged = self.unjudged.get(&name).copied().unwrap_or(0);
            let clients = target.clients.into_iter().map(client).collect();
            (name, Target { totals: target.totals, unjudged, clients })
        });
        StoredScenario { targets: targets.collect(), rest }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ScenarioResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredScenario { mut rest, targets } = StoredScenario::deserialize(deserializer)?;
        for (name, Target { totals, unjudged, clients }) in targets {
            if unjudged > 0 {
                rest.unjudged.insert(name.clone(), unjudged);
            }
            let inside = clients.iter().filter(|client| client.inside_fault);
            rest.inside.extend(inside.map(|client| client.rest.traffic));
            let clients = clients.into_iter().map(|client| client.rest).collect();
            rest.targets.insert(name, TargetResult { totals, clients });
        }
        Ok(rest)
    }
}
