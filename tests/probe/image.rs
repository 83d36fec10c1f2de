#![cfg(target_os = "linux")]

use std::fs::{self, File};

use serde_json::Value;
use sha2::{Digest, Sha256};
use zonefall::cluster::agent_pod::archive::of_running_program;

#[test]
fn the_archive_holds_the_running_program_under_the_digest_that_it_claims() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let json =
        |name: &str| serde_json::from_slice::<Value>(&fs::read(path(name)).unwrap()).unwrap();
    let image = of_running_program().unwrap();
    image.write_archive(&path("image.tar")).unwrap();
    tar::Archive::new(File::open(path("image.tar")).unwrap()).unpack(&folder).unwrap();

    let manifest = &json("manifest.json")[0];
    let config = json(manifest["Config"].as_str().unwrap());
    let layer = fs::read(path(manifest["Layers"][0].as_str().unwrap())).unwrap();
    let digest: String = Sha256::digest(&layer).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(config["rootfs"]["diff_ids"][0], format!("sha256:{digest}"));
    assert_eq!(manifest["RepoTags"][0], image.name());
    assert_eq!(image.name(), format!("zonefall.invalid/agent:{}", &digest[..16]));

    tar::Archive::new(&*layer).unpack(path("root")).unwrap();
    let entry_point = format!("root{}", config["config"]["Entrypoint"][0].as_str().unwrap());
    assert!(fs::read(path(&entry_point)).unwrap() == fs::read("/proc/self/exe").unwrap());
    assert!(cfg!(target_feature = "crt-static") || path("root/lib/libc.so.6").exists());
}
