//! Drains and rollouts that would never end.

use super::*;

const BUDGET: &str = "PodDisruptionBudget/shop/pdb";

fn guarded(world: World, field: &str, count: u32) -> World {
    world.budget("pdb", "api", json!({field: count}))
}

#[test]
fn a_rollout_waits_for_a_volume_that_the_old_pod_keeps() {
    let wiki = |mode| {
        let mounts = json!({"volumes": [{"persistentVolumeClaim": {"claimName": "files"}}]});
        let claim = json!({"spec": {"accessModes": [mode], "volumeName": "pv"}});
        three().api("a1", mounts).with("PersistentVolumeClaim", "files", claim)
    };
    let once = || wiki("ReadWriteOnce");
    let local = json!({"spec": {"nodeAffinity": {"required": among(HOST, &["a1"])}}});
    for right in [
        wiki("ReadWriteMany"),
        once().edit("api", json!({"spec": {"strategy": {"type": "Recreate"}}})),
        once().with("PersistentVolume", "pv", local),
    ] {
        tells("volume-blocks-rollout", API, once(), right);
    }
    assert_eq!(wiki("ReadWriteOncePod").found("volume-blocks-rollout"), [format!("error {API}")]);
}

#[test]
fn a_budget_can_take_no_share_of_a_job() {
    let template = json!({"template": {"metadata": {"labels": {"app": "api"}}}});
    let api = |field| guarded(three().api("a1 b1", none()), field, 1);
    let nightly = |field| {
        api(field).with("CronJob", "report", json!({"spec": {"jobTemplate": {"spec": template}}}))
    };
    tells("pdb-covers-unscaled", BUDGET, nightly("maxUnavailable"), nightly("minAvailable"));
    let metadata =
        json!({"labels": {"app": "api"}, "ownerReferences": [{"kind": "Job", "name": "seed"}]});
    let finished = json!({"metadata": metadata, "status": {"phase": "Succeeded"}});
    let found = api("maxUnavailable").with("Pod", "seed-x", finished).found("pdb-covers-unscaled");
    assert_eq!(found, [format!("error {BUDGET} Job/shop/seed")]);
}

#[test]
fn pods_that_are_not_ready_spend_a_budget() {
    let api = |least| guarded(three().api("a1 b1 c1", none()), "minAvailable", least);
    tells("pdb-spent", BUDGET, api(2).edit("api-0", unready()), api(1).edit("api-0", unready()));
    let broken =
        || ["api-0", "api-1", "api-2"].iter().fold(api(1), |world, pod| world.edit(pod, unready()));
    let lenient = json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}});
    tells("pdb-spent", BUDGET, broken(), broken().edit("pdb", lenient));
}

#[test]
fn a_budget_is_held_against_the_autoscalers_floor() {
    let scaled = |replicas, kind, field: &str, floor| {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "api"}, field: floor});
        guarded(three().api(replicas, none()), "minAvailable", 2).with(
            kind,
            "auto",
            json!({"spec": spec}),
        )
    };
    for (kind, field) in
        [("HorizontalPodAutoscaler", "minReplicas"), ("ScaledObject", "minReplicaCount")]
    {
        tells(
            "pdb-blocks-drain",
            BUDGET,
            scaled("a1 b1 c1", kind, field, 2),
            scaled("-", kind, field, 3),
        );
        tells(
            "single-replica",
            API,
            scaled("a1 b1", kind, field, 1),
            scaled("a1 b1", kind, field, 2),
        );
    }
}

#[test]
fn a_drain_stalls_when_evicted_pods_stay_pending() {
    let api = |nodes, pods, extra| {
        guarded(World::new(nodes).api(pods, spread(ZONE, "api", extra)), "maxUnavailable", 1)
    };
    let wrong = || api("a1 b1", "a1 a1 b1 b1", none());
    for right in [
        api("a1 b1", "a1 a1 b1 b1", json!({"nodeTaintsPolicy": "Honor"})),
        api("a1 a2 b1 b2", "a1 a1 b1 b1", none()),
        // The node is empty once its only pod is evicted, whatever becomes of that.
        api("a1 b1", "a1 b1", none()),
        // The first is placed while the second still counts.
        api("a1 b1", "a1 a1 b1 b1", json!({"maxSkew": 2})),
    ] {
        tells("drain-stalls", API, wrong(), right);
    }
}
