//! A config and features for a real install of NVCF.

use anyhow::Result;
use include_dir::{Dir, include_dir};
use serde_json::json;

use super::{CONFIG, Files};

static FEATURES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples/nvcf/features");

pub fn nvcf(context: Option<&str>, agent_image: Option<&str>) -> Result<Files> {
    let mut config = include_str!("../../../examples/nvcf/zonefall.yaml").to_owned();
    for (section, key, value) in [("cluster", "context", context), ("agent", "image", agent_image)]
    {
        if let Some(value) = value {
            config += &serde_saphyr::to_string(&json!({section: {key: value}}))?;
        }
    }
    let folder = std::path::Path::new("features");
    let features = FEATURES.files().map(|file| (folder.join(file.path()), file.contents().into()));
    Ok(features.chain([(CONFIG.into(), config.into())]).collect())
}
