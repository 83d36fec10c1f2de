//! Quotes the user's input without the parts that could hold a secret.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What stands in the place of text that is left out.
pub const LEFT_OUT: &str = "…";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Whether a value cannot be a secret, whatever its key. A longer number may be a PIN.
pub fn is_harmless(value: &str) -> bool {
    let is_numeric = value.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    (is_numeric && value.len() < 4)
        || ["true", "false", "null", "[]", "{}"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether text is spelt as a name or a path is, and not as a login, a setting or a token.
pub fn is_name_like(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_./\\~".contains(c))
        && text.split(|c: char| !c.is_alphanumeric()).all(|word| word.chars().count() <= 24)
}

/// Leaves out each URL's user and password, and its query, which may be a signature.
pub fn without_logins(text: &str) -> String {
    static PARTS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [r"://\S*@", r#"(://[^\s?]*)\?[^\s'"`]+"#].map(pattern));
    let [login, query] = &*PARTS;
    query.replace_all(&login.replace_all(text, "://…@"), "$1?…").into_owned()
}

/// Leaves out what [`without_logins`] does, a login with no scheme, and the value in `key=value`.
pub fn without_values(text: &str) -> String {
    static PARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        // A word that starts with `@` is a tag, and a sentence has its labels in double quotes.
        [
            r#"(^|[\s"'`])[\w.-]+:[^\s/]\S*@(\w)"#,
            r#"((?:^|[\s'`])[^\s"'`@=]*[\w\]]=)(?:"[^"]*"|'[^']*'|[^\s"`]+)"#,
        ]
        .map(pattern)
    });
    let [login, setting] = &*PARTS;
    let text = without_logins(text);
    let shown = |found: &Captures| match found[0].ends_with("key=value") {
        true => found[0].to_owned(),
        false => format!("{}{LEFT_OUT}", &found[1]),
    };
    setting.replace_all(&login.replace_all(&text, "$1…@$2"), shown).into_owned()
}

/// Quotes the words of zonefall or one of its tools for a shell, without URLs' logins or the text
/// of a Helm value.
pub fn tool_line(words: impl IntoIterator<Item = String>) -> String {
    line(words, |_| false)
}

/// Quotes any command as [`tool_line`] does. It also leaves out the text in `NAME=text`.
pub fn command_line(words: impl IntoIterator<Item = String>) -> String {
    line(words, |word| word.contains('=') && !word.starts_with('/') && !word.contains(' '))
}

fn line(words: impl IntoIterator<Item = String>, is_setting: fn(&str) -> bool) -> String {
    let mut follows_set = false;
    let shown = words.into_iter().map(|word| {
        let is_set = word.starts_with("--set") || word.starts_with("--sync-args");
        let is_pair = std::mem::replace(&mut follows_set, is_set && !word.contains('='));
        let word = match word.split_once('=') {
            Some((flag, pair)) if is_set && !is_pair => format!("{flag}={}", key_of(pair)),
            _ if is_pair || is_setting(&word) => key_of(&word),
            _ => word,
        };
        shlex::try_quote(&without_logins(&word)).map_or_else(|_| LEFT_OUT.into(), String::from)
    });
    shown.collect::<Vec<_>>().join(" ")
}

fn key_of(pair: &str) -> String {
    match pair.split_once('=') {
        Some((_, value)) if is_harmless(value) => pair.into(),
        Some((key, _)) => format!("{key}={LEFT_OUT}"),
        None => LEFT_OUT.into(),
    }
}

/// A recorded command of zonefall's, as [`tool_line`] would quote it. Earlier versions recorded the
/// text of most values.
pub fn recorded_line(command: &str) -> String {
    match (shlex::split(command), command.split_once("--set")) {
        (_, None) => command.into(),
        (Some(words), _) => tool_line(words),
        (None, Some((before, _))) => format!("{before}{LEFT_OUT}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_its_host_and_path() {
        for (url, shown) in [
            ("see https://me:p@s/s@host/x now", "see https://…@host/x now"),
            ("'https://host/c.tgz?sig=abc'", "'https://host/c.tgz?…'"),
            ("http://host:80/x and me@example.org?", "http://host:80/x and me@example.org?"),
        ] {
            assert_eq!(without_logins(url), shown);
        }
    }

    #[test]
    fn a_message_keeps_keys_and_tags_and_loses_values() {
        for (text, shown) in [
            ("`me:p@ss@db/x` is wrong", "`…@db/x` is wrong"),
            ("with a.b=c, and d='e f' now", "with a.b=… and d=… now"),
            (r#"write "pool=a" as key=value"#, r#"write "pool=a" as key=value"#),
            ("`@topology=two` and @faults:a,@b", "`@topology=two` and @faults:a,@b"),
        ] {
            assert_eq!(without_values(text), shown);
        }
    }

    #[test]
    fn only_switches_and_short_numbers_are_shown_whatever_the_key() {
        let given =
            "zonefall --set db.pwd=a --set=k=x=y --set pin=1234 --set on=true --set n=3 --name a=b";
        let shown = "zonefall --set 'db.pwd=…' '--set=k=…' --set 'pin=…' --set 'on=true' --set 'n=3' --name 'a=b'";
        assert_eq!(recorded_line(given), shown);
        assert_eq!(recorded_line(shown), shown);
        assert_eq!(recorded_line("zonefall run --set 'a=b"), "zonefall run …");
        assert_eq!(command_line(["env", "PW=a", "x"].map(String::from)), "env 'PW=…' x");
    }
}
