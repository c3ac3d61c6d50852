//! Each pixel on an edge votes for the straight line along it, and the lines that win locally are kept.

use halide_rt::prelude::*;

const ANGLES: i32 = 180;
const OFFSETS: i32 = 512;

/// The result is indexed `(offset from the centre, angle)`.
#[pipeline]
pub fn hough_lines(grey: In<u8, 2>, #[default(40.0)] faintest: f32) -> Out<u32, 2> {
    let (cx, cy) = (grey.width() as f32 / 2.0, grey.height() as f32 / 2.0);
    let scale = (OFFSETS / 2) as f32 / (cx * cx + cy * cy).sqrt();
    let edged = grey.repeat_edge();
    let slope = |x, y| {
        let dx = edged(x + 1, y) as f32 - edged(x - 1, y) as f32;
        let dy = edged(x, y + 1) as f32 - edged(x, y - 1) as f32;
        if dy < 0.0 { (-dx, -dy) } else { (dx, dy) }
    };
    let ballot = |x, y| {
        let (dx, dy) = slope(x, y);
        let strength = (dx * dx + dy * dy).sqrt();
        let offset = ((x as f32 - cx) * dx + (y as f32 - cy) * dy) / strength.max(1.0);
        let angle = dy.atan2(dx).abs() * (ANGLES as f32 / std::f32::consts::PI);
        (
            ((offset * scale) as i32 + OFFSETS / 2).clamp(0, OFFSETS - 1),
            (angle as i32).clamp(0, ANGLES - 1),
            if strength < faintest {
                0
            } else {
                strength as u32
            },
        )
    };
    let mut votes = |offset, angle| 0u32;
    for y in grey.range(1) {
        for x in grey.range(0) {
            let (offset, angle, weight) = ballot(x, y);
            votes[(offset, angle)] += weight;
        }
    }
    let pooled = |offset, angle| {
        votes(offset - 1, angle) + 2 * votes(offset, angle) + votes(offset + 1, angle)
    };
    let output = |offset, angle| {
        let mut rival = 0u32;
        for j in -2..=2 {
            for i in -2..=2 {
                rival = rival.max(pooled(offset + i, angle + j));
            }
        }
        if pooled(offset, angle) == rival {
            rival
        } else {
            0
        }
    };

    #[schedule(estimated)]
    {
        grey.estimate([1920, 1080]);
        output.estimate([512, 180]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        votes.compute_root().vectorize(offset, lanes);
        let partial = votes.update(0).split(y, yo, yi, 540).rfactor(yo, strip);
        partial
            .compute_root()
            .vectorize(offset, lanes)
            .parallel(strip);
        partial.update(0).parallel(strip);
        votes.update(0).vectorize(offset, lanes);
        ballot.compute_at(partial, yi).vectorize(x, 2 * lanes);
        output.split(angle, band, angle, 30).parallel(band);
        output.vectorize(offset, lanes);
        pooled.compute_at(output, band).vectorize(offset, lanes);
    }
    output
}
