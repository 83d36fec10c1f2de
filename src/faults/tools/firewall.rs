//! Firewall rules that pick out the packets of a partition or a link.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// Loads the IPv4 rules `$2`, and the IPv6 rules `$3` if the node has a global IPv6 address.
/// A rule that names `SERVICE` is repeated for each Service whose address IPVS has made local.
pub const LOAD: &str = r#"
load() {
  services=$(ip -o "-$1" addr show dev kube-ipvs0 scope global 2>/dev/null | while read -r _ _ _ one _; do echo "$one"; done)
  printf %s "$3" | while read -r rule; do
    case $rule in
      *SERVICE*) for one in $services; do echo "${rule%SERVICE*}$one${rule#*SERVICE}"; done ;;
      *) echo "$rule" ;;
    esac
  done | "$2" --wait --noflush
}
load 4 iptables-restore "$2"
if grep -Eqs '^([^ ]+ ){3}00 ' /proc/net/if_inet6; then load 6 ip6tables-restore "$3"; fi
"#;

/// Removes the chain `$1`, and those that it leads to.
pub const REMOVE: &str = r#"
for tables in iptables ip6tables; do
  mangle="$tables --wait -t mangle"
  $mangle -S "$1" >/dev/null 2>&1 || continue
  for hook in INPUT FORWARD POSTROUTING; do while $mangle -D "$hook" -j "$1" 2>/dev/null; do :; done; done
  $mangle -F "$1"
  for part in IN OUT DO; do
    if $mangle -F "$1-$part" 2>/dev/null; then $mangle -X "$1-$part"; fi
  done
  $mangle -X "$1"
done
"#;

/// Stands for every address of the node that has the rules. Kubernetes lists only some of them,
/// and not those of its bridges and tunnels.
pub const LOCAL: &str = "local";

/// The UDP ports of VXLAN, Geneve and WireGuard, as pod networks use them.
const TUNNELS: [u16; 5] = [4789, 8472, 6081, 51820, 51871];

/// What becomes of a packet.
#[derive(Clone, Copy)]
pub enum PacketAction {
    /// It is dropped, and so is every packet that comes the other way.
    Cut,
    /// It is dropped with this percentage.
    Lost(f64),
    Queued(u16),
}

/// The packets that one victim sends over a link. Each item is an address, a range or [`LOCAL`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Packets {
    pub from: Vec<String>,
    pub to: Ends,
    /// Only what is sent to this TCP or UDP port, and the replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ends {
    Only(Vec<String>),
    AllBut(Vec<String>),
}

/// The arguments of [`LOAD`] for a chain that leaves the TCP port `open` alone.
pub fn arguments(
    chain: &str,
    packets: &Packets,
    fate: PacketAction,
    open: Option<u16>,
) -> Vec<String> {
    let [four, six] = [false, true].map(|is_ipv6| {
        let spared = spared(packets, fate, open, is_ipv6).into_iter();
        let spared = spared.map(|which| format!("{chain} {which} -j RETURN"));
        table(chain, spared.chain(picked(chain, packets, fate, is_ipv6)), fate)
    });
    vec![chain.into(), four, six]
}

/// Whether a whole node is cut off from everything but the other victims.
fn is_sealed(packets: &Packets, fate: PacketAction) -> bool {
    matches!((fate, &packets.to), (PacketAction::Cut, Ends::AllBut(_)))
        && packets.from.iter().any(|one| one == LOCAL)
}

fn spared(packets: &Packets, fate: PacketAction, open: Option<u16>, is_ipv6: bool) -> Vec<String> {
    let mut spared = vec!["-i lo".to_owned(), "-o lo".into()];
    if let Some(port) = open {
        spared.extend(["s", "d"].map(|end| format!("-p tcp --{end}port {port}")));
    }
    if is_ipv6 {
        // Neighbour discovery is IPv6's ARP, and the victims need it to reach each other.
        spared.extend((133..=136).map(|kind| format!("-p ipv6-icmp --icmpv6-type {kind}")));
    }
    if !matches!(fate, PacketAction::Cut) {
        // A tunnelled packet has passed these rules before encapsulation, and must not be hit twice.
        spared.extend(TUNNELS.map(|port| format!("-p udp --dport {port}")));
        spared.push("-p 4".into());
    }
    if !is_sealed(packets, fate) {
        // IPVS takes a packet in before it translates the address, and then sends it past these
        // rules again. A sealed node counts the Service's address as its own instead.
        spared.extend(["-d SERVICE".into(), "-s SERVICE".into()]);
    }
    spared
}

fn picked(chain: &str, packets: &Packets, fate: PacketAction, is_ipv6: bool) -> Vec<String> {
    let each = |part: &str, (flag, end): (&str, &str), all: &[String], verdict: &str| {
        let which = |one: &String| match one.as_str() {
            LOCAL => Some(format!("-m addrtype --{end}-type LOCAL")),
            _ => (one.contains(':') == is_ipv6).then(|| format!("{flag} {one}")),
        };
        let rule = |which| format!("{chain}{part} {which} {verdict}");
        all.iter().filter_map(which).map(rule).collect::<Vec<_>>()
    };
    let (from, to, own) = (("-s", "src"), ("-d", "dst"), &packets.from);
    let [out, back, hit] = ["OUT", "IN", "DO"].map(|part| format!("-g {chain}-{part}"));
    let is_cut = matches!(fate, PacketAction::Cut);
    let hits = |end: char| match packets.port {
        Some(port) => {
            ["tcp", "udp"].map(|kind| format!("-p {kind} --{end}port {port} {hit}")).into()
        }
        None => vec![hit.clone()],
    };
    let mut rules = each("", from, own, &out);
    match &packets.to {
        Ends::Only(peers) => {
            rules.extend(hits('d').iter().flat_map(|hit| each("-OUT", to, peers, hit)));
            if is_cut {
                rules.extend(each("", from, peers, &back));
                rules.extend(hits('s').iter().flat_map(|hit| each("-IN", to, own, hit)));
            }
        }
        Ends::AllBut(fellows) => {
            rules.extend(each("-OUT", to, fellows, "-j RETURN"));
            rules.push(format!("{chain}-OUT {hit}"));
            if is_sealed(packets, fate) {
                // A sealed node does not forward traffic between other nodes either.
                rules.extend(each("", from, fellows, &out));
                rules.push(format!("{chain} {hit}"));
            } else if is_cut {
                rules.extend(each("", from, fellows, "-j RETURN"));
                rules.extend(each("", to, own, &hit));
            }
        }
    }
    rules
}

/// These hooks see addresses after a Service's has been translated, and kube-proxy does not put
/// its own rules ahead of ours in this table.
fn table(chain: &str, rules: impl Iterator<Item = String>, fate: PacketAction) -> String {
    let (place, verdict) = match fate {
        PacketAction::Cut => ("-I", "-j DROP".into()),
        PacketAction::Lost(percent) => {
            ("-I", format!("-m statistic --mode random --probability {} -j DROP", percent / 100.0))
        }
        // A queued packet skips the table's later rules, so this goes after those of other faults.
        // If its reader dies, packets pass.
        PacketAction::Queued(queue) => {
            ("-A", format!("-j NFQUEUE --queue-num {queue} --queue-bypass"))
        }
    };
    let mut text = format!("*mangle\n:{chain} -\n:{chain}-IN -\n:{chain}-OUT -\n:{chain}-DO -\n");
    for rule in rules.chain([format!("{chain}-DO {verdict}")]) {
        let _ = writeln!(text, "-A {rule}");
    }
    // IPVS hides who sent a reply before it reaches POSTROUTING. Only a cut may see a packet twice.
    let forward = matches!(fate, PacketAction::Cut).then_some("FORWARD");
    for hook in ["INPUT", "POSTROUTING"].into_iter().chain(forward) {
        let _ = writeln!(text, "{place} {hook} -j {chain}");
    }
    text + "COMMIT\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(words: &str) -> Vec<String> {
        words.split(' ').map(String::from).collect()
    }

    /// Whether the rules hit a packet. The node's own addresses are `node`, `node:6` and, as under
    /// IPVS, `SERVICE`.
    fn hits(packets: &Packets, fate: PacketAction, [from, to]: [&str; 2]) -> bool {
        let text = &arguments("Z", packets, fate, None)[1 + usize::from(from.contains(':'))];
        let is_local = |address: &str| address.starts_with("node") || address == "SERVICE";
        let mut chain = "Z".to_owned();
        while chain != "Z-DO" {
            let prefix = format!("-A {chain} ");
            let mut rules = text.lines().filter_map(|line| line.strip_prefix(&prefix));
            let found = rules.find(|rule| match Vec::from_iter(rule.split(' '))[..] {
                ["-s", address, ..] => address == from,
                ["-d", address, ..] => address == to,
                ["-m", _, "--src-type", ..] => is_local(from),
                ["-m", _, "--dst-type", ..] => is_local(to),
                [first, ..] => first == "-g",
                [] => false,
            });
            match found.and_then(|rule| rule.split_once("-g ")) {
                Some((_, next)) => chain = next.into(),
                None => return false,
            }
        }
        true
    }

    #[test]
    fn only_a_cut_hits_both_ways_so_a_round_trip_gets_one_dose() {
        let packets = Packets { from: list("a a:6"), to: Ends::Only(list("b b:6")), port: None };
        let ways = [["a", "b"], ["b", "a"], ["a:6", "b:6"], ["b:6", "a:6"], ["a", "c"]];
        let hit = |fate| ways.map(|way| hits(&packets, fate, way));
        assert_eq!(hit(PacketAction::Cut), [true, true, true, true, false]);
        assert_eq!(hit(PacketAction::Lost(20.0)), [true, false, true, false, false]);
        assert!(
            arguments("Z", &packets, PacketAction::Lost(20.0), None)[1]
                .contains("probability 0.2 ")
        );
    }

    #[test]
    fn a_partition_leaves_the_inside_whole_in_both_families_and_under_ipvs() {
        let to = Ends::AllBut(list("a a:6 b b:6 local"));
        let node = Packets { from: list("a a:6 local"), to, port: None };
        let pod =
            Packets { from: list("a a:6"), to: Ends::AllBut(list("a a:6 b b:6")), port: None };
        for (way, expected) in [
            (["a", "b"], [false, false]),
            (["b:6", "a:6"], [false, false]),
            (["a", "SERVICE"], [false, false]),
            (["SERVICE", "a"], [false, false]),
            (["a", "out"], [true, true]),
            (["out:6", "a:6"], [true, true]),
            (["node:6", "a:6"], [false, true]),
            (["node:6", "out:6"], [true, false]),
            (["out", "SERVICE"], [true, false]),
            (["out", "other"], [true, false]),
        ] {
            assert_eq!(
                [&node, &pod].map(|one| hits(one, PacketAction::Cut, way)),
                expected,
                "{way:?}"
            );
        }
    }
}
