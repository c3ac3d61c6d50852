//! One step of the shallow-water equations, with Rusanov's fluxes through the faces of each cell.

use halide_rt::prelude::*;

const GRAVITY: f64 = 9.81;

/// What crosses a face. Each side is a depth, the momentum through the face, and that along it.
#[helper]
fn flux(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    let [(out, fast), (back, other)] = [a, b].map(|[depth, through, along]| {
        let speed = through / depth.max(0.01);
        let pressure = 0.5 * GRAVITY * depth * depth;
        let wave = speed.abs() + (GRAVITY * depth.max(0.0)).sqrt();
        ([through, through * speed + pressure, along * speed], wave)
    });
    std::array::from_fn(|i| 0.5 * (out[i] + back[i] - fast.max(other) * (b[i] - a[i])))
}

#[pipeline]
pub fn shallow_water(water: In<[f64; 3], 2>, #[default(0.002)] step: f64) -> Out<[f64; 3], 2> {
    let edged = water.repeat_edge();
    let turned = |x, y| {
        let [depth, east, north] = edged(x, y);
        [depth, north, east]
    };
    let west = |x, y| flux(edged(x - 1, y), edged(x, y));
    let south = |x, y| flux(turned(x, y - 1), turned(x, y));
    let output = |x, y| {
        [(0, 0), (1, 2), (2, 1)].map(|(i, j)| {
            let lost = west(x + 1, y)[i] - west(x, y)[i] + south(x, y + 1)[j] - south(x, y)[j];
            water(x, y)[i] - step * lost
        })
    };

    #[schedule(estimated)]
    {
        water.estimate([1000, 600]);
        output.estimate([1000, 600]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f64>();
        output.split(y, strip, row, 24).parallel(strip);
        output.vectorize(x, lanes);
        for stage in [turned, west, south] {
            stage.store_at(output, strip).compute_at(output, row);
            stage.vectorize(x, lanes);
        }
    }
    output
}
