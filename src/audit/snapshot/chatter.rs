//! Strips the messages that kubectl, Helm and helmfile print, which a redirection saves with a dump.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::ReadError;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a constant")
}

/// Lines that are safe to drop. None can be part of an object, whose text is indented.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?i:warn(?:ing)?)\b[:\[ ]|[IWE]\d{4} \d\d:|\w+\.go:\d+: |(?:time|level)=|Flag --",
        r"|(?:Pulled|Digest): |No resources found|Cluster info dumped|Adding repo |Pulling ",
        r#"|Building dependency |Templating release=|"[^"]+" (?:has been added|already exists)"#,
        r"|Hang tight |\.\.\.Successfully got |Update Complete|Saving \d+ charts|Downloading ",
        r"|Deleting outdated charts)",
    ))
});
static FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:Error from server|Unable to connect |(?:error|Error): \w+ \w)"));
/// The start of JSON, or of a Kubernetes object in YAML.
static START: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[{\[]|---|- |(?:apiVersion|kind|items|metadata):)"));
/// What other YAML may start with.
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:[\s%]|["']?[a-z][\w./-]*["']?:)"#));

/// Replaces warnings, and the logs in `kubectl cluster-info dump`, with empty lines.
pub fn blank<'a>(file: &str, text: &'a str) -> Result<Cow<'a, str>, ReadError> {
    let (mut kept, mut from, mut end, mut in_log) = (String::new(), 0, 0, false);
    for (at, line) in text.split_inclusive('\n').enumerate() {
        let start = end;
        end += line.len();
        in_log |= line.starts_with("==== START logs for container ");
        if !in_log && line.starts_with([' ', '{', '}']) {
            continue;
        }
        if !in_log && FAILURE.is_match(line) {
            let message = "the program that made this dump printed an error here, so objects may \
                be missing; fix that, and make the dump again";
            return Err(ReadError::new(file, Some(at + 1), message));
        }
        if in_log || HARMLESS.is_match(line) {
            let room = kept.try_reserve(text.len() - from + 1);
            room.map_err(|_| ReadError::new(file, None, "there is not enough memory to read it"))?;
            kept.extend([&text[from..start], "\n"]);
            from = end;
        }
        // If a log has no final line break, the END marker is in the middle of a line.
        in_log &= !line.contains("==== END logs for container ");
    }
    if in_log {
        return Err(ReadError::new(file, None, "it ends inside a pod's log, so it was cut short"));
    }
    Ok(if from == 0 { text.into() } else { (kept + &text[from..]).into() })
}

/// Explains a parse failure by a stray line above the objects, if there is one.
pub fn blame(file: &str, text: &str) -> Option<ReadError> {
    let said = |(_, line): &(usize, &str)| !line.trim().is_empty() && !line.starts_with('#');
    let mut lines = text.lines().enumerate().filter(said);
    let (at, first) = lines.next().filter(|(_, first)| !START.is_match(first))?;
    let (_, start) = lines.find(|(_, line)| START.is_match(line))?;
    let message = "this line is not part of the objects below it; if a program printed it as a \
        warning, leave its standard error out of the dump";
    (!KEY.is_match(first) || start.starts_with('{'))
        .then(|| ReadError::new(file, Some(at + 1), message))
}
