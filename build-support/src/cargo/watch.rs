//! The paths whose change makes cargo run the script again.

use super::Result;
use super::settings::Settings;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Watch {
    paths: BTreeSet<PathBuf>,
}

impl Watch {
    /// Adds a file or a folder, which need not exist yet.
    pub fn add(&mut self, path: &Path) {
        self.paths.insert(path.to_owned());
    }

    pub fn announce(self, settings: &Settings) -> Result<()> {
        // The script's own outputs are always newer than the start of its run.
        let paths = self
            .paths
            .into_iter()
            .filter(|path| !path.starts_with(&settings.out_dir));
        let (mut watched, absent): (Vec<_>, Vec<_>) = paths.partition(|path| path.exists());
        let folder = settings.work_dir.join("absent");
        let is_linked = link_to_absent(&folder, &absent);
        if is_linked.map_err(|error| format!("cannot write {}: {error}", folder.display()))? {
            watched.push(folder);
        }
        for path in watched {
            let relative = path.strip_prefix(&settings.package_dir).unwrap_or(&path);
            println!("cargo:rerun-if-changed={}", relative.display());
        }
        Ok(())
    }
}

/// Cargo reruns a script every time while a path that it watches is missing. But in a watched
/// folder it passes over a dangling link, until the link's target appears.
#[cfg(unix)]
fn link_to_absent(folder: &Path, absent: &[PathBuf]) -> io::Result<bool> {
    std::fs::create_dir_all(folder)?;
    super::files::retain(folder, |_| false);
    for (number, path) in absent.iter().enumerate() {
        std::os::unix::fs::symlink(path, folder.join(number.to_string()))?;
    }
    std::fs::File::open(folder)?.set_modified(std::time::UNIX_EPOCH)?;
    Ok(true)
}

#[cfg(not(unix))]
fn link_to_absent(_: &Path, _: &[PathBuf]) -> io::Result<bool> {
    Ok(false)
}
