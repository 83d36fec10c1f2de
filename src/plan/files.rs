//! Which files a request names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::input::{Problem, ProblemKind, Problems, existing};

/// The files named, and the features in the folders named, each once and in a fixed order.
pub fn features(paths: &[PathBuf], problems: &mut Problems) -> Vec<PathBuf> {
    let default = [PathBuf::from("features")];
    let mut files = Vec::new();
    for path in if paths.is_empty() { &default } else { paths } {
        let problem =
            |message| Problem::new(ProblemKind::NoSteps, &path.display().to_string(), 0, message);
        if !path.exists() {
            let why = existing(Path::new(""), &path.to_string_lossy()).err();
            problems.add([problem(why.unwrap_or_else(|| "there is no such file".into()))]);
        } else if path.is_dir() {
            match walk(path) {
                Ok(found) if found.is_empty() => {
                    problems.add([problem("the folder holds no `.feature` file".into())])
                }
                Ok(found) => files.extend(found),
                Err(error) => {
                    problems.add([problem(format!("the folder cannot be read: {error}"))])
                }
            }
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    files
}

fn walk(folder: &Path) -> Result<Vec<PathBuf>, walkdir::Error> {
    // Editors and macOS leave hidden files such as `.#a.feature` and `._a.feature`.
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(visible)
    {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            // The symlink dangles or loops. If it is named as a feature, reading it reports the error.
            Err(error) => error
                .path()
                .filter(|path| !path.exists() || error.loop_ancestor().is_some())
                .map(Path::to_path_buf)
                .ok_or(error)?,
        };
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("feature"))
            && !is_hidden
            && !path.is_dir()
        {
            found.push(path);
        }
    }
    Ok(found)
}
