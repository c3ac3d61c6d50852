//! The loop nests that the GPU schedules share.

use halide_rt::prelude::*;

/// Blocks `(xo, yo)` of threads `(xt, yt)`, each of which computes a tile `(xi, yi)` of points.
#[helper]
pub fn kernel(stage: AnyStage, threads: [i32; 2], each: [i32; 2]) {
    let block = [threads[0] * each[0], threads[1] * each[1]];
    stage
        .tile([x, y], [xo, yo], [x, y], block)
        .gpu_blocks([xo, yo]);
    share_out(stage, each);
}

/// Threads `(xt, yt)` for the stage's `(x, y)`, each with a vector `xi` for each of its rows `yi`.
#[helper]
pub fn share_out(stage: AnyStage, each: [i32; 2]) {
    stage
        .tile([x, y], [xt, yt], [xi, yi], each)
        .gpu_threads([xt, yt]);
    stage.vectorize_all(xi).unroll_all(yi);
}

/// Deals the points of a stage's `(x, y)` out among a block's threads, `lanes` of them at a time.
#[helper]
pub fn deal(stage: AnyStage, threads: i32, lanes: i32) {
    stage.vectorize(x, lanes).tail(Tail::Guard);
    stage.fuse(x, y, point).split(point, step, thread, threads);
    stage.tail(Tail::Guard).reorder([step, thread]);
    stage.unroll_all(step).gpu_threads([thread]);
}

/// Computes what one iteration of a consumer's loop needs of a stage's `(x, y)`, in registers.
#[helper]
pub fn in_registers(stage: AnyStage, consumer: AnyStage, at: Loop, lanes: i32) {
    stage.compute_at(consumer, at);
    stage.vectorize(x, lanes).tail(Tail::Guard);
    stage.unroll_all(x).unroll_all(y);
}
