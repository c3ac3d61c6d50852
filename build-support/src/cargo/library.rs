//! One static library for each pipeline, which its expansion links.

use super::cache;
use super::jobs::Object;
use super::settings::Settings;
use super::{Result, ar, files};
use halide_core::ir::Set;
use halide_core::manifest::checksum;
use std::fs;
use std::path::PathBuf;

pub struct Libraries<'a> {
    settings: &'a Settings,
    folder: PathBuf,
    file_names: Set<String>,
}

impl<'a> Libraries<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let folder = settings.work_dir.join("lib");
        files::create_folder(&folder)?;
        Ok(Libraries {
            settings,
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
        let triple = &self.settings.targets[0].triple;
        let file_name = ar::file_name(&name, triple);
        if self.file_names.insert(file_name.clone()) {
            let (path, bytes) = (self.folder.join(file_name), ar::library(objects, triple));
            if !fs::read(&path).is_ok_and(|present| present == bytes) {
                files::write(&path, &bytes)?;
            }
        }
        Ok(name)
    }

    /// Removes the libraries of earlier runs, and shows rustc where these are.
    pub fn finish(self) {
        files::retain(&self.folder, |name| self.file_names.contains(name));
        println!("cargo:rustc-link-search=native={}", self.folder.display());
    }
}
