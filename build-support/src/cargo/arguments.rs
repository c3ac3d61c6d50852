//! A pipeline's arguments, as its `METADATA` describes them.

use halide_core::ir::{self, BufferArgument, Expr, Kind, OutputForm, Pipeline, Scalar};
use halide_core::manifest::{Argument, Instance, Passed};
use halide_core::numerics;

/// An instance that has no code yet.
pub fn describe(pipeline: &Pipeline) -> Instance {
    let describe = |argument: &ir::Argument| match *argument {
        ir::Argument::Scalar(place) => scalar(&pipeline.scalars[place]),
        ir::Argument::Input(id) => buffer("Input", &pipeline.inputs[id.0]),
        ir::Argument::Output(place) => {
            let output = &pipeline.outputs[place];
            let kind = output.in_place_of.map_or("Output", |_| "InOut");
            let mut described = buffer(kind, &output.buffer);
            described.result =
                (output.form != OutputForm::Grid).then(|| format!("{:?}", output.form));
            described.dimensions += u32::from(output.form == OutputForm::List);
            described.variants.clone_from(&output.variants);
            described
        }
    };
    let layouts = |all: &[Passed]| all.iter().map(|it| it.layout.clone()).collect();
    Instance {
        arguments: pipeline.arguments.iter().map(describe).collect(),
        parameters: layouts(&pipeline.parameters),
        results: layouts(&pipeline.results),
        ..Instance::default()
    }
}

fn scalar(argument: &ir::ScalarArgument) -> Argument {
    let scalar = argument
        .vars
        .first()
        .map_or(Scalar::U8, |var| var.ty().scalar);
    Argument {
        name: argument.name.clone(),
        kind: "Scalar".to_owned(),
        scalar: format!("{scalar:?}"),
        components: argument.vars.len() as u32,
        dimensions: 0,
        min: argument.min.and_then(value),
        max: argument.max.and_then(value),
        default: argument
            .default
            .as_ref()
            .and_then(|values| values.iter().copied().map(value).collect()),
        result: None,
        variants: argument.variants.clone(),
    }
}

fn buffer(kind: &str, buffer: &BufferArgument) -> Argument {
    Argument {
        name: buffer.name.clone(),
        kind: kind.to_owned(),
        scalar: format!("{:?}", buffer.scalar),
        components: buffer.components as u32,
        dimensions: buffer.dims.len() as u32,
        ..Argument::default()
    }
}

/// A variant of `halide_rt::ScalarValue`.
fn value(constant: Expr) -> Option<String> {
    match (constant.kind(), constant.scalar()) {
        (_, scalar) if scalar.is_half() => value(numerics::fold_constants(
            numerics::cast(constant, Scalar::F32).ok()?,
        )),
        (Kind::Int(value), Scalar::Bool) => Some(format!("Bool({})", *value != 0)),
        (Kind::Int(value), _) => Some(format!("Int({value})")),
        (Kind::Float(bits), _) => Some(format!("Float(f64::from_bits({bits}))")),
        _ => None,
    }
}
