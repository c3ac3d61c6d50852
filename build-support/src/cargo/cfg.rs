//! The `cfg`s that a build script knows of.

pub use halide_core::syntax::cfg::Cfg;
use std::env;

/// What cargo tells a build script.
pub fn from_cargo() -> Cfg {
    let mut set = Vec::new();
    for (name, values) in env::vars_os() {
        if let Some(name) = name.to_string_lossy().strip_prefix("CARGO_CFG_") {
            let values = values.to_string_lossy();
            set.extend(
                values
                    .split(',')
                    .map(|value| (name.to_lowercase(), value.to_owned())),
            );
        }
    }
    Cfg(set)
}

/// Sets a name here, and asks cargo to set it for rustc.
pub fn declare(cfg: &mut Cfg, name: &str, value: Option<&str>) {
    println!("cargo:rustc-check-cfg=cfg({name}, values(any()))");
    match value {
        Some(value) => println!("cargo:rustc-cfg={name}={value:?}"),
        None => println!("cargo:rustc-cfg={name}"),
    }
    cfg.0
        .push((name.to_owned(), value.unwrap_or_default().to_owned()));
}
