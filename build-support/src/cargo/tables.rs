//! Reading a `Cargo.toml`.

use super::{Result, files};
use std::path::Path;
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
