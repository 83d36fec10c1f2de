//! A link that is cut, slow or lossy: rules on each victim's node, and round trips to prove them.

mod effect;
mod route;

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::firewall::{self, Fate, LOAD, REMOVE};
use super::holder::{self, Holder, Task};
use super::{power, tool};
use crate::cluster::{Cluster, Observation};
use crate::faults::fault::{Effect, Order, expect};
use crate::faults::on_node::{Job, Ping, RoundTrips};
use crate::faults::victims::Victims;
use crate::faults::{Injector, Landing, Reaction};
use crate::sentences::Dose;
use route::Route;

/// Prints something if the chain `$1` is in use and, if it has a queue, that queue has a reader.
const STANDS: &str = r#"
iptables --wait -t mangle -C POSTROUTING -j "$1" 2>/dev/null || exit 0
! iptables --wait -t mangle -S "$1-DO" | grep -q NFQUEUE || systemctl is-active --quiet "$1" || exit 0
echo stands
"#;

/// `$4` is a queue, or nothing. The kernel lists its number, its reader and how much it holds.
const AWAIT_READER: &str = r#"
for _ in $(seq 100); do
  [ -n "$4" ] && ! grep -qs "^ *$4 " /proc/net/netfilter/nfnetlink_queue || break
  sleep 0.05
done
"#;

/// A reader that ended sooner would take the packets that it holds with it.
const DRAIN: &str = r#"
for _ in $(seq 120); do
  grep -Eqs "^ *${4:-none} +[0-9]+ +[1-9]" /proc/net/netfilter/nfnetlink_queue || break
  sleep 0.05
done
"#;

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Entry {
    MendLink(End),
}

/// One victim's end of the link.
#[derive(Clone, Serialize, Deserialize)]
pub struct End {
    chain: String,
    queue: u16,
    route: Route,
    /// On a cluster whose nodes we cannot enter.
    holder: Option<Holder>,
}

/// Writes the entries, and puts on each victim's node what will do the fault.
pub async fn prepare(injector: &mut Injector<'_>, victims: &Victims, order: &Order) -> Result<()> {
    let cluster = injector.cluster;
    let routes =
        route::of(cluster, victims, order.peers.as_ref(), &injector.journal.lost()).await?;
    let nodes: Vec<_> = routes.iter().map(|(_, route)| route.node.clone()).collect();
    let end = |(index, (victim, route)): (usize, (String, Route))| {
        let holder = cluster.kind.is_none().then(|| Holder::new(&route.node));
        let chain = format!("ZONEFALL-{}-{index}", order.id);
        (victim, End { chain, queue: fastrand::u16(1000..), route, holder })
    };
    let ends: Vec<_> = routes.into_iter().enumerate().map(end).collect();
    let entries = ends.iter().map(|(victim, end)| (victim.clone(), Entry::MendLink(end.clone())));
    if cluster.kind.is_some() {
        tool::provide(injector, &nodes).await?;
        return injector.note(entries).await;
    }
    let image = holder::provide(injector, &nodes).await?;
    injector.note(entries).await?;
    let holders =
        ends.iter().filter_map(|(_, end)| Some((end.holder.as_ref()?, end.task(order.dose))));
    try_join_all(holders.map(async |(holder, task)| holder.launch(cluster, &image, &task).await))
        .await?;
    Ok(())
}

pub async fn inject(injector: &Injector<'_>, order: &Order) -> Result<Landing> {
    let (cluster, dose) = (injector.cluster, order.dose);
    let ends: Vec<_> = injector.noted(order).map(|Entry::MendLink(end)| end).collect();
    let first = ends.iter().map(|end| end.ping(cluster, effect::FEW, Duration::from_secs(2)));
    let before = try_join_all(first).await?;
    try_join_all(ends.iter().map(|end| end.begin(cluster, dose))).await?;
    let look = async |(end, before): (&End, RoundTrips)| {
        let (count, patience) = effect::sample(dose, before);
        let seen = effect::judge(dose, before, end.ping(cluster, count, patience).await?);
        let Route { from, to, .. } = end.route;
        anyhow::Ok(seen.map_err(|why| format!("from {from} to {to}, {why}")))
    };
    let looks = try_join_all(ends.iter().zip(before).map(look)).await?;
    let seen = looks.into_iter().collect::<Result<Vec<_>, _>>().map(|mut each| {
        each.dedup();
        crate::judge::words::list(each, "; ")
    });
    Ok(Landing::new(seen, Reaction::Nothing))
}

impl End {
    fn task(&self, dose: Dose) -> Task {
        let Self { chain, queue, route, holder } = self;
        let (fate, beside) = match dose {
            Dose::Whole => (Fate::Cut, None),
            Dose::Loss(percent) => (Fate::Lost(percent), None),
            Dose::Delay(delay) => (Fate::Queued(*queue), Some(Job::Delay { queue: *queue, delay })),
        };
        let open = holder.as_ref().map(|holder| holder.port);
        let ipv6 = match holder.is_none() && route.is_whole_node {
            true => firewall::rules_for_ipv6(chain, fate),
            false => String::new(),
        };
        let queue = beside.as_ref().map(|_| queue.to_string()).unwrap_or_default();
        let args =
            vec![chain.clone(), firewall::rules(chain, &route.packets, fate, open), ipv6, queue];
        Task { fault: [AWAIT_READER, LOAD].concat(), undo: [REMOVE, DRAIN].concat(), args, beside }
    }

    async fn begin(&self, cluster: &Cluster, dose: Dose) -> Result<()> {
        if let Some(holder) = &self.holder {
            return holder.begin(cluster).await;
        }
        let (engine, node) = (power::engine(cluster)?, &self.route.node);
        let Task { fault, args, beside, .. } = self.task(dose);
        if let Some(job) = beside {
            tool::start(engine, node, &self.chain, &job).await?;
        }
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        engine.script(node, &fault, &args).await.map(drop)
    }

    async fn ping(&self, cluster: &Cluster, count: u16, patience: Duration) -> Result<RoundTrips> {
        let ping = Ping { from: self.route.from, to: self.route.to, count, patience };
        let answer = match &self.holder {
            Some(holder) => holder.ping(cluster, ping).await?,
            None => tool::run(power::engine(cluster)?, &self.route.node, &Job::Ping(ping)).await?,
        };
        serde_json::from_str(&answer).with_context(|| format!("on {}: {answer}", self.route.node))
    }
}

impl Entry {
    /// Round trips have shown the effect. By now, another fault may have taken their far end.
    pub async fn confirm(&self, cluster: &Cluster) -> Result<Observation> {
        let Self::MendLink(End { chain, route: Route { node, .. }, holder, .. }) = self;
        if let Some(holder) = holder {
            return holder.holds(cluster).await;
        }
        let engine = power::engine(cluster)?;
        // A node that is off or frozen sends nothing at all.
        let stands = engine.state(node).await? != "running"
            || engine.script(node, STANDS, &[chain]).await? == "stands";
        Ok(expect(stands, format!("the fault of a link on {node} is gone")))
    }

    pub async fn undo(&self, cluster: &Cluster) -> Result<()> {
        let Self::MendLink(End { chain, queue, route: Route { node, .. }, holder }) = self;
        if let Some(holder) = holder {
            return holder.release(cluster).await;
        }
        let engine = power::engine(cluster)?;
        // Its rules have gone with it.
        if engine.state(node).await? == "exited" {
            return Ok(());
        }
        let script = [REMOVE, DRAIN, tool::END].concat();
        engine.script(node, &script, &[chain, "", "", &queue.to_string()]).await.map(drop)
    }

    pub fn effect(&self) -> Effect {
        let Self::MendLink(end) = self;
        Effect::Impaired { held: end.holder.is_some() }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::MendLink(End { chain, route, .. }) = self;
        write!(f, "mend a link, by removing the firewall chain {chain} from {}", route.node)
    }
}
