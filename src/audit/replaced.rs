//! Finds the manifests that a later one of the same name replaces, as when two environments are audited at once.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::cluster::Unread;
use super::objects::{Meta, Object, Origin};

#[derive(Default)]
pub struct Replaced {
    hasher: RandomState,
    /// By object, the hash of all but its metadata.
    latest: HashMap<String, (u64, Origin)>,
    /// Files that come from a cluster. To put a manifest over one is a way to try a change.
    dumps: HashSet<Arc<str>>,
    found: Vec<(Origin, Unread)>,
}

impl Replaced {
    pub fn see(&mut self, object: &mut Object) {
        let Some(origin) = object.meta().origin.clone() else { return };
        if matches!(object, Object::Pod(_) | Object::Node(_)) {
            self.dumps.insert(origin.file);
            return;
        }
        let (id, meta) = (object.id(), std::mem::take(object.meta()));
        let hash = self.hasher.hash_one(&*object);
        if let Some((_, earlier)) =
            self.latest.insert(id.clone(), (hash, origin.clone())).filter(|one| one.0 != hash)
        {
            let why = format!(
                "another of this name, at {}:{}, replaces it; audit the two apart",
                origin.file, origin.line
            );
            let meta = Meta { origin: Some(earlier.clone()), ..meta.clone() };
            self.found.push((earlier, Unread { id, meta, why }));
        }
        *object.meta() = meta;
    }

    pub fn finish(self) -> impl Iterator<Item = Unread> {
        self.found
            .into_iter()
            .filter(move |(earlier, _)| !self.dumps.contains(&earlier.file))
            .map(|(_, one)| one)
    }
}
