//! The ABI as a header for C and C++.

use crate::{WARNING, comment, snake_case};
use halide_core::ir::abi::{
    Api, DECLINES, FIRST_FORMS, Item, MOST_DIMENSIONS, MOST_OFFERED_ARGUMENTS, NUMBERS, SERVICES,
    STRUCTURES,
};

pub fn text() -> String {
    let structures: String = STRUCTURES.iter().map(structure).collect();
    let services: String = SERVICES.iter().map(service).collect();
    let numbers: String = NUMBERS.iter().map(numbers).collect();
    let forms = Api::ALL.len();
    format!(
        "
// {WARNING}
#ifndef HL_ABI_H
#define HL_ABI_H

#include <stddef.h>
#include <stdint.h>

// The runtime sees more than compiled code does: its table starts a call, and a mirror has more fields.
#ifdef HL_INSIDE_RUNTIME
typedef struct halide_rt_call hl_caller;
typedef atomic_uintptr_t hl_state;
struct hl_mirror;
#else
typedef const struct hl_runtime hl_caller;
typedef uintptr_t hl_state;
struct hl_mirror {{ void *host; }};
#endif

enum {{ HL_FIRST_FORMS = {FIRST_FORMS}, HL_FORMS = {forms} }};
enum {{ HL_DECLINES = {DECLINES}, HL_MOST_DIMENSIONS = {MOST_DIMENSIONS}, HL_MOST_OFFERED_ARGUMENTS = {MOST_OFFERED_ARGUMENTS} }};

typedef int32_t hl_task(hl_caller *, const void *closure, int64_t index);
{structures}
// All that compiled code calls.
struct hl_runtime {{
{services}}};
{numbers}
#endif
"
    )
}

/// The declaration of `name` with a type of Rust's.
fn declare(ty: &str, name: &str) -> String {
    if let Some(array) = ty.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let (element, length) = array.split_once("; ").unwrap_or((array, "HL_FORMS"));
        return declare(element, &format!("{name}[{length}]"));
    }
    if let Some(target) = ty.strip_prefix("*mut ") {
        return declare(target, &format!("*{name}"));
    }
    if let Some(target) = ty.strip_prefix("*const ") {
        return match target {
            // Rust changes these through a shared pointer, which C does not.
            "Mirror" | "Code" | "Kernel" | "AtomicPtr<u8>" => declare(target, &format!("*{name}")),
            _ if target.starts_with('*') => declare(target, &format!("const *{name}")),
            _ => format!("const {}", declare(target, &format!("*{name}"))),
        };
    }
    match ty {
        "" | "c_void" => format!("void {name}"),
        "u8" | "c_char" => format!("char {name}"),
        "i32" | "i64" => format!("int{}_t {name}", &ty[1..]),
        "u16" | "u64" => format!("uint{}_t {name}", &ty[1..]),
        "usize" => format!("size_t {name}"),
        "AtomicUsize" => format!("hl_state {name}"),
        "AtomicPtr<u8>" => format!("const char *{name}"),
        "Task" => format!("hl_task *{name}"),
        structure => format!("struct hl_{} {name}", snake_case(structure)),
    }
}

fn structure(item: &Item) -> String {
    let mut text = format!(
        "\n{}struct hl_{} {{\n",
        comment("//", item.doc),
        snake_case(item.name)
    );
    for field in item.members {
        text += &comment("    //", field.doc);
        text += &format!("    {};\n", declare(field.text, field.name));
    }
    text + "};\n"
}

fn service(item: &Item) -> String {
    let mut function = format!("(*{})(hl_caller *", snake_case(item.name));
    for parameter in item.members {
        function += &format!(", {}", declare(parameter.text, parameter.name));
    }
    format!(
        "{}    {});\n",
        comment("    //", item.doc),
        declare(item.ty, &function)
    )
}

fn numbers(item: &Item) -> String {
    let mut text = format!("\n{}enum {{\n", comment("//", item.doc));
    for number in item.members {
        let name = format!("{}_{}", snake_case(item.name), snake_case(number.name));
        text += &comment("    //", number.doc);
        text += &format!("    HL_{} = {},\n", name.to_uppercase(), number.text);
    }
    text + "};\n"
}
