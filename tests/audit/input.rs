//! Files as people have them.

use super::*;

const MANIFEST: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 4
  template:
    metadata:
      labels: &labels
        app: api
    spec:
      tolerations:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  <<: *labels
";

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>) -> String {
    Folder::with(name, content).run(&format!("audit -f {name}"), 2)
}

#[test]
fn every_form_of_a_cluster_gives_the_same_report() {
    let world = colocated();
    let clean = world.audit().json().unwrap();
    let documents: Vec<_> = world.0.iter().map(yaml).collect();
    let stream = documents.join("---\n");
    let foreign = "kind: Service\napiVersion: serving.knative.dev/v1\nspec: {selector: 1}\n---\n\
        kind: AllowList\nitems: {1: .inf, true: !!binary aGk=}\n---\nreplicas: 2\n";
    let lists = ["Node", "Pod", "Deployment", "PodDisruptionBudget"].map(|kind| {
        let mut items: Vec<_> = world.0.iter().filter(|one| one["kind"] == kind).cloned().collect();
        items.iter_mut().for_each(|item| drop(item.as_object_mut().unwrap().remove("kind")));
        json!({"kind": format!("{kind}List"), "items": items}).to_string()
    });
    let utf16 =
        format!("\u{feff}{}", world.json()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", stream.replace('\n', "\r\n")),
        format!("# top\n---\n---\n{}...\n---\n", documents.join("---\n# Source: x\n---\n")),
        format!("{foreign}---\n{stream}---\n{stream}"),
        yaml(&json!({"kind": "List", "items": world.0})),
        format!("\u{feff}{:#}", json!(world.0)),
        lists.join("\n"),
        lists.join("\n---\n"),
    ];
    for form in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let report = Folder::with("in", &form).run("audit -f in --format json", 1);
        assert_eq!(report, clean, "{}", String::from_utf8_lossy(&form));
    }
    let folder = Folder::with("all/README.md", "not: [yaml");
    documents
        .iter()
        .enumerate()
        .for_each(|(at, text)| folder.write(&format!("all/{at}/x.yml"), text));
    assert_eq!(folder.run("audit -f all --format json", 1), clean);
}

#[test]
fn pods_stand_for_a_controller_that_is_not_listed() {
    let mut world = colocated();
    world.0.retain(|object| object["kind"] != "Deployment");
    assert_eq!(world.audit().errors(), colocated().audit().errors());
}

#[test]
fn manifests_are_held_against_the_kind_topology_if_there_is_one() {
    let folder = Folder::with("api.yaml", MANIFEST);
    let input = fs::File::open(folder.0.path().join("api.yaml")).unwrap();
    let piped = folder.command("audit -f -").stdin(input).output().unwrap();
    let text = String::from_utf8(piped.stdout).unwrap();
    assert!(
        piped.status.success() && text.contains("pdb-missing] Deployment/default/api"),
        "{text}"
    );
    assert!(text.contains("skipped spread-unsatisfiable, rollout-blocked"), "{text}");

    folder.write("zonefall.yaml", "cluster: {kind: kind.yaml}");
    folder.write("kind.yaml", include_str!("../../kind-configs/three-zones.yaml"));
    assert!(folder.run("audit -f api.yaml", 1).contains("1 of its 4 replicas can't be placed"));
}

#[test]
fn a_mistake_names_its_file_and_line() {
    let mistakes = [
        ("replicas: 4", "replicas: four", "x.yaml:8: in this Deployment: invalid type"),
        ("app: api", "app: 1.10", "x.yaml:12: in this Deployment: this value must be text"),
        ("  name: api", "  name: api: 2", "x.yaml:6: "),
        ("*labels", "*lables", "x.yaml:21: "),
        ("kind: Deployment", "kind: deployment", "x.yaml:3: there is no kind `deployment`"),
        ("kind: Deployment", "kind: Deploymnet", "x.yaml:3: there is no kind `Deploymnet`"),
        ("kind: Deployment", "", "x.yaml:3: this object has no `kind`"),
        ("  name: api", "", "x.yaml:3: this Deployment has no `metadata.name`"),
    ];
    for (right, wrong, expected) in mistakes {
        let error =
            refused("x.yaml", format!("kind: Other\n---\n{}", MANIFEST.replace(right, wrong)));
        assert!(error.contains(expected), "{wrong}: {error}");
    }
    assert!(refused("x.json", "{\"kind\": \"List\",\n\"items\": [").contains("x.json:2: EOF"));
    assert!(
        refused("x.json", World::new("").api("-", cpu("1GB")).json())
            .contains("\"1GB\" is not a quantity")
    );
}

#[test]
fn input_with_no_workload_is_not_a_clean_bill() {
    for empty in
        ["", "---\n# nothing\n", "{\"kind\": \"List\", \"items\": []}", &World::new("a1").json()]
    {
        assert!(refused("x", empty).contains("x: no workload to audit"), "{empty}");
    }
    assert!(Folder::with("x", "").run("audit -f y", 2).contains("y: No such file"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let bomb = format!("{MANIFEST}a0: &a0 [x]\n{}", laughs.collect::<String>());
    assert!(refused("x", bomb).contains("limit"));
    let deep = format!("{MANIFEST}x: {}{}", "[".repeat(101), "]".repeat(101));
    assert!(refused("x", deep).contains("x:20: "));
    assert!(refused("x", "[".repeat(100_000) + &"]".repeat(100_000)).contains("nested deeper"));
    for (start, size, limit) in [("a: b", 65 << 20, "64 MiB"), ("{", 5 << 30, "4 GiB")] {
        let folder = Folder::with("x", start);
        fs::File::options()
            .write(true)
            .open(folder.0.path().join("x"))
            .unwrap()
            .set_len(size)
            .unwrap();
        assert!(folder.run("audit -f x", 2).contains(limit));
    }
}
