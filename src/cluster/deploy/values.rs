//! Helm values as command-line flags.

use std::io;

use tempfile::{NamedTempFile, TempPath};

use crate::cluster::host::{Program, secret};
use crate::cluster::spec::Values;

/// Gives helm these values.
pub fn for_helm(helm: Program, values: &Values) -> io::Result<Program> {
    let (flags, files) = flags(values)?;
    Ok(helm.args(flags).keeping(files))
}

/// Passes values to `helmfile sync`, which knows only `--set` and takes Helm's other flags as one string.
pub fn for_helmfile(sync: Program, values: &Values) -> io::Result<Program> {
    let (flags, files) = flags(values)?;
    let (own, helms): (Vec<_>, Vec<_>) =
        flags.into_iter().partition(|flag| flag.starts_with("--set="));
    let passed_on = (!helms.is_empty()).then(|| format!("--sync-args={}", helms.join(" ")));
    Ok(sync.args(own).args(passed_on).keeping(files))
}

/// Text values go in private files, because they may be secrets and anybody can read a command line.
fn flags(values: &Values) -> io::Result<(Vec<String>, Vec<TempPath>)> {
    let (mut flags, mut files) = (Vec::new(), Vec::new());
    for (key, value) in values {
        secret::known().hide_helm_value(value);
        if is_text(value) {
            let file = NamedTempFile::new()?.into_temp_path();
            std::fs::write(&file, value)?;
            flags.push(format!("--set-file={key}={}", file.display()));
            files.push(file);
        } else {
            flags.push(flag(key, value));
        }
    }
    Ok((flags, files))
}

/// `--set-file` always yields a string, so a value that Helm would parse as another type must stay a flag.
fn is_text(value: &str) -> bool {
    let is_typed = ["true", "false", "null"].iter().any(|word| value.eq_ignore_ascii_case(word))
        || value == "0"
        || (value.parse::<i64>().is_ok() && !value.starts_with('0'))
        || (value.starts_with('{') && value.ends_with('}'))
        || (value.starts_with('[') && serde_json::from_str::<serde_json::Value>(value).is_ok());
    !is_typed && !value.is_empty()
}

/// Helm's flag for one value, which stays one value whatever commas it holds.
pub fn flag(key: &str, value: &str) -> String {
    match serde_json::from_str::<serde_json::Value>(value) {
        // Escape spaces, because helmfile splits its arguments at them.
        Ok(json) if value.starts_with(['[', '{']) => {
            format!("--set-json={key}={}", json.to_string().replace(' ', r"\u0020"))
        }
        _ if value.starts_with('{') && value.ends_with('}') => format!("--set={key}={value}"),
        _ => format!("--set={key}={}", value.replace('\\', r"\\").replace(',', r"\,")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_text_goes_by_a_file_and_nothing_else_does() {
        for value in ["none", "1.10", "007", "[abc", "{abc", "a,b"] {
            assert!(is_text(value), "{value}");
        }
        for value in ["60", "0", "-1", "False", "null", "", "[1]", "{a,b}"] {
            assert!(!is_text(value), "{value}");
        }
    }

    #[test]
    fn a_value_cannot_set_another_key() {
        assert_eq!(flag("a", "x,b=y"), r"--set=a=x\,b=y");
        assert_eq!(flag("list", "{p,q}"), "--set=list={p,q}");
        assert_eq!(flag("off", "[]"), "--set-json=off=[]");
        assert_eq!(flag("words", r#"["a b", 1]"#), r#"--set-json=words=["a\u0020b",1]"#);
        assert_eq!(flag("path", r"c:\d"), r"--set=path=c:\\d");
    }
}
