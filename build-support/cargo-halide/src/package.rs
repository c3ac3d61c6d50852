//! What cargo would tell a package's build script, worked out from the command line.

use crate::libraries::{self, Request};
use clap::{Arg, ArgAction, ArgMatches, Command};
use halide_build_support::cargo::cfg::Cfg;
use halide_build_support::cargo::dependencies::{Libraries, declared};
use halide_build_support::cargo::settings::Settings;
use halide_build_support::cargo::tables::{Ancestors, entries, get, parse, read_text, text_at};
use halide_build_support::cargo::{Result, files, levels};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, process, thread};
use toml::de::DeValue;

/// Adds the options that every subcommand has.
pub fn with_options(command: Command) -> Command {
    command.next_help_heading("Package").args([
        option(
            "manifest-path",
            "PATH",
            "The package's Cargo.toml [default: the nearest]",
        ),
        repeated("features", "FEATURES", "Features to turn on").short('F'),
        flag("all-features", "Turn on every feature"),
        flag("no-default-features", "Leave the default features off"),
        repeated(
            "cfg",
            "NAME[=VALUE]",
            "A cfg that build.rs sets with Build::cfg, or LIBRARY/NAME for a library's",
        ),
        repeated(
            "target",
            "TRIPLE",
            "The targets to compile for [default: this machine]",
        ),
        repeated(
            "cpu",
            "LEVEL",
            "The CPU levels, such as baseline, v3, v4 or native [default: all]",
        ),
        repeated("device", "API", "The APIs that kernels are compiled for")
            .value_parser(["cuda", "opencl"])
            .default_values(["cuda", "opencl"]),
    ])
}

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn repeated(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help)
        .action(ArgAction::Append)
        .value_delimiter(',')
}

pub fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::SetTrue)
        .help(help)
}

pub fn values<'a>(options: &'a ArgMatches, name: &str) -> Vec<&'a str> {
    options
        .get_many::<String>(name)
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect()
}

/// For a subcommand that works on one target.
pub fn settings(options: &ArgMatches) -> Result<Settings> {
    let [settings] =
        <[_; 1]>::try_from(settings_by_target(options)?).map_err(|_| "give one --target")?;
    Ok(settings)
}

pub fn settings_by_target(options: &ArgMatches) -> Result<Vec<Settings>> {
    let path = manifest_path(options)?;
    let package_dir = path.parent().unwrap_or(&path);
    let text = read_text(&path)?;
    let manifest =
        parse(&text).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let name = text_at(&manifest, &["package", "name"]).ok_or_else(|| {
        format!(
            "{} has no package: run this in a member of the workspace, or give --manifest-path",
            path.display()
        )
    })?;
    let features = features(&manifest, options)?;
    let cpus: Vec<_> = values(options, "cpu")
        .into_iter()
        .map(levels::named)
        .collect::<Result<_>>()?;

    let ancestors = Ancestors::of(&manifest, package_dir);
    let inherited = ancestors.inherited();
    let declared = declared::read(&manifest, &inherited, package_dir);
    let version = inherited.package_text(&manifest, "version");

    let settings = |triple: &str| {
        let printed = rustc(&["--print", "cfg", "--target", triple], package_dir)?;
        let cfg_of = |package: &str| {
            let given = values(options, "cfg").into_iter().map(setting);
            let own = given.filter_map(|(key, value)| {
                let (owner, key) = key.split_once('/').unwrap_or((name, &key));
                (owner == package).then(|| (key.to_owned(), value))
            });
            Cfg(printed.lines().map(setting).chain(own).collect())
        };
        let mut cfg = cfg_of(name);
        (cfg.0).extend(features.iter().map(|it| ("feature".to_owned(), it.clone())));
        let request = Request {
            cargo: &|arguments| cargo(arguments, options, &path),
            triple,
            cfg_of: &cfg_of,
        };
        Ok(Settings {
            package_name: name.to_owned(),
            package_version: version.as_deref().unwrap_or("0.0.0").to_owned(),
            package_dir: package_dir.to_owned(),
            targets: levels::targets(triple, (!cpus.is_empty()).then_some(&cpus))?,
            cfg,
            libraries: match declared::may_have_libraries(&declared) {
                true => libraries::find(&request),
                false => Libraries::default(),
            },
            threads: thread::available_parallelism().map_or(1, usize::from),
            allows_fast_math: true,
            keeps_sources: true,
            devices: values(options, "device")
                .into_iter()
                .map(String::from)
                .collect(),
            ..Settings::default()
        })
    };
    match values(options, "target").as_slice() {
        [] => Ok(vec![settings(
            rustc(&["--print", "host-tuple"], package_dir)?.trim(),
        )?]),
        triples => triples.iter().copied().map(settings).collect(),
    }
}

fn manifest_path(options: &ArgMatches) -> Result<PathBuf> {
    let here =
        env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
    if let Some(path) = options.get_one::<String>("manifest-path") {
        return files::canonical(Path::new(path));
    }
    let mut candidates = here.ancestors().map(|folder| folder.join("Cargo.toml"));
    candidates
        .find(|path| path.is_file())
        .ok_or_else(|| format!("there is no Cargo.toml in {} or above it", here.display()))
}

/// `name` or `name="value"`.
fn setting(text: &str) -> (String, String) {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    (name.to_owned(), value.trim_matches('"').to_owned())
}

/// The features that are asked for, and those that they turn on.
fn features(manifest: &DeValue, options: &ArgMatches) -> Result<BTreeSet<String>> {
    let optional = ["dependencies", "build-dependencies"]
        .into_iter()
        .flat_map(|table| entries(get(manifest, &[table])));
    let optional = optional
        .filter(|(_, entry)| get(entry, &["optional"]).and_then(DeValue::as_bool) == Some(true));
    let known: Vec<_> = entries(get(manifest, &["features"]))
        .chain(optional)
        .map(|(name, _)| name)
        .collect();
    let mut pending: Vec<_> = values(options, "features")
        .into_iter()
        .flat_map(str::split_whitespace)
        .collect();
    if let Some(unknown) = pending
        .iter()
        .find(|name| !name.contains('/') && !known.contains(name))
    {
        return Err(format!("the package has no feature `{unknown}`"));
    }
    if options.get_flag("all-features") {
        pending.extend(&known);
    } else if !options.get_flag("no-default-features") {
        pending.push("default");
    }
    let mut enabled = BTreeSet::new();
    while let Some(name) = pending.pop() {
        // `dependency/feature` turns on the dependency.
        let name = name.split('/').next().unwrap_or(name);
        if known.contains(&name) && enabled.insert(name.to_owned()) {
            let implied = get(manifest, &["features", name]).and_then(DeValue::as_array);
            pending.extend(
                implied
                    .iter()
                    .flat_map(|list| list.iter())
                    .filter_map(|name| name.get_ref().as_str()),
            );
        }
    }
    Ok(enabled)
}

fn rustc(arguments: &[&str], folder: &Path) -> Result<String> {
    output_of(tool("rustc").args(arguments).current_dir(folder))
}

/// Runs a subcommand on the package, with the features of the command line.
fn cargo(arguments: &[&str], options: &ArgMatches, manifest: &Path) -> Result<String> {
    let mut command = tool("cargo");
    command.args(arguments).args(["--quiet", "--color=never"]);
    command.arg("--manifest-path").arg(manifest);
    command.arg(format!(
        "--features={}",
        values(options, "features").join(",")
    ));
    let flags = ["all-features", "no-default-features"].into_iter();
    command.args(
        flags
            .filter(|flag| options.get_flag(flag))
            .map(|flag| format!("--{flag}")),
    );
    // The package's own `.cargo/config.toml` may say where its dependencies are vendored.
    output_of(command.current_dir(manifest.parent().unwrap_or(manifest)))
}

/// The program that a variable such as `RUSTC` names, or else the one on the `PATH`.
fn tool(name: &str) -> process::Command {
    process::Command::new(env::var_os(name.to_uppercase()).unwrap_or_else(|| name.into()))
}

fn output_of(command: &mut process::Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = (command.output()).map_err(|error| format!("cannot run {name}: {error}"))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(match errors.lines().next() {
            Some(first) => first.trim_start_matches("error: ").to_owned(),
            None => format!("{name} failed"),
        });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
