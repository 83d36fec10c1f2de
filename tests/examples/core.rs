//! The faults and the ways of running that `scripts/test` covers without the reference stack.

use crate::example::Example;
use crate::support::{CONTEXT, feature_of};

#[test]
#[ignore = "needs a cluster"]
fn etcd_meets_a_cut_link_by_context_a_full_disk_and_a_kill_9() {
    let example = Example::deploy(
        "etcd",
        &[["zonefall.yaml", "targets:", "guards: {max_zones: 3}\ntargets:"]],
    );
    let link =
        r#"the link between the pod of the "kv" leader and the pod of a "kv" follower is cut"#;
    let holds = r#"every member of "kv" holds every acknowledged write within 10s"#;
    let steps =
        [r#""kv" takes writes"#, link, "5s pass", holds, "everything is healed", "10s pass", holds];
    example.write("link.feature", &feature_of(&steps));
    let cut = example.run(&["link.feature", "--context", CONTEXT, "--yes"]).expect(1);
    assert!(cut.first("fail").1.contains(" lacks "), "{:?}", cut.first("fail"));
    assert_eq!(cut.scenario()["steps"][6]["verdict"], "pass");

    let fill = r#"the disk of zone "zone-a" fills up"#;
    let full =
        example.play(&[fill, "2s pass", "everything is healed", r#""kv" has 3 voters"#]).expect(0);
    assert_eq!(full.scenario()["faults"][0]["landed"], true);

    example.expect_a_clean_heal("kv", || {
        example.kubectl("exec -n etcd etcd-0 -- etcdctl get --prefix --keys-only --limit 3 /")
    });
}
