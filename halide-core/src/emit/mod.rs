//! A lowered module as text: for people, for a browser and for a C compiler.

mod c;
mod html;

pub use c::c_source;
pub use html::html;

use crate::ir::Module;

/// The module's functions, one after another.
pub fn text(module: &Module) -> String {
    let functions: Vec<_> = module.functions.iter().map(ToString::to_string).collect();
    functions.join("\n")
}
