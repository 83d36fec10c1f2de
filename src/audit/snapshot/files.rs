//! Finds the files that were named, and tells JSON from YAML.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::json::{Reader, Sink, documents};
use super::{ReadError, chatter, save, unrendered, yaml};
use crate::audit::objects::{Digest, Object};

/// Room for `kubectl get -o json` of a cluster at Kubernetes' own limits.
const MOST_JSON: u64 = 4 << 30;
/// YAML takes far longer to read, and far more memory.
const MOST_YAML: u64 = 64 << 20;
const YAML_LIMIT: &str = "64 MiB of YAML; use JSON, which may be larger";

/// Passes `sink` the objects in files and folders. `-` is standard input.
pub fn read_all(paths: &[PathBuf], namespace: &str, sink: &mut impl Sink) -> Result<(), ReadError> {
    let files = find(paths)?;
    files.iter().try_for_each(|path| unrendered::refuse(path))?;
    files.iter().try_for_each(|path| read(path, namespace, sink))
}

/// The named files, and the YAML and JSON files under the named folders.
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

fn read(path: &Path, namespace: &str, sink: &mut impl Sink) -> Result<(), ReadError> {
    let file = name(path);
    let bytes = bytes(path).map_err(|error| ReadError::new(&file, None, error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let text = chatter::blank(&file, &text)?;
    if text.lines().next() == Some(save::THIN) {
        let mut digest = Digest { of: "Snapshot".into(), thin: true, ..Digest::default() };
        digest.metadata.name = "earlier-version".into();
        sink(Object::ZonefallDigest(Box::new(digest)));
    }
    let named_json = path.extension().is_some_and(|extension| extension == "json");
    let parsed = parse(&file, namespace, &text, named_json, sink);
    parsed.map_err(|error| chatter::blame(&file, &text).unwrap_or(error))
}

fn parse(
    file: &str,
    namespace: &str,
    text: &str,
    named_json: bool,
    sink: &mut impl Sink,
) -> Result<(), ReadError> {
    let mut not_json = None;
    if is_json(text) {
        let mut reader = Reader::new(file, namespace, text, 1);
        match documents(text) {
            Ok(all) => return reader.read(&all, sink),
            Err(error) => not_json = Some((error.is_eof(), reader.error(text, "", &error))),
        }
    }
    // YAML's flow style starts as JSON does, so what is not JSON may still be YAML.
    let too_large = text.len() as u64 > MOST_YAML;
    if let Some((_, error)) = not_json.take_if(|(cut_short, _)| *cut_short || too_large) {
        return Err(error);
    }
    if too_large {
        return Err(ReadError::new(
            file,
            None,
            format!("it is larger than the limit of {YAML_LIMIT}"),
        ));
    }
    let converted = yaml::to_json(file, text);
    for (line, json) in
        converted.map_err(|error| not_json.filter(|_| named_json).map_or(error, |json| json.1))?
    {
        let mut reader = Reader::new(file, namespace, &json, line);
        let all = documents(&json).map_err(|error| reader.error(&json, "", &error))?;
        reader.read(&all, sink)?;
    }
    Ok(())
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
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
    let start = encoding_rs::UTF_8.decode(&bytes).0;
    let json = is_json(&start) || start.contains("\n{");
    let (most, limit) = match json {
        true => (MOST_JSON, "4 GiB of JSON; narrow it, or audit the live cluster"),
        false => (MOST_YAML, YAML_LIMIT),
    };
    if size <= most {
        let no_room =
            |_| io::Error::other(format!("there is not enough memory for its {} MiB", size >> 20));
        bytes.try_reserve_exact(size as usize).map_err(no_room)?;
        source.take(most + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > most {
        return Err(io::Error::other(format!("it is larger than the limit of {limit}")));
    }
    Ok(bytes)
}
