//! The description of a `#[kernel]` function that C callers can ask for.

use super::parameters::halide_type;
use crate::string;
use halide_ir::Scalar;
use halide_manifest::{Reflection, Slot};

/// It stands in each header that needs it, since Halide's own headers have nothing like it.
pub const DECLARATIONS: &str = include_str!("runtime/kernel_metadata.h");

/// The body of `NAME_kernel_metadata`.
pub fn definition(name: &str, reflection: &Reflection) -> String {
    let Reflection {
        ordinal,
        signature,
        inputs,
        outputs,
        gathered,
        uniforms,
        uniform_bytes,
        ..
    } = reflection;
    let (mut rows, mut lists, mut first) = (String::new(), String::new(), 0);
    for slots in [inputs, outputs, gathered, uniforms] {
        rows.extend(slots.iter().map(row));
        lists += &format!(", {}, slots + {first}", slots.len());
        first += slots.len();
    }
    format!(
        "    static const struct halide_rt_kernel_slot slots[] = {{\n{rows}    }};\n    \
         static const struct halide_rt_kernel_metadata metadata = {{1, {}, {ordinal}, {signature:#x}, {uniform_bytes}{lists}}};\n    \
         return &metadata;\n",
        string(name)
    )
}

fn row(
    Slot {
        name,
        scalar,
        components,
        dimensions,
        offset,
    }: &Slot,
) -> String {
    let ty = halide_type(Scalar::from_name(scalar).expect("the front end wrote a scalar's name"));
    let code_and_bits = ty.trim_start_matches('{').trim_end_matches(", 1}");
    format!(
        "        {{{}, {code_and_bits}, {components}, {dimensions}, {offset}}},\n",
        string(name)
    )
}
