//! Dumps with more in them than objects, and sources that are not manifests yet.

use super::*;

fn yaml(items: &[Value]) -> String {
    serde_saphyr::to_string(&json!({"apiVersion": "v1", "items": items, "kind": "List"})).unwrap()
}

#[test]
fn what_tools_print_beside_a_dump_changes_nothing() {
    let world = colocated();
    let (json, whole, (front, back)) = (world.json(), yaml(&world.0), world.0.split_at(10));
    let log = "==== START logs for container a of pod b/c ====\n{\"kind\": \"Pod\"\n\
        error: no such thing==== END logs for container a of pod b/c ====\n";
    for text in [
        yaml(front) + &yaml(back),
        format!("Warning: v1 Endpoints is deprecated: use slices\n{json}"),
        format!("W1229 10:00:00.1   7 loader.go:2] Config not found: x\r\n{whole}"),
        format!(
            "Adding repo x\n\"x\" has been added to your repositories\n\nwalk.go:75: found a link\n---\n{whole}"
        ),
        format!("{json}\n{log}{log}Cluster info dumped to standard output\n"),
    ] {
        let report = Folder::with("in", &text).run("audit -f in --format json", 1);
        assert_eq!(report, world.audit().json().unwrap(), "{text}");
    }
}

#[test]
fn anything_else_is_refused_with_its_cause_and_no_secret() {
    let json = colocated().with("Secret", "login", json!({"data": {"a": "hunter2"}})).json();
    let object = "kind: Pod\nmetadata: {name: a}\n";
    for (text, expected) in [
        (format!("Loading your profile\n{json}"), "in:1: this line is not part of the objects"),
        (format!("\nnote: a b\n{json}"), "in:2: this line is not part of the objects"),
        (format!("Done here\n{}", yaml(&colocated().0)), "in:1: this line is not part"),
        (format!("{json}\nError from server (Forbidden): no\n"), "in:2: the program that made"),
        (format!("{json}\n==== START logs for container a\n"), "cut short"),
        (format!("{object}{object}"), "in:3: a second object starts here"),
        (json!(json).to_string(), "in:1: invalid type: string, expected a Kubernetes object"),
    ] {
        let error = Folder::with("in", text).run("audit -f in", 2);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{expected}: {error}");
    }
}

#[test]
fn sources_are_refused_with_the_command_that_renders_them() {
    let folder = Folder::with("app/base/all.json", colocated().json());
    folder.write("app/base/kustomization.yaml", "resources: [all.json]\n");
    folder.run("audit -f app", 1);
    folder
        .write("app/prod/kustomization.yaml", "resources: [../base]\npatches: [{path: a.yaml}]\n");
    let error = folder.run("audit -f app", 2);
    assert!(
        error.contains("kustomization.yaml:2: ") && error.contains("kubectl kustomize app/prod |")
    );

    folder.write("chart/Chart.yaml", "name: x\n");
    folder.write("chart/templates/api.yaml", "kind: Deployment\n{{- if .Values.x }}\n");
    let error = folder.run("audit -f chart", 2);
    assert!(error.contains("api.yaml:2: ") && error.contains("helm template chart |"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_does_not_fit_in_memory_is_refused() {
    let folder = Folder::with("x", "{");
    fs::File::options()
        .write(true)
        .open(folder.0.path().join("x"))
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"ulimit -v 1048576; exec "$0" audit -f x"#,
        env!("CARGO_BIN_EXE_zonefall"),
    ]);
    let output = command.current_dir(folder.0.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("x: there is not enough memory"));
}

#[test]
fn a_long_list_says_how_many_it_leaves_out() {
    let add = |world: World, at| world.workload("Deployment", &format!("app{at:02}"), "a1", none());
    let text = (0..23).fold(three(), add).audit().text();
    assert!(text.contains("Deployment/shop/app19 and 3 more\n"), "{text}");
}
