//! Firewall rules that pick out the packets of a link.

use std::fmt::Write;
use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

use crate::cluster::{full_name, pods};
use crate::error::BadInput;

/// Loads the IPv4 rules `$2`, and the IPv6 rules `$3` if there are any and the node has IPv6.
pub const LOAD: &str = r#"
printf %s "$2" | iptables-restore --wait --noflush
if [ -n "$3" ] && grep -qs eth /proc/net/if_inet6; then
  printf %s "$3" | ip6tables-restore --wait --noflush
fi
"#;

/// Removes the chain `$1`, and those that it leads to.
pub const REMOVE: &str = r#"
for tables in iptables ip6tables; do
  mangle="$tables --wait -t mangle"
  $mangle -S "$1" >/dev/null 2>&1 || continue
  for hook in INPUT POSTROUTING; do while $mangle -D "$hook" -j "$1" 2>/dev/null; do :; done; done
  $mangle -F "$1"
  for part in IN OUT DO; do
    if $mangle -F "$1-$part" 2>/dev/null; then $mangle -X "$1-$part"; fi
  done
  $mangle -X "$1"
done
"#;

/// The UDP ports of VXLAN, Geneve and WireGuard, as pod networks use them.
const TUNNELS: [u16; 5] = [4789, 8472, 6081, 51820, 51871];

/// What becomes of a packet.
#[derive(Clone, Copy)]
pub enum Fate {
    /// It is dropped, and so is every packet that comes the other way.
    Cut,
    /// It is dropped with this percentage.
    Lost(f64),
    Queued(u16),
}

/// The packets that one victim sends over a link. Each item is an address or a range.
#[derive(Clone, Serialize, Deserialize)]
pub struct Packets {
    pub from: Vec<String>,
    pub to: Ends,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ends {
    Only(Vec<String>),
    AllBut(Vec<String>),
}

/// The IPv4 rules of a chain, which leave the TCP port `open` alone.
pub fn rules(chain: &str, packets: &Packets, fate: Fate, open: Option<u16>) -> String {
    // A packet in a tunnel has been here already, and must not be hit twice.
    let tunnels = TUNNELS.iter().map(|port| format!("-p udp --dport {port}"));
    let port =
        open.iter().flat_map(|port| ["s", "d"].map(|end| format!("-p tcp --{end}port {port}")));
    let spared =
        ["-i lo", "-o lo", "-p 4"].map(String::from).into_iter().chain(tunnels).chain(port);
    let mut rules: Vec<_> = spared.map(|which| format!("{chain} {which} -j RETURN")).collect();
    let mut pair = |part: &str, from: &[String], to: &[String], verdict: &str| {
        rules.extend(from.iter().map(|from| format!("{chain} -s {from} -g {chain}-{part}")));
        rules.extend(to.iter().map(|to| format!("{chain}-{part} -d {to} {verdict}")));
    };
    let hit = format!("-g {chain}-DO");
    match &packets.to {
        Ends::Only(peers) => {
            pair("OUT", &packets.from, peers, &hit);
            if let Fate::Cut = fate {
                pair("IN", peers, &packets.from, &hit);
            }
        }
        Ends::AllBut(fellows) => {
            pair("OUT", &packets.from, fellows, "-j RETURN");
            rules.push(format!("{chain}-OUT {hit}"));
        }
    }
    table(chain, &rules, fate)
}

/// The IPv6 rules for all that a kind node sends. Its kubelet may find the API server that way.
pub fn rules_for_ipv6(chain: &str, fate: Fate) -> String {
    table(chain, &[format!("{chain} -o eth+ -g {chain}-DO")], fate)
}

/// These two hooks see addresses after a Service's has been translated.
fn table(chain: &str, rules: &[String], fate: Fate) -> String {
    let (place, verdict) = match fate {
        Fate::Cut => ("-I", "-j DROP".into()),
        Fate::Lost(percent) => {
            ("-I", format!("-m statistic --mode random --probability {} -j DROP", percent / 100.0))
        }
        // A queued packet skips the table's later rules, so this goes after those of other faults.
        // If its reader dies, packets pass.
        Fate::Queued(queue) => ("-A", format!("-j NFQUEUE --queue-num {queue} --queue-bypass")),
    };
    let mut text = format!("*mangle\n:{chain} -\n:{chain}-IN -\n:{chain}-OUT -\n:{chain}-DO -\n");
    for rule in rules.iter().chain([&format!("{chain}-DO {verdict}")]) {
        let _ = writeln!(text, "-A {rule}");
    }
    text + &format!("{place} INPUT -j {chain}\n{place} POSTROUTING -j {chain}\nCOMMIT\n")
}

/// The one address by which a pod can be cut off, and its node left alone.
pub fn own_address(pod: &Pod) -> Result<Ipv4Addr, BadInput> {
    let shared = pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true);
    match pods::addresses(pod).collect::<Vec<_>>().as_slice() {
        [only] if !shared => only.parse().ok(),
        _ => None,
    }
    .ok_or_else(|| {
        BadInput(format!(
            "cannot touch the network of {}: it needs one IPv4 address of its own",
            full_name(pod)
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cut_hits_both_ways_so_a_round_trip_gets_one_dose() {
        let packets = Packets { from: vec!["a".into()], to: Ends::Only(vec!["b".into()]) };
        let [cut, lossy] =
            [Fate::Cut, Fate::Lost(20.0)].map(|fate| rules("Z", &packets, fate, None));
        assert!(cut.contains("-A Z -s b -g Z-IN\n-A Z-IN -d a -g Z-DO\n"), "{cut}");
        assert!(lossy.contains("-A Z -s a -g Z-OUT\n-A Z-OUT -d b -g Z-DO\n"), "{lossy}");
        assert!(!lossy.contains("-s b") && lossy.contains("--probability 0.2 "), "{lossy}");
    }
}
