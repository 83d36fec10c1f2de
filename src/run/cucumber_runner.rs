//! cucumber walks a scenario's steps, skips the rest when one ends it, and catches a step that
//! panics, so that the scenario is healed even then.
//!
//! Its defaults are all replaced: it would pass an undefined step, run scenarios side by side, and
//! retry those with a `@retry` tag. It is given steps that the plan has already understood.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;

use anyhow::{Context, Result};
use cucumber::event::{ScenarioFinished, StepError};
use cucumber::gherkin::{self, StepType};
use cucumber::runner::basic::Cli;
use cucumber::runner::{Basic, Runner as _};
use cucumber::step;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, stream};
use regex::Regex;

use super::hold;
use super::play::Play;
use crate::model::history::ScenarioInfo;

/// cucumber constructs the `World` itself, so hooks move the scenario in and out of it.
struct World(Option<Play>);

impl cucumber::World for World {
    type Error = Infallible;

    async fn new() -> Result<Self, Infallible> {
        Ok(Self(None))
    }
}

/// The unwind payload with which a step ends its scenario on purpose, as opposed to a panic.
struct Ended;

/// Runs the scenario's steps, and hands it back to be finished.
pub async fn play(scenario: Play) -> Result<Play> {
    let feature = feature(&scenario.script.plan.info);
    let slot = Rc::new(RefCell::new(Some(scenario)));
    let (lender, taker) = (slot.clone(), slot.clone());
    let runner = Basic::<World>::default()
        .max_concurrent_scenarios(1)
        .given(Regex::new("")?, step)
        .before(move |_, _, _, world| {
            world.0 = lender.take();
            async {}.boxed_local()
        })
        .after(move |_, _, _, finished, world| {
            let mut scenario = world.and_then(|world| world.0.take());
            if let (Some(scenario), Some(message)) = (&mut scenario, crash(finished)) {
                scenario.crashed(&message);
            }
            taker.replace(scenario);
            async {}.boxed_local()
        });
    // The steps report through the history, so cucumber's own events have no reader.
    runner.run(stream::iter([Ok(feature)]), Cli::default()).count().await;
    slot.take().context("cucumber did not hand the scenario back; run `zonefall heal`")
}

fn step(world: &mut World, context: step::Context) -> LocalBoxFuture<'_, ()> {
    Box::pin(async move {
        let Some(scenario) = &mut world.0 else { return };
        let index = context.step.span.start;
        let goes_on = scenario.step(index).await;
        // End the scenario after a hold: later steps would judge the pause and any manual changes.
        if hold::after_step(scenario, index).await || !goes_on {
            std::panic::resume_unwind(Box::new(Ended));
        }
    })
}

fn crash(finished: &ScenarioFinished) -> Option<String> {
    match finished {
        ScenarioFinished::StepFailed(_, _, StepError::Panic(payload)) if payload.is::<Ended>() => {
            None
        }
        ScenarioFinished::StepFailed(_, _, error) => Some(error.to_string()),
        _ => None,
    }
}

/// Any keyword goes with any sentence, so each step is a `Given`. Its span holds its index.
fn feature(info: &ScenarioInfo) -> gherkin::Feature {
    let steps = info.steps.iter().enumerate().map(|(index, step)| {
        let step = gherkin::Step::builder()
            .keyword(step.keyword.clone())
            .ty(StepType::Given)
            .value(step.text.clone());
        step.span(gherkin::Span { start: index, end: index }).build()
    });
    let scenario = gherkin::Scenario::builder()
        .keyword("Scenario".into())
        .name(info.name.clone())
        .steps(steps.collect());
    gherkin::Feature::builder()
        .keyword("Feature".into())
        .name(info.feature.clone())
        .scenarios(vec![scenario.build()])
        .build()
}
