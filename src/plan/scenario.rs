//! Turns one file's Gherkin scenarios into typed steps.

use std::collections::HashSet;
use std::path::PathBuf;

use super::feature::{self, Row};
use super::input::{Problem, ProblemKind, SHOWN, Source, did_you_mean};
use super::names::Names;
use super::order::EarlierSteps;
use super::sentences::{self, SentenceError, Step};
use super::tags::{Tags, of_a_promise};
use super::targets::Work;
use super::{Scenario, StepProblem, Vocabulary};
use crate::cluster::spec::Values;
use crate::model::history::{ScenarioInfo, StepInfo, unchecked_fault};
use crate::model::text::LEFT_OUT;

pub struct Reader<'a> {
    vocabulary: &'a Vocabulary,
    source: &'a Source,
    dir: PathBuf,
    feature: &'a str,
    pub problems: Vec<Problem>,
    /// How many problems earlier files had.
    earlier: usize,
    /// The steps that failed to parse, so that a background or an outline reports each only once.
    meaningless: HashSet<(usize, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(
        vocabulary: &'a Vocabulary,
        source: &'a Source,
        feature: &'a str,
        earlier: usize,
    ) -> Self {
        Self {
            vocabulary,
            source,
            dir: source.dir(),
            feature,
            problems: Vec::new(),
            earlier,
            meaningless: HashSet::new(),
        }
    }

    /// Reads a scenario, which is incomplete if this adds a problem. Names are looked up in `known`.
    pub fn read(&mut self, written: &feature::WrittenScenario, known: Option<&Names>) -> Scenario {
        let mut tags = Tags::default();
        self.check_tags(written, |tag| tags.add(tag, known));
        let mut earlier = EarlierSteps::new(
            tags.each,
            known.filter(|it| it.broken.is_none()).map(|it| &it.config),
        );
        let mut steps = Vec::new();
        for step in &written.steps {
            let Some(mut meaning) = self.meaning(step, written.row) else {
                earlier.unsure = true;
                continue;
            };
            let named = match (known, &mut meaning) {
                (Some(known), meaning) => known.resolve(meaning),
                // With no config to ask, any store may have levels.
                (
                    None,
                    Step::Traffic { work: Work::Write(level), .. }
                    | Step::Traffic { writes: Some(Work::Write(level)), .. },
                ) => {
                    level.get_or_insert_default();
                    Ok(())
                }
                (None, _) => Ok(()),
            };
            let placed = earlier.admit(&meaning);
            earlier.unsure |= named.is_err();
            if let Err(problem) = named.and(placed) {
                self.report(problem, step, written.row);
            }
            steps.push(meaning);
        }
        if earlier.has_hole {
            let faults = &self.vocabulary.fillers();
            self.check_tags(written, |tag| of_a_promise(faults, &tag.name));
        }
        // A hole with no check after it is reported below, at the hole's own line.
        let has_subject = earlier.checked || earlier.has_hole;
        if !has_subject && steps.len() == written.steps.len() {
            let lacks = if steps.is_empty() { "steps" } else { "check" };
            let problem = StepProblem::new(
                ProblemKind::NoSteps,
                format!("the scenario has no {lacks}, so it would prove nothing"),
            );
            let problem = problem.with_help("add a check, such as `\"api\" keeps serving`");
            self.problems.push(problem.locate(self.source, written.line, ""));
        }
        let info = self.info(written, &steps);
        if let Some(fault) = unchecked_fault(&info.steps)
            .filter(|_| has_subject && steps.len() == written.steps.len())
        {
            let what = if let Step::Hole(_) = steps[fault] { "hole" } else { "fault" };
            let problem = StepProblem::new(
                ProblemKind::NoSteps,
                format!("no check follows this {what}, so nothing would look at it"),
            );
            let problem =
                problem.with_help("add a check after it, such as `\"api\" keeps serving`");
            self.report(problem, &written.steps[fault], written.row);
        }
        Scenario { info, steps, each: tags.each, topology: tags.topology, only: None }
    }

    fn check_tags<'t>(
        &mut self,
        written: &'t feature::WrittenScenario,
        mut check: impl FnMut(&'t feature::Tag) -> Result<(), StepProblem>,
    ) {
        for tag in &written.tags {
            if let Err(problem) = check(tag) {
                let text = format!("@{}", tag.name);
                self.problems.push(problem.locate(self.source, tag.line, &text));
            }
        }
    }

    fn info(&self, written: &feature::WrittenScenario, meanings: &[Step]) -> ScenarioInfo {
        let mut seen = HashSet::new();
        let tags = written.tags.iter().map(|tag| &tag.name).filter(|name| seen.insert(*name));
        let steps = written.steps.iter().zip(meanings).map(|(step, meaning)| StepInfo {
            kind: meaning.kind(),
            keyword: step.keyword.clone(),
            text: step.text.clone(),
            line: step.line,
        });
        ScenarioInfo {
            name: written.name.clone(),
            feature: self.feature.into(),
            file: self.source.name.clone(),
            line: written.row.unwrap_or(written.line),
            tags: tags.cloned().collect(),
            round: 1,
            steps: steps.collect(),
        }
    }

    fn meaning(&mut self, step: &feature::Step, row: Option<usize>) -> Option<Step> {
        let key = (step.line, step.text.clone());
        if self.meaningless.contains(&key) {
            return None;
        }
        let meaning = self.parse(step).map_err(|(line, problem)| {
            self.meaningless.insert(key);
            match line == step.line {
                true => self.report(problem, step, row),
                false => self.problems.push(problem.locate(self.source, line, "")),
            }
        });
        meaning.ok()
    }

    /// Parses a step. An error carries its line, which may be a row of the step's table.
    fn parse(&self, step: &feature::Step) -> Result<Step, (usize, StepProblem)> {
        let cells = step.table.iter().flat_map(|row| row.cells.iter().map(|cell| (row.line, cell)));
        for (line, text) in [(step.line, &step.text)].into_iter().chain(cells) {
            if let Some(name) = placeholder(text) {
                // Redact a `<name>` that is only part of a cell: the cell may be a password.
                let is_part = line != step.line && text.len() > name.len() + 2;
                let name = if is_part { LEFT_OUT } else { name };
                let problem = invalid(format!("`<{name}>` is not filled in"))
                    .pointing_at(format!("<{name}>"));
                return Err((
                    line,
                    problem.with_help("the scenario needs `Examples:` with a column of that name"),
                ));
            }
        }
        let (values, table) = match values(&step.table) {
            Ok(values) => ((!step.table.is_empty()).then_some(values), Ok(())),
            Err(problem) => (Some(Values::new()), Err(problem)),
        };
        let meaning =
            self.vocabulary.parse(&step.text, values, &self.dir).map_err(|error| match error {
                SentenceError::Invalid(message) => (step.line, invalid(message)),
                SentenceError::Undefined => (step.line, self.undefined(&step.text)),
            })?;
        if let Some(line) = step.doc_string {
            return Err((line, invalid("no sentence takes a doc string")));
        }
        table.map(|()| meaning)
    }

    fn undefined(&self, text: &str) -> StepProblem {
        if let Some(head) = before_values(text) {
            let help =
                "a table of values goes under its sentence, with rows like `| key | value |`";
            return invalid(format!("no sentence matches `{head} {LEFT_OUT}`")).with_help(help);
        }
        // The search is slow, and problems past the first hundred are only counted.
        let nearest = (self.earlier + self.problems.len() < SHOWN)
            .then(|| sentences::nearest(self.vocabulary, text));
        let help = match nearest.flatten() {
            _ if text.matches(['"', '“', '”', '„']).count() % 2 == 1 => {
                "a quote is not closed".into()
            }
            _ if text.contains(" #") => "a comment needs a line of its own".into(),
            Some(sentence) => did_you_mean(&sentence),
            None => "`zonefall steps` lists the sentences".into(),
        };
        invalid(format!("no sentence matches `{text}`")).with_help(help)
    }

    fn report(&mut self, mut problem: StepProblem, step: &feature::Step, row: Option<usize>) {
        if let Some(row) = row.filter(|_| !self.source.line(step.line).contains(&step.text)) {
            problem.message += &format!(", with the example on line {row}");
        }
        let problem = problem.locate(self.source, step.line, &step.text);
        let has_values = before_values(&step.text).is_some();
        self.problems.push(if has_values { problem.unquoted() } else { problem });
    }
}

fn invalid(message: impl Into<String>) -> StepProblem {
    StepProblem::new(ProblemKind::UndefinedStep, message)
}

/// Returns the sentence alone, if Helm values seem to follow it on the same line.
fn before_values(text: &str) -> Option<&str> {
    let marks = text.match_indices([':', '|']).map(|(at, _)| text.split_at(at + 1));
    let mut unquoted = marks.filter(|(head, _)| head.matches('"').count() % 2 == 0);
    let takes_table =
        |head: &str| head.ends_with('|') || head.ends_with("with:") || head.ends_with("values:");
    unquoted.find(|(head, rest)| takes_table(head) && !rest.is_empty()).map(|(head, _)| head)
}

/// The name in the first `<name>`.
fn placeholder(text: &str) -> Option<&str> {
    let mut names = text.split('<').skip(1).filter_map(|part| Some(part.split_once('>')?.0));
    names.find(|name| name.contains(char::is_alphabetic))
}

fn values(table: &[Row]) -> Result<Values, (usize, StepProblem)> {
    let is_header =
        |row: &Row| row.cells.iter().map(|cell| cell.to_lowercase()).eq(["key", "value"]);
    let rows = match table {
        [header] if is_header(header) => {
            return Err((header.line, invalid("the table has no values")));
        }
        [header, rows @ ..] if is_header(header) => rows,
        rows => rows,
    };
    let mut values = Values::new();
    for row in rows {
        let message = match &row.cells[..] {
            _ if row.unclosed => "the row must end with `|`".into(),
            [key, _] if key.is_empty() || key.contains(char::is_whitespace) => {
                "the first cell is not a Helm key".into()
            }
            [key, value] => match values.insert(key.clone(), value.clone()) {
                Some(_) => format!("`{key}` is set twice"),
                None => continue,
            },
            _ => "a table of values has two columns, a Helm key and its value".into(),
        };
        return Err((row.line, invalid(message)));
    }
    Ok(values)
}
