//! The paths whose change makes cargo run the script again.

use super::Result;
use super::settings::Settings;
use std::collections::BTreeSet;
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

    /// Tells cargo the paths.
    pub fn announce(self, settings: &Settings) -> Result<()> {
        // The script's own outputs are always newer than the start of its run.
        let paths = self
            .paths
            .into_iter()
            .filter(|path| !path.starts_with(&settings.out_dir));
        let (mut watched, absent): (Vec<_>, Vec<_>) = paths.partition(|path| path.exists());
        watched.extend(stand_ins(&absent, settings)?);
        for path in watched {
            let relative = path.strip_prefix(&settings.package_dir).unwrap_or(&path);
            println!("cargo:rerun-if-changed={}", relative.display());
        }
        Ok(())
    }
}

/// What to watch in place of absent paths, since cargo reruns a script every time while one that it
/// watches is missing. This is a folder with a link to each. Cargo passes over a dangling link in a
/// watched folder, and sees a change once the link's target appears.
#[cfg(unix)]
fn stand_ins(absent: &[PathBuf], settings: &Settings) -> Result<Vec<PathBuf>> {
    let folder = settings.work_dir.join("absent");
    let link_all = || {
        std::fs::create_dir_all(&folder)?;
        super::files::retain(&folder, |_| false);
        for (number, path) in absent.iter().enumerate() {
            std::os::unix::fs::symlink(path, folder.join(number.to_string()))?;
        }
        std::fs::File::open(&folder)?.set_modified(std::time::UNIX_EPOCH)
    };
    link_all().map_err(|error| format!("cannot write {}: {error}", folder.display()))?;
    Ok(vec![folder])
}

/// On Windows a link takes a privilege, so this watches the folders in which the paths would appear.
/// The package's own is left out, as it usually holds `target`, which every build changes.
#[cfg(not(unix))]
fn stand_ins(absent: &[PathBuf], settings: &Settings) -> Result<Vec<PathBuf>> {
    let nearest = absent
        .iter()
        .filter_map(|path| path.ancestors().find(|folder| folder.is_dir()));
    let is_inner = |folder: &&Path| {
        folder.starts_with(&settings.package_dir) && *folder != settings.package_dir
    };
    let folders = BTreeSet::from_iter(nearest.filter(is_inner));
    Ok(folders.into_iter().map(Path::to_owned).collect())
}
