//! The drivers of databases.

use serde_json::{Value, json};

use super::{fate, login, misnamed};
use crate::servers::{Bench, eventually, free_port};
use crate::support::MARKER;

#[test]
#[ignore = "needs a container engine"]
fn postgres() {
    const IMAGE: &str = "--user=101 --entrypoint=sh --env=PATH=/usr/lib/postgresql/17/bin:/usr/bin:/bin ghcr.io/zalando/spilo-17:4.0-p2";
    let (mut bench, port, standby) = (Bench::new(), free_port(), free_port());
    bench.write("password", MARKER);
    let serve = "exec postgres -D /tmp/d -h 127.0.0.1 -k /tmp -c ssl=on -c ssl_cert_file=/files/cert.pem -c ssl_key_file=key.pem";
    let create =
        "initdb -N -D /tmp/d -U postgres --pwfile /files/password --auth-host scram-sha-256";
    let primary = bench.serve(
        port,
        &format!("{IMAGE} -ec '{create}; install -m 600 /files/key.pem /tmp/d; {serve} -p {port}'"),
    );
    let copy = format!(
        "PGPASSWORD={MARKER} pg_basebackup -N -c fast -R -D /tmp/d -h 127.0.0.1 -p {port} -U postgres"
    );
    bench.serve(
        standby,
        &format!("{IMAGE} -ec 'until {copy}; do sleep 1; done; {serve} -p {standby}'"),
    );
    let sql = |sql: &str| {
        bench.exec(&primary, &format!("psql -h /tmp -p {port} -U postgres -Atc \"{sql}\""))
    };
    let set = |setting: &str| {
        sql(&format!("ALTER SYSTEM SET {setting}")) + &sql("SELECT pg_reload_conf()")
    };
    let access = |port, settings| bench.access("postgres", port, true, settings);
    let sound = access(port, login("postgres", "RIGHT"));
    bench.expect_to_store(&sound);

    bench.expect_no_writes(
        &access(port, login("postgres", "WRONG")),
        "password authentication failed",
    );
    bench.expect_no_writes(
        &access(port, json!({"username": {"Plain": "postgres"}})),
        "password missing",
    );
    bench.expect_no_writes(&access(standby, login("postgres", "RIGHT")), "read-only replica");
    bench.expect_no_writes(&misnamed(&sound), "certificate is not trusted");
    let mut elsewhere = login("postgres", "RIGHT");
    elsewhere["database"] = json!({"Plain": "shop"});
    bench.expect_no_writes(&access(port, elsewhere), r#"database "shop" does not exist"#);
    sql(&format!("CREATE ROLE guest LOGIN PASSWORD '{MARKER}'"));
    let mut guest = login("guest", "RIGHT");
    guest["database"] = json!({"Plain": "postgres"});
    let guest = access(port, guest);
    bench.expect_no_writes(&guest, "permission denied for database");

    let describe =
        |access| bench.call(json!({"Describe": {"access": access}})).unwrap()["Standbys"].take();
    assert!(describe(&guest)["hidden"].as_str().unwrap().contains("pg_monitor"));
    assert_eq!(
        (&describe(&sound)["members"][1]["current"], &describe(&sound)["synchronous"]),
        (&json!(true), &json!(0))
    );
    set("synchronous_standby_names = '*'");
    eventually("a synchronous standby", || describe(&sound)["synchronous"] == 1);

    // Commits hang, and the server calls those that are cancelled a success.
    let started = bench.start(&sound, json!({"write": null})).unwrap();
    set("synchronous_standby_names = 'nobody'");
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    eventually("a commit to cancel", || {
        sql(&format!("SELECT pg_cancel_backend(pid) {waiting}")).contains('t')
    });
    let failures = bench.finish(&started, 4);
    assert_eq!(fate(&failures), Some(true));
    assert!(
        failures
            .iter()
            .any(|failure| failure["error"].as_str().unwrap().contains("with a warning"))
    );
    eventually("the abandoned commits to end", || {
        sql(&format!("SELECT count(*) {waiting}")) == "0\n"
    });
}

#[test]
#[ignore = "needs a container engine"]
fn mariadb_with_a_replica() {
    let (mut bench, [port, standby]) = (Bench::new(), [(); 2].map(|()| free_port()));
    bench.write("start", "mariadb-install-db --no-defaults --datadir=/tmp/d --auth-root-socket-user=mysql --skip-test-db --innodb-log-file-size=8M\n\
        exec mariadbd --no-defaults --datadir=/tmp/d --socket=/tmp/s --bind-address=127.0.0.1 --skip-name-resolve --log-bin \
        --innodb-log-file-size=8M --ssl-cert=/files/cert.pem --ssl-key=/files/key.pem \"$@\"");
    let start = "--user=999 mariadb:11.8 sh -e /files/start";
    let primary = bench.serve(port, &format!("{start} --port={port} --server-id=1"));
    let replica = bench.serve(
        standby,
        &format!(
            "{start} --port={standby} --server-id=2 --read-only --rpl-semi-sync-slave-enabled"
        ),
    );
    let sql =
        |server: &str, sql: &str| bench.exec(server, &format!("mariadb -NS /tmp/s -e \"{sql}\""));
    sql(
        &primary,
        &format!(
            "CREATE DATABASE shop; GRANT ALL ON *.* TO app IDENTIFIED BY '{MARKER}'; GRANT ALL ON shop.* TO guest IDENTIFIED BY '{MARKER}'"
        ),
    );
    sql(
        &replica,
        &format!(
            "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'app', MASTER_PASSWORD = '{MARKER}', MASTER_SSL = 0; START SLAVE"
        ),
    );
    let access = |port, settings| bench.access("mysql", port, true, settings);
    let within = |database, mut login: Value| {
        login["database"] = json!({"Plain": database});
        access(port, login)
    };
    let (sound, guest) =
        (access(port, login("app", "RIGHT")), within("shop", login("guest", "RIGHT")));
    bench.expect_to_store(&sound);
    bench.expect_to_store(&guest);

    bench.expect_no_writes(&access(port, login("app", "WRONG")), "Access denied");
    bench.expect_no_writes(&access(port, login("guest", "RIGHT")), "to database 'zonefall_test'");
    bench.expect_no_writes(&within("shpo", login("app", "RIGHT")), "Unknown database 'shpo'");
    bench.expect_no_writes(&access(standby, login("app", "RIGHT")), "read-only replica");
    bench.expect_no_writes(&misnamed(&sound), "certificate is not trusted");

    let describe =
        |access| bench.call(json!({"Describe": {"access": access}})).unwrap()["Standbys"].take();
    assert!(describe(&guest)["hidden"].as_str().unwrap().contains("PROCESS"));
    assert_eq!(describe(&sound)["synchronous"], 0);
    sql(
        &primary,
        "SET GLOBAL rpl_semi_sync_master_timeout = 600000, GLOBAL rpl_semi_sync_master_enabled = ON",
    );
    assert_eq!(describe(&sound)["synchronous"], 1);

    // Commits hang, since the replica no longer answers.
    let started = bench.start(&sound, json!({"write": null})).unwrap();
    bench.freeze(&replica);
    assert_eq!(fate(&bench.finish(&started, 3)), Some(true));
    eventually("the abandoned commits to end", || {
        sql(
            &primary,
            "SELECT count(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'INSERT%'",
        ) == "0\n"
    });
}

#[test]
#[ignore = "needs a container engine"]
fn mysql_with_group_replication() {
    let (mut bench, [port, peers]) = (Bench::new(), [(); 2].map(|()| free_port()));
    bench.write("start", &format!(
        "mysqld --no-defaults --initialize-insecure --datadir=/tmp/d --innodb-redo-log-capacity=8M\n\
         exec mysqld --no-defaults --datadir=/tmp/d --socket=/tmp/s --bind-address=127.0.0.1 --port={port} --mysqlx=OFF \
         --innodb-redo-log-capacity=8M --ssl-cert=/files/cert.pem --ssl-key=/files/key.pem --ssl-ca=/files/cert.pem --report-host=127.0.0.1 \
         --gtid-mode=ON --enforce-gtid-consistency --plugin-load-add=group_replication.so --group-replication-start-on-boot=OFF \
         --group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa --group-replication-bootstrap-group \
         --group-replication-local-address=127.0.0.1:{peers}"
    ));
    let server = bench.serve(port, "--user=999 mysql:9.6.0 sh -e /files/start");
    let sql = |sql: &str| bench.exec(&server, &format!("mysql -u root -S /tmp/s -e \"{sql}\""));
    sql(&format!(
        "START GROUP_REPLICATION; CREATE USER app IDENTIFIED BY '{MARKER}'; GRANT ALL ON *.* TO app"
    ));
    // Without TLS, the first login sends its password under the server's RSA key.
    for tls in [false, true] {
        bench.expect_to_store(&bench.access("mysql", port, tls, login("app", "RIGHT")));
    }
    bench.expect_no_writes(
        &bench.access("mysql", port, true, login("app", "WRONG")),
        "Access denied",
    );
    let sound = bench.access("mysql", port, true, login("app", "RIGHT"));
    let group = bench.call(json!({"Describe": {"access": sound}})).unwrap()["Standbys"].take();
    assert_eq!((&group["votes"], &group["members"][0]["leader"]), (&json!(true), &json!(true)));

    let started = bench.start(&sound, json!({"write": null})).unwrap();
    sql("SET GLOBAL super_read_only = ON");
    let failures = bench.finish(&started, 3);
    assert_eq!(fate(&failures), Some(false), "{failures:?}");
}

#[test]
#[ignore = "needs a container engine"]
fn mongodb() {
    let (mut bench, port) = (Bench::new(), free_port());
    bench.write("start", &format!(
        "umask 077; cat /files/key.pem /files/cert.pem >/tmp/both.pem; echo TheKeyOfTheSet >/tmp/key\n\
         exec mongod --port {port} --replSet rs --keyFile /tmp/key --tlsMode allowTLS --tlsCertificateKeyFile /tmp/both.pem \
         --tlsCAFile /files/cert.pem --tlsAllowConnectionsWithoutCertificates --setParameter enableTestCommands=1"
    ));
    let server = bench.serve(port, "mongo:8.3.7 sh -e /files/start");
    let shell = |script: &str| {
        bench.exec(&server, &format!(r#"mongosh --quiet --nodb --eval 'db = new Mongo("127.0.0.1:{port}").getDB("admin"); {script}'"#))
    };
    shell(&format!(
        r#"rs.initiate({{_id: "rs", members: [{{_id: 0, host: "127.0.0.1:{port}"}}]}})"#
    ));
    eventually("a primary", || shell("db.isMaster().ismaster") == "true\n");
    let user = |name, role| {
        format!(r#"db.createUser({{user: "{name}", pwd: "{MARKER}", roles: ["{role}"]}})"#)
    };
    let as_root = |script: &str| shell(&format!(r#"db.auth("root", "{MARKER}"); {script}"#));
    shell(&user("root", "root"));
    as_root(&[user("writer", "readWriteAnyDatabase"), user("watcher", "clusterMonitor")].join(";"));
    let access = |login, w| {
        let settings = json!({"database": "shop", "login": login, "auth_source": "admin", "write_concern": w, "read_concern": "majority", "read_preference": "primary"});
        let mut access = bench.access("mongodb", port, true, settings);
        access["target"]["kind"]["mongodb"]["endpoint"]["tls"]["server_name"] = Value::Null;
        access
    };
    let sound = access(login("root", "RIGHT"), "majority");
    bench.expect_to_store(&sound);
    let voters = bench.call(json!({"Describe": {"access": sound}})).unwrap()["Voters"].take();
    assert_eq!((&voters[0]["name"], &voters[0]["leader"]), (&json!("127.0.0.1"), &json!(true)));

    bench.expect_no_writes(&access(login("root", "WRONG"), "1"), "Authentication failed");
    bench.expect_no_writes(&access(login("writer", "RIGHT"), "1"), "clusterMonitor");
    bench.expect_no_writes(&access(login("watcher", "RIGHT"), "1"), "not authorized on shop");
    bench.expect_no_writes(&access(login("root", "RIGHT"), "2"), "Not enough data-bearing nodes");
    bench.expect_no_writes(&access(login("root", "RIGHT"), "most"), "most");
    bench.expect_no_writes(&bench.distrusting(&sound), "certificate is not trusted");

    // The write is applied, and its concern is not met.
    let started = bench.start(&sound, json!({"write": null})).unwrap();
    as_root(
        r#"db.adminCommand({configureFailPoint: "failCommand", mode: "alwaysOn", data: {failCommands: ["update"], writeConcernError: {code: 64, errmsg: "timed out"}}})"#,
    );
    assert_eq!(fate(&bench.finish(&started, 3)), Some(true));
}
