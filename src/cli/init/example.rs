//! The reference stack, its topologies, its config and its features, as they are in the repository.

use std::path::Path;

use include_dir::{Dir, include_dir};

use super::Files;

static FOLDERS: [(&str, Dir); 4] = [
    ("features", include_dir!("$CARGO_MANIFEST_DIR/features")),
    ("kind-configs", include_dir!("$CARGO_MANIFEST_DIR/kind-configs")),
    ("promises", include_dir!("$CARGO_MANIFEST_DIR/promises")),
    ("stack", include_dir!("$CARGO_MANIFEST_DIR/stack")),
];

static SINGLES: [(&str, &[u8]); 3] = [
    ("zonefall.yaml", include_bytes!("../../../zonefall.yaml")),
    ("docs/zonefall.schema.json", include_bytes!("../../../docs/zonefall.schema.json")),
    ("scripts/raise-and-repair", include_bytes!("../../../scripts/raise-and-repair")),
];

pub fn example() -> Files {
    let mut files: Files =
        SINGLES.iter().map(|(path, bytes)| (path.into(), bytes.to_vec())).collect();
    let mut folders: Vec<_> = FOLDERS.iter().map(|(root, dir)| (Path::new(root), dir)).collect();
    while let Some((root, dir)) = folders.pop() {
        files.extend(dir.files().map(|file| (root.join(file.path()), file.contents().to_vec())));
        folders.extend(
            dir.dirs().filter(|dir| !dir.path().ends_with("__pycache__")).map(|dir| (root, dir)),
        );
    }
    files
}
