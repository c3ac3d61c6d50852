//! `cargo halide picture`
//!
//! A stage's values are seldom all in memory at once, so this runs two altered copies of the
//! pipeline. The first learns which region of the stage the call uses ([`region_of`]). The second
//! has one more output, which copies the stage over that region ([`with_output`]).

use crate::native::{Code, Memory};
use crate::package::{self, option};
use crate::sample::{Given, Sample, Shape};
use crate::sample_options;
use crate::{print, schedule, select};
use clap::{Arg, ArgMatches, Command};
use halide_build_support::cargo::survey::Survey;
use halide_build_support::cargo::{Result, files};
use halide_core::ir::{
    Argument, Automatic, BufferArgument, Callee, Dimension, Expr, InputId, Kind, Numbering, Output,
    OutputForm, Pipeline, Scalar, Schedule, Source, Stage, StageId, Var,
};
use halide_core::lower::lower;
use halide_interpret::Region;
use image::{RgbImage, codecs::png::PngEncoder};

/// The height that a stage with one dimension is drawn at.
const STRIP: usize = 32;

pub fn command() -> Command {
    Command::new("picture")
        .about("Runs a pipeline, and saves one of its stages as a PNG")
        .after_help("Three or four components or channels are drawn as colour. Further dimensions are stacked downwards.")
        .arg(select::argument("The schedule gives the default sizes"))
        .arg(Arg::new("stage").value_name("STAGE").required(true).help("Its name, or NAME#N for the Nth of that name, from 0"))
        .arg(option("output", "FILE", "Where to save it [default: STAGE.png]").short('o'))
        .args(sample_options::options())
}

pub fn run(options: &ArgMatches) -> Result<()> {
    let survey = Survey::new(&package::settings(options)?)?;
    let job = select::runnable(&survey, package::values(options, "name")[0])?;
    let pipeline = &job.algorithm.pipeline;
    let name = package::values(options, "stage")[0];
    let stage = find(pipeline, name)?;
    if pipeline.list_of(stage).is_some() {
        return Err(format!(
            "`{name}` is a list, which has no picture: `list.keep` shows where its items are"
        ));
    }
    let typical = schedule::typical_call(&survey, job)?;
    let mut sample = sample_options::changed(pipeline, &typical, options)?;
    let region = region_of(pipeline, stage, &sample)?;
    if region.iter().any(|&(_, extent)| extent <= 0) {
        return Err(format!("this call uses no point of `{name}`"));
    }

    let shown = with_output(pipeline, stage);
    let automatic = Schedule {
        automatic: Some(Automatic::Cpu),
        ..Schedule::default()
    };
    let function = job
        .guarded(|| lower(&shown, &automatic, &job.target, "picture"))
        .map_err(|error| survey.describe(&error))?;
    sample.0.push(Given::Buffer(Shape {
        region: region.clone(),
        ..Shape::default()
    }));
    let mut memory = Memory::of(&shown, &sample)?;
    Code::load(function, &job.target)?.call(&pipeline.name, &mut memory)?;

    let values = Vec::from_iter(memory[memory.len() - 1].numbers());
    let own = pipeline.own_values(stage);
    let finite = values.iter().copied().filter(|value| value.is_finite());
    let (least, greatest) = finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), value| {
        (a.min(value), b.max(value))
    });
    let (black, white) = match own[0].scalar() {
        Scalar::U8 => (0.0, 255.0),
        _ if least >= 0.0 && greatest <= 1.0 => (0.0, 1.0),
        _ => (least, greatest),
    };
    let bytes = Vec::from_iter(
        values
            .iter()
            .map(|value| ((value - black) / (white - black) * 255.0).round() as u8),
    );
    let mut file = Vec::new();
    draw(&bytes, own.len(), &region)
        .write_with_encoder(PngEncoder::new(&mut file))
        .map_err(|error| error.to_string())?;
    let path = package::values(options, "output")
        .first()
        .map_or(format!("{name}.png"), |&path| path.to_owned());
    files::write(path.as_ref(), &file)?;
    let sides = Vec::from_iter(
        region
            .iter()
            .map(|(min, extent)| format!("{min}..{}", min + extent)),
    );
    print(&format!(
        "{path}: `{name}` over {}, from {least} to {greatest}; black is {black} and white is {white}\n",
        sides.join(" × ")
    ))
}

fn find(pipeline: &Pipeline, text: &str) -> Result<StageId> {
    let (name, number) = text
        .split_once('#')
        .map_or((text, None), |(name, number)| (name, Some(number)));
    let named = Vec::from_iter(
        (0..pipeline.stages.len())
            .map(StageId)
            .filter(|&id| pipeline.stage(id).name == name),
    );
    match (
        &named[..],
        number.and_then(|number| named.get(number.parse::<usize>().ok()?)),
    ) {
        (_, Some(&stage)) => Ok(stage),
        (&[stage], _) if number.is_none() => Ok(stage),
        ([], _) => {
            let mut names = Vec::from_iter(pipeline.stages.iter().map(|stage| stage.name.as_str()));
            names.dedup();
            Err(format!(
                "`{}` has no stage `{name}`: it has {}",
                pipeline.name,
                names.join(", ")
            ))
        }
        _ => Err(format!(
            "write one of `{name}#0` to `{name}#{}`",
            named.len() - 1
        )),
    }
}

/// A copy of the pipeline, changed by `add`, which gets a buffer with a stage's rank and components.
fn extended(
    pipeline: &Pipeline,
    stage: StageId,
    add: impl FnOnce(&mut Pipeline, BufferArgument),
) -> Pipeline {
    let mut numbering = pipeline.numbering;
    numbering.run(|| {
        let (mut copy, own) = (pipeline.clone(), pipeline.stage(stage));
        add(
            &mut copy,
            BufferArgument {
                name: own.name.clone(),
                span: own.span,
                scalar: Scalar::F32,
                components: pipeline.own_values(stage).len(),
                dims: Dimension::fresh(&own.name, own.vars.len()),
                part: Dimension::fresh(&format!("{}.part", own.name), own.vars.len()),
            },
        );
        copy.numbering = Numbering::current();
        copy
    })
}

/// The region of a stage that a call uses. The compiler tells that only of inputs, so the stage is
/// made to read a new input at each of its points, and the answer is what is needed of that input.
fn region_of(pipeline: &Pipeline, stage: StageId, sample: &Sample) -> Result<Region> {
    let id = InputId(pipeline.inputs.len());
    let probed = extended(pipeline, stage, |pipeline, buffer| {
        pipeline.inputs.push(buffer);
        pipeline.arguments.push(Argument::Input(id));
        let Stage { vars, values, .. } = &mut pipeline.stages[stage.0];
        let read = Expr::read(
            Source::Input(id),
            0,
            vars.iter().map(|var| var.expr()).collect(),
            Scalar::F32,
        );
        let touch = Kind::Call(Callee::Touch, vec![values[0], read]);
        values[0] = Expr::new(touch, values[0].ty());
    });
    let mut sample = sample.clone();
    sample.0.push(Given::Buffer(Shape {
        region: vec![(0, 1); pipeline.stage(stage).vars.len()],
        ..Shape::default()
    }));
    Ok(sample.required(&probed)?.swap_remove(id.0))
}

/// The pipeline with a last output that is the stage in `f32`. The other outputs stay, since a
/// stage may depend on their sizes.
fn with_output(pipeline: &Pipeline, stage: StageId) -> Pipeline {
    extended(pipeline, stage, |pipeline, buffer| {
        let own = pipeline.stage(stage);
        let vars = Vec::from_iter(own.vars.iter().map(|var| Var::index(var.name())));
        let read = |(component, value): (usize, &Expr)| {
            let read = Expr::read(
                Source::Stage(stage),
                component,
                vars.iter().map(|var| var.expr()).collect(),
                value.scalar(),
            );
            if value.scalar() == Scalar::Bool {
                read.cast(Scalar::U8)
            } else {
                read
            }
            .cast(Scalar::F32)
        };
        let values = pipeline.own_values(stage).iter().enumerate();
        let values = values.map(read).collect();
        pipeline.stages.push(Stage {
            name: "picture".to_owned(),
            span: own.span,
            vars,
            values,
            updates: Vec::new(),
        });
        pipeline
            .arguments
            .push(Argument::Output(pipeline.outputs.len()));
        pipeline.outputs.push(Output {
            variants: Vec::new(),
            buffer,
            stage: StageId(pipeline.stages.len() - 1),
            in_place_of: None,
            form: OutputForm::Grid,
        });
    })
}

/// One way to step through a stage's values: along its components, or along a dimension.
struct Axis {
    extent: usize,
    stride: usize,
}

/// Lays a stage's values out as a picture. `bytes` has the components innermost, and then each
/// dimension in turn.
///
/// One axis of three or four may be the colour. Of the rest, the first runs across and the others
/// down. So a stage of 640 × 480 × 3 is one colour picture, and one of 640 × 480 × 8 is eight grey
/// ones, each below the last.
fn draw(bytes: &[u8], components: usize, region: &Region) -> RgbImage {
    let mut stride = 1;
    let extents = [components]
        .into_iter()
        .chain(region.iter().map(|&(_, extent)| extent as usize));
    let mut axes = Vec::from_iter(extents.map(|extent| {
        stride *= extent;
        Axis {
            extent,
            stride: stride / extent,
        }
    }));
    let may_be_colour = |&axis: &usize| {
        matches!(axes.get(axis), Some(Axis { extent: 3 | 4, .. }))
            && (axis == 0 || region.len() >= 3)
    };
    // The components, or else the third dimension as in a planar image, or else the first.
    let colour = [0, 3, 1].into_iter().find(may_be_colour);
    let channel_stride = colour.map_or(0, |axis| axes.remove(axis).stride);
    // Components that are no colour are stacked last.
    axes.rotate_left(usize::from(colour != Some(0)));
    if region.len() < 2 {
        axes.insert(
            region.len(),
            Axis {
                extent: STRIP,
                stride: 0,
            },
        );
    }
    let count: usize = axes.iter().map(|axis| axis.extent).product();
    let pixel = |index: usize| {
        let (offset, _) =
            axes.iter()
                .fold((0, index), |(offset, rest), &Axis { extent, stride }| {
                    (offset + rest % extent * stride, rest / extent)
                });
        [0, 1, 2].map(|channel| bytes[offset + channel * channel_stride])
    };
    let width = axes[0].extent;
    RgbImage::from_fn(width as u32, (count / width) as u32, |x, y| {
        pixel(y as usize * width + x as usize).into()
    })
}
