//! Judges a command check by its exit code.

use serde::{Deserialize, Serialize};

use crate::model::history::Millis;
use crate::model::judge::{Judgement, words};

/// The last run of a command that is a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandRun {
    pub end: CommandEnd,
    pub last_line: String,
    /// The file with all its output, beside the history.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandEnd {
    Exited(i32),
    Signalled,
    /// zonefall killed the command after this timeout.
    TimedOut(Millis),
}

pub(super) fn check(expect_success: bool, ran: &CommandRun) -> Judgement {
    let said = Some(&ran.last_line).filter(|line| !line.is_empty()).map(|line| format!(": {line}"));
    let kept = ran.output.as_ref().map(|file| format!(" (see {file})"));
    let tell = |end: String| end + &said.unwrap_or_default() + &kept.unwrap_or_default();
    match ran.end {
        // A shell returns these codes when it cannot run the program, so nothing was tested.
        CommandEnd::Exited(code @ (126 | 127)) => Judgement::inconclusive(tell(format!(
            "exit code {code}, so a program could not be run"
        ))),
        CommandEnd::Exited(code) => {
            Judgement::of((code == 0) == expect_success, tell(format!("exit code {code}")))
        }
        CommandEnd::Signalled => Judgement::inconclusive(tell("a signal ended it".into())),
        CommandEnd::TimedOut(after) => {
            let detail = tell(format!("it had not ended after {}", words::span(after)));
            if expect_success {
                Judgement::of(false, detail)
            } else {
                Judgement::inconclusive(detail)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::judge::Verdict::*;

    #[test]
    fn only_an_exit_code_of_its_own_passes() {
        for (end, verdicts) in [
            (CommandEnd::Exited(0), [Pass, Fail]),
            (CommandEnd::Exited(1), [Fail, Pass]),
            (CommandEnd::Exited(127), [Inconclusive, Inconclusive]),
            (CommandEnd::Signalled, [Inconclusive, Inconclusive]),
            (CommandEnd::TimedOut(1000), [Fail, Inconclusive]),
        ] {
            let ran = CommandRun { end, last_line: String::new(), output: None };
            assert_eq!(
                [true, false].map(|expect| check(expect, &ran).verdict),
                verdicts,
                "{end:?}"
            );
        }
    }
}
