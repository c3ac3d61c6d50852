//! Finds an item in the build script's manifest.

use halide_manifest::{self as manifest, Entry, Findings, ItemTokens, Package, Record, Unreadable};
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use std::path::{Path, PathBuf};
use std::{env, fs};

const NO_SCRIPT: &str = "pipelines are compiled by the package's build script: add `halide-build-support` to \
    `[build-dependencies]`, and a build.rs with `fn main() { halide_build_support::compile(); }`";

const UNSEEN: &str = "the build script did not find this pipeline. It reads the source and expands no macro, so write \
    the pipeline as a free function under the name `#[pipeline]`, outside any `macro_rules!`, other macro or doctest. \
    If its file is new, touch build.rs";

const AMBIGUOUS: &str = "this file is a module more than once in its crate, and the pipeline does not mean the same in \
    each: declare the module once, and `use` it elsewhere";

pub struct Lookup {
    /// The path of `halide-rt`.
    pub runtime: TokenStream,
    /// The error says why there are none. An editor gets neither findings nor a reason: its text is
    /// often newer than the script's last run, and to complete a name it expands the item again
    /// with a marker in it, and needs the two expansions to line up.
    pub found: Result<Configurations, Option<String>>,
}

/// Findings, each with the value of `cfg(test)` that it is for if that matters.
type Configurations = Vec<(Option<bool>, Findings)>;

pub fn look_up(name: &Ident, tokens: &ItemTokens) -> Lookup {
    let package = package();
    let runtime = runtime_of(&package);
    let entries = package.and_then(|(folder, _)| read(&folder.join(&tokens.fingerprint), UNSEEN));
    let found = entries.and_then(|entries| choose(entries, name));
    Lookup {
        runtime,
        found: match is_in_editor() {
            true => Err(None),
            false => found.map_err(Some),
        },
    }
}

/// The path of `halide-rt`.
pub fn runtime() -> TokenStream {
    runtime_of(&package())
}

fn runtime_of(package: &Result<(PathBuf, Package), String>) -> TokenStream {
    let name = package
        .as_ref()
        .map_or("halide_rt", |(_, package)| &package.runtime_crate);
    let name = crate::tokens_of(name);
    quote!(::#name)
}

pub fn is_in_editor() -> bool {
    let program = env::current_exe().unwrap_or_default();
    program
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with("rust-analyzer"))
}

fn package() -> Result<(PathBuf, Package), String> {
    let folder = PathBuf::from(env::var_os(manifest::FOLDER_VARIABLE).ok_or(NO_SCRIPT)?);
    let package: Package = read(&folder.join(manifest::PACKAGE_FILE), NO_SCRIPT)?;
    match env::var("CARGO_PKG_NAME") {
        Ok(name) if name != package.name => Err(NO_SCRIPT.to_owned()),
        _ => Ok((folder, package)),
    }
}

fn read<T: Record>(path: &Path, if_absent: &str) -> Result<T, String> {
    manifest::decode(&fs::read(path).map_err(|_| if_absent)?).map_err(|problem| match problem {
        Unreadable::Version(version) => format!(
            "halide-build-support wrote version {version} of the manifest, and halide-rt reads version {}: depend on \
             the same release of both",
            manifest::VERSION
        ),
        Unreadable::Damaged => format!("{} is damaged: touch build.rs to write it again", path.display()),
    })
}

/// Narrows the entries that have an item's tokens to those of its place and its crate.
fn choose(mut entries: Vec<Entry>, name: &Ident) -> Result<Configurations, String> {
    let span = name.span().unwrap();
    let file = span.local_file().and_then(|file| file.canonicalize().ok());
    let crate_name = env::var("CARGO_CRATE_NAME").unwrap_or_default();
    let is_binary = env::var_os("CARGO_BIN_NAME").is_some();
    let mut prefer = |test: &dyn Fn(&manifest::Site) -> bool| {
        let is_met = entries.iter().any(|entry| test(&entry.site));
        entries.retain(|entry| !is_met || test(&entry.site));
        is_met
    };
    // No path matches once the package and its target folder have moved together.
    prefer(&|site| file.is_some() && Path::new(&site.file).canonicalize().ok() == file);
    let is_in_place = prefer(&|site| site.line as usize == span.line());
    let is_in_crate = prefer(&|site| site.crate_name == crate_name);
    prefer(&|site| site.is_binary == is_binary);
    if !(is_in_place && is_in_crate || is_in_editor()) {
        return Err(UNSEEN.to_owned());
    }

    let findings_for = |test: bool| {
        let mut fitting = entries
            .iter()
            .filter(|entry| entry.site.test != Some(!test));
        let mut findings = fitting
            .next()
            .or(entries.first())
            .ok_or(UNSEEN)?
            .findings
            .clone();
        for Entry {
            findings: other, ..
        } in fitting
        {
            if other.code != findings.code {
                return Err(AMBIGUOUS);
            }
            // The file is a module twice, and the macro cannot tell which this is.
            findings.checks.retain(|check| other.checks.contains(check));
            findings.edits.retain(|edit| other.edits.contains(edit));
        }
        Ok(findings)
    };
    Ok(match (findings_for(false)?, findings_for(true)?) {
        (plain, tested) if plain == tested => vec![(None, plain)],
        (plain, tested) => vec![(Some(false), plain), (Some(true), tested)],
    })
}
