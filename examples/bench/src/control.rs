//! Programs with loops, state and lists, with no schedules, beside plain Rust on rayon's threads.

use crate::plain;
use crate::rivals::{self, Image, Rivals, Tasks};
use crate::table::{Table, figure, ratio};
use crate::timing::race;
use anyhow::{Result, ensure};
use halide_examples::control::{jacobi, optional_blur, ray_march, variance};
use halide_examples::gallery::{
    biquad::biquad, canny::canny, corners::corners, lucas_kanade::lucas_kanade,
    mandelbrot::mandelbrot,
};
use halide_rt::{Buffer, Element, Error};
use rayon::prelude::*;

const HD: [usize; 2] = [1920, 1080];

struct Race<'a> {
    table: Table,
    ratios: Vec<f64>,
    /// The programs to run, or none for all.
    chosen: &'a [String],
}

pub fn measure(title: &str, chosen: &[String]) -> Result<Table> {
    // The copy in this program gives the symbol its type, and has rustc and clippy check the file.
    let _: &Rivals = &rivals::RIVALS;
    let library = plain::compile("rivals", include_str!("rivals.rs"))?;
    // SAFETY: the library was just built from the same text by the same compiler, and stays loaded.
    let rivals: &Rivals = unsafe { *library.get(b"RIVALS")? };
    let table = Table::new(title, &["program", "ours ms", "rayon ms", "rayon / ours"]);
    let mut race = Race {
        table,
        ratios: Vec::new(),
        chosen,
    };
    plain::pool()?.install(|| race.all(rivals))?;
    ensure!(
        !race.ratios.is_empty(),
        "no program of `--control` has a name that starts so"
    );
    let mean = (race.ratios.iter().map(|it| it.ln()).sum::<f64>() / race.ratios.len() as f64).exp();
    race.table.push(
        "geometric mean",
        [String::new(), String::new(), ratio(mean)],
    );
    Ok(race.table)
}

impl Race<'_> {
    fn all(&mut self, rivals: &Rivals) -> Result<()> {
        let tasks: Tasks = &|count, task| (0..count).into_par_iter().for_each(task);
        for (name, corner, pitch) in [
            ("mandelbrot, inside", [-0.5, -0.2], 0.0005),
            ("mandelbrot, escaping", [-2.2, 0.65], 0.003),
        ] {
            self.grid(
                name,
                [1024, 768],
                &|out| mandelbrot(corner, pitch, 256, out),
                &mut |out| (rivals.mandelbrot)(tasks, corner, pitch, 256, 1024, out),
            )?;
        }
        self.grid(
            "ray_march",
            [1024, 768],
            &|out| ray_march(0.0016, out),
            &mut |out| (rivals.ray_march)(tasks, 0.0016, 1024, out),
        )?;

        let mut random = fastrand::Rng::with_seed(0);
        let [before, after] = [0.0, 1.3].map(|shift| {
            Buffer::from_fn(HD, |[x, y]| scene(x as f32 - shift, y as f32 + 0.5 * shift))
        });
        let points = Buffer::from_fn([2000], |_| HD.map(|side| random.i32(0..side as i32)));
        self.grid(
            "lucas_kanade",
            [2000],
            &|out| lucas_kanade(&before, &after, &points, out),
            &mut |out| {
                (rivals.lucas_kanade)(tasks, image(&before), image(&after), points.as_slice(), out)
            },
        )?;

        let rows = Buffer::from_fn([40_000, 16], |_| random.u8(..));
        self.grid("variance", [16], &|out| variance(&rows, out), &mut |out| {
            (rivals.variance)(tasks, image(&rows), out)
        })?;

        let (b, a) = ([0.2, 0.4, 0.2], [-0.4, 0.2]);
        for channels in [2, 64] {
            let sound = Buffer::from_fn([48_000, channels], |_| random.f32() - 0.5);
            self.grid(
                &format!("biquad, {channels} channels"),
                sound.extents(),
                &|out| biquad(&sound, b, a, out),
                &mut |out| (rivals.biquad)(tasks, image(&sound), b, a, out),
            )?;
        }

        let mut spare = vec![0.0; HD[0] * HD[1]];
        self.grid(
            "jacobi, 20 steps",
            HD,
            &|out| jacobi(&before, 20, out),
            &mut |out| (rivals.jacobi)(tasks, image(&before), 20, &mut spare, out),
        )?;

        let photo = before.map(|level| (level + 4.0 * random.f32()) as u8);
        self.grid(
            "canny",
            HD,
            &|out| canny(&photo, 40, 120, out),
            &mut |out| (rivals.canny)(tasks, image(&photo), 40, 120, out),
        )?;
        self.compare(
            "corners",
            [Vec::new(), Vec::new()],
            &|out| corners(&photo, 1e6, out),
            &mut |out| *out = (rivals.corners)(tasks, image(&photo), 1e6),
        )?;
        self.grid(
            "optional_blur, off",
            HD,
            &|out| optional_blur(&photo, false, out),
            &mut |out| (rivals.copy)(tasks, image(&photo), out),
        )
    }

    fn grid<T: Element + PartialEq, const N: usize>(
        &mut self,
        name: &str,
        size: [usize; N],
        ours: &dyn Fn(&mut Buffer<T, N>) -> Result<(), Error>,
        theirs: &mut dyn FnMut(&mut [T]),
    ) -> Result<()> {
        let outputs = [Buffer::new(size), Buffer::new(size)];
        self.compare(name, outputs, ours, &mut |out| theirs(out.as_mut_slice()))
    }

    fn compare<T: PartialEq>(
        &mut self,
        name: &str,
        [mut our_result, mut their_result]: [T; 2],
        ours: &dyn Fn(&mut T) -> Result<(), Error>,
        theirs: &mut dyn FnMut(&mut T),
    ) -> Result<()> {
        if !self.chosen.is_empty() && !self.chosen.iter().any(|chosen| name.starts_with(chosen)) {
            return Ok(());
        }
        eprintln!("timing {name}");
        ours(&mut our_result)?;
        ensure!(
            our_result != their_result,
            "{name} leaves its output as it was"
        );
        let [our_time, their_time] = race([&mut || Ok(ours(&mut our_result)?), &mut || {
            theirs(&mut their_result);
            Ok(())
        }])?;
        ensure!(
            our_result == their_result,
            "{name} differs from the plain function"
        );
        self.ratios.push(their_time / our_time);
        self.table.push(
            name,
            [
                figure(our_time * 1e3),
                figure(their_time * 1e3),
                ratio(their_time / our_time),
            ],
        );
        Ok(())
    }
}

/// Smooth waves under tiles of several brightnesses, which give slopes, edges and corners.
fn scene(x: f32, y: f32) -> f32 {
    let tile = |at: f32| (4.0 * (0.05 * at).sin()).tanh();
    let contrast = 35.0 + 30.0 * (0.004 * x + 0.007 * y).sin();
    120.0
        + contrast * tile(x + 0.2 * y).signum() * tile(y)
        + 20.0 * (0.21 * x).sin() * (0.17 * y).cos()
}

fn image<T: Element>(buffer: &Buffer<T, 2>) -> Image<'_, T> {
    Image {
        pixels: buffer.as_slice(),
        width: buffer.extents()[0],
    }
}
