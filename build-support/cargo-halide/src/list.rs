//! `cargo halide list`

use crate::{package, print, select};
use clap::{ArgMatches, Command};
use halide_build_support::cargo::Result;
use halide_build_support::cargo::survey::{Plan, Survey};
use halide_core::ir::{Argument, BufferArgument, OutputForm, Pipeline, Scalar};
use halide_core::manifest::kernel::SIGNATURE_BITS;
use halide_core::manifest::{Reflection, Slot};

pub fn command() -> Command {
    Command::new("list")
        .about("Lists the pipelines, kernels and schedules of every target of the package")
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let survey = Survey::new(&package::settings(options)?)?;
    let mut errors = Vec::new();
    for pipeline in select::distinct(&survey) {
        print(&format!(
            "{}/{} at {}\n",
            pipeline.crate_name, pipeline.name, pipeline.place
        ))?;
        match &pipeline.plans {
            Ok(plans) => print(&describe(plans))?,
            Err(error) => errors.push(survey.describe(error)),
        }
    }
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors.join("\nerror: "))
    }
}

fn describe(plans: &[Plan]) -> String {
    let instances = plans.iter().map(|plan| {
        let algorithm = &plan.required[0].algorithm;
        format!(
            "  {}({})\n",
            algorithm.label,
            arguments(&algorithm.pipeline)
        )
    });
    let schedules: Vec<_> = plans[0]
        .schedules
        .iter()
        .map(|jobs| jobs[0].purpose())
        .collect();
    format!(
        "{}{}  schedules: {}\n",
        instances.collect::<String>(),
        plans[0].required[0]
            .algorithm
            .reflection
            .as_ref()
            .map_or(String::new(), kernel),
        schedules.join(", ")
    )
}

/// The lines about a `#[kernel]` function.
fn kernel(reflection: &Reflection) -> String {
    let Reflection {
        ordinal,
        signature,
        uniform_bytes,
        ..
    } = reflection;
    let bits = SIGNATURE_BITS
        .iter()
        .filter(|(_, bit)| signature & bit != 0);
    let bits = Vec::from_iter(bits.map(|(name, _)| *name)).join(" ");
    let mut text = format!("  kernel {ordinal}, signature {signature:#04x} ({bits})\n");
    for Slot { name, offset, .. } in &reflection.uniforms {
        text += &format!("  uniform {name} at byte {offset} of {uniform_bytes}\n");
    }
    text
}

fn arguments(pipeline: &Pipeline) -> String {
    let element = |scalar: Scalar, components| match components {
        1 => scalar.to_string(),
        _ => format!("[{scalar}; {components}]"),
    };
    let buffer = |kind, buffer: &BufferArgument| {
        format!(
            "{}: {kind}<{}, {}>",
            buffer.name,
            element(buffer.scalar, buffer.components),
            buffer.dims.len()
        )
    };
    let texts = pipeline.arguments.iter().map(|argument| match *argument {
        Argument::Scalar(place) => {
            let own = &pipeline.scalars[place];
            let ty = element(own.vars[0].ty().scalar, own.vars.len());
            format!(
                "{}: {}",
                own.name,
                crate::sample::variants(&own.variants).unwrap_or(ty)
            )
        }
        Argument::Input(id) => buffer("In", &pipeline.inputs[id.0]),
        Argument::Output(place) => {
            let output = &pipeline.outputs[place];
            let (name, own) = (&output.buffer.name, &output.buffer);
            let part = crate::sample::variants(&output.variants)
                .unwrap_or(element(own.scalar, own.components));
            match output.form {
                OutputForm::Grid => buffer(output.in_place_of.map_or("Out", |_| "InOut"), own),
                OutputForm::Value => format!("{name}: returned {part}"),
                OutputForm::List => format!("{name}: Vec<{part}>"),
            }
        }
    });
    texts.collect::<Vec<_>>().join(", ")
}
