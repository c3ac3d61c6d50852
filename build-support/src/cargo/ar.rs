//! Writes static libraries, so that a build needs no archiver for its target.
//!
//! A library is an `ar` file: a signature, and then members that each follow a header of 60 bytes.
//! The first member is an index, from each symbol to the offset of the member that defines it.
//! Apple's linker reads BSD's layout, and every other linker, Microsoft's included, reads GNU's.

use super::cache::digest;
use super::jobs::Object;

const SIGNATURE: &[u8] = b"!<arch>\n";
const HEADER_BYTES: usize = 60;

/// How many digits of a symbol's digest name its member. With `.o`, both layouts have room for them.
const NAME_DIGITS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Gnu,
    Bsd,
}

/// The name under which rustc looks for a library.
pub fn file_name(name: &str, triple: &str) -> String {
    match triple.ends_with("msvc") {
        true => format!("{name}.lib"),
        false => format!("lib{name}.a"),
    }
}

/// A library in which a linker finds each object by its symbol.
pub fn library(objects: &[&Object], triple: &str) -> Vec<u8> {
    let is_apple = triple.contains("-apple-");
    let layout = if is_apple { Layout::Bsd } else { Layout::Gnu };
    let has_underscores = is_apple || triple.starts_with("i686") && triple.contains("-windows");
    let prefix = if has_underscores { "_" } else { "" };

    let (mut members, mut entries) = (Vec::new(), Vec::new());
    for object in objects {
        entries.push(Entry {
            symbol: format!("{prefix}{}\0", object.symbol),
            offset: members.len(),
        });
        let name = format!("{}.o", &digest(&object.symbol)[..NAME_DIGITS]);
        members.extend(layout.member(&name, &object.bytes));
    }
    // The offsets count the index itself, whose size does not depend on them.
    let start = SIGNATURE.len() + layout.index(&entries, 0).len();
    [SIGNATURE, &layout.index(&entries, start), &members].concat()
}

struct Entry {
    /// It ends in a zero.
    symbol: String,
    /// In bytes, from the first object's header.
    offset: usize,
}

impl Layout {
    /// The index as a member, for objects that begin `start` bytes into the file.
    fn index(self, entries: &[Entry], start: usize) -> Vec<u8> {
        let word = |number: usize| u32::try_from(number).expect("a library is under 4 GiB");
        let mut symbols = Vec::from_iter(entries.iter().flat_map(|entry| entry.symbol.bytes()));
        let mut table = Vec::new();
        match self {
            // The count, and then each symbol's offset.
            Layout::Gnu => {
                table.extend(word(entries.len()).to_be_bytes());
                for entry in entries {
                    table.extend(word(start + entry.offset).to_be_bytes());
                }
                self.member("", &[table, symbols].concat())
            }
            // The bytes of the pairs; a pair of each symbol's place and offset; the symbols' bytes.
            Layout::Bsd => {
                table.extend(word(8 * entries.len()).to_le_bytes());
                let mut place = 0;
                for entry in entries {
                    table.extend(word(place).to_le_bytes());
                    table.extend(word(start + entry.offset).to_le_bytes());
                    place += entry.symbol.len();
                }
                symbols.resize(place.next_multiple_of(8), 0);
                table.extend(word(symbols.len()).to_le_bytes());
                self.member("__.SYMDEF", &[table, symbols].concat())
            }
        }
    }

    /// A header and its contents. The date and the owner are zero, so that builds are repeatable.
    fn member(self, name: &str, contents: &[u8]) -> Vec<u8> {
        let (label, mut body) = match self {
            Layout::Gnu => (format!("{name}/"), contents.to_vec()),
            // The name comes after the header, padded so that the contents are aligned to 8 bytes.
            Layout::Bsd => {
                let room = (HEADER_BYTES + name.len()).next_multiple_of(8) - HEADER_BYTES;
                let mut body = [format!("{name:\0<room$}").as_bytes(), contents].concat();
                body.resize(room + contents.len().next_multiple_of(8), b'\n');
                (format!("#1/{room}"), body)
            }
        };
        let (date, owner, group, mode, size) = (0, 0, 0, 644, body.len());
        let header = format!("{label:<16}{date:<12}{owner:<6}{group:<6}{mode:<8}{size:<10}`\n");
        body.resize(size.next_multiple_of(2), b'\n');
        [header.as_bytes(), &body].concat()
    }
}
