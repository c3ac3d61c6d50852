//! Spreads the light of each pixel over a disc that grows with its distance from the plane of focus.

use halide_rt::prelude::*;

const REACH: i32 = 4;

#[pipeline(fast_math)]
pub fn depth_of_field(
    photo: In<[u8; 3], 2>,
    depth: In<u8, 2>,
    #[default(96)] focus: u8,
    #[default(0.03)] aperture: f32,
) -> Out<[u8; 3], 2> {
    let (colours, depths) = (photo.repeat_edge(), depth.repeat_edge());
    let radius = |x, y| (depths(x, y).abs_diff(focus) as f32 * aperture).clamp(0.5, REACH as f32);
    let light = |x, y| {
        let [r, g, b] = colours(x, y).map(|v| (v as f32).powi(2));
        let share = 1.0 / radius(x, y).powi(2);
        [r * share, g * share, b * share, share]
    };
    let rim = |i, j| ((i * i + j * j) as f32).sqrt() - 0.5;
    let mut gathered = |x, y| [0.0f32; 4];
    for (x, y) in gathered.domain() {
        for j in -REACH..=REACH {
            for i in -REACH..=REACH {
                let cover = (radius(x + i, y + j) - rim(i, j)).clamp(0.0, 1.0);
                let (old, more) = (gathered(x, y), light(x + i, y + j));
                gathered[(x, y)] = [0, 1, 2, 3].map(|c| old[c] + cover * more[c]);
            }
        }
    }
    let output = |x, y| {
        let [r, g, b, weight] = gathered(x, y);
        [r, g, b].map(|v| ((v / weight).sqrt() + 0.5) as u8)
    };

    #[schedule(estimated)]
    {
        photo.estimate([1280, 720]);
        depth.estimate([1280, 720]);
        output.estimate([1280, 720]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        rim.compute_root();
        output.tile([x, y], [band, strip], [x, row], [256, 60]);
        output.fuse(band, strip, task).parallel(task);
        output.split(x, group, x, 2 * lanes).vectorize_all(x);
        for stage in [radius, light] {
            stage.store_at(output, task).compute_at(output, row);
            stage.vectorize(x, lanes);
        }
        gathered.compute_at(output, group);
        gathered.update(0).reorder([x, i, j]);
        for stage in [gathered, gathered.update(0)] {
            stage.vectorize(x, lanes).unroll_all(x);
        }
    }
    output
}
