//! Parsers for single lines: the language header, tags and table rows.

use super::{Row, Tag};

/// The code in `# language: fr`.
pub fn language(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('#')?.trim_start().strip_prefix("language")?;
    let code = rest.trim_start().strip_prefix(':')?.trim();
    (!code.is_empty() && !code.contains(char::is_whitespace)).then_some(code)
}

/// People put these between the items of a list, and so between tags.
const SEPARATORS: [char; 5] = [',', ';', '，', '；', '、'];

/// Parses a line of tags, or returns the invalid tag and why. Gherkin would read the comma in `@a, @b` as
/// part of the first tag, which no filter would then select.
pub fn tags(text: &str, line: usize) -> Result<Vec<Tag>, (&str, String)> {
    let comment =
        text.match_indices('#').find(|(at, _)| text[..*at].ends_with(char::is_whitespace));
    let text = comment.map_or(text, |(at, _)| &text[..at]);
    let is_gap = |c: char| c.is_whitespace() || SEPARATORS.contains(&c) || is_invisible(c);
    let names = text.split('@').map(|name| name.trim_end_matches(is_gap));
    names
        .filter(|name| !name.is_empty())
        .map(|name| match tag_flaw(name) {
            Some(why) => Err((name, why)),
            None => Ok(Tag { name: name.into(), line }),
        })
        .collect()
}

/// Explains why a tag's name looks like a typo, if it does.
pub fn tag_flaw(name: &str) -> Option<String> {
    // A list may follow a colon, as in `@faults:killed,drained`.
    let head = name.split([':', '=', '(']).next().unwrap_or(name);
    let in_head = head.chars().find(|c| SEPARATORS.contains(c) || "|&".contains(*c));
    let at_end =
        name.chars().last().filter(|c| SEPARATORS.contains(c) || ".。/|&\"'`".contains(*c));
    if name.contains(char::is_whitespace) {
        Some("a tag cannot hold a space".into())
    } else if let Some(c) = in_head.or(name.chars().find(|&c| c == '＠' || is_invisible(c))) {
        Some(format!("a tag cannot hold `{}`", c.escape_debug()))
    } else {
        // `plan::tags` has better messages for an empty `@topology:` or `@faults:`.
        let colon = name.ends_with([':', '：']) && !["faults:", "topology:"].contains(&name);
        let end = at_end.or(name.chars().last().filter(|_| colon));
        end.map(|c| format!("a tag cannot end in `{c}`"))
    }
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// Whether a line that does not start with `@` is a list of tags all the same.
pub fn is_like_tags(text: &str) -> bool {
    let is_gap = |c: char| c.is_whitespace() || SEPARATORS.contains(&c);
    let words: Vec<_> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
    let tags = words.iter().filter(|word| word.starts_with(['@', '＠'])).count();
    // "Owner: @alice" is ordinary prose.
    tags > 0 && tags + 1 >= words.len() && !words[0].ends_with(':')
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
