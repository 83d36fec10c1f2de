//! The small grammars within one line.

use super::{Row, Tag};

/// The code in `# language: fr`.
pub fn language(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('#')?.trim_start().strip_prefix("language")?;
    let code = rest.trim_start().strip_prefix(':')?.trim();
    (!code.is_empty() && !code.contains(char::is_whitespace)).then_some(code)
}

/// The tags on a line that starts with `@`, or the one that holds a blank.
pub fn tags(text: &str, line: usize) -> Result<Vec<Tag>, &str> {
    let comment =
        text.match_indices('#').find(|(at, _)| text[..*at].ends_with(char::is_whitespace));
    let text = comment.map_or(text, |(at, _)| &text[..at]);
    let names = text.split('@').map(str::trim_end).filter(|name| !name.is_empty());
    names
        .map(|name| match name.contains(char::is_whitespace) {
            true => Err(name),
            false => Ok(Tag { name: name.into(), line }),
        })
        .collect()
}

/// The cells on a line that starts with `|`.
pub fn row(text: &str, line: usize) -> Row {
    let mut cells = Vec::new();
    let mut cell = String::new();
    let mut chars = text.chars().skip(1);
    while let Some(c) = chars.next() {
        match c {
            '|' => {
                cells.push(cell.trim_matches(|c: char| c != '\n' && c.is_whitespace()).into());
                cell.clear();
            }
            '\\' => match chars.next() {
                Some('n') => cell.push('\n'),
                Some(escaped @ ('|' | '\\')) => cell.push(escaped),
                other => cell.extend([c].into_iter().chain(other)),
            },
            _ => cell.push(c),
        }
    }
    let rest = cell.trim();
    Row { cells, line, unclosed: !rest.is_empty() && !rest.starts_with('#') }
}
