//! A typed writer of LLVM's text form. It knows nothing of pipelines.

mod builder;
mod external;
mod intrinsics;
mod nvptx;
mod unit;
mod value;
mod vectors;

pub use builder::{Builder, Label, Odds, Tag};
pub use unit::{Node, Unit};
pub use value::{Element, Ty, Value};

/// The items, each shown by `show`, with commas between.
pub fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}
