//! The ABI as Rust.

use crate::{WARNING, comment, snake_case};
use halide_core::ir::abi::{
    DECLINES, FIRST_FORMS, Item, MOST_DIMENSIONS, MOST_OFFERED_ARGUMENTS, NUMBERS, SERVICES,
    STRUCTURES,
};

pub fn text() -> String {
    let structures: String = STRUCTURES.iter().map(structure).collect();
    let services: String = SERVICES.iter().map(service).collect();
    let numbers: String = NUMBERS.iter().map(numbers).collect();
    format!(
        "//! {WARNING}

use crate::device::Mirror;
use core::ffi::{{c_char, c_void}};
use core::sync::atomic::{{AtomicPtr, AtomicUsize}};

pub const FIRST_FORMS: usize = {FIRST_FORMS};
pub const DECLINES: i32 = {DECLINES};
pub const MOST_DIMENSIONS: usize = {MOST_DIMENSIONS};
pub const MOST_OFFERED_ARGUMENTS: usize = {MOST_OFFERED_ARGUMENTS};

/// A compiled function.
pub type Entry = unsafe extern \"C\" fn(runtime: *const Runtime, arguments: *const *const c_void) -> i32;
/// One iteration of a parallel loop.
pub type Task = unsafe extern \"C\" fn(runtime: *const Runtime, closure: *const c_void, index: i64) -> i32;
{structures}
/// All that compiled code calls. Each function takes the table that it came from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Runtime {{
{services}}}
{numbers}"
    )
}

fn structure(item: &Item) -> String {
    let mut text = format!("\n{}", comment("///", item.doc));
    if item.members.iter().all(|field| field.text != "AtomicUsize") {
        text += "#[derive(Clone, Copy, Debug, PartialEq, Eq)]\n";
    }
    text += &format!("#[repr(C)]\npub struct {} {{\n", item.name);
    for field in item.members {
        // The array's length is not known until run time.
        let ty = field.text.replace("[Bytes]", "[Bytes; 0]");
        text += &comment("    ///", field.doc);
        text += &format!("    pub {}: {ty},\n", field.name);
    }
    text + "}\n"
}

fn service(item: &Item) -> String {
    let mut text = comment("    ///", item.doc);
    text += &format!(
        "    pub {}: unsafe extern \"C\" fn(*const Runtime",
        snake_case(item.name)
    );
    for parameter in item.members {
        text += &format!(", {}: {}", parameter.name, parameter.text);
    }
    match item.ty {
        "" => text + "),\n",
        result => format!("{text}) -> {result},\n"),
    }
}

fn numbers(item: &Item) -> String {
    let mut text = format!(
        "\n{}pub mod {} {{\n",
        comment("///", item.doc),
        snake_case(item.name)
    );
    for number in item.members {
        let name = snake_case(number.name).to_uppercase();
        text += &comment("    ///", number.doc);
        text += &format!("    pub const {name}: {} = {};\n", item.ty, number.text);
    }
    text + "}\n"
}
