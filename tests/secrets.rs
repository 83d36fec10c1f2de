//! No output holds a secret, and nothing is dropped or replaced in silence.

#[path = "mock/server.rs"]
mod server;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

const SECRET: &str = "hunter2";
/// The values of a Secret that the config does not name.
const IN_CLUSTER: [&str; 3] = ["open-sesame", "first line of a key", "second line of a key"];
const HISTORY: &str = include_str!("fixtures/released/run/history.jsonl");
const CHECK: &str = "Then \"shop/api\" has 1 ready pod\n";

/// A project on a machine that has only the programs that a test gives it.
struct Project(tempfile::TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("chart/Chart.yaml", "");
        project.write("zonefall.yaml", "stack: [{helm: {release: r, chart: chart}}]\n");
        project.steps(CHECK);
        project
    }

    /// One whose context is a made-up API server. Its Helm succeeds, and then runs `upgrade`.
    fn on_a_cluster(upgrade: &str) -> Self {
        let (project, server) = (Self::new(), server::serve(answer));
        let kubeconfig = json!({
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "contexts": [{"name": "mock", "context": {"cluster": "c"}}],
        });
        project.write("kubeconfig", &kubeconfig.to_string());
        project.write(
            "zonefall.yaml",
            "cluster: {context: mock}\nstack: [{helm: {release: r, chart: chart, namespace: shop}}]\n\
             commands: {look: [sh, -c, 'echo saw open-sesame; exit 1']}\n",
        );
        project.steps("Then the command \"look\" succeeds\n");
        let helm = format!(
            "#!/bin/sh\necho \"$@\" >>calls\ncase $1 in history) echo '[]';; upgrade) {upgrade};; esac\n"
        );
        // Another process writes it, because a file that one of our threads holds open cannot be run.
        let install = r#"mkdir bin; printf %s "$0" >bin/helm; chmod +x bin/helm"#;
        let mut sh = Command::new("sh");
        assert!(
            sh.args(["-c", install, &helm]).current_dir(&project.0).status().unwrap().success()
        );
        project
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), text).unwrap();
    }

    fn steps(&self, steps: &str) {
        self.write("features/a.feature", &format!("Feature: F\nScenario: S\n{steps}"));
    }

    /// The text of a file, or of all that are under a folder.
    fn read(&self, path: &str) -> String {
        let files = walkdir::WalkDir::new(self.path(path)).sort_by_file_name().into_iter();
        files.flatten().flat_map(|file| std::fs::read_to_string(file.path())).collect()
    }

    /// Runs the program, and returns all that it printed.
    #[track_caller]
    fn expect(&self, args: &str, code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zonefall"));
        command.env_clear().env("HOME", self.0.path()).env("KUBECONFIG", self.path("kubeconfig"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command.args(shlex::split(args).unwrap()).current_dir(&self.0).stdin(Stdio::null());
        let output = command.output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{args}: {said}");
        said
    }

    /// What `check` says, as text and as JSON.
    #[track_caller]
    fn complaints(&self) -> String {
        self.expect("check", 2) + &self.expect("check --format json", 2)
    }
}

/// The cluster has one pod, which has logged every secret.
fn answer(request: &str, _: &[u8]) -> (u16, Value) {
    let path = request.split([' ', '?']).nth(1).unwrap_or_default();
    let list = |items: Value| json!({"metadata": {"resourceVersion": "1"}, "items": items});
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let [word, first, second] = IN_CLUSTER;
    let leak = format!("1 is true: {word} {} {SECRET}\n{first}\n{second}\n", encoded(word));
    let (mut code, metadata) = (200, json!({"name": "api-0", "namespace": "shop"}));
    let body = match path.rsplit('/').next().unwrap() {
        "selfsubjectaccessreviews" => json!({"spec": {}, "status": {"allowed": true}}),
        _ if !request.starts_with("GET") => json!({"metadata": {}}),
        "version" => json!({"gitVersion": "v1.34.0"}),
        "log" => Value::from(leak),
        "secrets" => {
            let key = encoded(&format!("{first}\n{second}\n"));
            let data =
                json!({"a": encoded(word), "b": key, "c": encoded("1"), "d": encoded("true")});
            list(json!([{"metadata": metadata, "data": data}]))
        }
        "events" => list(json!([{"metadata": {}, "involvedObject": {}, "message": leak}])),
        "pods" if path.contains("/shop/") => {
            let ended =
                json!({"terminated": {"exitCode": 1, "message": format!("last words {leak}")}});
            let container = json!({"name": "api", "state": {"running": {}}, "lastState": ended});
            let ready = json!([{"type": "Ready", "status": "True"}]);
            let status =
                json!({"phase": "Running", "conditions": ready, "containerStatuses": [container]});
            list(json!([{"metadata": metadata, "status": status}]))
        }
        _ if path.contains("/leases/") || path.contains("/secrets/") => {
            code = 404;
            json!({"status": "Failure", "reason": "NotFound", "code": 404})
        }
        plural if plural.ends_with('s') => list(json!([])),
        _ => json!({"metadata": {}, "status": {"phase": "Active"}}),
    };
    (code, body)
}

#[track_caller]
fn assert_clean(text: &str) {
    let encoded = BASE64_STANDARD.encode(IN_CLUSTER[0]);
    for secret in IN_CLUSTER.into_iter().chain([SECRET, &encoded]) {
        assert!(!text.contains(secret), "{secret} is in: {text}");
    }
}

#[test]
fn no_set_value_reaches_an_output_even_if_helm_quotes_it() {
    let quote = r#"for a; do case $a in --set*) echo "$a"; cat "${a##*=}"; echo;; esac; done 2>&-; echo open-sesame; exit 1"#;
    let project = Project::on_a_cluster(quote);
    let set = format!(
        r#"--set auth.accessKey={SECRET}a --set=db.pwd={SECRET}b --set 'list=["{SECRET}c"]' --set pin=918273645 --set n=3"#
    );
    for command in ["run --yes --out out", "up"] {
        let all =
            project.expect(&format!("{command} -vv --deploy {set}"), 4) + &project.read("out");
        assert_clean(&all);
        assert!(
            all.contains("[secret]") && all.contains("n=3") && !all.contains("918273645"),
            "{all}"
        );
    }
    let calls = project.read("calls");
    assert!(calls.contains("--set-file=db.pwd=") && !calls.contains("hunter2b"), "{calls}");
}

#[test]
fn a_set_that_cannot_be_meant_is_refused_and_not_quoted() {
    let project = Project::new();
    for set in [format!("pwd:{SECRET}"), format!("={SECRET}")] {
        let said = project.expect(&format!("run --set {set}"), 2);
        assert!(said.contains("expected KEY=VALUE") && !said.contains(SECRET), "{said}");
    }
    assert!(project.expect("run --set 'pwd=…'", 2).contains("leave out the text of `--set pwd`"));
}

#[test]
fn on_somebody_elses_cluster_logs_take_the_flag_and_are_cleared() {
    let project = Project::on_a_cluster(":");
    let run = format!("run --yes --repeat 2 --set anything={SECRET}");
    let said = project.expect(&format!("{run} --out without"), 1);
    assert_eq!(said.matches("keep them with --logs").count(), 1, "{said}");
    let kept = project.read("without");
    assert!(!kept.contains("[api]") && !kept.contains("last words"), "{kept}");
    assert!(kept.contains("saw [secret]") && kept.contains("1 is true: [secret]"), "{kept}");
    assert_clean(&(said + &kept));

    let said = project.expect(&format!("{run} --logs --out with"), 1);
    let kept = project.read("with");
    assert!(
        kept.contains("[api] 1 is true: [secret] [secret] [secret]\n[api] [secret]\n"),
        "{kept}"
    );
    assert!(kept.contains("last words") && !said.contains("left out"), "{said}");
    assert_clean(&(said + &kept));
}

#[test]
fn shards_with_other_values_are_not_merged_and_no_guess_can_be_tested() {
    let shard = |project: &Project, out: &str, shard: u8, value: &str| {
        let scenario = |name| format!("Scenario: {name}\nThen the command \"look\" fails\n");
        project.write("features/a.feature", &format!("Feature: F\n{}{}", scenario(1), scenario(2)));
        project.expect(
            &format!("run --yes --seed 1 --shard {shard}/2 --set a={value} --out {out}"),
            0,
        );
    };
    let [here, elsewhere] = [":", ":"].map(Project::on_a_cluster);
    shard(&here, "one", 1, SECRET);
    shard(&here, "two", 2, SECRET);
    shard(&here, "other", 2, "another");
    shard(&elsewhere, "two", 2, SECRET);
    assert_ne!(here.read("two/values.mark"), elsewhere.read("two/values.mark"));

    here.expect("report one --out all", 3);
    here.expect("report one two --out all", 0);
    assert!(here.expect("report one other --out mixed", 2).contains("--set values differ"));
    let far = format!("report one {} --out far", elsewhere.path("two").display());
    assert!(here.expect(&far, 0).contains("cannot be compared"));
}

/// The stored history, with its first event changed.
fn history(change: impl FnOnce(&mut Value)) -> String {
    let (first, rest) = HISTORY.split_once('\n').unwrap();
    let mut first = serde_json::from_str(first).unwrap();
    change(&mut first);
    format!("{first}\n{rest}")
}

#[test]
fn old_shards_that_differ_in_a_value_are_refused_and_it_is_not_quoted() {
    let project = Project::new();
    for shard in [1, 2] {
        let text = history(|first| {
            first["shard"] = json!([shard, 2]);
            first["command"] = format!("zonefall run --set 'a={SECRET}{shard}'").into();
        });
        project.write(&format!("{shard}/history.jsonl"), &text);
    }
    let said = project.expect("report 1 2 --out all", 2);
    assert!(said.contains("`--set` value") && !said.contains(SECRET), "{said}");
}

#[test]
fn report_replaces_only_the_reports_of_its_own_run() {
    let project = Project::new();
    project.write("a/history.jsonl", HISTORY);
    project.write("copy/history.jsonl", HISTORY);
    project.write("b/history.jsonl", &history(|first| first["seed"] = 99.into()));
    project.write("mine/summary.md", "my notes");
    for args in
        ["b", "b --out of-b", "a --out of-a", "a --out of-a", "a --out ./a/", "a --out copy"]
    {
        project.expect(&format!("report {args}"), 0);
    }
    for (out, cause) in
        [("b", "another run's history"), ("of-b", "another run's reports"), ("mine", "summary.md")]
    {
        let before = project.read(out);
        assert!(project.expect(&format!("report a --out {out}"), 2).contains(cause), "{out}");
        assert_eq!(project.read(out), before);
    }
}

#[test]
fn a_mistake_in_the_config_is_reported_without_the_password_in_it() {
    let project = Project::new();
    let values = [
        "postgres://u:hunter2@db/x",
        "'postgres://u:a hunter2@db/x'",
        "\"postgres://u:a\\thunter2@db/x\"",
        "postgres://u:a,hunter2,b@db/x",
        "u:hunter2@tcp(db)/x",
        "hunter2@db/x",
        "db/x?token=hunter2",
        "host=db password=hunter2",
        "Bearer hunter2",
    ];
    for place in [
        "targets: {t: {postgres: {service: VALUE}}}",
        "targets:\n  t:\n    postgres:\n      service: VALUE",
        "targets:\n  t:\n    postgres:\n      service: a/b\n      port: VALUE",
        "targets:\n  t:\n    postgres:\n      service: a/b\n      VALUE: x",
        "targets:\n  t:\n    postgres: VALUE",
        "targets:\n  t:\n    http:\n      service: a/b\n      path: VALUE",
        "targets:\n  t:\n    http:\n      url: VALUE",
        "targets:\n  VALUE: 1",
        "back_within: VALUE",
        "back_within: [VALUE",
        "cluster:\n  kind: VALUE",
        "stack:\n- helm:\n    release: r\n    chart: x\n    values: VALUE",
        "stack:\n- helm:\n    release: r\n    repo: VALUE\n    chart: x\n    timeout: VALUE",
        "commands:\n  a:\n  - ./gone\n  - VALUE",
    ] {
        for value in values {
            let text = place.replace("VALUE", value);
            project.write("zonefall.yaml", &text);
            let said = project.complaints();
            assert!(said.contains("zonefall.yaml:") && !said.contains(SECRET), "{text}\n{said}");
        }
    }
    project.write("zonefall.yaml", "targets: {t: {postgres: {service: a/b, port: hunter2}}}");
    assert_clean(&project.complaints());
    project.write("zonefall.yaml", "targets: {t: {postgres: {service: Shop/DB}}}");
    assert!(project.complaints().contains("`Shop/DB` is not `namespace/name`"));
}

#[test]
fn a_mistake_in_the_kubeconfig_is_reported_without_its_tokens() {
    let project = Project::new();
    project.write("kubeconfig", "users:\n- name: u\n  user:\n    token: hunter2: x\n");
    let said = project.expect("heal --context a", 2);
    assert!(said.contains("not valid, at line 4") && !said.contains(SECRET), "{said}");
}

#[test]
fn a_malformed_table_is_reported_without_its_values() {
    let project = Project::new();
    for rest in [
        "\n| pwd | hunter2",
        "\n| pwd | hunter2 | x |",
        "\n| a | 1 |\n| pwd | a|hunter2 |",
        "\n| pwd hunter2 |",
        "\n| pwd hunter2 | x |",
        "\n| hunter2 |",
        "\n| pwd | hunter2 |\n| pwd | hunter2 |",
        "\n| pwd | a<hunter2>b |",
        "\npwd | hunter2 |",
        "\npwd: hunter2",
        "\npwd=hunter2",
        "\nand: hunter2",
        "\n｜ pwd ｜ hunter2 ｜",
        "\n| pwd | a |\nhunter2",
        "\n| pwd | a |\nExamples:\n| a | b |\n| hunter2 |",
    ] {
        project.steps(&format!("Given the stack is deployed with:{rest}\n{CHECK}"));
        let said = project.complaints();
        assert!(said.contains("a.feature:") && !said.contains(SECRET), "{rest}\n{said}");
    }
    for step in [
        "the stack is deployed with: | pwd | hunter2 |",
        "the stack is deployed with: pwd: hunter2",
        "the stack is deployed with pwd=hunter2",
        "\"https://u:hunter2@api/\" takes requests",
    ] {
        project.steps(&format!("Given {step}\n{CHECK}"));
        assert_clean(&project.expect("check", 2));
    }
}

#[test]
fn tags_in_a_list_select_as_the_clean_file_does_or_are_refused() {
    let project = Project::new();
    let tagged = |tags: &str| {
        let text = format!(
            "Feature: F\n{tags}\nScenario: a\n{CHECK}@smoke @nightly\nScenario: b\n{CHECK}"
        );
        project.write("features/a.feature", &text);
    };
    for tags in [
        "@smoke, @nightly",
        "@smoke,@nightly,",
        "@smoke; @nightly;",
        "@smoke , @nightly",
        "@smoke，@nightly",
        "@smoke、 @nightly",
        "@smoke\u{200b} @nightly",
        "@faults:killed,drained, @known-failure, @smoke @nightly",
    ] {
        tagged(tags);
        let said = project.expect("check --tags '@smoke and @nightly'", 0);
        assert!(said.contains("2 scenarios"), "{tags}: {said}");
    }
    for tag in ["@known-failure", "@faults:killed,drained"] {
        assert!(project.expect(&format!("check --tags {tag}"), 0).contains("1 scenario"));
    }
    for (tags, cause) in [
        ("@smoke,nightly", "cannot hold `,`"),
        ("@smoke, nightly", "start each tag with `@`"),
        ("@smoke. @nightly", "cannot end in `.`"),
        ("@smoke: @nightly", "cannot end in `:`"),
        ("@smoke|@nightly", "cannot hold `|`"),
        ("@smoke＠nightly", "cannot hold `＠`"),
        ("smoke @nightly", "looks like a line of tags"),
        ("＠smoke", "looks like a line of tags"),
    ] {
        tagged(tags);
        let said = project.expect("check --tags @smoke", 2);
        assert!(said.contains("a.feature:2") && said.contains(cause), "{tags}: {said}");
    }
    tagged("Owner: @alice\n@other");
    project.expect("check", 0);
    for tags in ["@other; or @smoke", "@other， or @smoke", "not @smoke,", "@other,@smoke"] {
        let said = project.expect(&format!("check --tags '{tags}'"), 2);
        assert!(said.contains("is not a tag expression"), "{tags}: {said}");
    }
}
