//! `zonefall.yaml`.

use std::time::Duration;

use serde_json::{Value, json};
use zonefall::cluster::spec::{Layer, ObjectName, SecretRef};
use zonefall::plan::config::Config;

use super::{Project, scenario};

fn load(project: &Project, text: &str) -> Config {
    project.write("zonefall.yaml", text).plan().config
}

/// A target's settings, as they go to an agent.
fn settings(config: &Config, name: &str) -> Value {
    (*config.targets[name].settings).to_json()
}

#[test]
fn what_is_left_out_has_its_default() {
    let project = Project::new();
    let config = project.plan().config;
    assert_eq!(config.dir, project.0.path());
    assert_eq!(config.cluster.kind, Some(project.path("kinds/three-zones.yaml")));
    assert_eq!(config.cluster.name, "zonefall");
    assert_eq!(config.cluster.zone_label, "topology.kubernetes.io/zone");
    assert_eq!(config.guards.max_zones, 1);
    assert_eq!(config.commands["repair"], ["nodetool", "repair"]);
    let [Layer::Helm(helm)] = &config.stack[..] else { panic!("{config:?}") };
    assert_eq!((&*helm.namespace, helm.timeout.as_secs()), ("default", 600));
    assert_eq!(helm.chart, project.path("chart").to_str().unwrap());
    let targets = config.targets.values().map(|t| (t.endpoint().port, t.rate, t.timeout.as_secs()));
    let expected = [(8080, 50, 2), (1, 50, 2), (9042, 10, 2), (4222, 10, 2), (8200, 10, 2)];
    assert_eq!(targets.collect::<Vec<_>>(), expected);
    let (api, endpoint) = (settings(&config, "api"), config.targets["api"].endpoint());
    assert_eq!(
        json!([endpoint.host, api["method"], api["path"]]),
        json!(["api.shop.svc", "GET", "/"])
    );
    assert!(api["keep_alive"] == false && endpoint.tls.is_none());
}

#[test]
fn every_key_reaches_the_model() {
    let project = Project::new();
    project.write("bin/power", "");
    let config = load(
        &project,
        "\u{feff}---\r
cluster: {context: staging, name: mine, zone_label: rack, load_images: [a:dev]}\r
stack:
  - helm: {release: r, chart: nats, repo: 'https://example.com', version: 1.10, namespace: n,
           values: features/extra.yaml, timeout: 1m}
  - manifests: [features/extra.yaml]
  - helmfile: {file: features/extra.yaml, environment: x, env: {HELMFILE_ENV: y}}
agent: {image: agent:1}
power: {kill: [bin/power, 'off', '{node}'], start: [power, '{\"on\": 1}']}
guards: {max_zones: 2, abort_if_down_for: {web: 30s}}
targets:
  web: &web
    rate: 5
    timeout: 500ms
    http:
      url: https://[::1]/a?b=c
      method: post
      body: '{}'
      status: 204
      keep_alive: true
      headers: {X-A: 1, Authorization: {secret: a/b, key: c}}
      tls: {ca: {env: CA}, cert: {env: CERT}, key: {env: KEY}, server_name: web}
  copy: {<<: *web, rate: 7}
  db:
    cassandra: {service: a/b, port: 1, like: k, username: u, password: {env: P},
                keepalive_interval: 3s, keepalive_timeout: 4s}
  bus: {nats: {service: a/b, like: s, creds: {env: C}, ping_interval: 5s, tls: {}}}
",
    );
    let extra = project.path("features/extra.yaml");
    let cluster = &config.cluster;
    assert_eq!((cluster.context.as_deref(), &*cluster.name), (Some("staging"), "mine"));
    assert_eq!((&*cluster.zone_label, &*cluster.load_images[0]), ("rack", "a:dev"));
    let [Layer::Helm(helm), Layer::Manifests(manifests), Layer::Helmfile(file)] = &config.stack[..]
    else {
        panic!("{config:?}")
    };
    assert_eq!(
        (&*helm.chart, helm.version.as_deref(), helm.timeout.as_secs()),
        ("nats", Some("1.10"), 60)
    );
    assert_eq!([&helm.values[0], &manifests.paths[0], &file.file], [&extra; 3]);
    assert_eq!((file.environment.as_deref(), &*file.env["HELMFILE_ENV"]), (Some("x"), "y"));
    assert_eq!(config.agent.image.as_deref(), Some("agent:1"));
    let power = config.power.as_ref().unwrap();
    assert_eq!(power.kill, [project.path("bin/power").to_str().unwrap(), "off", "{node}"]);
    assert_eq!(power.start, ["power", "{\"on\": 1}"]);
    assert_eq!(
        (config.guards.max_zones, config.guards.abort_if_down_for["web"].as_secs()),
        (2, 30)
    );

    let (web, endpoint) = (settings(&config, "web"), config.targets["web"].endpoint());
    assert_eq!(json!([endpoint.host, endpoint.port, web["path"]]), json!(["::1", 443, "/a?b=c"]));
    assert_eq!(json!([web["method"], web["body"], web["status"]]), json!(["POST", "{}", [204]]));
    assert!(web["keep_alive"] == true && endpoint.service.is_none());
    assert_eq!(web["headers"]["X-A"], json!({"Plain": "1"}));
    let env = |name: &str| SecretRef::Env(name.into());
    let header = SecretRef::Secret { secret: ObjectName::parse("a/b").unwrap(), key: "c".into() };
    assert_eq!(config.targets["web"].secrets(), [&env("CA"), &env("CERT"), &env("KEY"), &header]);
    assert_eq!(settings(&config, "copy"), web);
    assert_eq!(
        (config.targets["copy"].rate, config.targets["copy"].timeout),
        (7, Duration::from_millis(500))
    );
    let (db, bus, secs) = (settings(&config, "db"), settings(&config, "bus"), Duration::from_secs);
    assert_eq!(json!([db["username"], db["password"]]), json!([{"Plain": "u"}, env("P")]));
    assert_eq!(
        json!([db["keepalive_interval"], db["keepalive_timeout"]]),
        json!([secs(3), secs(4)])
    );
    assert_eq!(json!([bus["creds"], bus["ping_interval"]]), json!([env("C"), secs(5)]));
    assert!(config.targets["bus"].endpoint().tls.is_some());
}

#[test]
fn helm_values_keep_their_spelling() {
    let set = "{a.b: 1.10, c: {d: no, e.io/f: 007, g: [x, {y: ~}]}, h: '', i: [], j: {}}";
    let text = format!("stack:\n- helm: {{release: r, chart: chart, set: {set}}}");
    let config = load(&Project::new(), &text);
    let [Layer::Helm(helm)] = &config.stack[..] else { panic!("{config:?}") };
    let set: Vec<_> = helm.set.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let expected = r"a.b=1.10 c.d=no c.e\.io/f=007 c.g[0]=x c.g[1].y=null h= i=[] j={}";
    assert_eq!(set.join(" "), expected);
}

#[test]
fn own_targets_replace_the_profiles() {
    let project = Project::new();
    let config = load(&project, "profile: nvcf");
    assert_eq!(config.targets.keys().collect::<Vec<_>>(), ["api", "cassandra", "nats", "openbao"]);
    assert_eq!(settings(&config, "api")["path"], "/health");
    let secrets = config.targets.values().map(|target| target.secrets().len());
    assert_eq!(secrets.collect::<Vec<_>>(), [0, 2, 1, 1]);
    let config = load(&project, "profile: nvcf\ntargets: {api: {http: {service: a/b}}}");
    assert_eq!((config.targets.len(), &*config.targets["api"].endpoint().host), (4, "b.a.svc"));
}

#[test]
fn each_mistake_is_one_problem_on_its_line() {
    let project = Project::new();
    let helm = |keys| format!("stack:\n- helm: {{{keys}}}");
    let target = |keys| format!("targets:\n  t: {{{keys}}}");
    let bomb = (1..9).map(|n| format!("&a{n} [{}]", format!("*a{},", n - 1).repeat(9)));
    let bomb = format!("\na: [&a0 x, {}]", bomb.collect::<Vec<_>>().join(", "));
    for (text, words) in [
        ("\nclustr: {}".into(), "did you mean `cluster`"),
        ("\nkind: a".into(), "indent it under `cluster`"),
        ("\n- a".into(), "must be a map"),
        ("\nprofile: nvfc".into(), "`nvcf`"),
        ("cluster:\n\tname: a".into(), "plain spaces"),
        ("cluster:\n  name:\u{a0}a".into(), "non-breaking space"),
        (format!("\na: [{}]", "a,".repeat(20_001)), "20,000"),
        ("cluster: {}\ncluster: {}".into(), "given twice"),
        ("cluster: {}\n--- {agent: {}}".into(), "one YAML document"),
        ("cluster:\n  name: !env A".into(), "tags are not supported"),
        ("cluster:\n  name: My Cluster".into(), "lower-case"),
        ("cluster:\n  context: “staging”".into(), "curly quotes"),
        ("cluster:\n  kind: kinds/two-zone.yaml".into(), "did you mean `two-zones.yaml`"),
        ("cluster:\n  kind: kinds\\two-zones.yaml".into(), "with `/`"),
        ("cluster:\n  {kind: kinds/two-zones.yaml, context: a}".into(), "cannot be given with"),
        ("commands:\n  a: nodetool repair".into(), "no shell"),
        ("commands:\n  a: [nodetool repair]".into(), "no shell"),
        ("commands:\n  a: []".into(), "list of arguments"),
        ("commands:\n  a: [scripts/gone]".into(), "does not exist"),
        ("\npower: {kill: [a]}".into(), "needs `start`"),
        ("\npower: {kill: [a, '{nodes}'], start: [a]}".into(), "`{node}`"),
        ("\npower: {kill: [a, {node}], start: [a]}".into(), "put it in quotes"),
        ("guards:\n  abort_if_down_for: {a: 1s}".into(), "no target `a`"),
        ("stack:\n- {}".into(), "exactly one of"),
        (helm("release: r"), "needs `chart`"),
        ("stack:\n- {helm: {release: r, chart: chart}, timeout: 1m}".into(), "under `helm`"),
        ("stack:\n- {command: [seed], namespace: a}".into(), "cannot be given beside `command`"),
        ("stack:\n- {command: [seed], timeout: 5}".into(), "unit"),
        ("stack:\n- {command: [seed --all]}".into(), "must be one program"),
        ("stack:\n- {namespace: a}".into(), "exactly one of"),
        (helm("relase: r, chart: chart"), "did you mean `release`"),
        (helm("release: r, chart: bitnami/nats"), "needs `repo`"),
        (helm("release: r, chart: chart, set: [a=b]"), "map of Helm values"),
        (helm("release: r, chart: chart, set: {a=b}"), "`key: value`"),
        (helm("release: r, chart: chart, set: {a.b: 1, a: {b: 2}}"), "set twice"),
        (target("rate: 5"), "exactly one of: http, cassandra, nats, kafka, rabbitmq"),
        (target("htp: {service: a/b}"), "did you mean `http`"),
        (target("http: {service: a/b}, rate: 0"), "from 1 to 1000"),
        (target("http: {service: a/b}, timeout: 5M"), "`5m`"),
        (target("http: {service: a/b}, timeout: 2"), "a unit"),
        (target("http: {service: a/b, rate: 5}"), "`rate`"),
        (target("http: {service: b}"), "`namespace/name`"),
        (target("http: {service: a/b, port: 70000}"), "65535"),
        (target("http: {service: a/b, port:80}"), "a colon and a space"),
        (target("http: {service: a/b, path: health}"), "starts with `/`"),
        (target("http: {service: a/b, tls: true}"), "`{}`"),
        (target("http: {service: a/b, tls: {cert: {env: A}}}"), "go together"),
        (target("http: {service: a/b, headers: {a b: c}}"), "valid header"),
        (target("http: {service: a/b, url: 'http://a'}"), "exactly one of"),
        (target("http: {url: 'http://a', port: 1}"), "cannot be given with"),
        (target("http: {url: 'a:80'}"), "must look like"),
        (target("http: {url: 'http://a:99999'}"), "`url`"),
        (target("http: {url: 'http://a', tls: {}}"), "`https`"),
        (target("cassandra: {service: a/b, like: k, username: u}"), "go together"),
        (
            target("nats: {service: a/b, like: s, token: {env: A}, nkey: {env: B}}"),
            "cannot be given",
        ),
        (target("openbao: {service: a/b, token: {secret: a/b}}"), "key: KEY"),
        ("targets:\n  a/b: {http: {service: a/b}}".into(), "cannot name a target"),
        (format!("\na: {}{}", "[".repeat(40), "]".repeat(40)), "32 levels"),
        (bomb, "4 MiB"),
    ] {
        let text: String = text;
        project.write("zonefall.yaml", text).check(&[]).has_only("config", 2, words);
    }
}

#[test]
fn a_broken_target_is_not_also_an_unknown_one() {
    let project = Project::new();
    project.feature(scenario("Given \"api\" takes requests\nThen \"api\" never fails"));
    project.write("zonefall.yaml", "targets:\n  api: 5\n  b: {http: {service: a/b}}");
    project.check(&[]).has_only("config", 2, "must be a map");
}

#[test]
fn a_secret_written_in_the_file_is_refused_and_never_shown() {
    let project = Project::new();
    let login = |keys| {
        format!("targets: {{t: {{cassandra: {{service: a/b, like: k, username: u, {keys}}}}}}}")
    };
    let block = |line| format!("targets:\n  t:\n    openbao:\n      service: a/b\n      {line}\n");
    for text in [
        login("password: hunter2"),
        login("password: 'hunter2', prot: 1"),
        login("prot: 1, password: hunter2"),
        login("pasword: hunter2, port: x"),
        login("password:hunter2, port: x"),
        login("password=hunter2"),
        login("password: a,hunter2"),
        login("password: {hunter2}, port: x"),
        login("password: [hunter2], port: x"),
        login("password: {value: hunter2}"),
        login("password: {secret: hunter2}"),
        login("password: {env: A}, password: hunter2"),
        block("token: hunter2 # hunter2"),
        block("token: \"hunter2"),
        block("token: hunter2: x"),
        block("token:hunter2"),
        block("token: *hunter2"),
        block("token: &hunter2"),
        block("token: !hunter2"),
        block("token: !a!hunter2"),
        block("token: |\n        hunter2"),
        "targets: {t: {http: {url: 'http://u:hunter2@a/'}}}".into(),
        "targets: {t: {http: {headers: {A: hunter2}, service: b}}}".into(),
    ] {
        project.write("zonefall.yaml", &text);
        let shown = format!("{}{:?}", project.complaint(), project.check(&[]));
        assert!(shown.contains("zonefall.yaml:") && !shown.contains("hunter2"), "{text}\n{shown}");
    }
}
