//! A relay to an agent on a kind node that needs neither the node's network nor its kubelet. A partitioned
//! agent may still get acknowledgements, and only its own record shows them.

use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::io::{Join, join};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::PORT;
use crate::cluster::Engine;

/// `$1` is the pod and `$2` its port. The agent listens on loopback, so this enters the network of
/// the pod's sandbox.
const RELAY: &str = r#"
filter="labels.\"io.kubernetes.pod.name\"==$1,labels.\"io.cri-containerd.kind\"==sandbox"
sandbox=$(ctr -n k8s.io containers ls -q "$filter" | head -n 1)
pid=$(ctr -n k8s.io tasks ls | sed -n "s/^${sandbox:?} *\([0-9]*\) *RUNNING.*/\1/p")
exec nsenter --target "${pid:?}" --net bash -c '
  exec 3<>"/dev/tcp/127.0.0.1/$1" 4<&0 || exit
  cat <&3 & cat <&4 >&3 &
  wait -n
  kill $(jobs -p)' relay "$2"
"#;

/// Connects to the agent in `pod`. The connection lasts as long as the child.
pub fn open(
    engine: Engine,
    node: &str,
    pod: &str,
) -> Result<(Child, Join<ChildStdout, ChildStdin>)> {
    let mut relay = Command::new(engine.name());
    relay.args(["exec", "--interactive", node, "sh", "-euc", RELAY, "sh", pod, &PORT.to_string()]);
    relay.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = relay.spawn().with_context(|| format!("running {}", engine.name()))?;
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (answers, calls) = pipes.context("the relay has no pipes")?;
    Ok((child, join(answers, calls)))
}
