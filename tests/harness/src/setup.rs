//! The arguments of one call, described in a line and made to fit any pipeline.

use crate::{Failure, Program};
use fastrand::Rng;
use halide_core::ir::{Argument, BufferArgument, InputId, Scalar, ScalarArgument};
use halide_interpret::{Arg, Array, Region, Value};
use std::fmt;
use std::str::FromStr;

/// Reads and prints as `outputs=0..17,3..5;1..4 inputs=0..9,0..4 scalars=2 seed=7 strided`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    /// The last stands for any further outputs, and a dimension that is left out is `0..3`.
    pub outputs: Vec<Region>,
    /// Likewise. These are first guesses: each input then becomes exactly what is required.
    pub inputs: Vec<Region>,
    /// The first components of the scalar arguments. The seed picks the rest.
    pub scalars: Vec<f64>,
    /// Picks the contents and the layouts.
    pub seed: u64,
    /// Whether buffers may be padded, transposed and reversed.
    pub strided: bool,
    /// Whether each buffer's last dimension is the innermost in memory.
    pub interleaved: bool,
    /// Whether one input loses a row or a column at the last moment.
    pub starved: bool,
    /// Picks a tile of the outputs, to which the call is cut down. It is then the tile's input that starves.
    pub tile: Option<u64>,
}

/// The most elements that an input is grown to.
const MOST_ELEMENTS: i64 = 1 << 18;
/// An input's region can feed back into what is required of it.
const FITTING_ROUNDS: usize = 3;

impl Setup {
    /// Dense buffers that start at 0.
    pub fn sized(extents: &[i64]) -> Setup {
        let regions = vec![extents.iter().map(|&extent| (0, extent)).collect()];
        Setup {
            outputs: regions.clone(),
            inputs: regions,
            ..Setup::default()
        }
    }

    /// Empty, tiny, whole and ragged sizes, in several layouts.
    pub fn awkward() -> Vec<Setup> {
        let lines = [
            "outputs=0..32,0..8 inputs=0..32,0..8 seed=1",
            "outputs=-3..64,2..11;1..18,0..3 inputs=0..40,0..7 seed=2",
            "outputs=0..1,0..1,0..1 inputs=0..1,0..1,0..1 seed=3",
            "outputs=0..0,0..4;0..3,0..2 inputs=0..5,0..5 seed=4",
            "outputs=5..20,-2..3,1..3 inputs=-1..16,1..6 seed=5 strided",
            "outputs=1..18,0..2;0..7,4..4 inputs=0..9,0..3 seed=6 strided",
            "outputs=0..7,0..5 inputs=0..7,0..5 seed=7 starved",
        ];
        lines
            .map(|line| line.parse().expect("the line is well formed"))
            .into()
    }

    /// With the first two dimensions of each buffer half as long.
    pub fn halved(mut self) -> Setup {
        for region in self.outputs.iter_mut().chain(&mut self.inputs) {
            region
                .iter_mut()
                .take(2)
                .for_each(|(_, extent)| *extent = (*extent + 1) / 2);
        }
        self
    }

    /// Whether an output is so far from the origin that a stage that spans both cannot be stored.
    pub fn is_far(&self) -> bool {
        self.outputs
            .iter()
            .flatten()
            .any(|(min, _)| min.abs() > 1 << 24)
    }

    pub fn random(rng: &mut Rng) -> Setup {
        let is_far = rng.u8(..24) == 0;
        let outputs = (0..rng.usize(1..=2))
            .map(|_| random_region(rng, is_far))
            .collect();
        let inputs = (0..rng.usize(1..=2))
            .map(|_| random_region(rng, false))
            .collect();
        let (seed, strided, starved) = (rng.u64(..10_000), rng.u8(..5) < 2, rng.u8(..12) == 0);
        Setup {
            outputs,
            inputs,
            scalars: Vec::new(),
            seed,
            strided,
            starved,
            interleaved: false,
            tile: None,
        }
    }
}

fn random_region(rng: &mut Rng, is_far: bool) -> Region {
    let width = match rng.u8(..16) {
        0 => rng.i64(0..=1),
        1..=8 => (1 << rng.u8(1..=6)) + rng.i64(-1..=1),
        _ => rng.i64(1..=40),
    };
    let height = if rng.u8(..24) == 0 {
        0
    } else {
        rng.i64(1..=(200 / width.max(1)).clamp(4, 18))
    };
    let depth = if rng.bool() { 3 } else { rng.i64(1..=4) };
    let is_shifted = rng.bool();
    let side = |extent: i64| match () {
        () if is_far && rng.bool() => {
            let gap = rng.i64(0..40).max(1 - extent);
            let lowest = i64::from(i32::MIN) + gap;
            (
                if rng.bool() {
                    lowest
                } else {
                    -lowest - extent.max(1)
                },
                extent,
            )
        }
        () => (if is_shifted { rng.i64(-9..=9) } else { 0 }, extent),
    };
    [width, height, depth].map(side).into()
}

impl Program {
    /// Random arguments, in which each input is exactly as large as is required, if it can be.
    pub fn arguments(&self, setup: &Setup) -> Result<Vec<Arg>, Failure> {
        let (pipeline, mut rng) = (&self.pipeline, Rng::with_seed(setup.seed));
        let mut given = setup.scalars.iter().copied();
        let first_guess = |argument: &Argument| match *argument {
            Argument::Scalar(place) => scalars(&pipeline.scalars[place], &mut given, &mut rng),
            Argument::Input(id) => blank(&pipeline.inputs[id.0], &setup.inputs, id.0),
            Argument::Output(place) if pipeline.is_list(*argument) => {
                Arg::List(pipeline.outputs[place].buffer.scalar, Vec::new())
            }
            Argument::Output(place) => {
                blank(&pipeline.outputs[place].buffer, &setup.outputs, place)
            }
        };
        let mut arguments: Vec<Arg> = pipeline.arguments.iter().map(first_guess).collect();
        let is_clear =
            pipeline.clearance.is_some_and(|it| it.covers_reads) && fits_doubtful_reads(setup.seed);
        for _ in 0..FITTING_ROUNDS {
            let required = self.regions_for(&arguments, is_clear)?.unwrap_or_default();
            let mut is_settled = true;
            for (input, region) in required.iter().enumerate() {
                let elements = region
                    .iter()
                    .fold(1i64, |size, side| size.saturating_mul(side.1));
                if let Arg::Buffer(array) = &mut arguments[self.argument_of(InputId(input))]
                    && array.region() != *region
                    && elements <= MOST_ELEMENTS
                {
                    *array = Array::blank(array.scalar, array.components, region);
                    is_settled = false;
                }
            }
            if is_settled {
                break;
            }
        }
        let inputs: Vec<_> = (0..pipeline.inputs.len())
            .map(|id| self.argument_of(InputId(id)))
            .collect();
        let starved = rng
            .choice(&inputs)
            .copied()
            .filter(|_| setup.starved && setup.tile.is_none());
        for (place, argument) in arguments.iter_mut().enumerate() {
            if let Arg::Buffer(array) = argument {
                // A stream of its own, so that dropping an argument leaves the others as they are.
                let mut rng = rng.fork();
                if starved == Some(place) {
                    let region = starve(array.region(), &mut rng);
                    *array = Array::blank(array.scalar, array.components, &region);
                }
                let (scalar, is_wild) = (array.scalar, rng.u8(..4) == 0 && self.tolerance == 0.0);
                *array = array
                    .clone()
                    .filled(|_, _| random_value(scalar, is_wild, &mut rng));
                array.initialized = inputs.contains(&place);
                if setup.strided || setup.interleaved {
                    scramble_layout(array, setup.interleaved, &mut rng);
                }
            }
        }
        Ok(arguments)
    }

    /// The place among the arguments of an input, or of the `InOut` that it stands for.
    pub fn argument_of(&self, input: InputId) -> usize {
        let is_it = |argument: &Argument| match *argument {
            Argument::Input(id) => id == input,
            Argument::Output(place) => self.pipeline.outputs[place].in_place_of == Some(input),
            Argument::Scalar(_) => false,
        };
        self.pipeline
            .arguments
            .iter()
            .position(is_it)
            .expect("every input is passed")
    }
}

/// With some seeds, the reads that may not happen get only what the first guess has of them.
pub fn fits_doubtful_reads(seed: u64) -> bool {
    seed % 4 != 3
}

fn blank(buffer: &BufferArgument, regions: &[Region], number: usize) -> Arg {
    let sides = regions
        .get(number)
        .or(regions.last())
        .into_iter()
        .flatten()
        .copied();
    let region: Region = sides
        .chain(std::iter::repeat((0, 3)))
        .take(buffer.dims.len())
        .collect();
    Array::blank(buffer.scalar, buffer.components, &region).into()
}

fn scalars(argument: &ScalarArgument, given: &mut dyn Iterator<Item = f64>, rng: &mut Rng) -> Arg {
    let values = argument.vars.iter().map(|var| {
        let scalar = var.ty().scalar;
        if scalar.is_half() {
            return random_value(scalar, false, rng);
        }
        let limit = |limit: Option<_>| Some(Value::of(limit?)?.as_float(scalar));
        let most = if scalar == Scalar::Bool { 1.0 } else { 8.0 };
        let (min, max) = match (limit(argument.min), limit(argument.max)) {
            (Some(min), max) => (min, max.unwrap_or(min + most)),
            (None, max) => (max.map_or(0.0, |max| max - most), max.unwrap_or(most)),
        };
        let variants = &argument.variants;
        let random = match scalar.is_float() {
            _ if !variants.is_empty() => variants[rng.usize(..variants.len())].1 as f64,
            true => min + (max - min) * rng.f64(),
            false => rng.i128(min as i128..=max as i128) as f64,
        };
        Value::float(scalar, given.next().unwrap_or(random))
    });
    Arg::Scalars(values.collect())
}

/// A wild float may be zero, tiny, huge, infinite or NaN.
fn random_value(scalar: Scalar, is_wild: bool, rng: &mut Rng) -> Value {
    const WILD: [f64; 8] = [
        0.0,
        1e-42,
        0.5,
        255.5,
        2147483648.0,
        1e30,
        f64::INFINITY,
        f64::NAN,
    ];
    if scalar.is_float() {
        let sign = if rng.bool() { 1.0 } else { -1.0 };
        let tame = rng.f64() * f64::from(1 << rng.u8(..8));
        let size = if is_wild && rng.u8(..12) == 0 {
            WILD[rng.usize(..WILD.len())]
        } else {
            tame
        };
        return Value::float(scalar, sign * size);
    }
    if scalar.is_half() {
        // Either sign, and a modest exponent in both formats.
        return Value::from_bits(scalar, rng.u64(0x3c00..0x4400) | rng.u64(0..2) << 15);
    }
    let (least, greatest) = scalar.limits();
    match rng.u8(..8) {
        0 => Value::int(scalar, [least, greatest][rng.usize(..2)] + rng.i128(-1..=1)),
        1 => Value::int(scalar, rng.i128(-4..=12)),
        _ => Value::from_bits(scalar, rng.u64(..)),
    }
}

/// Takes a row or a column off a region.
pub(crate) fn starve(mut region: Region, rng: &mut Rng) -> Region {
    let dim = rng.usize(..region.len().max(1));
    if let Some((min, extent @ 1..)) = region.get_mut(dim) {
        *extent -= 1;
        *min += i64::from(*extent > 0 && rng.bool());
    }
    region
}

pub(crate) fn scramble_layout(array: &mut Array, interleaves: bool, rng: &mut Rng) {
    let mut order: Vec<usize> = (0..array.axes.len()).collect();
    let style = if interleaves { 0 } else { rng.u8(..6) };
    match style {
        0 if !order.is_empty() => order.rotate_right(1),
        1 => rng.shuffle(&mut order),
        _ => {}
    }
    let mut size = array.components as i64;
    for (depth, dim) in order.into_iter().enumerate() {
        // Most layouts keep the innermost dimension dense, which is the path that is optimised.
        let is_free = if depth == 0 {
            style == 1 || style == 2
        } else {
            style != 0 || depth > 1
        };
        let stride = size
            + if is_free && rng.bool() {
                rng.i64(1..=3)
            } else {
                0
            };
        size = stride * array.axes[dim].extent.max(1);
        array.axes[dim].stride = if is_free && rng.u8(..3) == 0 {
            -stride
        } else {
            stride
        };
    }
    if array.components > 1 && (style == 2 || style == 3 && rng.bool()) {
        // Backwards, or in planes.
        array.component_stride = if rng.bool() { -1 } else { size };
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |&(min, extent): &(i64, i64)| format!("{min}..{}", min + extent);
        let region = |region: &Region| region.iter().map(side).collect::<Vec<_>>().join(",");
        let regions = |regions: &[Region]| regions.iter().map(region).collect::<Vec<_>>().join(";");
        write!(
            f,
            "outputs={} inputs={}",
            regions(&self.outputs),
            regions(&self.inputs)
        )?;
        if !self.scalars.is_empty() {
            let scalars: Vec<_> = self.scalars.iter().map(f64::to_string).collect();
            write!(f, " scalars={}", scalars.join(","))?;
        }
        write!(f, " seed={}", self.seed)?;
        if let Some(tile) = self.tile {
            write!(f, " tile={tile}")?;
        }
        f.write_str(if self.strided { " strided" } else { "" })?;
        f.write_str(if self.interleaved { " interleaved" } else { "" })?;
        f.write_str(if self.starved { " starved" } else { "" })
    }
}

impl FromStr for Setup {
    type Err = String;

    fn from_str(line: &str) -> Result<Setup, String> {
        fn list<T>(text: &str, separator: char, item: fn(&str) -> Option<T>) -> Option<Vec<T>> {
            text.split_terminator(separator).map(item).collect()
        }
        fn side(text: &str) -> Option<(i64, i64)> {
            let (start, end) = text.split_once("..")?;
            let (start, end): (i64, i64) = (start.parse().ok()?, end.parse().ok()?);
            (start <= end).then(|| (start, end - start))
        }
        let regions = |text| list(text, ';', |region| list(region, ',', side));
        let mut setup = Setup::default();
        for word in line.split_whitespace() {
            let mistake = || format!("`{word}` makes no sense in a setup");
            match word.split_once('=').unwrap_or((word, "")) {
                ("outputs", text) => setup.outputs = regions(text).ok_or_else(mistake)?,
                ("inputs", text) => setup.inputs = regions(text).ok_or_else(mistake)?,
                ("scalars", text) => {
                    setup.scalars =
                        list(text, ',', |item| item.parse().ok()).ok_or_else(mistake)?;
                }
                ("seed", text) => setup.seed = text.parse().map_err(|_| mistake())?,
                ("tile", text) => setup.tile = Some(text.parse().map_err(|_| mistake())?),
                ("strided", "") => setup.strided = true,
                ("interleaved", "") => setup.interleaved = true,
                ("starved", "") => setup.starved = true,
                _ => return Err(mistake()),
            }
        }
        Ok(setup)
    }
}
