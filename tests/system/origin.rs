//! The project as a git repository.

use crate::project::{checkout, lasting_folder, succeed};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// The `file://` URL of a repository that has the checkout's packages as they are now.
pub static URL: LazyLock<String> = LazyLock::new(|| {
    let origin = lasting_folder("origin");

    for entry in fs::read_dir(checkout()).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("Cargo.")
            || entry.path().join("Cargo.toml").exists()
        {
            copy_tree(&entry.path(), &origin.join(entry.file_name()));
        }
    }
    commit(&origin)
});

/// Makes a repository of a folder, and gives its URL.
pub fn commit(folder: &Path) -> String {
    // With a fixed date the same files make the same commit, which cargo need not fetch again.
    for step in [
        "init -q",
        "add -A",
        "-c user.name=test -c user.email=test@example.com commit -qm copy",
    ] {
        let mut git = Command::new("git");
        git.args(step.split(' '))
            .current_dir(folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.env_remove("GIT_DIR")
            .env_remove("GIT_INDEX_FILE")
            .env_remove("GIT_WORK_TREE");
        succeed(git.envs(
            ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2020-01-01T00:00:00Z")),
        ));
    }
    format!("file://{}", folder.display())
}

/// It leaves out the folders that cargo builds in, but not a module that is called `target`.
fn copy_tree(from: &Path, to: &Path) {
    if from.is_file() {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    } else if !from.join("CACHEDIR.TAG").exists() {
        for entry in fs::read_dir(from).unwrap().flatten() {
            copy_tree(&entry.path(), &to.join(entry.file_name()));
        }
    }
}
