//! The notation in which the ABI is written, and the data that it leaves for other languages.

/// A structure, an entry of the runtime's table, or a set of numbers.
pub struct Item {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    /// What an entry returns, or what holds each of a set's numbers. Types are as Rust writes them.
    pub ty: &'static str,
    /// The fields, the parameters or the numbers.
    pub members: &'static [Member],
}

pub struct Member {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    /// The type of a field or a parameter, or the value of a number.
    pub text: &'static str,
}

macro_rules! item {
    ($name:ident, [$($doc:literal)*], [$($ty:ty)?], $([$($member_doc:literal)*] $member:ident $text:expr,)*) => {
        Item {
            name: stringify!($name),
            doc: &[$($doc),*],
            ty: concat!($(stringify!($ty))?),
            members: &[$(Member { name: stringify!($member), doc: &[$($member_doc),*], text: $text }),*],
        }
    };
}

/// Each structure becomes one with a `T` in every field, so a back end names the fields that it
/// reads or fills, and the order is known only here.
macro_rules! structures {
    ($(
        $(#[doc = $doc:literal])*
        struct $name:ident { $($(#[doc = $field_doc:literal])* $field:ident: $ty:ty,)* }
    )*) => {
        pub const STRUCTURES: &[Item] =
            &[$(item!($name, [$($doc)*], [], $([$($field_doc)*] $field stringify!($ty),)*)),*];
        $(
            $(#[doc = $doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq)]
            pub struct $name<T> { $($(#[doc = $field_doc])* pub $field: T,)* }

            impl<T> $name<T> {
                pub fn in_order(self) -> Vec<T> {
                    vec![$(self.$field),*]
                }
            }

            impl $name<u32> {
                /// How many fields come before each.
                pub const POSITIONS: Self = {
                    let mut count = 0;
                    $name { $($field: { count += 1; count - 1 },)* }
                };
            }
        )*
    };
}

macro_rules! services {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;
    )*) => {
        pub const SERVICES: &[Item] =
            &[$(item!($name, [$($doc)*], [$($result)?], $([] $parameter stringify!($ty),)*)),*];

        /// The entries of the runtime's table, in order. Each takes the table before its parameters.
        #[derive(Clone, Copy, Debug)]
        pub enum Service { $($(#[doc = $doc])* $name,)* }
    };
}

macro_rules! numbers {
    ($(
        $(#[doc = $doc:literal])*
        enum $name:ident: $ty:ty { $($(#[doc = $number_doc:literal])* $number:ident = $value:literal,)* }
    )*) => {
        pub const NUMBERS: &[Item] =
            &[$(item!($name, [$($doc)*], [$ty], $([$($number_doc)*] $number stringify!($value),)*)),*];
        $(
            $(#[doc = $doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
            pub enum $name { $($(#[doc = $number_doc])* $number = $value,)* }

            impl $name {
                pub const ALL: &[$name] = &[$($name::$number),*];
            }
        )*
    };
}

pub(super) use {item, numbers, services, structures};
