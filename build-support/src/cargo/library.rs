//! One static library for each pipeline, which its expansion links.

use super::cache::{self, Cache};
use super::jobs::Object;
use super::settings::Settings;
use super::{Result, files};
use halide_core::ir::Set;
use halide_core::manifest::checksum;
use std::fs;
use std::path::PathBuf;

pub struct Libraries<'a> {
    settings: &'a Settings,
    cache: &'a Cache,
    folder: PathBuf,
    file_names: Set<String>,
}

impl<'a> Libraries<'a> {
    pub fn new(settings: &'a Settings, cache: &'a Cache) -> Result<Self> {
        let folder = settings.work_dir.join("lib");
        files::create_folder(&folder)?;
        Ok(Libraries {
            settings,
            cache,
            folder,
            file_names: Set::default(),
        })
    }

    /// Returns the name to link. It changes with the objects' bytes, and so the manifest does too.
    pub fn add(&mut self, objects: &[&Object]) -> Result<String> {
        let contents = objects
            .iter()
            .map(|object| (&object.symbol, checksum(&object.bytes)));
        let name = format!("halide_{}", cache::digest(&Vec::from_iter(contents)));
        let is_msvc = self.settings.targets[0].triple.ends_with("msvc");
        let file_name = if is_msvc {
            format!("{name}.lib")
        } else {
            format!("lib{name}.a")
        };
        if self.file_names.insert(file_name.clone()) {
            let key = cache::digest(&file_name);
            let bytes = match self.cache.get(&key) {
                Some(bytes) => bytes,
                None => {
                    let bytes = self.archive(&name, &file_name, objects)?;
                    self.cache.put(&key, &bytes)?;
                    bytes
                }
            };
            let path = self.folder.join(file_name);
            if !fs::read(&path).is_ok_and(|present| *present == *bytes) {
                files::write(&path, &bytes)?;
            }
        }
        Ok(name)
    }

    fn archive(&self, name: &str, file_name: &str, objects: &[&Object]) -> Result<Box<[u8]>> {
        let scratch = self.settings.work_dir.join("objects");
        files::create_folder(&scratch)?;
        let mut build = cc::Build::new();
        for object in objects {
            let path = scratch.join(format!("{}.o", object.symbol));
            files::write(&path, &object.bytes)?;
            build.object(path);
        }
        build
            .cargo_metadata(false)
            .emit_rerun_if_env_changed(false)
            .out_dir(&scratch);
        build
            .try_compile(name)
            .map_err(|error| format!("cannot make a static library: {error}"))?;
        let bytes = files::read(&scratch.join(file_name))?;
        files::retain(&scratch, |_| false);
        Ok(bytes.into())
    }

    /// Removes the libraries of earlier runs, and shows rustc where these are.
    pub fn finish(self) {
        files::retain(&self.folder, |name| self.file_names.contains(name));
        println!("cargo:rustc-link-search=native={}", self.folder.display());
    }
}
