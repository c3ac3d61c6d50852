//! The one encoding, of the manifest, the cache, prebuilt archives and the simulator's code.
//!
//! A version and a checksum come first, and then the fields in order. Prebuilt archives must stay
//! readable, so no type's encoding can change.

use super::VERSION;
use crate::diagnostic::{Position, Span};
use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

/// The bytes of the version and the checksum, which tell one encoded value from another.
pub const HEADER_BYTES: usize = 12;

/// A value that can be stored.
pub trait Record: Sized {
    fn write(&self, writer: &mut Writer);
    fn read(reader: &mut Reader) -> Option<Self>;
}

#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    /// The number of each shared value so far, from 1, by its identity.
    shared: BTreeMap<usize, usize>,
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    shared: Vec<Box<dyn Any>>,
}

impl Writer {
    /// Writes a value in full the first time that `identity` comes, and after that only its number.
    /// A graph then takes the room of its nodes, and not of its tree.
    pub fn shared(&mut self, identity: usize, write: impl FnOnce(&mut Writer)) {
        let known = self.shared.get(&identity).copied();
        known.unwrap_or(0).write(self);
        if known.is_none() {
            write(self);
            self.shared.insert(identity, self.shared.len() + 1);
        }
    }
}

impl Reader<'_> {
    /// The other end of [`Writer::shared`].
    pub fn shared<T: Any + Copy>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        if let Some(known) = usize::read(self)?.checked_sub(1) {
            return self.shared.get(known)?.downcast_ref().copied();
        }
        let value = read(self)?;
        self.shared.push(Box::new(value));
        Some(value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It was written with this other version of the format.
    Version(u32),
    Damaged,
}

pub fn encode(record: &impl Record) -> Vec<u8> {
    encode_as(VERSION, record)
}

pub fn decode<T: Record>(bytes: &[u8]) -> Result<T, Unreadable> {
    decode_as(VERSION, bytes)
}

/// For a format with versions of its own.
pub fn encode_as(version: u32, record: &impl Record) -> Vec<u8> {
    encode_with(version, |writer| record.write(writer))
}

/// For parts that are not at hand as one value.
pub fn encode_with(version: u32, write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut writer = Writer::default();
    write(&mut writer);
    let sum = checksum(&writer.bytes).to_le_bytes();
    [&version.to_le_bytes()[..], &sum, &writer.bytes].concat()
}

pub fn decode_as<T: Record>(wanted: u32, bytes: &[u8]) -> Result<T, Unreadable> {
    decode_with(wanted, bytes, T::read)
}

/// The other end of [`encode_with`].
pub fn decode_with<T>(
    wanted: u32,
    bytes: &[u8],
    read: impl FnOnce(&mut Reader) -> Option<T>,
) -> Result<T, Unreadable> {
    let (version, bytes) = bytes.split_first_chunk().ok_or(Unreadable::Damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != wanted {
        return Err(Unreadable::Version(version));
    }
    let (sum, bytes) = bytes.split_first_chunk().ok_or(Unreadable::Damaged)?;
    if *sum != checksum(bytes).to_le_bytes() {
        return Err(Unreadable::Damaged);
    }
    let mut reader = Reader {
        bytes,
        shared: Vec::new(),
    };
    let value = read(&mut reader).filter(|_| reader.bytes.is_empty());
    value.ok_or(Unreadable::Damaged)
}

/// FNV-1a. Unlike the standard hashers it is the same in every toolchain, as prebuilt code needs.
pub fn checksum(bytes: &[u8]) -> u64 {
    let (mut hash, mut place) = (0xcbf2_9ce4_8422_2325_u64, 0);
    // An iterator would be several times slower in an unoptimised build script.
    while place < bytes.len() {
        hash = (hash ^ bytes[place] as u64).wrapping_mul(0x100_0000_01b3);
        place += 1;
    }
    hash
}

/// Defines structures whose fields are stored in order.
#[macro_export]
macro_rules! records {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident { $($(#[$field_doc:meta])* pub $field:ident: $ty:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $ty,)* }

        $crate::store_fields! { $name { $($field),* } }
    )*};
}

/// Makes records of structures, which store these fields in this order. One after a semicolon is
/// not stored, and is read as its default.
#[macro_export]
macro_rules! store_fields {
    ($($name:ident { $($field:ident),* $(; $dropped:ident)? })*) => {$(
        impl $crate::Record for $name {
            fn write(&self, writer: &mut $crate::Writer) {
                $($crate::Record::write(&self.$field, writer);)*
            }

            fn read(reader: &mut $crate::Reader) -> Option<Self> {
                Some($name { $($field: $crate::Record::read(reader)?,)* $($dropped: Default::default())? })
            }
        }
    )*};
}

/// Makes records of enums. A variant is stored as its place in this list, and then its fields.
#[macro_export]
macro_rules! store_variants {
    ($($name:ident { $($variant:ident $(($($part:ident),*))? $({$($field:ident),*})?),* })*) => {$(
        const _: () = {
            use $crate::Record;

            enum Tag { $($variant),* }

            impl Record for $name {
                fn write(&self, writer: &mut $crate::Writer) {
                    match self {$(
                        $name::$variant $(($($part),*))? $({$($field),*})? => {
                            (Tag::$variant as u8).write(writer);
                            $($($part.write(writer);)*)?
                            $($($field.write(writer);)*)?
                        }
                    )*}
                }

                fn read(reader: &mut $crate::Reader) -> Option<Self> {
                    Some(match [$(Tag::$variant),*].get(usize::from(u8::read(reader)?))? {$(
                        Tag::$variant => {
                            $($(let $part = Record::read(reader)?;)*)?
                            $($(let $field = Record::read(reader)?;)*)?
                            $name::$variant $(($($part),*))? $({$($field),*})?
                        }
                    )*})
                }
            }
        };
    )*};
}

/// Makes records of types that are stored as another, with the conversion each way.
#[macro_export]
macro_rules! store_as {
    ($($ty:ty as $stored:ty: $to:expr, $from:expr;)*) => {$(
        impl $crate::Record for $ty {
            fn write(&self, writer: &mut $crate::Writer) {
                let to: fn(&$ty) -> $stored = $to;
                $crate::Record::write(&to(self), writer);
            }

            fn read(reader: &mut $crate::Reader) -> Option<Self> {
                let from: fn($stored) -> Option<$ty> = $from;
                from($crate::Record::read(reader)?)
            }
        }
    )*};
}

store_fields! {
    Position { line, column }
    Span { file, start, end }
}

store_as! {
    bool as u8: |&flag| flag.into(), |byte| Some(byte != 0);
    u64 as u128: |&number| number.into(), |number| number.try_into().ok();
    usize as u128: |&number| number as u128, |number| number.try_into().ok();
    i64 as i128: |&number| number.into(), |number| number.try_into().ok();
    // The sign moves to the lowest bit, so that a small negative number is short too.
    i128 as u128: |&number| (number << 1 ^ number >> 127) as u128,
        |number| Some((number >> 1) as i128 ^ -(number as i128 & 1));
}

impl Record for u8 {
    fn write(&self, writer: &mut Writer) {
        writer.bytes.push(*self);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        reader.bytes.split_off_first().copied()
    }
}

impl Record for u32 {
    fn write(&self, writer: &mut Writer) {
        writer.bytes.extend_from_slice(&self.to_le_bytes());
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let (value, rest) = reader.bytes.split_first_chunk()?;
        reader.bytes = rest;
        Some(u32::from_le_bytes(*value))
    }
}

/// Seven bits to a byte, lowest first. The eighth says that more follow.
impl Record for u128 {
    fn write(&self, writer: &mut Writer) {
        let mut rest = *self;
        while rest >= 0x80 {
            writer.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        writer.bytes.push(rest as u8);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let mut value = 0;
        for shift in (0..128).step_by(7) {
            let byte = u8::read(reader)?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

fn write_run(run: &[u8], writer: &mut Writer) {
    (run.len() as u32).write(writer);
    writer.bytes.extend_from_slice(run);
}

impl Record for Box<[u8]> {
    fn write(&self, writer: &mut Writer) {
        write_run(self, writer);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let length = u32::read(reader)? as usize;
        Some(reader.bytes.split_off(..length)?.into())
    }
}

impl Record for String {
    fn write(&self, writer: &mut Writer) {
        write_run(self.as_bytes(), writer);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        String::from_utf8(Box::<[u8]>::read(reader)?.into_vec()).ok()
    }
}

impl<T: Record> Record for Box<T> {
    fn write(&self, writer: &mut Writer) {
        T::write(self, writer);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        T::read(reader).map(Box::new)
    }
}

impl<T: Record> Record for Option<T> {
    fn write(&self, writer: &mut Writer) {
        self.is_some().write(writer);
        if let Some(value) = self {
            value.write(writer);
        }
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        match bool::read(reader)? {
            true => T::read(reader).map(Some),
            false => Some(None),
        }
    }
}

// The loops below would be shorter as iterators, whose code takes far longer to compile for each type.
impl<T: Record> Record for Vec<T> {
    fn write(&self, writer: &mut Writer) {
        (self.len() as u32).write(writer);
        for item in self {
            item.write(writer);
        }
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let mut items = Vec::new();
        for _ in 0..u32::read(reader)? {
            items.push(T::read(reader)?);
        }
        Some(items)
    }
}

impl<K: Record + Eq + Hash, V: Record, S: BuildHasher + Default> Record for HashMap<K, V, S> {
    fn write(&self, writer: &mut Writer) {
        (self.len() as u32).write(writer);
        for (key, value) in self {
            key.write(writer);
            value.write(writer);
        }
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let mut map = Self::default();
        for _ in 0..u32::read(reader)? {
            map.insert(K::read(reader)?, V::read(reader)?);
        }
        Some(map)
    }
}

impl<T: Record> Record for [T; 3] {
    fn write(&self, writer: &mut Writer) {
        for item in self {
            item.write(writer);
        }
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        Some([T::read(reader)?, T::read(reader)?, T::read(reader)?])
    }
}

impl<A: Record, B: Record> Record for (A, B) {
    fn write(&self, writer: &mut Writer) {
        self.0.write(writer);
        self.1.write(writer);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        Some((A::read(reader)?, B::read(reader)?))
    }
}
