//! A killed node loses what it had not synced, and no more than a real one would.

use crate::example::Example;
use crate::support::Report;

const TEMPLATE: &str = "chart/templates/orders.yaml";
const LOST: &str = "acknowledged writes are lost";
const KEPT: &str = "no acknowledged write is lost";

/// The orders, with a claim at `/data` and an `emptyDir` at `/scratch`. They go to `folder`.
fn orders(folder: &str, more: &[[&str; 3]]) -> Example {
    let edits = [
        // A file whose data is lost may still be there, and empty.
        [
            "zonefall.yaml",
            r#"read: {path: "/orders/{key}""#,
            r#"read: {contains: "{key}", path: "/orders/{key}""#,
        ],
        [TEMPLATE, r#"{{ ternary "/data" "/tmp" .Values.durable }}"#, folder],
        [TEMPLATE, "volumeMounts: [", "volumeMounts: [{name: scratch, mountPath: /scratch}, "],
        [TEMPLATE, "volumes: [", "volumes: [{name: scratch, emptyDir: {}}, "],
    ];
    Example::deploy("orders", &[&edits, more].concat())
}

const NEVER_SYNCS: [&str; 3] = ["chart/orders.py", "os.fsync(out)", "pass"];

/// Ends their node after this wait and heals it. The pod must come back, and the checks must pass.
fn end_the_node(example: &Example, wait: &str, fault: &str, checks: &[&str]) -> Report {
    let fault = format!(r#"a node of "orders" is {fault}"#);
    let steps = [
        r#""orders" takes writes"#,
        wait,
        &fault,
        "everything is healed",
        r#""orders" has 1 ready pod"#,
    ];
    example.play(&[&steps, checks].concat()).expect(0)
}

#[test]
#[ignore = "needs a cluster"]
fn orders_that_are_never_synced_die_with_their_node_and_outlive_its_shutdown() {
    for folder in ["/data", "/scratch"] {
        end_the_node(&orders(folder, &[NEVER_SYNCS]), "2s pass", "killed", &[LOST]);
    }
    end_the_node(&orders("/data", &[NEVER_SYNCS]), "2s pass", "stopped", &[KEPT]);
}

#[test]
#[ignore = "needs a cluster"]
fn orders_that_are_synced_outlive_their_node() {
    for folder in ["/data", "/scratch"] {
        end_the_node(&orders(folder, &[]), "2s pass", "killed", &[KEPT]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn orders_that_a_real_kernel_would_have_written_outlive_their_node() {
    let checks = [LOST, "at most 45s of acknowledged writes are lost"];
    end_the_node(&orders("/data", &[NEVER_SYNCS]), "60s pass", "killed", &checks);
}
