//! A test of the tests: each bug switch of the stack, against the scenario of the certification
//! suite that must catch it. `scripts/test` prints the rows that these leave as one table.

use crate::support::{ROOT, Run};

/// The scenario must fail at this step, with these words in its detail.
fn catch(bug: &str, scenario: &str, step: &str, words: &str) {
    let folder = std::path::Path::new(ROOT).join("reports/tests/variants");
    std::fs::create_dir_all(&folder).unwrap();
    let note = |scenario: &str, outcome: &str| {
        let row = format!("| `{bug}` | {scenario} | {outcome} |\n");
        std::fs::write(folder.join(bug), row).unwrap();
    };
    note(scenario, "**not caught**");
    let report = Run::start(&["--set", &format!("bugs.{bug}=true"), "--name", scenario]).expect(1);
    let (failed, detail) = report.first("fail");
    assert_eq!(failed, step);
    assert!(detail.contains(words), "{detail}");
    note(report.scenario()["name"].as_str().unwrap(), &format!("`{step}`"));
}

// Tests run in order of name, so a module for each topology saves making clusters over and over.
macro_rules! variants {
    ($($topology:ident { $($bug:ident: $scenario:expr => $step:expr, $words:expr;)* })*) => {
        const BUGS: &[&str] = &[$($(stringify!($bug),)*)*];
        $(#[expect(non_snake_case, reason = "named as the chart's switches are")]
        mod $topology {
            use super::*;
            $(#[test]
            #[ignore = "needs a cluster"]
            fn $bug() {
                catch(stringify!($bug), $scenario, $step, $words);
            })*
        })*
    };
}

const SHAPE: &str = "Enforced mode spreads every tier";
const AUDIT: &str = "the audit finds no errors";
const THREE_PODS: &str = "Three API pods fit three nodes";
const EVERY_ZONE: &str = "A store takes a node in every zone";

variants! {
    three_zones {
        apiIgnoresMode: SHAPE => r#""api" has 2 ready pods within 10s"#, "1 ready pod";
        authAtOne: SHAPE => AUDIT, "keyspace-replication: Keyspace/system_auth";
        keyspaceAtOne: SHAPE => AUDIT, "keyspace-replication: Keyspace/nvcf_api";
        noApiBudget: SHAPE
            => r#""api" may lose 1 pod by its disruption budget within 10s"#, "0 disruption budgets";
        noOpenbaoBudget: SHAPE
            => r#""openbao" may lose 1 pod by its disruption budget within 10s"#, "0 disruption budgets";
        readinessNeedsStore: "A readiness probe that speaks for the process alone"
            => r#""api" never fails"#, "api down";
        selectorMissesPods: SHAPE => AUDIT, "spread-selector-misses";
        singletonBudget: SHAPE => AUDIT, "pdb-blocks-drain";
        skipRepair: "The whole runbook" => "no acknowledged write is lost at LOCAL_ONE", "lost";
        streamAtOne: SHAPE => AUDIT, "it has 1 replica";
        streamAtTwo: SHAPE => AUDIT, "it has 2 replicas";
    }
    two_zones {
        hardZoneSpread: "With a soft spread" => r#""nats" has 3 ready pods within 30s"#, "topology spread";
        imageNotMirrored: THREE_PODS => r#""api" has 3 ready pods within 30s"#, "Image";
        missingZoneLabel: THREE_PODS => r#""api" has 3 ready pods within 30s"#, "missing required label";
        poolNeverTimesOut: "A pool that gives up" => r#""relay" recovers within 60s"#, "the last after";
        selectorTooWide: "OpenBao and its injector fit" => "the rollout finishes within 1m 30s", "didn't";
        softApiSpread: "With too few nodes" => r#""api" has 1 pending pod within 20s"#, "0 pending pods";
        storeOverridesIgnored: "a store waits for the zone"
            => r#""nats" has 1 pending pod within 10s"#, "0 pending pods";
        wedgedRollout: THREE_PODS => "the rollout finishes within 30s", "anti-affinity";
    }
    zones_of_two {
        immediateBinding: EVERY_ZONE => r#""nats" runs in 3 zones within 45s"#, "PersistentVolume";
        noZoneSpreadForStores: "With a zone spread" => r#""nats" has 1 pending pod within 10s"#, "0 pending pods";
        poolInOneZone: EVERY_ZONE => r#""nats" runs in 3 zones within 45s"#, "node affinity/selector";
        racksIgnoreZones: "With racks by zone"
            => r#"keyspace "nvcf_api" has a replica of every row in 3 zones within 10s"#, "in 2 zones";
    }
}

#[test]
fn every_switch_of_the_chart_has_a_variant() {
    let schema = std::fs::read_to_string(format!("{ROOT}/stack/values.schema.json")).unwrap();
    let schema: serde_json::Value = serde_json::from_str(&schema).unwrap();
    let switches = schema["properties"]["bugs"]["properties"].as_object().unwrap();
    let switches: std::collections::BTreeSet<_> = switches.keys().map(String::as_str).collect();
    assert_eq!(switches, BUGS.iter().copied().collect());
}
