//! Power cuts, disks and links, and the checks that go with them, on the published etcd stack.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::example::Example;
use crate::support::{CONTEXT, Report, stdout};

const WORKER: &str = "zonefall-worker";

fn etcd() -> Example {
    Example::deploy("published/etcd", &[])
}

/// The first figure in what was seen of each fault.
fn figures(report: &Report) -> Vec<f64> {
    let faults = report.scenario()["faults"].as_array().unwrap().iter();
    let words = faults.map(|fault| fault["detail"].as_str().unwrap().split([' ', '%']));
    words.map(|mut words| words.find_map(|word| word.parse().ok()).unwrap()).collect()
}

/// How many loop devices of this machine hold a disk of zonefall's.
fn loop_devices() -> usize {
    let files = std::fs::read_dir("/sys/block")
        .unwrap()
        .map(|one| one.unwrap().path().join("loop/backing_file"));
    files
        .filter(|file| std::fs::read_to_string(file).is_ok_and(|to| to.contains("zonefall")))
        .count()
}

#[test]
#[ignore = "needs a cluster"]
fn etcd_gets_the_delay_and_the_loss_that_were_asked_for() {
    let doses = [
        (r#"zone "zone-a" is slowed by 20ms"#, 20.0, 2.0),
        (r#"a pod of "kv" is slowed by 200ms"#, 200.0, 20.0),
        (r#"the link between a pod of "kv" and a random zone is slowed by 1s"#, 1000.0, 100.0),
        (r#"zone "zone-b" loses 5% of its packets"#, 5.0, 3.0),
        (r#"a pod of "kv" loses 20% of its packets"#, 20.0, 3.0),
        (r#"the link between a pod of "kv" and a pod of "kv" loses 70% of its packets"#, 70.0, 3.0),
    ];
    let mut steps = vec![r#""kv" takes writes"#];
    steps.extend(doses.iter().flat_map(|(fault, ..)| [*fault, "everything is healed"]));
    steps.push(r#"every member of "kv" holds every acknowledged write"#);
    let report = etcd().play(&steps).expect(0);
    for ((fault, asked, tolerance), seen) in doses.into_iter().zip(figures(&report)) {
        assert!((seen - asked).abs() <= tolerance, "{fault}: {seen}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn etcds_clients_feel_a_slow_link_on_either_kind_of_cluster_until_it_is_healed() {
    let example = etcd();
    example.edit(["zonefall.yaml", "targets:", "guards: {max_zones: 3}\ntargets:"]);
    let steps = [
        r#""kv" takes writes"#,
        r#"the link between the pod of the "kv" leader and pod "etcd/etcd-9" is cut"#,
        r#""kv" answers 50% of probes within 150ms"#,
    ];
    let unknown = example.play(&steps).expect(2);
    assert!(unknown.first("inconclusive").1.contains("no pod `etcd/etcd-9`"));
    let steps = [
        steps[0],
        r#"the pod of the "kv" leader is slowed by 200ms"#,
        steps[2],
        "everything is healed",
        steps[2],
    ];
    let own = example.play(&steps).expect(1);
    let foreign = example.run(&["own.feature", "--context", CONTEXT, "--yes"]).expect(1);
    for report in [own, foreign] {
        assert_eq!(report.first("fail").0, steps[2]);
        assert_eq!(report.scenario()["steps"][4]["verdict"], "pass");
        let slow = report.scenario()["targets"]["kv"]["latency_ms"]["p90"].as_f64().unwrap();
        assert!(slow >= 200.0, "{slow}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn etcds_member_behind_a_cut_link_lacks_writes_until_that_link_is_healed() {
    let link = r#"the link between the pod of the "kv" leader and the pod of a "kv" follower is"#;
    let holds = r#"every member of "kv" holds every acknowledged write within 10s"#;
    let (cut, healed) = (format!("{link} cut"), format!("{link} healed"));
    let steps = [r#""kv" takes writes"#, &cut, "5s pass", holds, &healed, "10s pass", holds];
    let report = etcd().play(&steps).expect(1);
    let (step, detail) = report.first("fail");
    assert!(
        step == holds && detail.starts_with("etcd/etcd-") && detail.contains(" lacks "),
        "{detail}"
    );
    assert_eq!(report.scenario()["steps"][6]["verdict"], "pass");
}

/// The job is the harmless one, which passes the same guard as the others.
#[test]
#[ignore = "needs a cluster"]
fn etcds_node_refuses_a_disk_that_is_not_zonefalls() {
    let example = etcd();
    let steps =
        [r#"the disk of zone "zone-a" fills up"#, "everything is healed", r#""kv" has 3 voters"#];
    example.play(&steps).expect(0);
    let canary = |mount: &str| {
        let script = format!(
            r#"cd /; folder=/var/local-path-provisioner; mount {mount} $folder || exit
            LD_LIBRARY_PATH=/lib unshare --root=/kind/zonefall-tool --mount-proc /zonefall on-node '{{"canary": "x"}}' 2>&1
            ls -A $folder | grep zonefall; umount $folder"#
        );
        stdout(Command::new("docker").args(["exec", WORKER, "sh", "-c", &script]))
    };
    assert!(canary("--bind /var/local-path-provisioner").starts_with(".zonefall-synced"));
    let said = canary("-t tmpfs none");
    assert!(said.ends_with("which is no loop device\n"), "{said}");
    let image = tempfile::NamedTempFile::new().unwrap();
    image.as_file().set_len(8 << 20).unwrap();
    stdout(Command::new("/sbin/mkfs.ext4").arg("-qF").arg(image.path()));
    stdout(
        Command::new("docker").arg("cp").arg(image.path()).arg(format!("{WORKER}:/var/other.img")),
    );
    let said = canary("-o loop /var/other.img");
    assert!(
        said.contains("refusing") && said.ends_with("and not zonefall's /var/zonefall-disk.img\n"),
        "{said}"
    );
}

#[test]
#[ignore = "needs a cluster"]
fn etcds_cluster_leaves_no_loop_device_even_if_a_disk_is_stalled() {
    let example = etcd();
    assert_eq!(loop_devices(), 6);
    let mut run =
        example.play(&[r#"the disk of zone "zone-a" stalls"#, "5m pass", r#""kv" has 3 voters"#]);
    run.until("fault_confirmed");
    run.child.kill().unwrap();
    run.child.wait().unwrap();
    // The lease of a dead run lapses after 15 s.
    std::thread::sleep(std::time::Duration::from_secs(16));
    stdout(example.zonefall().arg("down"));
    assert_eq!(loop_devices(), 0);
}

#[test]
#[ignore = "needs a cluster"]
fn etcd_on_an_engine_that_gives_no_disks_is_inconclusive_in_a_power_cut() {
    let (example, tools) = (etcd(), tempfile::tempdir().unwrap());
    stdout(example.zonefall().arg("down"));
    let broken = tools.path().join("mkfs.ext4");
    std::fs::write(&broken, "#!/bin/sh\necho no ext4 here >&2; exit 1\n").unwrap();
    std::fs::set_permissions(&broken, PermissionsExt::from_mode(0o755)).unwrap();
    let mut up = example.zonefall();
    up.env("PATH", format!("{}:{}", tools.path().display(), std::env::var("PATH").unwrap()));
    let up = up.arg("up").output().unwrap();
    let said = String::from_utf8(up.stderr).unwrap();
    assert!(up.status.success() && said.contains("the workers get no disks"), "{said}");
    let run = example.play(&[r#"zone "zone-a" loses power"#, r#""kv" has 2 voters"#]);
    assert_eq!(run.expect(3).first("inconclusive").1, "the workers have no disks: no ext4 here");
    stdout(example.zonefall().arg("down"));
}

/// A standby that is cut off from the primary lacks writes, and a failover is an election.
fn members_and_terms(example: &str, target: &str) {
    let link = r#"the link between the pod of the "X" leader and the pod of a "X" follower is cut"#;
    let steps = [
        r#""X" has 2 standbys"#,
        r#""X" takes writes and reads"#,
        link,
        r#""X" holds no election"#,
        "no read is stale",
        r#"every member of "X" holds every acknowledged write within 1s"#,
        "everything is healed",
        r#"every member of "X" holds every acknowledged write"#,
        r#"the pod of the "X" leader is partitioned"#,
        "35s pass",
        r#""X" holds no election"#,
        r#"every member of "X" holds every acknowledged write within 1s"#,
    ];
    let steps = steps.map(|step| step.replace('X', target));
    let report =
        Example::deploy(example, &[]).play(&steps.each_ref().map(String::as_str)).expect(1);
    let steps = report.scenario()["steps"].as_array().unwrap();
    let verdicts = [3, 4, 5, 7, 10].map(|step| steps[step]["verdict"].as_str().unwrap());
    assert_eq!(verdicts, ["pass", "pass", "fail", "pass", "fail"]);
    assert_ne!(steps[11]["verdict"], "pass", "the old primary was not asked");
}

#[test]
#[ignore = "needs a cluster"]
fn postgres_tells_of_its_members_and_its_terms() {
    members_and_terms("published/patroni", "db");
}

#[test]
#[ignore = "needs a cluster"]
fn valkey_tells_of_its_members_and_its_terms() {
    members_and_terms("published/valkey", "cache");
}
