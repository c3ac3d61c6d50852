//! The reports and dialogues in the other files name these lines.

use halide_rt::prelude::*;

#[pipeline]
pub fn tally(input: In<u8, 1>) -> Out<u32, 1> {
    let mut count = |bin| 0u32;
    for i in input.range(0) {
        count[(input(i) % 4) as i32] += 1;
    }
    #[schedule]
    {
        unsafe { count.update(0).allow_races() };
        count.update(0).parallel(i);
    }
    #[schedule(racing)]
    {
        unsafe { count.update(0).allow_races() };
        count.update(0).gpu_tile([i], [block], [thread], [4]);
    }
    #[schedule(atomic)]
    {
        count.update(0).atomic();
        count.update(0).gpu_tile([i], [block], [thread], [4]);
    }
    count
}

#[helper]
fn doubled(f: Stage<i32, 2>) -> Stage<i32, 2> {
    let twice = |x, y| f(x, y) * 2;
    twice
}

#[pipeline]
pub fn slope(input: In<i32, 2>, bias: i32) -> Out<i32, 2> {
    let wide = |x, y| input(x, y) + bias;
    let scaled = doubled(wide);
    let rows = |x, y| scaled(x, y + 1) - scaled(x, y);
    let steps = |x, y| rows(x + 1, y) - rows(x, y);
    #[schedule]
    {
        rows.compute_at(steps, y);
    }
    #[schedule(gpu)]
    {
        steps.gpu_tile([x, y], [xo, yo], [xi, yi], [4, 2]);
        rows.compute_at(steps, xo).gpu_threads([x, y]);
    }
    steps
}

#[pipeline]
pub fn look_up(keys: In<i32, 1>, table: In<f32, 1>) -> Out<f32, 1> {
    let found = |x| table(unsafe { assume_in_range(keys(x), 0..4) });
    let halved = |x| found(x) * 0.5;
    #[schedule]
    {}
    #[schedule(gpu)]
    {
        halved.gpu_tile([x], [xo], [xi], [4]);
    }
    halved
}

#[pipeline]
pub fn turn(input: In<f32, 2>) -> Out<f32, 2> {
    let tile = |x, y| input(x, y) * 2.0;
    let turned = |x, y| tile(y, x) + 1.0;
    #[schedule]
    {}
    #[schedule(direct)]
    {
        turned.gpu_tile([x, y], [xo, yo], [xi, yi], [32, 32]);
    }
    #[schedule(shared)]
    {
        turned.gpu_tile([x, y], [xo, yo], [xi, yi], [32, 32]);
        tile.compute_at(turned, xo).gpu_threads([x, y]);
    }
    #[schedule(padded)]
    {
        turned.gpu_tile([x, y], [xo, yo], [xi, yi], [32, 32]);
        tile.compute_at(turned, xo).gpu_threads([x, y]);
        tile.align_storage(x, 33);
    }
    turned
}
