//! File operations whose errors name the file.

use super::Result;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .map_err(|error| format!("cannot create {}: {error}", folder.display()))
}

/// The one name of a file or a folder. On Windows it has no `\\?\` in front unless it needs one,
/// since other programs refuse such paths and `strip_prefix` does not see through them.
pub fn canonical(path: &Path) -> Result<PathBuf> {
    dunce::canonicalize(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The current folder, in the form that [`canonical`] paths start with.
pub fn current_folder() -> &'static Path {
    static HERE: LazyLock<PathBuf> =
        LazyLock::new(|| canonical(Path::new(".")).unwrap_or_default());
    &HERE
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Replaces a file in one step, so that no reader sees part of it.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    static WRITES: AtomicUsize = AtomicUsize::new(0);
    let serial = WRITES.fetch_add(1, Ordering::Relaxed);
    let partial = path.with_extension(format!("{}-{serial}.partial", std::process::id()));
    let written = fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, path));
    written.map_err(|error| {
        let _ = fs::remove_file(&partial);
        format!("cannot write {}: {error}", path.display())
    })
}

/// As [`write()`], for a file of the user's, which keeps its permissions.
pub fn overwrite(path: &Path, bytes: &[u8]) -> Result<()> {
    let failed = |error| format!("cannot write {}: {error}", path.display());
    let permissions = fs::metadata(path).map_err(failed)?.permissions();
    write(path, bytes)?;
    fs::set_permissions(path, permissions).map_err(failed)
}

/// Removes the files of a folder whose names `keep` refuses. One that stays does no harm.
pub fn retain(folder: &Path, keep: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !keep(&entry.file_name().to_string_lossy()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
