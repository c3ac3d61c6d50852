//! The time of a call in each order of memory, over that of the dense call.

use crate::table::{Table, figure, ratio};
use crate::timing::race;
use anyhow::{Result, ensure};
use halide_examples::gallery::blur::blur;
use halide_examples::gallery::intrinsics::colour_matrix::colour_matrix;
use halide_examples::gallery::unsharp::unsharp;
use halide_examples::layouts::{brighten, sharpen};
use halide_rt::{Buffer, Element, View, ViewMut};

const SIZES: [[usize; 2]; 3] = [[64, 64], [1920, 1080], [8660, 5774]];
const MATRIX: [[f32; 4]; 4] = [[0.3, 0.5, 0.2, 0.0]; 4];

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Dense,
    Transposed,
    /// Each row runs backwards.
    Flipped,
    Interleaved,
    /// The dense image's memory, as one column.
    OneWide,
}

/// A heading, and the layouts of the input and the output.
const COLUMNS: [(&str, [Layout; 2]); 6] = {
    use Layout::*;
    [
        ("transposed", [Transposed, Transposed]),
        ("input alone", [Transposed, Dense]),
        ("output alone", [Dense, Transposed]),
        ("flipped", [Flipped, Flipped]),
        ("interleaved", [Interleaved, Interleaved]),
        ("1 wide", [OneWide, OneWide]),
    ]
};

struct Workload<T: Element> {
    name: &'static str,
    channels: usize,
    /// How far its input reaches past each side of its output.
    margin: usize,
    /// Whether it gives the same pixels in an image of another shape.
    is_elementwise: bool,
    random: fn(&mut fastrand::Rng) -> T,
    /// The views are made beforehand, since that takes as long as a small call.
    bind: for<'a> fn(View<'a, T, 3>, ViewMut<'a, T, 3>) -> Call<'a>,
}

type Call<'a> = Box<dyn FnMut() -> Result<()> + 'a>;

/// `chosen` names the workloads, or is empty for all.
pub fn measure(title: &str, chosen: &[String]) -> Result<Table> {
    let headings = ["", "dense ms"]
        .into_iter()
        .chain(COLUMNS.map(|(name, _)| name));
    let mut table = Table::new(title, &Vec::from_iter(headings));
    let names = [
        BRIGHTEN.name,
        COLOUR_MATRIX.name,
        SHARPEN.name,
        BLUR.name,
        UNSHARP.name,
    ];
    for name in chosen {
        ensure!(
            names.contains(&&name[..]),
            "`{name}` is not one of {}",
            names.join(", ")
        );
    }
    BRIGHTEN.add_rows(&mut table, chosen)?;
    COLOUR_MATRIX.add_rows(&mut table, chosen)?;
    SHARPEN.add_rows(&mut table, chosen)?;
    BLUR.add_rows(&mut table, chosen)?;
    UNSHARP.add_rows(&mut table, chosen)?;
    Ok(table)
}

const BRIGHTEN: Workload<u8> = Workload {
    name: "brighten",
    channels: 3,
    margin: 0,
    is_elementwise: true,
    random: |random| random.u8(..),
    bind: |input, mut output| Box::new(move || Ok(brighten(&input, &mut output)?)),
};

const COLOUR_MATRIX: Workload<[u8; 4]> = Workload {
    name: "colour_matrix",
    channels: 1,
    margin: 0,
    is_elementwise: true,
    random: |random| random.u32(..).to_le_bytes(),
    bind: |input, mut output| {
        Box::new(move || {
            Ok(colour_matrix::for_each(
                &input,
                MATRIX,
                [0.0; 4],
                &mut output,
            )?)
        })
    },
};

const SHARPEN: Workload<u8> = Workload {
    name: "sharpen",
    is_elementwise: false,
    bind: |input, mut output| Box::new(move || Ok(sharpen(&input, &mut output)?)),
    ..BRIGHTEN
};

const BLUR: Workload<u16> = Workload {
    name: "blur",
    channels: 1,
    margin: 2,
    is_elementwise: false,
    random: |random| random.u16(..1 << 14),
    bind: |input, output| {
        let input = input.slice(2, 0);
        let mut output = output.slice(2, 0);
        Box::new(move || Ok(blur(&input, &mut output)?))
    },
};

const UNSHARP: Workload<f32> = Workload {
    name: "unsharp",
    channels: 3,
    margin: 0,
    is_elementwise: false,
    random: |random| 0.1 + random.f32(),
    bind: |input, mut output| Box::new(move || Ok(unsharp(&input, &mut output)?)),
};

impl<T: Element + PartialEq> Workload<T> {
    fn add_rows(&self, table: &mut Table, chosen: &[String]) -> Result<()> {
        if !chosen.is_empty() && !chosen.iter().any(|name| name == self.name) {
            return Ok(());
        }
        for [width, height] in SIZES {
            let (mut random, spare) = (fastrand::Rng::with_seed(0), 2 * self.margin);
            let padded = [width + spare, height + spare, self.channels];
            let input = Buffer::from_fn(padded, |_| (self.random)(&mut random));
            let (mut cells, mut fastest) = (Vec::new(), f64::INFINITY);
            for (_, layouts) in COLUMNS {
                if layouts[0] == Layout::Interleaved && self.channels == 1
                    || layouts[0] == Layout::OneWide && !self.is_elementwise
                {
                    cells.push(String::new());
                    continue;
                }
                let [dense, other] = self.time(&input, [width, height, self.channels], layouts)?;
                fastest = fastest.min(dense);
                cells.push(ratio(other / dense));
            }
            cells.insert(0, figure(fastest * 1e3));
            table.push(&format!("{} {width}×{height}", self.name), cells);
        }
        Ok(())
    }

    /// The seconds of the dense call and of the other, whose output must be the same.
    fn time(
        &self,
        input: &Buffer<T, 3>,
        size: [usize; 3],
        [from, to]: [Layout; 2],
    ) -> Result<[f64; 2]> {
        let mut arranged = input.clone();
        if from != Layout::OneWide {
            from.view_mut(&mut arranged)?.copy_from(input);
        }
        let corner = [-(self.margin as i32), -(self.margin as i32), 0];
        let mut expected = Buffer::try_new(size)?;
        let mut found = Buffer::try_new(size)?;
        let seconds = race([
            &mut (self.bind)(input.view().with_min(corner), expected.view_mut()),
            &mut (self.bind)(
                from.view(&arranged)?.with_min(corner),
                to.view_mut(&mut found)?,
            ),
        ])?;
        let read_as = if to == Layout::OneWide {
            Layout::Dense
        } else {
            to
        };
        let is_same = read_as.view(&found)?.iter().eq(expected.iter());
        ensure!(
            is_same,
            "{} gives other values in another layout",
            self.name
        );
        Ok(seconds)
    }
}

/// Defines a method that gives a dense buffer's memory this layout.
macro_rules! arrange {
    ($name:ident, $View:ident, $as_slice:ident $(, $mut:tt)?) => {
        fn $name<T: Element>(self, memory: &$($mut)? Buffer<T, 3>) -> Result<$View<'_, T, 3>> {
            let size @ [width, height, channels] = memory.extents();
            let shape = match self {
                Layout::Dense | Layout::Flipped => size,
                Layout::Transposed => [height, width, channels],
                Layout::Interleaved => [channels, width, height],
                Layout::OneWide => [1, width * height, channels],
            };
            let view = $View::from_slice(memory.$as_slice(), shape)?;
            Ok(match self {
                Layout::Dense | Layout::OneWide => view,
                Layout::Flipped => view.flip(0),
                Layout::Transposed => view.transpose(0, 1),
                Layout::Interleaved => view.transpose(0, 1).transpose(1, 2),
            })
        }
    };
}

impl Layout {
    arrange!(view, View, as_slice);
    arrange!(view_mut, ViewMut, as_mut_slice, mut);
}
