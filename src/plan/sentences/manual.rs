//! Renders the sentences for `zonefall steps` and the docs.

use super::Vocabulary;
use super::table::Phrase;

const VICTIMS_INTRO: &str = "Whom a fault hits. Each can stand for `{victim}`.";

/// A group's title and intro, and the pattern, example and meaning of each of its phrases.
type Section = (&'static str, &'static str, Vec<[&'static str; 3]>);

fn sections(vocabulary: &Vocabulary) -> Vec<Section> {
    fn rows<T: 'static>(
        phrases: impl IntoIterator<Item = &'static Phrase<T>>,
    ) -> Vec<[&'static str; 3]> {
        phrases.into_iter().map(|phrase| [phrase.pattern, phrase.example, phrase.meaning]).collect()
    }
    let mut sections = Vec::new();
    for (group, sentences) in vocabulary.groups() {
        if sentences.iter().any(|sentence| sentence.pattern.contains("{victim}")) {
            sections.push(("Victims", VICTIMS_INTRO, rows(vocabulary.victims())));
        }
        sections.push((group.title, group.intro, rows(sentences)));
    }
    sections
}

/// Every sentence with an example, for a terminal.
pub(crate) fn text(vocabulary: &Vocabulary) -> String {
    let mut text = String::from(
        "Any keyword goes with any sentence. `a|b` is either word, and `[…]` may be left out.\n",
    );
    for (title, _, rows) in sections(vocabulary) {
        text += &format!("\n{title}\n");
        for [pattern, example, meaning] in rows {
            text += &format!("\n  {pattern}\n      {meaning}\n");
            if example != pattern {
                text += &format!("      Example: {example}\n");
            }
        }
    }
    text
}

/// The reference in `docs/sentences.md`.
pub(crate) fn markdown(vocabulary: &Vocabulary) -> String {
    let sections = sections(vocabulary).into_iter().map(|(title, intro, rows)| {
        let rows = rows.into_iter().map(|[pattern, example, meaning]| {
            let example = if example == pattern { String::new() } else { format!(" `{example}`") };
            format!("| `{}` | {meaning} |{example} |\n", pattern.replace('|', "\\|"))
        });
        let head = "| Words | Meaning | Example |\n| --- | --- | --- |";
        format!("## {title}\n\n{intro}\n\n{head}\n{}", rows.collect::<String>())
    });
    sections.collect::<Vec<_>>().join("\n")
}
