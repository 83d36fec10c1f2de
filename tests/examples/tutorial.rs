//! The tutorial, followed to the letter.

use std::path::Path;
use std::process::Command;

use crate::example::copy_of_all;
use crate::support::{ROOT, stdout};

/// The page's blocks as a script. One that is not `sh` is a file, which its first line names.
fn script() -> String {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap();
    let block = |block: &str| match block.split_once('\n').unwrap() {
        ("sh", commands) => commands.replace("# exits with 1", "&& exit 9 || [ $? = 1 ]"),
        (_, text) => {
            let name = text.lines().next().unwrap().strip_prefix("# ").unwrap();
            format!("mkdir -p $(dirname {name})\ncat >{name} <<'END'\n{text}END\n")
        }
    };
    page.split("```").skip(1).step_by(2).map(block).collect()
}

fn follow(script: &str) -> tempfile::TempDir {
    let clone = copy_of_all();
    let bin = Path::new(env!("CARGO_BIN_EXE_zonefall")).parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    stdout(Command::new("bash").args(["-ec", script]).current_dir(&clone).env("PATH", path));
    clone
}

#[test]
fn its_files_pass_check() {
    let script = script();
    let (before, _) = script.split_once("zonefall up").unwrap();
    assert!(before.ends_with("zonefall check\n"));
    follow(before);
}

#[test]
#[ignore = "needs a cluster"]
fn it_fails_shows_why_and_then_passes() {
    let clone = follow(&script());
    let page = std::fs::read_to_string(clone.path().join("shop/before/report.html")).unwrap();
    assert!(page.contains("durable=false") && page.contains("Audit "), "{page}");
}
