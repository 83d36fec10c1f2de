//! The drivers of queues and logs.

use std::time::Duration;

use serde_json::{Value, json};

use super::{fate, login, misnamed};
use crate::servers::{Bench, eventually, free_port};
use crate::support::MARKER;

/// Its writes reach a consumer, and are read back as often as wanted until they are removed.
fn expect_to_queue(bench: &Bench, access: &Value, meanwhile: impl Fn()) {
    let part = json!({"top_rate": 0, "is_extra": false, "lag_bounds": [1000]});
    let start = json!({"traffic": 0, "access": access, "work": {"write": null}, "part": part});
    assert_eq!(bench.finish(&bench.call(json!({"Start": start})).unwrap(), 2), [] as [Value; 0]);
    let fetched = bench.call(json!({"Fetch": {"have": [], "notes": 0, "writers": []}})).unwrap();
    assert_eq!(fetched["notes"]["lags"][0]["found"], true);
    meanwhile();
    expect_each_write_once(bench, access);
    expect_each_write_once(bench, access);
    bench.call(json!({"Remove": {"access": access, "all": false}})).unwrap();
    assert_eq!(read_back(bench, access)["found"], json!([]));
}

fn read_back(bench: &Bench, access: &Value) -> Value {
    bench.call(json!({"ReadBack": {"access": access, "wanted": {"0": []}}})).unwrap()["0"].take()
}

/// Two seconds of traffic make forty writes.
#[track_caller]
fn expect_each_write_once(bench: &Bench, access: &Value) {
    let read = read_back(bench, access);
    assert_eq!(
        (&read["found"], &read["repeated"]),
        (&json!([{"start": 0, "end": 40}]), &json!([]))
    );
}

#[test]
#[ignore = "needs a container engine"]
fn rabbitmq() {
    let (mut bench, [port, management, peers]) = (Bench::new(), [(); 3].map(|()| free_port()));
    let tls =
        |key: &str| format!("{key}.certfile = /files/cert.pem\n{key}.keyfile = /files/key.pem\n");
    bench.write("rabbitmq.conf", &format!(
        "default_user = app\ndefault_pass = {MARKER}\nlisteners.tcp = none\nlisteners.ssl.1 = 127.0.0.1:{port}\n{}\
         management.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {management}\n{}",
        tls("ssl_options"), tls("management.ssl"),
    ));
    let server = bench.serve(port, &format!(
        "--env RABBITMQ_CONFIG_FILE=/files/rabbitmq.conf --env RABBITMQ_NODENAME=rabbit@localhost \
         --env RABBITMQ_DIST_PORT={peers} --env ERL_MAX_PORTS=4096 rabbitmq:4.0.5-management rabbitmq-server"
    ));
    let queue = |kind| json!({"name": kind, "vhost": "/", "durable": true, "auto_delete": false, "arguments": {"x-queue-type": kind}});
    let kinds = ["quorum", "classic", "stream"];
    bench.write("queues.json", &json!({"queues": kinds.map(queue)}).to_string());
    bench.exec(&server, "rabbitmqctl import_definitions /files/queues.json");
    let access = |like, vhost, password| {
        let heartbeat = json!({"secs": 5, "nanos": 0});
        let settings = json!({"like": like, "vhost": vhost, "login": login("app", password), "heartbeat": heartbeat, "management_port": management});
        bench.access("rabbitmq", port, true, settings)
    };
    let describe = |access: &Value| {
        bench.call(json!({"Describe": {"access": access}})).unwrap()["Streams"].take()
    };
    let sound = access("quorum", "/", "RIGHT");
    eventually("the queues", || describe(&sound)["streams"].as_array().unwrap().len() == 3);

    for kind in kinds {
        let access = access(kind, "/", "RIGHT");
        expect_to_queue(&bench, &access, || {
            let own = describe(&access)["own"].take();
            assert_eq!(
                (&own["storage"], &own["peers"][0]["current"]),
                (&json!(kind), &json!(true))
            );
        });
    }
    assert!(!bench.exec(&server, "rabbitmqctl list_queues name").contains("zonefall"));

    // Each agent looks through the queue as it starts, while the first already writes to it.
    bench.start(&sound, json!({"write": null})).unwrap();
    std::thread::scope(|scope| {
        for traffic in 1..5 {
            let start =
                json!({"Start": {"traffic": traffic, "access": sound, "work": {"write": null}}});
            scope.spawn(move || Bench::new().call(start).unwrap());
        }
    });
    bench.call(json!({"Stop": {"at": 0}})).unwrap();
    bench.call(json!({"Remove": {"access": sound, "all": false}})).unwrap();

    bench.expect_no_writes(&access("quorum", "/", "WRONG"), "ACCESS_REFUSED");
    bench.expect_no_writes(&access("quorum", "shop", "RIGHT"), "vhost shop not found");
    bench.expect_no_writes(&access("orders", "/", "RIGHT"), r#"no queue "orders""#);
    bench.expect_no_writes(&misnamed(&sound), "certificate is not trusted");

    let started = bench.start(&sound, json!({"write": null})).unwrap();
    bench.exec(&server, "rabbitmqctl delete_queue zonefall_test");
    let failures = bench.finish(&started, 6);
    assert_eq!(
        failures.last().map(|last| (&last["error"], &last["unknown"])),
        Some((&json!("the queue is gone"), &Value::Null))
    );
}

#[test]
#[ignore = "needs a container engine"]
fn kafka() {
    const JAVA: &str =
        "java -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp /opt/kafka/libs/\\*";
    let (mut bench, [port, plain, controller]) = (Bench::new(), [(); 3].map(|()| free_port()));
    let listeners = format!(
        "SASL_SSL://127.0.0.1:{port},PLAINTEXT://127.0.0.1:{plain},CONTROLLER://127.0.0.1:{controller}"
    );
    let module = "org.apache.kafka.common.security";
    let settings = [
        "node.id=0\nprocess.roles=broker,controller\ncontroller.listener.names=CONTROLLER\nlog.dirs=/tmp/data".into(),
        format!("controller.quorum.voters=0@127.0.0.1:{controller}\nlisteners={listeners}"),
        "ssl.keystore.type=PEM\nssl.keystore.location=/tmp/both.pem\nsasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512".into(),
        format!(r#"listener.name.sasl_ssl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_app="{MARKER}" user_guest="{MARKER}";"#),
        format!("listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;"),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\nsuper.users=User:app;User:ANONYMOUS".into(),
        "listener.security.protocol.map=SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".into(),
"log.cleaner.enable=false\noffsets.topic.replication.factor=1\n".into(),
    ];
    bench.write("server.properties", &settings.join("\n"));
    bench.write("start", &format!(
        "cat /files/key.pem /files/cert.pem >/tmp/both.pem\n\
         {JAVA} kafka.tools.StorageTool format -c /files/server.properties -t em9uZWZhbGwtZXhhbXBsZQ -S 'SCRAM-SHA-512=[name=app,password={MARKER}]'\n\
         exec {JAVA} kafka.Kafka /files/server.properties"
    ));
    let server = bench.serve(port, "apache/kafka:4.4.0 sh -e /files/start");
    bench.exec(&server, &format!(
        "{JAVA} org.apache.kafka.tools.TopicCommand --bootstrap-server 127.0.0.1:{plain} --create --topic orders --partitions 4"
    ));
    let access = |like, login, mechanism| {
        let settings = json!({"like": like, "acks": "all", "login": login, "mechanism": mechanism});
        let mut access = bench.access("kafka", port, true, settings);
        access["target"]["kind"]["kafka"]["endpoint"]["tls"]["server_name"] = Value::Null;
        access
    };
    let sound = access("orders", login("app", "RIGHT"), "SCRAM-SHA-512");
    let describe = || bench.call(json!({"Describe": {"access": sound}})).unwrap()["Streams"].take();

    expect_to_queue(&bench, &sound, || {
        let Value::Object(all) = describe() else { panic!("no description") };
        let orders =
            all["streams"].as_array().unwrap().iter().filter(|one| one["name"] == "orders");
        assert_eq!(orders.count(), 1, "alike partitions are told once");
        assert_eq!(all["own"]["peers"][0]["leader"], true);
    });
    bench.expect_no_writes(
        &access("orders", login("app", "WRONG"), "PLAIN"),
        "Invalid username or password",
    );
    bench.expect_no_writes(
        &access("orders", login("app", "RIGHT"), "SCRAM-SHA-256"),
        "SASL mechanism",
    );
    bench.expect_no_writes(
        &access("orders", login("guest", "RIGHT"), "PLAIN"),
        "authorization failed",
    );
    bench.expect_no_writes(
        &access("order", login("app", "RIGHT"), "PLAIN"),
        r#"no topic "order" (`like`) among [__consumer_offsets, orders]"#,
    );
    bench.expect_no_writes(&bench.distrusting(&sound), "certificate");

    // The writes that wait for a frozen broker share a record, and each of them is still read back once.
    let mut patient = sound.clone();
    patient["target"]["timeout"]["secs"] = 10.into();
    patient["scratch"] = "zonefall_shared".into();
    let started = bench.start(&patient, json!({"write": null})).unwrap();
    bench.freeze(&server);
    std::thread::sleep(Duration::from_secs(1));
    bench.thaw(&server);
    assert_eq!(bench.finish(&started, 2), [] as [Value; 0]);
    let end = bench.exec(&server, &format!(
        "{JAVA} org.apache.kafka.tools.GetOffsetShell --bootstrap-server 127.0.0.1:{plain} --topic zonefall_shared"
    ));
    let records = end.lines().find_map(|line| line.strip_prefix("zonefall_shared:0:")).unwrap();
    assert!(records.parse::<u64>().unwrap() < 40, "{end}");
    expect_each_write_once(&bench, &patient);

    let started = bench.start(&sound, json!({"write": null})).unwrap();
    bench.freeze(&server);
    assert_eq!(fate(&bench.finish(&started, 3)), Some(true));
}
