//! Shares a search's time among the shapes of trials, so that the many single faults keep no other shape waiting.

use std::collections::BTreeMap;

use super::Move;

/// The seconds that go to short single faults before any other shape has a turn.
const SINGLES_FIRST: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Single,
    /// One fault on several victims at once.
    Wide,
    /// So many faults, one after another.
    Sequence(usize),
    Long,
}

impl Shape {
    pub fn of(first: &Move, faults: usize) -> Self {
        match faults {
            2.. => Self::Sequence(faults),
            _ if !first.lasts.is_zero() => Self::Long,
            _ if first.weight() > 1 => Self::Wide,
            _ => Self::Single,
        }
    }

    fn share(self) -> f64 {
        match self {
            Self::Long => 1.0,
            Self::Single | Self::Wide => 2.0,
            Self::Sequence(_) => 4.0,
        }
    }
}

/// The seconds that the trials of each shape so far were expected to take.
#[derive(Default)]
pub struct Shares(BTreeMap<Shape, f64>);

impl Shares {
    pub fn spend(&mut self, shape: Shape, seconds: f64) {
        *self.0.entry(shape).or_default() += seconds;
    }

    /// Ranks a trial that takes `cost` of the seconds that are `left`. The lowest rank has its turn.
    pub fn rank(&self, shape: Shape, cost: f64, left: f64) -> f64 {
        let spent = self.0.get(&shape).copied().unwrap_or(0.0);
        match shape {
            Shape::Single => (spent - SINGLES_FIRST) / shape.share(),
            // It would take over a third of the whole search.
            Shape::Long if 3.0 * (spent + cost) > self.0.values().sum::<f64>() + left => f64::MAX,
            _ => spent / shape.share(),
        }
    }
}
