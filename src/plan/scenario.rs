//! Gives one file's scenarios their meaning.

use std::collections::HashSet;
use std::path::PathBuf;

use super::names::Known;
use super::order::{Past, unanswered};
use super::tags::Tags;
use super::{Flaw, Scenario};
use crate::config::Values;
use crate::feature::{self, Row};
use crate::history::{Level, Operation, ScenarioInfo, StepInfo};
use crate::input::{Kind, Problem, SHOWN, Source, did_you_mean};
use crate::steps::{self, Mistake, Step};

/// Reads the scenarios of one file.
pub struct Reader<'a> {
    source: &'a Source,
    dir: PathBuf,
    feature: &'a str,
    pub problems: Vec<Problem>,
    /// How many problems earlier files had.
    earlier: usize,
    /// The steps that have no meaning, which a background or an outline would repeat.
    meaningless: HashSet<(usize, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, feature: &'a str, earlier: usize) -> Self {
        Self {
            source,
            dir: source.dir(),
            feature,
            problems: Vec::new(),
            earlier,
            meaningless: HashSet::new(),
        }
    }

    /// The scenario, which is whole only if it adds no problem. Names are looked up in `known`.
    pub fn read(&mut self, written: &feature::Scenario, known: Option<&Known>) -> Scenario {
        let mut tags = Tags::default();
        for tag in &written.tags {
            if let Err(flaw) = tags.add(tag, known) {
                self.problems.push(flaw.locate(self.source, tag.line, &format!("@{}", tag.name)));
            }
        }
        let mut past = Past::new(tags.each);
        let mut steps = Vec::new();
        for step in &written.steps {
            let Some(mut meaning) = self.meaning(step, written.row) else {
                past.unsure = true;
                continue;
            };
            let named = match (known, &mut meaning) {
                (Some(known), meaning) => known.resolve(meaning),
                // With no config to ask, any store may be Cassandra.
                (None, Step::Traffic { operation: Operation::Write(level), .. }) => {
                    level.get_or_insert(Level::LocalQuorum);
                    Ok(())
                }
                (None, _) => Ok(()),
            };
            let placed = past.admit(&meaning);
            past.unsure |= named.is_err();
            if let Err(flaw) = named.and(placed) {
                self.report(flaw, step, written.row);
            }
            steps.push(meaning);
        }
        if !past.checked && steps.len() == written.steps.len() {
            let lacks = if steps.is_empty() { "steps" } else { "check" };
            let flaw = Flaw::new(
                Kind::NoSteps,
                format!("the scenario has no {lacks}, so it would prove nothing"),
            );
            let flaw = flaw.with_help("add a check, such as `\"api\" keeps serving`");
            self.problems.push(flaw.locate(self.source, written.line, ""));
        }
        if let Some(fault) =
            unanswered(&steps).filter(|_| past.checked && steps.len() == written.steps.len())
        {
            let flaw = Flaw::new(
                Kind::NoSteps,
                "no check follows this fault, so nothing would look at it",
            );
            let flaw = flaw.with_help("add a check after it, such as `\"api\" keeps serving`");
            self.report(flaw, &written.steps[fault], written.row);
        }
        Scenario { info: self.info(written), steps, each: tags.each, topology: tags.topology }
    }

    fn info(&self, written: &feature::Scenario) -> ScenarioInfo {
        let mut seen = HashSet::new();
        let tags = written.tags.iter().map(|tag| &tag.name).filter(|name| seen.insert(*name));
        let steps = written.steps.iter().map(|step| StepInfo {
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
        let meaning = self.parse(step).map_err(|(line, flaw)| {
            self.meaningless.insert(key);
            match line == step.line {
                true => self.report(flaw, step, row),
                false => self.problems.push(flaw.locate(self.source, line, "")),
            }
        });
        meaning.ok()
    }

    /// A flaw comes with its line, which may be one of the table's.
    fn parse(&self, step: &feature::Step) -> Result<Step, (usize, Flaw)> {
        let cells = step.table.iter().flat_map(|row| row.cells.iter().map(|cell| (row.line, cell)));
        for (line, text) in [(step.line, &step.text)].into_iter().chain(cells) {
            if let Some(name) = placeholder(text) {
                let flaw = invalid(format!("`<{name}>` is not filled in"))
                    .pointing_at(format!("<{name}>"));
                return Err((
                    line,
                    flaw.with_help("the scenario needs `Examples:` with a column of that name"),
                ));
            }
        }
        let (values, table) = match values(&step.table) {
            Ok(values) => ((!step.table.is_empty()).then_some(values), Ok(())),
            Err(flaw) => (Some(Values::new()), Err(flaw)),
        };
        let meaning =
            steps::parse(&step.text, values, &self.dir).map_err(|mistake| match mistake {
                Mistake::Invalid(message) => (step.line, invalid(message)),
                Mistake::Undefined => (step.line, self.undefined(&step.text)),
            })?;
        if let Some(line) = step.doc_string {
            return Err((line, invalid("no sentence takes a doc string")));
        }
        table.map(|()| meaning)
    }

    fn undefined(&self, text: &str) -> Flaw {
        // The search is slow, and problems past the first hundred are only counted.
        let nearest = (self.earlier + self.problems.len() < SHOWN).then(|| steps::nearest(text));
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

    fn report(&mut self, mut flaw: Flaw, step: &feature::Step, row: Option<usize>) {
        if let Some(row) = row.filter(|_| !self.source.line(step.line).contains(&step.text)) {
            flaw.message += &format!(", with the example on line {row}");
        }
        self.problems.push(flaw.locate(self.source, step.line, &step.text));
    }
}

fn invalid(message: impl Into<String>) -> Flaw {
    Flaw::new(Kind::UndefinedStep, message)
}

/// The name in the first `<name>`.
fn placeholder(text: &str) -> Option<&str> {
    let mut names = text.split('<').skip(1).filter_map(|part| Some(part.split_once('>')?.0));
    names.find(|name| name.contains(char::is_alphabetic))
}

fn values(table: &[Row]) -> Result<Values, (usize, Flaw)> {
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
                format!("`{key}` is not a Helm key")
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
