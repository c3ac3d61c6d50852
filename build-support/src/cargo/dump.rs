//! What a function looks like at each step, written out for people who tune schedules.

use super::settings::Settings;
use super::{Result, files};
use halide_core::ir::Module;
use halide_core::lower::Step;
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Output};
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

/// Holds the cache key of the function that a folder shows.
const KEY_FILE: &str = "key";

pub struct Dump {
    folder: PathBuf,
    key: String,
    files: Vec<(String, Vec<u8>)>,
    times: String,
}

impl Dump {
    /// `None` if no dump is wanted, or if this one is there already.
    pub fn open(settings: &Settings, label: &str, key: &str) -> Option<Dump> {
        let folder = settings.dump_dir.as_ref()?.join(label);
        let is_present = files::read(&folder.join(KEY_FILE)).is_ok_and(|old| old == key.as_bytes());
        (!is_present).then_some(Dump {
            folder,
            key: key.to_owned(),
            files: Vec::new(),
            times: String::new(),
        })
    }

    pub fn step(&mut self, step: &Step) {
        let name = format!(
            "{:02}-{}.txt",
            self.files.len(),
            step.pass.replace([' ', '/'], "-")
        );
        let text = step.text();
        self.files.push((name, text.into_bytes()));
        self.time(step.pass, step.time);
    }

    pub fn module(&mut self, module: &Module, devices: &Devices, time: Duration) {
        self.time("LLVM", time);
        let functions = module.functions.iter().map(ToString::to_string);
        self.files.push((
            "lowered.txt".to_owned(),
            functions.collect::<String>().into_bytes(),
        ));
        let mut add = |name: &str, bytes: std::result::Result<Vec<u8>, llvm::Error>| {
            let bytes = bytes.unwrap_or_else(|error| error.to_string().into());
            self.files.push((name.to_owned(), bytes));
        };
        for (name, output) in [("code.ll", Output::LlvmText), ("code.s", Output::Assembly)] {
            add(name, llvm::compile(module, output));
        }
        for function in module
            .functions
            .iter()
            .filter(|function| !function.kernels.is_empty())
        {
            for (name, api) in [("code.ptx", Api::Cuda), ("code.cl", Api::OpenCl)] {
                add(name, devices.source(api, function).map(String::into_bytes));
            }
        }
    }

    fn time(&mut self, pass: &str, time: Duration) {
        let _ = writeln!(self.times, "{:9.1} ms  {pass}", time.as_secs_f64() * 1e3);
    }

    /// Writes the files in place of an older dump's. The key goes last, so that a dump that was cut
    /// short is made again.
    pub fn finish(mut self) -> Result<()> {
        files::create_folder(&self.folder)?;
        files::retain(&self.folder, |name| {
            !name.ends_with(".txt") && !name.starts_with("code.")
        });
        self.files
            .push(("times.txt".to_owned(), self.times.into_bytes()));
        self.files
            .push((KEY_FILE.to_owned(), self.key.into_bytes()));
        self.files
            .iter()
            .try_for_each(|(name, bytes)| files::write(&self.folder.join(name), bytes))
    }
}
