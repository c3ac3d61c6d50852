//! Adds a depth camera's frame to a volume of truncated distances to the nearest surface.

use halide_rt::prelude::*;

/// Lengths are in millimetres. The camera stands at `camera`, turned by `yaw` about the upright axis.
#[pipeline]
pub fn fuse_depth(
    frame: In<u16, 2>,
    volume: In<[f32; 2], 3>,
    #[default([1000.0, 800.0, -1500.0])] camera: [f32; 3],
    #[default(0.1)] yaw: f32,
    #[default(10.0)] voxel: f32,
    #[default(525.0)] focal: f32,
) -> Out<[f32; 2], 3> {
    let (width, height) = (frame.width(), frame.height());
    let (sin, cos) = yaw.sin_cos();
    let band = 4.0 * voxel;
    let edged = frame.repeat_edge();
    // A reading is averaged with those around it that lie on the same surface, and trusted by their number.
    let reading = |u, v| {
        let (mut sum, mut count) = (0.0f32, 0.0f32);
        for j in -2..=2 {
            for i in -2..=2 {
                let other = edged(u + i, v + j) as f32;
                if (other - edged(u, v) as f32).abs() <= band {
                    sum += other;
                    count += 1.0;
                }
            }
        }
        (sum / count, count / 25.0)
    };
    let seen = |x, y, z| {
        let east = x as f32 * voxel - camera[0];
        let down = y as f32 * voxel - camera[1];
        let north = z as f32 * voxel - camera[2];
        let ahead = sin * east + cos * north;
        let zoom = focal / ahead.max(1.0);
        let u = ((cos * east - sin * north) * zoom + width as f32 / 2.0) as i32;
        let v = (down * zoom + height as f32 / 2.0) as i32;
        (u, v, ahead)
    };
    let output = |x, y, z| {
        let [distance, weight] = volume(x, y, z);
        let (u, v, ahead) = seen(x, y, z);
        let (surface, trust) = reading(u.clamp(0, width - 1), v.clamp(0, height - 1));
        let is_in_view = ahead > 0.0 && (0..width).contains(&u) && (0..height).contains(&v);
        let gap = ((surface - ahead) / band).min(1.0);
        if is_in_view && gap > -1.0 {
            let total = weight + trust;
            [(distance * weight + gap * trust) / total, total.min(64.0)]
        } else {
            [distance, weight]
        }
    };

    #[schedule(estimated)]
    {
        frame.estimate([640, 480]);
        volume.estimate([192, 160, 128]);
        output.estimate([192, 160, 128]);
        auto();
    }
    #[schedule(hand)]
    {
        let lanes = target.lanes::<f32>();
        reading.compute_root().split(v, strip, row, 32);
        reading.parallel(strip).vectorize(u, lanes);
        edged.compute_at(reading, strip).vectorize(x, 2 * lanes);
        // A slab of rows looks at a narrow band of the frame, which stays in the cache.
        output.split(y, slab, y, 16).reorder([x, y, z, slab]);
        output.parallel(slab).vectorize(x, lanes);
    }
    output
}
