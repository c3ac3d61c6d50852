//! Reading a `Cargo.toml`.

use super::{Result, files};
use std::path::{Path, PathBuf};
use toml::de::{DeTable, DeValue};

pub fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&files::read(path)?).into_owned())
}

pub fn parse(text: &str) -> std::result::Result<DeValue<'_>, toml::de::Error> {
    Ok(DeValue::Table(DeTable::parse(text)?.into_inner()))
}

/// The value at a path of keys, such as `["package", "name"]`.
pub fn get<'a, 'i>(value: &'a DeValue<'i>, keys: &[&str]) -> Option<&'a DeValue<'i>> {
    keys.iter()
        .try_fold(value, |value, key| Some(value.get(*key)?.get_ref()))
}

pub fn text_at<'a>(value: &'a DeValue, keys: &[&str]) -> Option<&'a str> {
    get(value, keys)?.as_str()
}

pub fn entries<'a, 'i>(
    table: Option<&'a DeValue<'i>>,
) -> impl Iterator<Item = (&'a str, &'a DeValue<'i>)> {
    let entries = table.and_then(DeValue::as_table).into_iter().flatten();
    entries.map(|(key, value)| (key.get_ref().as_ref(), value.get_ref()))
}

/// The `Cargo.toml`s in and above a package's folder, of which one may be its workspace's.
pub struct Ancestors(Vec<(PathBuf, String)>);

/// The `[workspace]` table from which a package inherits, with its folder.
pub struct Inherited<'a>(Option<(&'a Path, DeValue<'a>)>);

impl Ancestors {
    pub fn of(manifest: &DeValue, folder: &Path) -> Ancestors {
        let named = text_at(manifest, &["package", "workspace"]).map(|path| folder.join(path));
        let folders = named.as_deref().into_iter().chain(folder.ancestors());
        let read = |folder: &Path| {
            let text = read_text(&folder.join("Cargo.toml")).ok()?;
            text.contains("workspace")
                .then(|| (folder.to_owned(), text))
        };
        Ancestors(folders.filter_map(read).collect())
    }

    pub fn inherited(&self) -> Inherited<'_> {
        Inherited(self.0.iter().find_map(|(folder, text)| {
            Some((&**folder, get(&parse(text).ok()?, &["workspace"])?.clone()))
        }))
    }
}

impl<'a> Inherited<'a> {
    /// If `own` is `{ workspace = true }`: the workspace's value at `keys`, and the workspace's folder.
    pub fn get(&self, own: &DeValue, keys: &[&str]) -> Option<(&DeValue<'a>, &Path)> {
        let (folder, workspace) = get(own, &["workspace"]).and(self.0.as_ref())?;
        Some((get(workspace, keys)?, folder))
    }

    /// A text of `[package]`, such as its version.
    pub fn package_text(&self, manifest: &DeValue, key: &str) -> Option<String> {
        let own = get(manifest, &["package", key])?;
        let shared = || self.get(own, &["package", key])?.0.as_str();
        own.as_str().or_else(shared).map(str::to_owned)
    }
}
