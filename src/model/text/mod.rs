//! Text for people. Names and log lines come from files and clusters, and may hold anything.

mod quote;
mod redactor;

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use quote::{
    LEFT_OUT, command_line, is_harmless, is_name_like, recorded_line, tool_line, without_logins,
    without_values,
};
pub use redactor::Redactor;

/// Makes text one line. Escapes characters that control a terminal, reorder text, break XML or are invisible.
pub fn line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let steers = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let hides = matches!(c, '\u{200b}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        if c.is_control() || steers || hides {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Like [`line()`], with spaces for tabs.
pub fn untabbed(text: &str) -> String {
    line(&text.replace('\t', "    "))
}

/// Like [`untabbed`], but it keeps the line breaks of a log or an event list.
pub fn block(text: &str) -> String {
    text.lines().map(untabbed).collect::<Vec<_>>().join("\n")
}

/// A file's path as that of a URI.
pub fn uri_path(path: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');
    utf8_percent_encode(path, RESERVED).to_string()
}

/// `1 zone`, `3 zones`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Bytes as hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The edit distance between two words, ignoring case.
pub fn typos(typed: &str, meant: &str) -> usize {
    // The distance is quadratic, and text this far apart in length is no near miss.
    match typed.len().abs_diff(meant.len()) {
        apart if apart > 40 => apart,
        _ => strsim::osa_distance(&typed.to_lowercase(), &meant.to_lowercase()),
    }
}
