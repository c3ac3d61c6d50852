//! The sizes and values of a call that a subcommand makes up.
//!
//! A call starts with the sizes that the automatic scheduler plans for, and the command line fixes
//! some of them. The other buffers then [follow](Sample::follow) those, and are
//! [fitted](Sample::fit) so that the call is not refused. Given a picture of 640 × 480 for a 3 × 3
//! blur with no boundary condition, the output becomes `1..639` × `1..479`.

use crate::native::{Code, Memory};
use halide_build_support::cargo::{Result, files};
use halide_core::ir::{Argument, BufferArgument, OutputForm, Pipeline, Scalar, Source};
use halide_core::lower::lower_required;
use halide_core::schedule::auto::{Guesses, Scheduler};
use halide_interpret::{Region, Value};
use halide_llvm::host_targets;
use std::rc::Rc;

/// Two extents are about alike if they differ by at most one part in this many.
const ALIKE_WITHIN: i64 = 8;
/// How many dimensions [`Sample::fit`] can shrink an output in.
const FITTED_DIMENSIONS: usize = 8;

/// How far a needed region reaches past each end of the one that is there, in one dimension.
#[derive(Clone, Copy, Default)]
struct Excess {
    before: i64,
    after: i64,
}

/// One for each of the pipeline's arguments.
#[derive(Clone)]
pub struct Sample(pub Vec<Given>);

#[derive(Clone)]
pub enum Given {
    Scalars(Scalar, Vec<Value>),
    Buffer(Shape),
    /// A returned list, whose items are made of this type.
    List(Scalar),
}

#[derive(Clone, Default)]
pub struct Shape {
    pub region: Region,
    /// The dimension that is dense in memory.
    pub innermost: usize,
    /// Whether the user chose its size.
    pub is_fixed: bool,
    pub image: Option<Rc<Image>>,
}

/// A picture from a file.
pub struct Image {
    /// The brightness of each channel from 0 to 1, pixel by pixel.
    brightness: Vec<f32>,
    width: i64,
    channels: i64,
    /// The buffer's dimension for channels. Without one, they are an element's components.
    channel_dim: Option<usize>,
}

impl Image {
    pub fn brightness(&self, point: &[i64], component: usize) -> f32 {
        let (x, y, channel) = match self.channel_dim {
            None => (point[0], point[1], component as i64),
            Some(0) => (point[1], point[2], point[0]),
            Some(_) => (point[0], point[1], point[2]),
        };
        self.brightness[((y * self.width + x) * self.channels + channel) as usize]
    }
}

pub fn buffer_of(pipeline: &Pipeline, argument: Argument) -> Option<(Source, &BufferArgument)> {
    match argument {
        Argument::Scalar(_) => None,
        Argument::Input(id) => Some((Source::Input(id), &pipeline.inputs[id.0])),
        Argument::Output(place) => {
            let output = &pipeline.outputs[place];
            Some((Source::Stage(output.stage), &output.buffer))
        }
    }
}

pub fn scalars_in(buffer: &BufferArgument, region: &Region) -> i128 {
    let extents = region.iter().map(|&(_, extent)| i128::from(extent));
    extents.fold(buffer.components as i128, i128::saturating_mul)
}

fn from_origin(extents: &[i64]) -> Region {
    extents.iter().map(|&extent| (0, extent)).collect()
}

impl Sample {
    pub fn new(
        pipeline: &Pipeline,
        guesses: &Guesses,
        extents: impl Fn(Source, &BufferArgument) -> Vec<i64>,
    ) -> Sample {
        let given = |&argument: &Argument| match (argument, buffer_of(pipeline, argument)) {
            (_, Some((_, buffer))) if pipeline.is_list(argument) => Given::List(buffer.scalar),
            (_, Some((source, buffer))) => Given::Buffer(Shape {
                region: from_origin(&extents(source, buffer)),
                ..Shape::default()
            }),
            (Argument::Scalar(place), _) => {
                let scalar = &pipeline.scalars[place];
                let values = guesses.scalars[place]
                    .iter()
                    .map(|&it| Value::of(it).unwrap_or_default());
                Given::Scalars(scalar.vars[0].ty().scalar, values.collect())
            }
            _ => unreachable!("the other arguments are buffers"),
        };
        Sample(pipeline.arguments.iter().map(given).collect())
    }

    /// The call that an automatic schedule plans for. It is yet to be [fitted](Sample::fit).
    pub fn typical(pipeline: &Pipeline, scheduler: &Scheduler) -> Sample {
        let guesses = scheduler.guesses();
        let mut sample = Sample::new(pipeline, guesses, |source, _| {
            guesses.extents[&source].clone()
        });
        for (source, _, shape) in sample.shapes(pipeline) {
            shape.innermost = scheduler.innermost(source);
        }
        sample
    }

    pub fn shapes<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
    ) -> impl Iterator<Item = (Source, &'a BufferArgument, &'a mut Shape)> {
        pipeline
            .arguments
            .iter()
            .zip(&mut self.0)
            .filter_map(
                |(&argument, given)| match (buffer_of(pipeline, argument), given) {
                    (Some((source, buffer)), Given::Buffer(shape)) => Some((source, buffer, shape)),
                    _ => None,
                },
            )
    }

    pub fn set_scalar(&mut self, pipeline: &Pipeline, text: &str) -> Result<()> {
        let (name, numbers) = text.split_once('=').ok_or("write --arg NAME=VALUE")?;
        let mut scalars = pipeline.arguments.iter().zip(&mut self.0);
        let Some((variants, scalar, values)) = scalars.find_map(|pair| match pair {
            (&Argument::Scalar(place), Given::Scalars(scalar, values)) => {
                let own = &pipeline.scalars[place];
                (own.name == name).then_some((&own.variants, scalar, values))
            }
            _ => None,
        }) else {
            let names = pipeline.scalars.iter().map(|it| format!("`{}`", it.name));
            let known = match Vec::from_iter(names).join(", ") {
                names if names.is_empty() => names,
                names => format!(": it has {names}"),
            };
            return Err(format!(
                "`{}` has no scalar argument `{name}`{known}",
                pipeline.name
            ));
        };
        if let Some(choices) = self::variants(variants) {
            let (_, discriminant) = (variants.iter().find(|(variant, _)| variant == numbers))
                .ok_or_else(|| format!("`{name}` is one of {choices}, not `{numbers}`"))?;
            *values = vec![Value::int(*scalar, (*discriminant).into())];
            return Ok(());
        }
        let parse = |text: &str| match *scalar {
            Scalar::Bool => Some(text.parse::<bool>().ok()?.into()),
            whole if whole.is_integer() => {
                let number = text.parse().ok()?;
                Some(Value::int(whole, number)).filter(|value| value.as_int(whole) == number)
            }
            float => Some(Value::float(Scalar::F64, text.parse().ok()?).cast(Scalar::F64, float)),
        };
        let parsed: Option<Vec<_>> = numbers.split(',').map(parse).collect();
        let parsed = parsed.filter(|parsed| parsed.len() == values.len());
        *values = parsed.ok_or_else(|| {
            format!(
                "`{name}` takes {} of {scalar}, not `{numbers}`",
                values.len()
            )
        })?;
        Ok(())
    }

    pub fn set_size(&mut self, pipeline: &Pipeline, text: &str) -> Result<()> {
        let (name, size) = text
            .split_once('=')
            .map_or((None, text), |(name, size)| (Some(name), size));
        let extents = size.split('x').map(|text| {
            text.parse::<i32>()
                .ok()
                .filter(|&extent| extent > 0)
                .map(i64::from)
        });
        let extents: Vec<_> = extents
            .collect::<Option<_>>()
            .ok_or_else(|| format!("`{size}` is not a size such as 1920x1080"))?;
        let mut is_used = false;
        // Where only lists and values are returned, the inputs decide how much work there is.
        let has_grid = (pipeline.outputs.iter()).any(|output| output.form == OutputForm::Grid);
        for (source, buffer, shape) in self.shapes(pipeline) {
            let is_meant = name.map_or(matches!(source, Source::Stage(_)) == has_grid, |name| {
                name == buffer.name
            });
            if is_meant && extents.len() <= shape.region.len() && shape.image.is_none() {
                shape.region[..extents.len()].copy_from_slice(&from_origin(&extents));
                (shape.is_fixed, is_used) = (true, true);
            }
        }
        is_used.then_some(()).ok_or_else(|| {
            format!(
                "`{}` has no buffer that can take --size {text}",
                pipeline.name
            )
        })
    }

    pub fn set_image(&mut self, pipeline: &Pipeline, text: &str) -> Result<()> {
        let names_input =
            |(name, _): &(&str, &str)| pipeline.inputs.iter().any(|input| input.name == *name);
        let (name, path) = text
            .split_once('=')
            .filter(names_input)
            .map_or((None, text), |(name, path)| (Some(name), path));
        let mut inputs = self.shapes(pipeline).filter(|(_, buffer, _)| {
            pipeline
                .inputs
                .iter()
                .any(|input| input.name == buffer.name)
        });
        let (_, buffer, shape) = inputs
            .find(|(_, buffer, _)| name.is_none_or(|name| name == buffer.name))
            .ok_or("the pipeline has no input for an image")?;
        // The channels are the components, or else a short first dimension, or else the third.
        let (channel_dim, channels) = match shape.region[..] {
            [_, _] => (None, buffer.components as i64),
            [(_, few @ ..=4), _, _] if buffer.components == 1 => (Some(0), few),
            [_, _, (_, count)] if buffer.components == 1 => {
                (Some(2), if count <= 4 { count } else { 3 })
            }
            _ => (None, 0),
        };
        let image = halide_picture::decode(&files::read(path.as_ref())?)
            .map_err(|reason| format!("cannot read {path}: {reason}"))?;
        let (width, height) = (image.width(), image.height());
        let brightness = match channels {
            1 => image.to_luma32f().into_raw(),
            2 => image.to_luma_alpha32f().into_raw(),
            3 => image.into_rgb32f().into_raw(),
            4 => image.into_rgba32f().into_raw(),
            _ => {
                return Err(format!(
                    "`{}` does not have the shape of an image",
                    buffer.name
                ));
            }
        };
        let mut extents = vec![width as i64, height as i64];
        channel_dim
            .into_iter()
            .for_each(|dim| extents.insert(dim, channels));
        (shape.region, shape.is_fixed) = (from_origin(&extents), true);
        shape.image = Some(Rc::new(Image {
            brightness,
            width: width as i64,
            channels,
            channel_dim,
        }));
        Ok(())
    }

    /// A buffer whose size was not chosen changes as the first chosen one did, in each dimension
    /// where the two were about alike. If an input goes from 1922 to 642 wide, an output of 1920
    /// goes to 640, and a table of 256 stays as it is.
    pub fn follow(&mut self, typical: &Sample) {
        let pairs = self
            .0
            .iter_mut()
            .zip(&typical.0)
            .filter_map(|pair| match pair {
                (Given::Buffer(shape), Given::Buffer(typical)) => Some((shape, typical)),
                _ => None,
            });
        let (chosen, others): (Vec<_>, Vec<_>) = pairs.partition(|(shape, _)| shape.is_fixed);
        let Some((leader, before)) = chosen.first() else {
            return;
        };
        let changes = Vec::from_iter(
            before
                .region
                .iter()
                .zip(&leader.region)
                .map(|(&(_, old), &(_, new))| (old, new)),
        );
        for (shape, _) in others {
            let mut changes = changes.clone();
            for (_, extent) in &mut shape.region {
                if let Some(at) = changes
                    .iter()
                    .position(|&(old, _)| (old - *extent).abs() * ALIKE_WITHIN <= old)
                {
                    let (old, new) = changes.remove(at);
                    *extent = (*extent + new - old).max(1);
                }
            }
        }
    }

    /// Shrinks the outputs to what the chosen inputs allow, and grows the others to what is needed.
    pub fn fit(&mut self, pipeline: &Pipeline) -> Result<()> {
        let needed = self.required(pipeline)?;
        let mut excess = [Excess::default(); FITTED_DIMENSIONS];
        for (source, _, shape) in self.shapes(pipeline).filter(|(.., shape)| shape.is_fixed) {
            let Source::Input(id) = source else { continue };
            for (excess, (&(min, extent), &(needed_min, needed_extent))) in excess
                .iter_mut()
                .zip(shape.region.iter().zip(&needed[id.0]))
            {
                excess.before = excess.before.max(min - needed_min);
                excess.after = excess.after.max(needed_min + needed_extent - min - extent);
            }
        }
        for (source, _, shape) in self.shapes(pipeline).filter(|(.., shape)| !shape.is_fixed) {
            for ((min, extent), Excess { before, after }) in shape
                .region
                .iter_mut()
                .zip(excess)
                .filter(|_| matches!(source, Source::Stage(_)))
            {
                *min += before;
                *extent = (*extent - before - after).max(1);
            }
        }
        let needed = self.required(pipeline)?;
        for (source, _, shape) in self.shapes(pipeline).filter(|(.., shape)| !shape.is_fixed) {
            let Source::Input(id) = source else { continue };
            for ((min, extent), &(start, length)) in shape
                .region
                .iter_mut()
                .zip(&needed[id.0])
                .filter(|&(_, &(_, length))| length > 0)
            {
                *min = start.min(0);
                *extent = (start + length).max(*extent) - *min;
            }
        }
        Ok(())
    }

    /// The region that the call needs of each input.
    pub fn required(&self, pipeline: &Pipeline) -> Result<Vec<Region>> {
        let target = host_targets().swap_remove(0);
        let mut pipeline = pipeline.clone();
        pipeline.assume_reads_clear();
        let function =
            lower_required(&pipeline, &target, "required").map_err(|error| error.message)?;
        let sides = pipeline
            .inputs
            .iter()
            .map(|input| input.dims.len())
            .sum::<usize>();
        let mut memory = Vec::from_iter(self.0.iter().map(Memory::described));
        memory.push(Memory::bounds(sides));
        Code::load(function, &target)?.call(&pipeline.name, &mut memory)?;
        let mut ends = memory[self.0.len()].values().map(Value::as_index);
        let mut side = || (ends.next().unwrap_or(0), ends.next().unwrap_or(0));
        Ok(pipeline
            .inputs
            .iter()
            .map(|input| input.dims.iter().map(|_| side()).collect())
            .collect())
    }
}

/// The names among which a discriminant picks.
pub fn variants(all: &[(String, i64)]) -> Option<String> {
    let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str()));
    (!names.is_empty()).then(|| names.join(" | "))
}
