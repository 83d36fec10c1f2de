//! Refuses unrendered Helm templates and kustomizations, which differ from what would be applied.

use std::path::Path;

use super::{ReadError, files};

/// The keys by which a kustomization changes or adds what the audit reads.
const CHANGES: [&str; 6] =
    ["patches", "replicas", "components", "replacements", "transformers", "helmCharts"];

/// Fails for a chart's template, and for a kustomization that does more than list its files.
pub fn refuse(path: &Path) -> Result<(), ReadError> {
    let first_line = |wanted: &dyn Fn(&str) -> bool| {
        let bytes = files::bytes(path).ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.lines().position(wanted)? + 1)
    };
    let refuse = |line, what, command, folder: &Path| {
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder }.display();
        let message =
            format!("this is {what}, so render it first: {command} {folder} | zonefall audit -f -");
        Err(ReadError::new(&files::name(path), Some(line), message))
    };
    let mut templates = path.ancestors().filter(|folder| folder.ends_with("templates"));
    let chart =
        templates.find_map(|one| one.parent().filter(|one| one.join("Chart.yaml").is_file()));
    if let Some(chart) = chart
        && let Some(line) = first_line(&|line| line.contains("{{"))
    {
        // A subchart is rendered with the chart that holds it.
        let top = chart.ancestors().filter(|one| one.join("Chart.yaml").is_file()).last();
        return refuse(line, "a Helm template", "helm template", top.unwrap_or(chart));
    }
    if path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
        && let Some(line) = first_line(&|line| CHANGES.iter().any(|key| line.starts_with(key)))
    {
        let what = "a kustomization that changes its resources";
        return refuse(line, what, "kubectl kustomize", path.parent().unwrap_or(path));
    }
    Ok(())
}
