//! Every rule's name, severity, meaning and fix. The docs and SARIF are made from this table.

use serde::{Serialize, Serializer};

/// Whether a finding fails the audit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident: $when:literal => $fix:literal;)*) => {
        /// Something that the audit looks for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule {
            $(#[doc = $when] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Self::$rule,)*];

            /// Its name in reports and waivers.
            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// The severity of its findings, unless the harm is only likely.
            pub fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity,)* }
            }

            /// When it fires.
            pub fn description(self) -> &'static str {
                match self { $(Self::$rule => $when,)* }
            }

            /// What to do about it.
            pub fn fix(self) -> &'static str {
                match self { $(Self::$rule => $fix,)* }
            }
        }
    };
}

rules! {
    SingleReplica "single-replica" Warning: "A workload has one replica or none, or its autoscaler may leave it one"
        => "Run two replicas or more, or waive this and say why a pause is acceptable";
    SharedNode "shared-node" Error: "All of several ready replicas sit on one node"
        => "Add a hard spread on kubernetes.io/hostname with maxSkew 1, minDomains 2 and \
            matchLabelKeys [pod-template-hash], then roll the pods";
    SharedZone "shared-zone" Error: "All of several ready replicas sit in one zone of several"
        => "Add a hard spread on the zone label with maxSkew 1, then roll the pods";
    NoSpread "no-spread" Warning: "Nothing keeps replicas apart"
        => "Add spread constraints on kubernetes.io/hostname and on the zone label";
    SoftSpread "soft-spread" Warning: "Only preferences keep replicas apart"
        => "Use whenUnsatisfiable: DoNotSchedule, or a required anti-affinity";
    WeakSpread "weak-spread" Warning:
        "Hard rules still let all replicas, or a majority, onto one node or into one zone"
        => "Add hard spreads with maxSkew 1 on kubernetes.io/hostname and on the zone label that \
            the nodes have";
    SpreadSelectorMisses "spread-selector-misses" Error:
        "An anti-affinity or spread selector doesn't match the workload's own pods"
        => "Copy the workload's own selector into the rule's labelSelector";
    SpreadSelectorTooWide "spread-selector-too-wide" Warning:
        "An anti-affinity or spread selector also matches another workload's pods"
        => "Add a label that only this workload's pods have to the rule's labelSelector";
    SpreadUnsatisfiable "spread-unsatisfiable" Error: "Hard rules leave a replica with nowhere to go"
        => "Add or label nodes, relax the rule, or run fewer replicas";
    RolloutBlocked "rollout-blocked" Error: "A surge pod can't be placed, and no old pod may go first"
        => "Set maxUnavailable to 1, add matchLabelKeys [pod-template-hash] to the rule, or add a node";
    VolumeBlocksRollout "volume-blocks-rollout" Error:
        "A surge pod needs a volume that the old pod keeps until the new one is ready"
        => "Set the strategy to Recreate, or maxUnavailable to 1 and maxSurge to 0";
    RolloutTakesAll "rollout-takes-all" Error: "A rollout may stop every replica at once, or a quorum's majority"
        => "Use a rolling update with maxUnavailable 1 or 25%; a budget does not hold a rollout back";
    NoReadinessProbe "no-readiness-probe" Warning: "Replicas that serve or hold data count as ready as soon as they start"
        => "Add a readiness probe that passes only once the pod can do its work";
    ShortGrace "short-grace" Warning: "A pod's grace period leaves it no time to finish its requests"
        => "Raise terminationGracePeriodSeconds above the preStop hook plus the longest request";
    NeverEvicted "never-evicted" Warning: "A Deployment's pods tolerate a lost node for ever"
        => "Narrow the toleration, or tolerate node.kubernetes.io/unreachable with tolerationSeconds";
    Pinned "pinned" Warning:
        "Node selector and affinity leave no more nodes than replicas, or one zone, in a cluster \
         that has more"
        => "Widen the selector, or give its labels to more nodes in more zones";
    Drift "drift" Warning: "A Helm-managed workload's placement fields were set by kubectl"
        => "Move the change into the chart's values or undo it: helm upgrade keeps it, unseen";
    QuorumInOneZone "quorum-in-one-zone" Error: "Losing one zone loses the majority"
        => "Spread the members over three zones with a hard constraint; a member whose volume is \
            bound to its zone must be rebuilt in the new one";
    QuorumOnOneNode "quorum-on-one-node" Error: "Losing one node loses the majority"
        => "Run three members or more, with a required anti-affinity on kubernetes.io/hostname";
    OrderedQuorum "ordered-quorum" Warning:
        "A quorum starts one member at a time, and a member is not ready without the others"
        => "Set podManagementPolicy: Parallel, which takes a new StatefulSet";
    EvenQuorum "even-quorum" Warning: "A quorum has an even number of members"
        => "Run an odd number of members";
    NoRoom "no-room" Error: "After a zone's loss the surviving nodes can't fit its pods' requests"
        => "Keep a zone's worth of capacity free, or lower the requests";
    ImmediateBinding "immediate-binding" Error:
        "A spread or pinned workload claims from a StorageClass that binds Immediate"
        => "Use a StorageClass with volumeBindingMode: WaitForFirstConsumer";
    SharedVolume "shared-volume" Error:
        "Several replicas mount one ReadWriteOnce claim, which ties them to a node"
        => "Give each replica a claim of its own, or use ReadWriteMany storage";
    VoterForgets "voter-forgets" Warning: "A quorum's members keep their data in an emptyDir"
        => "Give each member a claim, with volumeClaimTemplates";
    PdbMissing "pdb-missing" Warning: "A workload has several replicas and no disruption budget"
        => "Add a PodDisruptionBudget with maxUnavailable: 1";
    PdbOverlap "pdb-overlap" Error: "Two budgets cover one pod, so it can never be evicted"
        => "Delete one of the budgets, or narrow its selector";
    PdbBreaksQuorum "pdb-breaks-quorum" Error: "A budget lets a quorum lose its majority"
        => "Give the members a budget of their own that keeps a majority";
    PdbSelectsNothing "pdb-selects-nothing" Error: "A budget matches no pod"
        => "Copy the workload's selector into the budget, or delete the budget";
    PdbBlocksDrain "pdb-blocks-drain" Error: "A budget allows no eviction even when all are healthy"
        => "Set maxUnavailable to 1, or add a replica";
    PdbCoversUnscaled "pdb-covers-unscaled" Error:
        "A budget that needs its pods' total covers a Job or a DaemonSet, which has none"
        => "Narrow the selector to the workload's own pods, or give minAvailable as a whole number";
    PdbSpent "pdb-spent" Warning: "Pods that are not ready have used a budget up"
        => "Get the missing pods ready before you drain a node";
    DrainStalls "drain-stalls" Error:
        "A node's evicted pods have nowhere to go, so their budget refuses the rest"
        => "Set nodeTaintsPolicy: Honor on hard spreads, or add a node that the pods may use";
    ZoneLabelMissing "zone-label-missing" Error: "A schedulable node lacks the zone label"
        => "Label the node, or name the label that your nodes do have with --zone-label";
    WebhookSinglePoint "webhook-single-point" Error:
        "A fail-closed webhook's backends all sit on one node or in one zone"
        => "Spread its backends over nodes and zones, or set failurePolicy: Ignore";
    WebhookGuardsItself "webhook-guards-itself" Warning:
        "A fail-closed webhook must admit its own backends"
        => "Leave its own namespace out with a namespaceSelector";
    ServesUnready "serves-unready" Warning: "A Service for clients publishes pods that are not ready"
        => "Remove publishNotReadyAddresses, and give the peers a headless Service that has it";
    ServesOwnNode "serves-own-node" Warning: "A Service sends only to its caller's node, which need not have a pod"
        => "Remove internalTrafficPolicy: Local, or use trafficDistribution: PreferSameNode, or a DaemonSet";
    Unjudged "unjudged" Warning: "Something that matters could not be judged, which makes the exit code 3"
        => "Do what the finding says, or waive this and say how it is checked";
    Refused "refused" Error: "The API server refuses an object's budget, spread or rollout settings"
        => "Correct the setting; until then the object does not exist, or keeps its old settings";
    KeyspaceReplication "keyspace-replication" Error:
        "Losing one zone leaves some of a keyspace's rows without a quorum"
        => "Use NetworkTopologyStrategy with a factor of 3 and a rack for each zone, then run \
            nodetool repair --full on each member";
    RackNotZone "rack-not-zone" Error:
        "Cassandra's racks don't follow the zones, so it may put two copies of a row in one"
        => "Name each member's rack after its zone; a member must be rebuilt to change rack";
    StreamReplication "stream-replication" Error: "A stream, queue or topic cannot spare one replica"
        => "Raise it to three replicas, of which a write needs two, and change whatever creates it";
    StreamSharesZone "stream-shares-zone" Error: "Losing one zone leaves a stream, queue or topic too few current replicas"
        => "Move its replicas to three zones; in NATS, tag each server with its zone and set jetstream.unique_tag; in Kafka, set broker.rack";
    MinInSync "min-insync-replicas" Warning: "A topic's last replica in sync may acknowledge writes that no other has"
        => "Set min.insync.replicas to 2, with three replicas";
    StandbyZones "standby-zones" Error: "A primary has no current standby in another zone"
        => "Run a standby in another zone, and check that it replicates";
    RaftVoters "raft-voters" Error: "Losing one zone loses the majority of a store's Raft voters"
        => "Join three healthy voters, in three zones";
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Rule;

    const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib catalog -->\n\n";

    #[test]
    fn the_manual_has_the_current_rules() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/audit-rules.md");
        let text = std::fs::read_to_string(path).unwrap();
        let mut current = text.split_once(MARK).unwrap().0.to_owned() + MARK;
        current += "| Rule | Severity | Fires when | Fix |\n| --- | --- | --- | --- |\n";
        for rule in Rule::ALL {
            let name = format!("`{}`", rule.name());
            let cells = [&name, rule.severity().name(), rule.description(), rule.fix()];
            current += &format!("| {} |\n", cells.join(" | "));
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            return std::fs::write(path, current).unwrap();
        }
        assert!(text == current, "docs/audit-rules.md is stale; see its comment");
    }
}
