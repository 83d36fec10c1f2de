//! What a seed decides about a world before it runs: its shape, its store and its flaws.

use fastrand::Rng;
use zonefall::model::history::Millis;

/// Something that is wrong with a world. Most take effect at its first fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// A target is down for a while as a node returns.
    DownAtHeal,
    /// A target goes down long after the fault.
    DownLate,
    /// A target is down for the clients of one zone.
    DownForOneZone,
    /// Most probes of a target fail for a while.
    MostlyDown,
    /// The clients of a healed node are never served again.
    ClientsNeverReturn,
    /// The pods of a healed node never turn ready.
    PodsNeverReturn,
    /// Requests take long, and those in flight at a fault fail.
    CutsRequests,
    /// The last writes go with the leader.
    LosesTail,
    /// A leader that is cut off goes on acknowledging writes, which are lost.
    SplitBrain,
    /// The store's data goes when its last old pod is replaced.
    KeepsDataInMemory,
    AppliesTwice,
    /// A member never gets the writes that it missed.
    MemberStaysBehind,
    /// Writes that had failed are applied much later, one between the questions to two members.
    WritesLandLate,
    /// A member turns ready, and does not rejoin.
    MemberStaysOut,
    /// Reads miss recent writes while a member is away.
    StaleReads,
    FewCopies,
    /// A pod crashes soon after the fault. After a deleted pod, it is its successor.
    Crashes,
    /// The API's pods turn unready while a member of the store is away.
    ReadinessNeedsStore,
    BudgetAllowsNone,
    RolloutSticks,
    AlertNeverFires,
    /// The nemesis reports a fault that has no effect.
    FaultMisses,
    /// A fault ends by itself.
    FaultReverts,
    AgentStalls,
    ApiErrs,
    /// The API server answers the first evictions with 429, though no budget objects.
    ApiThrottles,
}

use Flaw::*;

pub const FLAWS: [Flaw; 25] = [
    DownAtHeal,
    DownLate,
    DownForOneZone,
    MostlyDown,
    ClientsNeverReturn,
    PodsNeverReturn,
    CutsRequests,
    LosesTail,
    SplitBrain,
    KeepsDataInMemory,
    AppliesTwice,
    MemberStaysBehind,
    MemberStaysOut,
    StaleReads,
    FewCopies,
    Crashes,
    ReadinessNeedsStore,
    BudgetAllowsNone,
    RolloutSticks,
    AlertNeverFires,
    FaultMisses,
    FaultReverts,
    AgentStalls,
    ApiErrs,
    ApiThrottles,
];

impl Flaw {
    /// Words of the sentences that are likely to bring it to light. A blind draw would seldom combine them.
    pub fn hints(self) -> &'static [&'static str] {
        match self {
            DownAtHeal | DownForOneZone | MostlyDown => {
                &["killed", "keeps serving", "down for at most"]
            }
            DownLate => &["pass|passes", "keeps serving", "degraded for at most"],
            ClientsNeverReturn | PodsNeverReturn | MemberStaysOut => {
                &["takes writes", "killed", "frozen", "no acknowledged", "keeps serving"]
            }
            CutsRequests => &["takes requests", "cordoned", "restarted", "never fails"],
            LosesTail | SplitBrain => &["takes writes", "partitioned", "lost"],
            KeepsDataInMemory => &["takes writes", "restarted", "no acknowledged"],
            AppliesTwice => &["takes writes", "twice"],
            MemberStaysBehind | WritesLandLate => &["takes writes", "frozen", "every member"],
            StaleReads => &["and reads", "killed", "frozen", "stale"],
            FewCopies => &["replica"],
            Crashes => &["killed", "restarts"],
            ReadinessNeedsStore => &["partitioned", "ready pods"],
            BudgetAllowsNone | ApiThrottles => &["drain"],
            RolloutSticks => &["restarted", "rollout"],
            AlertNeverFires => &["alert"],
            FaultMisses | FaultReverts | AgentStalls | ApiErrs => &[],
        }
    }

    /// Whether no heal can make the stack whole again.
    pub fn is_permanent(self) -> bool {
        matches!(self, ClientsNeverReturn | PodsNeverReturn | MemberStaysOut)
    }
}

/// The kind of the target `db`. `Queue` is an application over HTTP that shows its writes late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Etcd,
    Postgres,
    Nats,
    Cassandra,
    Queue,
}

pub const STORES: [Store; 5] =
    [Store::Etcd, Store::Postgres, Store::Nats, Store::Cassandra, Store::Queue];

impl Store {
    pub fn has_leader(self) -> bool {
        !matches!(self, Self::Cassandra | Self::Queue)
    }

    /// How long it takes to show a write.
    pub fn lag(self) -> Millis {
        if self == Self::Queue { 12_000 } else { 0 }
    }

    pub fn config(self) -> String {
        let db = match self {
            Self::Etcd => "etcd: {service: shop/db, port: 80}",
            Self::Postgres => {
                "postgres: {service: shop/db, port: 80, username: app, database: shop}"
            }
            Self::Nats => "nats: {service: shop/db, port: 80, like: orders}",
            Self::Cassandra => "cassandra: {service: shop/db, port: 80, like: orders}",
            Self::Queue => {
                "http: {service: shop/db, port: 80, write: {method: PUT, path: '/{key}'}, read: {path: '/{key}', count: '(.+)'}}"
            }
        };
        // Only a command can tell whether the members of a queue are back.
        let healthy = if self == Self::Queue { "[quorum]" } else { "[]" };
        format!(
            "back_within: 90s\nguards: {{max_zones: 3}}\nhealthy: {healthy}\n\
             commands: {{smoke: [smoke], quorum: [quorum], leader: [leader]}}\n\
             targets:\n  api: {{http: {{service: shop/api, port: 80, path: /orders}}, rate: 5}}\n  \
             db: {{{db}, rate: 5}}\n  prom: {{prometheus: {{service: shop/prom, port: 80}}}}\n"
        )
    }
}

#[derive(Clone, Debug)]
pub struct Setup {
    /// zonefall created the cluster, so there is an agent on the control plane too.
    pub is_own: bool,
    pub nodes_in_a_zone: usize,
    pub api_pods: usize,
    pub store: Store,
    pub flaws: Vec<Flaw>,
    /// How long Kubernetes takes to notice a silent node. It is 50 s from the last heartbeat.
    pub grace: Millis,
    pub election: Millis,
    /// A Service picks its endpoints at random, and not in turn.
    pub balances_at_random: bool,
    /// A probe that fails waits for its timeout.
    pub failures_hang: bool,
    /// How long an agent keeps a fetch waiting if nothing happens. This makes a scenario cheap.
    pub handover: Millis,
}

impl Setup {
    /// A world like `examples/etcd` on kind.
    pub fn plain(flaws: &[Flaw]) -> Self {
        Self {
            is_own: true,
            nodes_in_a_zone: 1,
            api_pods: 3,
            store: Store::Etcd,
            flaws: flaws.into(),
            grace: 48_000,
            election: 2_000,
            balances_at_random: true,
            failures_hang: true,
            handover: 0,
        }
    }

    pub fn draw(rng: &mut Rng) -> Self {
        let count = [0, 0, 1, 1, 1, 2][rng.usize(..6)];
        // One more entry in `FLAWS` would change the worlds of the seeds that tests name.
        let mut aside = Rng::with_seed(!rng.get_seed());
        let mut vary =
            |flaw| if flaw == MemberStaysBehind && aside.bool() { WritesLandLate } else { flaw };
        Self {
            is_own: rng.bool(),
            nodes_in_a_zone: if rng.u8(..8) == 0 { 2 } else { 1 },
            api_pods: rng.usize(2..=3),
            store: STORES[rng.usize(..STORES.len())],
            flaws: (0..count).map(|_| vary(FLAWS[rng.usize(..FLAWS.len())])).collect(),
            grace: rng.i64(42_000..55_000),
            election: rng.i64(300..5_000),
            balances_at_random: rng.bool(),
            failures_hang: rng.bool(),
            handover: if rng.u8(..100) == 0 { 0 } else { 9_000 },
        }
    }

    pub fn has(&self, flaw: Flaw) -> bool {
        self.flaws.contains(&flaw)
    }
}
