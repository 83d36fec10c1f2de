//! Finds the files that were named, and tells JSON from YAML.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::json::{Reader, Sink, documents};
use super::{ReadError, yaml};

/// Room for `kubectl get -o json` of a cluster at Kubernetes' own limits.
const MOST_JSON: u64 = 4 << 30;
/// YAML takes far longer to read, and far more memory.
const MOST_YAML: u64 = 64 << 20;

/// Hands over the objects in files and folders. `-` is standard input.
pub fn read_all(paths: &[PathBuf], sink: &mut impl Sink) -> Result<(), ReadError> {
    find(paths)?.iter().try_for_each(|path| read(path, sink))
}

/// The files that were named, and those in the folders that were.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>, ReadError> {
    let mut files = Vec::new();
    for path in paths {
        if path.as_os_str() == "-" || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        };
        for entry in walk.filter_entry(shown) {
            let entry = entry.map_err(|error| ReadError::new(&name(path), None, error))?;
            let extension = entry.path().extension().unwrap_or_default();
            let known =
                ["yaml", "yml", "json"].iter().any(|one| extension.eq_ignore_ascii_case(one));
            if known && entry.file_type().is_file() {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
}

/// What to call a file in a message.
pub fn name(path: &Path) -> String {
    if path.as_os_str() == "-" { "stdin".into() } else { path.display().to_string() }
}

fn read(path: &Path, sink: &mut impl Sink) -> Result<(), ReadError> {
    let file = name(path);
    let bytes = bytes(path).map_err(|error| ReadError::new(&file, None, error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut not_json = None;
    if text.trim_start().starts_with(['{', '[']) {
        match documents(&text) {
            Ok(all) => return Reader::new(&file, &text, 1).read(&all, sink),
            Err(error) => {
                not_json =
                    Some((error.is_eof(), Reader::new(&file, &text, 1).error(&text, "", &error)))
            }
        }
    }
    // YAML's flow style starts as JSON does, so what is not JSON may still be YAML.
    let named_json = path.extension().is_some_and(|extension| extension == "json");
    let hopeless = |(cut_short, _): &(bool, _)| *cut_short || text.len() as u64 > MOST_YAML;
    if let Some((_, error)) = not_json.take_if(|failure| hopeless(failure)) {
        return Err(error);
    }
    let converted = yaml::to_json(&file, &text);
    for (line, json) in
        converted.map_err(|error| not_json.filter(|_| named_json).map_or(error, |json| json.1))?
    {
        let mut reader = Reader::new(&file, &json, line);
        let all = documents(&json).map_err(|error| reader.error(&json, "", &error))?;
        reader.read(&all, sink)?;
    }
    Ok(())
}

/// A file's bytes, up to the limit for the format that its start shows.
pub fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let (mut source, size): (Box<dyn Read>, _) = if path.as_os_str() == "-" {
        (Box::new(io::stdin()), 0)
    } else {
        (Box::new(File::open(path)?), path.metadata()?.len())
    };
    let mut bytes = Vec::new();
    source.by_ref().take(4096).read_to_end(&mut bytes)?;
    let json = encoding_rs::UTF_8.decode(&bytes).0.trim_start().starts_with(['{', '[']);
    let (most, limit) = match json {
        true => (MOST_JSON, "4 GiB of JSON; narrow it, or audit the live cluster"),
        false => (MOST_YAML, "64 MiB of YAML; use JSON, which may be larger"),
    };
    if size <= most {
        bytes.reserve_exact(size as usize);
        source.take(most + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > most {
        return Err(io::Error::other(format!("it is larger than the limit of {limit}")));
    }
    Ok(bytes)
}
