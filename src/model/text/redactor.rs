//! Takes known secrets out of text that others wrote, such as a pod's log or Helm's output.

use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

use super::is_harmless;

const MARK: &str = "[secret]";
/// Shorter secrets are not redacted, because they occur in every log by chance.
const SHORTEST: usize = 3;
/// Shorter text is hidden only where it is a whole word.
const SHORTEST_WITHIN_A_WORD: usize = 6;
/// A longer value is taken to be a file, and is redacted line by line.
const LONGEST_ENCODED: usize = 16 << 10;

/// The secrets that are known, in each spelling in which a program may print them.
#[derive(Default)]
pub struct Redactor {
    spellings: BTreeSet<String>,
    names: BTreeSet<String>,
    /// Finds all spellings in one pass. It is rebuilt on the first use after a change.
    finder: OnceLock<Option<AhoCorasick>>,
}

impl Redactor {
    /// Hides a value, each of its lines, and the passwords and tokens within it.
    pub fn hide(&mut self, value: &[u8]) {
        static PASSWORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"://[^\s:/]*:(\S+)@").expect("the pattern is valid"));
        let Ok(text) = str::from_utf8(value) else { return self.hide_encoded(value) };
        if is_trivial(text.trim()) {
            return;
        }
        self.hide_encoded(value);
        self.hide_text(text.trim());
        for line in text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric))
        {
            self.add(line);
            // A Secret may hold a whole config, of which a program prints only the password.
            let words = line.split(|c: char| c.is_whitespace() || "\"'=:;,@&<>{}[]".contains(c));
            words.filter(|word| is_token(word)).for_each(|word| self.add(word));
            for found in PASSWORD.captures_iter(line) {
                self.add(&found[1]);
                self.hide_text(&percent_decode_str(&found[1]).decode_utf8_lossy());
            }
        }
    }

    /// As [`Self::hide`], for a value that is known to be a password, however short or plain it is.
    pub fn hide_password(&mut self, value: &str) {
        self.hide(value.as_bytes());
        if !value.trim().is_empty() && self.spellings.insert(value.trim().into()) {
            self.finder.take();
        }
    }

    /// Hides a Helm value and, if it is a list or a map, each text in it.
    pub fn hide_helm_value(&mut self, value: &str) {
        self.hide(value.as_bytes());
        match serde_json::from_str(value) {
            Ok(json) => self.hide_leaves(&json),
            // Helm reads `{a,b}` as a list. Its users also write `--set a=1,b=2`.
            Err(_) if value.contains([',', '{']) => {
                for item in value.trim_matches(['{', '}']).split(',') {
                    self.hide(item.split_once('=').map_or(item, |(_, text)| text).as_bytes());
                }
            }
            Err(_) => {}
        }
    }

    /// Exempts a name from redaction. If a password is `postgres`, redacting it would garble pod names and so
    /// reveal it.
    pub fn spare(&mut self, name: &str) {
        if self.names.insert(name.into()) {
            self.finder.take();
        }
    }

    /// The text, with one mark for each stretch of it that is secret.
    pub fn clear(&self, text: &str) -> String {
        let finder = self.finder.get_or_init(|| {
            let mut builder = AhoCorasick::builder();
            // This kind is the quickest to build.
            builder.kind(Some(AhoCorasickKind::NoncontiguousNFA));
            builder.build(self.spellings.difference(&self.names)).ok()
        });
        let Some(finder) = finder else { return MARK.into() };
        // Secrets may overlap, and hiding only the first would leave the end of the other.
        let mut found: Vec<_> = finder.find_overlapping_iter(text).map(|one| one.range()).collect();
        found.retain(|at| {
            at.len() >= SHORTEST_WITHIN_A_WORD
                || !(text[..at.start].ends_with(char::is_alphanumeric)
                    || text[at.end..].starts_with(char::is_alphanumeric))
        });
        found.sort_by_key(|at| at.start);
        let (mut cleared, mut done) = (String::new(), 0);
        for at in found {
            if at.start >= done {
                cleared.extend([&text[done..at.start], MARK]);
            }
            done = done.max(at.end);
        }
        cleared + &text[done..]
    }

    fn hide_leaves(&mut self, json: &Value) {
        match json {
            Value::String(text) => self.hide(text.as_bytes()),
            Value::Array(items) => items.iter().for_each(|item| self.hide_leaves(item)),
            Value::Object(map) => map.values().for_each(|item| self.hide_leaves(item)),
            other => self.add(&other.to_string()),
        }
    }

    /// Hides text as it is, and as JSON and URLs spell it.
    fn hide_text(&mut self, text: &str) {
        const RESERVED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        if text.len() > LONGEST_ENCODED {
            return;
        }
        let json = Value::from(text).to_string();
        let json = &json[1..json.len() - 1];
        // Go's encoder escapes these three as well.
        let of_go = json.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
        let in_url = utf8_percent_encode(text, RESERVED).to_string();
        [text, json, &of_go, &in_url].into_iter().for_each(|spelling| self.add(spelling));
    }

    /// Hides a value's base64, also within that of a longer text such as `user:password`.
    fn hide_encoded(&mut self, value: &[u8]) {
        if !(SHORTEST..=LONGEST_ENCODED).contains(&value.len()) {
            return;
        }
        self.add(&BASE64_STANDARD.encode(value));
        for before in (0..3).filter(|_| value.len() >= SHORTEST_WITHIN_A_WORD) {
            let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], value].concat());
            // The letters at each end depend on the bytes beside the value.
            self.add(&encoded[(before * 8).div_ceil(6)..(before + value.len()) * 8 / 6]);
        }
    }

    fn add(&mut self, spelling: &str) {
        if !is_trivial(spelling) && self.spellings.insert(spelling.into()) {
            self.finder.take();
        }
    }
}

fn is_trivial(text: &str) -> bool {
    text.len() < SHORTEST
        || is_harmless(text)
        || ["yes", "off"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn is_token(word: &str) -> bool {
    word.len() >= 7 && word.contains(char::is_alphabetic) && word.contains(char::is_numeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hiding(values: &[&str]) -> Redactor {
        let mut redactor = Redactor::default();
        values.iter().for_each(|value| redactor.hide(value.as_bytes()));
        redactor
    }

    #[test]
    fn a_secret_is_hidden_in_each_spelling() {
        let redactor =
            hiding(&["p\"a&ss word", "first line\n  second line\n}\n", "pg://u:s%40lty@db"]);
        for spelling in [
            "p\"a&ss word",
            r#"p\"a&ss word"#,
            r#"p\"a\u0026ss word"#,
            "p%22a%26ss%20word",
            "cCJhJnNzIHdvcmQ=",
            "second line",
            "s@lty",
        ] {
            assert_eq!(redactor.clear(&format!("é {spelling} }}")), "é [secret] }");
        }
        for user in ["a", "ab", "abc"] {
            let header = BASE64_STANDARD.encode(format!("{user}:p\"a&ss word"));
            let left = redactor.clear(&header).replace(MARK, "");
            assert!(left.len() <= 10, "{left}");
        }
    }

    #[test]
    fn no_part_is_left_of_secrets_that_overlap() {
        let redactor = hiding(&["abcdefg", "defghijk", "abcdefg-and-more"]);
        assert_eq!(redactor.clear("abcdefghijk abcdefg-and-more"), "[secret] [secret]");
    }

    #[test]
    fn trivial_values_and_names_do_not_shred_a_log() {
        let mut redactor = hiding(&["1", "true", "", "200", "no", "app", "postgres"]);
        redactor.spare("postgres");
        let log = "postgres-1 is happy: true, no 200 errors";
        assert_eq!(redactor.clear(log), log);
        assert_eq!(redactor.clear("user=app"), "user=[secret]");
    }

    #[test]
    fn each_text_in_a_list_or_a_config_is_hidden() {
        let mut redactor = hiding(&["[db]\npassword = \"hunter22\"\n"]);
        for value in [r#"{"a": ["first", 12345]}"#, "{second,third}", "1,b=fourth"] {
            redactor.hide_helm_value(value);
        }
        let cleared = redactor.clear("first 12345 second third fourth hunter22");
        assert_eq!(cleared, [MARK; 6].join(" "));
    }
}
