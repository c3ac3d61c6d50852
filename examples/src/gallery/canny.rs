//! Canny's edge detector: the ridges of the gradient, of which the faint ones count only where they
//! lead to a strong one.

use halide_rt::prelude::*;

const FAINT: u8 = 1;
const STRONG: u8 = 2;

/// 255 on edges, and 0 elsewhere. The thresholds are on `|dx| + |dy|` from Sobel's filters, which reaches
/// about 1,000 at a step from black to white.
#[pipeline]
pub fn canny(source: In<u8, 2>, #[default(40)] low: i16, #[default(120)] high: i16) -> Out<u8, 2> {
    let src = source.repeat_edge();
    let rows = |x, y| src(x - 1, y) as i16 + 2 * src(x, y) as i16 + src(x + 1, y) as i16;
    let smooth = |x, y| (rows(x, y - 1) + 2 * rows(x, y) + rows(x, y + 1) + 8) >> 4;
    let across = |x, y| smooth(x + 1, y) - smooth(x - 1, y);
    let down = |x, y| smooth(x, y + 1) - smooth(x, y - 1);
    let dx = |x, y| across(x, y - 1) + 2 * across(x, y) + across(x, y + 1);
    let dy = |x, y| down(x - 1, y) + 2 * down(x, y) + down(x + 1, y);
    let slope = |x, y| dx(x, y).abs() + dy(x, y).abs();
    let ridge = |x, y| {
        let (wide, tall) = (dx(x, y).abs(), dy(x, y).abs());
        // 2/5 is about the tangent of 22.5 degrees, halfway between two of the four directions.
        let (before, after) = if 5 * tall <= 2 * wide {
            (slope(x - 1, y), slope(x + 1, y))
        } else if 5 * wide <= 2 * tall {
            (slope(x, y - 1), slope(x, y + 1))
        } else if (dx(x, y) < 0) == (dy(x, y) < 0) {
            (slope(x - 1, y - 1), slope(x + 1, y + 1))
        } else {
            (slope(x + 1, y - 1), slope(x - 1, y + 1))
        };
        let own = slope(x, y);
        let is_peak = (own > before) & (own >= after);
        (is_peak & (own > low)) as u8 + (is_peak & (own > high)) as u8
    };

    // Each step makes strong the faint points that touch a strong one.
    let image = (source.range(0), source.range(1));
    let mut level = ridge.constant_exterior_in(0, image.clone());
    loop {
        let column = |x, y| level(x, y - 1).max(level(x, y)).max(level(x, y + 1));
        let around = |x, y| column(x - 1, y).max(column(x, y)).max(column(x + 1, y));
        let next = |x, y| {
            if level(x, y) == FAINT {
                around(x, y)
            } else {
                level(x, y)
            }
        };
        let has_changed = source
            .range(1)
            .any(|y| source.range(0).any(|x| next(x, y) != level(x, y)));
        level = next.constant_exterior_in(0, image.clone());
        if !has_changed {
            break;
        }
    }
    |x, y| if level(x, y) == STRONG { 255 } else { 0 }
}
