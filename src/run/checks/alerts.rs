//! Which alerts a target raised.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::time::{sleep, timeout};

use super::{Checker, Parsed, window};
use crate::cluster::error::BadInput;
use crate::cluster::host::{clock, progress};
use crate::model::checks::{AlertClaim, AlertState, Check, Span};
use crate::plan::input::hint;
use crate::plan::sentences::{Args, Nature, Requirement, Sentence, Step, Topic};
use crate::plan::targets::Ability;
use crate::run::monitors::{LOOK, Log, Monitor};
use crate::run::play::Play;
use crate::targets::agents::Agent;
use crate::targets::prober::protocol::Request;

pub const SENTENCES: &[Sentence] = &[
    Sentence {
        pattern: r#""{target}" raises the alert "{alert}" [within {duration}]"#,
        example: r#""prom" raises the alert "ZoneDown" within 2m"#,
        meaning: "It was neither firing nor pending before the fault, and is firing now. It began within 60 s of the last fault or heal, or as long as `within` says.",
        build: |a| {
            let within_ms = clock::millis(a.within()?);
            alerts(a, AlertClaim::Raises { alert: a.text("alert")?, within_ms })
        },
    },
    Sentence {
        pattern: r#""{target}" raises no alert"#,
        example: r#""prom" raises no alert"#,
        meaning: "None began to fire in the window, and every rule was evaluated in it. It waits for a pending alert to fire or clear.",
        build: |a| alerts(a, AlertClaim::Quiet),
    },
];

fn alerts(args: &Args, claim: AlertClaim) -> Parsed<Step> {
    Alerts { target: args.text("target")?, claim }.step()
}

/// The names of all alerting rules, and the current alert state.
type Answer = (Vec<String>, AlertState);

#[derive(Debug)]
pub struct Alerts {
    pub target: String,
    pub claim: AlertClaim,
}

#[async_trait(?Send)]
impl Checker for Alerts {
    fn nature(&self) -> Nature {
        let is_quiet = self.claim == AlertClaim::Quiet;
        let mut needs = vec![Requirement::Able(self.target.clone(), "alerts", Ability::Alerts)];
        needs.extend((!is_quiet).then_some(Requirement::Fault));
        Nature {
            topic: Topic::Cluster,
            needs,
            window: is_quiet.then(|| format!("{} alerts", self.target)),
            expects_harm: false,
        }
    }

    async fn monitor(&self, play: &mut Play) -> Result<bool> {
        let (Self { target, claim }, stores) = (self, play.stores().await?);
        let request = Request::Alerts { access: stores.access(target).await? };
        let (known, first): Answer = stores.agent.call(&request).await?;
        if let AlertClaim::Raises { alert, .. } = claim
            && !known.contains(alert)
        {
            let hint = hint(alert, known.iter().map(String::as_str));
            bail!(BadInput(format!("\"{target}\" has no rule for the alert `{alert}`; {hint}")));
        }
        let agents = play.clients.agents().cloned().collect();
        play.monitors.put(
            format!("{target} alerts"),
            Monitor::start(first, |log| follow(agents, request, log)),
        );
        Ok(true)
    }

    async fn gather(&self, play: &mut Play, index: usize) -> Result<Vec<Check>> {
        let (target, claim) = (&self.target, self.claim.clone());
        let mut window = match &claim {
            AlertClaim::Quiet => window::close(play, index).await?,
            AlertClaim::Raises { alert, .. } => {
                play.windows.open_ended(&format!("{target} raises {alert}"), clock::now())
            }
        };
        let monitor = play.monitors.get::<Monitor<AlertState>>(&format!("{target} alerts"))?;
        if let AlertClaim::Raises { alert, within_ms } = &claim {
            let deadline = window.disturbed.saturating_add(*within_ms);
            let fires = monitor
                .until(deadline, |span| span.state.firing.iter().any(|one| one.name == *alert));
            progress::during(&format!("waiting for the alert {alert}"), fires).await;
            window.during.end = clock::now();
            play.changes.expect_faults_to_hold().await?;
            play.disturbances.have_had_time();
        } else if let Some(last) = monitor.since(window.during.end).first()
            && !last.state.pending.is_empty()
        {
            let deadline =
                clock::now().saturating_add(clock::millis(play.harness.config().back_within()));
            let is_decided = |span: &Span<AlertState>| {
                span.state.pending.is_empty() || !span.state.firing.is_subset(&last.state.firing)
            };
            let decided = monitor.until(deadline, is_decided);
            progress::during("waiting for a pending alert to fire or clear", decided).await;
            window.during.end = clock::now();
            play.changes.expect_faults_to_hold().await?;
        }
        Ok(vec![Check::Alerts { claim, seen: monitor.since(window.during.start), window }])
    }
}

/// Polls the alerts through one agent, and fails over to the next when that agent stops answering.
async fn follow(agents: Vec<Agent>, request: Request, log: Log<AlertState>) {
    for agent in agents.iter().cycle() {
        if let Ok(Ok(mut link)) = timeout(LOOK, agent.link(false)).await {
            while let Ok(Ok((_, state))) = timeout(LOOK, link.call::<Answer>(&request)).await {
                log.note(state);
                sleep(Duration::from_secs(1)).await;
            }
        }
        sleep(Duration::from_millis(200)).await;
    }
}
