//! The checks that judge a window, and the monitors that look at pods and alerts for them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::{sleep, timeout};

use crate::agents::Agent;
use crate::cluster::{Cluster, full_name, pods};
use crate::configuration::Config;
use crate::deploy::back_within;
use crate::error::BadInput;
use crate::history::{
    AlertClaim, AlertState, Check, PodSighting, PodsClaim, Span, Traffic, Window,
};
use crate::host::{clock, progress};
use crate::input::hint;
use crate::prober::protocol::Request;
use crate::runner::monitors::{Log, Monitor, Monitors};
use crate::runner::play::Play;
use crate::runner::unnoticed;
use crate::runner::window::owner;
use crate::sentences::{Claim, Step, Subject};

/// A look that takes longer is given up for the next.
const LOOK: Duration = Duration::from_secs(4);

/// The names of the alerts that could be raised, and those that are.
type Alerts = (Vec<String>, AlertState);

/// The window of the check that is step `index`. The first such check of a row waits for its end.
pub async fn window(play: &mut Play, index: usize) -> Result<Window> {
    let owner = owner(&play.script.plan.steps[index]).context("this check has no window")?;
    if play.windows.current(&owner).is_none() {
        let (reacted, row) =
            (unnoticed::reacted(play, index).await?, &play.script.plan.steps[index..]);
        let end = play.windows.open(row, play.clients.calm_since, reacted, clock::now());
        let rest = clock::until(end);
        progress::during(&format!("watching for {} s more", rest.as_secs()), sleep(rest)).await;
        play.disturbances.have_had_time();
        play.changes.expect_faults_to_hold().await?;
        if let Some(fleet) = &play.clients.fleet {
            let inside = play.damage().inside;
            fleet.catch_up(end, |traffic: &Traffic| !inside.contains(&traffic.node)).await;
        }
    }
    play.windows.current(&owner).cloned().context("the row has no such check")
}

pub async fn pods(
    play: &mut Play,
    subject: &Subject,
    claim: PodsClaim,
    index: usize,
) -> Result<Check> {
    let window = window(play, index).await?;
    let monitor = play.monitors.as_ref().and_then(|all| all.pods.get(&subject.to_string()));
    let seen = monitor.context("the pods have no monitor")?.since(window.during.start);
    Ok(Check::Pods { claim, window, seen })
}

pub async fn alerts(
    play: &mut Play,
    target: &str,
    claim: AlertClaim,
    index: usize,
) -> Result<Check> {
    let mut window = match &claim {
        AlertClaim::Quiet => window(play, index).await?,
        AlertClaim::Raises { alert, .. } => {
            play.windows.open_ended(&format!("{target} raises {alert}"), clock::now())
        }
    };
    let monitor = play.monitors.as_ref().and_then(|all| all.alerts.get(target));
    let monitor = monitor.context("the alerts have no monitor")?;
    if let AlertClaim::Raises { alert, within_ms } = &claim {
        let deadline = window.disturbed.saturating_add(*within_ms);
        let fires =
            monitor.until(deadline, |span| span.state.firing.iter().any(|one| one.name == *alert));
        progress::during(&format!("waiting for the alert {alert}"), fires).await;
        window.during.end = clock::now();
        play.changes.expect_faults_to_hold().await?;
        play.disturbances.have_had_time();
    } else if let Some(last) = monitor.since(window.during.end).first()
        && !last.state.pending.is_empty()
    {
        let deadline = clock::now().saturating_add(clock::millis(back_within(play.stage.config())));
        let is_decided = |span: &Span<AlertState>| {
            span.state.pending.is_empty() || !span.state.firing.is_subset(&last.state.firing)
        };
        let decided = monitor.until(deadline, is_decided);
        progress::during("waiting for a pending alert to fire or clear", decided).await;
        window.during.end = clock::now();
        play.changes.expect_faults_to_hold().await?;
    }
    Ok(Check::Alerts { claim, seen: monitor.since(window.during.start), window })
}

/// Starts what the scenario's checks need, unless that has been done. A name that the cluster or
/// the target does not know is found here, before any fault.
pub async fn start_monitors(play: &mut Play) -> Result<()> {
    if play.monitors.is_some() {
        return Ok(());
    }
    let mut monitors = Monitors::default();
    for step in play.script.plan.steps.clone() {
        match step {
            Step::Check(Claim::Pods(subject, _)) => {
                monitors.pods.insert(subject.to_string(), monitor_pods(play, subject).await?);
            }
            Step::Check(Claim::Alerts { target, claim }) => {
                play.ensure_agents().await?;
                monitors
                    .alerts
                    .insert(target.clone(), monitor_alerts(play, &target, &claim).await?);
            }
            _ => continue,
        }
        play.clients.calm_since = clock::now();
    }
    play.monitors = Some(monitors);
    super::election::look_while_calm(play).await
}

async fn monitor_pods(play: &Play, subject: Subject) -> Result<Monitor<Vec<PodSighting>>> {
    let (cluster, config) = (play.stage.cluster().clone(), play.stage.run.config.clone());
    let first = sight(&cluster, &config, &subject).await?;
    Ok(Monitor::start(first, |log| async move {
        loop {
            if let Ok(Ok(pods)) = timeout(LOOK, sight(&cluster, &config, &subject)).await {
                log.note(pods);
            }
            cluster.pause().await;
        }
    }))
}

async fn sight(cluster: &Cluster, config: &Config, subject: &Subject) -> Result<Vec<PodSighting>> {
    let sighting = |pod: &Pod| PodSighting {
        name: full_name(pod),
        uid: pod.uid().unwrap_or_default(),
        node: pods::node(pod).map(String::from),
        ready_since: pods::ready_since(pod),
        restarts: pods::containers(pod).map(|container| container.restart_count).sum(),
    };
    Ok(cluster.group(config, subject).await?.pods.iter().map(sighting).collect())
}

async fn monitor_alerts(
    play: &Play,
    target: &str,
    claim: &AlertClaim,
) -> Result<Monitor<AlertState>> {
    let request = Request::Alerts { access: play.clients.access(target).await? };
    let (known, first): Alerts = play.agent()?.call(&request).await?;
    if let AlertClaim::Raises { alert, .. } = claim
        && !known.contains(alert)
    {
        let hint = hint(alert, known.iter().map(String::as_str));
        bail!(BadInput(format!("\"{target}\" has no rule for the alert `{alert}`; {hint}")));
    }
    let agents = play.clients.agents().cloned().collect();
    Ok(Monitor::start(first, |log| follow_alerts(agents, request, log)))
}

/// Stays with one agent for as long as it gets answers.
async fn follow_alerts(agents: Vec<Agent>, request: Request, log: Log<AlertState>) {
    for agent in agents.iter().cycle() {
        if let Ok(Ok(mut link)) = timeout(LOOK, agent.link()).await {
            while let Ok(Ok((_, state))) = timeout(LOOK, link.call::<Alerts>(&request)).await {
                log.note(state);
                sleep(Duration::from_secs(1)).await;
            }
        }
        sleep(Duration::from_millis(200)).await;
    }
}
