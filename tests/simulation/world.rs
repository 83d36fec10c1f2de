//! A cluster and its stack, on virtual time: nodes in zones, pods, Kubernetes' timers, a Service and
//! a replicated store. It writes down the truth as it goes.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use k8s_openapi::api::core::v1::Secret;
use tokio::sync::Notify;
use zonefall::cluster::host::clock;
use zonefall::model::history::{Impact, Millis};
use zonefall::plan::faults::FaultType;
use zonefall::plan::sentences::Dose;

use crate::probes::AgentState;
use crate::setup::Flaw::*;
use crate::setup::Setup;
use crate::truth::{Loss, Quality, Shape, Truth};

/// Both index the workloads, and the targets that lead to them.
pub const API: usize = 0;
pub const DB: usize = 1;
pub const NAMES: [&str; 2] = ["api", "db"];

pub const FOR_EVER: Millis = Millis::MAX / 4;

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub zone: Option<String>,
    pub is_cordoned: bool,
    /// As Kubernetes sees it.
    pub is_ready: bool,
    pub silent_since: Option<Millis>,
    /// Its processes have ended, and it has not booted yet.
    pub is_off: bool,
    pub back_at: Option<Millis>,
    pub returns: u32,
}

#[derive(Clone, Default)]
pub struct Pod {
    /// As `namespace/name`.
    pub name: String,
    pub uid: u32,
    pub workload: usize,
    pub ordinal: usize,
    pub revision: u32,
    pub node: Option<usize>,
    /// When its process starts to serve.
    pub up_at: Millis,
    /// As Kubernetes sees it.
    pub ready_since: Option<Millis>,
    pub is_terminating: bool,
    pub restarts: i32,
}

/// A fault that stands on one node or pod.
pub struct Harm {
    /// What its entry in the journal calls it.
    pub key: String,
    pub victim: String,
    pub fault: &'static FaultType,
    pub dose: Dose,
    /// Its fellow victims, or the far end of its link.
    pub others: Vec<String>,
    pub during: Range<Millis>,
}

/// Probes of a target fail for a reason of the stack's own.
pub struct Outage {
    pub target: usize,
    pub client: Option<usize>,
    pub share: f32,
    pub during: Range<Millis>,
}

pub struct World {
    pub setup: Setup,
    pub rng: Rng,
    pub now: Millis,
    /// When something is next due to change by itself.
    next: Cell<Millis>,
    /// The control plane is the first.
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    pub harms: Vec<Harm>,
    pub outages: Vec<Outage>,
    pub revisions: [u32; 2],
    uids: u32,
    /// The uid of the pod that leads the store.
    pub leader: Option<u32>,
    leaderless_since: Option<Millis>,
    /// For each member of the store, since when it has been away.
    pub away_since: [Option<Millis>; 3],
    pub first_fault: Option<Millis>,
    crash: Option<(Millis, Option<String>)>,
    unwell_since: Option<Millis>,
    pub api_errs: Range<Millis>,
    pub stall: Range<Millis>,
    pub throttles: u32,
    /// By chance, a client of a degraded target got nothing through for a second, which is down time.
    pub was_unlucky: bool,
    pub agents: Vec<AgentState>,
    pub scratches: BTreeSet<String>,
    pub journal: Option<Secret>,
    pub truth: Truth,
}

/// The handle that the backend, the nemesis and the agents share.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>, pub Arc<Notify>);

impl Shared {
    pub fn new(setup: Setup, rng: Rng) -> Self {
        Self(Arc::new(Mutex::new(World::new(setup, rng))), Arc::default())
    }

    /// The world as it is at this moment.
    pub fn now(&self) -> MutexGuard<'_, World> {
        let (mut world, now) = (self.0.lock().unwrap(), clock::now());
        while world.next.get() <= now {
            let next = world.next.get();
            world.probe_until(next);
            world.now = next;
            world.settle();
        }
        world.now = now;
        world
    }

    /// Changes the world, and lets it react.
    pub fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.now();
        let now = world.now;
        world.probe_until(now);
        let result = change(&mut world);
        world.settle();
        result
    }
}

impl World {
    fn new(setup: Setup, mut rng: Rng) -> Self {
        let node = |name: String, zone| Node { name, zone, is_ready: true, ..Node::default() };
        let mut nodes = vec![node("cp".into(), None)];
        let zones = ["zone-a", "zone-b", "zone-c"].iter().cycle().take(3 * setup.nodes_in_a_zone);
        nodes.extend(zones.zip(1..).map(|(zone, n)| node(format!("w{n}"), Some(zone.to_string()))));
        let now = clock::now();
        let errs = now + rng.i64(5_000..120_000);
        let mut world = Self {
            api_errs: errs..errs + if setup.has(ApiErrs) { rng.i64(1_000..30_000) } else { 0 },
            throttles: if setup.has(ApiThrottles) { 5 } else { 0 },
            truth: Truth::new(nodes.len()),
            next: Cell::new(FOR_EVER),
            pods: Vec::new(),
            harms: Vec::new(),
            outages: Vec::new(),
            revisions: [0; 2],
            uids: 0,
            leader: None,
            leaderless_since: None,
            away_since: [None; 3],
            first_fault: None,
            crash: None,
            unwell_since: None,
            stall: 0..0,
            was_unlucky: false,
            agents: Vec::new(),
            scratches: BTreeSet::new(),
            journal: None,
            setup,
            rng,
            now,
            nodes,
        };
        for (workload, count) in [(API, world.setup.api_pods), (DB, 3)] {
            for ordinal in 0..count {
                let pod = Pod {
                    node: Some(ordinal + 1),
                    ready_since: Some(now),
                    ..world.new_pod(workload, ordinal)
                };
                world.pods.push(pod);
            }
        }
        let first = world.setup.api_pods + world.rng.usize(..3);
        world.leader = Some(world.pods[first].uid);
        world.settle();
        world
    }

    fn new_pod(&mut self, workload: usize, ordinal: usize) -> Pod {
        self.uids += 1;
        let suffix = if workload == DB { ordinal as u32 } else { 100 + self.uids };
        let name = format!("shop/{}-{suffix}", NAMES[workload]);
        Pod {
            name,
            uid: self.uids,
            workload,
            ordinal,
            revision: self.revisions[workload],
            ..Pod::default()
        }
    }

    pub fn desired(&self, workload: usize) -> usize {
        [self.setup.api_pods, 3][workload]
    }

    pub fn pods_of(&self, workload: usize) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.workload == workload)
    }

    /// Whether this time has come. If it has not, the world looks again when it does.
    fn reached(&self, at: Millis) -> bool {
        if at > self.now {
            self.next.set(self.next.get().min(at));
        }
        at <= self.now
    }

    pub fn harms_on(&self, name: &str) -> impl Iterator<Item = &Harm> {
        self.harms.iter().filter(move |harm| harm.victim == name)
    }

    pub fn is_under(&self, name: &str, impact: Impact) -> bool {
        self.harms_on(name).any(|harm| harm.fault.impact == impact)
    }

    fn is_at(&self, pod: &Pod, name: &str) -> bool {
        pod.name == name || pod.node.is_some_and(|node| self.nodes[node].name == name)
    }

    /// The faults that stand on a pod or on its node.
    fn harms_to<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Harm> {
        self.harms.iter().filter(|harm| self.is_at(pod, &harm.victim))
    }

    /// Whether its process is up, and neither frozen nor cut off.
    fn works(&self, pod: &Pod) -> bool {
        pod.node.is_some_and(|node| !self.nodes[node].is_off)
            && self.reached(pod.up_at)
            && !self.harms_to(pod).any(|harm| harm.fault.impact.is_outage())
    }

    pub fn is_left_out(&self, pod: &Pod) -> bool {
        let is_new = pod.restarts > 0 || pod.uid as usize > self.setup.api_pods + 3;
        self.setup.has(MemberStaysOut) && (pod.workload, pod.ordinal) == (DB, 0) && is_new
    }

    pub fn is_member(&self, pod: &Pod) -> bool {
        let has_disk = !self.harms_to(pod).any(|harm| harm.fault.needs_disk());
        self.works(pod) && has_disk && !self.is_left_out(pod)
    }

    /// Whether the store has a quorum and, if it needs one, a leader.
    pub fn store_serves(&self) -> bool {
        self.away_since.iter().flatten().count() < 2
            && (self.leader.is_some() || !self.setup.store.has_leader())
    }

    /// Whether this client is cut off together with a member that believes that it leads.
    fn deposed_beside(&self, client: usize) -> bool {
        let is_beside = |pod: &Pod| pod.node == Some(client);
        self.setup.has(SplitBrain)
            && self.pods_of(DB).any(is_beside)
            && self.is_under(&self.nodes[client].name, Impact::Isolates)
    }

    pub fn delete_pod(&mut self, uid: u32) {
        self.pods.iter_mut().filter(|pod| pod.uid == uid).for_each(|pod| pod.is_terminating = true);
    }

    /// Any fault, rollout or command begins. The first one sets the stack's flaws off.
    pub fn disturbed(&mut self, deleted: Option<&str>) {
        let now = self.now;
        if self.setup.has(CutsRequests) {
            self.cut_requests();
        }
        if self.first_fault.is_some() {
            return;
        }
        self.first_fault = Some(now);
        for flaw in self.setup.flaws.clone() {
            let (target, zone, length) =
                (self.rng.usize(..2), self.rng.usize(1..=3), self.rng.i64(1_700..9_000));
            let (after, client, share, length) = match flaw {
                DownLate => (self.rng.i64(16_000..130_000), None, 1.0, length),
                DownForOneZone => (self.rng.i64(0..14_000), Some(zone), 1.0, length),
                MostlyDown => (self.rng.i64(0..3_000), None, 0.85, 12_000),
                Crashes => {
                    self.crash = Some((now + 7_000, deleted.map(String::from)));
                    continue;
                }
                AgentStalls => {
                    self.stall = now + self.rng.i64(0..20_000)..now + 20_000 + length;
                    continue;
                }
                _ => continue,
            };
            self.outages.push(Outage {
                target,
                client,
                share,
                during: now + after..now + after + length,
            });
        }
    }

    /// Brings everything up to date with the present, and works out when that is next needed.
    fn settle(&mut self) {
        self.next.set(FOR_EVER);
        let harms = std::mem::take(&mut self.harms);
        self.harms = harms.into_iter().filter(|harm| !self.reached(harm.during.end)).collect();
        (0..self.nodes.len()).for_each(|node| self.watch_node(node));
        self.crash_a_pod();
        [API, DB].into_iter().for_each(|workload| self.reconcile(workload));
        (0..self.pods.len()).for_each(|pod| self.watch_pod(pod));
        [API, DB].into_iter().for_each(|workload| self.roll_out(workload));
        self.elect();
        self.write_down();
    }

    /// What the node's kubelet and Kubernetes' node controller do.
    fn watch_node(&mut self, index: usize) {
        let (now, name) = (self.now, &self.nodes[index].name);
        let is_silent = self.harms_on(name).any(|harm| harm.fault.impact.is_outage());
        let is_off = self.is_under(name, Impact::Ends);
        let node = &mut self.nodes[index];
        node.is_off |= is_off;
        if is_silent {
            let since = *node.silent_since.get_or_insert(now);
            node.back_at = None;
            self.nodes[index].is_ready &= !self.reached(since + self.setup.grace);
            if self.reached(since + self.setup.grace + 300_000) {
                self.pods
                    .iter_mut()
                    .filter(|pod| pod.node == Some(index))
                    .for_each(|pod| pod.is_terminating = true);
            }
        } else if node.silent_since.take().is_some() {
            node.back_at = Some(now + if node.is_off { 6_000 } else { 1_500 });
        }
        if self.nodes[index].back_at.is_some_and(|at| self.reached(at)) {
            self.node_returns(index);
        }
    }

    fn node_returns(&mut self, index: usize) {
        let (now, node) = (self.now, &mut self.nodes[index]);
        (node.back_at, node.is_ready, node.returns) = (None, true, node.returns + 1);
        self.truth.returns.push(now);
        let has_booted = std::mem::take(&mut node.is_off);
        for pod in self.pods.iter_mut().filter(|pod| pod.node == Some(index)) {
            if has_booted {
                (pod.restarts, pod.up_at) = (pod.restarts + 1, now + 5_000);
            }
            if self.setup.has(PodsNeverReturn) {
                pod.up_at = FOR_EVER;
            }
        }
        let target = self.rng.usize(..2);
        if self.setup.has(DownAtHeal) {
            self.outages.push(Outage {
                target,
                client: None,
                share: 1.0,
                during: now..now + 14_000,
            });
        }
        if self.setup.has(ClientsNeverReturn) {
            self.outages.push(Outage {
                target,
                client: Some(index),
                share: 1.0,
                during: now..FOR_EVER,
            });
        }
    }

    fn crash_a_pod(&mut self) {
        let Some((_, successor)) = self.crash.clone().filter(|(at, _)| self.reached(*at)) else {
            return;
        };
        self.crash = None;
        let is_it = |pod: &Pod| {
            self.works(pod)
                && self.harms_to(pod).next().is_none()
                && successor
                    .as_ref()
                    .filter(|name| name.contains("db"))
                    .is_none_or(|name| pod.name == *name)
        };
        if let Some(index) = self.pods.iter().rposition(is_it) {
            let pod = &mut self.pods[index];
            (pod.restarts, pod.up_at) = (pod.restarts + 1, self.now + 2_000);
            self.truth.crashes.push((self.now, pod.workload));
        }
    }

    /// What a workload's controller and the scheduler do.
    fn reconcile(&mut self, workload: usize) {
        let nodes = &self.nodes;
        // A pod that is terminating stays until its kubelet confirms that it has ended.
        self.pods.retain(|pod| {
            !pod.is_terminating || pod.node.is_some_and(|node| nodes[node].silent_since.is_some())
        });
        for ordinal in 0..self.desired(workload) {
            let is_missing = match workload {
                DB => self.pods_of(DB).all(|pod| pod.ordinal != ordinal),
                _ => self.pods_of(API).filter(|pod| !pod.is_terminating).count() <= ordinal,
            };
            if is_missing {
                let pod = self.new_pod(workload, ordinal);
                self.pods.push(pod);
            }
        }
        for index in 0..self.pods.len() {
            let Pod { node: None, workload, ordinal, .. } = self.pods[index] else { continue };
            // A member's volume ties it to its node.
            let fits = |node: &usize| {
                let Node { is_cordoned, is_ready, silent_since, is_off, .. } = self.nodes[*node];
                is_ready
                    && !is_cordoned
                    && silent_since.is_none()
                    && !is_off
                    && (workload == API || *node == ordinal + 1)
            };
            let crowd =
                |node: &usize| self.pods_of(workload).filter(|pod| pod.node == Some(*node)).count();
            let node = (1..self.nodes.len()).filter(fits).min_by_key(crowd);
            (self.pods[index].node, self.pods[index].up_at) = (node, self.now + 3_000);
        }
    }

    /// What a pod's readiness probe says. A silent node reports nothing, so its pods stay as they were.
    fn watch_pod(&mut self, index: usize) {
        let pod = &self.pods[index];
        let Some(node) = pod.node.map(|node| &self.nodes[node]) else { return };
        let was_ready = pod.ready_since.is_some() && !pod.is_terminating;
        let outage = self.harms_on(&pod.name).find(|harm| harm.fault.impact.is_outage());
        let lacks_store = pod.workload == API
            && self.setup.has(ReadinessNeedsStore)
            && self.away_since.iter().flatten().any(|since| self.reached(since + 3_000));
        let is_stuck = pod.revision > 0 && self.setup.has(RolloutSticks);
        let is_ready = node.is_ready
            && match outage {
                _ if node.silent_since.is_some() || node.is_off => was_ready,
                Some(harm) => was_ready && !self.reached(harm.during.start + 4_000),
                None => self.reached(pod.up_at) && !lacks_store && !is_stuck,
            };
        self.pods[index].ready_since = is_ready.then(|| pod.ready_since.unwrap_or(self.now));
    }

    /// Replaces one old pod, if every pod is ready or that one is not.
    fn roll_out(&mut self, workload: usize) {
        let revision = self.revisions[workload];
        let old =
            self.pods_of(workload).filter(|pod| pod.revision != revision && !pod.is_terminating);
        let Some(oldest) = old.min_by_key(|pod| (pod.ready_since.is_some(), pod.revision == 0))
        else {
            return;
        };
        let (uid, is_stuck) = (oldest.uid, oldest.revision > 0 && oldest.ready_since.is_none());
        let settled = |pod: &Pod| pod.ready_since.is_some_and(|since| self.reached(since + 3_000));
        if !is_stuck && !self.pods_of(workload).all(settled) {
            return;
        }
        if workload == API && self.pods_of(API).count() <= self.desired(API) {
            let pod = self.new_pod(API, 0);
            self.pods.push(pod);
        } else {
            self.delete_pod(uid);
            let is_last = self.pods_of(DB).filter(|pod| pod.revision != revision).count() == 1;
            if workload == DB && is_last && self.setup.has(KeepsDataInMemory) {
                let cause = self
                    .truth
                    .restarts
                    .iter()
                    .rfind(|(_, of)| *of == DB)
                    .map_or(self.now, |(at, _)| *at);
                self.truth.losses.push(Loss { cause, writes: 0..self.now, client: None });
            }
        }
        self.next.set(self.now + 1);
    }

    fn elect(&mut self) {
        let now = self.now;
        for ordinal in 0..3 {
            let is_there =
                self.pods_of(DB).any(|pod| pod.ordinal == ordinal && self.is_member(pod));
            match (is_there, self.away_since[ordinal]) {
                (false, None) => {
                    self.away_since[ordinal] = Some(now);
                    self.next.set(now + 1);
                }
                (true, Some(since)) => {
                    self.away_since[ordinal] = None;
                    self.truth.absences.push((ordinal, since..now));
                    self.next.set(now + 1);
                }
                _ => {}
            }
        }
        let members =
            Vec::from_iter(self.pods_of(DB).filter(|pod| self.is_member(pod)).map(|pod| pod.uid));
        if self.leader.take_if(|uid| members.len() < 2 || !members.contains(uid)).is_some()
            && self.setup.has(LosesTail)
        {
            self.truth.losses.push(Loss { cause: now, writes: now - 2_500..now, client: None });
        }
        self.leaderless_since = (self.leader.is_none() && members.len() >= 2)
            .then(|| self.leaderless_since.unwrap_or(now));
        if self.leaderless_since.is_some_and(|since| self.reached(since + self.setup.election)) {
            (self.leader, self.leaderless_since) = (self.rng.choice(members), None);
            self.truth.elections.push(now);
        }
    }

    /// How a target serves the clients on a node.
    fn quality(&self, target: usize, client: usize) -> Quality {
        let here = &self.nodes[client].name;
        let mut quality = Quality::default();
        let endpoints = Vec::from_iter(self.pods_of(API).filter(|pod| pod.ready_since.is_some()));
        let is_cut_off = self.is_under(here, Impact::Isolates);
        if target == DB {
            quality.failing =
                f32::from(!self.deposed_beside(client) && (is_cut_off || !self.store_serves()));
        } else if endpoints.is_empty() || is_cut_off {
            quality.failing = 1.0;
        }
        let each = 1.0 / endpoints.len() as f32;
        for pod in endpoints.iter().filter(|_| target == API && !is_cut_off) {
            let crosses = |harm: &&Harm| {
                let near = [*here == harm.victim, self.is_at(pod, &harm.victim)];
                let others = [
                    harm.others.contains(here),
                    harm.others.iter().any(|one| self.is_at(pod, one)),
                ];
                match harm.fault.has_peer() {
                    true => near[0] && others[1] || near[1] && others[0],
                    false => harm.fault.impact == Impact::Hampers && others[0] != others[1],
                }
            };
            match self.harms.iter().find(crosses).map(|harm| harm.dose) {
                _ if !self.works(pod) => quality.failing += each,
                Some(Dose::Whole) => quality.failing += each,
                Some(Dose::Loss(percent)) => quality.failing += each * percent as f32 / 100.0,
                Some(Dose::Delay(delay)) => {
                    (quality.slow, quality.delay) = (quality.slow + each, clock::millis(delay))
                }
                Some(Dose::Left(_)) | None => {}
            }
        }
        for outage in self
            .outages
            .iter()
            .filter(|one| one.target == target && one.client.is_none_or(|its| its == client))
        {
            if self.reached(outage.during.start) && !self.reached(outage.during.end) {
                quality.failing = quality.failing.max(outage.share);
            }
        }
        if target == API && self.setup.has(CutsRequests) {
            (quality.slow, quality.delay) = (1.0, quality.delay.max(800));
        }
        quality
    }

    /// How many of a workload's pods its budget lets go now.
    pub fn evictions_allowed(&self, workload: usize) -> usize {
        let ready = self.pods_of(workload).filter(|pod| pod.ready_since.is_some()).count();
        let is_strict = workload == API && self.setup.has(BudgetAllowsNone);
        (ready + usize::from(!is_strict)).saturating_sub(self.desired(workload))
    }

    fn write_down(&mut self) {
        let now = self.now;
        for client in 0..self.nodes.len() {
            for target in [API, DB] {
                let quality = self.quality(target, client);
                self.truth.served[client][target].note(now, quality);
            }
            // What a deposed leader acknowledges is gone from the start.
            let is_deposed = self.deposed_beside(client);
            match self
                .truth
                .losses
                .iter_mut()
                .find(|loss| loss.client == Some(client) && loss.writes.end == FOR_EVER)
            {
                Some(open) if !is_deposed => open.writes.end = now,
                None if is_deposed => self.truth.losses.push(Loss {
                    cause: now,
                    writes: now..FOR_EVER,
                    client: Some(client),
                }),
                _ => {}
            }
        }
        let mut shape = Shape { is_whole: true, is_noticed: true, ..Shape::default() };
        let (mut nodes, mut zones) = ([0_u32; 2], [0_u32; 2]);
        for pod in &self.pods {
            let is_out = self.harms_to(pod).any(|harm| harm.fault.impact.is_outage());
            shape.is_whole &=
                pod.ready_since.is_some() && pod.revision == self.revisions[pod.workload];
            shape.is_noticed &= !(is_out && pod.ready_since.is_some());
            let Some(node) = pod.node else {
                shape.pending[pod.workload] += 1;
                continue;
            };
            if pod.ready_since.is_some() && !is_out {
                shape.ready[pod.workload] += 1;
                nodes[pod.workload] |= 1 << node;
                zones[pod.workload] |= 1 << ((node - 1) % 3);
            }
        }
        for workload in [API, DB] {
            shape.is_whole &= self.pods_of(workload).count() == self.desired(workload);
            shape.nodes[workload] = nodes[workload].count_ones() as usize;
            shape.zones[workload] = zones[workload].count_ones() as usize;
            shape.evictions[workload] = self.evictions_allowed(workload);
        }
        shape.members = 3 - self.away_since.iter().flatten().count();
        shape.is_led = self.store_serves();
        let is_unwell = self.pods.iter().any(|pod| pod.ready_since.is_none())
            && !self.setup.has(AlertNeverFires);
        self.unwell_since = is_unwell.then(|| self.unwell_since.unwrap_or(now));
        shape.alert = self.unwell_since.map(|since| self.reached(since + 20_000));
        self.truth.shape.note(now, shape);
    }

    /// Puts a fault on one victim.
    pub fn harm(&mut self, mut harm: Harm) {
        if self.setup.has(FaultMisses) {
            self.truth.missed.push(self.now);
            return;
        }
        if self.setup.has(FaultReverts) {
            harm.during.end = self.now + 8_000;
            self.truth.reverts.push((harm.key.clone(), harm.during.end));
        }
        if harm.fault.impact == Impact::Ends {
            self.end_agents_on(&harm.victim);
        }
        self.harms.push(harm);
    }
}
