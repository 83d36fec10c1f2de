//! The entries of `stack` that are no Helm release.

use crate::example::Example;

#[test]
#[ignore = "needs a cluster"]
fn a_command_follows_a_job_that_runs_again_once_it_is_edited() {
    let layers = "  - {kustomize: ../official/nats/seed, namespace: monitoring, timeout: 2m}\n  \
        - {command: [kubectl, --namespace=monitoring, annotate, job/seed, after=it, --overwrite]}\n\
        commands:";
    let job = "../official/nats/seed/job.yaml";
    let edits =
        [["zonefall.yaml", "commands:", layers], [job, "bash, /seed/stream.sh", "echo, one"]];
    let example = Example::deploy("orders", &edits);
    let seen = || {
        let after = "get -n monitoring job/seed -o jsonpath={.metadata.annotations.after}";
        example.kubectl("logs -n monitoring job/seed") + &example.kubectl(after)
    };
    assert_eq!(seen(), "one\nit");
    let up = |code| {
        let output = example.zonefall().arg("up").output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{said}");
        said
    };
    example.edit([job, "echo, one", "echo, two"]);
    assert!(up(0).contains("the Job monitoring/seed has changed"));
    assert_eq!(seen(), "two\nit");

    example.edit(["zonefall.yaml", "job/seed", "job/absent"]);
    assert!(up(4).contains("\"absent\" not found"));
    example.edit([
        "zonefall.yaml",
        "{command: [kubectl,",
        "{timeout: 1s, command: [sh, -c, sleep 3,",
    ]);
    assert!(up(4).contains("took more than its `timeout` of 1s"));
}
