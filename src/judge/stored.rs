//! A scenario in `result.json`. It has faults and keys for which its public types, being released,
//! have no room.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::latency::Percentiles;
use super::{ClientResult, Rounds, ScenarioResult, TargetResult, Totals};
use crate::history::Millis;
use crate::history::fault::{Action, recast};

/// A [`FaultResult`](super::FaultResult) of any action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InnerFault {
    pub action: Action,
    pub victim: String,
    pub nodes: Vec<String>,
    pub pods: Vec<String>,
    pub landed: bool,
    pub detail: String,
    pub started_ms: Millis,
    pub reacted_ms: Option<Millis>,
    pub healed_ms: Option<Millis>,
}

impl ScenarioResult {
    pub(super) fn with_faults(mut self, all: impl IntoIterator<Item = InnerFault>) -> Self {
        for (place, fault) in all.into_iter().enumerate() {
            match recast(&fault) {
                Some(released) => self.faults.push(released),
                None => self.inner_faults.push((place, fault)),
            }
        }
        self
    }

    /// Its faults of every kind, in order.
    pub(crate) fn all_faults(&self) -> Vec<InnerFault> {
        let mut all: Vec<_> = self.faults.iter().filter_map(recast).collect();
        for (place, fault) in &self.inner_faults {
            all.insert(all.len().min(*place), fault.clone());
        }
        all
    }

    /// When the first of [`Self::all_faults`] began. Reports ask for each time that they print.
    pub(crate) fn first_fault_ms(&self) -> Option<Millis> {
        match (self.inner_faults.first(), self.faults.first()) {
            (Some((0, inner)), _) | (Some((_, inner)), None) => Some(inner.started_ms),
            (_, released) => released.map(|fault| fault.started_ms),
        }
    }
}

/// Writes each scenario's rounds with the bound that they put on its failure rate.
pub(super) fn with_bounds<S: Serializer>(all: &[Rounds], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Bounded<'a> {
        #[serde(flatten)]
        rest: &'a Rounds,
        failure_rate_below: Option<f64>,
    }
    serializer.collect_seq(
        all.iter().map(|rest| Bounded { rest, failure_rate_below: rest.failure_rate_below() }),
    )
}

#[derive(Serialize, Deserialize)]
struct StoredScenario {
    #[serde(flatten, with = "ScenarioResult")]
    rest: ScenarioResult,
    #[serde(default)]
    faults: Vec<InnerFault>,
    #[serde(default)]
    targets: IndexMap<String, Target>,
}

#[derive(Serialize, Deserialize)]
struct Target {
    #[serde(flatten)]
    totals: Totals,
    #[serde(default)]
    unjudged: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latency_ms: Option<Percentiles>,
    clients: Vec<Client>,
}

#[derive(Serialize, Deserialize)]
struct Client {
    #[serde(flatten)]
    rest: ClientResult,
    #[serde(default)]
    inside_fault: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lost_between_ms: Option<(Millis, Millis)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latency_ms: Option<Percentiles>,
}

impl Serialize for ScenarioResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rest = self.clone();
        let client = |rest: ClientResult| Client {
            inside_fault: self.is_inside(&rest),
            lost_between_ms: self.losses.get(&rest.traffic).copied(),
            latency_ms: self.latencies.by_traffic.get(&rest.traffic).copied(),
            rest,
        };
        let targets = std::mem::take(&mut rest.targets).into_iter().map(|(name, target)| {
            let unjudged = self.unjudged.get(&name).copied().unwrap_or(0);
            let clients = target.clients.into_iter().map(client).collect();
            let latency_ms = self.latencies.by_target.get(&name).copied();
            (name, Target { totals: target.totals, unjudged, latency_ms, clients })
        });
        StoredScenario { faults: self.all_faults(), targets: targets.collect(), rest }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ScenarioResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredScenario { mut rest, faults, targets } =
            StoredScenario::deserialize(deserializer)?;
        for (name, Target { totals, unjudged, latency_ms, clients }) in targets {
            rest.latencies.by_target.extend(latency_ms.map(|own| (name.clone(), own)));
            let each = clients.iter().filter_map(|one| Some((one.rest.traffic, one.latency_ms?)));
            rest.latencies.by_traffic.extend(each);
            let lost =
                clients.iter().filter_map(|one| Some((one.rest.traffic, one.lost_between_ms?)));
            rest.losses.extend(lost);
            if unjudged > 0 {
                rest.unjudged.insert(name.clone(), unjudged);
            }
            let inside = clients.iter().filter(|client| client.inside_fault);
            rest.inside.extend(inside.map(|client| client.rest.traffic));
            let clients = clients.into_iter().map(|client| client.rest).collect();
            rest.targets.insert(name, TargetResult { totals, clients });
        }
        Ok(rest.with_faults(faults))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Operation;
    use crate::judge::made_up::record;

    #[test]
    fn the_first_fault_is_the_first_whichever_type_holds_it() {
        let first = |actions: &[Action]| {
            let faults = actions.iter().zip(10..).map(|(&action, started_ms)| InnerFault {
                action,
                victim: String::new(),
                nodes: Vec::new(),
                pods: Vec::new(),
                landed: true,
                detail: String::new(),
                started_ms,
                reacted_ms: None,
                healed_ms: None,
            });
            let calm = crate::judge::scenario(&record(1, Operation::Write(None), |_, _| Some(5)));
            calm.with_faults(faults).first_fault_ms()
        };
        assert_eq!(first(&[]), None);
        assert_eq!(first(&[Action::Slow]), Some(10));
        assert_eq!(first(&[Action::Slow, Action::Kill]), Some(10));
        assert_eq!(first(&[Action::Kill, Action::Slow]), Some(10));
    }
}
