//! Compiled objects, kept between runs of the script.

use super::settings::Settings;
use super::{Result, files};
use halide_core::ir::{Set, StableHasher};
use halide_core::manifest::{self, Record};
use std::fs;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// How many entries that the last run did not use are kept, so that undoing an edit is quick.
const SPARE_ENTRIES: usize = 256;

pub struct Cache {
    folder: PathBuf,
    /// Whether the user named the folder. Other builds may then need any entry, so none is removed.
    is_shared: bool,
    /// The keys of this run.
    used: Mutex<Set<String>>,
}

/// A short name for a value.
pub fn digest(value: &impl Hash) -> String {
    let mut hasher = StableHasher::default();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

impl Cache {
    pub fn open(settings: &Settings) -> Result<Cache> {
        let folder = settings
            .cache_dir
            .clone()
            .unwrap_or_else(|| settings.work_dir.join("cache"));
        files::create_folder(&folder)?;
        let (is_shared, used) = (settings.cache_dir.is_some(), Mutex::default());
        Ok(Cache {
            folder,
            is_shared,
            used,
        })
    }

    /// `None` also for an entry that is damaged, or that holds another key's value.
    pub fn get<T: Record>(&self, key: &str) -> Option<T> {
        self.mark_used(key);
        let (stored_key, value): (String, T) =
            manifest::decode(&fs::read(self.folder.join(key)).ok()?).ok()?;
        (stored_key == key).then_some(value)
    }

    pub fn put<T: Record + Clone>(&self, key: &str, value: &T) -> Result<()> {
        self.mark_used(key);
        files::write(
            &self.folder.join(key),
            &manifest::encode(&(key.to_owned(), value.clone())),
        )
    }

    fn mark_used(&self, key: &str) {
        self.used
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(key.to_owned());
    }

    /// Removes all but the newest [`SPARE_ENTRIES`] of the entries that this run did not use.
    pub fn prune(self) {
        if self.is_shared {
            return;
        }
        let used = self
            .used
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut spare: Vec<_> = entries
            .filter(|entry| !used.contains(&*entry.file_name().to_string_lossy()))
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        spare.sort();
        for (_, path) in spare.iter().rev().skip(SPARE_ENTRIES) {
            let _ = fs::remove_file(path);
        }
    }
}
