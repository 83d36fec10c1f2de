//! From lines to sections, by Gherkin's grammar.

use super::keywords::{Heading, Keywords, LANGUAGES};
use super::{Row, Step, Tag, line};
use crate::plan::input::{Problem, ProblemKind, SHOWN, Source, did_you_mean, hint};

const MAX_LINE_BYTES: usize = 10_000;

/// A file's sections in order. Each belongs to the nearest higher-level section above it.
pub struct Document<'a> {
    pub keywords: &'static Keywords,
    pub sections: Vec<Section<'a>>,
}

/// A heading and the lines up to the next heading.
pub struct Section<'a> {
    pub heading: Heading,
    pub name: &'a str,
    pub line: usize,
    pub tags: Vec<Tag>,
    /// Each line with its number.
    pub description: Vec<(usize, &'a str)>,
    pub steps: Vec<Step>,
    /// The table of an `Examples` section.
    pub table: Vec<Row>,
}

/// Parses as much as possible. The flag is true if there was no error.
pub fn document<'a>(source: &'a Source, problems: &mut Vec<Problem>) -> (Document<'a>, bool) {
    let document = Document { keywords: &LANGUAGES["en"], sections: Vec::new() };
    let mut parser = Parser { source, document, tags: Vec::new(), doc_string: None, lost: false };
    let before = problems.len();
    for (line, text) in (1..).zip(source.text.lines()) {
        let text = text.trim_matches(|c: char| c.is_whitespace() || "\u{200b}\u{feff}".contains(c));
        problems.extend(parser.line(line, text).err());
        if parser.lost || problems.len() > before + SHOWN {
            return (parser.document, false);
        }
    }
    if let Some((line, mark)) = parser.doc_string {
        problems.push(parser.error(line, mark, "this doc string is never closed"));
    }
    problems.extend(parser.drop_tags().err());
    (parser.document, problems.len() == before)
}

struct Parser<'a> {
    source: &'a Source,
    document: Document<'a>,
    /// The tags that will go to the next heading.
    tags: Vec<Tag>,
    /// Where the doc string that is open began, and the mark that closes it.
    doc_string: Option<(usize, &'static str)>,
    /// The language is unknown, so parsing stops: every later line would be another error.
    lost: bool,
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: usize, text: &'a str) -> Result<(), Problem> {
        if text.len() > MAX_LINE_BYTES {
            return Err(self.error(line, "", "the line is over the limit of 10,000 bytes"));
        }
        if let Some((_, mark)) = self.doc_string {
            self.doc_string.take_if(|_| text.starts_with(mark));
            return Ok(());
        }
        if text.is_empty() || text.starts_with('#') {
            return self.comment(line, text);
        }
        if text.starts_with('@') {
            let tags = line::tags(text, line).map_err(|(tag, why)| {
                let help = "start each tag with `@` and put spaces between tags; a comment starts with `#`";
                self.error(line, tag, why).with_help(help)
            })?;
            self.tags.extend(tags);
            return Ok(());
        }
        match self.document.keywords.heading(text) {
            Some((heading, name)) if self.may_open(heading) => self.open(heading, name, line),
            _ => {
                let tags = self.drop_tags();
                self.body(line, text).and(tags)
            }
        }
    }

    fn comment(&mut self, line: usize, text: &str) -> Result<(), Problem> {
        let at_top = self.document.sections.is_empty() && self.tags.is_empty();
        let Some(code) = line::language(text).filter(|_| at_top) else { return Ok(()) };
        let Some(keywords) = LANGUAGES.get(code) else {
            self.lost = true;
            let problem = self.error(line, code, format!("Gherkin has no language `{code}`"));
            let main = code.split(['-', '_']).next().unwrap_or(code);
            return Err(problem.with_help(hint(main, LANGUAGES.keys().copied())));
        };
        self.document.keywords = keywords;
        Ok(())
    }

    fn may_open(&self, heading: Heading) -> bool {
        use Heading::*;
        let last = self.document.sections.last().map(|section| section.heading);
        match heading {
            Feature => last.is_none(),
            Rule | Scenario => true,
            Background => matches!(last, None | Some(Feature | Rule)),
            Examples => matches!(last, Some(Scenario | Examples)),
        }
    }

    fn open(&mut self, heading: Heading, name: &'a str, line: usize) -> Result<(), Problem> {
        let outcome = match heading {
            Heading::Feature => Ok(()),
            _ if self.document.sections.is_empty() => {
                Err(self.error(line, "", "a `Feature:` line must come before this one"))
            }
            Heading::Background => self.drop_tags(),
            _ => Ok(()),
        };
        let tags = std::mem::take(&mut self.tags);
        let (description, steps, table) = Default::default();
        self.document.sections.push(Section {
            heading,
            name,
            line,
            tags,
            description,
            steps,
            table,
        });
        outcome
    }

    fn drop_tags(&mut self) -> Result<(), Problem> {
        let Some(tag) = std::mem::take(&mut self.tags).pop() else { return Ok(()) };
        let problem = self.error(tag.line, "", "this tag belongs to nothing");
        Err(problem.with_help("a `Feature:`, `Rule:`, `Scenario:` or `Examples:` line must follow"))
    }

    fn body(&mut self, line: usize, text: &'a str) -> Result<(), Problem> {
        let step = self.document.keywords.step(text);
        let Some(section) = self.document.sections.last_mut() else {
            return Err(self.stray(line, text));
        };
        if let Some((keyword, text)) = step
            && matches!(section.heading, Heading::Background | Heading::Scenario)
        {
            let (keyword, text) = (keyword.into(), text.into());
            section.steps.push(Step { keyword, text, line, ..Step::default() });
            return Ok(());
        }
        if let Some(mark) = ["\"\"\"", "```"].into_iter().find(|mark| text.starts_with(mark))
            && let Some(step) = section.steps.last_mut()
        {
            self.doc_string = Some((line, mark));
            return match step.doc_string.replace(line) {
                Some(_) => Err(self.error(line, mark, "a step takes one doc string at most")),
                None => Ok(()),
            };
        }
        let table = match section.steps.last_mut() {
            Some(step) => Some(&mut step.table),
            None => Some(&mut section.table).filter(|_| section.heading == Heading::Examples),
        };
        if let Some(table) = table.filter(|_| text.starts_with('|')) {
            let row = line::row(text, line);
            let (cells, wanted) = (row.cells.len(), table.first().unwrap_or(&row).cells.len());
            if cells == wanted {
                table.push(row);
                return Ok(());
            }
            let message =
                format!("the table's rows differ in cells: {wanted} in the first, {cells} here");
            let help = match cells < wanted {
                true => "end each cell with `|`",
                false => "within a cell, write `\\|`",
            };
            return Err(self.error(line, "", message).with_help(help));
        }
        if section.steps.is_empty() && section.table.is_empty() {
            section.description.push((line, text));
            return Ok(());
        }
        Err(self.stray(line, text))
    }

    /// Builds the error for a line that Gherkin does not allow here.
    fn stray(&mut self, line: usize, text: &str) -> Problem {
        let keywords = self.document.keywords;
        let first = text.split_whitespace().next().unwrap_or_default();
        let at_top = self.document.sections.is_empty();
        let at_table =
            self.document.sections.last().is_some_and(|section| match section.steps.last() {
                Some(step) => !step.table.is_empty() || step.text.ends_with(':'),
                None => !section.table.is_empty(),
            });
        let is_keyword =
            keywords.near_heading(text).is_some() || keywords.near_step(first).is_some();
        if (at_table || text.contains('|')) && !is_keyword && !text.starts_with('|') {
            // Do not quote the line: it may be part of a secret Helm value.
            let problem = self.error(line, "", "this line is neither a step nor a table's row");
            let help =
                "a row is one line such as `| key | value |`, and a step starts with a keyword";
            return problem.unquoted().with_help(help);
        }
        let first = if text.starts_with('|') { "|" } else { first };
        let help = if keywords.heading(text).is_some() {
            "a file has one feature, a background comes before the scenarios, and examples after one"
                .into()
        } else if keywords.step(text).is_some() {
            "a step belongs under a `Scenario:` line".into()
        } else if let Some(code) = language_of(text).filter(|_| at_top) {
            self.lost = true;
            format!("for this language, make the first line `# language: {code}`")
        } else if let Some(heading) = keywords.near_heading(text) {
            // Carry on as if it were spelt right, or each line under it would be an error too.
            let meant = format!("{heading}:");
            if let Some((heading, _)) = keywords.heading(&meant).filter(|h| self.may_open(h.0)) {
                let _ = self.open(heading, "", line);
            }
            did_you_mean(&meant)
        } else if at_top {
            "a file starts with `Feature:`, and a comment with `#`".into()
        } else if let Some(keyword) = keywords.near_step(first) {
            if keyword == first {
                "a sentence must follow it".into()
            } else {
                did_you_mean(keyword)
            }
        } else {
            "a step is one line that starts with a keyword, and a comment starts with `#`".into()
        };
        let problem = self.error(line, first, format!("a line cannot start with `{first}` here"));
        if at_table { problem.unquoted() } else { problem }.with_help(help)
    }

    fn error(&self, line: usize, part: &str, message: impl Into<String>) -> Problem {
        self.source.problem(ProblemKind::Syntax, line, part, message)
    }
}

/// The language in which `text` opens a feature.
fn language_of(text: &str) -> Option<&'static str> {
    let opens = |keywords: &Keywords| matches!(keywords.heading(text), Some((Heading::Feature, _)));
    let code = LANGUAGES.iter().find(|(_, keywords)| opens(keywords)).map(|(code, _)| *code);
    if opens(&LANGUAGES["en"]) { Some("en") } else { code }
}
