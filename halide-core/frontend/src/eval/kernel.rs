//! The arguments of a kernel's launch, and its reflection.

use super::{Evaluator, Flow, Value};
use crate::ast::Parameter;
use crate::index::KernelItem;
use crate::infer::Instance;
use halide_ir::{BufferArgument, ScalarArgument};
use halide_manifest::{Layout, Reflection, Slot};

impl KernelItem {
    /// Its arguments are added as they are evaluated.
    pub(super) fn reflection(&self) -> Reflection {
        Reflection {
            ordinal: self.ordinal,
            signature: self.signature,
            uniform_alignment: 1,
            ..Reflection::default()
        }
    }
}

impl<'i> Evaluator<'i> {
    pub(super) fn kernel_parameter(
        &mut self,
        parameter: &'i Parameter,
        is_uniform: bool,
    ) -> Flow<Value> {
        let first = self.pipeline.scalars.len();
        let value = self.parameter(parameter, &Instance::default())?;
        let (pipeline, Some(reflection)) = (&self.pipeline, &mut self.reflection) else {
            return Ok(value);
        };
        let input = pipeline.inputs.last().map(buffer_slot);
        match (parameter.ty.name(), is_uniform, pipeline.parameters.last()) {
            (Some("In"), true, _) => reflection.gathered.extend(input),
            (Some("In"), false, _) => reflection.inputs.extend(input.map(per_element)),
            (_, true, Some(uniform)) => {
                lay_out(reflection, &uniform.layout, &mut &pipeline.scalars[first..]);
            }
            _ => {}
        }
        Ok(value)
    }

    pub(super) fn reflect_outputs(&mut self) {
        if let Some(reflection) = &mut self.reflection {
            let outputs = self.pipeline.outputs.iter();
            reflection.outputs = outputs
                .map(|output| per_element(buffer_slot(&output.buffer)))
                .collect();
            reflection.uniform_bytes = reflection
                .uniform_bytes
                .next_multiple_of(reflection.uniform_alignment);
        }
    }
}

/// Gives each part of a uniform a slot, where C would put it if every compound value were a struct.
/// The parts are taken from the start of `parts`.
fn lay_out(reflection: &mut Reflection, layout: &Layout, parts: &mut &[ScalarArgument]) {
    let scalar_of = |part: &ScalarArgument| part.vars[0].ty().scalar;
    let own = &parts[..layout.parts("").len()];
    let sizes = own.iter().map(|part| scalar_of(part).bytes());
    let alignment = sizes.max().unwrap_or(1);
    reflection.uniform_alignment = reflection.uniform_alignment.max(alignment);
    reflection.uniform_bytes = reflection.uniform_bytes.next_multiple_of(alignment);
    if let Some(part) = layout.own_part("").and_then(|_| parts.split_off_first()) {
        let (scalar, components) = (scalar_of(part), part.vars.len() as u32);
        reflection.uniforms.push(Slot {
            name: part.name.clone(),
            scalar: scalar.to_string(),
            components,
            dimensions: 0,
            offset: reflection.uniform_bytes,
        });
        reflection.uniform_bytes += components * scalar.bytes();
    }
    for (_, member) in layout.members() {
        lay_out(reflection, member, parts);
    }
    reflection.uniform_bytes = reflection.uniform_bytes.next_multiple_of(alignment);
}

fn buffer_slot(buffer: &BufferArgument) -> Slot {
    Slot {
        name: buffer.name.clone(),
        scalar: buffer.scalar.to_string(),
        components: buffer.components as u32,
        dimensions: buffer.dims.len() as u32,
        offset: 0,
    }
}

fn per_element(slot: Slot) -> Slot {
    Slot {
        dimensions: 0,
        ..slot
    }
}
