//! The colour-matrix kernel beside its own text, compiled by rustc for this processor and run by rayon.

use crate::plain;
use crate::sections::Bench;
use crate::table::{Table, figure, ratio};
use crate::timing::race;
use anyhow::{Result, ensure};
use halide_examples::gallery::intrinsics::colour_matrix::colour_matrix;
use halide_rt::Buffer;
use rayon::prelude::*;

const KERNEL: &str = include_str!("../../src/gallery/intrinsics/colour_matrix.rs");
const ROW: &str = "
#[unsafe(no_mangle)]
pub fn row(input: &[[u8; 4]], matrix: &[[f32; 4]; 4], offset: &[f32; 4], output: &mut [[u8; 4]]) {
    for (output, input) in output.iter_mut().zip(input) {
        *output = colour_matrix(*input, *matrix, *offset);
    }
}";
type Row = fn(&[[u8; 4]], &[[f32; 4]; 4], &[f32; 4], &mut [[u8; 4]]);

const SEPIA: [[f32; 4]; 4] = [
    [0.393, 0.769, 0.189, 0.0],
    [0.349, 0.686, 0.168, 0.0],
    [0.272, 0.534, 0.131, 0.0],
    [0.0, 0.0, 0.0, 1.0],
];
const OFFSET: [f32; 4] = [4.0, 0.0, -4.0, 0.0];

pub fn measure(_: &Bench) -> Result<Table> {
    let (row, mut random) = (compile_row()?, fastrand::Rng::with_seed(0));
    let pool = plain::pool()?;
    let mut table = Table::new(
        "A colour-matrix kernel on RGBA8",
        &["", "ours ms", "rayon ms", "rayon / ours"],
    );
    for size @ [width, height] in [[640, 480], [3840, 2160]] {
        let input = Buffer::from_fn(size, |_| random.u32(..).to_le_bytes());
        let [mut ours, mut theirs] = [0, 1].map(|level| Buffer::from_fn(size, |_| [level; 4]));
        let seconds = pool.install(|| {
            race([
                &mut || Ok(colour_matrix::for_each(&input, SEPIA, OFFSET, &mut ours)?),
                &mut || {
                    let rows = theirs
                        .as_mut_slice()
                        .par_chunks_mut(width)
                        .zip(input.as_slice().par_chunks(width));
                    rows.for_each(|(output, input)| row(input, &SEPIA, &OFFSET, output));
                    Ok(())
                },
            ])
        })?;
        ensure!(
            ours.as_slice() == theirs.as_slice(),
            "the kernel and the plain function differ"
        );
        table.push(
            &format!("{width}×{height}"),
            [
                figure(seconds[0] * 1e3),
                figure(seconds[1] * 1e3),
                ratio(seconds[1] / seconds[0]),
            ],
        );
    }
    Ok(table)
}

fn compile_row() -> Result<Row> {
    let text = ["#[kernel]", "#[uniform]", "use halide_rt::prelude::*;"]
        .iter()
        .fold(KERNEL.to_owned(), |text, ours| text.replace(ours, ""));
    let library = plain::compile("row", &(text + ROW))?;
    // SAFETY: the compiler of this program has just built it, with this signature, and it stays loaded.
    Ok(*unsafe { library.get(b"row") }?)
}
