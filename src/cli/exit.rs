//! Exit codes, and the errors that lead to them.

use crate::cluster::error::trouble;
use crate::model::history::TroubleKind;
use crate::plan::Problems;

/// How the program ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Pass = 0,
    Failed = 1,
    BadInput = 2,
    Inconclusive = 3,
    Broken = 4,
    Interrupted = 130,
}

/// An error that ends a command. Unless it is marked as bad input, the harness broke.
pub struct CommandError {
    pub exit: Exit,
    pub error: anyhow::Error,
}

impl CommandError {
    /// The user's arguments or files are at fault.
    pub fn bad_input(error: impl Into<anyhow::Error>) -> Self {
        Self { exit: Exit::BadInput, error: error.into() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for CommandError {
    fn from(error: E) -> Self {
        let error = error.into();
        let exit = match trouble(&error).kind {
            _ if error.is::<Problems>() => Exit::BadInput,
            TroubleKind::Input => Exit::BadInput,
            TroubleKind::Interrupted => Exit::Interrupted,
            TroubleKind::Stack | TroubleKind::Evidence | TroubleKind::Harness => Exit::Broken,
        };
        Self { exit, error }
    }
}

pub type Outcome = Result<Exit, CommandError>;
