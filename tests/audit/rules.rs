//! Each rule fires on its mistake, and is silent on the nearest thing that is right.

use zonefall::audit::Severity;

use super::*;

#[test]
fn a_sound_stack_has_no_finding() {
    let mut nats = spread(ZONE, "nats", none());
    nats["containers"] =
        json!([{"readinessProbe": {"httpGet": {"path": "/healthz?js-server-only=true"}}}]);
    let world = three().api("a1 b1", anti(HOST, app("api"))).nats("a1 b1 c1", nats);
    let world = world.budget("one", "api", json!({"minAvailable": 1})).budget(
        "two",
        "nats",
        json!({"maxUnavailable": 1}),
    );
    let report = world.audit();
    assert!(report.findings.is_empty(), "{}", report.text());
}

#[test]
fn replicas_and_where_they_sit() {
    let pair = || three().api("a1 b1", none());
    tells("single-replica", API, three().api("a1", none()), pair());
    tells("single-replica", API, three().api("", none()), pair());
    tells("shared-node", API, three().api("a1 a1", none()), pair());
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let trio = || three().api("a1 a1 b1", none());
    tells("shared-node", API, trio().edit("api-2", unready.clone()), trio());
    tells("shared-node", API, trio().edit("b1", unready), trio());
    let in_a = |nodes| World::new(nodes).api("a1 a2", none());
    tells("shared-zone", API, in_a("a1 a2 b1"), in_a("a1 a2"));
}

#[test]
fn system_pods_on_the_only_control_plane_are_a_warning() {
    let control_plane =
        json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}});
    let mut world = three().api("a1 a1", none()).edit("a1", control_plane.clone());
    assert_eq!(world.audit().errors().len(), 2);
    world.0.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!("kube-system"));
    assert!(world.audit().findings.iter().all(|one| one.severity == Severity::Warning));
    assert_eq!(world.edit("b1", control_plane).audit().errors().len(), 2);
}

#[test]
fn what_keeps_replicas_apart() {
    let api = |spec| three().api("a1 b1", spec);
    let soft = || spread(HOST, "api", json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    tells("no-spread", API, api(none()), api(soft()));
    tells("soft-spread", API, api(soft()), api(spread(HOST, "api", none())));
    for wrong in [anti(HOST, app("apl")), anti(HOST, Value::Null), spread(ZONE, "apl", none())] {
        tells("spread-selector-misses", API, api(wrong), api(anti(HOST, app("api"))));
    }
    let mut elsewhere = anti(HOST, app("api"));
    elsewhere["affinity"]["podAntiAffinity"][REQUIRED][0]["namespaces"] = json!(["other"]);
    let mut avoids = anti(HOST, app("nats"));
    merge(&mut avoids, spread(ZONE, "api", none()));
    tells("spread-selector-misses", API, api(elsewhere), api(avoids).nats("c1", none()));
    let any_app = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    let wide = || api(anti(HOST, any_app.clone()));
    tells("spread-selector-too-wide", API, wide().nats("c1", none()), wide());
    let crowd = || three().nats("- - -", anti(HOST, any_app.clone()));
    tells("spread-unsatisfiable", NATS, crowd().api("-", none()), crowd());
}

#[test]
fn hard_rules_and_the_nodes_there_are() {
    let apart = |nodes| three().api(nodes, anti(HOST, app("api")));
    tells("spread-unsatisfiable", API, apart("- - - -"), apart("- - -"));
    let domains = |least| three().api("- - - -", spread(ZONE, "api", json!({"minDomains": least})));
    tells("spread-unsatisfiable", API, domains(4), domains(3));
    tells("rollout-blocked", API, apart("a1 b1 c1"), apart("a1 b1"));
    let may_go = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "34%"}}}});
    tells("rollout-blocked", API, apart("- - -"), apart("- - -").edit("api", may_go));
    let mut by_revision = anti(HOST, app("api"));
    by_revision["affinity"]["podAntiAffinity"][REQUIRED][0]["matchLabelKeys"] =
        json!(["pod-template-hash"]);
    tells(
        "rollout-blocked",
        API,
        three().api("a1 b1 c1", cpu("3")),
        three().api("a1 b1 c1", by_revision),
    );
    // Often said to wedge, and measured not to.
    let bunched = World::new("a1 b1").api("a1 a1", spread(HOST, "api", none()));
    assert_eq!(objects(&bunched, "rollout-blocked"), [""; 0]);
}

#[test]
fn pins_and_drift() {
    let within = |hosts: &[&str]| {
        let spec = json!({"affinity": {"nodeAffinity": {REQUIRED: among(HOST, hosts)}}});
        World::new("a1 a2 a3 b1").api("a1 a2", spec)
    };
    tells("pinned", API, within(&["a1", "b1"]), within(&["a1", "a2", "b1"]));
    tells("pinned", API, within(&["a1", "a2", "a3"]), three().api("a1 b1 c1", none()));
    let patched = |field: &str| {
        let fields = json!({"f:spec": {"f:template": {"f:spec": {field: {}}}}});
        let managers =
            json!([{"manager": "helm"}, {"manager": "kubectl-patch", "fieldsV1": fields}]);
        three().api("a1 b1", none()).edit("api", json!({"metadata": {"managedFields": managers}}))
    };
    tells("drift", API, patched("f:affinity"), patched("f:containers"));
}

#[test]
fn quorums() {
    let nats = |nodes| three().nats(nodes, none());
    tells("quorum-in-one-zone", NATS, nats("a1 a1 b1"), nats("a1 a1 b1 b1 c1"));
    tells("quorum-in-one-zone", NATS, World::new("a1 a2 b1").nats("- - -", none()), nats("- - -"));
    tells("even-quorum", NATS, nats("a1 b1 c1 c1"), nats("a1 b1 c1"));

    let folder =
        Folder::with("in.json", three().workload("StatefulSet", "db", "a1 a1 b1", none()).json());
    folder.run("audit -f in.json", 0);
    assert!(folder.run("audit -f in.json --quorum shop/db", 1).contains("quorum-in-one-zone"));
    assert!(folder.run("audit -f in.json --quorum shop/bd", 2).contains("no such StatefulSet"));
    folder.write("zonefall.yaml", "targets: {db: {nats: {service: shop/db, like: orders}}}");
    folder.run("audit -f in.json", 1);
}

#[test]
fn room_and_volumes() {
    tells("no-room", API, three().api("a1 b1 c1", cpu("2001m")), three().api("a1 b1 c1", cpu("2")));
    let class = |mode| {
        let default =
            json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        let world = three().nats("a1 b1 c1", spread(ZONE, "nats", none())).volumes(ZONE, "a b c");
        world.with("StorageClass", "disk", json!({"metadata": default, "volumeBindingMode": mode}))
    };
    tells("immediate-binding", NATS, class("Immediate"), class("WaitForFirstConsumer"));
    let shared = |mode| {
        let mounts =
            json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "files"}}]});
        three().api("a1 b1", mounts).with(
            "PersistentVolumeClaim",
            "files",
            json!({"spec": {"accessModes": [mode]}}),
        )
    };
    tells("shared-volume", API, shared("ReadWriteOnce"), shared("ReadWriteMany"));
}

#[test]
fn budgets() {
    const BUDGET: &str = "PodDisruptionBudget/shop/pdb";
    let bare = || three().nats("a1 b1 c1", none());
    let with = |field: &str, count: Value| bare().budget("pdb", "nats", json!({field: count}));
    let good = || with("maxUnavailable", json!(1));
    tells("pdb-missing", NATS, bare(), good());
    tells("pdb-overlap", NATS, good().budget("again", "nats", json!({"minAvailable": 2})), good());
    tells(
        "pdb-selects-nothing",
        BUDGET,
        bare().budget("pdb", "nets", json!({"minAvailable": 2})),
        good(),
    );
    // Kubernetes rounds both kinds of percentage up.
    tells(
        "pdb-breaks-quorum",
        NATS,
        with("maxUnavailable", json!("34%")),
        with("maxUnavailable", json!("33%")),
    );
    tells(
        "pdb-blocks-drain",
        BUDGET,
        with("minAvailable", json!("67%")),
        with("minAvailable", json!("66%")),
    );
    tells("pdb-blocks-drain", BUDGET, with("maxUnavailable", json!(0)), good());
}

#[test]
fn nodes_and_webhooks() {
    let bare = || three().api("a1 b1", none()).with("Node", "new", none());
    tells(
        "zone-label-missing",
        "Node/new",
        bare(),
        bare().edit("new", json!({"spec": {"unschedulable": true}})),
    );
    let hooked = |nodes, policy: Value| {
        let service = json!({"service": {"namespace": "shop", "name": "hook"}});
        let hooks =
            json!({"webhooks": [{"name": "w", "failurePolicy": policy, "clientConfig": service}]});
        let world = World::new("a1 a2 b1").api(nodes, none());
        let world = world.with("Service", "hook", json!({"spec": {"selector": {"app": "api"}}}));
        world.with("MutatingWebhookConfiguration", "inject", hooks)
    };
    let object = "MutatingWebhookConfiguration/inject";
    tells("webhook-single-point", object, hooked("a1", Value::Null), hooked("a1", json!("Ignore")));
    tells(
        "webhook-single-point",
        object,
        hooked("a1 a2", json!("Fail")),
        hooked("a1 b1", json!("Fail")),
    );
}

#[test]
fn a_waiver_needs_a_reason_and_covers_one_rule() {
    let waived = |reason| {
        colocated().edit(
            "api",
            json!({"metadata": {"annotations": {"waive.zonefall/shared-node": reason}}}),
        )
    };
    tells("shared-node", API, waived(" "), waived("a cache"));
    let report = waived("a cache").audit();
    assert_eq!(report.waived[0].reason, "a cache");
    assert_eq!(
        report.errors(),
        ["shared-zone: Deployment/shop/api: all 2 ready pods are in zone b"]
    );
}

#[test]
fn every_format_tells_of_the_outage() {
    let folder = Folder::with("my cluster.json", format!("\n\n{}", colocated().json()));
    let text = folder.run("audit -f .", 1);
    assert!(text.contains("Deployment/shop/api  2/2    -  2 DOWN  -\n"), "{text}");
    assert!(text.contains("Losing node b2:\n  DOWN: Deployment/shop/api\n"), "{text}");
    let report: Value = serde_json::from_str(&folder.run("audit -f . --format json", 1)).unwrap();
    assert_eq!(
        (&report["format"], &report["findings"][0]["rule"]),
        (&json!(1), &json!("shared-node"))
    );
    let loss = json!({"domain": "zone", "name": "b", "down": [API], "no_quorum": [], "stuck": []});
    assert_eq!((&report["losses"][1], report["losses"].as_array().unwrap().len()), (&loss, 12));
    let sarif: Value = serde_json::from_str(&folder.run("audit -f . --format sarif", 1)).unwrap();
    let place =
        json!({"artifactLocation": {"uri": "my%20cluster.json"}, "region": {"startLine": 3}});
    assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"], place);
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let text = three().workload("Deployment", "\u{1b}[2Japi", "a1", none()).audit().text();
    assert!(text.contains("[2Japi") && !text.contains('\u{1b}'));
}

#[test]
fn a_hard_rule_counts_for_what_it_guarantees() {
    let api = |replicas, spec| World::new("a1 a2 b1 c1").api(replicas, spec);
    let by = |key, skew| spread(key, "api", json!({"maxSkew": skew}));
    let sound = || api("- -", by(ZONE, 1));
    let port = json!({"containers": [{"ports": [{"hostPort": 80}]}]});
    for weak in [anti(HOST, app("api")), by(HOST, 1), by(ZONE, 2), anti("rack", app("api")), port] {
        tells("weak-spread", API, api("- -", weak), sound());
    }
    // Zone a has only two nodes, so the third replica must leave it.
    tells("weak-spread", API, api("- -", by(HOST, 1)), api("- - -", by(HOST, 1)));
    let nats = |skew| three().nats("- - -", spread(ZONE, "nats", json!({"maxSkew": skew})));
    tells("weak-spread", NATS, nats(2), nats(1));
    let alone = |spec| World::new("").api("- -", spec);
    tells("weak-spread", API, alone(by(HOST, 1)), alone(by(ZONE, 1)));
    let one_zone = |skew| World::new("a1 a2").api("- -", by(HOST, skew));
    tells("weak-spread", API, one_zone(2), one_zone(1));
}

#[test]
fn settings_that_the_api_server_refuses() {
    let budget = |spec| three().api("- - -", none()).budget("pdb", "api", spec);
    for wrong in [json!({"minAvailable": 1, "maxUnavailable": 1}), json!({"minAvailable": "101%"})]
    {
        let right = budget(json!({"minAvailable": 1}));
        tells("refused", "PodDisruptionBudget/shop/pdb", budget(wrong), right);
    }
    let api = |spec| three().api("- -", spec);
    let right = || api(spread(ZONE, "api", json!({"minDomains": 2})));
    let one = &spread(ZONE, "api", none())["topologySpreadConstraints"][0];
    for wrong in [
        spread(ZONE, "api", json!({"maxSkew": 0})),
        spread(ZONE, "api", json!({"minDomains": 2, "whenUnsatisfiable": "ScheduleAnyway"})),
        json!({"topologySpreadConstraints": [one, one]}),
    ] {
        tells("refused", API, api(wrong), right());
    }
    for wrong in [
        json!({"selector": app("other")}),
        json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}}),
        json!({"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": 1}}}),
    ] {
        tells("refused", API, right().edit("api", json!({"spec": wrong})), right());
    }
}

#[test]
fn a_webhook_that_must_admit_its_own_pods() {
    let hooked = |extra| {
        let hook = json!({
            "clientConfig": {"service": {"namespace": "shop", "name": "hook"}},
            "rules": [{"apiGroups": ["*"], "operations": ["CREATE"], "resources": ["pods"]}],
        });
        let world = three().api("- -", none());
        let world = world.with("Service", "hook", json!({"spec": {"selector": {"app": "api"}}}));
        world.with(
            "MutatingWebhookConfiguration",
            "inject",
            json!({"webhooks": [both(hook, extra)]}),
        )
    };
    for right in [
        json!({"failurePolicy": "Ignore"}),
        json!({"objectSelector": app("other")}),
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}),
        json!({"rules": [{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods/exec"]}]}),
    ] {
        let object = "MutatingWebhookConfiguration/inject";
        tells("webhook-guards-itself", object, hooked(none()), hooked(right));
    }
}

#[test]
fn pods_that_are_not_taken_out_of_service() {
    let served = |address| {
        let spec = json!({"selector": {"app": "api"}, "publishNotReadyAddresses": true, "clusterIP": address});
        three().api("- -", none()).with("Service", "api", json!({"spec": spec}))
    };
    tells("serves-unready", "Service/shop/api", served("10.0.0.1"), served("None"));
    let tolerant = |toleration| three().api("- -", json!({"tolerations": [toleration]}));
    for right in
        [json!({"effect": "NoSchedule"}), json!({"effect": "NoExecute", "tolerationSeconds": 60})]
    {
        let all = || json!({"operator": "Exists"});
        tells("never-evicted", API, tolerant(all()), tolerant(both(all(), right)));
    }
}

#[test]
fn a_volume_that_is_made_before_its_pinned_pod_is_placed() {
    let pinned = |class| {
        let claims = json!([{"metadata": {"name": "data"}, "spec": {"storageClassName": "disk"}}]);
        let world = three().nats("-", json!({"nodeSelector": {ZONE: "a"}}));
        world.edit("nats", json!({"spec": {"volumeClaimTemplates": claims}})).with(
            "StorageClass",
            "disk",
            class,
        )
    };
    let zonal = || json!({"provisioner": "ebs.csi.aws.com"});
    let in_a = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]);
    for right in [json!({"provisioner": "nfs.csi.k8s.io"}), json!({"allowedTopologies": in_a})] {
        tells("immediate-binding", NATS, pinned(zonal()), pinned(both(zonal(), right)));
    }
}
