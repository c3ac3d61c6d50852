//! The arguments of a kernel's launch, and its reflection.

use super::{Evaluator, Flow, Value};
use crate::ast::Parameter;
use crate::index::KernelItem;
use crate::infer::{Instance, Ty};
use halide_ir::{BufferArgument, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;
use halide_manifest::{Reflection, Slot};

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
        let kind = parameter.ty.name();
        if matches!(kind, Some("In" | "InOut")) {
            let value = self.parameter(parameter, &Instance::default())?;
            if let (Some(reflection), Some("In")) = (&mut self.reflection, kind) {
                let slot = self.pipeline.inputs.last().map(buffer_slot);
                match is_uniform {
                    true => reflection.gathered.extend(slot),
                    false => reflection.inputs.extend(slot.map(per_element)),
                }
            }
            return Ok(value);
        }
        let ty = self.written(&parameter.ty, &Instance::default())?;
        let name = parameter.pattern.word().map_or("_", |name| name);
        self.uniform(name, &ty, parameter, is_uniform)
    }

    /// Each field of a struct is an argument of its own, named as in `settings.gain`.
    fn uniform(
        &mut self,
        name: &str,
        ty: &Ty,
        parameter: &'i Parameter,
        is_listed: bool,
    ) -> Flow<Value> {
        let span = parameter.ty.span;
        let (index, described) = (self.index, self.index.describe(ty));
        let Some(record) = ty
            .record()
            .and_then(|item| index.record(item))
            .filter(|it| !it.is_enum)
        else {
            let Some(leaves) = self.element_of(span, ty)?.map(|zero| zero.leaves()) else {
                refuse!(
                    span,
                    "`{name}` is a `{described}`, but a uniform is an `In<T, N>`, a scalar of fixed width, an array of 1 to {} such scalars, or a `#[repr(C)]` struct of scalars, arrays and structs",
                    limits::COMPONENTS
                );
            };
            if is_listed {
                self.lay_out(name, leaves[0].scalar(), leaves.len() as u32);
            }
            return self.scalar_parameter(name, ty, parameter, &Instance::default());
        };
        if !record.is_repr_c {
            refuse!(
                span,
                "a uniform's layout is part of the kernel's interface: give `{described}` the attribute `#[repr(C)]`, with no other `repr`"
            );
        }
        if let Some(attribute) = [&parameter.range, &parameter.multiple_of, &parameter.default]
            .into_iter()
            .flatten()
            .next()
        {
            refuse!(
                attribute.span,
                "this attribute goes on a scalar: check a struct's fields with `assert!`"
            );
        }
        let boundary = if is_listed {
            self.alignment(span, ty, 0)?
        } else {
            1
        };
        self.align_uniforms(boundary);
        let mut fields = Vec::new();
        for (field, ty) in record.variants[0]
            .fields
            .iter()
            .zip(self.fields(span, ty, 0)?.iter())
        {
            self.spend(span, limits::COMPONENTS)?;
            fields.push(self.uniform(
                &format!("{name}.{}", field.name),
                ty,
                parameter,
                is_listed,
            )?);
        }
        self.align_uniforms(boundary);
        Ok(Value::tuple(fields))
    }

    /// `depth` stops at a type that holds itself.
    fn alignment(&mut self, span: Span, ty: &Ty, depth: usize) -> Flow<u32> {
        self.check_calls(span, depth)?;
        self.spend(span, 1)?;
        let own = ty.scalar().map_or(1, Scalar::bytes);
        let parts = self.fields(span, ty, 0)?;
        parts.iter().try_fold(own, |most, part| {
            Ok(most.max(self.alignment(span, part, depth + 1)?))
        })
    }

    fn lay_out(&mut self, name: &str, scalar: Scalar, components: u32) {
        self.align_uniforms(scalar.bytes());
        if let Some(reflection) = &mut self.reflection {
            reflection.uniforms.push(Slot {
                name: name.to_owned(),
                scalar: scalar.to_string(),
                components,
                dimensions: 0,
                offset: reflection.uniform_bytes,
            });
            reflection.uniform_bytes += components * scalar.bytes();
        }
    }

    fn align_uniforms(&mut self, alignment: u32) {
        if let Some(reflection) = &mut self.reflection {
            reflection.uniform_bytes = reflection.uniform_bytes.next_multiple_of(alignment);
            reflection.uniform_alignment = reflection.uniform_alignment.max(alignment);
        }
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
