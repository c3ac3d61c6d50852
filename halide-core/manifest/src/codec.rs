//! The manifest's encoding: fields in order, after a version and a checksum. Prebuilt archives use it
//! too, so it cannot change.

use super::VERSION;

/// A value that can be stored.
pub trait Record: Sized {
    fn write(&self, bytes: &mut Vec<u8>);
    fn read(bytes: &mut &[u8]) -> Option<Self>;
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
    let mut body = Vec::new();
    record.write(&mut body);
    let mut bytes = version.to_le_bytes().to_vec();
    bytes.extend_from_slice(&checksum(&body).to_le_bytes());
    bytes.append(&mut body);
    bytes
}

pub fn decode_as<T: Record>(wanted: u32, mut bytes: &[u8]) -> Result<T, Unreadable> {
    let version = u32::read(&mut bytes).ok_or(Unreadable::Damaged)?;
    if version != wanted {
        return Err(Unreadable::Version(version));
    }
    let (sum, mut body) = bytes.split_first_chunk().ok_or(Unreadable::Damaged)?;
    if *sum != checksum(body).to_le_bytes() {
        return Err(Unreadable::Damaged);
    }
    let record = T::read(&mut body).filter(|_| body.is_empty());
    record.ok_or(Unreadable::Damaged)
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

        impl $crate::Record for $name {
            fn write(&self, bytes: &mut Vec<u8>) {
                $($crate::Record::write(&self.$field, bytes);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::Record::read(bytes)?,)* })
            }
        }
    )*};
}

impl Record for u32 {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.to_le_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let (value, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        Some(u32::from_le_bytes(*value))
    }
}

impl Record for bool {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(u8::from(*self));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(*bytes.split_off_first()? != 0)
    }
}

fn write_run(run: &[u8], bytes: &mut Vec<u8>) {
    (run.len() as u32).write(bytes);
    bytes.extend_from_slice(run);
}

impl Record for Box<[u8]> {
    fn write(&self, bytes: &mut Vec<u8>) {
        write_run(self, bytes);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let length = u32::read(bytes)? as usize;
        Some(bytes.split_off(..length)?.into())
    }
}

impl Record for String {
    fn write(&self, bytes: &mut Vec<u8>) {
        write_run(self.as_bytes(), bytes);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        String::from_utf8(Box::<[u8]>::read(bytes)?.into_vec()).ok()
    }
}

impl<T: Record> Record for Option<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.is_some().write(bytes);
        if let Some(value) = self {
            value.write(bytes);
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        match bool::read(bytes)? {
            true => T::read(bytes).map(Some),
            false => Some(None),
        }
    }
}

impl<T: Record> Record for Vec<T> {
    fn write(&self, bytes: &mut Vec<u8>) {
        (self.len() as u32).write(bytes);
        self.iter().for_each(|item| item.write(bytes));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        (0..u32::read(bytes)?).map(|_| T::read(bytes)).collect()
    }
}

impl<A: Record, B: Record> Record for (A, B) {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::read(bytes)?, B::read(bytes)?))
    }
}
