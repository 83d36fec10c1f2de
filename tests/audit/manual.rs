//! The manual's table of rules says what the code does. `UPDATE_DOCS=1` rewrites it.

use zonefall::audit::Rule;

const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --test audit manual -->\n\n";

#[test]
fn the_rules_are_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/audit.md");
    let text = std::fs::read_to_string(path).unwrap();
    let prose = text.split_once(MARK).unwrap().0;
    let mut current =
        format!("{prose}{MARK}| Rule | Severity | Fires when | Fix |\n| --- | --- | --- | --- |\n");
    for rule in Rule::ALL {
        let cells =
            [&format!("`{}`", rule.name()), rule.severity().name(), rule.description(), rule.fix()];
        current += &format!("| {} |\n", cells.join(" | "));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(text == current, "docs/audit.md is stale; see its comment");
}
