//! The agent's image, made from the running program, so that a kind cluster needs no registry.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::model::text::hex;

/// The libraries that glibc before 2.34 loads for a DNS lookup. `ldd` does not list them.
const RESOLVER: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

/// Where distributions keep their certificate authorities. The image uses the first.
const ROOTS: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// An image of one layer whose entry point is zonefall.
#[derive(Debug)]
pub struct Image {
    name: String,
    /// For each absolute path in the image, the file that goes there.
    files: BTreeMap<PathBuf, PathBuf>,
    layer_digest: String,
}

/// Describes the image of this very program. It reads the whole executable, so it blocks.
pub fn of_running_program() -> Result<Image> {
    ensure!(cfg!(target_os = "linux"), "only Linux can make the agent's image; set `agent.image`");
    // This stays the running program even when a build replaces the file.
    let program = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    let mut files = libraries(&program)?;
    files.insert("/zonefall".into(), program);
    if let Some(roots) = ROOTS.iter().map(PathBuf::from).find(|path| path.exists()) {
        files.insert(ROOTS[0].into(), roots);
    }
    let mut hasher = Hasher(Sha256::new());
    write_layer(&files, &mut hasher)?;
    let layer_digest = hex(&hasher.0.finalize());
    let name = format!("zonefall.invalid/agent:{}", &layer_digest[..16]);
    Ok(Image { name, files, layer_digest })
}

impl Image {
    /// The name changes with the content, and its `.invalid` registry can never be pulled from.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Writes what `docker save` would, for `kind load image-archive`.
    pub fn write_archive(&self, path: &Path) -> Result<()> {
        self.archive(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn archive(&self, path: &Path) -> Result<()> {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let config = serde_json::to_vec(&json!({
            "architecture": architecture,
            "os": "linux",
            "config": {
                "Entrypoint": ["/zonefall"],
                "User": "65532:65532",
                "Env": ["LD_LIBRARY_PATH=/lib"],
            },
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", self.layer_digest)]},
        }))?;
        let config_name = format!("{}.json", hex(&Sha256::digest(&config)));
        let layer_name = format!("{}.tar", self.layer_digest);
        let manifest = serde_json::to_vec(
            &json!([{"Config": config_name, "RepoTags": [self.name], "Layers": [layer_name]}]),
        )?;

        let mut archive = tar::Builder::new(BufWriter::new(File::create(path)?));
        archive.append_data(&mut header(config.len() as u64), config_name, &*config)?;
        archive.append_data(&mut header(manifest.len() as u64), "manifest.json", &*manifest)?;
        let mut layer_header = header(0);
        let mut layer = archive.append_writer(&mut layer_header, layer_name)?;
        write_layer(&self.files, &mut layer)?;
        layer.finish()?;
        Ok(archive.into_inner()?.flush()?)
    }
}

fn libraries(program: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let mut files = BTreeMap::new();
    if cfg!(target_feature = "crt-static") {
        return Ok(files);
    }
    let ldd = Command::new("ldd").arg(program).output().context("cannot run `ldd`")?;
    ensure!(ldd.status.success(), "`ldd` failed: {}", String::from_utf8_lossy(&ldd.stderr).trim());
    for line in String::from_utf8_lossy(&ldd.stdout).lines() {
        // `name => path (address)` for a library, `path (address)` for the loader.
        let Some((line, _)) = line.trim().rsplit_once(" (") else { continue };
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        let path = Path::new(path);
        if path.is_absolute() {
            files.insert(Path::new("/lib").join(name), path.to_owned());
        }
        if name == "libc.so.6" {
            let beside =
                RESOLVER.map(|name| (Path::new("/lib").join(name), path.with_file_name(name)));
            files.extend(beside.into_iter().filter(|(_, path)| path.exists()));
        }
    }
    Ok(files)
}

fn write_layer(files: &BTreeMap<PathBuf, PathBuf>, to: impl Write) -> Result<()> {
    let mut layer = tar::Builder::new(to);
    let mut folders: Vec<_> = files.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    folders.sort();
    folders.dedup();
    for folder in folders.into_iter().filter(|folder| folder.parent().is_some()) {
        let mut header = header(0);
        header.set_entry_type(tar::EntryType::Directory);
        layer.append_data(&mut header, folder.strip_prefix("/")?, io::empty())?;
    }
    let lookups = b"hosts: files dns\n";
    layer.append_data(&mut header(lookups.len() as u64), "etc/nsswitch.conf", &lookups[..])?;
    for (inside, outside) in files {
        let file = File::open(outside).with_context(|| format!("cannot read {outside:?}"))?;
        let size = file.metadata()?.len();
        layer.append_data(&mut header(size), inside.strip_prefix("/")?, file.take(size))?;
    }
    Ok(layer.finish()?)
}

/// A tar header with fixed metadata, so that the digest depends on content alone.
fn header(size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header
}

struct Hasher(Sha256);

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
