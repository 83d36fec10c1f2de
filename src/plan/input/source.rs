//! A feature or config file, with an index of its lines.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Excerpt, Problem, ProblemKind, did_you_mean, nearest};
use crate::model::text::{LEFT_OUT, without_values};

const MAX_BYTES: u64 = 1 << 20;

/// A file's text, with no byte order mark and with `\n` for every line end.
pub struct Source {
    /// The path as the user gave it.
    pub name: String,
    pub text: String,
    /// Where each line starts in `text`.
    starts: Vec<usize>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
        Self { name: name.into(), starts: starts.collect(), text }
    }

    /// Reads a file. Any failure becomes a problem of this `kind`.
    pub fn read(path: &Path, kind: ProblemKind) -> Result<Self, Problem> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Problem::new(kind, &name, 0, format!("cannot be read: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Problem::new(kind, &name, 1, "the file is over the limit of 1 MiB"));
        }
        let bad_at = match str::from_utf8(&bytes) {
            Ok(text) => match text.find('\0') {
                None => return Ok(Self::new(&name, text)),
                Some(at) => at,
            },
            Err(error) => error.valid_up_to(),
        };
        let line = bytes[..bad_at].split(|&byte| byte == b'\n').count();
        let problem = Problem::new(kind, &name, line, "the file is not UTF-8 text");
        Err(problem.with_help("save it with the encoding UTF-8"))
    }

    /// The absolute path of the folder that the file is in.
    pub fn dir(&self) -> PathBuf {
        let path = std::path::absolute(&self.name).unwrap_or_else(|_| self.name.clone().into());
        path.parent().map(Path::to_path_buf).unwrap_or_default()
    }

    /// The number, from 1, of the line that holds this byte, and where that line starts.
    pub fn locate(&self, offset: usize) -> (usize, usize) {
        let line = self.starts.partition_point(|&start| start <= offset);
        (line, self.starts[line - 1])
    }

    /// The text of a line, counted from 1.
    pub fn line(&self, line: usize) -> &str {
        let start = self.starts.get(line.wrapping_sub(1));
        start.and_then(|&start| self.text[start..].lines().next()).unwrap_or_default()
    }

    /// A problem that points at `part` of a line, or at all of it if `part` is not there.
    pub fn problem(
        &self,
        kind: ProblemKind,
        line: usize,
        part: &str,
        message: impl Into<String>,
    ) -> Problem {
        let (text, part) = (&quotable(self.line(line).trim_end()), &quotable(part));
        let part = if !part.is_empty() && text.contains(part) { part } else { text.trim_start() };
        let (before, after) = text.split_once(part).unwrap_or_default();
        let problem = Problem::new(kind, &self.name, line, message);
        if text.is_empty() { problem } else { problem.showing(Excerpt::new(before, part, after)) }
    }
}

/// Redacts what may be secret in a line. Every cell of a table row is redacted, because in a malformed row
/// any cell may hold the value.
fn quotable(line: &str) -> String {
    let Some((before, row)) = line.split_once('|') else { return without_values(line) };
    let cell =
        |cell: &str| if cell.trim().is_empty() { cell.into() } else { format!(" {LEFT_OUT} ") };
    let cells: Vec<String> = row.split('|').map(cell).collect();
    format!("{}|{}", without_values(before), cells.join("|").trim_end())
}

/// Resolves `path` against `dir`, or says why nothing is there.
pub(crate) fn existing(dir: &Path, path: &str) -> Result<PathBuf, String> {
    let full = dir.join(path);
    match full.metadata() {
        Ok(_) => Ok(full),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let siblings = full.parent().and_then(|up| Path::new(".").join(up).read_dir().ok());
            let siblings = siblings.into_iter().flatten().flatten().take(1000);
            let mut names: Vec<_> = siblings.flat_map(|e| e.file_name().into_string()).collect();
            names.sort();
            let typed = full.file_name().unwrap_or_default().to_string_lossy();
            let hint = match nearest(&typed, names.iter().map(String::as_str)) {
                _ if path.contains('\\') => "; separate folders with `/`".into(),
                Some(name) => format!("; {}", did_you_mean(name)),
                None => String::new(),
            };
            Err(format!("`{}` does not exist{hint}", full.display()))
        }
        Err(error) => Err(format!("`{}` cannot be read: {error}", full.display())),
    }
}
