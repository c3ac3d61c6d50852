use halide_rt::prelude::*;

#[pipeline]
pub fn plus(input: In<i32, 2>, amount: i32) -> Out<i32, 2> {
    let doubled = |x, y| input(x, y) * 2;
    let raised = |x, y| doubled(x, y) + 2 * amount;
    let result = |x, y| raised(x, y) / 2;
    #[schedule]
    {}
    #[schedule(gpu)]
    {
        result.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    #[schedule(two_kernels)]
    {
        result.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
        raised
            .compute_root()
            .gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    #[schedule(there_and_back)]
    {
        result.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
        raised.compute_root();
        doubled
            .compute_root()
            .gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    #[schedule(ends_on_host)]
    {
        raised
            .compute_root()
            .gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    #[schedule(block_per_row)]
    {
        result.gpu_blocks([y]).gpu_threads([x]);
    }
    result
}

#[pipeline]
pub fn plus_in_place(mut total: InOut<i32, 2>, amount: i32) {
    for (x, y) in total.domain() {
        total[(x, y)] += amount;
    }
    #[schedule]
    {}
    #[schedule(gpu)]
    {
        total.update(0).gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
}

#[pipeline]
pub fn turn_pixels(input: In<[u8; 3], 2>) -> (Out<[u8; 3], 2>, Out<bool, 2>) {
    let turned = |x, y| [input(x, y)[1], input(x, y)[2], input(x, y)[0]];
    let is_red = |x, y| input(x, y)[0] > 127;
    #[schedule]
    {
        turned.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
        is_red.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    (turned, is_red)
}

#[pipeline]
pub fn places(scale: u8, start: i64) -> Out<i64, 3> {
    let place = |x, y, z| start + scale as i64 * (x + 100 * y + 10_000_000 * z) as i64;
    #[schedule]
    {
        place.gpu_blocks([x, y, z]);
    }
    place
}

/// Each block keeps `reach` and 32 more values in shared memory.
#[pipeline]
pub fn far_apart(#[range(0..=1_000_000)] reach: i32) -> Out<i32, 1> {
    let squares = |x| x * x;
    let gap = |x| squares(x + reach) - squares(x);
    #[schedule]
    {
        gap.split(x, xo, xi, 32).gpu_blocks([xo]).gpu_threads([xi]);
        squares
            .compute_at(gap, xo)
            .split(x, outer, inner, 32)
            .gpu_threads([inner]);
    }
    gap
}

#[pipeline]
pub fn quotients(input: In<f32, 2>) -> Out<f32, 2> {
    let result = |x, y| input(x, y).abs().sqrt() / (x + y + 3) as f32;
    #[schedule]
    {
        result.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    result
}

/// Has a temporary of about `far` by `far` elements.
#[pipeline]
pub fn corners(far: i32) -> Out<i32, 1> {
    let raised = |x, y| x + 100 * y;
    let sum = |i| raised(i, 1) + raised(far, far);
    #[schedule]
    {
        sum.gpu_blocks([i]);
        raised
            .compute_root()
            .gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
    }
    sum
}

#[pipeline]
pub fn racing_count() -> Out<i32, 1> {
    let mut count = |_bin| 0;
    for r in 0..8 {
        count[0] += r;
    }
    #[schedule]
    {
        // SAFETY: It is not safe. Only a checker runs this, to show that it reports races.
        unsafe { count.update(0).allow_races() };
        count.update(0).gpu_blocks([r]);
    }
    count
}
