//! The cache of objects is repeatable, and survives damage and sharing.

use crate::project::*;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

fn two_pipelines(name: &str, folder: &str) -> Project {
    let project = Project::in_folder(name, folder);
    project.write(
        "src/main.rs",
        &(adder("one", "1") + &adder("two", "2") + &printer(&["one", "two"])),
    );
    project
}

fn with_cache(project: &Project, arguments: &str, cache: &Path) -> Command {
    let mut command = project.cargo(arguments);
    command.env("HALIDE_CACHE_DIR", cache);
    command
}

fn contents(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap()))
        .collect()
}

#[test]
fn the_same_source_gives_the_same_objects_in_any_folder() {
    let [here, there] = ["here", "some/where else"].map(|folder| {
        let (project, cache) = (two_pipelines("repeatable", folder), TempDir::new().unwrap());
        succeed(with_cache(&project, "check", cache.path()).env_remove("HALIDE_CPUS"));
        contents(cache.path())
    });
    assert!(
        here.len() >= 6,
        "two pipelines have two functions and a library each"
    );
    assert!(here == there);
}

#[test]
fn damaged_entries_are_made_again() {
    let (project, cache) = (two_pipelines("damaged", "damaged"), TempDir::new().unwrap());
    succeed(&mut with_cache(&project, "build", cache.path()));
    let whole = contents(cache.path());
    let another = whole.values().next().unwrap();
    for (place, (name, bytes)) in whole.iter().enumerate() {
        let mut bytes = bytes.clone();
        let middle = bytes.len() / 2;
        match place % 4 {
            0 => bytes.truncate(middle),
            1 => bytes[middle] ^= 1,
            2 => bytes.clear(),
            _ => bytes = another.clone(),
        }
        fs::write(cache.path().join(name), bytes).unwrap();
    }
    project.append("src/main.rs", "// An edit.");
    let report = succeed(&mut with_cache(&project, "run -vv", cache.path()));
    assert_eq!(report.compiled().len(), 4);
    assert_has(&report.stdout, "[1, 2]");
    assert!(contents(cache.path()) == whole);
}

/// Cargo runs one build at a time in a target folder, so this starts the script as cargo would.
#[test]
fn builds_at_the_same_time_share_a_cache() {
    let (project, alone) = (two_pipelines("racing", "racing"), TempDir::new().unwrap());
    let messages = succeed(&mut with_cache(
        &project,
        "check --message-format json",
        alone.path(),
    ))
    .stdout;
    let is_script = |text: &&str| text.contains("/racing-") && text.ends_with("build-script-build");
    let script = messages.split('"').find(is_script).unwrap();
    let search_paths = messages
        .split('"')
        .filter_map(|text| text.strip_prefix("native="));
    let libraries = std::env::join_paths(search_paths).unwrap();
    let triple = Command::new("rustc").arg("--print=host-tuple").output();
    let triple = String::from_utf8(triple.unwrap().stdout)
        .unwrap()
        .trim()
        .to_owned();

    let shared = TempDir::new().unwrap();
    let run = || {
        let out = TempDir::new().unwrap();
        let mut command = Command::new(script);
        command
            .current_dir(&project.root)
            .env("LD_LIBRARY_PATH", &libraries);
        command
            .env("OUT_DIR", out.path())
            .env("CARGO_MANIFEST_DIR", &project.root);
        command
            .env("DEP_HALIDE_RT_DEVICES", "")
            .env("CARGO_PKG_NAME", "racing")
            .env("CARGO_PKG_VERSION", "1.0.0");
        command
            .env("TARGET", &triple)
            .env("HOST", &triple)
            .env("OPT_LEVEL", "0")
            .env("NUM_JOBS", "2");
        command
            .env("HALIDE_CPUS", "baseline")
            .env("HALIDE_CACHE_DIR", shared.path());
        succeed(command.env_remove("HALIDE_PIPELINES"));
        contents(&out.path().join("halide/lib"))
    };
    let outputs = std::thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(run))
            .map(|build| build.join().unwrap())
    });
    assert!(
        outputs
            .iter()
            .all(|libraries| libraries.len() == 2 && *libraries == outputs[0])
    );
    assert!(contents(shared.path()) == contents(alone.path()));
}
