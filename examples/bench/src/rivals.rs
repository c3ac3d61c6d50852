//! The programs of `--control` as plain Rust, written to be fast: rows as slices, no checks in inner loops,
//! and independent work side by side where the compiler can vectorise it.
//!
//! The benchmark compiles this file again for the processor at hand, and runs that copy on rayon's threads.

use std::sync::Mutex;

/// Runs so many tasks in parallel.
pub type Tasks<'a> = &'a dyn Fn(usize, &(dyn Fn(usize) + Sync));

/// An image's rows, end to end.
#[derive(Clone, Copy)]
pub struct Image<'a, T> {
    pub pixels: &'a [T],
    pub width: usize,
}

#[repr(C)]
#[allow(clippy::type_complexity)]
pub struct Rivals {
    pub mandelbrot: fn(Tasks, [f32; 2], f32, u32, usize, &mut [u32]),
    pub ray_march: fn(Tasks, f32, usize, &mut [f32]),
    pub lucas_kanade: fn(Tasks, Image<f32>, Image<f32>, &[[i32; 2]], &mut [[f32; 2]]),
    pub variance: fn(Tasks, Image<u8>, &mut [u32]),
    pub biquad: fn(Tasks, Image<f32>, [f32; 3], [f32; 2], &mut [f32]),
    pub jacobi: fn(Tasks, Image<f32>, usize, &mut [f32], &mut [f32]),
    pub canny: fn(Tasks, Image<u8>, i16, i16, &mut [u8]),
    pub corners: fn(Tasks, Image<u8>, f32) -> Vec<[i32; 2]>,
    pub copy: fn(Tasks, Image<u8>, &mut [u8]),
}

#[unsafe(no_mangle)]
pub static RIVALS: Rivals = Rivals {
    mandelbrot,
    ray_march,
    lucas_kanade,
    variance,
    biquad,
    jacobi,
    canny,
    corners,
    copy,
};

/// The rows in one task of a stencil.
const STRIP: usize = 32;

impl<'a, T: Copy> Image<'a, T> {
    fn height(self) -> usize {
        self.pixels.len() / self.width
    }

    /// The nearest row to `y`.
    fn row(self, y: isize) -> &'a [T] {
        let y = y.clamp(0, self.height() as isize - 1) as usize;
        &self.pixels[y * self.width..][..self.width]
    }

    /// Some rows from `top` on, with `margin` copies of the edge on each side.
    fn padded<U>(self, top: isize, rows: usize, margin: usize, convert: impl Fn(T) -> U) -> Vec<U> {
        let mut all = Vec::with_capacity(rows * (self.width + 2 * margin));
        for row in (top..).take(rows).map(|y| self.row(y)) {
            all.extend((0..margin).map(|_| convert(row[0])));
            all.extend(row.iter().map(|&pixel| convert(pixel)));
            all.extend((0..margin).map(|_| convert(row[self.width - 1])));
        }
        all
    }
}

fn in_chunks<T: Send>(
    tasks: Tasks,
    data: &mut [T],
    size: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let chunks = Vec::from_iter(data.chunks_mut(size).map(Mutex::new));
    tasks(chunks.len(), &|task| {
        work(task, &mut chunks[task].lock().expect("no task panics"))
    });
}

/// `f` of the items at three offsets from each place in a list.
fn taps<T: Copy, U>(items: &[T], [a, b, c]: [usize; 3], f: impl Fn(T, T, T) -> U) -> Vec<U> {
    let triples = items[a..].iter().zip(&items[b..]).zip(&items[c..]);
    triples.map(|((&a, &b), &c)| f(a, b, c)).collect()
}

fn mandelbrot(
    tasks: Tasks,
    corner: [f32; 2],
    pitch: f32,
    limit: u32,
    width: usize,
    out: &mut [u32],
) {
    in_chunks(tasks, out, width, |y, row| {
        for (x, steps) in row.iter_mut().enumerate() {
            let point = [corner[0] + x as f32 * pitch, corner[1] + y as f32 * pitch];
            let mut z = [0.0f32; 2];
            let mut count = 0;
            while count < limit && z[0] * z[0] + z[1] * z[1] <= 4.0 {
                z = [
                    z[0] * z[0] - z[1] * z[1] + point[0],
                    2.0 * z[0] * z[1] + point[1],
                ];
                count += 1;
            }
            *steps = count;
        }
    });
}

fn ray_march(tasks: Tasks, pitch: f32, width: usize, out: &mut [f32]) {
    let from_centre = |at: f32| at - 2.0 * (0.5 * at).floor() - 1.0;
    in_chunks(tasks, out, width, |y, row| {
        for (x, result) in row.iter_mut().enumerate() {
            let (right, up) = (x as f32 * pitch - 0.8, 0.2 - y as f32 * pitch);
            let length = (right * right + up * up + 1.0).sqrt();
            let (right, up, ahead) = (right / length, up / length, 1.0 / length);
            let mut depth = 0.0;
            for _ in 0..128 {
                let (x, y, z) = (
                    from_centre(right * depth),
                    1.5 + up * depth,
                    from_centre(ahead * depth),
                );
                let (ball, floor) = ((x * x + y * y + z * z).sqrt() - 0.6, y + 0.6);
                let step = if ball < floor { ball } else { floor };
                if step < 1e-3 || depth > 40.0 {
                    break;
                }
                depth += step;
            }
            *result = depth;
        }
    });
}

fn lucas_kanade(
    tasks: Tasks,
    before: Image<f32>,
    after: Image<f32>,
    points: &[[i32; 2]],
    out: &mut [[f32; 2]],
) {
    const SIDE: usize = 9;
    fn patch<const N: usize>(image: Image<f32>, left: i32, top: i32) -> [[f32; N]; N] {
        std::array::from_fn(|j| {
            let row = image.row(top as isize + j as isize);
            let inside = usize::try_from(left)
                .ok()
                .and_then(|left| row.get(left..)?.first_chunk());
            let clamped = |i: usize| {
                row[(left as isize + i as isize).clamp(0, row.len() as isize - 1) as usize]
            };
            inside
                .copied()
                .unwrap_or_else(|| std::array::from_fn(clamped))
        })
    }
    fn grid(f: impl Fn(usize, usize) -> f32) -> [[f32; SIDE]; SIDE] {
        std::array::from_fn(|j| std::array::from_fn(|i| f(i, j)))
    }
    let dot = |a: &[[f32; SIDE]; SIDE], b: &[[f32; SIDE]; SIDE]| {
        a.as_flattened()
            .iter()
            .zip(b.as_flattened())
            .fold(0.0, |sum, (a, b)| sum + a * b)
    };
    let track = |[x, y]: [i32; 2]| {
        let old: [[f32; SIDE + 2]; SIDE + 2] = patch(before, x - 5, y - 5);
        let dx = grid(|i, j| 0.5 * (old[j + 1][i + 2] - old[j + 1][i]));
        let dy = grid(|i, j| 0.5 * (old[j + 2][i + 1] - old[j][i + 1]));
        let (xx, xy, yy) = (dot(&dx, &dx), dot(&dx, &dy), dot(&dy, &dy));
        let (determinant, mut at) = (xx * yy - xy * xy, [x as f32, y as f32]);
        for _ in (0..10).filter(|_| determinant >= 1e-6) {
            let [left, top] = at.map(f32::floor);
            let new: [[f32; SIDE + 1]; SIDE + 1] = patch(after, left as i32 - 4, top as i32 - 4);
            let in_row =
                |i: usize, j: usize| new[j][i] + (at[0] - left) * (new[j][i + 1] - new[j][i]);
            let moved = |i, j| in_row(i, j) + (at[1] - top) * (in_row(i, j + 1) - in_row(i, j));
            let error = grid(|i, j| old[j + 1][i + 1] - moved(i, j));
            let (along_x, along_y) = (dot(&error, &dx), dot(&error, &dy));
            let step = [yy * along_x - xy * along_y, xx * along_y - xy * along_x]
                .map(|it| it / determinant);
            at = [at[0] + step[0], at[1] + step[1]];
            if step[0] * step[0] + step[1] * step[1] < 1e-4 {
                break;
            }
        }
        at
    };
    in_chunks(tasks, out, STRIP, |task, out| {
        out.iter_mut()
            .zip(&points[task * STRIP..])
            .for_each(|(out, &point)| *out = track(point));
    });
}

fn variance(tasks: Tasks, input: Image<u8>, out: &mut [u32]) {
    in_chunks(tasks, out, 1, |y, out| {
        let row = input.row(y as isize);
        let mean = row.iter().map(|&v| u32::from(v)).sum::<u32>() / row.len() as u32;
        out[0] = row
            .iter()
            .map(|&v| (i32::from(v) - mean as i32).pow(2) as u32)
            .sum::<u32>()
            / row.len() as u32;
    });
}

fn biquad(tasks: Tasks, input: Image<f32>, b: [f32; 3], a: [f32; 2], out: &mut [f32]) {
    in_chunks(tasks, out, input.width, |channel, out| {
        let mut state = [0.0; 2];
        for (out, sample) in out.iter_mut().zip(input.row(channel as isize)) {
            *out = b[0] * sample + state[0];
            state = [
                b[1] * sample - a[0] * *out + state[1],
                b[2] * sample - a[1] * *out,
            ];
        }
    });
}

fn jacobi(tasks: Tasks, input: Image<f32>, steps: usize, spare: &mut [f32], out: &mut [f32]) {
    let width = input.width;
    let step = |from: Image<f32>, to: &mut [f32]| {
        in_chunks(tasks, to, STRIP * width, |task, rows| {
            for (y, to) in ((task * STRIP) as isize..).zip(rows.chunks_mut(width)) {
                let (above, row, below) = (from.row(y - 1), from.row(y), from.row(y + 1));
                let neighbours = row
                    .iter()
                    .zip(&row[2..])
                    .zip(above[1..].iter().zip(&below[1..]));
                for (to, ((left, right), (above, below))) in to[1..].iter_mut().zip(neighbours) {
                    *to = 0.25 * (left + right + above + below);
                }
                let last = width - 1;
                to[0] = 0.25 * (row[0] + row[1] + above[0] + below[0]);
                to[last] = 0.25 * (row[last - 1] + row[last] + above[last] + below[last]);
            }
        });
    };
    let (mut newer, mut older) = if steps % 2 == 1 {
        (out, spare)
    } else {
        (spare, out)
    };
    step(input, newer);
    for _ in 1..steps {
        step(
            Image {
                pixels: newer,
                width,
            },
            older,
        );
        std::mem::swap(&mut newer, &mut older);
    }
}

/// Each strip is worked on as one long row, in which the point below is a `line` further on.
fn canny(tasks: Tasks, input: Image<u8>, low: i16, high: i16, out: &mut [u8]) {
    let (width, line) = (input.width, input.width + 6);
    let (across, down) = ([0, 1, 2], [0, line, 2 * line]);
    let strong = Mutex::new(Vec::new());
    in_chunks(tasks, out, STRIP * width, |task, out| {
        let source = input.padded(
            (task * STRIP) as isize - 3,
            out.len() / width + 6,
            3,
            i16::from,
        );
        let smooth = taps(
            &taps(&source, across, |a, b, c| a + 2 * b + c),
            down,
            |a, b, c| (a + 2 * b + c + 8) >> 4,
        );
        let dx = taps(&taps(&smooth, across, |a, _, c| c - a), down, |a, b, c| {
            a + 2 * b + c
        });
        let dy = taps(&taps(&smooth, down, |a, _, c| c - a), across, |a, b, c| {
            a + 2 * b + c
        });
        let slope = Vec::from_iter(dx.iter().zip(&dy).map(|(dx, dy)| dx.abs() + dy.abs()));
        for (y, out) in out.chunks_mut(width).enumerate() {
            let near: [[&[i16]; 3]; 3] =
                [0, 1, 2].map(|j| [0, 1, 2].map(|i| &slope[(y + j) * line + i..][..width]));
            let [dx, dy] = [&dx, &dy].map(|all| &all[(y + 1) * line + 1..][..width]);
            for (x, out) in out[..width].iter_mut().enumerate() {
                let near = near.map(|row| row.map(|column| column[x]));
                let (wide, tall, own) = (dx[x].abs(), dy[x].abs(), near[1][1]);
                let is_peak = |before: i16, after: i16| (own > before) & (own >= after);
                let (is_level, is_upright, falls) = (
                    5 * tall <= 2 * wide,
                    5 * wide <= 2 * tall,
                    (dx[x] < 0) == (dy[x] < 0),
                );
                let diagonal = falls & is_peak(near[0][0], near[2][2])
                    | !falls & is_peak(near[0][2], near[2][0]);
                let steep = is_upright & is_peak(near[0][1], near[2][1]) | !is_upright & diagonal;
                let is_ridge = is_level & is_peak(near[1][0], near[1][2]) | !is_level & steep;
                *out = u8::from(is_ridge & (own > low)) + 254 * u8::from(is_ridge & (own > high));
            }
        }
        let found = places_of(out, 255).map(|place| task * STRIP * width + place);
        let found = Vec::from_iter(found);
        strong.lock().expect("no task panics").extend(found);
    });
    let (mut pending, height) = (strong.into_inner().expect("no task panics"), input.height());
    while let Some(place) = pending.pop() {
        let (x, y) = (place % width, place / width);
        for y in y.saturating_sub(1)..height.min(y + 2) {
            for x in x.saturating_sub(1)..width.min(x + 2) {
                let place = y * width + x;
                if out[place] == 1 {
                    out[place] = 255;
                    pending.push(place);
                }
            }
        }
    }
    in_chunks(tasks, out, STRIP * width, |_, out| {
        out.iter_mut()
            .for_each(|v| *v = if *v == 255 { 255 } else { 0 })
    });
}

/// The places of a rare byte, skipping the blocks that lack it.
fn places_of(bytes: &[u8], wanted: u8) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 32;
    let blocks = bytes.chunks(BLOCK).enumerate();
    let blocks = blocks.filter(move |(_, block)| {
        block
            .iter()
            .fold(false, |any, &byte| any | (byte == wanted))
    });
    blocks.flat_map(move |(number, block)| {
        (number * BLOCK..)
            .zip(block)
            .filter(move |(_, byte)| **byte == wanted)
            .map(|it| it.0)
    })
}

fn corners(tasks: Tasks, input: Image<u8>, threshold: f32) -> Vec<[i32; 2]> {
    let (width, line, height) = (input.width, input.width + 6, input.height());
    let (across, down) = ([0, 1, 2], [0, line, 2 * line]);
    let mut lists = vec![Vec::new(); height.div_ceil(STRIP)];
    in_chunks(tasks, &mut lists, 1, |task, list| {
        let (top, rows) = (task * STRIP, STRIP.min(height - task * STRIP));
        let source = input.padded(top as isize - 3, rows + 6, 3, f32::from);
        let dx = taps(&source, [line, line, line + 2], |a, _, c| c - a);
        let dy = taps(&source, [1, 1, 2 * line + 1], |a, _, c| c - a);
        let moment = |a: &[f32], b: &[f32]| {
            let products = Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b));
            taps(
                &taps(&products, down, |a, b, c| a + b + c),
                across,
                |a, b, c| a + b + c,
            )
        };
        let moments = moment(&dx, &dx)
            .into_iter()
            .zip(moment(&dx, &dy))
            .zip(moment(&dy, &dy));
        let response = Vec::from_iter(
            moments.map(|((xx, xy), yy)| xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)),
        );
        let greatest = taps(&response, across, |a, b, c| a.max(b).max(c));
        let beside = taps(&response[line..], across, |left, own, right| {
            (own > left.max(threshold)) & (own >= right)
        });
        let points = beside
            .iter()
            .zip(&response[line + 1..])
            .zip(greatest.iter().zip(&greatest[2 * line..]));
        let is_corner = points.map(|((beside, own), (above, below))| {
            u8::from(beside & (own > above) & (own >= below))
        });
        let is_corner = Vec::from_iter(is_corner);
        let places = places_of(&is_corner, 1).filter(|place| place % line < width);
        list[0].extend(places.map(|place| [(place % line) as i32, (top + place / line) as i32]));
    });
    lists.concat()
}

fn copy(tasks: Tasks, input: Image<u8>, out: &mut [u8]) {
    let size = STRIP * input.width;
    in_chunks(tasks, out, size, |task, out| {
        out.copy_from_slice(&input.pixels[task * size..][..out.len()])
    });
}
